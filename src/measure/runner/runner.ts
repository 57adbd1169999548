// Schedules builds over a run's servers and jobs. Every command that seeds a corpus does so through a Runner.

import pLimit, { type LimitFunction } from 'p-limit';
import { at, range } from '../../core/index.js';
import { forecastRun, openCorpora, type Corpus, type PreparedProject } from '../../corpus/index.js';
import { Build, isProjectError } from './build.js';

/** A project on one server. Every server of a run has the same corpora, in the same order. */
export interface ServerContext {
  readonly prepared: PreparedProject;
  readonly corpora: readonly Corpus[];
}

export interface RunnerOptions {
  /** How many builds of each corpus are planned. */
  readonly builds: number;
  /** How many builds run at once on each server. */
  readonly jobs: number;
  /** `done` is the share of the work that is finished, if that is known. */
  readonly progress: (message: string, done?: number) => void;
  readonly notice?: (message: string) => void;
}

/** A build that is still to be made. */
export interface BuildTask {
  /** One of the runner's `corpora`. */
  readonly corpus: Corpus;
  /** Builds of one corpus are numbered from 1. */
  readonly number: number;
  /** Whether it is the one build of the corpus's hard variant. */
  readonly isHard?: boolean;
  /** Why the build is made, if it is not one of the planned builds. Progress messages show this. */
  readonly purpose?: string;
}

interface RunSchedule {
  /** It is asked when a task's turn comes. */
  readonly isWanted?: (task: BuildTask) => boolean;
  /** It is asked at each step, for the progress line. */
  readonly shareDone?: () => number;
}

export class Runner {
  /** One entry for each job that could start now. A faster server frees its slots sooner, and so gets more of the work. */
  private readonly freeSlots: ServerContext[];
  private readonly limit: LimitFunction;

  constructor(
    private readonly servers: readonly ServerContext[],
    readonly options: RunnerOptions,
  ) {
    this.freeSlots = range(options.jobs).flatMap(() => servers);
    this.limit = pLimit(this.freeSlots.length);
  }

  /** Makes a runner for the project's own corpora, given the project as it was prepared on each server. */
  static async open(preparedOnServers: readonly PreparedProject[], options: RunnerOptions): Promise<Runner> {
    const servers = [];
    for (const prepared of preparedOnServers) {
      servers.push({ prepared, corpora: await openCorpora(prepared) });
    }
    return new Runner(servers, options);
  }

  /** The project on the first server. */
  get prepared(): PreparedProject {
    return at(this.servers, 0).prepared;
  }

  get corpora(): readonly Corpus[] {
    return at(this.servers, 0).corpora;
  }

  /** Tells the user if the run will be long or large. `builds` is how many builds' worth of work each corpus will take. */
  async announce({ builds = this.options.builds, corpora = this.corpora } = {}): Promise<void> {
    const { jobs, notice } = this.options;
    const lines = await forecastRun(corpora, this.prepared, { builds, jobs, servers: this.servers.length });
    for (const line of lines) notice?.(line);
  }

  /**
   * Lists the planned builds of some corpora. Each corpus's first build goes first, because its later builds reuse
   * the rows that it seeds. Those go from largest to smallest, so that all jobs end at about the same time.
   */
  plan(corpora = this.corpora): BuildTask[] {
    const later = range(this.options.builds - 1).map((index) => index + 2);
    return [
      ...corpora.map((corpus) => ({ corpus, number: 1 })),
      ...corpora
        .toSorted((a, b) => b.size - a.size)
        .flatMap((corpus) => later.map((number) => ({ corpus, number }))),
    ];
  }

  /**
   * Lists the planned builds, and that of each hard variant. Smaller corpora and hard variants go first, because what
   * they show can make later builds needless.
   */
  planWithHard(): BuildTask[] {
    const tasks = this.plan();
    const later = this.corpora
      .toSorted((a, b) => a.size - b.size)
      .flatMap((corpus) => [
        ...(corpus.hard ? [hardTask(corpus)] : []),
        ...tasks.filter((task) => task.corpus === corpus && task.number > 1),
      ]);
    return [...tasks.filter(({ number }) => number === 1), ...later];
  }

  /**
   * Makes each build, hands it to `work`, and drops it. The results are in the order of the tasks.
   * A task that is not wanted has no result. Nor has a hard variant
   * that cannot be built, as when its rows are too far apart for the statement's similarity floor.
   */
  async run<T>(
    tasks: readonly BuildTask[],
    work: (build: Build, task: BuildTask) => Promise<T>,
    { isWanted = () => true, shareDone }: RunSchedule = {},
  ): Promise<T[]> {
    const runOne = async (task: BuildTask, server: ServerContext) => {
      if (!isWanted(task)) return [];
      const build = await this.makeBuild(task, server, shareDone).catch(ignoreIfHard(task));
      if (!build) return [];
      const result = await work(build, task);
      await build.close();
      return [result];
    };
    const results = await Promise.all(tasks.map((task) => this.schedule((server) => runOne(task, server))));
    return results.flat();
  }

  /** Makes one build and keeps only its snapshot, for any number of calls to `Build.withCopy`. The caller closes it. */
  async keep(corpus: Corpus): Promise<Build> {
    return (await this.keepBuild({ corpus, number: 1 })) as Build;
  }

  /** The same for a corpus's hard variant, if it has one that can be built. */
  async keepHard(corpus: Corpus): Promise<Build | undefined> {
    return corpus.hard && this.keepBuild(hardTask(corpus));
  }

  /** Runs `work` as soon as a job is free. If any work fails, all that is still waiting is dropped, and never settles. */
  schedule<T>(work: (server: ServerContext) => Promise<T>): Promise<T> {
    return this.limit(async () => {
      const server = at(this.freeSlots.splice(0, 1), 0);
      try {
        return await work(server);
      } catch (error) {
        this.limit.clearQueue();
        throw error;
      } finally {
        this.freeSlots.push(server);
      }
    });
  }

  private keepBuild(task: BuildTask): Promise<Build | undefined> {
    return this.schedule(async (server) => {
      const build = await this.makeBuild(task, server).catch(ignoreIfHard(task));
      await build?.keepSnapshot();
      await build?.dropCopy();
      return build;
    });
  }

  private async makeBuild(task: BuildTask, server: ServerContext, shareDone?: () => number): Promise<Build> {
    const usual = at(server.corpora, this.corpora.indexOf(task.corpus));
    const corpus = (task.isHard && usual.hard) || usual;
    const title = this.describe(task, server);
    const progress = (step: string) => this.options.progress(`${title}: ${step}`, shareDone?.());
    progress('building');
    const { database, ...seeded } = await corpus.build();
    // Timing a build pauses all others, so with several jobs that is done only for a latency bar.
    const isTimed = !task.isHard && this.limit.concurrency === 1;
    const facts = { ...seeded, prepared: server.prepared, corpus, number: task.number, isTimed, progress };
    return new Build(facts, database);
  }

  private describe({ corpus, number, purpose }: BuildTask, server: ServerContext): string {
    const { name, queries } = corpus;
    const query = queries.length === this.prepared.queries.length ? '' : ` (${at(queries, 0).name})`;
    const place = this.servers.length > 1 ? ` on server ${this.servers.indexOf(server) + 1}` : '';
    return `${name}${query}${place}, build ${number}${purpose ? `, ${purpose}` : ` of ${this.options.builds}`}`;
  }
}

export function hardTask(corpus: Corpus): BuildTask {
  return { corpus, number: 1, isHard: true, purpose: 'with harder vectors' };
}

function ignoreIfHard({ isHard }: BuildTask): (error: unknown) => undefined {
  return (error) => {
    if (isHard && isProjectError(error)) return undefined;
    throw error;
  };
}
