// Streams one log file, gzipped or not, into entries. Its format is detected from its content.
import { createReadStream } from 'node:fs';
import { pipeline } from 'node:stream';
import { StringDecoder } from 'node:string_decoder';
import { constants, createGunzip } from 'node:zlib';
import { minBy } from '../../core/index.js';
import { cannotRead, errorIn, readFileSize, readRawStart, type FileRef } from '../text-file.js';
import { csvlogFormat } from './csvlog.js';
import { MAX_ENTRY_LENGTH, type EntryReader, type EntrySink } from './entry.js';
import { jsonlogFormat } from './jsonlog.js';
import { stderrFormat } from './stderr.js';

const FORMATS = [jsonlogFormat, csvlogFormat, stderrFormat];
const CHUNK_BYTES = 2 ** 16;
const LOG_HELP =
  "give the server's own log, in the stderr, csvlog or jsonlog format, with lc_messages set to English or C";

/** Throws unless the path is a regular file with something in it. */
export async function checkLogFile(ref: FileRef): Promise<void> {
  const size = await readFileSize(ref);
  if (size === 0) throw errorIn(ref, 'this file is empty', 'give a log that the server has written to');
}

/** Reads a file's bytes. A gzip file that is cut short gives the bytes before the cut, as a plain file would. */
export async function* readChunks(ref: FileRef): AsyncGenerator<Buffer> {
  const isGzipped = (await readRawStart(ref, 2)).toString('hex') === '1f8b';
  const stored = createReadStream(ref.path, { highWaterMark: CHUNK_BYTES });
  const options = { chunkSize: CHUNK_BYTES, finishFlush: constants.Z_SYNC_FLUSH };
  try {
    // A failure anywhere in the pipeline also ends the iteration, with the same error.
    yield* (
      isGzipped ? pipeline(stored, createGunzip(options), () => undefined) : stored
    ) as AsyncIterable<Buffer>;
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).code?.startsWith('Z_')) cannotRead(ref.file)(error);
    throw errorIn(ref, 'this gzip file is damaged', 'copy or compress it again');
  }
}

export async function readEntries(
  file: string,
  chunks: AsyncIterable<Buffer> | Iterable<Buffer>,
  sink: EntrySink,
  signal?: AbortSignal,
): Promise<void> {
  const splitter = new LineSplitter();
  let reader: EntryReader | undefined;
  let count = 0;
  const addLines = (lines: readonly string[]) => {
    reader ??= detectFormat(lines)?.createReader(sink);
    for (const text of lines) {
      count++;
      reader?.addLine(text, count);
    }
  };
  for await (const chunk of chunks) {
    signal?.throwIfAborted();
    addLines(splitter.split(chunk));
  }
  addLines(splitter.end());

  if (reader) {
    reader.end();
    return;
  }
  if (!splitter.hasNul) throw errorIn({ file }, 'this file holds no Postgres log entry', LOG_HELP);
  throw errorIn(
    { file },
    'this is not a text file',
    'give the log as plain text or gzip, and unpack any other archive',
  );
}

/** The format with the most entries wins, since a statement in one format may quote a line of another. */
function detectFormat(lines: readonly string[]) {
  const best = minBy(FORMATS, (format) => -lines.filter((text) => format.startsEntry(text)).length);
  return lines.some((text) => best.startsEntry(text)) ? best : undefined;
}

/** Splits bytes into lines. Node's readline would hold a line of any length, and would also split at a CR in a value. */
class LineSplitter {
  hasNul = false;
  private decoder: StringDecoder | undefined;
  private rest = '';
  private isAtStart = true;
  /** Once a line ends in a bare LF, a CR before an LF is known to be part of a value. */
  private isCrlf = true;

  split(chunk: Buffer): string[] {
    // Windows PowerShell saves redirected output as UTF-16.
    this.decoder ??= new StringDecoder(chunk[0] === 0xff && chunk[1] === 0xfe ? 'utf16le' : 'utf8');
    let text = this.decoder.write(chunk);
    // Rotation with copytruncate can leave a run of NULs in a sound log.
    if (text.includes('\0')) {
      this.hasNul = true;
      text = text.replace(/\0+/g, '');
    }
    if (this.isAtStart && text) {
      this.isAtStart = false;
      text = text.replace(/^\uFEFF/, '');
    }
    const lines = text.split('\n');
    // A line stops growing once it is over the limit, which is enough for its entry to be skipped.
    lines[0] = this.rest.length > MAX_ENTRY_LENGTH + CHUNK_BYTES ? this.rest : this.rest + (lines[0] ?? '');
    this.rest = lines.pop() ?? '';
    return lines.map((line) => {
      this.isCrlf &&= line.endsWith('\r') || line.length > MAX_ENTRY_LENGTH;
      return this.isCrlf ? line.slice(0, -1) : line;
    });
  }

  end(): string[] {
    return this.rest ? [this.rest] : [];
  }
}
