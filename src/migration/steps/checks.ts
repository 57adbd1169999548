// What a migration makes sure of. Each check stops it with the cause and the fix.
import { unique } from '../../collections.js';
import { MAX_SCOPES } from '../../sandbox/for-each.js';
import { integer } from '../../words.js';
import {
  isOne,
  isPerScope,
  type IndexPerScope,
  type IndexSet,
  type Plan,
  type TablePlan,
} from '../plan/plan.js';
import { doBlock, indented, qualified, text } from '../sql-text.js';
import { refuseIf } from './refusal.js';
import { noOtherValue } from './settings.js';
import type { Abilities, Step } from './step.js';
import { scopesTable, wantedRows } from './wanted.js';

export function checkDatabase(plan: Plan, { canLookUp }: Abilities): Step[] {
  const indexed = unique([...plan.builds, ...plan.drops].map(({ table }) => table.sqlName));
  const checks = [
    ...(plan.needs ? [hasPgvector(plan.needs)] : []),
    ...(indexed.length > 0 ? [noBuildRunning(indexed)] : []),
    ...(canLookUp ? [] : unique(plan.builds.flatMap(({ table }) => hasKnownPartitions(table)))),
    ...plan.builds.filter(isPerScope).map(hasFewScopes),
    ...plan.settings.map(noOtherValue),
  ];
  if (checks.length === 0) return [];
  return [
    {
      kind: 'prepares',
      name: 'CHECK_DATABASE',
      why: 'Stop before anything changes, if the database is not ready.',
      sql: doBlock(checks.join('\n')),
    },
  ];
}

/** Text would differ by version and search path, so this very server spells out the wanted definition. */
export function checkDefinitions({ builds, drops }: Plan): Step[] {
  const sets = [...builds, ...drops.filter(isOne)].sort((a, b) => (a.name < b.name ? -1 : 1));
  if (sets.length === 0) return [];
  const differs = `NOT EXISTS (
  SELECT FROM pg_index JOIN pg_class ON oid = indexrelid
  WHERE indexrelid = to_regclass(wanted.name) AND indrelid = wanted.on_table::regclass
    AND (NOT indisvalid AND relkind = 'i'
      OR NOT indisunique AND right(pg_get_indexdef(indexrelid), length(spelling)) = spelling)
)`;
  const body = `CONTINUE WHEN to_regclass(wanted.name) IS NULL;
BEGIN -- Have Postgres spell the definition, on an empty table that is then rolled back.
  EXECUTE format('CREATE TEMP TABLE advisor_model (LIKE %s)', wanted.on_table);
  EXECUTE format('CREATE INDEX advisor_model_index ON advisor_model %s', wanted.definition);
  spelling := substring(pg_get_indexdef(to_regclass('advisor_model_index')) FROM ' USING .*');
  RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN NULL;
END;
${refuseIf(differs, {
  message: '% exists with a different definition from: ON % %',
  values: ['wanted.name', 'wanted.on_table', 'wanted.definition'],
  hint: 'Find out who made it. Rename or drop it, and run this again.',
})}`;
  return [
    {
      kind: 'prepares',
      name: 'CHECK_DEFINITIONS',
      why: 'An index that has one of these names must be the index that is meant.',
      sql: doBlock(`FOR wanted IN\n${indented(wantedRows(sets))}\nLOOP\n${indented(body)}\nEND LOOP;`, [
        'wanted record',
        'spelling text',
      ]),
    },
  ];
}

/** IF NOT EXISTS is content with an INVALID index, and so is a runner that was told to carry on. */
export function checkBuilt(builds: readonly IndexSet[]): Step[] {
  if (builds.length === 0) return [];
  const listed = builds.filter(isOne).map((index) => text(qualified(index)));
  const names = [
    ...(listed.length > 0
      ? [
          `SELECT unnest(ARRAY[${listed.length > 2 ? `\n${indented(listed.join(',\n'))}\n` : listed.join(', ')}])`,
        ]
      : []),
    ...builds.filter(isPerScope).map((set) => `SELECT name FROM ${scopesTable(set)}`),
  ];
  const check = refuseIf(
    'NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid)',
    {
      message: '% is missing or INVALID',
      values: ['built'],
      hint: 'Its build did not finish. Run the build again.',
    },
  );
  return [
    {
      kind: 'changes',
      name: 'CHECK_BUILT',
      why: 'Go on only when every new index is valid.',
      sql: doBlock(
        `FOR built IN\n${indented(names.join('\nUNION ALL '))}\nLOOP\n${indented(check)}\nEND LOOP;`,
        ['built text'],
      ),
    },
  ];
}

function hasPgvector({ pgvector, feature }: NonNullable<Plan['needs']>): string {
  return refuseIf(
    `NOT EXISTS (
  SELECT FROM pg_extension WHERE extname = 'vector'
    AND string_to_array(substring(extversion FROM '^[0-9]+[.][0-9]+'), '.')::int[] >= '{${pgvector.replace('.', ',')}}'
)`,
    {
      message: `${feature} needs pgvector ${pgvector} or later`,
      hint: 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.',
    },
  );
}

/** The view hides the table of another role's build, and pg_locks does not. */
function noBuildRunning(tables: readonly string[]): string {
  return refuseIf(
    `EXISTS (
  SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
  WHERE datname = current_database()
    AND coalesce(pg_partition_root(relation), relation) IN (${tables.map((name) => `${text(name)}::regclass`).join(', ')})
)`,
    {
      message: 'an index build on % is still running',
      values: [text(tables.join(' or '))],
      hint: 'A build goes on after its client has died. Watch pg_stat_progress_create_index until it ends.',
    },
  );
}

function hasKnownPartitions({ sqlName, partitions }: TablePlan): string[] {
  if (!partitions) return [];
  return [
    refuseIf(
      `(SELECT count(*) FROM pg_partition_tree(${text(sqlName)}) WHERE level > 0) <> ${partitions.length}`,
      {
        message: `% has other partitions than the ${partitions.length} that this migration names`,
        values: [text(sqlName)],
        hint: 'advisor generate --as psql writes a script that finds them when it runs.',
      },
    ),
  ];
}

function hasFewScopes(set: IndexPerScope): string {
  return refuseIf(`(SELECT count(*) FROM ${scopesTable(set)}) > ${MAX_SCOPES}`, {
    message: `more than ${integer(MAX_SCOPES)} scopes would get an index`,
    hint: 'Each index costs every query a lock and planning time. Raise min-rows in the candidate.',
  });
}
