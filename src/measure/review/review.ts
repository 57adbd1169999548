// Gathers the facts about one statement that the statement rules judge. None of them depends on the table's rows.
import { at, unique, type Position } from '../../core/index.js';
import {
  combineWindows,
  computedScanSettings,
  isExactFallback,
  readStepWindows,
  type BoundQuery,
  type Parameter,
  type SchemaHistory,
  type StatementInput,
} from '../../postgres/index.js';
import {
  columnsIn,
  filterOffset,
  findLateFilters,
  findVectorScan,
  isScalar,
  parseCondition,
  parseScript,
  positionAt,
  readTermOverTable,
  restorePlaceholders,
  sameColumn,
  searchConjuncts,
  type Index,
  type LateFilter,
  type Search,
  type Table,
  type Term,
} from '../../sql/index.js';
import { isInSandbox, type Subject } from '../probe/subject.js';
import { checkValuesCanMatch } from './empty-plan.js';
import { findFilterChanges, type FilterChange } from './filter-changes.js';
import { reviewIndexes, type IndexReview } from './index-use.js';
import { findLostIndexes, type LostIndex } from './lost-indexes.js';
import { findUnindexedPartitions, type UnindexedPartition } from './unindexed-partitions.js';

/** The parts of a review that hold syntax trees or functions, and so cannot be saved with a build. */
export interface ReviewSyntax {
  /** The vector search in the statement. It is undefined for a rewritten statement in which none can be found. */
  readonly search: Search | undefined;
  /** Converts edited SQL back to the application's placeholders. It is undefined if the search is in a function or view. */
  readonly restate: ((sql: string) => string) | undefined;
  /** The conditions that are applied only after a LIMIT has chosen the nearest rows. */
  readonly lateFilters: readonly LateFilter[];
}

/** All that can be known about one statement, under one candidate, without running it. */
export interface StatementReview extends ReviewSyntax {
  readonly query: string;
  /** Where the statement's filter is in its file. */
  readonly position: Position;
  readonly exactOnPurpose: boolean;
  /** Whether the statement calls a function that cannot be followed. */
  readonly hidesSearch: boolean;
  readonly majorVersion: number;
  /** Whether the application runs it as a prepared statement. */
  readonly prepared: boolean;
  readonly partitioned: boolean;
  /** Whether one search may scan several partitions, each through its own index. */
  readonly spansPartitions: boolean;
  /** `isExact` is true for the exact fallback that advisor generates. */
  readonly fallback: { readonly sql: string; readonly isExact: boolean } | undefined;
  /** The settings in force where the search runs. It is undefined if a function computes one that affects the scan. */
  readonly settings: ReadonlyMap<string, string> | undefined;
  /** The names of the settings that a function makes itself, so that its caller cannot change them. */
  readonly innerSettings: readonly string[];
  /** How many rows the scan must deliver, which is LIMIT plus OFFSET. It is undefined if that varies between calls. */
  readonly rowsWanted: number | undefined;
  /** The volatile functions that the query vector goes through. */
  readonly volatile: readonly string[];
  readonly filterChanges: readonly FilterChange[];
  readonly indexes: readonly IndexReview[];
  /** The table's indexes that Postgres has marked INVALID. */
  readonly invalid: readonly Index[];
  /** These are looked for only if the statement can use no vector index. */
  readonly lostIndexes: readonly LostIndex[];
  readonly unindexedPartitions: readonly UnindexedPartition[];
}

interface ReviewInputs {
  /** One input for each scope to ask the planner about. */
  readonly inputs: readonly StatementInput[];
  /** For each index that the candidate created, by OID, the position of the DDL statement that created it. */
  readonly added: ReadonlyMap<number, number>;
  readonly history: SchemaHistory;
}

/**
 * Reviews a statement. In a sandbox it also drops and creates indexes, in transactions that are rolled back, to question
 * the planner. On a live database, what only that could show is left unknown.
 *
 * @throws AdvisorError if a parameter's fixed value lets no row match.
 */
export async function reviewStatement(
  subject: Subject<BoundQuery>,
  { inputs, added, history }: ReviewInputs,
): Promise<StatementReview> {
  const { catalog, query, table, statement, fallback, exactOnPurpose } = subject;
  const { whole: search, source } = statement;
  const indexes = await reviewIndexes(subject, inputs, added);
  const onColumn = indexes.filter(({ searchesColumn }) => searchesColumn);
  // An answer about any index shows that the plan reads the table.
  if (onColumn.every(({ planner }) => planner === null) && (isInSandbox(subject) || onColumn.length > 0)) {
    await checkValuesCanMatch(subject, at(inputs, 0));
  }
  const withHistory = isInSandbox(subject) && { ...subject, history, input: at(inputs, 0) };
  const spansPartitions = table.bounds.length > 1 && !(search && pinsPartition(search, table));
  const invalid = catalog.indexes.filter((index) => index.table === table.oid && !index.valid);
  const lostIndexes =
    withHistory && lacksVectorIndex({ exactOnPurpose, indexes }) ? await findLostIndexes(withHistory) : [];
  // If there is a reason why the whole table goes without an index, its partitions are not reported as well.
  const isExplained =
    exactOnPurpose || invalid.length > 0 || lostIndexes.some(({ how }) => how !== 'other-column');
  return {
    query: query.name,
    position: search
      ? positionAt(search.script.source, filterOffset(search))
      : positionAt(source, at(parseScript(source).statements, 0).start),
    ...reviewSyntax(subject),
    exactOnPurpose,
    hidesSearch: statement.unfollowed !== undefined,
    majorVersion: catalog.majorVersion,
    prepared: query.prepared,
    partitioned: table.partitions.length > 1,
    fallback: fallback && {
      sql: restorePlaceholders(fallback.source.text, query.placeholders),
      isExact: isExactFallback(fallback.source, query),
    },
    spansPartitions,
    settings: computedScanSettings(statement).length > 0 ? undefined : subject.settings,
    innerSettings: [...statement.innerSettings.keys()],
    rowsWanted: search && (await readRowsWanted(subject, search)),
    volatile: search ? findVolatileCalls(search, catalog.volatile) : [],
    filterChanges: findFilterChanges(subject),
    indexes,
    invalid,
    lostIndexes,
    unindexedPartitions:
      isExplained || !withHistory
        ? []
        : await findUnindexedPartitions(withHistory, { indexes, spansPartitions }),
  };
}

export function reviewSyntax({
  query,
  statement,
}: Pick<Subject<BoundQuery>, 'query' | 'statement'>): ReviewSyntax {
  const { whole: search, routines } = statement;
  return {
    search,
    restate: routines.length === 0 ? (sql) => restorePlaceholders(sql, query.placeholders) : undefined,
    lateFilters: search
      ? findLateFilters(search, (number) => valueKey(at(query.parameters, number - 1)))
      : [],
  };
}

/** Whether a statement can use no vector index, and is not meant to be an exact search. */
export function lacksVectorIndex(review: Pick<StatementReview, 'exactOnPurpose' | 'indexes'>): boolean {
  const { exactOnPurpose, indexes } = review;
  return (
    !exactOnPurpose && !indexes.some(({ searchesColumn, planner }) => searchesColumn && planner !== 'never')
  );
}

/** Returns the vector indexes that the planner has been seen to use for a statement. */
export function usableIndexes({ exactOnPurpose, indexes }: StatementReview): IndexReview[] {
  return indexes.filter(
    ({ searchesColumn, planner }) => !exactOnPurpose && searchesColumn && planner && planner !== 'never',
  );
}

/** Returns the indexes that a candidate adds and that none of the reviewed statements can use. */
export function unusedIndexes(reviews: readonly IndexReview[]): IndexReview[] {
  const used = new Set(
    reviews.filter(({ planner }) => planner !== 'never').map(({ definition }) => definition),
  );
  return reviews.filter(({ addedBy, definition }) => addedBy !== undefined && !used.has(definition));
}

/** The scan must feed its own query level and each level above it, up to the first that has a LIMIT. */
async function readRowsWanted({ database, query, statement }: Subject<BoundQuery>, search: Search) {
  const windows = await readStepWindows(database, query, search, statement.innerSetup);
  if (!windows) return undefined;
  const fed = windows.slice(windows.findIndex(({ step }) => step === findVectorScan(search).step));
  const firstLimit = fed.findIndex(({ limit }) => limit < Infinity);
  const { limit, offset } = combineWindows(firstLimit < 0 ? fed : fed.slice(0, firstLimit + 1));
  return limit + offset;
}

function findVolatileCalls(search: Search, volatile: readonly string[]): string[] {
  const { distance } = findVectorScan(search);
  // A scalar subquery runs only once, so the calls inside it do not count.
  const callsIn = (term: Term): string[] =>
    'operands' in term && !isScalar(term)
      ? [...(term.kind === 'function' ? [term.name] : []), ...term.operands.flatMap(callsIn)]
      : [];
  return unique(distance ? callsIn(distance.query) : []).filter((name) => volatile.includes(name));
}

/** Returns a key that is equal for two parameters that are bound to the same value. */
function valueKey(parameter: Parameter): string {
  if (parameter.kind === 'scope') return JSON.stringify([parameter.scope.sql]);
  if (parameter.kind === 'row') return JSON.stringify({ row: parameter.column });
  return JSON.stringify(parameter.kind === 'value' ? parameter.value : []);
}

/** Whether the statement asks for one value of each column that the table is partitioned by. */
function pinsPartition(search: Search, { bounds }: Table): boolean {
  const pinned = searchConjuncts(search).flatMap(({ term }) =>
    term.kind === 'operator' && term.name === '=' && columnsIn(term).length === 1 ? columnsIn(term) : [],
  );
  const keys = bounds.flatMap((bound) => columnsIn(parseOverSearchedRow(search, bound)));
  return keys.every((key) => pinned.some((each) => sameColumn(each, key)));
}

/** Parses an expression from the catalog, such as an index's key or predicate, as a term over the row that a statement searches. */
export function parseOverSearchedRow({ column }: Search, expression: string): Term {
  return readTermOverTable(parseCondition(expression), column.use);
}
