// JSON Lines, or one JSON array of objects, as a table whose headings are all the keys that its objects have.
import * as lossless from 'lossless-json';
import { at, formatInteger, isDeeperThan, LIMITS, messageOf, overLimit } from '../../core/index.js';
import type { FileRef } from '../../project/index.js';
import type { RefuseSpace } from '../space.js';
import { elementsOf } from './json-array.js';
import { readLines } from './lines.js';
import {
  errorOnLine,
  type FileRow,
  type FileSelection,
  type FileTable,
  type ReadDepth,
  type ReadOptions,
} from './table.js';

type Members = ReadonlyMap<string, unknown>;

/** How a file holds its objects. */
interface Container {
  /** What messages call the text of one. */
  readonly noun: string;
  readonly help: string;
  readonly texts: (depth: ReadDepth) => AsyncIterable<{ number: number; offset: number; text: string }>;
  readonly refuse: (number: number, message: string, help: string) => ReturnType<typeof errorOnLine>;
}

const EXAMPLE = '{"tenant": "a", "embedding": [0.1, 0.2]}';

export async function openJson(
  ref: FileRef,
  isArray: boolean,
  depth: ReadDepth,
  hints: ReadOptions,
): Promise<FileTable> {
  const container = isArray ? arrayIn(ref) : linesIn(ref);
  const firstRows = new Map<string, number>();
  for await (const { number, members, refuse } of objectsOf(container, depth)) {
    for (const key of members.keys()) if (!firstRows.has(key)) firstRows.set(key, number);
    if (firstRows.size > LIMITS.keys.most)
      throw refuse(...overLimit('the objects have more than', LIMITS.keys));
  }
  const headings = [...firstRows].map(([name, line]) => ({ name, line }));
  const [first] = headings;
  if (!first) throw errorOnLine(ref, 1, 'the file is empty', container.help);
  return {
    file: ref.file,
    headings,
    hints,
    rows: (selection) => rowsOf(container, [...firstRows.keys()], selection),
    refuse: (number, message, help) => container.refuse(number ?? first.line, message, help),
  };
}

function linesIn(ref: FileRef): Container {
  return {
    noun: 'line',
    help: `write one JSON object on each line, as in ${EXAMPLE}`,
    texts: (depth) => readLines(ref, depth),
    refuse: (number, message, help) => errorOnLine(ref, number, message, help),
  };
}

/** A whole array may stand on one line, so its rows are numbered by their place in it. */
function arrayIn(ref: FileRef): Container {
  const lines: number[] = [];
  return {
    noun: 'element',
    help: `write each row as an object, as in [${EXAMPLE}]`,
    async *texts(depth) {
      let number = 0;
      for await (const { line, offset, text } of elementsOf(ref, depth)) {
        lines[number++] = line;
        yield { number, offset, text };
      }
    },
    refuse: (number, message, help) =>
      errorOnLine(ref, lines[number - 1] ?? 1, `element ${formatInteger(number)}: ${message}`, help),
  };
}

async function* rowsOf(
  container: Container,
  keys: string[],
  { cells, vector }: FileSelection,
): AsyncGenerator<FileRow> {
  const wanted = cells.map((position) => at(keys, position));
  const { help } = container;
  for await (const { number, offset, text, members, refuse } of objectsOf(container, 'whole')) {
    const value = vector && members.get(at(keys, vector.position));
    const raw = isNumbers(value) ? value : orRefuse(() => textOf(value), refuse, help);
    yield {
      number,
      offset,
      vector: vector && raw ? vector.parse(raw, refuse) : null,
      cells: orRefuse(() => cellsOf(text, members, wanted), refuse, help),
    };
  }
}

async function* objectsOf(container: Container, depth: ReadDepth) {
  const { noun, help } = container;
  for await (const { number, offset, text: padded } of container.texts(depth)) {
    const text = padded.trim();
    if (text === '') continue;
    const refuse: RefuseSpace = (message, fix) => container.refuse(number, message, fix);
    if (!text.startsWith('{')) throw refuse(`this ${noun} is not a JSON object`, help);
    const object = orRefuse((): unknown => JSON.parse(text), refuse, help);
    if (isDeeperThan(LIMITS.rowDepth.most, object)) {
      throw refuse(...overLimit(`this ${noun} is nested deeper than`, LIMITS.rowDepth));
    }
    yield { number, offset, text, refuse, members: membersOf(object) };
  }
}

/** The parser that keeps every digit is several times slower, so only an object that needs it gets it. */
function cellsOf(text: string, members: Members, keys: readonly string[]): (string | null)[] {
  const exact = keys.some((key) => mayBeRounded(members.get(key)))
    ? membersOf(lossless.parse(text, null, { onDuplicateKey: ({ newValue }) => newValue }))
    : members;
  return keys.map((key) => textOf(exact.get(key)));
}

function mayBeRounded(value: unknown): boolean {
  if (typeof value === 'number') return !Number.isSafeInteger(value);
  return typeof value === 'object' && value !== null && Object.values(value).some(mayBeRounded);
}

function textOf(value: unknown): string | null {
  if (value === null || value === undefined) return null;
  return typeof value === 'string' ? value : (lossless.stringify(value) ?? null);
}

function membersOf(object: unknown): Members {
  return new Map(Object.entries(object as object));
}

function isNumbers(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((item) => typeof item === 'number');
}

function orRefuse<T>(work: () => T, refuse: RefuseSpace, usualHelp: string): T {
  try {
    return work();
  } catch (error) {
    const cause = messageOf(error).slice(0, 120);
    // Python's json module writes these.
    const help = /NaN|Infinity/.test(cause)
      ? 'JSON has no NaN or Infinity: correct it, or leave the row out'
      : usualHelp;
    throw refuse(`this is not valid JSON: ${cause}`, help);
  }
}
