import { z } from 'zod';
import type { Reading } from './reading.js';
import { upkeep, type Upkeep } from './upkeep.js';

export const databaseCorpus = z.strictObject({
  kind: z.literal('database').describe('A sample of a live database, which is only read.'),
  urlEnv: z.string(),
  rows: z.int().min(1).max(1_000_000).default(20_000),
  ...upkeep,
});

export interface DatabaseCorpus extends Upkeep {
  readonly name: string;
  readonly kind: 'database';
  readonly urlEnv: string;
  /** The most to sample. */
  readonly rows: number;
}

export function readDatabaseCorpus(
  name: string,
  entry: z.infer<typeof databaseCorpus>,
  _: Reading,
): DatabaseCorpus {
  return { name, ...entry };
}
