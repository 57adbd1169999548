// Reads JSON Lines, or one JSON array of objects, as a `FileTable`. Its headings are all the keys that its objects
// have.
import * as lossless from 'lossless-json';
import {
  at,
  formatInteger,
  isDeeperThan,
  LIMITS,
  messageOf,
  overLimit,
  type AdvisorError,
} from '../../core/index.js';
import { decodeText, type FileRef } from '../../project/index.js';
import type { Refuse } from '../vectors/space.js';
import { MAX_ROW_BYTES, readLines, readUtf8Chunks, START_BYTES, type TextLine } from './stream.js';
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
  /** What messages call the text of one object. */
  readonly noun: string;
  readonly help: string;
  readonly readTexts: (depth: ReadDepth) => AsyncIterable<Omit<TextLine, 'end'>>;
  readonly refuse: (number: number, message: string, help: string) => AdvisorError;
}

const EXAMPLE = '{"tenant": "a", "embedding": [0.1, 0.2]}';

export async function openJson(
  ref: FileRef,
  isArray: boolean,
  depth: ReadDepth,
  hints: ReadOptions,
): Promise<FileTable> {
  const container = isArray ? arrayContainer(ref) : linesContainer(ref);
  const firstRows = new Map<string, number>();
  for await (const { number, members, refuse } of readObjects(container, depth)) {
    for (const key of members.keys()) if (!firstRows.has(key)) firstRows.set(key, number);
    if (firstRows.size > LIMITS.keys.most) {
      throw refuse(...overLimit('the objects have more than', LIMITS.keys));
    }
  }
  const headings = [...firstRows].map(([name, line]) => ({ name, line }));
  const [first] = headings;
  if (!first) throw errorOnLine(ref, 1, 'the file is empty', container.help);
  return {
    file: ref.file,
    headings,
    hints,
    rows: (selection) => readRows(container, [...firstRows.keys()], selection),
    refuse: (number, message, help) => container.refuse(number ?? first.line, message, help),
  };
}

function linesContainer(ref: FileRef): Container {
  return {
    noun: 'line',
    help: `write one JSON object on each line, as in ${EXAMPLE}`,
    readTexts: (depth) => readLines(ref, depth),
    refuse: (number, message, help) => errorOnLine(ref, number, message, help),
  };
}

/** A whole array may be on one line, so its rows are numbered by their position in the array. */
function arrayContainer(ref: FileRef): Container {
  /** The line that each element starts on, as far as the array has been read. */
  const lines: number[] = [];
  return {
    noun: 'element',
    help: `write each row as an object, as in [${EXAMPLE}]`,
    readTexts: (depth) => readElements(ref, depth, lines),
    refuse: (number, message, help) =>
      errorOnLine(ref, lines[number - 1] ?? 1, `element ${formatInteger(number)}: ${message}`, help),
  };
}

async function* readRows(
  container: Container,
  keys: string[],
  { cells, vector }: FileSelection,
): AsyncGenerator<FileRow> {
  const wanted = cells.map((position) => at(keys, position));
  const { help } = container;
  for await (const { number, offset, text, members, refuse } of readObjects(container, 'whole')) {
    const value = vector && members.get(at(keys, vector.position));
    const raw = isNumbers(value) ? value : orRefuse(() => jsonValueText(value), refuse, help);
    yield {
      number,
      offset,
      vector: vector && raw ? vector.parse(raw, refuse) : null,
      cells: orRefuse(() => exactCells(text, members, wanted), refuse, help),
    };
  }
}

async function* readObjects(container: Container, depth: ReadDepth) {
  const { noun, help } = container;
  for await (const { number, offset, text: padded } of container.readTexts(depth)) {
    const text = padded.trim();
    if (text === '') continue;
    const refuse: Refuse = (message, fix) => container.refuse(number, message, fix);
    if (!text.startsWith('{')) throw refuse(`this ${noun} is not a JSON object`, help);
    const object = orRefuse((): unknown => JSON.parse(text), refuse, help);
    if (isDeeperThan(LIMITS.rowDepth.most, object)) {
      throw refuse(...overLimit(`this ${noun} is nested deeper than`, LIMITS.rowDepth));
    }
    yield { number, offset, text, refuse, members: toMembers(object) };
  }
}

/**
 * Returns an object's values as text. The parser that keeps every digit is several times slower than `JSON.parse`,
 * so it is used only if a number may have been rounded.
 */
function exactCells(text: string, members: Members, keys: readonly string[]): (string | null)[] {
  const exact = keys.some((key) => mayBeRounded(members.get(key)))
    ? toMembers(lossless.parse(text, null, { onDuplicateKey: ({ newValue }) => newValue }))
    : members;
  return keys.map((key) => jsonValueText(exact.get(key)));
}

function mayBeRounded(value: unknown): boolean {
  if (typeof value === 'number') return !Number.isSafeInteger(value);
  return typeof value === 'object' && value !== null && Object.values(value).some(mayBeRounded);
}

/** Returns a JSON value as the text of a cell. A string loses its quotes. */
export function jsonValueText(value: unknown): string | null {
  if (value === null || value === undefined) return null;
  return typeof value === 'string' ? value : (lossless.stringify(value) ?? null);
}

function toMembers(object: unknown): Members {
  return new Map(Object.entries(object as object));
}

function isNumbers(value: unknown): value is number[] {
  return Array.isArray(value) && value.every((item) => typeof item === 'number');
}

function orRefuse<T>(work: () => T, refuse: Refuse, usualHelp: string): T {
  try {
    return work();
  } catch (error) {
    const cause = messageOf(error).slice(0, 120);
    // Python's json module writes NaN and Infinity, although JSON does not allow them.
    const help = /NaN|Infinity/.test(cause)
      ? 'JSON has no NaN or Infinity: correct it, or leave the row out'
      : usualHelp;
    throw refuse(`this is not valid JSON: ${cause}`, help);
  }
}

const ARRAY_HELP = `write one array of objects, as in [${EXAMPLE}]`;
const LF = 0x0a;
const SPACE = 0x20;
const QUOTE = 0x22;
const COMMA = 0x2c;
const BACKSLASH = 0x5c;
const OPEN_ARRAY = 0x5b;
const CLOSE_ARRAY = 0x5d;
const OPEN_OBJECT = 0x7b;
const CLOSE_OBJECT = 0x7d;

/**
 * Splits a JSON array into the text of its elements, so that a file of any size can be streamed. It tracks only
 * strings and brackets. Each element is validated later, when it is parsed. Its first line is noted in `lines`.
 */
async function* readElements(ref: FileRef, depth: ReadDepth, lines: number[]) {
  const scanner = new ArrayScanner(ref);
  let number = 0;
  for await (const chunk of readUtf8Chunks(ref)) {
    for (const { line, offset, text } of scanner.elementsIn(chunk)) {
      lines[number++] = line;
      yield { number, offset, text };
      if (depth === 'start' && offset > START_BYTES) return;
    }
  }
  scanner.checkIsClosed();
}

class ArrayScanner {
  private state: 'before' | 'inside' | 'after' = 'before';
  /** The number of brackets that are open within the current element. */
  private open = 0;
  private isInString = false;
  private isEscaped = false;
  private line = 1;
  /** The number of bytes in earlier chunks. */
  private offset = 0;
  private element: { line: number; bytes: number; pieces: Buffer[] } | undefined;

  constructor(private readonly ref: FileRef) {}

  *elementsIn(chunk: Buffer) {
    let from = 0;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index] ?? 0;
      if (byte === LF) this.line++;
      if (this.isInString) {
        this.isInString = this.isEscaped || byte !== QUOTE;
        this.isEscaped = !this.isEscaped && byte === BACKSLASH;
      } else if (this.state !== 'inside') {
        if (this.state === 'after' && byte > SPACE) {
          throw this.error('this is not valid JSON: text follows the end of the array');
        }
        if (byte === OPEN_ARRAY) this.state = 'inside';
      } else if (this.open === 0 && (byte === COMMA || byte === CLOSE_ARRAY)) {
        if (byte === CLOSE_ARRAY) this.state = 'after';
        if (!this.element) continue;
        this.append(chunk.subarray(from, index));
        const { line, pieces } = this.element;
        this.element = undefined;
        yield { line, offset: this.offset + index, text: decodeText(Buffer.concat(pieces)) };
      } else if (byte > SPACE) {
        if (!this.element) {
          this.element = { line: this.line, bytes: 0, pieces: [] };
          from = index;
        }
        if (byte === QUOTE) this.isInString = true;
        else if (byte === OPEN_ARRAY || byte === OPEN_OBJECT) this.open++;
        else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) this.open--;
      }
    }
    this.append(chunk.subarray(from));
    this.offset += chunk.length;
  }

  checkIsClosed(): void {
    if (this.state === 'after') return;
    throw this.error('this is not valid JSON: the array is never closed, so the file may be cut short');
  }

  private append(piece: Buffer): void {
    const { element } = this;
    if (!element) return;
    element.pieces.push(piece);
    element.bytes += piece.length;
    if (element.bytes <= MAX_ROW_BYTES) return;
    throw this.error(overLimit('this object is longer than', LIMITS.rowSize)[0]);
  }

  private error(message: string): Error {
    return errorOnLine(this.ref, this.element?.line ?? this.line, message, ARRAY_HELP);
  }
}
