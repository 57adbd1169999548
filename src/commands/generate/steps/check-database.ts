// Whether the database is ready. Each check stops the migration with the cause and the fix.
import { formatInteger, unique } from '../../../core/index.js';
import { MAX_SCOPES } from '../../../postgres/index.js';
import { indexNamePrefix, memberPattern } from '../../../sql/index.js';
import { FUNCTION_FINGERPRINT_SQL } from '../plan/definitions.js';
import {
  isPerScope,
  type IndexPerScope,
  type IndexSet,
  type MigrationPlan,
  type ReversibleChange,
} from '../plan/plan.js';
import { doBlock, oneLineLiteral, qualifiedIndexName } from '../sql-text.js';
import { refuseIf } from './plpgsql.js';
import { storedValueCheck, storePrivilegeCheck } from './settings.js';
import type { FormatCapabilities, MigrationStep } from './step.js';
import { scopesTable } from './wanted.js';

const USE_PSQL = 'advisor generate --as psql writes a script that finds them when it runs.';

export function databaseCheckSteps(plan: MigrationPlan, { canLookUp }: FormatCapabilities): MigrationStep[] {
  const { needs, builds, drops, replacements, settings } = plan;
  const indexed = unique([...builds, ...drops].map(({ table }) => table.sqlName));
  const checks = [
    needs ? hasPgvector(needs) : [],
    indexed.flatMap(isNotShadowed),
    indexed.length > 0 ? noBuildRunning(indexed) : [],
    canLookUp ? [] : unique(builds.flatMap(hasKnownPartitions)),
    builds.filter(isPerScope).map(hasFewScopes),
    replacements.flatMap(isUnpatched),
    settings.map(storedValueCheck),
    settings.length > 0 && builds.length > 0 ? storePrivilegeCheck(plan) : [],
  ].flat();
  if (checks.length === 0) return [];
  const why = 'Stop before anything changes, if the database is not ready.';
  return [{ kind: 'prepares', name: 'CHECK_DATABASE', why, sql: doBlock(checks.join('\n')) }];
}

function hasPgvector({ pgvector, feature }: NonNullable<MigrationPlan['needs']>): string {
  const isTooOld = `NOT EXISTS (
  SELECT FROM pg_extension WHERE extname = 'vector'
    AND string_to_array(substring(extversion FROM '^[0-9]+[.][0-9]+'), '.')::int[] >= '{${pgvector.replace('.', ',')}}'
)`;
  return refuseIf(isTooOld, {
    message: `${feature} needs pgvector ${pgvector} or later`,
    hint: 'Install a newer pgvector, and run ALTER EXTENSION vector UPDATE.',
  });
}

/** A runner that is pointed at one schema after another would change the table in public each time. */
function isNotShadowed(table: string): string[] {
  const [, bare] = /^public\.(.+)/s.exec(table) ?? [];
  if (bare === undefined) return [];
  return [
    refuseIf(`to_regclass(${oneLineLiteral(bare)}) <> ${oneLineLiteral(table)}::regclass`, {
      message: 'the search path leads to another table than %',
      values: [oneLineLiteral(table)],
      hint: 'This migration names its schema. For another schema, edit a copy.',
    }),
  ];
}

/** The view hides the table of another role's build, and pg_locks does not. */
function noBuildRunning(tables: readonly string[]): string {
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

function hasKnownPartitions(index: IndexSet): string[] {
  const { sqlName, partitions } = index.table;
  if (!partitions) return [];
  const isMadeOtherwise = `EXISTS (
  SELECT FROM pg_partition_tree(to_regclass(${oneLineLiteral(qualifiedIndexName(index))})) JOIN pg_class ON oid = relid
  WHERE level > 0 AND relname !~ ${oneLineLiteral(memberPattern(indexNamePrefix(index.name)))}
)`;
  return [
    refuseIf(
      `(SELECT count(*) FROM pg_partition_tree(${oneLineLiteral(sqlName)}) WHERE level > 0) <> ${partitions.length}`,
      {
        message: `% has other partitions than the ${partitions.length} that this migration names`,
        values: [oneLineLiteral(sqlName)],
        hint: USE_PSQL,
      },
    ),
    refuseIf(isMadeOtherwise, {
      message: "% exists, and its partitions' indexes have other names than this migration gives them",
      values: [oneLineLiteral(qualifiedIndexName(index))],
      hint: USE_PSQL,
    }),
  ];
}

function hasFewScopes(set: IndexPerScope): string {
  const { sqlName, partitions } = set.table;
  const leaves = partitions ? `, pg_partition_tree(${oneLineLiteral(sqlName)}) WHERE isleaf` : '';
  const limit = refuseIf(`(SELECT count(*) FROM ${scopesTable(set)}${leaves}) > ${MAX_SCOPES}`, {
    message: `the scopes would get more than ${formatInteger(MAX_SCOPES)} indexes`,
    hint: 'Each index costs every query a lock and planning time. Raise min-rows in the candidate.',
  });
  return `${limit}
IF NOT EXISTS (SELECT FROM ${scopesTable(set)}) THEN
  RAISE WARNING 'no scope has ${set.minRows} rows yet, so none gets an index of its own';
END IF;`;
}

/** A patch that was made by hand would be lost, since the other direction could not restore it. */
function isUnpatched({ routine }: ReversibleChange): string[] {
  if (!routine?.fingerprints) return [];
  const isUnknown = `NOT EXISTS (
  SELECT FROM pg_proc WHERE oid = to_regprocedure(${oneLineLiteral(routine.signature)})
    AND ${FUNCTION_FINGERPRINT_SQL} IN (${routine.fingerprints.map(oneLineLiteral).join(', ')})
)`;
  return [
    refuseIf(isUnknown, {
      message: '% has another body or other settings than the schema gives it',
      values: [oneLineLiteral(routine.signature)],
      hint: 'Put its present definition in a migration, and evaluate again.',
    }),
  ];
}
