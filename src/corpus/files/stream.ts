// Streams a file, gzipped or not, as chunks of bytes or as lines of text.
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { constants, createGunzip, gunzipSync } from 'node:zlib';
import whatwg from 'whatwg-encoding';
import { LIMITS, MEGABYTE, messageOf, overLimit } from '../../core/index.js';
import {
  cannotRead,
  decodeText,
  errorIn,
  readFileSize,
  readRawStart,
  type FileRef,
} from '../../project/index.js';
import { errorOnLine, type ReadDepth } from './table.js';

export interface TextLine {
  readonly number: number;
  readonly text: string;
  /** The line ending, which a quoted CSV field keeps as part of its value. */
  readonly end: string;
  /** The number of unpacked bytes up to the end of the line. */
  readonly offset: number;
}

export const MAX_ROW_BYTES = LIMITS.rowSize.most * MEGABYTE;

/** How much of a file is read at the depth `start`. */
export const START_BYTES = 8 * MEGABYTE;

const CHUNK_BYTES = 2 ** 18;

/** This much of a gzipped file is unpacked to estimate its size. It cannot unpack to more than 64 MB. */
const GZIP_SAMPLE_BYTES = 2 ** 16;

const LF = 0x0a;
const CR = 0x0d;
const BOM = Buffer.from('\uFEFF');

/**
 * Reads a file's unpacked size. For a gzipped file it is estimated from the start, since gzip records the size only
 * modulo 4 GB.
 */
export async function readUnpackedSize(ref: FileRef): Promise<{ bytes: number; isExact: boolean }> {
  const size = await readFileSize(ref);
  const start = await readRawStart(ref, GZIP_SAMPLE_BYTES);
  if (!isGzip(start)) return { bytes: size, isExact: true };
  try {
    const { length } = gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH });
    return { bytes: length * (size / start.length), isExact: false };
  } catch (error) {
    return throwReadError(ref, error);
  }
}

/** Reads the first `length` unpacked bytes, or all of a shorter file. */
export async function readFirstBytes(ref: FileRef, length: number): Promise<Buffer> {
  let start = Buffer.alloc(0);
  for await (const chunk of readChunks(ref)) {
    start = Buffer.concat([start, chunk]);
    if (start.length >= length) break;
  }
  return start.subarray(0, length);
}

/** Reads pieces of one length, after skipping `skip` bytes. Only the last piece can be shorter. */
export async function* readFixedChunks(ref: FileRef, skip: number, length: number): AsyncGenerator<Buffer> {
  let rest = Buffer.alloc(0);
  let from = skip;
  for await (const chunk of readChunks(ref)) {
    const bytes = Buffer.concat([rest, chunk]);
    for (; from + length <= bytes.length; from += length) yield bytes.subarray(from, from + length);
    rest = bytes.subarray(from);
    from = Math.max(0, from - bytes.length);
  }
  if (rest.length > 0) yield rest;
}

/**
 * Reads the lines of a text file, with any line ending. Each line is decoded separately, so that a field which is
 * kept in memory retains only its own line.
 */
export async function* readLines(
  ref: FileRef,
  depth: ReadDepth = 'whole',
): AsyncGenerator<TextLine, undefined> {
  const isUtf16 = (await readUtf16Mark(ref)) !== null;
  let number = 0;
  let offset = 0;
  const checkLength = ({ length }: Buffer) => {
    if (length <= MAX_ROW_BYTES) return;
    throw errorOnLine(ref, number + 1, ...overLimit('this line is longer than', LIMITS.rowSize));
  };
  const decodeLine = (bytes: Buffer, end: string): TextLine => {
    checkLength(bytes);
    // After the first line, U+FEFF is part of a value, and must not be dropped as a byte order mark.
    const text = number > 0 && bytes.subarray(0, 3).equals(BOM) ? bytes.toString() : decodeText(bytes);
    number++;
    offset += isUtf16 ? 2 * (text.length + end.length) : bytes.length + end.length;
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
    for (const [at, end] of findLineEnds(bytes)) {
      yield decodeLine(bytes.subarray(from, at), end);
      if (depth === 'start' && offset > START_BYTES) return;
      from = at + end.length;
    }
    rest = bytes.subarray(from);
    checkLength(rest);
  }
  if (rest.length > 0) {
    yield rest.at(-1) === CR ? decodeLine(rest.subarray(0, -1), '\r') : decodeLine(rest, '');
  }
}

/** Reads a text file's bytes with UTF-16 converted to UTF-8, so that ASCII characters can be found by their bytes. */
export async function* readUtf8Chunks(ref: FileRef): AsyncGenerator<Buffer> {
  const encoding = await readUtf16Mark(ref);
  if (!encoding) return yield* readChunks(ref);
  const decoder = new TextDecoder(encoding);
  for await (const chunk of readChunks(ref)) yield Buffer.from(decoder.decode(chunk, { stream: true }));
  yield Buffer.from(decoder.decode());
}

/** Reads a file's bytes, and unpacks them if it is gzipped. */
async function* readChunks(ref: FileRef): AsyncGenerator<Buffer, undefined> {
  const isGzipped = isGzip(await readRawStart(ref, 2));
  const stored = createReadStream(ref.path, { highWaterMark: CHUNK_BYTES });
  // A failure anywhere in the pipeline also ends the loop below, with the same error.
  const chunks = isGzipped
    ? pipeline(stored, createGunzip({ chunkSize: CHUNK_BYTES }), () => undefined)
    : stored;
  try {
    yield* chunks as AsyncIterable<Buffer>;
  } catch (error) {
    throwReadError(ref, error);
  }
}

/** Finds the position and kind of each line ending. A final CR is held back, since the next chunk may start with LF. */
function* findLineEnds(bytes: Buffer): Generator<[number, string]> {
  let lf = bytes.indexOf(LF);
  let cr = bytes.indexOf(CR);
  while (lf >= 0 || (cr >= 0 && cr < bytes.length - 1)) {
    const isCr = cr >= 0 && (lf < 0 || cr < lf);
    const at = isCr ? cr : lf;
    const end = isCr ? (lf === cr + 1 ? '\r\n' : '\r') : '\n';
    yield [at, end];
    if (end !== '\r') lf = bytes.indexOf(LF, at + end.length);
    if (isCr) cr = bytes.indexOf(CR, at + end.length);
  }
}

/** Reads which UTF-16 encoding a file's byte order mark names, if any. UTF-8's mark does not fit in two bytes. */
async function readUtf16Mark(ref: FileRef): Promise<string | null> {
  return whatwg.getBOMEncoding(await readFirstBytes(ref, 2));
}

function isGzip(start: Buffer): boolean {
  return start[0] === 0x1f && start[1] === 0x8b;
}

function throwReadError(ref: FileRef, error: unknown): never {
  if (!(error as NodeJS.ErrnoException).code?.startsWith('Z_')) cannotRead(ref.file)(error);
  const cause = `this gzip file is damaged or cut short: ${messageOf(error)}`;
  throw errorIn(ref, cause, 'copy or compress it again');
}
