import type { CandidateReport, CorpusReport, PlanReport } from './evaluate.js';
import type { Finding, UncoveredSearch } from './finding.js';

export interface LintReport {
  readonly version: 1;
  readonly kind: 'lint';
  readonly findings: readonly Finding[];
  /** Each statement, with the vector indexes that the planner can use for it. */
  readonly queries: readonly {
    readonly name: string;
    readonly indexes: readonly string[];
    readonly exactOnPurpose: boolean;
  }[];
  readonly caveats: readonly string[];
  /** The searches that were found in the project and were not checked. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
}

export interface GenerateReport {
  readonly version: 1;
  readonly kind: 'generate';
  /** `failed` means that the rehearsal missed a bar. Only `written` wrote anything. */
  readonly outcome: 'written' | 'dry-run' | 'no-migration' | 'failed';
  readonly candidate: string;
  /** The id of the report that it went by. */
  readonly report: string;
  readonly format: string | null;
  /** The paths that were written. */
  readonly files: readonly string[];
  /** What was written, or would have been. */
  readonly migration: readonly { readonly file: string; readonly text: string }[];
  readonly application: readonly ApplicationChange[];
  /** What to know before running it. */
  readonly notes: readonly string[];
  /** Those of the report. */
  readonly caveats: readonly string[];
  /** The searches that were found in the project and were not checked. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
  readonly rehearsal:
    | (Pick<CandidateReport, 'verdict' | 'reason' | 'recall' | 'fill' | 'p95Ms'> & {
        readonly builds: number;
      })
    | null;
  /** Those of the rehearsal. */
  readonly findings: readonly Finding[];
}

export interface CheckReport {
  readonly version: 1;
  readonly kind: 'check';
  /** `unchanged` means that no input differs from the base's, so nothing was run. */
  readonly outcome: 'pass' | 'fail' | 'unchanged';
  /** The merge base. Where it is not `compared`, the head was judged alone. */
  readonly base: { readonly ref: string; readonly commit: string; readonly compared: boolean };
  /** The config's path from the top of the repository. Findings give their files from its folder. */
  readonly config: string;
  /** Any error among them fails the check. */
  readonly findings: readonly Finding[];
  /** The names of the statements. */
  readonly queries: readonly string[];
  readonly slices: readonly SliceChange[];
  /** How many scopes the head was probed in. */
  readonly corpora: readonly Pick<CorpusReport, 'name' | 'query' | 'scopes' | 'scopesProbed'>[];
  readonly caveats: readonly string[];
  /** The searches that were found in the project and were not checked. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
  /** Runs the same check again, from the top of the repository. */
  readonly command: string;
  readonly timings: { readonly wallMs: number };
}

export interface SliceChange {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  readonly builds: number;
  /** `open` is a difference that was not told from noise. Null where the base was not measured. */
  readonly standing: 'held' | 'fell' | 'open' | null;
  readonly base: SliceFigures | null;
  readonly head: SliceFigures;
}

/** Means over all builds. */
export interface SliceFigures {
  readonly fill: number;
  readonly recall: number;
  readonly fillIfFlipped: number;
  readonly recallIfFlipped: number;
  readonly work: number;
  /** The plans that Postgres chose in the worst build. */
  readonly plans: readonly PlanReport[];
}

/** A part of a candidate that no migration can make. */
export interface ApplicationChange {
  readonly query: string;
  /** Where the query's statement is. */
  readonly file: string;
  readonly kind: 'setting' | 'statement' | 'fallback';
  readonly sql: string;
}

export interface ReplayReport {
  readonly version: 1;
  readonly kind: 'replay';
  /** One probe is too few to find anything. */
  readonly findings: readonly [];
  readonly candidate: string;
  readonly query: string;
  readonly corpus: string;
  readonly slice: string;
  readonly probe: number;
  readonly scope: string;
  readonly forced: boolean;
  readonly rows: number;
  readonly trueRows: number;
  readonly k: number;
  readonly fill: number;
  readonly recall: number;
  readonly leaks: number;
  /** The statement, and then the fallback if that fired. */
  readonly passes: readonly ReplayedPass[];
  readonly caveats: readonly string[];
}

export interface ReplayedPass {
  /** A script for psql, with the settings and every value. */
  readonly sql: string;
  readonly plan: string;
  readonly rows: number;
  readonly scannedRows: number;
  readonly buffers: number;
}
