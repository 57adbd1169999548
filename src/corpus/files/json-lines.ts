// JSON Lines as a table, whose headings are all the keys that its lines have.
import * as lossless from 'lossless-json';
import { at } from '../../collections.js';
import { messageOf } from '../../errors.js';
import { isDeeperThan, LIMITS, past } from '../../limits.js';
import type { FileRef } from '../../project/text-file.js';
import type { Refuse } from '../space.js';
import { linesOf } from './lines.js';
import { errorOn, type Depth, type FileRow, type FileTable, type Selection } from './table.js';

type Members = ReadonlyMap<string, unknown>;

const HELP = 'write one JSON object on each line, as in {"tenant": "a", "embedding": [0.1, 0.2]}';

export async function openJsonLines(ref: FileRef, depth: Depth): Promise<FileTable> {
  const firstLines = new Map<string, number>();
  for await (const { number, members, refuse } of objectsOf(ref, depth)) {
    for (const key of members.keys()) if (!firstLines.has(key)) firstLines.set(key, number);
    if (firstLines.size > LIMITS.keys.most) throw refuse(...past('the lines have more than', LIMITS.keys));
  }
  const headings = [...firstLines].map(([name, line]) => ({ name, line }));
  const [first] = headings;
  if (!first) throw errorOn(ref, 1, 'the file is empty', HELP);
  return {
    file: ref.file,
    headings,
    caveats: [],
    rows: (selection) => rowsOf(ref, [...firstLines.keys()], selection),
    refuse: (number, message, help) => errorOn(ref, number ?? first.line, message, help),
  };
}

async function* rowsOf(ref: FileRef, keys: string[], { cells, vector }: Selection): AsyncGenerator<FileRow> {
  const wanted = cells.map((position) => at(keys, position));
  for await (const { number, offset, text, members, refuse } of objectsOf(ref, 'whole')) {
    const value = vector && members.get(at(keys, vector.position));
    const raw = isNumbers(value) ? value : orRefuse(() => textOf(value), refuse);
    yield {
      number,
      offset,
      vector: vector && raw ? vector.parse(raw, refuse) : null,
      cells: orRefuse(() => cellsOf(text, members, wanted), refuse),
    };
  }
}

async function* objectsOf(ref: FileRef, depth: Depth) {
  for await (const line of linesOf(ref, depth)) {
    const { number, offset } = line;
    const text = line.text.trim();
    if (text === '') continue;
    const refuse = (message: string, help: string) => errorOn(ref, number, message, help);
    if (!text.startsWith('{')) throw refuse('this line is not a JSON object', HELP);
    const object = orRefuse((): unknown => JSON.parse(text), refuse);
    if (isDeeperThan(LIMITS.rowDepth.most, object)) {
      throw refuse(...past('this line is nested deeper than', LIMITS.rowDepth));
    }
    yield { number, offset, text, refuse, members: membersOf(object) };
  }
}

/** The parser that keeps every digit is several times slower, so only a line that needs it gets it. */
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

function orRefuse<T>(work: () => T, refuse: Refuse): T {
  try {
    return work();
  } catch (error) {
    const cause = messageOf(error).slice(0, 120);
    // Python's json module writes these.
    const help = /NaN|Infinity/.test(cause)
      ? 'JSON has no NaN or Infinity: correct it, or leave the row out'
      : HELP;
    throw refuse(`this is not valid JSON: ${cause}`, help);
  }
}
