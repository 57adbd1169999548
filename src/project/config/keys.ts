// The keys of advisor.yaml, as a zod schema. The `describe` texts go into the JSON Schema that editors show.
import { z } from 'zod';
import { CHANGES, didYouMean, listChoices, sum } from '../../core/index.js';
import { corpusConfig } from '../corpora.js';
import { schemaConfig } from '../schema.js';
import type { ConfigError } from './read.js';
import { configPath } from './values.js';

const nonEmptyText = z.string().min(1);
const share = z.number().min(0).max(1);
const scalar = z
  .union([z.string(), z.number(), z.boolean()], 'expected a word or a number')
  .transform(String);

const scope = nonEmptyText.describe(
  "A column, or an SQL expression over the row. Its value varies between test searches, as a tenant's id does.",
);
const type = nonEmptyText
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
  interpolate: z
    .record(z.string(), scalar)
    .optional()
    .describe("The text of each hole in the source's string that is not a value, such as a table's name."),
  params: z
    .record(z.string(), parameter)
    .default({})
    .describe(
      "Where each parameter's value comes from, by name or by position from 1. Inferred where left out.",
    ),
  role: nonEmptyText.optional().describe("The application's role. Required where a policy filters the rows."),
  login: nonEmptyText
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
    .describe('What the application runs when too few rows come back: exact, or a statement as in sql.'),
});

const bars = z.strictObject({
  k: z
    .int()
    .min(1)
    .default(10)
    .describe('How many of the nearest rows are looked for when recall is measured.'),
  recall: share.default(0.9).describe('The share of the k nearest rows that must come back.'),
  fill: share
    .default(0.99)
    .describe('How many rows must come back, as a share of those that an exact search returns.'),
  planMargin: z
    .number()
    .min(1)
    .default(3)
    .describe(
      "A plan that uses the vector index must pass too, if its estimated cost is within this factor of the chosen plan's.",
    ),
  p95Ms: z.number().positive().optional().describe('The most latency allowed, in milliseconds.'),
});

const waiver = z.strictObject({
  rule: nonEmptyText.describe("The rule's id, as findings give it."),
  query: nonEmptyText.optional().describe('The one query for which it is waived. Default: all.'),
  reason: z.string().trim().min(1, 'expected a reason').describe('Why the finding is acceptable here.'),
});

const postgres = z.strictObject({
  version: scalar
    .pipe(z.string().regex(/^\d\d(\.\d+)?$/, 'expected a version of Postgres, such as 17'))
    .optional()
    .describe("Production's version of Postgres. Default: the live database's, or else the sandbox's."),
  pgvector: scalar
    .pipe(z.string().regex(/^\d+\.\d+(\.\d+)?$/, 'expected a version of pgvector, such as 0.7.4'))
    .optional()
    .describe(
      "Production's version of pgvector. Nothing that it lacks is recommended. Default: as for version.",
    ),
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

/** The units of a size are powers of 1,000, as they are in reports. */
const UNITS = ['b', 'kb', 'mb', 'gb', 'tb'];
const SIZE = /^(\d+(?:\.\d+)?)\s*([kKmMgGtT]?[bB])$/;
const SIZE_EXPECTED = 'expected a number of bytes, or a size such as 20 GB';

const bytes = z.union(
  [
    z.number().positive(SIZE_EXPECTED),
    z
      .string()
      .regex(SIZE, SIZE_EXPECTED)
      .transform((text) => {
        const [, amount, unit = ''] = SIZE.exec(text) ?? [];
        return Number(amount) * 1000 ** UNITS.indexOf(unit.toLowerCase());
      }),
  ],
  SIZE_EXPECTED,
);

const trafficShare = z.number('expected a share from 0 to 1').min(0).max(1);

const productionRows = z
  .int('expected a whole number in digits alone, such as 2000000')
  .min(1)
  .optional()
  .describe(
    "The table size that verdicts are about. Default: the live table's, a file's or a script's, or else 100000.",
  );

const caps = z
  .strictObject({
    indexes: z.int().min(1).optional().describe('The most indexes that the searched table may have.'),
    indexBytes: bytes.optional().describe('The most that they may take up, such as 20 GB.'),
  })
  .describe('What a candidate with DDL must stay within to be recommended.');

const traffic = z
  .strictObject({
    queries: z.record(z.string(), trafficShare).default({}).describe("Each statement's share, by its name."),
    sizes: z
      .strictObject({
        large: trafficShare.optional().describe('Scopes that hold a tenth of the table or more.'),
        medium: trafficShare.optional().describe('Scopes that hold a hundredth of it or more.'),
        small: trafficShare.optional().describe('All smaller scopes.'),
      })
      .default({})
      .describe("The share of a statement's searches that goes to scopes of each size."),
    scopes: z
      .record(z.string(), z.record(z.string(), trafficShare))
      .default({})
      .describe("The share of a statement's searches that goes to one scope, by its column and value."),
  })
  .describe(
    'How searches are spread, which weights the cost of each candidate. Whatever is not listed shares the rest.',
  );

export const configSchema = z.strictObject({
  schema: schemaConfig,
  queries: nonEmptyMap(query).describe("The application's statements, by name."),
  capture: nonEmptyText
    .optional()
    .describe(
      "A shell command that sends the application's searches, such as its tests. check runs it on both sides.",
    ),
  ignoreSearches: z
    .array(nonEmptyText)
    .default([])
    .describe(
      'Searches that results need not list as not covered: a path as in .gitignore, FILE#NAME or a function.',
    ),
  corpora: nonEmptyMap(corpusConfig)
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

export type Traffic = z.infer<typeof traffic>;

/** Where the package keeps the schema that `npm run schema` writes. */
export const JSON_SCHEMA_FILE = new URL('../../../advisor.schema.json', import.meta.url);

/** The JSON Schema of the config, for editors. It uses draft 7, which all of them support. */
export function jsonSchema(): object {
  return { title: 'advisor.yaml', ...z.toJSONSchema(configSchema, { io: 'input', target: 'draft-7' }) };
}

/** The name of the traffic group for one scope that the config names, such as `tenant_id = 7`. */
export function scopeGroup(label: string, value: string): string {
  return `${label} = ${value}`;
}

/** The share of searches that the config gives to each size class and to each named scope. */
export function sharesByGroup({ sizes, scopes }: Traffic): Map<string, number> {
  const named = Object.entries(scopes).flatMap(([label, shares]) =>
    Object.entries(shares).map(([value, part]) => [scopeGroup(label, value), part] as const),
  );
  return new Map([...Object.entries(sizes), ...named]);
}

/** Refuses a share for a query that does not exist, and shares that add up to more than 1. */
export function checkTraffic({ traffic, queries }: Config, configError: ConfigError): void {
  const names = Object.keys(queries);
  const unknown = Object.keys(traffic.queries).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const help = didYouMean(unknown, names) ?? listChoices(names, 'query', 'queries');
    throw configError(['traffic', 'queries', unknown], `there is no query named ${unknown}`, help);
  }
  const totals = {
    queries: sum(Object.values(traffic.queries)),
    'sizes and scopes': sum([...sharesByGroup(traffic).values()]),
  };
  for (const [part, total] of Object.entries(totals)) {
    if (total <= 1 + 1e-9) continue;
    const cause = `the shares of the ${part} add up to ${Number(total.toPrecision(6))}`;
    throw configError(['traffic'], cause, 'lower them until they add up to 1 at most');
  }
}

/** A map from names that the user chooses to items, with at least one entry. */
function nonEmptyMap<T extends z.ZodType>(item: T) {
  return z
    .record(z.string(), item)
    .refine((items) => Object.keys(items).length > 0, 'expected at least one entry');
}
