// Building and dropping indexes beside live traffic.
import { droppedOnPurpose } from '../../../project/index.js';
import { hashedIndexName, printName } from '../../../sql/index.js';
import { isOne, isPerScope, type IndexSet, type OneIndex } from '../plan/plan.js';
import { doBlock, oneLineLiteral, qualified } from '../sql-text.js';
import { buildOnPartitions, leavesOf } from './partitions.js';
import { briefly } from './session.js';
import { changes, explained, type Abilities, type MigrationStep } from './step.js';
import { isMemberOf, scopesTable } from './wanted.js';

const LEFT_INVALID = 'An interrupted build leaves an INVALID index, which IF NOT EXISTS would take for done.';
const INDEXES = 'pg_index JOIN pg_class ON oid = indexrelid';

export function buildIndexes(sets: readonly IndexSet[], abilities: Abilities): MigrationStep[] {
  if (sets.length === 0) return [];
  if (abilities.canLookUp) {
    return [dropInvalid(sets), ...explained('Build what is not there yet.', sets.map(buildSet))];
  }
  const indexes = sets.filter(isOne).flatMap(leavesOf);
  if (abilities.isStepwise) return indexes.map(buildOnce);
  return [
    ...setAsideInvalid(indexes),
    ...explained('Build what is not there yet.', indexes.map(buildIfMissing)),
  ];
}

/** A partitioned index can go only as a whole, and not concurrently. */
export function dropPartitioned(sets: readonly IndexSet[]): MigrationStep[] {
  const steps = sets
    .filter(({ table }) => table.partitions)
    .map((set): MigrationStep => {
      if (set.kind === 'per-scope') {
        return dropWhere(`relkind = 'I' AND NOT relispartition AND ${isMemberOf(set)}`, '');
      }
      const waives = {
        rule: 'require-concurrent-index-deletion',
        reason: 'Postgres cannot drop a partitioned index concurrently',
      };
      return {
        ...changes(`DROP INDEX IF EXISTS ${qualified(set)}`),
        waives,
        declaration: declarationOf(set),
      };
    });
  return briefly('Dropping a partitioned index', steps);
}

export function dropIndexes(sets: readonly IndexSet[], { isStepwise }: Abilities): MigrationStep[] {
  // Where each build has a file, each has a drop to undo it, even one that its parent has taken along.
  const plain = isStepwise
    ? sets.filter(isOne).flatMap((index) => leavesOf(index).toReversed())
    : sets.filter(({ table }) => !table.partitions);
  return plain.map((set) => (isPerScope(set) ? dropWhere(isMemberOf(set)) : drop(set)));
}

export function restoreComments(sets: readonly IndexSet[]): MigrationStep[] {
  return sets
    .filter(isOne)
    .flatMap((index) =>
      index.comment === undefined
        ? []
        : changes(`COMMENT ON INDEX ${qualified(index)} IS ${oneLineLiteral(index.comment)}`),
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

function buildIfMissing({ name, table, body }: OneIndex): MigrationStep {
  return {
    kind: 'changes',
    sql: `CREATE INDEX CONCURRENTLY IF NOT EXISTS ${printName(name)}\n  ON ${table.sqlName} ${body}`,
  };
}

function buildOnce(index: OneIndex): MigrationStep {
  const { name, table, body } = index;
  return {
    kind: 'changes',
    why: `If this is interrupted, wait until pg_stat_progress_create_index shows no build, run ${drop(index).sql}, and apply this file again. That session lacks the first file's settings: if the database has timeouts, turn statement_timeout and lock_timeout off in the connection's options.`,
    sql: `CREATE INDEX CONCURRENTLY ${printName(name)}\n  ON ${table.sqlName} ${body}`,
    waives: { rule: 'prefer-robust-stmts', reason: 'IF NOT EXISTS would record an INVALID index as done' },
  };
}

function drop(index: OneIndex): MigrationStep {
  return {
    kind: 'changes',
    sql: `DROP INDEX CONCURRENTLY IF EXISTS ${qualified(index)}`,
    declaration: declarationOf(index),
  };
}

function declarationOf({ name, retired }: OneIndex): string[] {
  return retired ? [droppedOnPurpose(name)] : [];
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
  const members = sets.map(isMemberOf).join('\n  OR ');
  return {
    ...dropWhere(`NOT indisvalid AND relkind = 'i' AND (\n  ${members}\n)`),
    name: 'DROP_INVALID',
    why: LEFT_INVALID,
  };
}

/** A DO block can tell which index is INVALID, but cannot drop it concurrently. So it renames it for a statement that can. */
function setAsideInvalid(indexes: readonly OneIndex[]): MigrationStep[] {
  const aside = (index: OneIndex) => ({
    ...index,
    name: hashedIndexName('advisor_invalid', index.name),
    retired: undefined,
  });
  const renames = indexes.map(
    (index) => `IF EXISTS (SELECT FROM pg_index WHERE ${isMemberOf(index)} AND NOT indisvalid) THEN
  ALTER INDEX ${qualified(index)} RENAME TO ${aside(index).name};
END IF;`,
  );
  if (renames.length === 0) return [];
  return explained(`${LEFT_INVALID} Set it aside, and drop it.`, [
    changes(doBlock(renames.join('\n'))),
    ...indexes.map(aside).map(drop),
  ]);
}
