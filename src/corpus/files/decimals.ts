// Numbers with a decimal point or a decimal comma, and with their thousands grouped or not.
import type { CellParser, Notation } from './notation.js';
import type { FileTable } from './table.js';

export const NUMBER_TYPE = /^(?:int\d|float\d|numeric)$/;

const WITH_POINT = /^([-+]?(?:[1-9]\d{0,2}(?:[,\s'’]\d{3})+|\d*))(?:\.(\d*))?(e[-+]?\d+)?$/i;
const WITH_COMMA = /^([-+]?(?:[1-9]\d{0,2}(?:[.\s'’]\d{3})+|\d*))(?:,(\d+))?(e[-+]?\d+)?$/i;
/** Postgres reads this as a fraction, and a German spreadsheet means thousands by it. */
const ONE_POINT = /^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$/;

export function decimalNotation({ delimiter, hints }: FileTable, type: string): Notation {
  const isInteger = type.startsWith('int');
  // Spreadsheets separate by semicolons where the comma is taken for decimals.
  // Between tabs, a whole number may be such a spreadsheet's too. In JSON, a point is always a decimal point.
  const mayGroupByPoint =
    delimiter === ';' ||
    (isInteger && delimiter === '\t') ||
    (delimiter !== undefined && hints.decimalSeparator === ',');
  const withComma = readingOf(WITH_COMMA, isInteger);
  return {
    key: 'decimalSeparator',
    readings: {
      '.': readingOf(WITH_POINT, isInteger),
      ',': (cell) => (mayGroupByPoint || !ONE_POINT.test(cell) ? withComma(cell) : undefined),
    },
    needsReading: (cell) => /,|\d[\s'’]\d|\.\d{3}\./.test(cell) || (mayGroupByPoint && ONE_POINT.test(cell)),
    plainForm: 'with a decimal point and no thousands separator, in a file with commas',
  };
}

function readingOf(pattern: RegExp, isInteger: boolean): CellParser {
  return (cell) => {
    const [, grouped, fraction = '', exponent = ''] = pattern.exec(cell.trim()) ?? [];
    if (grouped === undefined) return undefined;
    const whole = grouped.replace(/[^-+\d]/g, '');
    if (!isInteger) return `${whole}${fraction && '.'}${fraction}${exponent}`;
    // A spreadsheet may have rounded a longer integer that it holds as a float.
    const isExact = !exponent && (fraction === '' || (/^0+$/.test(fraction) && whole.length <= 15));
    return isExact ? whole : undefined;
  };
}
