// Finds the base something to be measured on that is as near as can be to the head's build.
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
import type { Database, Query } from '../../postgres/index.js';
import { loadCorpora, withProfile, type Project } from '../../project/index.js';
import type { Pairing } from './noise.js';
import { catchProjectError, type Side } from './side.js';

/** The base's workload, with its probe for each of the head's. */
export interface WorkloadMatch {
  readonly workload: Workload;
  readonly partners: ReadonlyMap<Probe, Probe>;
  readonly pairing: Pairing;
}

export interface BaseBuild {
  readonly database: Database;
  /** One for each of the head's workloads. */
  readonly matches: readonly WorkloadMatch[];
}

type HeadBuild = Pick<SeededDatabase, 'database' | 'workloads'>;
type Way = (head: HeadBuild) => Promise<BaseBuild>;

export class BaseBuilder {
  /** Set once it has come to the base's own corpus. */
  hasOwnRows = false;
  /** Best first. One that fails is not tried again. */
  private ways: Way[];
  private failure: AdvisorError | undefined;
  private readonly matches = new WeakMap<
    Workload,
    { rows: Workload; match: Promise<WorkloadMatch | undefined> }
  >();

  /** `head` is the groundwork of `corpus`, and `queries` are the base's versions of those to be measured on it. */
  constructor(
    private readonly corpus: Corpus,
    private readonly head: PreparedProject,
    private readonly base: Side,
    private readonly queries: readonly Query[],
    private readonly profile: Profile,
  ) {
    this.ways = [
      ...(base.schema === head.schema ? [(build: HeadBuild) => this.shared(build)] : []),
      this.seeded(() => Promise.resolve(head.project)),
      this.seeded(() => this.ownRows()),
    ];
  }

  /** Takes over the head's build once that has been measured: it is either used again or closed. */
  async build(head: HeadBuild): Promise<BaseBuild | AdvisorError> {
    for (const way of this.ways) {
      const result = await way(head).catch(catchProjectError);
      if (!(result instanceof AdvisorError)) return result;
      this.failure = result;
      this.ways = this.ways.filter((each) => each !== way);
    }
    return this.failure ?? this.noRows();
  }

  /** The same schema, so the very same graph: no difference is then owed to the luck of a build. */
  private async shared({ database, workloads }: HeadBuild): Promise<BaseBuild> {
    const matches = [];
    for (const head of workloads) {
      const isSameColumn = this.versionOf(head).column === head.query.column;
      const match = isSameColumn && (await this.sameProbes(database, head, head));
      if (!match) throw this.noRows();
      matches.push(match);
    }
    return { database, matches };
  }

  /** The base's own schema, seeded as one project or the other says. */
  private seeded(rowsOf: () => Promise<Pick<Project, 'corpora' | 'columns'>>): Way {
    let corpus: Promise<Corpus> | undefined;
    const open = async () => {
      const { corpora, columns } = await rowsOf();
      const { project, schema, empty } = this.base;
      const named = corpora.filter(({ name }) => name === this.corpus.name);
      const seeding = { ...project, bars: this.head.project.bars, corpora: named, columns };
      return at(
        await openCorpora({ ...this.head, project: seeding, schema, empty, queries: this.queries }),
        0,
      );
    };
    return async (head) => {
      await head.database.close();
      const { database, workloads } = await (await (corpus ??= open())).build();
      const matches = [];
      for (const each of head.workloads) {
        const own = workloads.find(({ query }) => query.name === each.query.name) as Workload;
        matches.push(
          isAlike(own, each)
            ? inOrder(own, each, 'paired')
            : ((await this.sameProbes(database, each, own)) ?? inOrder(own, each, 'unpaired')),
        );
      }
      return { database, matches };
    };
  }

  /** The head's script, file or `columns` may name a column that the base lacks. */
  private async ownRows(): Promise<Pick<Project, 'corpora' | 'columns'>> {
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
      throw this.failure ?? this.noRows();
    }
    this.hasOwnRows = true;
    return { corpora, columns: project.columns };
  }

  /** Undefined where the base has nothing to find for some slice. `rows` stands for what `database` holds. */
  private sameProbes(database: Database, head: Workload, rows: Workload): Promise<WorkloadMatch | undefined> {
    const ask = async (): Promise<WorkloadMatch | undefined> => {
      const query = this.versionOf(head);
      if (query.column.sqlType !== head.query.column.sqlType || rows.dimensions !== head.dimensions) {
        return undefined;
      }
      const { name: corpus } = this.corpus;
      const context = {
        corpus,
        query,
        k: this.head.project.bars.k,
        random: randomFor(this.head.seed, corpus, query),
      };
      const { vectorSchema } = this.base.schema;
      const workload = await createWorkload(database, { ...context, vectorSchema, like: head }).catch(
        catchProjectError,
      );
      if (workload instanceof AdvisorError || workload.slices.length < head.slices.length) return undefined;
      const partners = head.slices.flatMap(({ probes }, index) =>
        probes.flatMap((probe) => {
          const partner = workload.slices[index]?.probes.find(
            ({ origin }) => origin.point === probe.origin.point,
          );
          return partner ? [[probe, partner] as const] : [];
        }),
      );
      return { workload, partners: new Map(partners), pairing: rows === head ? 'shared' : 'paired' };
    };
    const known = this.matches.get(head);
    const match = known?.rows === rows ? known.match : ask();
    this.matches.set(head, { rows, match });
    return match;
  }

  private versionOf({ query }: Workload): Query {
    return this.queries.find(({ name }) => name === query.name) as Query;
  }

  private noRows(): AdvisorError {
    return new AdvisorError(`the ${this.corpus.name} corpus has no rows for it`, { help: 'add them' });
  }
}

function isAlike(a: Workload, b: Workload): boolean {
  const vectorsOf = ({ slices }: Workload) =>
    slices.map(({ name, probes }) => [name, probes.map(({ vector }) => vector)]);
  return isDeepStrictEqual(vectorsOf(a), vectorsOf(b));
}

function inOrder(workload: Workload, head: Workload, pairing: Pairing): WorkloadMatch {
  const partners = head.slices.flatMap(({ name, probes }) => {
    const own = workload.slices.find((slice) => slice.name === name)?.probes ?? [];
    return own.flatMap((partner, index) => (probes[index] ? [[probes[index], partner] as const] : []));
  });
  return { workload, partners: new Map(partners), pairing };
}
