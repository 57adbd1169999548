import { z } from 'zod';
import { fileRef, hashFile, type FileRef } from '../text-file.js';
import type { Reading } from './reading.js';
import { upkeep, type Upkeep } from './upkeep.js';

export const fileCorpus = z.strictObject({
  kind: z.literal('file').describe('Your own rows, imported.'),
  path: z.string().min(1).describe('A CSV file whose header names columns of the searched table.'),
  ...upkeep,
});

type Entry = z.infer<typeof fileCorpus>;

export interface FileCorpus extends Upkeep {
  readonly name: string;
  readonly kind: 'file';
  readonly csv: FileRef;
}

export async function readFileCorpus(name: string, entry: Entry, reading: Reading): Promise<FileCorpus> {
  const { kind, path, build, churn } = entry;
  const csv = fileRef(reading.root, path);
  reading.inputs[csv.file] = await hashFile(csv);
  return { name, kind, csv, build, churn };
}

export function pathsOf({ path }: Entry): string[] {
  return [path];
}
