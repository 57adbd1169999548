// The steps that build and drop indexes without blocking live traffic.
//
// CONCURRENTLY does not work on a partitioned table. There, each partition's index is built concurrently and
// attached to an empty index made with ON ONLY, which becomes valid when the last one is attached.
import { unique, uniqueBy } from '../../../core/index.js';
import { measuredWithoutComment } from '../../../project/index.js';
import {
  hashedIndexName,
  indexNamePrefix,
  memberName,
  memberNameSql,
  memberPattern,
  printName,
} from '../../../sql/index.js';
import {
  indexBody,
  isPerScope,
  isSingleIndex,
  type IndexSet,
  type MigrationPlan,
  type PlannedPartition,
  type SingleIndex,
} from '../plan/plan.js';
import { doBlock, indented, indexLiteral, inlineSql, oneLineLiteral, qualifiedName } from '../sql-text.js';
import { declareScopeSet } from '../plan/scope-sets.js';
import { INDEXES, onTableCondition, scopeSetCondition, scopesTable } from './scopes.js';
import { BRIEF_TIMEOUT, NO_TIMEOUT, withBriefTimeout } from './settings.js';
import { changeStep, withComment, type FormatCapabilities, type MigrationStep } from './step.js';

const LEFT_INVALID = 'An interrupted build leaves an INVALID index, which IF NOT EXISTS would take for done.';

export function buildIndexSteps(
  { builds: sets, drops }: MigrationPlan,
  capabilities: FormatCapabilities,
): MigrationStep[] {
  if (sets.length === 0) return [];
  if (capabilities.canRunQueryResults) {
    // An INVALID index that is to be dropped can go now too, so both directions have the same step.
    return [dropInvalid([...sets, ...drops]), ...sets.map(buildSet)];
  }
  const indexes = sets.filter(isSingleIndex).flatMap(leafIndexes);
  if (capabilities.isStepwise) return indexes.map(buildOnce);
  return [...setAsideInvalid(sets, indexes), ...indexes.map(buildIfMissing)];
}

/** A partitioned index can only be dropped as a whole, and not concurrently. */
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
      const sql = `DROP INDEX IF EXISTS ${qualifiedName(set)}`;
      return changeStep(sql, { waives, declaration: dropDeclaration(set) });
    });
  return withBriefTimeout('Dropping a partitioned index', steps);
}

export function dropIndexSteps(
  sets: readonly IndexSet[],
  { isStepwise }: FormatCapabilities,
): MigrationStep[] {
  // In a stepwise format, every build's file needs a drop to undo it, even if the index already went with its parent.
  const plain = isStepwise
    ? sets.filter(isSingleIndex).flatMap((index) => leafIndexes(index).toReversed())
    : sets.filter(({ table }) => !table.partitions);
  return plain.map((set) => (isPerScope(set) ? dropWhere(memberCondition(set)) : dropConcurrently(set)));
}

export function indexCommentSteps(sets: readonly IndexSet[]): MigrationStep[] {
  return sets.filter(isSingleIndex).flatMap(({ comment, ...index }) => {
    if (comment === undefined) return [];
    return changeStep(`COMMENT ON INDEX ${qualifiedName(index)} IS ${oneLineLiteral(comment)}`);
  });
}

function buildSet(set: IndexSet): MigrationStep {
  if (set.kind === 'one') {
    if (!set.table.partitions) return buildIfMissing(set);
    const why = `Partition by partition: CREATE INDEX ${printName(set.name)} ON ${set.table.sqlName} ${indexBody(set)}`;
    return { kind: 'yields', why, sql: buildOnPartitionsSql(set) };
  }
  const sql = set.table.partitions
    ? buildOnPartitionsSql(set)
    : `SELECT format('CREATE INDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s', (parse_ident(name))[2], on_table, definition)
FROM ${scopesTable(set)} ORDER BY place`;
  return { kind: 'yields', declaration: declareScopeSet(set), sql };
}

function buildIfMissing({ name, table, body }: SingleIndex): MigrationStep {
  return changeStep(
    `CREATE INDEX CONCURRENTLY IF NOT EXISTS ${printName(name)}\n  ON ${table.sqlName} ${body}`,
  );
}

/** The build for a stepwise format. It has no IF NOT EXISTS, so a rerun fails on the INVALID index of an interrupted build. */
function buildOnce(index: SingleIndex): MigrationStep {
  const { name, table, body, isInProduction } = index;
  if (isInProduction) return buildIfMissing(index);
  return {
    kind: 'changes',
    why: `If this is interrupted, wait until pg_stat_progress_create_index shows no build, run ${dropConcurrently(index).sql}, and apply this file again. That session lacks the first file's settings: if the database has timeouts, turn statement_timeout and lock_timeout off in the connection's options.`,
    sql: `CREATE INDEX CONCURRENTLY ${printName(name)}\n  ON ${table.sqlName} ${body}`,
    waives: { rule: 'prefer-robust-stmts', reason: 'IF NOT EXISTS would record an INVALID index as done' },
  };
}

function dropConcurrently(index: SingleIndex): MigrationStep {
  const sql = `DROP INDEX CONCURRENTLY IF EXISTS ${qualifiedName(index)}`;
  return changeStep(sql, { declaration: dropDeclaration(index) });
}

/** Records that a vector index is dropped on purpose, so that advisor does not later report it as lost. */
function dropDeclaration({ name, retired }: SingleIndex): string[] {
  return retired ? [measuredWithoutComment(name)] : [];
}

function dropWhere(condition: string, concurrently = ' CONCURRENTLY'): MigrationStep {
  return {
    kind: 'yields',
    sql: `SELECT format('DROP INDEX${concurrently} IF EXISTS %s.%I', relnamespace::regnamespace, relname)
FROM ${INDEXES}
WHERE ${condition}`,
  };
}

function dropInvalid(sets: readonly IndexSet[]): MigrationStep {
  return {
    ...dropWhere(invalidCondition(sets)),
    name: 'DROP_INVALID',
    why: LEFT_INVALID,
  };
}

/**
 * A DO block can tell whether an index is INVALID, but cannot drop it concurrently. So it renames the index, and a later
 * statement drops that name. The builds run one at a time, so an interruption leaves no more than one.
 */
function setAsideInvalid(sets: readonly IndexSet[], indexes: readonly SingleIndex[]): MigrationStep[] {
  const [first] = indexes;
  if (!first) return [];
  const name = hashedIndexName('advisor_invalid', first.name);
  const rename = `SELECT indexrelid INTO invalid FROM ${INDEXES}
WHERE ${invalidCondition(sets)};
IF FOUND THEN
  EXECUTE format('ALTER INDEX %s RENAME TO ${name}', invalid);
END IF;`;
  const drops = uniqueBy(indexes, ({ schema }) => schema).map((index) => ({
    ...dropConcurrently({ ...index, name, retired: undefined }),
    name: 'DROP_INVALID',
  }));
  return withComment(`${LEFT_INVALID} Set it aside, and drop it.`, [
    changeStep(doBlock(rename, ['invalid regclass']), { name: 'SET_ASIDE_INVALID' }),
    ...drops,
  ]);
}

function invalidCondition(sets: readonly IndexSet[]): string {
  return `NOT indisvalid AND relkind = 'i' AND (\n  ${unique(sets.map(memberCondition)).sort().join('\n  OR ')}\n)`;
}

/** A query that returns every statement needed to index the partitions that exist when the migration runs. */
function buildOnPartitionsSql(set: IndexSet): string {
  const member = memberNameSql(oneLineLiteral(indexNamePrefix(set.name)), [
    '(parse_ident(wanted.name))[2]',
    'own.relname',
  ]);
  return `WITH part AS (
  SELECT wanted.name AS root, definition, relid, parentrelid, level, isleaf, own.relnamespace::regnamespace AS schema,
    CASE level WHEN 0 THEN (parse_ident(wanted.name))[2]
      ELSE ${member} END AS name
  FROM (
${indented(indexRowsQuery([set]), 2)}
  ) AS wanted, pg_partition_tree(on_table::regclass) JOIN pg_class AS own ON own.oid = relid
)
SELECT statement
FROM part LEFT JOIN part AS parent ON parent.root = part.root AND parent.relid = part.parentrelid,
  unnest(ARRAY[
    CASE WHEN part.isleaf THEN format('CREATE INDEX CONCURRENTLY IF NOT EXISTS %I ON %s %s', part.name, part.relid, part.definition) END,
    ${oneLineLiteral(BRIEF_TIMEOUT)},
    CASE WHEN NOT part.isleaf THEN format('CREATE INDEX IF NOT EXISTS %I ON ONLY %s %s', part.name, part.relid, part.definition) END,
    CASE WHEN part.level > 0 THEN format('ALTER INDEX %s.%I ATTACH PARTITION %s.%I', parent.schema, parent.name, part.schema, part.name) END,
    ${oneLineLiteral(NO_TIMEOUT)}
  ]) WITH ORDINALITY AS step (statement, place)
WHERE statement IS NOT NULL AND NOT EXISTS (
  SELECT FROM pg_partition_tree(to_regclass(part.root)) AS done JOIN pg_index ON indexrelid = done.relid
  WHERE indrelid = part.relid
)
ORDER BY part.root, part.level, part.name, place`;
}

/** The indexes that hold an index's rows: the index itself, or one on each partition in the schema. */
function leafIndexes(index: SingleIndex): SingleIndex[] {
  const { partitions } = index.table;
  return partitions
    ? partitions.filter(({ isLeaf }) => isLeaf).map((leaf) => partitionIndex(index, leaf))
    : [index];
}

/** Attaches the partitions' indexes to their parents. It is one statement, which locks the tables in the same order as queries do. */
export function attachPartitionSteps(sets: readonly IndexSet[]): MigrationStep[] {
  const statements = sets.filter(isSingleIndex).flatMap((index) => {
    const { sqlName, partitions } = index.table;
    if (!partitions) return [];
    const parents = [
      index,
      ...partitions.filter(({ isLeaf }) => !isLeaf).map((each) => partitionIndex(index, each)),
    ];
    return [
      `LOCK TABLE ${sqlName};`,
      ...parents.map(
        ({ name, table, body }) =>
          `CREATE INDEX IF NOT EXISTS ${printName(name)} ON ONLY ${table.sqlName} ${body};`,
      ),
      ...partitions.map((partition) => {
        const parent = parents.find(({ table }) => table.sqlName === partition.parent) ?? index;
        return `ALTER INDEX ${qualifiedName(parent)} ATTACH PARTITION ${qualifiedName(partitionIndex(index, partition))};`;
      }),
    ];
  });
  return withBriefTimeout(
    "Joining the partitions' indexes into one",
    statements.length > 0 ? [changeStep(doBlock(statements.join('\n')))] : [],
  );
}

function partitionIndex(index: SingleIndex, partition: PlannedPartition): SingleIndex {
  return {
    kind: 'one',
    schema: partition.schema,
    name: memberName(indexNamePrefix(index.name), [index.name, partition.name]),
    table: { sqlName: partition.sqlName },
    body: index.body,
  };
}

/** A query with the columns `name`, `on_table` and `definition`, one row for each index. */
export function indexRowsQuery(sets: readonly IndexSet[]): string {
  const row = (index: SingleIndex) =>
    `(${indexLiteral(index)}, ${oneLineLiteral(index.table.sqlName)}, ${inlineSql(index.body)})`;
  const rows = sets.filter(isSingleIndex).map(row);
  return [
    ...(rows.length > 0
      ? [`SELECT * FROM (VALUES\n${indented(rows.join(',\n'))}\n) AS listed (name, on_table, definition)`]
      : []),
    ...sets.filter(isPerScope).map((set) => `SELECT name, on_table, definition FROM ${scopesTable(set)}`),
  ].join('\nUNION ALL ');
}

/**
 * A condition on pg_index joined to pg_class. It holds for each index of the set, and for their partitions' indexes.
 * For one scope's index, it holds for those of all scopes.
 */
function memberCondition(set: IndexSet): string {
  const scopeSet = set.kind === 'one' ? set.scopeSet : set.name;
  if (scopeSet !== undefined) return scopeSetCondition(scopeSet, set.table);
  if (!set.table.partitions) return `indexrelid = to_regclass(${indexLiteral(set)})`;
  return `${onTableCondition(set.table)} AND relname ~ ${oneLineLiteral(memberPattern(indexNamePrefix(set.name)))}`;
}
