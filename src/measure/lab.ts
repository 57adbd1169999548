// One build of each corpus, on which any number of candidates can be tried in turn.
import pLimit from 'p-limit';
import type { Corpus } from '../corpus/corpus.js';
import type { Groundwork } from '../corpus/groundwork.js';
import type { Workload } from '../corpus/slices.js';
import type { Query } from '../query/query.js';
import type { Column } from '../sandbox/catalog.js';
import { identifier } from '../sql/quote.js';
import { Bench, type Built } from './bench.js';

export interface ScopeSize {
  readonly corpus: Corpus;
  readonly column: Column;
  readonly value: string;
  readonly rows: number;
}

export class Lab {
  private constructor(
    readonly groundwork: Groundwork,
    private readonly builds: readonly Built[],
  ) {}

  static async open(groundwork: Groundwork, corpora: readonly Corpus[], jobs: number): Promise<Lab> {
    const limit = pLimit(jobs);
    const build = async (corpus: Corpus) => {
      const { database, workloads } = await corpus.build();
      const snapshot = await database.snapshot();
      await database.close();
      return { corpus, snapshot, workloads };
    };
    const builds = Promise.all(corpora.map((corpus) => limit(build, corpus)));
    return new Lab(groundwork, await builds.finally(() => limit.clearQueue()));
  }

  get workloads(): (Workload & { readonly corpus: Corpus })[] {
    return this.builds.flatMap(({ corpus, workloads }) =>
      workloads.map((workload) => ({ ...workload, corpus })),
    );
  }

  /** Runs `work` with a bench for candidates that all have the same DDL, which is then applied once. */
  async withBench<T>(work: (bench: Bench) => Promise<T>): Promise<T> {
    const bench = new Bench(this.groundwork, this.builds);
    try {
      return await work(bench);
    } finally {
      await bench.clear();
    }
  }

  /** Largest first, within each corpus. */
  async scopeSizes(query: Query, column: Column): Promise<ScopeSize[]> {
    const name = identifier(column.name);
    const text = `SELECT ${name}, count(*) FROM ${query.table.sqlName} WHERE ${name} IS NOT NULL GROUP BY 1 ORDER BY 2 DESC, 1`;
    const sizes = [];
    for (const { corpus, snapshot } of this.builds.filter(({ corpus }) => corpus.queries.includes(query))) {
      const { rows } = await snapshot.withCopy((database) => database.queryText({ text }));
      sizes.push(rows.map(([value, count]) => ({ corpus, column, value: value ?? '', rows: Number(count) })));
    }
    return sizes.flat();
  }

  async close(): Promise<void> {
    for (const { snapshot } of this.builds) await snapshot.discard();
  }
}
