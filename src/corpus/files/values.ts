// Turns what a file holds into what its columns take.
import * as lossless from 'lossless-json';
import { arrayLiteral } from '../../query/session.js';
import type { Column } from '../../sandbox/catalog.js';
import { count } from '../../words.js';
import type { SeedRow } from '../load.js';
import { spaceOf, type Refuse } from '../space.js';
import type { FileTable, Selection } from './table.js';

/** No value of these is empty, so an export that quotes every field means NULL by "". */
const NEVER_EMPTY = /^(int\d|float\d|numeric|bool|uuid|date|timestamp(tz)?|jsonb?|.*\[\])$/;

/** The rows of a file, given the column for each of its headings. `source` takes the vector. */
export async function* seedRows(
  file: FileTable,
  columns: readonly (Column | undefined)[],
  source: Column,
): AsyncGenerator<SeedRow> {
  const given = givenOf(columns, source);
  const cells = given.map((column) => columns.indexOf(column));
  for await (const row of file.rows({ cells, vector: vectorAt(columns.indexOf(source), source) })) {
    const refuse: Refuse = (message, help) => file.refuse(row.number, message, help);
    yield { ...row, cells: row.cells.map((cell, index) => cellFor(given[index], cell, refuse)) };
  }
}

export function givenOf(columns: readonly (Column | undefined)[], source: Column): Column[] {
  return columns.filter((column): column is Column => column !== undefined && column !== source);
}

/** Reads vectors for a column. Where that has no width, the first vector sets it. */
export function vectorAt(position: number, column: Column, known = column.width): Selection['vector'] {
  const space = spaceOf(column.type);
  let width = known;
  return {
    position,
    parse(raw, refuse) {
      const point = typeof raw === 'string' ? space.parse(raw, refuse) : space.from(raw, refuse);
      width ??= point.length;
      if (point.length === width) return point;
      throw refuse(
        `this vector has ${count(point.length, 'dimension')}, and ${width} were expected`,
        `export vectors of the width of ${column.name}`,
      );
    },
  };
}

/** Respells what other programs write and Postgres would refuse, where it can mean only one thing. */
export function cellFor(column: Column | undefined, cell: string | null, refuse: Refuse): string | null {
  // An escape can spell one that the line itself does not hold.
  if (cell?.includes('\0')) {
    throw refuse('this row holds a NUL character', 'remove it: Postgres cannot store one');
  }
  if (cell === null || !column) return cell;
  if (cell === '') return NEVER_EMPTY.test(column.type) ? null : cell;
  // pandas turns a column of integers into floats once one is missing. A longer one may have been rounded.
  if (/^int\d$/.test(column.type)) return cell.replace(/^(-?\d{1,15})\.0+$/, '$1');
  if (!cell.startsWith('[') || !column.type.endsWith('[]')) return cell;
  try {
    return literalOf(lossless.parse(cell) as unknown[]);
  } catch {
    return cell;
  }
}

function literalOf(items: readonly unknown[]): string {
  if (items.every((item) => Array.isArray(item))) return `{${items.map(literalOf).join()}}`;
  return arrayLiteral(
    items.map((item) =>
      item === null || typeof item === 'string' ? item : (lossless.stringify(item) ?? null),
    ),
  );
}
