// Turns what a file holds into what its columns take.
import * as lossless from 'lossless-json';
import { at, count } from '../../core/index.js';
import { arrayLiteral } from '../../postgres/index.js';
import type { Column } from '../../sql/index.js';
import type { SeedRow } from '../load.js';
import { vectorSpaceFor, type RefuseSpace } from '../space.js';
import { DATE_NOTATION, DATE_TYPE } from './dates.js';
import { decimalNotation, NUMBER_TYPE } from './decimals.js';
import { chooseCellParser, type CellParser } from './notation.js';
import type { FileRow, FileSelection, FileTable } from './table.js';

/** What a file's field is read for. */
export type TargetColumn = Pick<Column, 'name' | 'type' | 'labels'>;

/** No value of these is empty, so an export that quotes every field means NULL by "". */
const NEVER_EMPTY =
  /^(int\d|float\d|numeric|money|bool|uuid|date|time(stamp)?(tz)?|interval|inet|cidr|jsonb?|\w+range|.*\[\])$/;

/** Choosing one reads the whole file, so it is done once for each column, and only when a value needs it. */
const readings = new WeakMap<FileTable, Map<number, Promise<CellParser>>>();

/** The rows of a file, given the column for each of its headings. `source` takes the vector. */
export function readSeedRows(
  file: FileTable,
  columns: readonly (Column | undefined)[],
  source: Column,
): AsyncIterable<SeedRow> {
  const given = givenColumns(columns, source);
  const selection = {
    cells: given.map((column) => columns.indexOf(column)),
    vector: selectVector(columns.indexOf(source), source),
    // Where the table can hold a row of NULLs, an export can have one.
    keepsEmptyRows: [source, ...given].every(({ notNull }) => !notNull),
  };
  return readTypedRows(file, selection, given);
}

/** A file's rows, with each selected cell written as Postgres reads it for its target. */
export async function* readTypedRows(
  file: FileTable,
  selection: FileSelection,
  targets: readonly TargetColumn[],
): AsyncGenerator<FileRow> {
  const neverEmpty = selection.cells.filter((_, index) => isNeverEmpty(at(targets, index)));
  const notations = targets.map(({ type }) =>
    DATE_TYPE.test(type) ? DATE_NOTATION : NUMBER_TYPE.test(type) ? decimalNotation(file, type) : undefined,
  );
  const chosen = readings.get(file) ?? new Map<number, Promise<CellParser>>();
  readings.set(file, chosen);

  for await (const row of file.rows({ ...selection, neverEmpty })) {
    const refuse: RefuseSpace = (message, help) => file.refuse(row.number, message, help);
    const cells = [];
    for (const [index, cell] of row.cells.entries()) {
      const [target, position, notation] = [at(targets, index), at(selection.cells, index), notations[index]];
      if (cell && notation?.needsReading(cell)) {
        const reading = chosen.get(position) ?? chooseCellParser(file, position, target.name, notation);
        chosen.set(position, reading);
        cells.push(cellFor(target, (await reading)(cell) ?? cell, refuse));
      } else cells.push(cellFor(target, cell, refuse));
    }
    yield { ...row, cells };
  }
}

export function givenColumns(columns: readonly (Column | undefined)[], source: Column): Column[] {
  return columns.filter((column): column is Column => column !== undefined && column !== source);
}

/** Reads vectors for a column. Where that has no width, the first vector sets it. */
export function selectVector(
  position: number,
  column: Column,
  known = column.width,
): FileSelection['vector'] {
  const space = vectorSpaceFor(column.type);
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
function cellFor(column: TargetColumn, cell: string | null, refuse: RefuseSpace): string | null {
  // An escape can spell one that the line itself does not hold.
  if (cell?.includes('\0')) {
    throw refuse('this row holds a NUL character', 'remove it: Postgres cannot store one');
  }
  if (cell === null || (isNeverEmpty(column) && cell.trim() === '')) return null;
  if (column.type === 'uuid') return cell.trim();
  // pandas turns a column of integers into floats once one is missing. A longer one may have been rounded.
  if (/^int\d$/.test(column.type)) return cell.trim().replace(/^(-?\d{1,15})\.0+$/, '$1');
  if (!cell.trimStart().startsWith('[') || !column.type.endsWith('[]')) return cell;
  try {
    return literalOf(lossless.parse(cell) as unknown[]);
  } catch {
    return cell;
  }
}

function isNeverEmpty({ type, labels }: TargetColumn): boolean {
  return NEVER_EMPTY.test(type) || (labels?.every((label) => label.trim()) ?? false);
}

function literalOf(items: readonly unknown[]): string {
  if (items.every((item) => Array.isArray(item))) return `{${items.map(literalOf).join()}}`;
  return arrayLiteral(
    items.map((item) =>
      item === null || typeof item === 'string' ? item : (lossless.stringify(item) ?? null),
    ),
  );
}
