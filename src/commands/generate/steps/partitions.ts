// CONCURRENTLY does not work on a partitioned table. So the table gets an empty index of its own with
// ON ONLY, each partition's is built concurrently, and the parent turns valid when the last is attached.
import { indexNamePrefix, memberName, memberNameSql, printName } from '../../../sql/index.js';
import { isSingleIndex, type IndexSet, type PlannedPartition, type SingleIndex } from '../plan/plan.js';
import { doBlock, indented, oneLineLiteral, qualifiedIndexName } from '../sql-text.js';
import { BRIEF_TIMEOUT, NO_TIMEOUT, withBriefTimeout } from './session.js';
import { changeStep, type MigrationStep } from './step.js';
import { indexRowsQuery } from './wanted.js';

/** The whole recipe, for the partitions that there are when it runs. */
export function buildOnPartitions(set: IndexSet): MigrationStep {
  const member = memberNameSql(oneLineLiteral(indexNamePrefix(set.name)), [
    '(parse_ident(wanted.name))[2]',
    'own.relname',
  ]);
  return {
    kind: 'yields',
    name: 'BUILD_ON_PARTITIONS',
    sql: `WITH part AS (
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
ORDER BY part.root, part.level, part.name, place`,
  };
}

/** The indexes that hold an index's rows: itself, or one on each partition that the schema has. */
export function leafIndexes(index: SingleIndex): SingleIndex[] {
  const { partitions } = index.table;
  return partitions ? partitions.filter(({ isLeaf }) => isLeaf).map((leaf) => shareOf(index, leaf)) : [index];
}

/** Joins the indexes of `leafIndexes` into one, in one statement that takes its locks in the order in which queries do. */
export function attachPartitionSteps(sets: readonly IndexSet[]): MigrationStep[] {
  const statements = sets.filter(isSingleIndex).flatMap((index) => {
    const { sqlName, partitions } = index.table;
    if (!partitions) return [];
    const parents = [
      index,
      ...partitions.filter(({ isLeaf }) => !isLeaf).map((each) => shareOf(index, each)),
    ];
    return [
      `LOCK TABLE ${sqlName};`,
      ...parents.map(
        ({ name, table, body }) =>
          `CREATE INDEX IF NOT EXISTS ${printName(name)} ON ONLY ${table.sqlName} ${body};`,
      ),
      ...partitions.map((partition) => {
        const parent = parents.find(({ table }) => table.sqlName === partition.parent) ?? index;
        return `ALTER INDEX ${qualifiedIndexName(parent)} ATTACH PARTITION ${qualifiedIndexName(shareOf(index, partition))};`;
      }),
    ];
  });
  return withBriefTimeout(
    "Joining the partitions' indexes into one",
    statements.length > 0 ? [changeStep(doBlock(statements.join('\n')))] : [],
  );
}

function shareOf(index: SingleIndex, partition: PlannedPartition): SingleIndex {
  return {
    kind: 'one',
    schema: partition.schema,
    name: memberName(indexNamePrefix(index.name), [index.name, partition.name]),
    table: { sqlName: partition.sqlName },
    body: index.body,
  };
}
