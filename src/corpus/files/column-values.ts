import type { FileCorpus } from '../../project/index.js';
import type { Column } from '../../sql/index.js';
import { indexOfName } from './columns.js';
import { openRows } from './open.js';
import { readTypedRows } from './values.js';

/** Some columns of each row of a corpus, as they are loaded. There are no rows if its files lack one of them. */
export async function* readColumnValues(
  corpus: FileCorpus,
  columns: readonly Column[],
  wanted: readonly string[],
): AsyncGenerator<readonly (string | null)[]> {
  const file = await openRows(
    corpus,
    'whole',
    columns.map(({ name }) => name),
  );
  const headings = file.headings.map(({ name }) => name);
  const cells = wanted.map((name) => indexOfName(headings, name));
  if (cells.includes(-1)) return;
  const targets = wanted.map(
    (name) => columns.find((column) => column.name === name) ?? { name, type: 'text' },
  );
  for await (const row of readTypedRows(file, { cells }, targets)) yield row.cells;
}
