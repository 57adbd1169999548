// Building and dropping indexes beside live traffic.
import { measuredWithoutComment } from '../../../project/index.js';
import { hashedIndexName, printName } from '../../../sql/index.js';
import { isPerScope, isSingleIndex, type IndexSet, type SingleIndex } from '../plan/plan.js';
import { doBlock, oneLineLiteral, qualifiedIndexName } from '../sql-text.js';
import { buildOnPartitions, leafIndexes } from './partitions.js';
import { withBriefTimeout } from './session.js';
import { changeStep, withComment, type FormatCapabilities, type MigrationStep } from './step.js';
import { memberCondition, scopesTable } from './wanted.js';

const LEFT_INVALID = 'An interrupted build leaves an INVALID index, which IF NOT EXISTS would take for done.';
const INDEXES = 'pg_index JOIN pg_class ON oid = indexrelid';

export function buildIndexSteps(sets: readonly IndexSet[], abilities: FormatCapabilities): MigrationStep[] {
  if (sets.length === 0) return [];
  if (abilities.canLookUp) {
    return [dropInvalid(sets), ...withComment('Build what is not there yet.', sets.map(buildSet))];
  }
  const indexes = sets.filter(isSingleIndex).flatMap(leafIndexes);
  if (abilities.isStepwise) return indexes.map(buildOnce);
  return [
    ...setAsideInvalid(indexes),
    ...withComment('Build what is not there yet.', indexes.map(buildIfMissing)),
  ];
}

/** A partitioned index can go only as a whole, and not concurrently. */
export function dropPartitionedSteps(sets: readonly IndexSet[]): MigrationStep[] {
  const steps = sets
    .filter(({ table }) => table.partitions)
    .map((set): MigrationStep => {
      if (set.kind === 'per-scope') {
        return dropWhere(`relkind = 'I' AND NOT relispartition AND ${memberCondition(set)}`, '');
      }
      const waives = {
        rule: 'require-concurrent-index-deletion',
        reason: 'Postgres cannot drop a partitioned index concurrently',
      };
      return {
        ...changeStep(`DROP INDEX IF EXISTS ${qualifiedIndexName(set)}`),
        waives,
        declaration: declarationOf(set),
      };
    });
  return withBriefTimeout('Dropping a partitioned index', steps);
}

export function dropIndexSteps(
  sets: readonly IndexSet[],
  { isStepwise }: FormatCapabilities,
): MigrationStep[] {
  // Where each build has a file, each has a drop to undo it, even one that its parent has taken along.
  const plain = isStepwise
    ? sets.filter(isSingleIndex).flatMap((index) => leafIndexes(index).toReversed())
    : sets.filter(({ table }) => !table.partitions);
  return plain.map((set) => (isPerScope(set) ? dropWhere(memberCondition(set)) : drop(set)));
}

export function indexCommentSteps(sets: readonly IndexSet[]): MigrationStep[] {
  return sets
    .filter(isSingleIndex)
    .flatMap((index) =>
      index.comment === undefined
        ? []
        : changeStep(`COMMENT ON INDEX ${qualifiedIndexName(index)} IS ${oneLineLiteral(index.comment)}`),
    );
}

function buildSet(set: IndexSet): MigrationStep {
  if (set.table.partitions) return buildOnPartitions(set);
  if (set.kind === 'one') return buildIfMissing(set);
  return {
    kind: 'yields',
    sql: `SELECT format('CREATE INDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s', (parse_ident(name))[2], on_table, definition)
FROM ${scopesTable(set)} ORDER BY name`,
  };
}

function buildIfMissing({ name, table, body }: SingleIndex): MigrationStep {
  return {
    kind: 'changes',
    sql: `CREATE INDEX CONCURRENTLY IF NOT EXISTS ${printName(name)}\n  ON ${table.sqlName} ${body}`,
  };
}

function buildOnce(index: SingleIndex): MigrationStep {
  const { name, table, body } = index;
  return {
    kind: 'changes',
    why: `If this is interrupted, wait until pg_stat_progress_create_index shows no build, run ${drop(index).sql}, and apply this file again. That session lacks the first file's settings: if the database has timeouts, turn statement_timeout and lock_timeout off in the connection's options.`,
    sql: `CREATE INDEX CONCURRENTLY ${printName(name)}\n  ON ${table.sqlName} ${body}`,
    waives: { rule: 'prefer-robust-stmts', reason: 'IF NOT EXISTS would record an INVALID index as done' },
  };
}

function drop(index: SingleIndex): MigrationStep {
  return {
    kind: 'changes',
    sql: `DROP INDEX CONCURRENTLY IF EXISTS ${qualifiedIndexName(index)}`,
    declaration: declarationOf(index),
  };
}

function declarationOf({ name, retired }: SingleIndex): string[] {
  return retired ? [measuredWithoutComment(name)] : [];
}

function dropWhere(condition: string, manner = ' CONCURRENTLY'): MigrationStep {
  return {
    kind: 'yields',
    sql: `SELECT format('DROP INDEX${manner} IF EXISTS %s.%I', relnamespace::regnamespace, relname)
FROM ${INDEXES}
WHERE ${condition}`,
  };
}

function dropInvalid(sets: readonly IndexSet[]): MigrationStep {
  const members = sets.map(memberCondition).join('\n  OR ');
  return {
    ...dropWhere(`NOT indisvalid AND relkind = 'i' AND (\n  ${members}\n)`),
    name: 'DROP_INVALID',
    why: LEFT_INVALID,
  };
}

/** A DO block can tell which index is INVALID, but cannot drop it concurrently. So it renames it for a statement that can. */
function setAsideInvalid(indexes: readonly SingleIndex[]): MigrationStep[] {
  const aside = (index: SingleIndex) => ({
    ...index,
    name: hashedIndexName('advisor_invalid', index.name),
    retired: undefined,
  });
  const renames = indexes.map(
    (index) => `IF EXISTS (SELECT FROM pg_index WHERE ${memberCondition(index)} AND NOT indisvalid) THEN
  ALTER INDEX ${qualifiedIndexName(index)} RENAME TO ${aside(index).name};
END IF;`,
  );
  if (renames.length === 0) return [];
  return withComment(`${LEFT_INVALID} Set it aside, and drop it.`, [
    changeStep(doBlock(renames.join('\n'))),
    ...indexes.map(aside).map(drop),
  ]);
}
