import { at, unique, type Position } from '../core/index.js';
import {
  combineWindows,
  computedScanSettings,
  readStepWindows,
  type BoundQuery,
  type Parameter,
  type SchemaHistory,
  type StatementInput,
} from '../postgres/index.js';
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
} from '../sql/index.js';
import { findLostIndexes, type LostIndex } from './dropped-index.js';
import { findFilterChanges, type FilterChange } from './filter-changes.js';
import { reviewIndexes, type IndexReview } from './index-use.js';
import type { SandboxSubject, Subject } from './subject.js';
import { findUnindexedPartitions, type UnindexedPartition } from './unindexed-partitions.js';

/** The part of a review that holds the parsed statement, and so cannot be stored. */
export interface ReviewSyntax {
  /** Absent for a rewritten statement in which none can be found. */
  readonly search: Search | undefined;
  /** Writes an edited statement as the application would. Absent where the search lies in a function or view. */
  readonly restate: ((sql: string) => string) | undefined;
  readonly lateFilters: readonly LateFilter[];
}

/** All that can be known of one statement, under one candidate, without any rows. */
export interface StatementReview extends ReviewSyntax {
  readonly query: string;
  /** Of the statement's filter. */
  readonly position: Position;
  readonly exactOnPurpose: boolean;
  readonly majorVersion: number;
  readonly prepared: boolean;
  readonly partitioned: boolean;
  /** Whether the search may scan several partitions, each with a graph of its own. */
  readonly spansPartitions: boolean;
  readonly fallback: { readonly sql: string; readonly isExact: boolean } | undefined;
  /** Those that are made, and the server's defaults for a scan. Undefined where a function computes one. */
  readonly settings: ReadonlyMap<string, string> | undefined;
  /** Those of them that a function makes, whatever its caller has set. */
  readonly innerSettings: readonly string[];
  /** How many rows the sort must deliver, LIMIT and OFFSET together. Undefined if that varies. */
  readonly rowsWanted: number | undefined;
  /** The volatile functions that the query vector goes through. */
  readonly volatile: readonly string[];
  /** Where the statement or its fallback is not proved to ask for the original's rows. */
  readonly filterChanges: readonly FilterChange[];
  readonly indexes: readonly IndexReview[];
  readonly invalid: readonly Index[];
  /** Looked for only where the statement has no vector index. */
  readonly lostIndexes: readonly LostIndex[];
  readonly unindexedPartitions: readonly UnindexedPartition[];
}

export interface Circumstances {
  /** One for each scope to ask the planner about. */
  readonly inputs: readonly StatementInput[];
  /** For each index that the candidate made, the position of the DDL that made it. */
  readonly added: ReadonlyMap<number, number>;
  readonly history: SchemaHistory;
}

export async function reviewStatement(
  subject: SandboxSubject<BoundQuery>,
  { inputs, added, history }: Circumstances,
): Promise<StatementReview> {
  const { catalog, query, table, statement, fallback, exactOnPurpose } = subject;
  const { whole: search, source } = statement;
  const indexes = await reviewIndexes(subject, inputs, added);
  const input = at(inputs, 0);
  const spansPartitions = table.bounds.length > 1 && !(search && pinsPartition(search, table));
  const invalid = catalog.indexes.filter((index) => index.table === table.oid && !index.valid);
  const lostIndexes = lacksVectorIndex({ exactOnPurpose, indexes })
    ? await findLostIndexes(subject, history, input)
    : [];
  const isExplained =
    exactOnPurpose || invalid.length > 0 || lostIndexes.some(({ how }) => how !== 'other-column');
  return {
    query: query.name,
    position: search
      ? positionAt(search.script.source, filterOffset(search))
      : positionAt(source, at(parseScript(source).statements, 0).start),
    ...reviewSyntax(subject),
    exactOnPurpose,
    majorVersion: catalog.majorVersion,
    prepared: query.prepared,
    partitioned: table.partitions.length > 1,
    fallback: fallback && {
      sql: restorePlaceholders(fallback.source.text, query.placeholders),
      isExact: fallback.source.generated === true,
    },
    spansPartitions,
    settings: computedScanSettings(statement).length > 0 ? undefined : subject.settings,
    innerSettings: [...statement.innerSettings.keys()],
    rowsWanted: search && (await rowsWantedBy(subject, search)),
    volatile: search ? volatileIn(search, catalog.volatile) : [],
    filterChanges: findFilterChanges(subject),
    indexes,
    invalid,
    lostIndexes,
    unindexedPartitions: isExplained
      ? []
      : await findUnindexedPartitions(subject, { indexes, spansPartitions, history, input }),
  };
}

export function reviewSyntax({
  query,
  statement: { whole: search, routines },
}: Subject<BoundQuery>): ReviewSyntax {
  return {
    search,
    restate: routines.length === 0 ? (sql) => restorePlaceholders(sql, query.placeholders) : undefined,
    lateFilters: search
      ? findLateFilters(search, (number) => meaningOf(at(query.parameters, number - 1)))
      : [],
  };
}

/** Whether a statement that means to use a vector index has none that it can. */
export function lacksVectorIndex({
  exactOnPurpose,
  indexes,
}: Pick<StatementReview, 'exactOnPurpose' | 'indexes'>): boolean {
  return (
    !exactOnPurpose && !indexes.some(({ searchesColumn, planner }) => searchesColumn && planner !== 'never')
  );
}

/** The vector indexes that the planner has been seen to use for a statement. */
export function usableIndexes({ exactOnPurpose, indexes }: StatementReview): IndexReview[] {
  return indexes.filter(
    ({ searchesColumn, planner }) => !exactOnPurpose && searchesColumn && planner && planner !== 'never',
  );
}

/** The indexes that a candidate adds and that none of the reviewed statements can use. */
export function unusedIndexes(reviews: readonly IndexReview[]): IndexReview[] {
  const used = new Set(
    reviews.filter(({ planner }) => planner !== 'never').map(({ definition }) => definition),
  );
  return reviews.filter(({ addedBy, definition }) => addedBy !== undefined && !used.has(definition));
}

/** The scan feeds each step above it, up to the first that has a LIMIT. */
async function rowsWantedBy({ database, query, statement }: Subject<BoundQuery>, search: Search) {
  const cuts = await readStepWindows(database, query, search, statement.innerSetup);
  const fed = cuts?.slice(cuts.findIndex(({ step }) => step === findVectorScan(search).step));
  const first = fed?.findIndex(({ limit }) => limit < Infinity) ?? -1;
  const window = fed && combineWindows(first < 0 ? fed : fed.slice(0, first + 1));
  return window && window.limit + window.offset;
}

function volatileIn(search: Search, volatile: readonly string[]): string[] {
  const { distance } = findVectorScan(search);
  // A scalar subquery runs once, whatever is in it.
  const callsIn = (term: Term): string[] =>
    'operands' in term && !isScalar(term)
      ? [...(term.kind === 'function' ? [term.name] : []), ...term.operands.flatMap(callsIn)]
      : [];
  return unique(distance ? callsIn(distance.query) : []).filter((name) => volatile.includes(name));
}

function meaningOf(parameter: Parameter): string {
  return JSON.stringify(
    parameter.kind === 'scope' ? [parameter.scope.sql] : parameter.kind === 'value' ? parameter.value : [],
  );
}

/** Whether the statement asks for one value of each column that the table is partitioned by. */
function pinsPartition(search: Search, { bounds }: Table): boolean {
  const { use } = search.column;
  const pinned = searchConjuncts(search).flatMap(({ term }) =>
    term.kind === 'operator' && term.name === '=' && columnsIn(term).length === 1 ? columnsIn(term) : [],
  );
  const keys = bounds.flatMap((bound) => columnsIn(readTermOverTable(parseCondition(bound), use)));
  return keys.every((key) => pinned.some((each) => sameColumn(each, key)));
}
