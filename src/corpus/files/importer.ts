import { AdvisorError } from '../../core/index.js';
import type { FileCorpus } from '../../project/index.js';
import { createSeedContext, type CorpusContext } from '../generate.js';
import { ASSUMED_ROWS, importRows, type Importer } from '../import.js';
import { findVectorSource } from '../seed/vector-source.js';
import { matchFileColumns } from './columns.js';
import { extentOf } from './extent.js';
import { openRows } from './open.js';
import { readRealQueries } from './queries.js';
import type { FileTable } from './table.js';
import { givenColumns, readSeedRows } from './values.js';

export async function openFileImporter(
  corpus: FileCorpus,
  context: CorpusContext,
): Promise<Importer | AdvisorError> {
  const seedContext = createSeedContext(corpus, ASSUMED_ROWS, context);
  const source = findVectorSource(seedContext);
  const names = context.query.table.columns.map(({ name }) => name);
  let opened: Promise<FileTable> | undefined;
  const whole = () => (opened ??= openRows(corpus, 'whole', names));
  const columnsIn = (file: FileTable) => {
    const columns = matchFileColumns(file, source, seedContext);
    if (columns instanceof AdvisorError) throw columns;
    return columns;
  };
  const measure = (file: FileTable) => extentOf(corpus.data, file, source, columnsIn(file).indexOf(source));

  // A file's start is enough to accept it, but only the whole can refuse it: a key may come late.
  let start = await openRows(corpus, 'start', names);
  if (matchFileColumns(start, source, seedContext) instanceof AdvisorError) start = await whole();
  const suited = matchFileColumns(start, source, seedContext);
  if (suited instanceof AdvisorError) return suited;

  const extent = () => measure(start).catch(async () => measure(await whole()));
  return {
    extent,
    fingerprint: () => {
      const files = [corpus.data, corpus.metadata, corpus.realQueries];
      const hashes = files.flatMap((ref) => (ref && context.project.inputs[ref.file]) ?? []);
      return Promise.resolve(JSON.stringify([hashes, corpus.hints]));
    },
    seed: async (database, share) => {
      const file = await whole();
      const columns = columnsIn(file);
      const records = () => readSeedRows(file, columns, source);
      const given = givenColumns(columns, source);
      const { refuse } = file;
      const seed = await importRows(database, corpus, context, {
        name: file.file,
        given,
        records,
        share,
        refuse,
      });
      const real =
        corpus.realQueries &&
        (await readRealQueries(
          database,
          corpus.realQueries,
          { ...corpus.hints, columns: names },
          seed.model,
          records,
        ));
      return {
        ...seed,
        queries: real?.queries,
        caveats: [...seed.caveats, ...(real?.caveats ?? [])],
      };
    },
  };
}
