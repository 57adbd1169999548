import { AdvisorError } from '../../errors.js';
import type { FileCorpus } from '../../project/corpora/file.js';
import type { Column } from '../../sandbox/catalog.js';
import { vectorSource } from '../../seed/vector-source.js';
import { didYouMean, list } from '../../words.js';
import { seedContextOf, type Context } from '../generate.js';
import { ASSUMED_ROWS, importRows, type Importer } from '../import.js';
import { errorOn, isSameName, readHeader, readRows } from './csv-rows.js';
import type { CsvRecord } from './csv.js';

export async function fileImporter(corpus: FileCorpus, context: Context): Promise<Importer | AdvisorError> {
  const { csv } = corpus;
  const header = await readHeader(csv);
  const columns = columnsOf(corpus, header, context);
  if (columns instanceof AdvisorError) return columns;
  const source = vectorSource(seedContextOf(corpus, ASSUMED_ROWS, context));
  const given = columns.filter((column): column is Column => column !== undefined && column !== source);
  const positions = [source, ...given].map((column) => columns.indexOf(column));
  const records = () => readRows(csv, header, source, positions);
  return {
    extent: async () => {
      let [rows, dimensions] = [0, 0];
      for await (const { vector } of records()) [rows, dimensions] = [rows + 1, vector?.length ?? dimensions];
      return { rows, dimensions };
    },
    fingerprint: () => Promise.resolve(context.project.inputs[csv.file] ?? ''),
    seed: (database, share) =>
      importRows(database, corpus, context, {
        name: csv.file,
        given,
        records,
        share,
        refuse: (line, message, help) => errorOn(csv, line ?? header.line, message, help),
      }),
  };
}

/** The column for each header field. An unnamed field, such as a data frame's index, has none. */
function columnsOf(
  corpus: FileCorpus,
  { line, fields }: CsvRecord,
  context: Context,
): (Column | undefined)[] | AdvisorError {
  const [{ csv }, { query }] = [corpus, context];
  const { table } = query;
  const names = table.columns.map(({ name }) => name);
  const refuse = (message: string, help: string) => errorOn(csv, line, message, help);

  const columns: (Column | undefined)[] = [];
  for (const field of fields) {
    const column =
      table.columns.find(({ name }) => name === field) ??
      table.columns.find(({ name }) => field && isSameName(name, field));
    if (field && !column) {
      const help = didYouMean(field, names) ?? `the first line must name columns: ${list(names)}`;
      return refuse(`${table.name} has no column ${field.slice(0, 60)}`, help);
    }
    if (column && columns.includes(column)) {
      return refuse(`the header names ${column.name} twice`, 'keep one of them');
    }
    columns.push(column?.generated ? undefined : column);
  }
  const seedContext = seedContextOf(corpus, ASSUMED_ROWS, context);
  const needed = [
    vectorSource(seedContext),
    ...query.scopes.flatMap(({ column }) =>
      column && !column.generated && !seedContext.settled.has(column) ? column : [],
    ),
  ];
  const missing = needed.find((column) => !columns.includes(column));
  return missing
    ? refuse(`the header lacks ${missing.name}, which ${query.name} searches by`, 'export that column too')
    : columns;
}
