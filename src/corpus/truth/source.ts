// The interface through which probes get their true answers.
import type { Query, Session, StatementInput } from '../../postgres/index.js';
import type { ProbeDraft } from '../probes/drafts.js';
import type { RowSet, StoredRows } from '../probes/stored-rows.js';
import type { Point } from '../vectors/points.js';
import { RankedTruth } from './ranked.js';

/** Gives drafted probes their true answers. A source belongs to one session, and only reads from it. */
export interface TruthSource {
  /** Returns the probe for each draft. A draft that has no row to find is left out. */
  answer(drafts: readonly ProbeDraft[]): Promise<Map<ProbeDraft, Probe>>;
  /** Checks the source's own assumptions on one of its probes, and throws a `SelfCheckError` if one is false. */
  selfCheck(probe: Probe): Promise<void>;
  /** A source that can list eligible rows offers them here, for drafting probes and for checking scopes. */
  readonly eligibility?: Eligibility;
}

/** Lists the eligible rows: those that pass the statement's filters, however far they are from the query. */
export interface Eligibility {
  /** Whether a filter reads the query vector, as a similarity floor does. */
  readonly variesWithVector: boolean;
  list(input: StatementInput): Promise<RowSet>;
}

/** A statement, and the seeded rows that it searches. */
export interface ProbedTable {
  readonly query: Query;
  /** How many of the nearest rows count towards recall. */
  readonly k: number;
  readonly vectorSchema: string;
  readonly stored: StoredRows;
}

/** One search, with its true answer. */
export interface Probe extends StatementInput {
  /** The query vector after the statement has cast, normalised or quantised it. Distances are taken from this. */
  readonly asked: Point;
  readonly truth: Truth;
  /** The probe's number in a single scope's slice, from 1. Other probes are numbered by their position. */
  readonly number?: number;
  /** The query vector as a point, and the row that it was made from, if any. */
  readonly origin: {
    readonly point: Point;
    readonly own: { readonly key: string; readonly vector: Point } | undefined;
  };
}

/** One probe's true answer, as sets of row keys. */
export interface Truth {
  /** How many rows a correct result has. */
  readonly rows: number;
  /** The rows that a correct result may hold. There are more than `rows` of them if distances are tied. */
  readonly answer: ReadonlySet<string>;
  /** Full recall needs `k` of the rows in `nearest`. */
  readonly k: number;
  readonly nearest: ReadonlySet<string>;
  /** The rows that pass the statement's filters. Any other row in a result is a leak. */
  readonly eligible: { readonly size: number; has(key: string): boolean };
}

/** Returns the source of true answers for a statement. This is the only place that names an implementation. */
export function openTruthSource(session: Session, table: ProbedTable): TruthSource {
  return new RankedTruth(session, table);
}
