// Decides which builds are made, in what order, and where.
import { at, minBy, range } from '../collections.js';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { AdvisorError } from '../errors.js';
import type { Candidate } from '../project/candidate.js';
import type { Query } from '../query/query.js';
import type { CorpusReport } from '../report/report.js';
import { count, integer } from '../words.js';
import { Ledger, type Task } from './ledger.js';
import { measureBuild } from './measure-build.js';
import type { SavedBuilds } from './saved/saved-builds.js';
import type { Trial } from './trial.js';

/** Everything that was measured of one candidate. */
export interface Measured {
  readonly candidate: Candidate;
  readonly trials: readonly Trial[];
  /** Why it could not be applied or measured. */
  readonly problem: AdvisorError | undefined;
}

export interface Measurements {
  readonly candidates: readonly Measured[];
  readonly corpora: readonly CorpusReport[];
  /** What the corpora leave untested. */
  readonly caveats: readonly string[];
  /** How many builds were taken over from an earlier run. */
  readonly resumed: number;
}

/** One server. Each has the same corpora, in the same order. */
export interface Station {
  readonly groundwork: Groundwork;
  readonly corpora: readonly Corpus[];
}

export interface Schedule {
  readonly builds: number;
  /** On each server. */
  readonly jobs: number;
  readonly resume?: boolean;
  readonly progress: (message: string) => void;
  readonly notice: (message: string) => void;
}

export async function measure(
  stations: readonly Station[],
  saved: SavedBuilds,
  schedule: Schedule,
): Promise<Measurements> {
  const { builds, jobs, resume, progress, notice } = schedule;
  const { groundwork, corpora } = at(stations, 0);
  const ledger = new Ledger(groundwork.project, corpora);
  const priced = groundwork.queries.map((query) => corpora.indexOf(mostTypical(corpora, query)));
  const tasks = tasksFor(corpora, builds);

  const queue = [];
  for (const task of tasks) {
    const found = resume ? await saved.read(task) : undefined;
    if (!found || !ledger.adopt(task, found)) queue.push(task);
  }
  const resumed = tasks.length - queue.length;
  if (resume) notice(`Resuming: ${integer(resumed)} of ${count(tasks.length, 'build')} had been finished.`);

  const lanes = range(jobs).flatMap(() => stations);
  const run = async (task: Task, station: Station) => {
    const [{ build }, corpus] = [task, at(station.corpora, task.corpus)];
    const isWanted = (candidate: Candidate) => ledger.wants(task, candidate);
    if (!groundwork.project.candidates.some(isWanted)) return;
    const label = labelOf(corpus, station, stations);
    const result = await measureBuild({
      ...{ groundwork: station.groundwork, corpus, build, isWanted },
      isTimed: build === 1 || lanes.length === 1,
      isPriced: build === 1 && priced.includes(task.corpus),
      onTrial: (candidate, trial) => ledger.noteTrial(task, candidate, trial),
      onProblem: (candidate, problem) => ledger.noteProblem(candidate, problem),
      progress: (step) => progress(`${label}, build ${build} of ${builds}: ${step}`),
    });
    await saved.write(task, ledger.finish(task, result));
  };
  await drain(queue, lanes, run);
  return { ...ledger.measurements(tasks), resumed };
}

/** The largest corpus that looks like real rows, or else the largest. */
export function mostTypical(corpora: readonly Corpus[], query: Query): Corpus {
  const own = corpora.filter(({ queries }) => queries.includes(query));
  const lifelike = own.filter(({ kind }) => kind !== 'adversarial');
  return minBy(lifelike.length > 0 ? lifelike : own, ({ size }) => -size);
}

/** First builds go first, since the others wait for their seeding. Then the longest, so that all lanes end together. */
function tasksFor(corpora: readonly Corpus[], builds: number): Task[] {
  const positions = range(corpora.length);
  const largestFirst = positions.toSorted((a, b) => at(corpora, b).size - at(corpora, a).size);
  return [
    ...positions.map((corpus) => ({ corpus, build: 1 })),
    ...largestFirst.flatMap((corpus) => range(builds - 1).map((index) => ({ corpus, build: index + 2 }))),
  ];
}

/** Each lane takes the next task as it comes free, so a faster server gets more. A failure stops them all. */
async function drain(
  queue: Task[],
  lanes: readonly Station[],
  run: (task: Task, station: Station) => Promise<void>,
) {
  const work = async (station: Station) => {
    for (let task = queue.shift(); task; task = queue.shift()) await run(task, station);
  };
  await Promise.all(lanes.map(work)).finally(() => queue.splice(0));
}

function labelOf({ name, queries }: Corpus, station: Station, stations: readonly Station[]): string {
  const query = queries.length === station.groundwork.queries.length ? '' : ` (${at(queries, 0).name})`;
  return `${name}${query}${stations.length > 1 ? ` on server ${stations.indexOf(station) + 1}` : ''}`;
}
