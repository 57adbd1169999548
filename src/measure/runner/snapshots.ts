// Keeps one build of each corpus as a snapshot, on which suggest can try any number of candidates.
import { at } from '../../core/index.js';
import { PROBES_PER_ROUND, tableGrowth, type Corpus, type PreparedProject } from '../../corpus/index.js';
import type { Query } from '../../postgres/index.js';
import { baseline, type Bars, type Candidate } from '../../project/index.js';
import { identifier, type Column } from '../../sql/index.js';
import { judgeAtSize } from '../verdict/at-size.js';
import { isProjectError, type Build } from './build.js';
import { measureOnHardVectors } from './candidates.js';
import type { MeasuredCandidate } from './results.js';
import type { Runner } from './runner.js';
import type { Trial } from './trial.js';

/** How closely a candidate is measured. */
export interface ProbeBudget {
  /** The most probes that each slice gets. */
  readonly probes: number;
  readonly bars: Bars;
  /** Whether the candidate is measured on hard vectors too and, if those leave it a chance to pass, on single scopes. */
  readonly isThorough?: boolean;
}

/** Measures a candidate on every corpus. One that does not apply or run comes back with its `problem`. */
export type MeasureCandidate = (candidate: Candidate, budget: ProbeBudget) => Promise<MeasuredCandidate>;

/** How many rows of a corpus have one value in a scope's column. */
export interface ScopeSize {
  readonly corpus: Corpus;
  readonly column: Column;
  readonly value: string;
  readonly rows: number;
  /** Its rows at the size that is judged. */
  readonly judgedRows: number;
}

/** Each open database of the embedded engine holds its rows in memory. With more corpora than this, one is open at a time. */
const MAX_OPEN = 3;

export class BuildSnapshots {
  private constructor(
    private readonly runner: Runner,
    readonly builds: readonly Build[],
    private readonly hardBuilds: readonly Build[],
  ) {}

  static async open(runner: Runner): Promise<BuildSnapshots> {
    const [builds, hardBuilds] = await Promise.all([
      Promise.all(runner.corpora.map((corpus) => runner.keep(corpus))),
      Promise.all(runner.corpora.map((corpus) => runner.keepHard(corpus))),
    ]);
    return new BuildSnapshots(
      runner,
      builds,
      hardBuilds.filter((build) => build !== undefined),
    );
  }

  get prepared(): PreparedProject {
    return this.runner.prepared;
  }

  /** Runs `work` as one of the runner's jobs, with its own copy of each build. */
  withCopies<T>(work: (measure: MeasureCandidate) => Promise<T>): Promise<T> {
    return this.runner.schedule(async () => {
      const copies = this.builds.map((build) => build.copy());
      const hardCopies = this.hardBuilds.map((build) => build.copy());
      try {
        return await work((candidate, budget) => measureOnEach(copies, hardCopies, candidate, budget));
      } finally {
        for (const copy of [...copies, ...hardCopies]) await copy.dropCopy();
      }
    });
  }

  async close(): Promise<void> {
    for (const build of [...this.builds, ...this.hardBuilds]) await build.close();
  }
}

/** Counts the rows of each scope in a kept build, largest first. A corpus that does not serve the query has none. */
export async function countScopeRows(build: Build, query: Query, column: Column): Promise<ScopeSize[]> {
  const { corpus, workloads } = build.facts;
  if (!corpus.queries.includes(query)) return [];
  const name = identifier(column.name);
  const text = `SELECT ${name}, count(*) FROM ${query.table.sqlName} WHERE ${name} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1`;
  const { rows } = await build.withCopy(async (copy) =>
    (await copy.apply(baseline)).database.queryText({ text }),
  );
  return rows.map(([value, count]) => ({
    corpus,
    column,
    value: value ?? '',
    rows: Number(count),
    judgedRows: Number(count) * tableGrowth(workloads).growth,
  }));
}

async function measureOnEach(
  copies: readonly Build[],
  hardCopies: readonly Build[],
  candidate: Candidate,
  { probes, bars, isThorough = false }: ProbeBudget,
): Promise<MeasuredCandidate> {
  if (candidate.problem) return { candidate, trials: [], problem: candidate.problem };
  const release = (copy: Build) =>
    copies.length + hardCopies.length > MAX_OPEN ? copy.suspend() : undefined;
  const { project } = at(copies, 0).facts.prepared;
  const lowTrials: Trial[] = [];
  for (const copy of isThorough ? hardCopies : []) {
    const trial = await measureOnHardVectors(copy, candidate);
    if (!trial) continue;
    lowTrials.push(trial);
    await release(copy);
  }
  const mayPass = judgeAtSize({ trials: [], lowTrials }, [], project).doubts.length === 0;
  const isWorthIt = mayPass || candidate === baseline;
  const probesEachScope = () => isThorough && isWorthIt;
  const most = isWorthIt ? probes : Math.min(probes, PROBES_PER_ROUND);

  const trials = [];
  try {
    for (const copy of copies) {
      const workloads = copy.facts.workloads.map((workload) => ({
        ...workload,
        slices: workload.slices.map((slice) => ({ ...slice, probes: slice.probes.slice(0, most) })),
        unlikeSlices: isThorough ? workload.unlikeSlices : [],
      }));
      trials.push((await copy.measure(candidate, { workloads, bars, probesEachScope })).trial);
      await release(copy);
    }
    return { candidate, trials, lowTrials, problem: undefined };
  } catch (error) {
    if (candidate === baseline || !isProjectError(error)) throw error;
    for (const copy of copies) await copy.dropCopy();
    return { candidate, trials: [], problem: error };
  }
}
