// Makes a build of the base that is as much like the head's build as possible, with matching probes.
import { isDeepStrictEqual } from 'node:util';
import { AdvisorError, at, isGeneratedCorpus, type Profile } from '../../core/index.js';
import {
  createWorkload,
  openCorpora,
  randomFor,
  type Corpus,
  type PreparedProject,
  type Probe,
  type SeededDatabase,
  type Workload,
} from '../../corpus/index.js';
import { Build, catchProjectError } from '../../measure/index.js';
import type { Database, Query } from '../../postgres/index.js';
import { loadCorpora, withProfile, type Project } from '../../project/index.js';
import type { Pairing } from './noise.js';
import type { Side } from './pull-request.js';

/** The base's workload for one of the head's workloads. */
export interface WorkloadMatch {
  readonly workload: Workload;
  /** The base's probe for each of the head's probes. */
  readonly baseProbes: ReadonlyMap<Probe, Probe>;
  readonly pairing: Pairing;
}

interface BaseBuild {
  readonly database: Database;
  /** One for each of the head's workloads. */
  readonly matches: readonly WorkloadMatch[];
}

type HeadBuild = Pick<SeededDatabase, 'database' | 'workloads'>;
type BuildStrategy = (head: HeadBuild) => Promise<BaseBuild>;

/**
 * Tries up to three strategies, from the least noisy to the most: share the head's build if the schemas are the
 * same, seed the base's schema with the head's rows, or seed it with the rows of the base's own config.
 */
export class BaseBuilder {
  /** Whether the head's rows did not fit, so that the base's own config is used for the rows. */
  usesOwnRows = false;
  /** The strategies that are left, best first. One that fails is not tried again. */
  private strategies: BuildStrategy[];
  private failure: AdvisorError | undefined;
  private readonly matches = new WeakMap<
    Workload,
    { rows: Workload; match: Promise<WorkloadMatch | undefined> }
  >();

  /**
   * `head` is the project that `corpus` belongs to. `queries` are the base's versions of the queries to measure on it.
   * With `isHard`, the builds are those of the corpus's hard variant.
   */
  constructor(
    private readonly corpus: Corpus,
    private readonly head: PreparedProject,
    private readonly base: Side,
    private readonly queries: readonly Query[],
    private readonly profile: Profile,
    private readonly isHard = false,
  ) {
    this.strategies = [
      ...(base.schema === head.schema ? [(build: HeadBuild) => this.shareBuild(build)] : []),
      this.seedingStrategy(() => Promise.resolve(head.project)),
      this.seedingStrategy(() => this.loadOwnRows()),
    ];
  }

  /**
   * Takes over the head's build, which must already have been measured. Its database is either reused or closed.
   * `workloads` are those of the head's that the base is to match.
   *
   * @throws AdvisorError if every strategy fails.
   */
  async build({ database, facts }: Build, workloads: readonly Workload[]) {
    for (const strategy of this.strategies) {
      const result = await strategy({ database, workloads }).catch(catchProjectError);
      if (!(result instanceof AdvisorError)) {
        const { matches } = result;
        const own = { ...facts, prepared: this.base, workloads: matches.map(({ workload }) => workload) };
        return { build: new Build(own, result.database), matches };
      }
      this.failure = result;
      this.strategies = this.strategies.filter((each) => each !== strategy);
    }
    throw this.failure ?? this.noRowsError();
  }

  /** Measures the base on the head's own indexes, so that no difference comes from the randomness of an index build. */
  private async shareBuild({ database, workloads }: HeadBuild): Promise<BaseBuild> {
    const matches = [];
    for (const head of workloads) {
      const isSameColumn = this.baseQuery(head).column === head.query.column;
      const match = isSameColumn && (await this.reuseProbes(database, head, head));
      if (!match) throw this.noRowsError();
      matches.push(match);
    }
    return { database, matches };
  }

  /** Makes a strategy that seeds the base's schema with the corpus and columns that `loadRowConfig` gives. */
  private seedingStrategy(loadRowConfig: () => Promise<Pick<Project, 'corpora' | 'columns'>>): BuildStrategy {
    let corpus: Promise<Corpus> | undefined;
    const open = async () => {
      const { corpora, columns } = await loadRowConfig();
      const { project, schema, empty } = this.base;
      const named = corpora.filter(({ name }) => name === this.corpus.name);
      const { bars, productionRows, liveRows } = this.head.project;
      const seeding = { ...project, bars, productionRows, liveRows, corpora: named, columns };
      const prepared = { ...this.head, project: seeding, schema, empty, queries: this.queries };
      const opened = at(await openCorpora(prepared, this.corpus.isEvidence), 0);
      return (this.isHard && opened.hard) || opened;
    };
    return async (head) => {
      await head.database.close();
      const { database, workloads } = await (await (corpus ??= open())).build();
      const matches = [];
      for (const each of head.workloads) {
        const own = workloads.find(({ query }) => query.name === each.query.name) as Workload;
        matches.push(
          hasSameProbes(own, each)
            ? matchByPosition(own, each, 'paired')
            : ((await this.reuseProbes(database, each, own)) ?? matchByPosition(own, each, 'unpaired')),
        );
      }
      return { database, matches };
    };
  }

  /**
   * Loads the base's own config for the rows, since the head's script, file or `columns` may name a column that the
   * base lacks.
   */
  private async loadOwnRows(): Promise<Pick<Project, 'corpora' | 'columns'>> {
    const { name, kind } = this.corpus;
    const { project } = this.base;
    const { corpora } = isGeneratedCorpus(this.corpus)
      ? this.head.project
      : withProfile(await loadCorpora(project), this.profile);
    const isTheSame = isDeepStrictEqual(
      [corpora, project.columns],
      [this.head.project.corpora, this.head.project.columns],
    );
    if (isTheSame || !corpora.some((each) => each.name === name && each.kind === kind)) {
      throw this.failure ?? this.noRowsError();
    }
    this.usesOwnRows = true;
    return { corpora, columns: project.columns };
  }

  /**
   * Works out the base's true answers to the head's probes. Returns undefined if the vectors are incompatible, or
   * if some slice has no rows in the base. `rows` is the workload that `database` was seeded for, and the result is
   * cached for it.
   */
  private reuseProbes(
    database: Database,
    head: Workload,
    rows: Workload,
  ): Promise<WorkloadMatch | undefined> {
    const ask = async (): Promise<WorkloadMatch | undefined> => {
      const query = this.baseQuery(head);
      if (query.column.sqlType !== head.query.column.sqlType || rows.dimensions !== head.dimensions) {
        return undefined;
      }
      const workload = await createWorkload(database, {
        corpus: this.corpus.name,
        query,
        k: this.head.project.bars.k,
        random: randomFor(this.head.seed, this.corpus.name, query),
        vectorSchema: this.base.schema.vectorSchema,
        like: head,
      }).catch(catchProjectError);
      if (workload instanceof AdvisorError || workload.slices.length < head.slices.length) return undefined;
      const baseProbes = head.slices.flatMap(({ probes }, index) =>
        probes.flatMap((probe) => {
          const baseProbe = workload.slices[index]?.probes.find(
            ({ origin }) => origin.point === probe.origin.point,
          );
          return baseProbe ? [[probe, baseProbe] as const] : [];
        }),
      );
      return { workload, baseProbes: new Map(baseProbes), pairing: rows === head ? 'shared' : 'paired' };
    };
    const known = this.matches.get(head);
    const match = known?.rows === rows ? known.match : ask();
    this.matches.set(head, { rows, match });
    return match;
  }

  private baseQuery({ query }: Workload): Query {
    return this.queries.find(({ name }) => name === query.name) as Query;
  }

  private noRowsError(): AdvisorError {
    return new AdvisorError(`the ${this.corpus.name} corpus has no rows for it`, { help: 'add them' });
  }
}

function hasSameProbes(a: Workload, b: Workload): boolean {
  const vectorsOf = ({ slices }: Workload) =>
    slices.map(({ name, probes }) => [name, probes.map(({ vector }) => vector)]);
  return isDeepStrictEqual(vectorsOf(a), vectorsOf(b));
}

/** Matches the first probe of each slice with the first of the base's slice of that name, and so on. */
function matchByPosition(workload: Workload, head: Workload, pairing: Pairing): WorkloadMatch {
  const baseProbes = head.slices.flatMap(({ name, probes }) => {
    const own = workload.slices.find((slice) => slice.name === name)?.probes ?? [];
    return own.flatMap((baseProbe, index) => (probes[index] ? [[probes[index], baseProbe] as const] : []));
  });
  return { workload, baseProbes: new Map(baseProbes), pairing };
}
