// Turns the corpora of the config into objects that can each build a seeded database.
import { AdvisorError, isGeneratedCorpus, type CorpusReport } from '../core/index.js';
import type { Database, Query } from '../postgres/index.js';
import type { ProjectCorpus } from '../project/index.js';
import { buildFromScript, buildMode, createCorpusBuilder, type SeededDatabase } from './build.js';
import { openFileImporter } from './files/importer.js';
import { ensureCapacity } from './forecast.js';
import { generatedExtent, generatedRowCount, generateSeed, type CorpusContext } from './generate/generate.js';
import type { Extent } from './import.js';
import { databaseImporter } from './live/importer.js';
import type { SeedData } from './load.js';
import type { PreparedProject } from './prepare.js';
import type { Random } from './random.js';
import { parseColumnExpressions } from './seed/column-expressions.js';

/** A set of rows to measure some queries on. */
export interface Corpus {
  readonly name: string;
  readonly kind: ProjectCorpus['kind'];
  readonly queries: readonly Query[];
  /** The number of rows, for scheduling. A corpus of the user's own rows counts as the largest possible. */
  readonly size: number;
  /** How its indexes are built, and the share of its tuples that are dead. */
  readonly upkeep: Required<Pick<CorpusReport, 'build' | 'churn'>>;
  /** Estimates what will be loaded. It is undefined for a script, whose rows are not known until it has run. */
  readonly extent: () => Promise<Extent | undefined>;
  /** Identifies the input that the config alone does not fix, such as the contents of a file or a sample. */
  readonly fingerprint: () => Promise<string>;
  build(): Promise<SeededDatabase>;
}

interface RowSource extends Pick<Corpus, 'extent' | 'fingerprint'> {
  readonly seed: (database: Database, random: Random) => Promise<SeedData>;
}

/**
 * Opens the project's corpora. Generated and imported rows are fitted to one query's filters, so such an entry of
 * the config gives one `Corpus` for each query. A script gives one for all queries.
 */
export async function openCorpora(prepared: PreparedProject): Promise<Corpus[]> {
  const { project, schema, queries } = prepared;
  const signal = prepared.empty.host.closed;
  // This reports a mistake under `columns` even if no corpus uses them.
  parseColumnExpressions(project, schema.catalog);
  const corpora: Corpus[] = [];
  for (const corpus of project.corpora) {
    if (corpus.kind === 'sql') {
      corpora.push({
        ...corpus,
        queries,
        size: sizeForScheduling(corpus),
        upkeep: { build: 'incremental', churn: null },
        extent: () => Promise.resolve(undefined),
        fingerprint: () => Promise.resolve(''),
        build: () => buildFromScript(corpus, prepared),
      });
      continue;
    }
    let refusal: AdvisorError | undefined;
    for (const query of queries) {
      const leadingPredicates = prepared.leadingPredicates?.get(query.name);
      const context = { project, schema, query, leadingPredicates, seed: prepared.seed, signal };
      const source = await openRowSource(corpus, context);
      if (source instanceof AdvisorError) {
        refusal ??= source;
        continue;
      }
      const { seed, extent, fingerprint } = source;
      const build = createCorpusBuilder({ ...corpus, seed }, query, prepared);
      corpora.push({
        ...corpus,
        queries: [query],
        size: sizeForScheduling(corpus),
        upkeep: { build: buildMode(corpus, query, schema), churn: corpus.churn },
        extent,
        fingerprint,
        build,
      });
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
  await ensureCapacity(corpora, prepared);
  return corpora;
}

/** Returns an error, without throwing it, if the user's rows do not suit this query: they may suit another. */
async function openRowSource(
  corpus: Exclude<ProjectCorpus, { kind: 'sql' }>,
  context: CorpusContext,
): Promise<RowSource | AdvisorError> {
  if (isGeneratedCorpus(corpus)) {
    return {
      seed: (database, random) => generateSeed(database, corpus, context, random),
      extent: () => Promise.resolve(generatedExtent(corpus, context)),
      fingerprint: () => Promise.resolve(''),
    };
  }
  const importer = await (corpus.kind === 'file'
    ? openFileImporter(corpus, context)
    : databaseImporter(corpus, context));
  if (importer instanceof AdvisorError) return importer;
  let measuring: Promise<Extent & { share: number }> | undefined;
  const measure = async () => {
    const { rows, dimensions } = await importer.extent();
    const share = (corpus.share ?? 1) * Math.min(1, (corpus.mostRows ?? Infinity) / rows);
    return { rows: Math.ceil(share * rows), dimensions, share };
  };
  const extent = () => (measuring ??= measure());
  return {
    seed: async (database) => importer.seed(database, (await extent()).share),
    extent,
    fingerprint: () => importer.fingerprint(),
  };
}

function sizeForScheduling(corpus: ProjectCorpus): number {
  return isGeneratedCorpus(corpus) ? generatedRowCount(corpus) : Number.MAX_SAFE_INTEGER;
}
