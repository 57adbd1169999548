import type { ProjectCorpus } from '../project/project.js';
import type { Query } from '../query/query.js';
import { settledColumns } from '../seed/settled.js';
import { builderOf, buildFromScript, type Build } from './build.js';
import type { Groundwork } from './groundwork.js';
import { fileImporter } from './files/importer.js';
import { generate, generatedExtent, type Context } from './generate.js';
import type { Extent } from './import.js';
import type { Seed } from './load.js';
import { databaseImporter } from './live/importer.js';
import type { Random } from './random.js';
import type { Database } from '../sandbox/database.js';
import { AdvisorError } from '../errors.js';

export interface Corpus {
  readonly name: string;
  readonly kind: ProjectCorpus['kind'];
  readonly queries: readonly Query[];
  /** A guess at its rows, for scheduling. */
  readonly size: number;
  /** About what it will load. A script's rows are not known until it has run. */
  readonly extent: () => Promise<Extent | undefined>;
  /** Tells its rows from others that the same config could give. */
  readonly fingerprint: () => Promise<string>;
  build(): Promise<Build>;
}

interface Source extends Pick<Corpus, 'extent' | 'fingerprint'> {
  readonly seed: (database: Database, random: Random) => Promise<Seed>;
}

/** Generated and imported rows are fitted to one query's filters, so each query gets its own. */
export async function corporaOf(groundwork: Groundwork): Promise<Corpus[]> {
  const { project, schema, queries, signal } = groundwork;
  // A mistake in it should show even while no corpus is generated.
  settledColumns(project, schema.catalog);
  const corpora: Corpus[] = [];
  for (const corpus of project.corpora) {
    if (corpus.kind === 'sql') {
      corpora.push({
        ...corpus,
        queries,
        size: sizeOf(corpus),
        extent: () => Promise.resolve(undefined),
        fingerprint: () => Promise.resolve(''),
        build: () => buildFromScript(corpus, groundwork),
      });
      continue;
    }
    let refusal: AdvisorError | undefined;
    for (const query of queries) {
      const leadingPredicates = groundwork.leadingPredicates?.get(query.name);
      const context = { project, schema, query, leadingPredicates, seed: groundwork.seed, signal };
      const source = await sourceOf(corpus, context);
      if (source instanceof AdvisorError) {
        refusal ??= source;
        continue;
      }
      const { seed, extent, fingerprint } = source;
      const build = builderOf({ ...corpus, seed }, query, groundwork);
      corpora.push({ ...corpus, queries: [query], size: sizeOf(corpus), extent, fingerprint, build });
    }
    if (refusal && !corpora.some(({ name }) => name === corpus.name)) throw refusal;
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

/** The error says why the user's rows do not suit this query. They may suit another. */
async function sourceOf(
  corpus: Exclude<ProjectCorpus, { kind: 'sql' }>,
  context: Context,
): Promise<Source | AdvisorError> {
  if (corpus.kind === 'adversarial' || corpus.kind === 'realistic') {
    return {
      seed: (database, random) => generate(database, corpus, context, random),
      extent: () => Promise.resolve(generatedExtent(corpus, context)),
      fingerprint: () => Promise.resolve(''),
    };
  }
  const importer = await (corpus.kind === 'file'
    ? fileImporter(corpus, context)
    : databaseImporter(corpus, context));
  if (importer instanceof AdvisorError) return importer;
  return {
    seed: (database) => importer.seed(database, corpus.share ?? 1),
    extent: async () => {
      const { rows, dimensions } = await importer.extent();
      return { rows: Math.ceil(rows * (corpus.share ?? 1)), dimensions };
    },
    fingerprint: () => importer.fingerprint(),
  };
}

function sizeOf(corpus: ProjectCorpus): number {
  if (corpus.kind === 'adversarial') return corpus.inScope + corpus.decoys;
  return corpus.kind === 'realistic' ? corpus.rows : Number.MAX_SAFE_INTEGER;
}
