// Turns the corpora of the config into objects that can each build a seeded database.
import { AdvisorError, at, isGeneratedCorpus, type CorpusReport } from '../core/index.js';
import type { Database, Query } from '../postgres/index.js';
import type { GeneratedCorpus, ProjectCorpus, RealisticCorpus } from '../project/index.js';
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
import { standsForProduction } from './scale.js';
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
  /** Whether its results are projected to production's size. Other corpora only have to meet the bars as they are. */
  readonly isEvidence: boolean;
  /**
   * For generated rows that stand for production, the same corpus with vectors as hard to search as the hardest real
   * ones. It is built once, and gives only the low end of each range.
   */
  readonly hard?: Corpus;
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

/** One corpus of the config, for the queries that it has rows for. A script has no `source`, since it loads its own rows. */
interface CorpusEntry {
  readonly corpus: ProjectCorpus;
  readonly queries: readonly Query[];
  readonly source?: RowSource;
  readonly hard?: CorpusEntry;
}

/** If the config does not say how many scopes there are, the hard variant has this many, so that some are very small. */
const MANY_SCOPES = 300;

/**
 * Opens the project's corpora. Generated and imported rows are fitted to one query's filters, so such an entry of
 * the config gives one `Corpus` for each query. A script gives one for all queries. `isEvidence` overrides the choice
 * of the corpora that stand for production.
 */
export async function openCorpora(prepared: PreparedProject, isEvidence?: boolean): Promise<Corpus[]> {
  const { project, queries } = prepared;
  const entries: CorpusEntry[] = [];
  for (const corpus of project.corpora) entries.push(...(await openEntries(corpus, prepared)));
  const corpora = entries.map((entry) => {
    const rivals = entries.filter((other) => other.queries.includes(at(entry.queries, 0)));
    const isBest = standsForProduction(
      entry.corpus,
      rivals.map(({ corpus }) => corpus),
    );
    return toCorpus(entry, prepared, isEvidence ?? isBest);
  });

  const unserved = queries.find((query) => !corpora.some((corpus) => corpus.queries.includes(query)));
  if (unserved) {
    const help = `add one for ${unserved.table.name}`;
    throw project.configError(['corpora'], `no corpus has rows for ${unserved.name}`, help);
  }
  await ensureCapacity(corpora, prepared);
  return corpora;
}

async function openEntries(corpus: ProjectCorpus, prepared: PreparedProject): Promise<CorpusEntry[]> {
  const { project, schema, queries } = prepared;
  const { catalog, vectorSchema } = schema;
  const expressions = parseColumnExpressions(project, catalog);
  if (corpus.kind === 'sql') return [{ corpus, queries }];

  const entries: CorpusEntry[] = [];
  let refusal: AdvisorError | undefined;
  for (const query of queries) {
    const lead = `the ${corpus.name} corpus cannot be ${isGeneratedCorpus(corpus) ? 'generated' : 'loaded'} for ${query.name}`;
    const refuse: Refuse = (cause, help) =>
      project.configError(['corpora', corpus.name], `${lead}: ${cause}`, help);
    const context = { ...prepared, catalog, vectorSchema, query, expressions, refuse };
    const source = isGeneratedCorpus(corpus)
      ? generatedSource(corpus, context)
      : await openImport(corpus, context);
    if (source instanceof AdvisorError) {
      refusal ??= source;
      continue;
    }
    const hard = corpus.kind === 'realistic' ? hardVariant(corpus) : undefined;
    entries.push({
      corpus,
      queries: [query],
      source,
      hard: hard && { corpus: hard, queries: [query], source: generatedSource(hard, context) },
    });
  }
  if (refusal && entries.length === 0) throw refusal;
  return entries;
}

function hardVariant(corpus: RealisticCorpus & GeneratedCorpus): GeneratedCorpus {
  return { ...corpus, isHard: true, build: 'bulk', scopes: corpus.knowsScopes ? corpus.scopes : MANY_SCOPES };
}

function toCorpus(
  { corpus, queries, source, hard }: CorpusEntry,
  prepared: PreparedProject,
  isEvidence: boolean,
): Corpus {
  const { name, kind } = corpus;
  const common = { name, kind, queries, isEvidence };
  if (corpus.kind === 'sql') {
    return {
      ...common,
      size: Number.MAX_SAFE_INTEGER,
      upkeep: { build: 'incremental', churn: null },
      extent: () => Promise.resolve(undefined),
      fingerprint: () => Promise.resolve(''),
      build: () => buildFromScript(corpus, prepared),
    };
  }
  const query = at(queries, 0);
  const { seed, extent, fingerprint } = source as RowSource;
  return {
    ...common,
    size: isGeneratedCorpus(corpus) ? generatedRowCount(corpus) : Number.MAX_SAFE_INTEGER,
    upkeep: { build: buildMode(corpus, query, prepared.schema), churn: corpus.churn },
    hard: isEvidence && hard ? toCorpus(hard, prepared, true) : undefined,
    extent,
    fingerprint,
    build: createCorpusBuilder({ ...corpus, seed, isEvidence }, query, prepared),
  };
}

function generatedSource(corpus: GeneratedCorpus, context: CorpusContext): RowSource {
  return {
    seed: (database, random) => generateSeed(database, corpus, context, random),
    extent: () => Promise.resolve(generatedExtent(corpus, context)),
    fingerprint: () => Promise.resolve(''),
  };
}

/** Returns an error, without throwing it, if the user's rows do not suit this query: they may suit another. */
async function openImport(
  corpus: Extract<ProjectCorpus, { kind: 'file' | 'database' }>,
  context: CorpusContext,
): Promise<RowSource | AdvisorError> {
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
    async seed(database) {
      const { share } = await extent();
      return { ...(await importer.seed(database, share)), share };
    },
    extent,
    fingerprint: () => importer.fingerprint(),
  };
}
