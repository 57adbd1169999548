// The interface through which probes get their true answers.
import type { Query, Session, StatementInput } from '../../postgres/index.js';
import type { ProbeDraft } from '../probes/drafts.js';
import type { RowSet, StoredRows } from '../probes/stored-rows.js';
import type { Point } from '../vectors/points.js';
import { ExactPlanTruth } from './exact-plan.js';
import { ExactRunner } from './exact-runner.js';
import { RankedTruth } from './ranked.js';
import type { ResultTable } from './result-rows.js';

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
  readonly corpus: string;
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

/** What one probe should return, according to one source or both. */
export interface Truth extends Pick<Answer, 'rows' | 'k'> {
  /**
   * The searched table's rows that pass the statement's filters. Any other row in a result is a leak. Without a
   * `ranked` answer, it is only known which rows are in the probe's scope.
   */
  readonly eligible: { readonly size: number; has(key: string): boolean };
  /** The answer of the vector search, by the keys of the table's rows. */
  readonly ranked?: Answer;
  /** The answer of the whole statement, by the values in its result. */
  readonly exact?: ExactAnswer;
}

export interface Answer {
  /** How many rows a correct result has. */
  readonly rows: number;
  /** The rows that a correct result may hold. There are more than `rows` of them if some are tied. */
  readonly answer: ReadonlySet<string>;
  /** Full recall needs `k` of the rows in `nearest`. */
  readonly k: number;
  readonly nearest: ReadonlySet<string>;
}

export interface ExactAnswer extends Answer {
  /** Gives each row of a result the name that it has in this answer. */
  readonly identify: (result: ResultTable) => string[];
  /** Whether the statement's shortlist is too short to give all of these rows, even in an exact search. */
  readonly outgrowsShortlist: boolean;
}

/** Returns the source of true answers for a statement. This is the only place that names an implementation. */
export function openTruthSource(session: Session, table: ProbedTable): TruthSource {
  const { query } = table;
  const runner = new ExactRunner(session, query);
  const exactPlan = new ExactPlanTruth(runner, table);
  if (!query.metric) return exactPlan;
  const ranked = new RankedTruth(runner, table, query.metric);
  return {
    eligibility: ranked.eligibility,
    async answer(drafts) {
      const probes = await ranked.answer(drafts);
      for (const [draft, probe] of probes) {
        if (query.exactPlanReason ?? !probe.truth.ranked) probes.set(draft, await exactPlan.addAnswer(probe));
      }
      return probes;
    },
    async selfCheck(probe) {
      await ranked.selfCheck(probe);
      await exactPlan.selfCheck(probe);
    },
  };
}
