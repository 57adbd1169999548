// The reports of init, capture, lint, generate, check and replay, which `--format json` prints.
import type { Finding, UncoveredSearch } from './common.js';
import type { CandidateReport, CorpusReport, PlanReport, Report } from './evaluate.js';

export interface CommandReport<Kind> {
  readonly version: 1;
  readonly kind: Kind;
}

interface Caveats {
  /** The assumptions and omissions that affect what the result means. `generate` repeats those of its source report. */
  readonly caveats: readonly string[];
  /** The project's searches that the config does not cover. The caveats name them too. */
  readonly uncovered?: readonly UncoveredSearch[];
}

export interface InitReport extends CommandReport<'init'> {
  /** What the user still has to check or fill in. */
  readonly findings: readonly Finding[];
  /** The paths that were written, with the config first. */
  readonly files: readonly string[];
  readonly vectorColumns: readonly string[];
  readonly queries: readonly { readonly name: string; readonly sql: string }[];
  /** What the user has to know before running `next`, in a few sentences. */
  readonly advice: string;
  /** The commands to run next, in order. It is empty if the project has no search. */
  readonly next: readonly string[];
}

export interface CaptureReport extends CommandReport<'capture'> {
  /** `incomplete` means that the command failed or a search was left out, so that a verdict would not cover all. */
  readonly outcome: 'captured' | 'incomplete';
  readonly findings: readonly Finding[];
  /** The config's path. */
  readonly config: string;
  /** The paths that were written or deleted. It is empty if everything was up to date. */
  readonly files: readonly string[];
  /** The last lines of the command's output, if it failed. */
  readonly output?: string;
  readonly queries: readonly CapturedQuery[];
}

export interface CapturedQuery {
  readonly name: string;
  /** The query's `sql` in the config. */
  readonly sql: string;
  readonly status: 'added' | 'updated' | 'unchanged' | 'removed';
  readonly calls: number;
  /** The expressions that vary from search to search, such as `tenant_id`. */
  readonly scopes: readonly string[];
}

export interface LintReport extends CommandReport<'lint'>, Caveats {
  readonly findings: readonly Finding[];
  /** Each statement, with the vector indexes that the planner can use for it. */
  readonly queries: readonly {
    readonly name: string;
    readonly indexes: readonly string[];
    readonly exactOnPurpose: boolean;
    /** Set if a search's plan does not show whether it can use a vector index, as when it reads no table. */
    readonly indexUseUnknown?: true;
  }[];
}

export interface GenerateReport extends CommandReport<'generate'>, Caveats {
  /** `failed` means that the migration failed its rehearsal. Files exist only if this is `written`. */
  readonly outcome: 'written' | 'dry-run' | 'no-migration' | 'failed';
  readonly candidate: string;
  /** Whether the candidate passed both in the report and in the rehearsal. */
  readonly proven: boolean;
  /** The id of the report in which the candidate was measured. */
  readonly report: string;
  readonly format: string | null;
  /** The paths that were written. */
  readonly files: readonly string[];
  /** The files that were written, or that a dry run would have written. */
  readonly migration: readonly { readonly file: string; readonly text: string }[];
  /** The edits to an ORM's model that go with the migration, as unified diffs. `files` has those that were made. */
  readonly patches?: readonly { readonly file: string; readonly diff: string }[];
  readonly application: readonly ApplicationChange[];
  /** Set if old indexes stay until the application has changed. `command` then writes the migration that drops them. */
  readonly later: { readonly drops: readonly string[]; readonly command: string } | null;
  /** What the user should know before running the migration. */
  readonly notes: readonly string[];
  readonly rehearsal:
    | (Pick<CandidateReport, 'verdict' | 'reason' | 'recall' | 'fill' | 'p95Ms' | 'atSize'> & {
        readonly builds: number;
        /** The states that a deployment passes through, if the fix has both a migration and a change to the application. */
        readonly states: readonly DeploymentState[];
      })
    | null;
  /** The findings of the rehearsal. */
  readonly findings: readonly Finding[];
}

/** What the searches get while only a part of a fix has been deployed. The scores are the worst under any plan, and null if a statement fails. */
export interface DeploymentState {
  /** `old-index-kept` has the migration and the application's change, and lacks only the later drop. */
  readonly state: 'application-only' | 'migration-only' | 'old-index-kept';
  /** Whether some search misses a bar, and is worse than it is today. */
  readonly isWorse: boolean;
  readonly recall: number | null;
  readonly fill: number | null;
}

export interface CheckReport
  extends CommandReport<'check'>, Caveats, Pick<Report, 'evidence' | 'judgedRows'> {
  /** `unchanged` means that no input differs from the base's, so nothing was run. */
  readonly outcome: 'pass' | 'fail' | 'unchanged';
  /** The merge base. If `compared` is false, the head was judged alone. */
  readonly base: { readonly ref: string; readonly commit: string; readonly compared: boolean };
  /** The config's path from the top of the repository. The files of findings are relative to the config's folder. */
  readonly config: string;
  /** The check fails if any finding is an error. */
  readonly findings: readonly Finding[];
  /** The names of the statements. */
  readonly queries: readonly string[];
  /** With `capture` in the config, both versions of each statement that has changed and has a new finding. */
  readonly statements?: readonly Readonly<Record<'query' | 'base' | 'head', string>>[];
  readonly slices: readonly SliceChange[];
  /** How many scopes of each corpus were probed in the head. */
  readonly corpora: readonly Pick<CorpusReport, 'name' | 'query' | 'scopes' | 'scopesProbed'>[];
  /** The shell command that repeats this check, when run at the top of the repository. */
  readonly command: string;
  readonly timings: { readonly wallMs: number };
}

/** One slice of a check, in the base and in the head. */
export interface SliceChange {
  readonly query: string;
  readonly corpus: string;
  readonly name: string;
  readonly builds: number;
  /** `fell` is a regression, and `open` a difference that could not be told from noise. Null if the base was not measured. */
  readonly standing: 'held' | 'fell' | 'open' | null;
  readonly base: SliceFigures | null;
  readonly head: SliceFigures;
}

/** A slice's figures on one side of a check, as means over all builds. */
export interface SliceFigures {
  readonly fill: number;
  readonly recall: number;
  readonly fillIfFlipped: number;
  readonly recallIfFlipped: number;
  readonly work: number;
  /** The plans that Postgres chose in the worst build. */
  readonly plans: readonly PlanReport[];
}

/** A part of a candidate that the application must make, because no migration can. */
export interface ApplicationChange {
  readonly query: string;
  /** The file that holds the query's statement. */
  readonly file: string;
  readonly kind: 'setting' | 'statement' | 'fallback';
  readonly sql: string;
}

export interface ReplayReport extends CommandReport<'replay'> {
  /** Always empty: no rule judges a single probe. */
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
  /** The run of the statement, followed by the run of its fallback if the result was short. */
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
