// Matches a file's headings to the columns of the searched table.
import { didYouMean, list, type AdvisorError } from '../../core/index.js';
import type { Column } from '../../sql/index.js';
import type { VectorContext } from '../seed/vector-source.js';
import type { FileTable } from './table.js';

/** The column for each heading, unless it is unnamed or generated. Or else why the file does not suit. */
export function matchFileColumns(
  file: FileTable,
  source: Column,
  context: VectorContext,
): (Column | undefined)[] | AdvisorError {
  const { query, settled } = context;
  const { table } = query;
  const names = table.columns.map(({ name }) => name);

  const columns: (Column | undefined)[] = [];
  for (const { name, line } of file.headings) {
    const column = name ? table.columns[indexOfName(names, name)] : undefined;
    // pandas gives this name to an index that it has read back.
    if (name && !column && !/^Unnamed: \d+$/.test(name)) {
      const shown = name.slice(0, 60);
      const isHeader = file.headings.some((each) => each.name && indexOfName(names, each.name) >= 0);
      const skip = `give the corpus ignoreColumns: [${JSON.stringify(shown)}]`;
      const guess = didYouMean(shown, names);
      const help = guess
        ? `${guess} If it is an extra column, ${skip}`
        : isHeader
          ? `it is an extra column, so delete it or ${skip}, or else rename it to one of ${list(names)}`
          : `the file needs a header that names its columns, from among ${list(names)}`;
      return file.refuse(line, `${table.name} has no column ${shown}`, help);
    }
    if (column && (columns.includes(column) || (file.matrix && column === source))) {
      return file.refuse(line, `${column.name} is given twice`, 'keep one of them');
    }
    columns.push(column?.generated ? undefined : column);
  }

  const scopes = query.scopes.flatMap(({ column }) =>
    column && !column.generated && !settled.has(column) ? column : [],
  );
  const missing = [...(file.matrix ? [] : [source]), ...scopes].find((column) => !columns.includes(column));
  if (!missing) return columns;
  const lack = `lacks ${missing.name}, which ${query.name} searches by`;
  return file.headings.length > 0
    ? file.refuse(undefined, `the header ${lack}`, 'export that column too')
    : file.refuse(
        undefined,
        `a file of vectors alone ${lack}`,
        'name a file with that column under metadata',
      );
}

/** Where a name stands among others: as it is, or else as people write headers. */
export function indexOfName(names: readonly (string | null)[], wanted: string): number {
  const exact = names.indexOf(wanted);
  return exact >= 0
    ? exact
    : names.findIndex((name) => name !== null && looseName(name) === looseName(wanted));
}

export function looseName(name: string): string {
  return name
    .normalize()
    .toLowerCase()
    .replace(/[\s_-]/g, '');
}
