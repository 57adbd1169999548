// Writes the DDL of a design: its new indexes, the ones that it drops, and any partitions.
import {
  count,
  formatInteger,
  indexOption,
  isListMethod,
  PROPOSED_METHOD,
  range,
  unique,
} from '../../core/index.js';
import { usingClause } from '../../measure/index.js';
import { DEFAULT_MAX_SCOPES } from '../../postgres/index.js';
import { formatForEachDirective } from '../../project/index.js';
import {
  findVectorScan,
  isDeclared,
  isVectorIndex,
  OPERATOR_CLASS_NAMES,
  printName,
  printTerm,
  shortlistSql,
  tableStep,
  withoutCasts,
  withSortKey,
  type Catalog,
  type Column,
  type Term,
} from '../../sql/index.js';
import type { DesignInputs, GraphVariant, IndexLayout, IndexStructure } from './design.js';
import type { SearchTarget } from './diagnosis.js';
import { indexKeySql } from './filters.js';
import type { CandidatePart } from './proposal.js';

/** Returns undefined if the structure cannot be built for this statement. */
export function designDdl(
  structure: IndexStructure,
  target: SearchTarget,
  inputs: DesignInputs,
): CandidatePart[] | undefined {
  const { layout, graph } = structure;
  const { query, fixed, splitBy, indexes } = target;
  const table = query.table.sqlName;
  if (layout.kind === 'as-is') return [];
  if (layout.kind === 'btree') return filterIndexParts(target);
  if (layout.kind === 'reindex') {
    const why = 'Choose the lists again, now that the table has rows.';
    return indexes
      .filter(({ method }) => isListMethod(method))
      .map(({ sqlName }) => ({ why, sql: `REINDEX INDEX ${sqlName}` }));
  }

  const body = graphDefinition(target, graph);
  if (!body) return undefined;
  const create = (what: string, conditions: readonly string[]): CandidatePart => ({
    why: what + GRAPH_REASONS[graph],
    sql: `CREATE INDEX ON ${table} ${body}${conditions.length > 0 ? `\n  WHERE ${conditions.join(' AND ')}` : ''}`,
  });
  const fixedConditions = fixed.map(({ sql }) => sql);
  if (layout.kind === 'global') {
    return [
      create(`A graph that ${query.name} can use.`, []),
      ...filterIndexParts(target),
      ...dropIndexParts(target, 'The new graph takes its place.'),
    ];
  }
  if (layout.kind === 'partial') {
    const varying = target.lookups.filter(({ isFixed }) => !isFixed);
    return [
      create(`A graph of only the rows that ${query.name} can return.`, fixedConditions),
      ...filterIndexParts({ lookups: varying }),
    ];
  }

  if (!splitBy) return undefined;
  const maxScopes = maxOwnScopes(structure, target, inputs);
  if (maxScopes < 1) return undefined;
  if (layout.kind !== 'tiered') {
    return [
      ...partitionParts(layout, { ...target, splitBy }, maxScopes, inputs.catalog),
      create('Each partition gets a graph of its own.', []),
      ...filterIndexParts(target),
    ];
  }
  const column = printName(splitBy.name);
  const why =
    `A graph of its own for each ${splitBy.name} of ${count(layout.minRows, 'row')} or more. ` +
    `Each index slows the planning of every query, so the largest come first, and there are at most ${formatInteger(maxScopes)}.`;
  return [
    {
      ...create(why, [`${column} = :'${splitBy.name}'`, ...fixedConditions]),
      directive: formatForEachDirective({ columns: [column], minRows: layout.minRows, maxScopes }),
    },
    ...filterIndexParts(target),
    ...(layout.keepsGlobal
      ? []
      : dropIndexParts(
          target,
          'Without it, the planner cannot send a small or new scope through a graph of all rows.',
        )),
  ];
}

/** How many scopes may get an index or a partition of their own, within the config's cap on indexes. */
export function maxOwnScopes(
  { layout }: IndexStructure,
  { query }: SearchTarget,
  { project, catalog, targets }: DesignInputs,
): number {
  const sameTable = targets.filter((target) => target.query.table.oid === query.table.oid);
  const distinct = (partsOf: (target: SearchTarget) => CandidatePart[]) =>
    unique(sameTable.flatMap(partsOf).map(({ sql }) => sql)).length;
  const own = catalog.indexes.filter((index) => index.table === query.table.oid && isDeclared(index));
  const dropped =
    layout.kind === 'tiered' && layout.keepsGlobal ? 0 : distinct((target) => dropIndexParts(target, ''));
  const staying = own.length + distinct(filterIndexParts) - dropped;
  const most = project.caps.indexes ?? Infinity;
  // Every partition, including the default one, has a copy of each of the table's indexes.
  if (layout.kind !== 'tiered') return Math.min(DEFAULT_MAX_SCOPES, Math.floor(most / (staying + 1)) - 1);
  const graphsPerScope = unique(
    sameTable.flatMap((target) =>
      target.splitBy
        ? JSON.stringify([target.splitBy.name, target.fixed, graphDefinition(target, 'plain')])
        : [],
    ),
  );
  return Math.floor(Math.min(DEFAULT_MAX_SCOPES, most - staying) / graphsPerScope.length);
}

function filterIndexParts(target: Pick<SearchTarget, 'lookups'>): CandidatePart[] {
  const why = 'Lets Postgres apply the filter first, and sort only the rows that pass it.';
  return target.lookups.map(({ table, body }) => ({ why, sql: `CREATE INDEX ON ${table.sqlName} ${body}` }));
}

function dropIndexParts({ indexes, sharesIndexes }: SearchTarget, reason: string): CandidatePart[] {
  const why = `${reason} Check first that no search outside the config relies on it.`;
  return sharesIndexes ? [] : indexes.map(({ sqlName }) => ({ why, sql: `DROP INDEX ${sqlName}` }));
}

/** The sentence that each variant adds to the comment above a new graph. */
const GRAPH_REASONS: Record<GraphVariant, string> = {
  plain: '',
  dense: ' It has twice the links, so that a scan finds more of the nearest rows.',
  halfvec: ' It holds each vector at half the precision, in half the space.',
  binary: ' It holds one bit for each dimension.',
};

/** Writes a new graph's definition from USING on, without a predicate. */
function graphDefinition(target: SearchTarget, graph: GraphVariant): string | undefined {
  const { query, search, indexes, prefix } = target;
  const { distance } = findVectorScan(search);
  const stored = distance && indexKeySql(distance.stored);
  if (!stored) return undefined;
  const { width } = query.column;
  const metric = OPERATOR_CLASS_NAMES[distance.operator];
  const old = indexes.find(({ operator }) => operator === distance.operator);
  const key = {
    halfvec: `(${stored}::${prefix}halfvec(${width})) ${prefix}halfvec_${metric}_ops`,
    binary: `(${prefix}binary_quantize(${stored})::bit(${width})) ${prefix}bit_hamming_ops`,
    plain: `${stored} ${old?.operatorClass ?? `${prefix}${(query.metric ?? query.column).type.replace(/^varbit$/, 'bit')}_${metric}_ops`}`,
  }[graph === 'dense' ? 'plain' : graph];

  const options = Object.entries(PROPOSED_METHOD.options).flatMap(([name, option]) => {
    // The old index's build options are kept, unless they are below the defaults.
    const base = Math.max(indexOption(PROPOSED_METHOD, name, old?.definition ?? ''), option.default);
    const value = graph === 'dense' ? Math.min(option.max, 2 * base) : base;
    return value === option.default ? [] : `${name} = ${value}`;
  });
  return `USING ${PROPOSED_METHOD.name} (${key})${options.length > 0 ? ` WITH (${options.join(', ')})` : ''}`;
}

/** Whether the statement sorts by a plain `vector` column of a known width, so that a quantized form of it can be indexed. */
export function canUseQuantizedGraph({ query, search, canQuantize }: SearchTarget): boolean {
  const { step, distance } = findVectorScan(search);
  const isPlain =
    step === tableStep(search) && step.sort?.ranking.bare === true && distance?.stored.kind === 'column';
  return (
    canQuantize &&
    isPlain &&
    query.metric !== undefined &&
    query.column.type === 'vector' &&
    query.column.width !== null
  );
}

/** Rewrites the statement to sort by the expression that a `halfvec` or `binary` graph is built on. */
export function quantizedSearchSql(
  target: SearchTarget,
  graph: 'halfvec' | 'binary',
  shortlist: number,
): string | undefined {
  const { query, search, prefix } = target;
  const { step, distance } = findVectorScan(search);
  if (!distance) return undefined;
  const qualified = step.level.relations.length > 1;
  const [stored, asked] = [distance.stored, withoutCasts(distance.query)].map((term: Term) => {
    const sql = printTerm(term, { qualified });
    return sql && ('operands' in term ? `(${sql})` : sql);
  });
  if (!stored || !asked) return undefined;

  const operator = (name: string) => (prefix ? `OPERATOR(${prefix}${name})` : name);
  const { width } = query.column;
  if (graph === 'halfvec') {
    const type = `${prefix}halfvec(${width})`;
    return withSortKey(search, step, `${stored}::${type} ${operator(distance.operator)} ${asked}::${type}`);
  }
  const quantize = `${prefix}binary_quantize`;
  const key = `${quantize}(${stored})::bit(${width}) ${operator('<~>')} ${quantize}(${asked}::${prefix}vector)`;
  return shortlistSql(search, key, shortlist);
}

const HASH_PARTITIONS = 16;

type SplitTarget = SearchTarget & { readonly splitBy: Column };

/**
 * Whether a partitioned copy can replace the table with no other change. Policies, grants, views, unique
 * constraints and incoming foreign keys would stay with the old table.
 */
export function canPartition({ query, splitBy }: SearchTarget, { tables }: Catalog): boolean {
  const { table, setup, routines } = query;
  return (
    splitBy?.notNull === true &&
    !splitBy.generated &&
    table.partitions.length === 1 &&
    table.key !== null &&
    table.unique.length === 1 &&
    table.policies.length === 0 &&
    setup.role === undefined &&
    routines.length === 0 &&
    !tables.some(({ foreignKeys }) => foreignKeys.some(({ parent }) => parent === table.oid))
  );
}

/**
 * Partitions the table by moving the sandbox's rows into a new one. That is too slow for production, so the comments
 * describe a procedure to follow there.
 */
function partitionParts(
  layout: IndexLayout,
  target: SplitTarget,
  maxScopes: number,
  catalog: Catalog,
): CandidatePart[] {
  const { splitBy } = target;
  const { table } = target.query;
  const old = printName(`${table.name}_unpartitioned`);
  const partitionSchema = printName(`${table.name}_partitions`);
  const source = `${printName(table.schema)}.${old}`;
  const columns = table.columns
    .filter(({ generated }) => !generated)
    .map(({ name }) => printName(name))
    .join(', ');
  const key = unique([...(table.key ?? []), splitBy.name])
    .map(printName)
    .join(', ');
  const others = catalog.indexes.filter(
    (index) => index.table === table.oid && !index.enforcesConstraint && !target.indexes.includes(index),
  );

  const procedure = [
    'This file moves every row under a lock, which suits only the sandbox, so advisor generate refuses it. In production:',
    `1. Create the new table, its partitions and its primary key as below, under another name. Give it the foreign keys, triggers and grants of ${table.name}.`,
    `2. Add a trigger to ${table.name} that repeats each insert, update and delete on the new table.`,
    '3. Copy the old rows in batches by key, with ON CONFLICT DO NOTHING. Compare the two tables.',
    `4. Build each index ON ONLY the new table, then CONCURRENTLY on each partition${others.some(isVectorIndex) ? '' : ', the graphs last'}. Attach them, and ANALYZE.`,
    '5. In one short transaction, drop the trigger, swap the names, and hand over the sequences at their current values.',
  ];

  return [
    ...procedure.map((why) => ({ why })),
    {
      why: `The key must include ${splitBy.name}, so it no longer keeps the rest of it unique across scopes.`,
      sql: `ALTER TABLE ${table.sqlName} RENAME TO ${old}`,
    },
    {
      sql: `CREATE TABLE ${table.sqlName} (LIKE ${source} INCLUDING ALL EXCLUDING INDEXES, PRIMARY KEY (${key}))
  PARTITION BY ${layout.kind.toUpperCase()} (${printName(splitBy.name)})`,
    },
    { sql: `CREATE SCHEMA ${partitionSchema}` },
    ...createPartitionParts(layout, target, maxScopes, partitionSchema),
    {
      why: 'Move the rows.',
      sql: `INSERT INTO ${table.sqlName} (${columns})\n  OVERRIDING SYSTEM VALUE SELECT ${columns} FROM ${source}`,
    },
    ...others.map((index) => ({ sql: `CREATE INDEX ON ${table.sqlName} ${usingClause(index)}` })),
  ];
}

function createPartitionParts(
  layout: IndexLayout,
  { query, splitBy }: SplitTarget,
  maxScopes: number,
  partitionSchema: string,
): CandidatePart[] {
  const of = `PARTITION OF ${query.table.sqlName}`;
  if (layout.kind !== 'list') {
    const modulus = Math.min(HASH_PARTITIONS, maxScopes + 1);
    return range(modulus).map((remainder) => ({
      sql: `CREATE TABLE ${partitionSchema}.part_${remainder} ${of} FOR VALUES WITH (MODULUS ${modulus}, REMAINDER ${remainder})`,
    }));
  }
  const { minRows } = layout;
  return [
    {
      why: `A partition for each ${splitBy.name} of ${count(minRows, 'row')} or more, and one for all others.`,
      directive: formatForEachDirective({ columns: [printName(splitBy.name)], minRows, maxScopes }),
      sql: `CREATE TABLE ${partitionSchema}.:"${splitBy.name}" ${of} FOR VALUES IN (:'${splitBy.name}')`,
    },
    { sql: `CREATE TABLE ${partitionSchema}."(others)" ${of} DEFAULT` },
  ];
}
