// The report of `advisor evaluate`. Releases only ever add fields, so an older stored report may lack the optional ones.
// `npm run schema` writes report.schema.json from `Report`, with these comments as its descriptions.
import type { Applicability, Change, Finding, Profile, UncoveredSearch } from './common.js';

export interface Report {
  readonly version: 1;
  /** The command that made the report. The first release did not write this field, and advisor adds it on reading. */
  readonly kind: 'evaluate' | 'suggest';
  readonly id: string;
  readonly createdAt: string;
  readonly recommendation: Recommendation;
  /** What the verdicts rest on. If the statements differ in that, it is the weakest kind. */
  readonly evidence?: Evidence;
  /** The table size that the verdicts are about. If the statements search several tables, it is the largest. */
  readonly judgedRows?: number;
  /**
   * Every candidate, with the baseline first.
   * @minItems 1
   */
  readonly candidates: readonly CandidateReport[];
  readonly findings: readonly Finding[];
  /** The statements, as the application has them. */
  readonly queries?: readonly {
    readonly name: string;
    readonly file: string;
    readonly sql: string;
    readonly truth?: TruthKind;
  }[];
  /** One entry for each statement and corpus on which the baseline returns too few rows. */
  readonly starvation?: readonly Starvation[];
  readonly corpora: readonly CorpusReport[];
  readonly bars: {
    readonly k: number;
    readonly recall: number;
    readonly fill: number;
    readonly planMargin: number;
    readonly p95Ms?: number;
  };
  /** The kinds of change that could be recommended: the config's `allow`, as `--no-migration` narrowed it. */
  readonly allow: readonly Change[];
  /** How the winner was chosen, in words. */
  readonly rule: string;
  /** The assumptions and omissions that affect what the figures mean. */
  readonly caveats: readonly string[];
  /** The project's searches that the config does not cover. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
  /** What this run cannot show. */
  readonly limits: readonly string[];
  /** The checks that every figure in the report has passed. */
  readonly selfChecks: readonly { readonly name: string; readonly description: string }[];
  /** `postgresMs` is the time spent waiting for Postgres, summed over all jobs. */
  readonly timings: { readonly wallMs: number; readonly postgresMs: number };
  readonly provenance: Provenance;
}

export interface Recommendation {
  /** The winner's name. `baseline` means that nothing should change, and null that no candidate passes. */
  readonly candidate: string | null;
  readonly changes: readonly Change[];
  readonly reason: string;
  /** When nothing passes, the candidate that came nearest to the bars. */
  readonly closest: string | null;
  /** Whether the recommended candidate's verdict is `pass`. It is false if that is `unproven`, or if nothing is recommended. */
  readonly proven?: boolean;
  /** An `unproven` candidate that would be chosen if it were proven. */
  readonly cheaper?: string;
  /** The step that would settle whether the recommended, the closest or the cheaper candidate holds, if one is `unproven`. */
  readonly toSettle?: string;
  /** A candidate that would be chosen if production had a newer pgvector, and the version that it needs. */
  readonly upgrade?: { readonly candidate: string; readonly pgvector: string };
  /** A candidate that passes with less work, and that was passed over because `advisor generate` cannot write it. */
  readonly alternative?: Alternative;
}

export interface Alternative {
  readonly candidate: string;
  /** Why `advisor generate` cannot write it. */
  readonly unwritable: string;
  /** Its work at the size judged, as a multiple of the recommended candidate's. */
  readonly workRatio: number;
}

/** Where the rows that stand for production come from, weakest first. */
export const EVIDENCE = ['generated', 'script', 'file', 'sample', 'production'] as const;

export type Evidence = (typeof EVIDENCE)[number];

/**
 * Where the true answers came from. With `ranked`, advisor ranked the eligible rows. With `exact-plan`, the statement ran
 * again without a vector index, and any single search inside it was ranked as well.
 */
export type TruthKind = 'ranked' | 'exact-plan';

export type Verdict = 'pass' | 'unproven' | 'flaky' | 'fail' | 'invalid' | 'ineligible';

export interface ScoreRange {
  readonly low: number;
  readonly high: number;
}

/** What to expect of a candidate in a table of `judgedRows` rows. Recall and fill are those of its worst kind of search. */
export interface AtSize {
  readonly recall: ScoreRange;
  readonly fill: ScoreRange;
  /** The mean work of a search, by which candidates are ranked. */
  readonly work: number;
  /**
   * The largest table at which the low end of each range meets its bar, with each scope keeping its share of the rows.
   * It is 0 if no size is proven, and null if there is no limit, as for an exact search.
   */
  readonly holdsUpTo: number | null;
}

/** The results of one candidate. An invalid candidate was not measured, so its figures are null. */
export interface CandidateReport {
  readonly name: string;
  readonly file: string | null;
  readonly verdict: Verdict;
  /** Why the candidate won or lost. */
  readonly reason: string;
  readonly changes: readonly Change[];
  /** Why `advisor generate` cannot write its migration, so that it has to be applied by hand. Absent if it can. */
  readonly unwritable?: string;
  /** Recall and fill are those of the worst slice in the worst build, under the plan that Postgres chose. */
  readonly recall: number | null;
  readonly fill: number | null;
  /** The worst fill and recall of any slice, under the chosen plan or with the vector index forced. */
  readonly fillIfFlipped: number | null;
  readonly recallIfFlipped: number | null;
  readonly atSize?: AtSize | null;
  readonly p50Ms: number | null;
  readonly p95Ms: number | null;
  readonly work: number | null;
  /** The total size of the searched table's indexes, on the corpus where that is largest. */
  readonly indexBytes: number | null;
  /** The time that the candidate's DDL took on the slowest corpus. For the baseline, it is the time to build the vector indexes. */
  readonly buildMs: number | null;
  /** What the candidate costs apart from the work of its searches. */
  readonly price: PriceReport | null;
  /** The candidate file's text. */
  readonly sql: string | null;
  /** The second pass that was run after a short result, for each query that has one. */
  readonly fallbacks: readonly { readonly query: string; readonly sql: string }[];
  readonly indexes: readonly IndexUse[];
  readonly slices: readonly SliceReport[];
}

/** A candidate's costs apart from searching, measured on the first build of the largest corpus that is not adversarial. */
export interface PriceReport {
  /** The number of indexes on the searched table, on the corpus that has the most. */
  readonly indexes: number;
  /** The time to write one row. Null if the table refused the write. */
  readonly insertMs: number | null;
  /** The buffers that writing a row touches, as a multiple of the baseline's. */
  readonly insertCost: number | null;
  /** `planningMs` and `locks` are for one query. Each is the greatest among the statements. */
  readonly planningMs: number;
  readonly locks: number;
  /** A projection of how many scopes can have an index of their own. Null if no scope has one. */
  readonly safeScopes: { readonly scopes: number; readonly limitedBy: 'planning' | 'locks' } | null;
}

/** Whether one statement can use one index. */
export interface IndexUse {
  readonly query: string;
  readonly index: string;
  readonly definition: string;
  readonly predicate: string | null;
  /** When the statement's filters imply the predicate. Null if there is no predicate, or no parsed statement. */
  readonly implied: Applicability | null;
  /** The conditions of the predicate that the statement does not imply. */
  readonly missing: readonly string[];
  /** Each condition of the predicate, with the statement's conditions that imply it. */
  readonly proof?: readonly ProofStep[];
  /** When Postgres's planner can use the index. Null if that could not be determined. */
  readonly planner: Applicability | null;
}

export interface ProofStep {
  readonly condition: string;
  readonly implied: Applicability;
  /** The statement's conditions that imply `condition`. Empty if none does. */
  readonly from: readonly string[];
}

/** The baseline's probe with the lowest fill, and why it came back short. */
export interface Starvation {
  readonly query: string;
  readonly corpus: string;
  readonly slice: string;
  readonly scope: string;
  /** The vector indexes that were scanned: one for each partition. */
  readonly indexes: readonly string[];
  /** Whether the result is short only when the vector index is forced. */
  readonly forced: boolean;
  readonly kind: 'filter' | 'dead-rows' | 'scan-too-short' | 'budget' | 'strict-order' | 'unreachable';
  readonly cause: string;
  /** How many rows the indexes returned before their scans stopped, deleted ones included. */
  readonly scannedRows: number;
  readonly rows: number;
  readonly trueRows: number;
  /** The statement's OFFSET: how many rows in scope it skips. */
  readonly offset: number;
  /**
   * The rank by distance of each row in scope among all live rows of the indexes, where the nearest is 1.
   * The list covers the true answer and every row in scope that the scan reached.
   */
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
  /** The plans of the worst build. */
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

/** Recall and fill are those of the worst build. Work is over all builds, and latency over the timed builds. */
export interface SliceSummary {
  readonly recall: number;
  readonly fill: number;
  readonly p95Ms: number;
  readonly work: number;
}

export interface SliceBuild {
  readonly build: number;
  /** Whether nothing else ran while this build was probed. Only then do its latencies count. */
  readonly timed?: boolean;
  /** The rules that the slice broke in this build. Empty if it met every bar. */
  readonly misses: readonly { readonly rule: string; readonly cause: string }[];
  /** The scores under the plans that Postgres chose. */
  readonly chosen: Scores;
  /** The scores with the vector index forced, over the probes whose chosen plan avoids a usable vector index. */
  readonly forced: ForcedScores | null;
}

/** The figures of a set of probes. Each is a mean per probe, unless its name or description says otherwise. */
export interface Scores {
  readonly probes: number;
  readonly rows: number;
  readonly trueRows: number;
  readonly firstPassRows: number;
  readonly fill: number;
  readonly recall: number;
  readonly precision: number;
  /** `leaks`, `emptyProbes` and `fallbacksFired` are totals over all probes. */
  readonly leaks: number;
  readonly emptyProbes: number;
  readonly fallbacksFired: number;
  /** The rows that a vector index returned, before any filter. */
  readonly scannedRows: number;
  readonly buffers: number;
  readonly rowsRead: number;
  readonly distances: number;
  readonly work: number;
  readonly p50Ms: number;
  readonly p95Ms: number;
}

export interface ForcedScores extends Scores {
  /** The forced plan's estimated cost as a multiple of the chosen plan's, for the probe where that is least. */
  readonly costRatio: number;
  /** The number of probes for which the planner is close to choosing the vector index, at the size that is judged. */
  readonly nearProbes: number;
}

/** The EXPLAIN ANALYZE of the probe that did worst under this plan. */
export interface PlanReport {
  readonly kind: 'chosen' | 'forced';
  /** The probe's number in the slice, for `advisor replay`. */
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
  /** The size that its results are projected to. It is absent if a more lifelike corpus stands for production. */
  readonly judgedRows?: number;
  readonly dimensions: number;
  readonly scopes: number;
  /** How many scopes were probed for the recommended candidate, or for the baseline if none is recommended. */
  readonly scopesProbed: number;
  /** `bulk` vector indexes were built after the rows were loaded. `incremental` ones took the rows one by one. */
  readonly build?: 'bulk' | 'incremental';
  /** The share of dead tuples that the config asks for. Null for a corpus from a SQL script, which makes its own. */
  readonly churn?: number | null;
  readonly oddVectors?: OddVectors;
  readonly truth?: TruthKind;
}

/** How many rows have a NULL, zero or duplicate vector. Among rows with equal vectors, all but the first count as duplicates. */
export interface OddVectors {
  readonly null: number;
  readonly zero: number;
  readonly duplicate: number;
}

/** The conditions under which a report was measured. */
export interface Provenance {
  readonly engine: 'embedded' | 'server';
  readonly versions: {
    readonly advisor: string;
    readonly node: string;
    readonly postgres: string;
    readonly pgvector: string;
  };
  /** Production's versions, as far as the config or a live database gave them. */
  readonly production?: { readonly postgres?: number; readonly pgvector?: string };
  /** The planner settings in the sandbox, after the config's `postgres.settings` were applied. */
  readonly plannerSettings: Readonly<Record<string, string>>;
  /** The config's file name. */
  readonly config?: string;
  readonly seed: number;
  readonly builds: number;
  readonly jobs: number;
  readonly profile?: Profile;
  readonly servers?: number;
  /** How many builds of earlier runs, with the same inputs, gave results to this one. */
  readonly resumed?: number;
  /** The candidates that have such results. Their figures repeat the earlier run, and do not confirm it. */
  readonly cached?: readonly string[];
  readonly git: { readonly commit: string; readonly dirty: boolean } | null;
  /** The machine that ran advisor. */
  readonly hardware: {
    readonly cpu: string;
    readonly cores: number;
    readonly memoryBytes: number;
    readonly platform: string;
  };
  /** The SHA-256 of each input file, keyed by its path relative to the config's folder. */
  readonly inputs: Readonly<Record<string, string>>;
}
