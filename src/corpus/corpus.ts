import type { ProjectCorpus } from '../project/project.js';
import type { Query } from '../query/query.js';
import { settledColumns } from '../seed/settled.js';
import { builderOf, buildFromScript, type Build } from './build.js';
import type { Groundwork } from './groundwork.js';
import { fileImporter } from './files/importer.js';
import { generate } from './generate.js';
import type { Importer } from './import.js';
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
    let refusal: AdvisorError | undefined;
    for (const query of queries) {
      const leadingPredicates = groundwork.leadingPredicates?.get(query.name);
      const context = { project, schema, query, leadingPredicates };
      const importer =
        corpus.kind === 'file'
          ? await fileImporter(corpus, context)
          : corpus.kind === 'database'
            ? await databaseImporter(corpus, context)
            : undefined;
      if (importer instanceof AdvisorError) {
        refusal ??= importer;
        continue;
      }
      const seed = (database: Database, random: Random) =>
        corpus.kind === 'adversarial' || corpus.kind === 'realistic'
          ? generate(database, corpus, context, random)
          : (importer as Importer).seed(database, corpus.share ?? 1);
      corpora.push({
        ...corpus,
        queries: [query],
        size: sizeOf(corpus),
        build: builderOf({ ...corpus, seed }, query, groundwork),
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
  return corpora;
}

function sizeOf(corpus: ProjectCorpus): number {
  if (corpus.kind === 'adversarial') return corpus.inScope + corpus.decoys;
  return corpus.kind === 'realistic' ? corpus.rows : Number.MAX_SAFE_INTEGER;
}
