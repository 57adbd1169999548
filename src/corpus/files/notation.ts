// Decides how a column's dates or numbers are written, from all of its values.
import { at } from '../../core/index.js';
import type { FileHints } from '../../project/index.js';
import { excerpt } from './numbers.js';
import type { FileTable } from './table.js';

/** Gives a value as Postgres writes it, or undefined if it cannot be read this way. */
export type CellParser = (cell: string) => string | undefined;

/** The ways in which different countries write the values of one type. */
export interface Notation {
  /** The key of the corpus that names one of the readings. */
  readonly key: Extract<keyof FileHints, 'dateOrder' | 'decimalSeparator'>;
  readonly readings: Readonly<Record<string, CellParser>>;
  /** False for a value that Postgres can be given as it is, whatever the rest of its column holds. */
  readonly needsReading: (cell: string) => boolean;
  /** How to write values so that they leave no doubt. */
  readonly plainForm: string;
}

interface Example {
  readonly number: number;
  readonly cell: string;
}

/**
 * The one reading that fits every value of a column. A value that fits none is left for Postgres to refuse.
 *
 * @throws AdvisorError if none fits them all, or if several do and give different values.
 */
export async function chooseCellParser(
  file: FileTable,
  position: number,
  column: string,
  { key, readings, plainForm }: Notation,
): Promise<CellParser> {
  const all = Object.entries(readings).map(([name, read]) => ({ name, read }));
  const given = file.hints[key];
  let fitting = all.filter(({ name }) => name === (given ?? name));
  let decisive: Example | undefined;
  /** The first value for each way in which the readings can agree and differ. */
  const examples = new Map<string, Example>();

  for await (const { number, cells } of file.rows({ cells: [position], neverEmpty: [position] })) {
    const [cell] = cells;
    const values = cell ? all.map(({ read }) => read(cell)) : [];
    if (!cell || values.every((value) => value === undefined)) continue;
    const left = fitting.filter((reading) => values[all.indexOf(reading)] !== undefined);
    if (left.length === 0) {
      const other = decisive
        ? `is not written the same way as ${excerpt(decisive.cell)} above it`
        : `does not fit ${setting(key, given ?? '')}`;
      throw file.refuse(
        number,
        `${excerpt(cell)} in ${column} ${other}`,
        `write the whole column ${plainForm}`,
      );
    }
    if (left.length < fitting.length) [fitting, decisive] = [left, { number, cell }];
    const agreement = values.map((value) => values.indexOf(value)).join();
    if (!examples.has(agreement)) examples.set(agreement, { number, cell });
  }

  for (const { number, cell } of examples.values()) {
    const meanings = fitting.map(({ read }) => excerpt(read(cell) ?? ''));
    if (new Set(fitting.map(({ read }) => read(cell))).size === 1) continue;
    throw file.refuse(
      number,
      `${excerpt(cell)} in ${column} can mean ${meanings.join(' or ')}, and no other value of that column shows which`,
      `give the corpus ${fitting.map(({ name }) => setting(key, name)).join(' or ')}, or write the column ${plainForm}`,
    );
  }
  return at(fitting, 0).read;
}

/** As it is written in YAML. */
function setting(key: string, value: string): string {
  return `${key}: ${/^\w+$/.test(value) ? value : `'${value}'`}`;
}
