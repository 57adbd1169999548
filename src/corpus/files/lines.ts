// A text file's lines, in any encoding that editors save and with any line end.
import { LIMITS, MEGABYTE, overLimit } from '../../core/index.js';
import { decodeText, encodingOf, type FileRef } from '../../project/index.js';
import { readChunks, readFirstBytes } from './bytes.js';
import { errorOnLine, type ReadDepth } from './table.js';

export interface TextLine {
  readonly number: number;
  readonly text: string;
  /** What ended it, which a quoted field keeps. */
  readonly end: string;
  readonly offset: number;
}

export const MAX_ROW_BYTES = LIMITS.rowSize.most * MEGABYTE;
/** How much of a file its `start` is. */
export const START_BYTES = 8 * MEGABYTE;

const [LF, CR] = [10, 13];
const BOM = Buffer.from('\uFEFF');

/** Each line is decoded by itself, so that a field which is kept holds on to no more than its own line. */
export async function* readLines(
  ref: FileRef,
  depth: ReadDepth = 'whole',
): AsyncGenerator<TextLine, undefined> {
  const isWide = encodingOf(await readFirstBytes(ref, 2)).startsWith('utf-16');
  let [number, offset] = [0, 0];
  const checkLength = ({ length }: Buffer) => {
    if (length <= MAX_ROW_BYTES) return;
    throw errorOnLine(ref, number + 1, ...overLimit('this line is longer than', LIMITS.rowSize));
  };
  const lineOf = (bytes: Buffer, end: string): TextLine => {
    checkLength(bytes);
    // Past the first line, U+FEFF is part of a value, and decode would drop it.
    const text = number > 0 && bytes.subarray(0, 3).equals(BOM) ? bytes.toString() : decodeText(bytes);
    number++;
    offset += isWide ? 2 * (text.length + end.length) : bytes.length + end.length;
    if (text.includes('\0')) {
      const help = 'remove it, since Postgres cannot store one, and save the file as UTF-8 text';
      throw errorOnLine(ref, number, 'this line holds a NUL character', help);
    }
    return { number, text, end, offset };
  };

  let rest: Buffer = Buffer.alloc(0);
  for await (const chunk of readUtf8Chunks(ref)) {
    const bytes = Buffer.concat([rest, chunk]);
    let from = 0;
    for (const [at, end] of endsIn(bytes)) {
      yield lineOf(bytes.subarray(from, at), end);
      if (depth === 'start' && offset > START_BYTES) return;
      from = at + end.length;
    }
    rest = bytes.subarray(from);
    checkLength(rest);
  }
  if (rest.length > 0) yield rest.at(-1) === CR ? lineOf(rest.subarray(0, -1), '\r') : lineOf(rest, '');
}

/** A CR in the last place is held back, since an LF may follow it. */
function* endsIn(bytes: Buffer): Generator<[number, string]> {
  let [lf, cr] = [bytes.indexOf(LF), bytes.indexOf(CR)];
  while (lf >= 0 || (cr >= 0 && cr < bytes.length - 1)) {
    const isCr = cr >= 0 && (lf < 0 || cr < lf);
    const [at, end] = isCr ? [cr, lf === cr + 1 ? '\r\n' : '\r'] : [lf, '\n'];
    yield [at, end];
    if (end !== '\r') lf = bytes.indexOf(LF, at + end.length);
    if (isCr) cr = bytes.indexOf(CR, at + end.length);
  }
}

/** A text file's bytes, with UTF-16 turned into UTF-8, so that ASCII characters can be found by their bytes. */
export async function* readUtf8Chunks(ref: FileRef): AsyncGenerator<Buffer> {
  const encoding = encodingOf(await readFirstBytes(ref, 2));
  if (!encoding.startsWith('utf-16')) return yield* readChunks(ref);
  const decoder = new TextDecoder(encoding);
  for await (const chunk of readChunks(ref)) yield Buffer.from(decoder.decode(chunk, { stream: true }));
  yield Buffer.from(decoder.decode());
}
