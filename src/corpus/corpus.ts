import type { ProjectCorpus } from '../project/project.js';
import type { Query } from '../query/query.js';
import { settledColumns } from '../seed/settled.js';
import { builderOf, buildFromScript, type Build } from './build.js';
import type { Groundwork } from './groundwork.js';
import { queriesServedBy } from './import.js';

export interface Corpus {
  readonly name: string;
  readonly kind: ProjectCorpus['kind'];
  readonly queries: readonly Query[];
  /** A guess at its rows, for scheduling. */
  readonly size: number;
  build(): Promise<Build>;
}

/** Generated and imported rows are fitted to one query's filters, so each query gets its own. */
export async function corporaOf(groundwork: Groundwork): Promise<Corpus[]> {
  const { project, schema, queries } = groundwork;
  // A mistake in it should show even while no corpus is generated.
  settledColumns(project, schema.catalog);
  const corpora: Corpus[] = [];
  for (const corpus of project.corpora) {
    if (corpus.kind === 'sql') {
      corpora.push({
        ...corpus,
        queries,
        size: sizeOf(corpus),
        build: () => buildFromScript(corpus, groundwork),
      });
      continue;
    }
    const contexts = queries.map((query) => ({ project, schema, query }));
    for (const query of corpus.kind === 'file' ? await queriesServedBy(corpus, contexts) : queries) {
      corpora.push({
        ...corpus,
        queries: [query],
        size: sizeOf(corpus),
        build: builderOf(corpus, query, groundwork),
      });
    }
  }

  const unserved = queries.find((query) => !corpora.some((corpus) => corpus.queries.includes(query)));
  if (unserved) {
    throw project.configError(
      ['corpora'],
      `no corpus has rows for ${unserved.name}`,
      `add one for ${unserved.table.name}`,
    );
  }
  return corpora;
}

function sizeOf(corpus: ProjectCorpus): number {
  if (corpus.kind === 'adversarial') return corpus.inScope + corpus.decoys;
  return corpus.kind === 'realistic' ? corpus.rows : Number.MAX_SAFE_INTEGER;
}
