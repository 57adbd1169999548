// Keeps one build of each corpus as a snapshot, on which suggest can try any number of candidates.
import type { Corpus, PreparedProject } from '../../corpus/index.js';
import type { Query } from '../../postgres/index.js';
import { baseline, type Bars, type Candidate } from '../../project/index.js';
import { identifier, type Column } from '../../sql/index.js';
import { isProjectError, type Build } from './build.js';
import type { MeasuredCandidate } from './candidates.js';
import type { Runner } from './runner.js';

/** How closely a candidate is measured. */
export interface ProbeBudget {
  /** The most probes that each slice gets. */
  readonly probes: number;
  readonly bars: Bars;
  /** Whether single scopes are judged too, and not only the means of their size classes. */
  readonly probesEachScope?: boolean;
}

/** Measures a candidate on every corpus. One that does not apply or run comes back with its `problem`. */
export type MeasureCandidate = (candidate: Candidate, budget: ProbeBudget) => Promise<MeasuredCandidate>;

/** How many rows of a corpus have one value in a scope's column. */
export interface ScopeSize {
  readonly corpus: Corpus;
  readonly column: Column;
  readonly value: string;
  readonly rows: number;
}

/** Each open database of the embedded engine holds its rows in memory. With more corpora than this, one is open at a time. */
const MAX_OPEN = 3;

export class BuildSnapshots {
  private constructor(
    private readonly runner: Runner,
    readonly builds: readonly Build[],
  ) {}

  static async open(runner: Runner): Promise<BuildSnapshots> {
    return new BuildSnapshots(runner, await Promise.all(runner.corpora.map((corpus) => runner.keep(corpus))));
  }

  get prepared(): PreparedProject {
    return this.runner.prepared;
  }

  /** Runs `work` as one of the runner's jobs, with its own copy of each build. */
  withCopies<T>(work: (measure: MeasureCandidate) => Promise<T>): Promise<T> {
    // Each build's `withCopy` is nested in that of the one before, so all copies are dropped when `work` ends.
    const copyRest = (copies: readonly Build[]): Promise<T> =>
      this.builds[copies.length]?.withCopy((copy) => copyRest([...copies, copy])) ??
      work((candidate, budget) => measureOnEach(copies, candidate, budget));
    return this.runner.schedule(() => copyRest([]));
  }

  async close(): Promise<void> {
    for (const build of this.builds) await build.close();
  }
}

/** Counts the rows of each scope in a kept build, largest first. A corpus that does not serve the query has none. */
export async function countScopeRows(build: Build, query: Query, column: Column): Promise<ScopeSize[]> {
  const { corpus } = build.facts;
  if (!corpus.queries.includes(query)) return [];
  const name = identifier(column.name);
  const text = `SELECT ${name}, count(*) FROM ${query.table.sqlName} WHERE ${name} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1`;
  const { rows } = await build.withCopy(async (copy) =>
    (await copy.apply(baseline)).database.queryText({ text }),
  );
  return rows.map(([value, count]) => ({ corpus, column, value: value ?? '', rows: Number(count) }));
}

async function measureOnEach(
  copies: readonly Build[],
  candidate: Candidate,
  { probes, bars, probesEachScope = false }: ProbeBudget,
): Promise<MeasuredCandidate> {
  if (candidate.problem) return { candidate, trials: [], problem: candidate.problem };
  const trials = [];
  try {
    for (const copy of copies) {
      const workloads = copy.facts.workloads.map((workload) => ({
        ...workload,
        slices: workload.slices.map((slice) => ({ ...slice, probes: slice.probes.slice(0, probes) })),
      }));
      const { trial } = await copy.measure(candidate, {
        workloads,
        bars,
        probesEachScope: () => probesEachScope,
      });
      trials.push(trial);
      if (copies.length > MAX_OPEN) await copy.suspend();
    }
    return { candidate, trials, problem: undefined };
  } catch (error) {
    if (candidate === baseline || !isProjectError(error)) throw error;
    for (const copy of copies) await copy.dropCopy();
    return { candidate, trials: [], problem: error };
  }
}
