// Finds partitions that lack a vector index. A statement can use an index on one partition and still sort every row of another.
import { at } from '../../core/index.js';
import { setupSql, type IndexRecord } from '../../postgres/index.js';
import { hasExactPartitionComment } from '../../project/index.js';
import {
  columnsIn,
  findNodes,
  isVectorIndex,
  parametersIn,
  parseCondition,
  printTerm,
  searchConjuncts,
  subterms,
  type Search,
  type Source,
} from '../../sql/index.js';
import { searchedColumns } from './index-use.js';
import {
  canUseIfCreated,
  usingClause,
  wasDroppedOnPurpose,
  type SubjectWithHistory,
} from './lost-indexes.js';
import type { StatementReview } from './review.js';

export interface UnindexedPartition {
  readonly name: string;
  /** The name of the index that the partition had, if a migration dropped one. */
  readonly dropped: string | undefined;
  /** The file that dropped that index, or else the one that created the partition. */
  readonly source: Source | undefined;
  /** The SQL after CREATE INDEX that gives the partition the index that the others have, or else the one that it had. */
  readonly restoration: string;
}

interface Partition {
  readonly oid: number;
  readonly name: string;
  readonly sqlName: string;
  readonly isDefault: boolean;
}

const PARTITIONS = `
  SELECT c.oid, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    pg_get_expr(c.relpartbound, c.oid) = 'DEFAULT' AS "isDefault"
  FROM pg_partition_tree($1::oid) JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'r' AND level > 0 ORDER BY c.oid`;

/** Returns the partitions that a statement can reach and has no vector index on, where the schema suggests that it should. */
export async function findUnindexedPartitions(
  subject: SubjectWithHistory,
  { indexes, spansPartitions }: Pick<StatementReview, 'indexes' | 'spansPartitions'>,
): Promise<UnindexedPartition[]> {
  const { database, catalog, table, statement, files, history } = subject;
  if (table.partitions.length < 2 || !statement.whole) return [];
  const columns = searchedColumns(subject);
  const usable = indexes.filter(({ searchesColumn, planner }) => searchesColumn && planner !== 'never');
  const partitions = await database.query<Partition>(PARTITIONS, [table.oid]);
  const usableIndexOn = ({ sqlName }: Partition) =>
    catalog.indexes.find(
      ({ partition, root }) => partition === sqlName && usable.some(({ oid }) => oid === root),
    );
  const indexHistory = ({ oid }: Partition) =>
    history.indexes.filter((old) => old.table === oid && isVectorIndex(old));
  // Only the schema's own indexes set an expectation. A candidate that indexes some partitions is measured as it is.
  const indexed = partitions.filter(
    (each) => usableIndexOn(each) && indexHistory(each).some(({ droppedIn }) => !droppedIn),
  );
  const nonDefault = partitions.filter(({ isDefault }) => !isDefault);

  // Indexing only a few tenants' partitions can be deliberate. A partition is expected to have an index if one search
  // spans several partitions, if most partitions have one, or if all that were created by earlier migrations do.
  const isIndexExpected = (partition: Partition) => {
    if (spansPartitions) return true;
    const step = history.madeIn.get(partition.oid);
    const older = nonDefault.filter(({ oid }) => oid < partition.oid && history.madeIn.get(oid) !== step);
    const allOlderAreIndexed = older.length > 0 && older.every((each) => indexed.includes(each));
    return !partition.isDefault && (allOlderAreIndexed || 2 * indexed.length > nonDefault.length);
  };

  const unindexed = partitions.filter(
    (each) =>
      !usableIndexOn(each) && history.madeIn.has(each.oid) && !hasExactPartitionComment(each.name, files),
  );
  const reachable = unindexed.length > 0 ? await readReachablePartitions(subject, statement.whole) : [];

  const answers = new Map<string, boolean | undefined>();
  const wouldServe = async (old: IndexRecord) => {
    const definition = `ON ${table.sqlName} ${usingClause(old)}`;
    if (!answers.has(definition)) answers.set(definition, await canUseIfCreated(subject, definition));
    return answers.get(definition) !== false;
  };
  const siblingIndex = indexed[0] && usableIndexOn(indexed[0]);
  const found: UnindexedPartition[] = [];
  for (const partition of unindexed.filter(({ name }) => reachable.includes(name))) {
    const { name, sqlName, oid } = partition;
    const old = indexHistory(partition).findLast((each) =>
      each.columns.some(({ name }) => columns.includes(name)),
    );
    const isDeliberate = history.indexes.some(
      (each) =>
        each.droppedIn === old?.droppedIn &&
        [oid, table.oid].includes(each.table) &&
        wasDroppedOnPurpose(each),
    );
    // If no migration dropped the index and it is gone all the same, the candidate dropped it.
    const wasDroppedByCandidate =
      old &&
      !old.droppedIn &&
      !catalog.indexes.some((each) => each.partition === sqlName && isVectorIndex(each));
    const model = siblingIndex ?? old;
    if (!model || isDeliberate || wasDroppedByCandidate) continue;
    const restoration = `ON ${sqlName} ${usingClause(model)}`;
    if (old?.droppedIn && (await wouldServe(old))) {
      found.push({ name, dropped: old.name, source: old.droppedIn.source, restoration });
    } else if (siblingIndex && isIndexExpected(partition)) {
      found.push({ name, dropped: undefined, source: history.madeIn.get(oid)?.source, restoration });
    }
  }
  return found;
}

/** Returns the names of the partitions that Postgres does not prune, given only the conditions that are the same in every call. */
async function readReachablePartitions(
  { database, table, statement, input }: SubjectWithHistory,
  search: Search,
): Promise<string[]> {
  const fixed = searchConjuncts(search).flatMap(({ text, term }) => {
    const columns = columnsIn(term);
    const isOnTable = columns.length > 0 && columns.every(({ use }) => use === search.column.use);
    const varies =
      parametersIn(term).length > 0 ||
      subterms(term).some((each) => each.kind === 'function' && !['now', 'date_trunc'].includes(each.name));
    if (!isOnTable || varies) return [];
    // A term such as CURRENT_DATE cannot be printed. The original text is used then, if it names only the table's columns.
    const node = parseCondition(text);
    const names = findNodes(node, 'ColumnRef');
    const isPlain =
      names.length === columns.length &&
      names.every(({ fields }) => fields?.length === 1) &&
      findNodes(node, 'SubLink').length === 0;
    return printTerm(term) ?? (isPlain ? text : []);
  });
  const where = ['true', ...fixed].map((sql) => `(${sql}\n)`).join(' AND ');
  const { rows } = await database.inRolledBackTransaction(
    () => database.queryText({ text: `EXPLAIN (FORMAT JSON) SELECT FROM ${table.sqlName} WHERE ${where}` }),
    setupSql({ settings: statement.innerSetup.settings }, input.scope),
  );
  const names: string[] = [];
  JSON.parse(at(rows, 0)[0] ?? '[]', (key, value: unknown) => {
    if (key === 'Relation Name') names.push(String(value));
    return value;
  });
  return names;
}
