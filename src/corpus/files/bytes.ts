// A file's bytes, with any gzip undone.
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { constants, createGunzip, gunzipSync } from 'node:zlib';
import { messageOf } from '../../core/index.js';
import { cannotRead, errorIn, readFileSize, type FileRef } from '../../project/index.js';

const CHUNK_BYTES = 2 ** 18;
/** Inflates to 64 MB at the very most. */
const GZIP_SAMPLE_BYTES = 2 ** 16;

export async function* readChunks(ref: FileRef): AsyncGenerator<Buffer, undefined> {
  const isPacked = isGzip(await storedStart(ref, 2));
  const stored = createReadStream(ref.path, { highWaterMark: CHUNK_BYTES });
  // A failure anywhere in the pipeline also ends the loop below, with the same error.
  const chunks = isPacked
    ? pipeline(stored, createGunzip({ chunkSize: CHUNK_BYTES }), () => undefined)
    : stored;
  try {
    yield* chunks as AsyncIterable<Buffer>;
  } catch (error) {
    fail(ref, error);
  }
}

/** Exact, unless the file is gzipped: gzip records its size only modulo 4 GB, so its start is scaled up. */
export async function readUnpackedSize(ref: FileRef): Promise<{ bytes: number; isExact: boolean }> {
  const size = await readFileSize(ref);
  const start = await storedStart(ref, GZIP_SAMPLE_BYTES);
  if (!isGzip(start)) return { bytes: size, isExact: true };
  try {
    const { length } = gunzipSync(start, { finishFlush: constants.Z_SYNC_FLUSH });
    return { bytes: length * (size / start.length), isExact: false };
  } catch (error) {
    return fail(ref, error);
  }
}

/** The first bytes, or all that there are. */
export async function readFirstBytes(ref: FileRef, length: number): Promise<Buffer> {
  let start = Buffer.alloc(0);
  for await (const chunk of readChunks(ref)) {
    start = Buffer.concat([start, chunk]);
    if (start.length >= length) break;
  }
  return start.subarray(0, length);
}

/** Pieces of one length, after `skip` bytes. Only the last can be shorter. */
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

function storedStart({ path, file }: FileRef, length: number): Promise<Buffer> {
  return buffer(createReadStream(path, { end: length - 1 })).catch(cannotRead(file));
}

function isGzip(start: Buffer): boolean {
  return start[0] === 0x1f && start[1] === 0x8b;
}

function fail(ref: FileRef, error: unknown): never {
  if (!(error as NodeJS.ErrnoException).code?.startsWith('Z_')) cannotRead(ref.file)(error);
  throw errorIn(
    ref,
    `this gzip file is damaged or cut short: ${messageOf(error)}`,
    'copy or compress it again',
  );
}
