import { z } from 'zod';
import { CHANGES } from '../core/index.js';
import { corpusConfig } from './corpora/config.js';
import { configPath } from './path-config.js';
import { caps, productionRows, traffic } from './production-config.js';
import { schemaConfig } from './schema-config.js';

const text = z.string().min(1);
const share = z.number().min(0).max(1);
const scalar = z
  .union([z.string(), z.number(), z.boolean()], 'expected a word or a number')
  .transform(String);

const scope = text.describe('A column, or an SQL expression over the row. Its value varies by probe.');
const type = text
  .optional()
  .describe("The type that the application's driver sends. Default: as Postgres infers it.");

const parameter = z.union(
  [
    z.literal('vector').describe('The query vector.'),
    z.strictObject({ scope, type }),
    z.strictObject({ value: z.json().describe('A fixed value. A list becomes an array.'), type }),
  ],
  'expected vector, { scope: COLUMN } or { value: VALUE }',
);

const setting = z.union([scalar, z.strictObject({ scope })], 'expected a value or { scope: COLUMN }');

const query = z.strictObject({
  sql: configPath.describe('A .sql file, or FILE#NAME for one statement in any source file.'),
  params: z
    .record(z.string(), parameter)
    .default({})
    .describe(
      "Where each parameter's value comes from, by name or by position from 1. Inferred where left out.",
    ),
  role: text.optional().describe("The application's role. Required where a policy filters the rows."),
  login: text
    .optional()
    .describe(
      'The role that the application logs in as, if it then switches with SET ROLE. Its stored settings apply.',
    ),
  bypassRls: z
    .boolean()
    .optional()
    .describe("Whether the application bypasses row-level security, as the tables' owner or with BYPASSRLS."),
  settings: z
    .record(z.string(), setting)
    .default({})
    .describe('What the application sets in the same transaction.'),
  prepared: z
    .boolean()
    .default(false)
    .describe('Whether the application prepares it, so that the generic plan counts too.'),
  fallback: configPath
    .optional()
    .describe("The application's second pass after a short result: exact, or a statement as in sql."),
});

const bars = z.strictObject({
  k: z.int().min(1).default(10).describe('How many of the nearest rows recall asks for.'),
  recall: share.default(0.9).describe('The least share of those that must come back.'),
  fill: share.default(0.99).describe("The least share of the true answer's length that must come back."),
  planMargin: z
    .number()
    .min(1)
    .default(3)
    .describe('An index plan costed within this factor of the chosen plan must meet the bars too.'),
  p95Ms: z.number().positive().optional().describe('The most latency allowed, in milliseconds.'),
});

const waiver = z.strictObject({
  rule: text.describe("The rule's id, as findings give it."),
  query: text.optional().describe('The one query for which it is waived. Default: all.'),
  reason: z.string().trim().min(1, 'expected a reason').describe('Why the finding is acceptable here.'),
});

const postgres = z.strictObject({
  settings: z
    .record(z.string(), scalar)
    .default({})
    .describe("Production's planner settings, such as random_page_cost."),
});

const generate = z.strictObject({
  scopes: z
    .record(z.string(), z.array(z.union([scalar, z.array(scalar)], 'expected a value')).min(1))
    .default({})
    .describe('The real scopes that a for-each migration is to index, by its column or columns.'),
});

export const configSchema = z.strictObject({
  schema: schemaConfig,
  queries: named(query).describe("The application's statements, by name."),
  ignoreSearches: z
    .array(text)
    .default([])
    .describe(
      'Searches that results need not list as not covered: a path as in .gitignore, FILE#NAME or a function.',
    ),
  corpora: named(corpusConfig)
    .prefault({ adversarial: { kind: 'adversarial' }, realistic: { kind: 'realistic' } })
    .describe('The rows to measure on, by name.'),
  columns: z
    .record(z.string(), scalar)
    .default({})
    .describe('An SQL expression for a column of generated rows, by table.column.'),
  postgres: postgres.prefault({}).describe('How production is set up.'),
  bars: bars.prefault({}).describe('What a candidate must meet to pass.'),
  allow: z
    .array(z.enum(CHANGES))
    .default([...CHANGES])
    .describe('The kinds of change that may be recommended.'),
  caps: caps.prefault({}),
  traffic: traffic.prefault({}),
  productionRows,
  waive: z.array(waiver).default([]).describe('Findings that are accepted, each with a reason.'),
  generate: generate.prefault({}).describe('What advisor generate needs to know of production.'),
});

export type Config = z.infer<typeof configSchema>;
export type QueryConfig = z.infer<typeof query>;
export type Waiver = z.infer<typeof waiver>;
export type Bars = z.infer<typeof bars>;

function named<T extends z.ZodType>(item: T) {
  return z
    .record(z.string(), item)
    .refine((items) => Object.keys(items).length > 0, 'expected at least one entry');
}
