import { at } from '../collections.js';
import type { Position } from '../errors.js';
import type { BoundQuery } from '../query/query.js';
import type { Input } from '../query/session.js';
import { cutsOf, windowOf } from '../query/window.js';
import type { Index } from '../sandbox/catalog.js';
import type { History } from '../sandbox/history.js';
import { inOwnStyle } from '../sql/numbering.js';
import { parseScript } from '../sql/parse.js';
import { filterOffset, scanOf, type Search } from '../sql/search.js';
import { positionAt } from '../sql/source.js';
import { isScalar, type Term } from '../sql/term.js';
import { findDroppedIndex, type DroppedIndex } from './dropped-index.js';
import { reviewIndexes, type IndexReview } from './index-use.js';
import { addedConditionsOf } from './rewritten.js';
import type { Subject } from './subject.js';

/** All that can be known of one statement, under one candidate, without any rows. */
export interface Review {
  readonly query: string;
  /** Of the statement's filter. */
  readonly position: Position;
  /** Absent for a rewritten statement in which none can be found. */
  readonly search: Search | undefined;
  /** Writes an edited statement as the application would. Absent where the search lies in a function or view. */
  readonly restate: ((sql: string) => string) | undefined;
  readonly exactOnPurpose: boolean;
  readonly prepared: boolean;
  readonly partitioned: boolean;
  readonly fallback: { readonly sql: string; readonly isExact: boolean } | undefined;
  /** Those that are made. Undefined where a function computes one. */
  readonly settings: ReadonlyMap<string, string> | undefined;
  /** How many rows the sort must deliver, LIMIT and OFFSET together. Undefined if that varies. */
  readonly rowsWanted: number | undefined;
  /** The volatile functions that the query vector goes through. */
  readonly volatile: readonly string[];
  /** What a rewritten statement asks of a row that the original does not. */
  readonly addedConditions: readonly string[];
  readonly indexes: readonly IndexReview[];
  readonly invalid: readonly Index[];
  /** Looked for only where the statement has no vector index. */
  readonly dropped: DroppedIndex | undefined;
}

export interface Circumstances {
  /** One for each scope to ask the planner about. */
  readonly inputs: readonly Input[];
  /** For each index that the candidate made, the position of the DDL that made it. */
  readonly added: ReadonlyMap<number, number>;
  readonly history: History;
}

export async function reviewOf(
  subject: Subject<BoundQuery>,
  { inputs, added, history }: Circumstances,
): Promise<Review> {
  const { catalog, query, table, statement, fallback, exactOnPurpose } = subject;
  const { whole: search, source } = statement;
  const indexes = await reviewIndexes(subject, inputs, added);
  const restate = (sql: string) => inOwnStyle(sql, query.placeholders);
  return {
    query: query.name,
    position: search
      ? positionAt(search.script.source, filterOffset(search))
      : positionAt(source, at(parseScript(source).statements, 0).start),
    search,
    restate: statement.routines.length === 0 ? restate : undefined,
    exactOnPurpose,
    prepared: query.prepared,
    partitioned: table.partitions.length > 1,
    fallback: fallback && { sql: restate(fallback.source.text), isExact: fallback.source.generated === true },
    settings: statement.computesSettings ? undefined : subject.settings,
    rowsWanted: search && (await rowsWantedBy(subject, search)),
    volatile: search ? await volatileIn(subject, search) : [],
    addedConditions: addedConditionsOf(subject),
    indexes,
    invalid: catalog.indexes.filter((index) => index.table === table.oid && !index.valid),
    dropped: lacksVectorIndex({ exactOnPurpose, indexes })
      ? await findDroppedIndex(subject, history, at(inputs, 0))
      : undefined,
  };
}

/** Whether a statement that means to use a vector index has none that it can. */
export function lacksVectorIndex({
  exactOnPurpose,
  indexes,
}: Pick<Review, 'exactOnPurpose' | 'indexes'>): boolean {
  return (
    !exactOnPurpose && !indexes.some(({ searchesColumn, planner }) => searchesColumn && planner !== 'never')
  );
}

/** The vector indexes that the planner has been seen to use for a statement. */
export function usableIndexes({ exactOnPurpose, indexes }: Review): IndexReview[] {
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
  const cuts = await cutsOf(database, query, search, statement.innerSession);
  const fed = cuts?.slice(cuts.findIndex(({ step }) => step === scanOf(search).step));
  const first = fed?.findIndex(({ limit }) => limit < Infinity) ?? -1;
  const window = fed && windowOf(first < 0 ? fed : fed.slice(0, first + 1));
  return window && window.limit + window.offset;
}

async function volatileIn({ database }: Subject<BoundQuery>, search: Search): Promise<string[]> {
  const { distance } = scanOf(search);
  // A scalar subquery runs once, whatever is in it.
  const callsIn = (term: Term): string[] =>
    'operands' in term && !isScalar(term)
      ? [...(term.kind === 'function' ? [term.name] : []), ...term.operands.flatMap(callsIn)]
      : [];
  const rows = await database.query<{ name: string }>(
    `SELECT DISTINCT proname AS name FROM pg_proc WHERE provolatile = 'v' AND proname = ANY ($1) ORDER BY 1`,
    [distance ? callsIn(distance.query) : []],
  );
  return rows.map(({ name }) => name);
}
