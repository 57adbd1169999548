// A statement can use a vector index on one partition and still sort every row of another.
import { at } from '../core/index.js';
import {
  setupSql,
  type BoundQuery,
  type IndexRecord,
  type SchemaHistory,
  type StatementInput,
} from '../postgres/index.js';
import { hasExactPartitionComment } from '../project/index.js';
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
} from '../sql/index.js';
import { canUseIfCreated, usingClause, wasDroppedOnPurpose } from './dropped-index.js';
import { searchedColumns, type IndexReview } from './index-use.js';
import type { SandboxSubject, Subject } from './subject.js';

export interface UnindexedPartition {
  readonly name: string;
  /** The index that it had, where a migration dropped one. */
  readonly dropped: string | undefined;
  /** The file that dropped that index, or else the one that made the partition. */
  readonly source: Source | undefined;
  /** What follows CREATE INDEX to give it the index that it had, or that the others have. */
  readonly restoration: string;
}

interface Partition {
  readonly oid: number;
  readonly name: string;
  readonly sqlName: string;
  readonly isDefault: boolean;
}

interface Findings {
  readonly indexes: readonly IndexReview[];
  readonly spansPartitions: boolean;
  readonly history: SchemaHistory;
  readonly input: StatementInput;
}

const PARTITIONS = `
  SELECT c.oid, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    pg_get_expr(c.relpartbound, c.oid) = 'DEFAULT' AS "isDefault"
  FROM pg_partition_tree($1::oid) JOIN pg_class c ON c.oid = relid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE c.relkind = 'r' AND level > 0 ORDER BY c.oid`;

/** The partitions that a statement can reach, that have no vector index for it, and that the schema means to have one. */
export async function findUnindexedPartitions(
  subject: SandboxSubject<BoundQuery>,
  { indexes, spansPartitions, history, input }: Findings,
): Promise<UnindexedPartition[]> {
  const { database, catalog, table, statement, files } = subject;
  if (table.partitions.length < 2 || !statement.whole) return [];
  const columns = searchedColumns(subject);
  const usable = indexes.filter(({ searchesColumn, planner }) => searchesColumn && planner !== 'never');
  const partitions = await database.query<Partition>(PARTITIONS, [table.oid]);
  const indexOn = ({ sqlName }: Partition) =>
    catalog.indexes.find(
      ({ partition, root }) => partition === sqlName && usable.some(({ oid }) => oid === root),
    );
  const everOn = ({ oid }: Partition) =>
    history.indexes.filter((old) => old.table === oid && isVectorIndex(old));
  // A candidate that indexes some partitions, or drops an index, is measured as it is.
  const siblings = partitions.filter(
    (each) => indexOn(each) && everOn(each).some(({ droppedIn }) => !droppedIn),
  );
  const named = partitions.filter(({ isDefault }) => !isDefault);

  /** An index on only a few tenants' partitions is a design. One on most of them, or on all before this one, is a convention. */
  const breaksConvention = (partition: Partition) => {
    const step = history.madeIn.get(partition.oid);
    const older = named.filter(({ oid }) => oid < partition.oid && history.madeIn.get(oid) !== step);
    const followsIndexed = older.length > 0 && older.every((each) => siblings.includes(each));
    return (
      spansPartitions || (!partition.isDefault && (followsIndexed || 2 * siblings.length > named.length))
    );
  };

  const bare = partitions.filter(
    (each) => !indexOn(each) && history.madeIn.has(each.oid) && !hasExactPartitionComment(each.name, files),
  );
  const reached = bare.length > 0 ? await reachedPartitions(subject, statement.whole, input) : [];

  const fits = new Map<string, boolean | undefined>();
  const wouldServe = async (old: IndexRecord) => {
    const target = `ON ${table.sqlName} ${usingClause(old)}`;
    if (!fits.has(target)) fits.set(target, await canUseIfCreated(subject, target, input));
    return fits.get(target) !== false;
  };
  const sibling = siblings[0] && indexOn(siblings[0]);
  const found: UnindexedPartition[] = [];
  for (const partition of bare.filter(({ name }) => reached.includes(name))) {
    const { name, sqlName, oid } = partition;
    const old = everOn(partition).findLast((each) => each.columns.some(({ name }) => columns.includes(name)));
    const isMeasured = history.indexes.some(
      (each) =>
        each.droppedIn === old?.droppedIn &&
        [oid, table.oid].includes(each.table) &&
        wasDroppedOnPurpose(each),
    );
    const model = sibling ?? old;
    if (!model || isMeasured || wasTakenByCandidate(subject, partition, old)) continue;
    const restoration = `ON ${sqlName} ${usingClause(model)}`;
    if (old?.droppedIn && (await wouldServe(old))) {
      found.push({ name, dropped: old.name, source: old.droppedIn.source, restoration });
    } else if (sibling && breaksConvention(partition)) {
      found.push({ name, dropped: undefined, source: history.madeIn.get(oid)?.source, restoration });
    }
  }
  return found;
}

function wasTakenByCandidate(
  { catalog }: Subject<BoundQuery>,
  { sqlName }: Partition,
  old: SchemaHistory['indexes'][number] | undefined,
): boolean {
  return (
    old !== undefined &&
    !old.droppedIn &&
    !catalog.indexes.some((each) => each.partition === sqlName && isVectorIndex(each))
  );
}

/** The names of the partitions that Postgres keeps under the conditions that are the same for every call. */
async function reachedPartitions(
  { database, table, statement }: Subject<BoundQuery>,
  search: Search,
  { scope }: StatementInput,
): Promise<string[]> {
  const fixed = searchConjuncts(search).flatMap(({ text, term }) => {
    const columns = columnsIn(term);
    const isOwn = columns.length > 0 && columns.every(({ use }) => use === search.column.use);
    const varies =
      parametersIn(term).length > 0 ||
      subterms(term).some((each) => each.kind === 'function' && !['now', 'date_trunc'].includes(each.name));
    if (!isOwn || varies) return [];
    // CURRENT_DATE and its like cannot be printed, so the text serves if it names only the table's columns.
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
    setupSql({ settings: statement.innerSetup.settings }, scope),
  );
  const names: string[] = [];
  JSON.parse(at(rows, 0)[0] ?? '[]', (key, value: unknown) => {
    if (key === 'Relation Name') names.push(String(value));
    return value;
  });
  return names;
}
