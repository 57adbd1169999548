import { z } from 'zod';
import { schemaConfig } from './schema-config.js';

/** The kinds of change that a candidate can make, simplest first. */
export const CHANGES = ['setting', 'statement', 'index', 'per-scope-index', 'partition'] as const;
export type Change = (typeof CHANGES)[number];

const MAX_GENERATED_ROWS = 1_000_000;

const text = z.string().min(1);
const share = z.number().min(0).max(1);
const rows = z.int().max(MAX_GENERATED_ROWS);
const scalar = z
  .union([z.string(), z.number(), z.boolean()], 'expected a word or a number')
  .transform(String);

const parameter = z.union(
  [
    z.literal('vector'),
    z.strictObject({ scope: text, type: text.optional() }),
    z.strictObject({ value: z.json(), type: text.optional() }),
  ],
  'expected vector, { scope: COLUMN } or { value: VALUE }',
);

const setting = z.union([scalar, z.strictObject({ scope: text })], 'expected a value or { scope: COLUMN }');

const query = z.strictObject({
  sql: text,
  params: z.record(z.string(), parameter).default({}),
  role: text.optional(),
  settings: z.record(z.string(), setting).default({}),
  prepared: z.boolean().default(false),
  fallback: text.optional(),
});

const corpus = z.discriminatedUnion(
  'kind',
  [
    z.strictObject({
      kind: z.literal('adversarial'),
      inScope: rows.min(1).default(2000),
      decoys: rows.min(0).default(2000),
      shape: z.enum(['cone', 'plane']).default('cone'),
    }),
    z.strictObject({
      kind: z.literal('realistic'),
      rows: rows.min(1).default(8000),
      scopes: rows.min(1).default(40),
    }),
    z.strictObject({ kind: z.literal('sql'), file: text }),
    z.strictObject({ kind: z.literal('file'), path: text }),
  ],
  'expected kind to be adversarial, realistic, sql or file',
);

const bars = z.strictObject({
  k: z.int().min(1).default(10),
  recall: share.default(0.9),
  fill: share.default(0.99),
  planMargin: z.number().min(1).default(3),
  p95Ms: z.number().positive().optional(),
});

const waiver = z.strictObject({ rule: text, query: text.optional(), reason: z.string().trim().min(1) });

export const configSchema = z.strictObject({
  schema: schemaConfig,
  queries: named(query),
  corpora: named(corpus).prefault({ adversarial: { kind: 'adversarial' }, realistic: { kind: 'realistic' } }),
  columns: z.record(z.string(), scalar).default({}),
  postgres: z.strictObject({ settings: z.record(z.string(), scalar).default({}) }).prefault({}),
  bars: bars.prefault({}),
  allow: z.array(z.enum(CHANGES)).default([...CHANGES]),
  waive: z.array(waiver).default([]),
});

export type Config = z.infer<typeof configSchema>;
export type QueryConfig = z.infer<typeof query>;
export type CorpusConfig = z.infer<typeof corpus>;
export type Waiver = z.infer<typeof waiver>;
export type Bars = z.infer<typeof bars>;

function named<T extends z.ZodType>(item: T) {
  return z
    .record(z.string(), item)
    .refine((items) => Object.keys(items).length > 0, 'expected at least one entry');
}
