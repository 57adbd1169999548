// The checks that a migration makes of the database and its indexes. Each stops the migration with a cause and a fix.
import { formatInteger, unique } from '../../../core/index.js';
import { MAX_SCOPES } from '../../../postgres/index.js';
import { indexNamePrefix, memberPattern } from '../../../sql/index.js';
import {
  indexBody,
  isPerScope,
  isSingleIndex,
  type IndexPerScope,
  type IndexSet,
  type MigrationPlan,
  type ReversibleChange,
  type SingleIndex,
} from '../plan/plan.js';
import { FUNCTION_FINGERPRINT_SQL } from '../plan/definitions.js';
import {
  doBlock,
  forEachRow,
  indented,
  indexLiteral,
  oneLineLiteral,
  qualifiedName,
  refuseIf,
  rolledBackBlock,
} from '../sql-text.js';
import { indexRowsQuery } from './indexes.js';
import { INDEXES, scopeSetCondition, scopesTable } from './scopes.js';
import { storedValueCheck, storePrivilegeCheck } from './settings.js';
import type { FormatCapabilities, MigrationStep } from './step.js';

const FIND_OWNER = 'Find out who made it. Rename or drop it, and run this again.';
const USE_PSQL = 'advisor generate --as psql writes a script that finds them when it runs.';

export function databaseCheckSteps(
  plan: MigrationPlan,
  { canRunQueryResults }: FormatCapabilities,
): MigrationStep[] {
  const { needs, builds, drops, replacements, settings } = plan;
  const indexed = unique([...builds, ...drops].map(({ table }) => table.sqlName));
  const step = (name: string, why: string, checks: readonly string[]): MigrationStep[] =>
    checks.length > 0 ? [{ kind: 'prepares', name, why, sql: doBlock(checks.join('\n')) }] : [];
  return [
    // Both directions have these checks, so a file of code holds them once.
    ...step('CHECK_TABLES', 'Stop before anything changes, if a table is not ready.', [
      ...indexed.flatMap(searchPathCheck),
      ...(indexed.length > 0 ? [runningBuildCheck(indexed)] : []),
    ]),
    ...step(
      'CHECK_DATABASE',
      'Stop before anything changes, if the database is not as expected.',
      [
        needs ? pgvectorVersionCheck(needs) : [],
        canRunQueryResults ? [] : unique(builds.flatMap(partitionChecks)),
        builds.filter(isPerScope).map(scopeCountCheck),
        unique(builds.flatMap(scopeDefinitionCheck)),
        replacements.flatMap(functionBodyCheck),
        settings.map(storedValueCheck),
        settings.length > 0 && builds.length > 0 ? storePrivilegeCheck(plan) : [],
      ].flat(),
    ),
  ];
}

function pgvectorVersionCheck({ pgvector, feature }: NonNullable<MigrationPlan['needs']>): string {
  const isTooOld = `NOT EXISTS (
  SELECT FROM pg_extension WHERE extname = 'vector'
    AND string_to_array(substring(extversion FROM '^[0-9]+[.][0-9]+'), '.')::int[] >= '{${pgvector.replace('.', ',')}}'
)`;
  return refuseIf(isTooOld, {
    message: `${feature} needs pgvector ${pgvector} or later`,
    hint: 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.',
  });
}

/** With a schema for each tenant, a tool runs the migration once for each. Every run would change the table in public. */
function searchPathCheck(table: string): string | [] {
  const [, bare] = /^public\.(.+)/s.exec(table) ?? [];
  if (bare === undefined) return [];
  return refuseIf(`to_regclass(${oneLineLiteral(bare)}) <> ${oneLineLiteral(table)}::regclass`, {
    message: 'the search path leads to another table than %',
    values: [oneLineLiteral(table)],
    hint: 'This migration names its schema. For another schema, edit a copy.',
  });
}

/** pg_stat_progress_create_index hides the table of another role's build, so the table is taken from pg_locks. */
function runningBuildCheck(tables: readonly string[]): string {
  const isRunning = `EXISTS (
  SELECT FROM pg_stat_progress_create_index JOIN pg_locks USING (pid)
  WHERE datname = current_database()
    AND coalesce(pg_partition_root(relation), relation) IN (${tables.map((name) => `${oneLineLiteral(name)}::regclass`).join(', ')})
)`;
  return refuseIf(isRunning, {
    message: 'an index build on % is still running',
    values: [oneLineLiteral(tables.join(' or '))],
    hint: 'A build goes on after its client has died. Watch pg_stat_progress_create_index until it ends.',
  });
}

/** A format that cannot look up partitions names each one, so production must have those of the project's schema. */
function partitionChecks(index: IndexSet): string[] {
  const { sqlName, partitions } = index.table;
  if (!partitions) return [];
  const hasOtherCount = `(SELECT count(*) FROM pg_partition_tree(${oneLineLiteral(sqlName)}) WHERE level > 0) <> ${partitions.length}`;
  const hasOtherNames = `EXISTS (
  SELECT FROM pg_partition_tree(to_regclass(${indexLiteral(index)})) JOIN pg_class ON oid = relid
  WHERE level > 0 AND relname !~ ${oneLineLiteral(memberPattern(indexNamePrefix(index.name)))}
)`;
  return [
    refuseIf(hasOtherCount, {
      message: `% has other partitions than the ${partitions.length} that this migration names`,
      values: [oneLineLiteral(sqlName)],
      hint: USE_PSQL,
    }),
    refuseIf(hasOtherNames, {
      message: "% exists, and its partitions' indexes have other names than this migration gives them",
      values: [indexLiteral(index)],
      hint: USE_PSQL,
    }),
  ];
}

/** The lookup has a limit of its own, but on a partitioned table each scope gets an index for each partition. */
function scopeCountCheck(set: IndexPerScope): string {
  const { sqlName, partitions } = set.table;
  const warning = `IF NOT EXISTS (SELECT FROM ${scopesTable(set)}) THEN
  RAISE WARNING 'no scope has ${set.minRows} rows yet, so none gets an index of its own';
END IF;`;
  if (!partitions) return warning;
  const indexes = `SELECT count(*) FROM ${scopesTable(set)}, pg_partition_tree(${oneLineLiteral(sqlName)}) WHERE isleaf`;
  const limit = refuseIf(`(${indexes}) > ${MAX_SCOPES}`, {
    message: `the scopes would get more than ${formatInteger(MAX_SCOPES)} indexes`,
    hint: 'Each index costs every query a lock and planning time. Lower max-scopes in the candidate.',
  });
  return `${limit}\n${warning}`;
}

/** One check covers the indexes of all scopes: each must be a partial index of the set's method. Its name holds a hash of the rest. */
function scopeDefinitionCheck(set: IndexSet): string | [] {
  const name = set.kind === 'one' ? set.scopeSet : set.name;
  if (name === undefined) return [];
  const method = /^USING \w+ /.exec(indexBody(set))?.[0] ?? '';
  const isOther = `EXISTS (
  SELECT FROM ${INDEXES}
  WHERE ${scopeSetCondition(name, set.table)}
    AND (indpred IS NULL OR strpos(pg_get_indexdef(oid), ${oneLineLiteral(` ${method}`)}) = 0)
)`;
  return refuseIf(isOther, {
    message: 'an index whose name starts with % exists with a different definition',
    values: [oneLineLiteral(name)],
    hint: FIND_OWNER,
  });
}

/** Refuses to replace a function that was edited by hand, because the opposite migration could not restore the edit. */
function functionBodyCheck({ routine }: ReversibleChange): string | [] {
  if (!routine?.fingerprints) return [];
  const isUnknown = `NOT EXISTS (
  SELECT FROM pg_proc WHERE oid = to_regprocedure(${oneLineLiteral(routine.signature)})
    AND ${FUNCTION_FINGERPRINT_SQL} IN (${routine.fingerprints.map(oneLineLiteral).join(', ')})
)`;
  return refuseIf(isUnknown, {
    message: '% has another body or other settings than the schema gives it',
    values: [oneLineLiteral(routine.signature)],
    hint: 'Put its present definition in a migration, and evaluate again.',
  });
}

/** How Postgres prints a definition depends on its version and search path, so the target server prints the wanted one itself. */
const NORMALISE_DEFINITION = rolledBackBlock(
  'Have Postgres spell the definition, on an empty table that is then rolled back.',
  `EXECUTE format('CREATE TEMP TABLE advisor_model (LIKE %s)', wanted.on_table);
EXECUTE format('CREATE INDEX advisor_model_index ON advisor_model %s', wanted.definition);
spelling := substring(pg_get_indexdef(to_regclass('advisor_model_index')) FROM ' USING .*');`,
);
const HAS_THAT_DEFINITION =
  'NOT indisunique AND right(pg_get_indexdef(indexrelid), length(spelling)) = spelling';

/** This is one query, because a drop from an earlier attempt may finish at any moment. An index that has just gone is no mismatch. */
const REFUSE_OTHER_DEFINITION = refuseIf(
  `EXISTS (
  SELECT FROM pg_class LEFT JOIN pg_index ON indexrelid = oid
  WHERE oid = to_regclass(wanted.name) AND (indrelid IS DISTINCT FROM wanted.on_table::regclass
    OR (indisvalid OR relkind = 'I') AND NOT (${HAS_THAT_DEFINITION}))
)`,
  {
    message: '% exists with a different definition from: ON % %',
    values: ['wanted.name', 'wanted.on_table', 'wanted.definition'],
    hint: FIND_OWNER,
  },
);

const REFUSE_RENAMED = `IF to_regclass(wanted.name) IS NULL THEN
  SELECT indexrelid INTO twin FROM pg_index WHERE indrelid = wanted.on_table::regclass
    AND ${HAS_THAT_DEFINITION};
${indented(
  refuseIf('FOUND', {
    message: '% goes by the name % here',
    values: ['wanted.name', 'twin'],
    hint: 'Give it the name that the schema has, and run this again.',
  }),
)}
  CONTINUE;
END IF;`;

/** Checks that an existing index with the name of one in the plan also has its definition. `scopeDefinitionCheck` covers those of scopes. */
export function definitionCheckSteps({ builds, drops }: MigrationPlan): MigrationStep[] {
  const sets = [...builds, ...drops]
    .filter(isSingleIndex)
    .filter(({ scopeSet }) => scopeSet === undefined)
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  if (sets.length === 0) return [];
  // If the old index is missing, it may have been dropped, or it may exist under another name.
  const maybeRenamed = sets.filter(({ retired }) => retired?.isOnlyCopy);
  const body =
    maybeRenamed.length === 0
      ? ['CONTINUE WHEN to_regclass(wanted.name) IS NULL;', NORMALISE_DEFINITION, REFUSE_OTHER_DEFINITION]
      : [
          `CONTINUE WHEN to_regclass(wanted.name) IS NULL AND wanted.name <> ALL (${nameArray(maybeRenamed.map(qualifiedName))});`,
          NORMALISE_DEFINITION,
          REFUSE_RENAMED,
          REFUSE_OTHER_DEFINITION,
        ];
  const variables = ['wanted record', 'spelling text', ...(maybeRenamed.length > 0 ? ['twin regclass'] : [])];
  const why = 'An index that has one of these names must be the index that is meant.';
  const sql = doBlock(forEachRow('wanted', indexRowsQuery(sets), body.join('\n')), variables);
  return [{ kind: 'prepares', name: 'CHECK_DEFINITIONS', why, sql }];
}

/** Checks that every new index is valid. IF NOT EXISTS skips an INVALID index, and a user can tell a tool to skip a failed build. */
export function validityCheckSteps(
  { builds, requires }: MigrationPlan,
  { isStepwise }: FormatCapabilities,
): MigrationStep[] {
  if (builds.length + requires.length === 0) return [];
  // Only a build in a file of its own can be skipped. Otherwise the scopes' indexes all exist, and are found by their prefix.
  const isFoundByPrefix = ({ scopeSet }: SingleIndex) => scopeSet !== undefined && !isStepwise;
  const singles = builds.filter(isSingleIndex);
  const listed = [...requires, ...singles.filter((index) => !isFoundByPrefix(index)).map(qualifiedName)];
  const prefixes = singles
    .filter(isFoundByPrefix)
    .map(({ scopeSet = '', table }) => scopeSetCondition(scopeSet, table));
  const names = [
    ...(listed.length > 0 ? [`SELECT unnest(${nameArray(listed)})`] : []),
    ...builds.filter(isPerScope).map((set) => `SELECT name FROM ${scopesTable(set)}`),
    ...unique(prefixes).map((condition) => `SELECT oid::regclass::text FROM ${INDEXES}\nWHERE ${condition}`),
  ];
  const isInvalid = 'NOT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass(built) AND indisvalid)';
  const check = refuseIf(isInvalid, {
    message: '% is missing or INVALID',
    values: ['built'],
    hint: 'Run its build again. If it stays INVALID, drop it first.',
  });
  const sql = doBlock(forEachRow('built', names.join('\nUNION ALL '), check), ['built text']);
  return [{ kind: 'changes', name: 'CHECK_BUILT', why: 'Go on only when every new index is valid.', sql }];
}

function nameArray(indexes: readonly string[]): string {
  const names = indexes.map(oneLineLiteral);
  return `ARRAY[${names.length > 2 ? `\n${indented(names.join(',\n'))}\n` : names.join(', ')}]`;
}
