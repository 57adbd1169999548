import { z } from 'zod';
import { configPath } from '../path-config.js';
import { databaseCorpus } from './database.js';
import { fileCorpus } from './file.js';
import { upkeep } from './upkeep.js';

export const MAX_GENERATED_ROWS = 1_000_000;

const rows = z.int().max(MAX_GENERATED_ROWS);

export const corpusConfig = z.discriminatedUnion(
  'kind',
  [
    z.strictObject({
      kind: z
        .literal('adversarial')
        .describe('The worst case: rows outside the scope are all nearer than those in it.'),
      inScope: rows.min(1).default(2000).describe('Rows that meet the filters.'),
      decoys: rows.min(0).default(2000).describe('Nearer rows that the filters rule out.'),
      shape: z
        .enum(['cone', 'plane'])
        .default('cone')
        .describe('plane is the classic reproduction. cone keeps the graph whole.'),
      ...upkeep,
    }),
    z.strictObject({
      kind: z.literal('realistic').describe('Clustered vectors, in scopes whose sizes have a long tail.'),
      rows: rows.min(1).default(8000).describe('Rows in all.'),
      scopes: rows.min(1).default(40).describe('How many scopes share them.'),
      ...upkeep,
    }),
    z.strictObject({
      kind: z.literal('sql').describe('Your own script, run as written.'),
      file: configPath.describe('The SQL file that inserts the rows.'),
    }),
    fileCorpus,
    databaseCorpus,
  ],
  'expected kind to be adversarial, realistic, sql, file or database',
);

export type CorpusConfig = z.infer<typeof corpusConfig>;
