import { z } from 'zod';
import { configPath } from '../path-config.js';
import { fileRef, hashFile, type FileRef } from '../text-file.js';
import type { CorpusReadOptions } from './reading.js';
import { upkeep, type IndexHistory } from './upkeep.js';

const EXPECTED_HASH = 'expected the 64 hexadecimal digits of a SHA-256';

/** What a file's contents may leave open. Each holds for all the files of a corpus. */
const hints = z.object({
  dateOrder: z
    .enum(['dmy', 'mdy', 'ymd'])
    .optional()
    .describe('The order of a date such as 01/02/2024, if its column does not show it.'),
  decimalSeparator: z
    .enum(['.', ','])
    .optional()
    .describe('The decimal separator of a number such as 1,234, if its column does not show it.'),
  tabFormat: z
    .enum(['copy', 'csv'])
    .optional()
    .describe("Whether a file with tabs is in COPY's text format or is quoted like CSV, if it fits both."),
  nullText: z.string().optional().describe('The unquoted field that is NULL in CSV. Default: the empty one.'),
  ignoreColumns: z.array(z.string()).optional().describe('Headings or keys that are not to be read.'),
});

export type FileHints = z.infer<typeof hints>;

export const fileCorpus = z.strictObject({
  kind: z.literal('file').describe('Your own rows, imported.'),
  path: configPath.describe('The rows, as CSV, TSV, JSON, JSON Lines, .npy or .fvecs, gzipped or not.'),
  sha256: z
    .string(EXPECTED_HASH)
    .regex(/^[0-9a-fA-F]{64}$/, EXPECTED_HASH)
    .optional()
    .describe('The SHA-256 that the file under path must have, as it is stored.'),
  metadata: configPath
    .optional()
    .describe(
      'The other columns of a .npy or .fvecs file: CSV, TSV, JSON or JSON Lines, one row for each vector.',
    ),
  queries: configPath
    .optional()
    .describe('Real queries, in any format of path: the vector and, optionally, the scope.'),
  ...hints.shape,
  ...upkeep,
});

type Entry = z.infer<typeof fileCorpus>;

export interface FileCorpus extends IndexHistory {
  readonly name: string;
  readonly kind: 'file';
  readonly data: FileRef;
  readonly metadata: FileRef | undefined;
  readonly realQueries: FileRef | undefined;
  readonly hints: FileHints;
}

export async function readFileCorpus(
  name: string,
  entry: Entry,
  reading: CorpusReadOptions,
): Promise<FileCorpus> {
  const { kind, path, sha256, metadata, queries, build, churn } = entry;
  const noted = async (named: string) => {
    const ref = fileRef(reading.root, named);
    reading.inputs[ref.file] = await hashFile(ref);
    return ref;
  };

  const data = await noted(path);
  const actual = reading.inputs[data.file] ?? '';
  if (sha256 !== undefined && sha256.toLowerCase() !== actual) {
    throw reading.configError(
      ['corpora', name, 'sha256'],
      `${data.file} is not the pinned file: its SHA-256 is ${actual}`,
      'fetch the file again, or pin that hash if it was meant to change',
    );
  }
  return {
    ...{ name, kind, data, build, churn },
    hints: hints.parse(entry),
    metadata: metadata === undefined ? undefined : await noted(metadata),
    realQueries: queries === undefined ? undefined : await noted(queries),
  };
}

export function pathsOf({ path, metadata, queries }: Entry): string[] {
  return [path, metadata, queries].filter((named) => named !== undefined);
}
