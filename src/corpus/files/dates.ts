// Dates in figures, whose order differs from country to country.
import type { CellParser, Notation } from './notation.js';

export const DATE_TYPE = /^(?:date|timestamp(?:tz)?|(?:date|ts|tstz)(?:multi)?range)(?:\[\])?$/;

/** At the start of a value, perhaps after a time or a weekday, or of an element of an array or a range. */
const DATE =
  /(?<=^\s{0,99}(?:\d\d?:[\d:.]{2,12}(?: ?[ap]m)?,? )?(?:[a-z]{2,9},? )?|[{[(,"] ?)(\d\d?)([-/.] ?| )(\d\d?)\2(\d{4}|\d\d?)(?![\d:])/gi;

export const DATE_NOTATION: Notation = {
  key: 'dateOrder',
  readings: {
    dmy: inOrder((day, month, year) => isoDate(year, month, day)),
    mdy: inOrder((month, day, year) => isoDate(year, month, day)),
    ymd: inOrder((year, month, day) => isoDate(year, month, day)),
  },
  needsReading: (cell) => cell.search(DATE) >= 0,
  plainForm: 'as YYYY-MM-DD',
};

function inOrder(toIso: (first: string, second: string, third: string) => string | undefined): CellParser {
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
