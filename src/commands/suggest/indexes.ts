// The DDL of a design.
import { count, formatInteger, isListMethod, unique } from '../../core/index.js';
import { formatForEachDirective } from '../../project/index.js';
import { isDeclared, printName } from '../../sql/index.js';
import type { IndexStructure } from './design.js';
import { GRAPH_REASONS, graphBody } from './graph.js';
import { partitionParts } from './partition.js';
import type { CandidatePart } from './parts.js';
import type { DesignInputs, SearchTarget } from './target.js';

/** This many indexes add about 0.6 ms of planning, and as many locks, to every query. */
const MAX_OWN_INDEXES = 100;

/** Undefined where the structure cannot be made for this statement. */
export function designDdl(
  structure: IndexStructure,
  target: SearchTarget,
  brief: DesignInputs,
): CandidatePart[] | undefined {
  const { layout, graph } = structure;
  const { query, fixed, splitBy, indexes } = target;
  const table = query.table.sqlName;
  if (layout.kind === 'as-is') return [];
  if (layout.kind === 'btree') return lookups(target);
  if (layout.kind === 'reindex') {
    const why = 'Choose the lists again, now that the table has rows.';
    return indexes
      .filter(({ method }) => isListMethod(method))
      .map(({ sqlName }) => ({ why, sql: `REINDEX INDEX ${sqlName}` }));
  }

  const body = graphBody(target, graph);
  if (!body) return undefined;
  const create = (what: string, conditions: readonly string[]): CandidatePart => ({
    why: what + GRAPH_REASONS[graph],
    sql: `CREATE INDEX ON ${table} ${body}${conditions.length > 0 ? `\n  WHERE ${conditions.join(' AND ')}` : ''}`,
  });
  const always = fixed.map(({ sql }) => sql);
  if (layout.kind === 'global') {
    return [
      create(`A graph that ${query.name} can use.`, []),
      ...lookups(target),
      ...drops(target, 'The new graph takes its place.'),
    ];
  }
  if (layout.kind === 'partial') {
    const varying = target.lookups.filter(({ isFixed }) => !isFixed);
    return [
      create(`A graph of only the rows that ${query.name} can return.`, always),
      ...lookups({ lookups: varying }),
    ];
  }

  if (!splitBy) return undefined;
  const maxScopes = maxOwnScopes(structure, target, brief);
  if (maxScopes < 1) return undefined;
  if (layout.kind !== 'tiered') {
    return partitionParts({ layout, target, splitBy, maxScopes, catalog: brief.catalog }, [
      create('Each partition gets a graph of its own.', []),
      ...lookups(target),
    ]);
  }
  const column = printName(splitBy.name);
  const why =
    `A graph of its own for each ${splitBy.name} of ${count(layout.minRows, 'row')} or more. ` +
    `Each index slows the planning of every query, so the largest come first, and there are at most ${formatInteger(maxScopes)}.`;
  return [
    {
      ...create(why, [`${column} = :'${splitBy.name}'`, ...always]),
      directive: formatForEachDirective({ columns: [column], minRows: layout.minRows, maxScopes }),
    },
    ...lookups(target),
    ...(layout.keepsGlobal
      ? []
      : drops(
          target,
          'Without it, the planner cannot send a small or new scope through a graph of all rows.',
        )),
  ];
}

/** How many scopes may get an index or a partition of their own. */
export function maxOwnScopes(
  { layout }: IndexStructure,
  { query }: SearchTarget,
  { project, catalog, targets }: DesignInputs,
): number {
  const alike = targets.filter((target) => target.query.table.oid === query.table.oid);
  const distinct = (partsOf: (target: SearchTarget) => CandidatePart[]) =>
    unique(alike.flatMap(partsOf).map(({ sql }) => sql)).length;
  const own = catalog.indexes.filter((index) => index.table === query.table.oid && isDeclared(index));
  const dropped =
    layout.kind === 'tiered' && layout.keepsGlobal ? 0 : distinct((target) => drops(target, ''));
  const staying = own.length + distinct(lookups) - dropped;
  const most = project.caps.indexes ?? Infinity;
  // Each partition, the default one too, has all of the table's indexes.
  if (layout.kind !== 'tiered') return Math.min(MAX_OWN_INDEXES, Math.floor(most / (staying + 1)) - 1);
  const families = unique(
    alike.flatMap((target) =>
      target.splitBy ? JSON.stringify([target.splitBy.name, target.fixed, graphBody(target, 'plain')]) : [],
    ),
  );
  return Math.floor(Math.min(MAX_OWN_INDEXES, most - staying) / families.length);
}

function lookups(target: Pick<SearchTarget, 'lookups'>): CandidatePart[] {
  const why = 'Lets Postgres apply the filter first, and sort only the rows that pass it.';
  return target.lookups.map(({ table, body }) => ({ why, sql: `CREATE INDEX ON ${table.sqlName} ${body}` }));
}

function drops({ indexes, sharesIndexes }: SearchTarget, reason: string): CandidatePart[] {
  const why = `${reason} Check first that no search outside the config relies on it.`;
  return sharesIndexes ? [] : indexes.map(({ sqlName }) => ({ why, sql: `DROP INDEX ${sqlName}` }));
}
