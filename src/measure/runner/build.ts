// One build of one corpus. Every candidate starts from the same build, so that their comparison is paired.
import { AdvisorError, at, SandboxError } from '../../core/index.js';
import type { Corpus, PreparedProject, SeededDatabase } from '../../corpus/index.js';
import { loadPgvector, type Database, type Snapshot } from '../../postgres/index.js';
import { baseline, ddlKey, type Bars, type Candidate } from '../../project/index.js';
import { applyCandidate, type AppliedCandidate } from '../apply.js';
import type { SandboxSubject } from '../subject.js';
import { runTrial, type Trial, type TrialOptions } from '../trial.js';

export interface BuildFacts extends Omit<SeededDatabase, 'database'> {
  readonly prepared: Pick<PreparedProject, 'project' | 'schema'>;
  readonly corpus: Corpus;
  readonly number: number;
  /** Whether this is a build whose latencies are to be reported. */
  readonly isTimed: boolean;
  readonly progress: (step: string) => void;
}

/** What to measure of a candidate. The default is every workload of the build, against the project's bars. */
export type MeasureOptions = Partial<Omit<TrialOptions, 'candidate' | 'project' | 'history'>> & {
  readonly bars?: Bars;
};

export interface TrialResult {
  readonly trial: Trial;
  /** The statement of each workload, as the candidate has it. They can be run until the next candidate is applied. */
  readonly subjects: readonly SandboxSubject[];
  /** Why the candidate is invalid, if it applied and took no effect. */
  readonly problem: AdvisorError | undefined;
}

/**
 * Gives each candidate a database that has had only its own DDL, and copies the build as seldom as that allows.
 * Candidates with the same DDL share a copy, because all else that they change is rolled back.
 */
export class Build {
  /** The build as it was made. It is needed to go from one candidate's DDL to another's. */
  private snapshot: Snapshot | undefined;
  /** The DDL that the current copy has had. `suspended` holds that copy while its database is closed. */
  private current:
    { readonly ddl: string; readonly applied: AppliedCandidate; suspended?: Snapshot } | undefined;

  constructor(
    readonly facts: BuildFacts,
    /** The current copy. A caller may use it directly, before it applies any candidate. */
    public database: Database,
  ) {}

  /** Call this before the first candidate, if there will be a second. */
  async keepSnapshot(): Promise<void> {
    this.snapshot ??= await this.database.snapshot();
  }

  /** Runs `work` on a copy of its own, which other jobs do not disturb. It is for a build from `Runner.keep`. */
  async withCopy<T>(work: (copy: Build) => Promise<T>): Promise<T> {
    // This build's database is closed, so the copy opens one from the snapshot when it first needs to.
    const copy = new Build(this.facts, this.database);
    copy.snapshot = this.snapshot;
    try {
      return await work(copy);
    } finally {
      await copy.dropCopy();
    }
  }

  async apply(candidate: Candidate): Promise<AppliedCandidate> {
    const { workloads, prepared } = this.facts;
    const { vectorSchema } = prepared.schema;
    const ddl = ddlKey(candidate);
    if (this.current?.ddl === ddl && !this.database.isOpen && this.current.suspended) {
      this.database = await this.current.suspended.open();
      await loadPgvector(this.database, vectorSchema);
    }
    if (this.current?.ddl === ddl && this.database.isOpen) {
      return { ...this.current.applied, database: this.database };
    }

    const isUnchanged = this.database.isOpen && !this.current?.applied.runs.length;
    if (!isUnchanged && this.snapshot) {
      await this.dropCopy();
      this.database = await this.snapshot.open();
    }
    const applied = await applyCandidate(this.database, candidate, at(workloads, 0).query, vectorSchema);
    await this.current?.suspended?.discard();
    this.current = { ddl, applied };
    return applied;
  }

  /** Applies a candidate, reviews each statement, and runs its probes. */
  async measure(candidate: Candidate, { bars, ...options }: MeasureOptions = {}): Promise<TrialResult> {
    const { prepared, corpus, number, workloads, indexMs } = this.facts;
    const { project, schema } = prepared;
    const applied = await this.apply(candidate);
    const { subjects, problem, ...figures } = await runTrial(applied, {
      workloads,
      ...options,
      candidate,
      project: { ...project, bars: bars ?? project.bars },
      history: schema.history,
    });
    const buildMs = candidate === baseline ? indexMs : applied.ddlMs;
    return { trial: { ...figures, corpus: corpus.name, build: number, buildMs }, subjects, problem };
  }

  /** Closes the current copy to save memory, and keeps it for the next candidate that has the same DDL. */
  async suspend(): Promise<void> {
    if (this.current) this.current.suspended ??= await this.database.snapshot();
    await this.database.close();
  }

  /** Drops the current copy, and with it whatever a failed candidate left half done. */
  async dropCopy(): Promise<void> {
    await this.database.close();
    await this.current?.suspended?.discard();
    this.current = undefined;
  }

  async close(): Promise<void> {
    await this.dropCopy();
    await this.snapshot?.discard();
  }
}

/** Whether an error is the fault of what was being measured, and not of the sandbox or of advisor. */
export function isCandidateError(error: unknown): error is AdvisorError {
  return error instanceof AdvisorError && !(error instanceof SandboxError);
}
