// Copies of a lab's builds, with one set of DDL applied.
import { at } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Workload } from '../corpus/slices.js';
import { baseline, type Candidate } from '../project/candidate.js';
import type { Bars } from '../project/config.js';
import { loadPgvector } from '../query/session.js';
import type { Snapshot } from '../sandbox/database.js';
import { applyCandidate, type Applied } from './apply.js';
import { isCandidatesFault } from './measure-build.js';
import type { Measured } from './schedule.js';
import { subjectOf, type Subject } from './subject.js';
import { runTrial, type Trial } from './trial.js';

/** How hard to look. */
export interface Look {
  readonly probes: number;
  readonly bars: Bars;
  /** Whether single scopes are judged too, and not only the means of their size classes. */
  readonly surveysScopes?: boolean;
}

export interface Built {
  readonly corpus: Corpus;
  readonly snapshot: Snapshot;
  readonly workloads: readonly Workload[];
}

/** Each open database of the embedded engine holds its rows in memory. Past this many, a bench keeps snapshots. */
const MAX_OPEN = 3;

export class Bench {
  private readonly copies = new Map<Built, { readonly applied: Applied; readonly parked?: Snapshot }>();

  constructor(
    private readonly groundwork: Groundwork,
    private readonly builds: readonly Built[],
  ) {}

  /** A candidate that does not apply or run comes back with its `problem`. */
  async measure(candidate: Candidate, look: Look): Promise<Measured> {
    if (candidate.problem) return { candidate, trials: [], problem: candidate.problem };
    const trials = [];
    try {
      for (const built of this.builds) trials.push(await this.trial(built, candidate, look));
      return { candidate, trials, problem: undefined };
    } catch (error) {
      if (candidate === baseline || !isCandidatesFault(error)) throw error;
      await this.clear();
      return { candidate, trials: [], problem: error };
    }
  }

  /** The first statement of the first corpus, as a candidate has it. */
  async firstSubject(candidate: Candidate): Promise<Subject> {
    const built = at(this.builds, 0);
    const { query, slices } = at(built.workloads, 0);
    const { database, catalog } = await this.copyOf(built, candidate);
    const site = { database, catalog, candidate, files: this.groundwork.project.schema.sources };
    return subjectOf(site, query, at(at(slices, 0).probes, 0).scope);
  }

  async clear(): Promise<void> {
    for (const { applied, parked } of this.copies.values()) {
      await applied.database.close();
      await parked?.discard();
    }
    this.copies.clear();
  }

  private async trial(
    built: Built,
    candidate: Candidate,
    { probes, bars, surveysScopes }: Look,
  ): Promise<Trial> {
    const { project, schema } = this.groundwork;
    const workloads = built.workloads.map((workload) => ({
      ...workload,
      slices: workload.slices.map((slice) => ({ ...slice, probes: slice.probes.slice(0, probes) })),
    }));
    const applied = await this.copyOf(built, candidate);
    try {
      const plan = {
        candidate,
        workloads,
        project: { ...project, bars },
        history: schema.history,
        hasEveryQuery: false,
        surveyBuild: () => (surveysScopes ? 1 : undefined),
      };
      return {
        ...(await runTrial(applied, plan)),
        corpus: built.corpus.name,
        build: 1,
        buildMs: applied.ddlMs,
      };
    } finally {
      if (this.builds.length > MAX_OPEN) await applied.database.close();
    }
  }

  private async copyOf(built: Built, candidate: Candidate): Promise<Applied> {
    const { vectorSchema } = this.groundwork.schema;
    const known = this.copies.get(built);
    if (known && !known.parked) return known.applied;

    const database = await (known?.parked ?? built.snapshot).open();
    try {
      const applied =
        known?.applied ??
        (await applyCandidate(database, candidate, at(built.workloads, 0).query, vectorSchema));
      if (!known) {
        this.copies.set(built, {
          applied,
          parked: this.builds.length > MAX_OPEN ? await database.snapshot() : undefined,
        });
      }
      await loadPgvector(database, vectorSchema);
      return { ...applied, database };
    } catch (error) {
      await database.close();
      throw error;
    }
  }
}
