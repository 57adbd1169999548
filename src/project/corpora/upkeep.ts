// How a corpus's rows came to be in their indexes.
import { z } from 'zod';

export const upkeep = {
  build: z
    .enum(['bulk', 'incremental'])
    .default('bulk')
    .describe('bulk builds each HNSW index after the load. incremental inserts the rows into it.'),
  churn: z
    .number('expected a share from 0 to 0.9')
    .min(0)
    .max(0.9)
    .default(0)
    .describe('The share of tuples that are dead, in the table and its indexes.'),
};

export type IndexHistory = z.infer<z.ZodObject<typeof upkeep>>;
