// Dates and numbers are written differently from country to country. This file decides which way a column uses, from
// all of its values.
import { at } from '../../core/index.js';
import type { FileHints } from '../../project/index.js';
import { excerpt } from '../vectors/space.js';
import type { FileTable } from './table.js';

/** Converts a value to the form that Postgres reads. Returns undefined if the value is not written this way. */
export type CellParser = (cell: string) => string | undefined;

/** The ways in which different countries write the values of one type. */
interface Notation {
  /** The corpus's config key that can name one of the parsers. */
  readonly key: Extract<keyof FileHints, 'dateOrder' | 'decimalSeparator'>;
  readonly parsers: Readonly<Record<string, CellParser>>;
  /** False for a value that Postgres can be given as it is, whatever the rest of its column holds. */
  readonly needsParser: (cell: string) => boolean;
  /** How to write values unambiguously, for an error's help. */
  readonly plainForm: string;
}

interface Example {
  readonly number: number;
  readonly cell: string;
}

const DATE_TYPE = /^(?:date|timestamp(?:tz)?|(?:date|ts|tstz)(?:multi)?range)(?:\[\])?$/;

const NUMBER_TYPE = /^(?:int\d|float\d|numeric)$/;

/**
 * Matches a date in figures: at the start of a value, perhaps after a time or a weekday, or at the start of an
 * element of an array or a range.
 */
const DATE =
  /(?<=^\s{0,99}(?:\d\d?:[\d:.]{2,12}(?: ?[ap]m)?,? )?(?:[a-z]{2,9},? )?|[{[(,"] ?)(\d\d?)([-/.] ?| )(\d\d?)\2(\d{4}|\d\d?)(?![\d:])/gi;

const DATE_NOTATION: Notation = {
  key: 'dateOrder',
  parsers: {
    dmy: dateParser((day, month, year) => isoDate(year, month, day)),
    mdy: dateParser((month, day, year) => isoDate(year, month, day)),
    ymd: dateParser((year, month, day) => isoDate(year, month, day)),
  },
  needsParser: (cell) => cell.search(DATE) >= 0,
  plainForm: 'as YYYY-MM-DD',
};

const WITH_POINT = /^([-+]?(?:[1-9]\d{0,2}(?:[,\s'’]\d{3})+|\d*))(?:\.(\d*))?(e[-+]?\d+)?$/i;

const WITH_COMMA = /^([-+]?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+|\d*))(?:,(\d+))?(e[-+]?\d+)?$/i;

/** Matches a number such as 1.234, which is a fraction to Postgres and a thousand or more to a German spreadsheet. */
const ONE_POINT = /^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$/;

/** Returns the notation of a type, if its values can be written in several ways. */
export function notationFor(file: FileTable, type: string): Notation | undefined {
  if (DATE_TYPE.test(type)) return DATE_NOTATION;
  return NUMBER_TYPE.test(type) ? decimalNotation(file, type) : undefined;
}

/**
 * Reads a whole column, and returns the parser that fits all of its values. A value that fits no parser is left for
 * Postgres to reject.
 *
 * @throws AdvisorError if no parser fits them all, or if several do and give different results.
 */
export async function chooseCellParser(
  file: FileTable,
  position: number,
  column: string,
  { key, parsers, plainForm }: Notation,
): Promise<CellParser> {
  const all = Object.entries(parsers).map(([name, parse]) => ({ name, parse }));
  const given = file.hints[key];
  let fitting = all.filter(({ name }) => name === (given ?? name));
  let decisive: Example | undefined;
  /** The first value for each pattern of agreement among the parsers. Only these need to be checked at the end. */
  const examples = new Map<string, Example>();

  for await (const { number, cells } of file.rows({ cells: [position], neverEmpty: [position] })) {
    const [cell] = cells;
    const values = cell ? all.map(({ parse }) => parse(cell)) : [];
    if (!cell || values.every((value) => value === undefined)) continue;
    const left = fitting.filter((parser) => values[all.indexOf(parser)] !== undefined);
    if (left.length === 0) {
      const other = decisive
        ? `is not written the same way as ${excerpt(decisive.cell)} above it`
        : `does not fit ${printSetting(key, given ?? '')}`;
      const help = `write the whole column ${plainForm}`;
      throw file.refuse(number, `${excerpt(cell)} in ${column} ${other}`, help);
    }
    if (left.length < fitting.length) {
      fitting = left;
      decisive = { number, cell };
    }
    const agreement = values.map((value) => values.indexOf(value)).join();
    if (!examples.has(agreement)) examples.set(agreement, { number, cell });
  }

  for (const { number, cell } of examples.values()) {
    const meanings = fitting.map(({ parse }) => excerpt(parse(cell) ?? ''));
    if (new Set(fitting.map(({ parse }) => parse(cell))).size === 1) continue;
    throw file.refuse(
      number,
      `${excerpt(cell)} in ${column} can mean ${meanings.join(' or ')}, and no other value of that column shows which`,
      `add ${fitting.map(({ name }) => printSetting(key, name)).join(' or ')} to this file's entry under corpora, or write the column ${plainForm}`,
    );
  }
  return at(fitting, 0).parse;
}

/** Prints a config key and its value as YAML. */
function printSetting(key: string, value: string): string {
  return `${key}: ${/^\w+$/.test(value) ? value : `'${value}'`}`;
}

function dateParser(toIso: (first: string, second: string, third: string) => string | undefined): CellParser {
  return (cell) => {
    const dates = Array.from(cell.matchAll(DATE), ([, first = '', , second = '', third = '']) =>
      toIso(first, second, third),
    );
    return dates.includes(undefined) ? undefined : cell.replace(DATE, () => dates.shift() ?? '');
  };
}

function isoDate(year: string, month: string, day: string): string | undefined {
  if (year.length === 1 || day.length > 2) return undefined;
  // As in Postgres, a year of two digits is between 1970 and 2069.
  const century = year.length === 4 ? '' : Number(year) < 70 ? '20' : '19';
  const iso = `${century}${year}-${month.padStart(2, '0')}-${day.padStart(2, '0')}`;
  const date = new Date(iso);
  return !Number.isNaN(date.getTime()) && date.toISOString().startsWith(iso) ? iso : undefined;
}

function decimalNotation({ delimiter, hints }: FileTable, type: string): Notation {
  const isInteger = type.startsWith('int');
  // A point may group thousands in a file with semicolons, which spreadsheets use where the comma marks decimals. It
  // may also do so in an integer between tabs, or if the config says so. In JSON it is always a decimal point.
  const mayGroupByPoint =
    delimiter === ';' ||
    (isInteger && delimiter === '\t') ||
    (delimiter !== undefined && hints.decimalSeparator === ',');
  const withComma = decimalParser(WITH_COMMA, isInteger);
  return {
    key: 'decimalSeparator',
    parsers: {
      '.': decimalParser(WITH_POINT, isInteger),
      ',': (cell) => (mayGroupByPoint || !ONE_POINT.test(cell) ? withComma(cell) : undefined),
    },
    needsParser: (cell) => /,|\d[\s'’]\d|\.\d{3}\./.test(cell) || (mayGroupByPoint && ONE_POINT.test(cell)),
    plainForm: 'with a decimal point and no thousands separator, in a file with commas',
  };
}

function decimalParser(pattern: RegExp, isInteger: boolean): CellParser {
  return (cell) => {
    const [, grouped, fraction = '', exponent = ''] = pattern.exec(cell.trim()) ?? [];
    if (grouped === undefined) return undefined;
    const whole = grouped.replace(/[^-+\d]/g, '');
    if (!isInteger) return `${whole}${fraction && '.'}${fraction}${exponent}`;
    // A spreadsheet holds numbers as floats, so it may have rounded an integer of more than 15 digits.
    const isExact = !exponent && (fraction === '' || (/^0+$/.test(fraction) && whole.length <= 15));
    return isExact ? whole : undefined;
  };
}
