import { z } from 'zod';
import { urlEnv } from '../schema-config.js';
import { upkeep } from './upkeep.js';

export const MAX_SAMPLED_ROWS = 1_000_000;

export const databaseCorpus = z.strictObject({
  kind: z.literal('database').describe('A sample of a live database, which is only read.'),
  urlEnv,
  rows: z.int().min(1).max(MAX_SAMPLED_ROWS).default(20_000).describe('The most rows to sample.'),
  copy: z
    .array(z.string().min(1))
    .default([])
    .describe('Further columns to copy as they are, each as column or table.column.'),
  timeoutSeconds: z
    .int()
    .min(1)
    .max(86_400)
    .default(300)
    .describe('The longest that a transaction on the live database may last.'),
  ...upkeep,
});

type Entry = z.infer<typeof databaseCorpus>;

export interface DatabaseCorpus extends Readonly<Entry> {
  readonly name: string;
  /** Every copy of this entry holds the same object, so a run's samples are remembered by it. */
  readonly identity: object;
}

export function readDatabaseCorpus(name: string, entry: Entry): DatabaseCorpus {
  return { name, ...entry, identity: {} };
}
