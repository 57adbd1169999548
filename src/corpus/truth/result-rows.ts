// Tells the rows of a result apart by their values, for statements whose rows cannot be traced to one table's key.
import { createHash } from 'node:crypto';
import { parse as parseArray } from 'postgres-array';
import { unique } from '../../core/index.js';
import type { QueryReply, TextRow } from '../../postgres/index.js';
import { tryParseJson } from '../../sql/index.js';

export type ResultTable = Pick<QueryReply<TextRow>, 'columns' | 'rows'>;

/** One row, by column. A column whose name repeats has its occurrence after the name. */
type ResultRow = ReadonlyMap<string, string | null>;

/** How the rows of one exact result are read, so that other results of the statement can be read in the same way. */
export interface RowIdentity {
  /** Names each row. Equal rows are numbered, so that results compare as multisets. */
  readonly identify: (result: ResultTable) => string[];
  /** The scores of each row, or undefined if the result shows none. */
  readonly readScores: (result: ResultTable) => string[] | undefined;
}

/** What is known of a statement's result columns, by name. */
export interface ResultColumns {
  /** Those that one missed row changes for others, such as ranks and fused scores. */
  readonly ignored: readonly string[];
  /** Those that are the only trace of the rows that were found, such as a count of them. */
  readonly essential: readonly string[];
  /** Those that collect the rows, each with its separator if it is text. If nothing is known, any column of a lone row may. */
  readonly collections: ReadonlyMap<string, string | undefined> | undefined;
}

const FRACTION = /^(-?\d+(\.\d+(e[-+]?\d+)?|e-\d+)|NaN)$/;
const TIME_OR_INTERVAL = /^[\w +-]*\d:\d\d:\d\d[\d.:+-]*$/;
const RECORD_FIELD = /(?<=^\(|,)(?:"(?:[^"]|"")*"|[^,")]*)(?=,|\)$)/g;

/**
 * Chooses the columns that identify a row. One missed row changes the ranks, counts and fused scores of others, and the
 * clock changes ages, so such columns are left out where the rest are enough.
 */
export function learnIdentity(exact: ResultTable, known: ResultColumns): RowIdentity {
  const { ignored, essential } = known;
  const unpack = chooseUnpacking(exact, known);
  const rows = unpack(exact);
  const columns = unique(rows.flatMap((row) => [...row.keys()]));
  const matching = (pattern: RegExp) =>
    columns.filter((name) => rows.some((row) => pattern.test(row.get(name) ?? '')));
  const isPosition = (name: string) =>
    rows.length > 1 && rows.every((row, index) => row.get(name) === String(index + 1));
  const valuesIn = (names: readonly string[]) => (row: ResultRow) =>
    JSON.stringify(names.map((name) => row.get(name)));

  const scores = matching(FRACTION);
  const stable = columns.filter(
    (name) => !ignored.includes(name) && (columns.length === 1 || !isPosition(name)),
  );
  const narrowed = [[...scores, ...matching(TIME_OR_INTERVAL)], scores].map((left) =>
    stable.filter((name) => essential.includes(name) || !left.includes(name)),
  );
  const identifying =
    narrowed.find((names) => names.length > 0 && unique(rows.map(valuesIn(names))).length === rows.length) ??
    (stable.length > 0 ? stable : columns);
  return {
    identify: (result) => numberRepeats(unpack(result).map(valuesIn(identifying)).map(shorten)),
    readScores: (result) => (scores.length > 0 ? unpack(result).map(valuesIn(scores)) : undefined),
  };
}

/** Returns a function that gives one row for each item of a result's collections, or else for each of its rows. */
function chooseUnpacking(
  exact: ResultTable,
  { collections }: ResultColumns,
): (result: ResultTable) => ResultRow[] {
  const [first = new Map<string, string | null>(), second] = readRows(exact);
  const guessed = second
    ? []
    : [...first].flatMap(([name, cell]) => (readItems(cell).length > 0 ? name : []));
  const known = collections && [...collections.keys()];
  // A lone column that has been read as its fields may hold its collection in any of them.
  const packed = known?.every((name) => first.has(name)) ? known : guessed;
  if (packed.length === 0) return readRows;
  return (result) =>
    readRows(result).flatMap((row) => {
      const rest = [...row].filter(([name]) => !packed.includes(name));
      return packed.flatMap((name) =>
        readItems(row.get(name), collections?.get(name)).map((item) => {
          const fields = [...(readFields(item) ?? [['', item] as const])];
          return new Map([...rest, ...fields.map(([field, value]) => [`${name}.${field}`, value] as const)]);
        }),
      );
    });
}

/** A lone column that holds a JSON object or a record is read as its fields. */
function readRows({ columns, rows }: ResultTable): ResultRow[] {
  const names = numberRepeats(columns);
  return rows.map(
    (row) =>
      (names.length === 1 ? readFields(row[0]) : undefined) ??
      new Map(names.map((name, index) => [name, row[index] ?? null])),
  );
}

function readFields(cell: string | null | undefined): ResultRow | undefined {
  const json = tryParseJson(cell ?? undefined);
  if (isObject(json)) return new Map(Object.entries(json).map(([name, value]) => [name, toText(value)]));
  const fields = cell?.startsWith('(') ? cell.match(RECORD_FIELD) : null;
  return fields ? new Map(fields.map((value, index) => [String(index), value])) : undefined;
}

/** Reads the items of a JSON array, of an SQL array, or of text with a separator. */
function readItems(cell: string | null | undefined, separator?: string): string[] {
  if (!cell) return [];
  if (separator) return cell.split(separator);
  const json = tryParseJson(cell);
  if (json !== undefined) return Array.isArray(json) ? json.map(toText) : [];
  return /^\{.*\}$/s.test(cell) ? (parseArray(cell) as unknown[]).map(toText) : [];
}

function isObject(json: unknown): json is object {
  return typeof json === 'object' && json !== null && !Array.isArray(json);
}

function toText(value: unknown): string {
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** Makes names distinct, by putting a number after each that repeats. */
export function numberRepeats(names: readonly string[]): string[] {
  const seen = new Map<string, number>();
  return names.map((name) => {
    const before = seen.get(name) ?? 0;
    seen.set(name, before + 1);
    return before === 0 ? name : `${name} ${before}`;
  });
}

/** A row may hold pages of text, and the answers of all probes stay in memory. */
function shorten(text: string): string {
  return text.length > 40 ? createHash('sha1').update(text).digest('base64') : text;
}
