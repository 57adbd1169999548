import { createReadStream } from 'node:fs';
import { open } from 'node:fs/promises';
import { pipeline } from 'node:stream';
import { CsvError, parse, type Info } from 'csv-parse';
import { minBy } from '../../collections.js';
import { AdvisorError } from '../../errors.js';
import { encodingOf, type FileRef } from '../../project/text-file.js';

export interface CsvRecord {
  readonly line: number;
  /** As in COPY, an empty field is NULL unless it is quoted. */
  readonly fields: readonly (string | null)[];
}

const DELIMITERS = [',', ';', '\t', '|'];
const SAMPLE_BYTES = 2 ** 20;
const MAX_RECORD_BYTES = 16 * 2 ** 20;

/** Streams a CSV file as psql and spreadsheets save it. The first record is the header. */
export async function* readCsv({ path, file }: FileRef): AsyncGenerator<CsvRecord, undefined> {
  const { encoding, delimiter, skip } = await sniff(path);
  const parser = parse({
    delimiter,
    from_line: skip + 1,
    info: true,
    trim: true,
    relax_column_count: true,
    max_record_size: MAX_RECORD_BYTES,
    record_delimiter: ['\r\n', '\n', '\r'],
    cast: (value, { quoting }) => (value === '' && !quoting ? null : value),
  });
  const decoder = new TextDecoder(encoding);
  async function* decode(chunks: AsyncIterable<Buffer>) {
    for await (const chunk of chunks) yield decoder.decode(chunk, { stream: true });
  }
  // A failure anywhere in the pipeline also ends the loop below, with the same error.
  pipeline(createReadStream(path), decode, parser, () => undefined);

  try {
    for await (const { record, info } of parser as AsyncIterable<{ record: (string | null)[]; info: Info }>) {
      if (record.some((field) => field)) yield { line: info.lines, fields: record };
    }
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    throw new AdvisorError(`this is not valid CSV: ${error.message.slice(0, 200)}`, {
      position: { file, line: Number(error.lines) },
      help: 'put each vector in double quotes, and double any quote inside a field',
    });
  }
}

async function sniff(path: string): Promise<{ encoding: string; delimiter: string; skip: number }> {
  const handle = await open(path);
  const { buffer, bytesRead } = await handle.read(Buffer.alloc(SAMPLE_BYTES)).finally(() => handle.close());
  // The sample must not end in the middle of a character.
  const end = bytesRead < SAMPLE_BYTES ? bytesRead : buffer.findLastIndex((byte) => byte < 0x80);
  const encoding = encodingOf(buffer.subarray(0, end));
  const lines = new TextDecoder(encoding).decode(buffer.subarray(0, end)).split(/\r\n?|\n/);

  const declared = /^sep=(.)$/i.exec(lines[0] ?? '')?.[1];
  const header = lines.find((line) => line.trim() !== '') ?? '';
  const delimiter = declared ?? minBy(DELIMITERS, (each) => -header.split(each).length);
  return { encoding, delimiter, skip: declared ? 1 : 0 };
}
