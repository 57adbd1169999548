// Whether the indexes are what their names promise.
import {
  isPerScope,
  isSingleIndex,
  type IndexSet,
  type MigrationPlan,
  type SingleIndex,
} from '../plan/plan.js';
import { doBlock, indented, oneLineLiteral, qualifiedIndexName } from '../sql-text.js';
import { forEachRow, refuseIf, rolledBackBlock } from './plpgsql.js';
import type { MigrationStep } from './step.js';
import { indexRowsQuery, scopesTable } from './wanted.js';

/** Text would differ by version and search path, so this very server spells out the wanted definition. */
const SPELL = rolledBackBlock(
  'Have Postgres spell the definition, on an empty table that is then rolled back.',
  `EXECUTE format('CREATE TEMP TABLE advisor_model (LIKE %s)', wanted.on_table);
EXECUTE format('CREATE INDEX advisor_model_index ON advisor_model %s', wanted.definition);
spelling := substring(pg_get_indexdef(to_regclass('advisor_model_index')) FROM ' USING .*');`,
);
const MATCHES = 'NOT indisunique AND right(pg_get_indexdef(indexrelid), length(spelling)) = spelling';

/** The drop of an earlier try may end at any moment, so an index that has just gone must not count as another. */
const REFUSE_ANOTHER = refuseIf(
  `EXISTS (
  SELECT FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
  WHERE oid = to_regclass(wanted.name) AND (indrelid IS DISTINCT FROM wanted.on_table::regclass
    OR (indisvalid OR relkind = 'I') AND NOT (${MATCHES}))
)`,
  {
    message: '% exists with a different definition from: ON % %',
    values: ['wanted.name', 'wanted.on_table', 'wanted.definition'],
    hint: 'Find out who made it. Rename or drop it, and run this again.',
  },
);

const REFUSE_RENAMED = `IF to_regclass(wanted.name) IS NULL THEN
  SELECT indexrelid INTO twin FROM pg_index WHERE indrelid = wanted.on_table::regclass
    AND ${MATCHES};
${indented(
  refuseIf('FOUND', {
    message: '% is to be dropped, and goes by the name % here',
    values: ['wanted.name', 'twin'],
    hint: 'Give it the name that the schema has, and run this again.',
  }),
)}
  CONTINUE;
END IF;`;

export function definitionCheckSteps({ builds, drops }: MigrationPlan): MigrationStep[] {
  const sets = [...builds, ...drops.filter(isSingleIndex)].sort((a, b) => (a.name < b.name ? -1 : 1));
  if (sets.length === 0) return [];
  // An index that is missing may have been dropped by an earlier try, or may live on under another name.
  const sought = drops.filter(isSingleIndex).filter(({ retired }) => retired?.isSole);
  const body =
    sought.length === 0
      ? ['CONTINUE WHEN to_regclass(wanted.name) IS NULL;', SPELL, REFUSE_ANOTHER]
      : [
          `CONTINUE WHEN to_regclass(wanted.name) IS NULL AND wanted.name <> ALL (${arrayOf(sought)});`,
          SPELL,
          REFUSE_RENAMED,
          REFUSE_ANOTHER,
        ];
  const variables = ['wanted record', 'spelling text', ...(sought.length > 0 ? ['twin regclass'] : [])];
  return [
    {
      kind: 'prepares',
      name: 'CHECK_DEFINITIONS',
      why: 'An index that has one of these names must be the index that is meant.',
      sql: doBlock(forEachRow('wanted', indexRowsQuery(sets), body.join('\n')), variables),
    },
  ];
}

/** IF NOT EXISTS is content with an INVALID index, and so is a runner that was told to carry on. */
export function validityCheckSteps(builds: readonly IndexSet[]): MigrationStep[] {
  if (builds.length === 0) return [];
  const listed = builds.filter(isSingleIndex);
  const names = [
    ...(listed.length > 0 ? [`SELECT unnest(${arrayOf(listed)})`] : []),
    ...builds.filter(isPerScope).map((set) => `SELECT name FROM ${scopesTable(set)}`),
  ];
  const check = refuseIf(
    'NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid)',
    {
      message: '% is missing or INVALID',
      values: ['built'],
      hint: 'Run its build again. If it stays INVALID, drop it first.',
    },
  );
  return [
    {
      kind: 'changes',
      name: 'CHECK_BUILT',
      why: 'Go on only when every new index is valid.',
      sql: doBlock(forEachRow('built', names.join('\nUNION ALL '), check), ['built text']),
    },
  ];
}

function arrayOf(indexes: readonly SingleIndex[]): string {
  const names = indexes.map((index) => oneLineLiteral(qualifiedIndexName(index)));
  return `ARRAY[${names.length > 2 ? `\n${indented(names.join(',\n'))}\n` : names.join(', ')}]`;
}
