// Turns the corpora of the config into objects that can each build a seeded database.
import { AdvisorError, isGeneratedCorpus, type CorpusReport } from '../core/index.js';
import type { Database, Query } from '../postgres/index.js';
import type { ProjectCorpus } from '../project/index.js';
import type { Catalog, Column } from '../sql/index.js';
import { buildFromScript, buildMode, createCorpusBuilder, type SeededDatabase } from './build.js';
import { openFileImporter } from './files/importer.js';
import { ensureCapacity } from './forecast.js';
import { generatedExtent, generatedRowCount, generateSeed } from './generate/generate.js';
import type { Extent } from './import.js';
import { databaseImporter } from './live/importer.js';
import type { SeedData } from './load.js';
import type { PreparedProject } from './prepare.js';
import type { Random } from './random.js';
import { parseColumnExpressions, type ColumnExpression } from './seed/column-expressions.js';
import type { Refuse } from './vectors/space.js';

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

/** What is needed to make the rows of one corpus for one query. */
export interface CorpusContext extends PreparedProject {
  readonly catalog: Catalog;
  readonly vectorSchema: string;
  readonly query: Query;
  /** The columns that have an expression under the config's `columns`. */
  readonly expressions: ReadonlyMap<Column, ColumnExpression>;
  /** Makes the error that says why this corpus cannot be made for this query. */
  readonly refuse: Refuse;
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
  const { catalog, vectorSchema } = schema;
  const expressions = parseColumnExpressions(project, catalog);
  const corpora: Corpus[] = [];
  for (const corpus of project.corpora) {
    if (corpus.kind === 'sql') {
      corpora.push({
        ...corpus,
        queries,
        size: Number.MAX_SAFE_INTEGER,
        upkeep: { build: 'incremental', churn: null },
        extent: () => Promise.resolve(undefined),
        fingerprint: () => Promise.resolve(''),
        build: () => buildFromScript(corpus, prepared),
      });
      continue;
    }
    let refusal: AdvisorError | undefined;
    for (const query of queries) {
      const lead = `the ${corpus.name} corpus cannot be ${isGeneratedCorpus(corpus) ? 'generated' : 'loaded'} for ${query.name}`;
      const refuse: Refuse = (cause, help) =>
        project.configError(['corpora', corpus.name], `${lead}: ${cause}`, help);
      const source = await openRowSource(corpus, {
        ...prepared,
        catalog,
        vectorSchema,
        query,
        expressions,
        refuse,
      });
      if (source instanceof AdvisorError) {
        refusal ??= source;
        continue;
      }

      corpora.push({
        ...corpus,
        queries: [query],
        size: isGeneratedCorpus(corpus) ? generatedRowCount(corpus) : Number.MAX_SAFE_INTEGER,
        upkeep: { build: buildMode(corpus, query, schema), churn: corpus.churn },
        extent: source.extent,
        fingerprint: source.fingerprint,
        build: createCorpusBuilder({ ...corpus, seed: source.seed }, query, prepared),
      });
    }
    if (refusal && !corpora.some(({ name }) => name === corpus.name)) throw refusal;
  }

  const unserved = queries.find((query) => !corpora.some((corpus) => corpus.queries.includes(query)));
  if (unserved) {
    const help = `add one for ${unserved.table.name}`;
    throw project.configError(['corpora'], `no corpus has rows for ${unserved.name}`, help);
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
