// Converts the cells of a file to the text that Postgres expects for their columns.
import * as lossless from 'lossless-json';
import { at, attempt, count } from '../../core/index.js';
import { arrayLiteral } from '../../postgres/index.js';
import type { Column } from '../../sql/index.js';
import { vectorSpaceFor, type Refuse } from '../vectors/space.js';
import { jsonValueText } from './json.js';
import { chooseCellParser, notationFor, type CellParser } from './notation.js';
import type { FileRow, FileSelection, FileTable } from './table.js';

/** The column that a field is read for. */
export type TargetColumn = Pick<Column, 'name' | 'type' | 'labels'>;

/** These types have no empty value, so for them "" means NULL, as in an export that quotes every field. */
const NEVER_EMPTY =
  /^(int\d|float\d|numeric|money|bool|uuid|date|time(stamp)?(tz)?|interval|inet|cidr|jsonb?|\w+range|.*\[\])$/;

/** The parser of each column. Choosing one reads the whole file, so it is done once, and only when a value needs it. */
const parsers = new WeakMap<FileTable, Map<number, Promise<CellParser>>>();

/** Reads a file's rows, and converts each selected cell for its target column. */
export async function* readTypedRows(
  file: FileTable,
  selection: FileSelection,
  targets: readonly TargetColumn[],
): AsyncGenerator<FileRow> {
  const neverEmpty = selection.cells.filter((_, index) => isNeverEmpty(at(targets, index)));
  const notations = targets.map(({ type }) => notationFor(file, type));
  const chosen = parsers.get(file) ?? new Map<number, Promise<CellParser>>();
  parsers.set(file, chosen);

  for await (const row of file.rows({ ...selection, neverEmpty })) {
    const refuse: Refuse = (message, help) => file.refuse(row.number, message, help);
    const cells = [];
    for (const [index, cell] of row.cells.entries()) {
      const target = at(targets, index);
      const notation = notations[index];
      let value = cell;
      if (cell && notation?.needsParser(cell)) {
        const position = at(selection.cells, index);
        const parser = chosen.get(position) ?? chooseCellParser(file, position, target.name, notation);
        chosen.set(position, parser);
        value = (await parser)(cell) ?? cell;
      }
      cells.push(normaliseCell(target, value, refuse));
    }
    yield { ...row, cells };
  }
}

/** Selects a field as the vector for a column. If the column has no width, the first vector sets it. */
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

/** Rewrites a cell that other programs write and Postgres would reject, if it can mean only one thing. */
function normaliseCell(column: TargetColumn, cell: string | null, refuse: Refuse): string | null {
  // Lines are checked for NUL as they are read, but an escape sequence can still produce one.
  if (cell?.includes('\0')) {
    throw refuse('this row holds a NUL character', 'remove it: Postgres cannot store one');
  }
  if (cell === null || (isNeverEmpty(column) && cell.trim() === '')) return null;
  if (column.type === 'uuid') return cell.trim();
  // pandas writes integers as floats if one is missing. A number of over 15 digits may have been rounded, and is left
  // to fail.
  if (/^int\d$/.test(column.type)) return cell.trim().replace(/^(-?\d{1,15})\.0+$/, '$1');
  if (!cell.trimStart().startsWith('[') || !column.type.endsWith('[]')) return cell;
  return attempt(() => toArrayLiteral(lossless.parse(cell) as unknown[])) ?? cell;
}

function isNeverEmpty({ type, labels }: TargetColumn): boolean {
  return NEVER_EMPTY.test(type) || (labels?.every((label) => label.trim()) ?? false);
}

function toArrayLiteral(items: readonly unknown[]): string {
  if (items.every((item) => Array.isArray(item))) return `{${items.map(toArrayLiteral).join()}}`;
  return arrayLiteral(items.map(jsonValueText));
}
