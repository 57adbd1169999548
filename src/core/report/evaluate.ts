// The JSON that each command gives. Fields are only ever added, and a stored report may lack those that are optional.
// `npm run schema` writes report.schema.json from `Report`, with these comments as its descriptions.
import type { Finding, UncoveredSearch } from './finding.js';
import type { Applicability, Change, Profile } from './terms.js';

export interface Report {
  readonly version: 1;
  /** The command that made it. The earliest stored reports lack this field, and get it when they are read. */
  readonly kind: 'evaluate' | 'suggest';
  readonly id: string;
  readonly createdAt: string;
  readonly recommendation: Recommendation;
  /**
   * The baseline first.
   * @minItems 1
   */
  readonly candidates: readonly CandidateReport[];
  readonly findings: readonly Finding[];
  /** The statements, as the application has them. */
  readonly queries?: readonly { readonly name: string; readonly file: string; readonly sql: string }[];
  /** For each statement and corpus on which the baseline starves. */
  readonly starvation?: readonly Starvation[];
  readonly corpora: readonly CorpusReport[];
  readonly bars: {
    readonly k: number;
    readonly recall: number;
    readonly fill: number;
    readonly planMargin: number;
    readonly p95Ms?: number;
  };
  readonly allow: readonly Change[];
  /** How the winner was chosen, in words. */
  readonly rule: string;
  /** What had to be assumed or left out, and so changes what the figures mean. */
  readonly caveats: readonly string[];
  /** The searches that were found in the project and were not checked. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
  /** What this run cannot show. */
  readonly limits: readonly string[];
  /** Every number in the report has passed these. */
  readonly selfChecks: readonly { readonly name: string; readonly description: string }[];
  /** `postgresMs` was spent waiting for Postgres, summed over jobs. */
  readonly timings: { readonly wallMs: number; readonly postgresMs: number };
  readonly provenance: Provenance;
}

export interface Recommendation {
  /** `baseline` means change nothing, and null that nothing passes. */
  readonly candidate: string | null;
  readonly changes: readonly Change[];
  readonly reason: string;
  /** When nothing passes, the candidate that came nearest to the bars. */
  readonly closest: string | null;
}

export type Verdict = 'pass' | 'flaky' | 'fail' | 'invalid' | 'ineligible';

/** An invalid candidate was not measured, so its figures are null. */
export interface CandidateReport {
  readonly name: string;
  readonly file: string | null;
  readonly verdict: Verdict;
  /** Why it won or lost. */
  readonly reason: string;
  readonly changes: readonly Change[];
  /** Of the worst slice in the worst build, under the plan that Postgres chose. */
  readonly recall: number | null;
  readonly fill: number | null;
  /** The same, had the planner taken the vector index wherever it is near to doing so. */
  readonly fillIfFlipped: number | null;
  readonly recallIfFlipped: number | null;
  readonly p50Ms: number | null;
  readonly p95Ms: number | null;
  readonly work: number | null;
  /** All indexes of the searched table, on the corpus where they are largest. */
  readonly indexBytes: number | null;
  /** Its own DDL; for the baseline, its vector indexes. On the corpus where that takes longest. */
  readonly buildMs: number | null;
  /** What it costs beside its searches. */
  readonly price: PriceReport | null;
  /** The candidate file's text. */
  readonly sql: string | null;
  /** The second pass that was run after a short result, for each query that has one. */
  readonly fallbacks: readonly { readonly query: string; readonly sql: string }[];
  readonly indexes: readonly IndexUse[];
  readonly slices: readonly SliceReport[];
}

/** Taken on the first build of the largest corpus that is not adversarial. */
export interface PriceReport {
  /** All indexes of the searched table, on the corpus that has the most. */
  readonly indexes: number;
  /** For one row. Null where the table refused the write. */
  readonly insertMs: number | null;
  /** The buffers that a written row touches, over the baseline's. */
  readonly insertCost: number | null;
  /** Of the statement for which each is greatest. */
  readonly planningMs: number;
  readonly locks: number;
  /** Projected: how many scopes can have an index of their own. Null where none has. */
  readonly safeScopes: { readonly scopes: number; readonly limitedBy: 'planning' | 'locks' } | null;
}

/** Whether one statement can use one index. */
export interface IndexUse {
  readonly query: string;
  readonly index: string;
  readonly definition: string;
  readonly predicate: string | null;
  /** What the parsed statement proves of the predicate. Null where there is nothing to prove or to parse. */
  readonly implied: Applicability | null;
  readonly missing: readonly string[];
  /** Each condition of the predicate, with those of the statement that it follows from. */
  readonly proof?: readonly ProofStep[];
  /** When Postgres's planner can use the index. Null where that could not be told. */
  readonly planner: Applicability | null;
}

export interface ProofStep {
  readonly condition: string;
  readonly implied: Applicability;
  /** Empty where it does not follow. */
  readonly from: readonly string[];
}

/** The baseline's emptiest probe. */
export interface Starvation {
  readonly query: string;
  readonly corpus: string;
  readonly slice: string;
  readonly scope: string;
  /** The vector indexes that were scanned: one for each partition. */
  readonly indexes: readonly string[];
  /** Whether it starves only with the vector index forced. */
  readonly forced: boolean;
  readonly kind: 'filter' | 'dead-rows' | 'scan-too-short' | 'budget' | 'strict-order' | 'unreachable';
  readonly cause: string;
  /** How many rows the indexes handed over before their scans stopped, deleted ones included. */
  readonly scannedRows: number;
  readonly rows: number;
  readonly trueRows: number;
  /** How many rows in scope the statement skips. */
  readonly offset: number;
  /** Where the rows in scope stand among the live rows of the indexes, the nearest being 1, as far as the true answer or the scan goes. */
  readonly places: readonly number[];
}

export interface SliceReport extends SliceSummary {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  /** This slice's figures minus the baseline's. */
  readonly change: SliceSummary | null;
  /** @minItems 1 */
  readonly builds: readonly SliceBuild[];
  readonly scopes?: readonly ScopeScores[];
  /** From the worst build. */
  readonly plans: readonly PlanReport[];
}

/** Means over one scope's probes in all builds, under the plan that Postgres chose. */
export interface ScopeScores {
  readonly scope: string;
  /** How many rows the statement's filters let through. */
  readonly rows: number;
  readonly probes: number;
  readonly recall: number;
  readonly fill: number;
}

/** Recall and fill of the worst build; work over all of them, and latency over those that were timed. */
export interface SliceSummary {
  readonly recall: number;
  readonly fill: number;
  readonly p95Ms: number;
  readonly work: number;
}

export interface SliceBuild {
  readonly build: number;
  /** Whether nothing else ran while it was probed. Only then do its latencies count. */
  readonly timed?: boolean;
  /** The rules that it broke. None means that it met every bar. */
  readonly misses: readonly { readonly rule: string; readonly cause: string }[];
  readonly chosen: Scores;
  /** Over the probes whose chosen plan avoids a vector index that it could use. */
  readonly forced: ForcedScores | null;
}

/** Means for one probe, except where a field says otherwise. */
export interface Scores {
  readonly probes: number;
  readonly rows: number;
  readonly trueRows: number;
  readonly firstPassRows: number;
  readonly fill: number;
  readonly recall: number;
  readonly precision: number;
  /** Totals over all probes. */
  readonly leaks: number;
  readonly emptyProbes: number;
  readonly fallbacksFired: number;
  /** Rows that a vector index handed over, before any filter. */
  readonly scannedRows: number;
  readonly buffers: number;
  readonly rowsRead: number;
  readonly distances: number;
  readonly work: number;
  readonly p50Ms: number;
  readonly p95Ms: number;
}

export interface ForcedScores extends Scores {
  /** The forced plan's estimated cost over the chosen one's, where that is least. */
  readonly costRatio: number;
  /** How many of these probes are near to flipping to the index. */
  readonly nearProbes: number;
}

/** One EXPLAIN ANALYZE, of the probe that did worst under this plan. */
export interface PlanReport {
  readonly kind: 'chosen' | 'forced';
  /** Its number in the slice, for `advisor replay`. */
  readonly probe?: number;
  readonly scope: string;
  readonly vectorIndexes: readonly string[];
  readonly cost: number;
  readonly rows: number;
  readonly rowsRemovedByFilter: number;
  readonly buffers: number;
  readonly text: string;
}

export interface CorpusReport {
  readonly name: string;
  readonly kind: string;
  readonly query: string;
  readonly rows: number;
  readonly dimensions: number;
  readonly scopes: number;
  /** For the recommended candidate, or else the baseline. */
  readonly scopesProbed: number;
  /** Whether its vector indexes were built after the load, or took the rows one by one. */
  readonly build?: 'bulk' | 'incremental';
  /** The share of dead tuples that was asked for. Null for a script, which decides that itself. */
  readonly churn?: number | null;
  readonly oddVectors?: OddVectors;
}

/** Counts of rows. Of those that hold one vector, all but the first are duplicates. */
export interface OddVectors {
  readonly null: number;
  readonly zero: number;
  readonly duplicate: number;
}

export interface Provenance {
  readonly engine: 'embedded' | 'server';
  readonly versions: {
    readonly advisor: string;
    readonly node: string;
    readonly postgres: string;
    readonly pgvector: string;
  };
  /** The sandbox's own values, with `postgres.settings` applied. */
  readonly plannerSettings: Readonly<Record<string, string>>;
  /** The config's file name. */
  readonly config?: string;
  readonly seed: number;
  readonly builds: number;
  readonly jobs: number;
  readonly profile?: Profile;
  readonly servers?: number;
  /** How many builds were taken over from an earlier run with the same inputs. */
  readonly resumed?: number;
  readonly git: { readonly commit: string; readonly dirty: boolean } | null;
  /** Of the machine that ran advisor. */
  readonly hardware: {
    readonly cpu: string;
    readonly cores: number;
    readonly memoryBytes: number;
    readonly platform: string;
  };
  /** The SHA-256 of each input, by its path from the config file. */
  readonly inputs: Readonly<Record<string, string>>;
}
