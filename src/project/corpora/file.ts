import { z } from 'zod';
import { configPath } from '../path-config.js';
import { fileRef, hashFile, type FileRef } from '../text-file.js';
import type { Reading } from './reading.js';
import { upkeep, type Upkeep } from './upkeep.js';

const EXPECTED_HASH = 'expected the 64 hexadecimal digits of a SHA-256';

export const fileCorpus = z.strictObject({
  kind: z.literal('file').describe('Your own rows, imported.'),
  path: configPath.describe('The rows, as CSV, TSV, JSON Lines, .npy or .fvecs, gzipped or not.'),
  sha256: z
    .string(EXPECTED_HASH)
    .regex(/^[0-9a-fA-F]{64}$/, EXPECTED_HASH)
    .optional()
    .describe('The SHA-256 that the file under path must have, as it is stored.'),
  metadata: configPath
    .optional()
    .describe('The other columns of a .npy or .fvecs file: CSV, TSV or JSON Lines, one row for each vector.'),
  queries: configPath
    .optional()
    .describe('Real queries, in any format of path: the vector and, optionally, the scope.'),
  ...upkeep,
});

type Entry = z.infer<typeof fileCorpus>;

export interface FileCorpus extends Upkeep {
  readonly name: string;
  readonly kind: 'file';
  readonly data: FileRef;
  readonly metadata: FileRef | undefined;
  readonly realQueries: FileRef | undefined;
}

export async function readFileCorpus(name: string, entry: Entry, reading: Reading): Promise<FileCorpus> {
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
    metadata: metadata === undefined ? undefined : await noted(metadata),
    realQueries: queries === undefined ? undefined : await noted(queries),
  };
}

export function pathsOf({ path, metadata, queries }: Entry): string[] {
  return [path, metadata, queries].filter((named) => named !== undefined);
}
