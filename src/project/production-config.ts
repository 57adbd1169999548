// The keys that say what production is like, and what it can afford.
import { z } from 'zod';
import { didYouMean, list, sum } from '../core/index.js';
import type { ConfigError } from './read-config.js';

/** Powers of 1,000, as reports print sizes. */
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

const share = z.number('expected a share from 0 to 1').min(0).max(1);

export const productionRows = z
  .int('expected a whole number in digits alone, such as 2000000')
  .min(1)
  .optional()
  .describe('How many rows the searched table has in production. advisor suggest ranks for that size.');

export const caps = z
  .strictObject({
    indexes: z.int().min(1).optional().describe('The most indexes that the searched table may have.'),
    indexBytes: bytes.optional().describe('The most that they may take up, such as 20 GB.'),
  })
  .describe('What a candidate with DDL must stay within to be recommended.');

export const traffic = z
  .strictObject({
    queries: z.record(z.string(), share).default({}).describe("Each statement's share, by its name."),
    sizes: z
      .strictObject({
        large: share.optional().describe('Scopes that hold a tenth of the table or more.'),
        medium: share.optional().describe('Scopes that hold a hundredth of it or more.'),
        small: share.optional().describe('All smaller scopes.'),
      })
      .default({})
      .describe("The share of a statement's searches that goes to scopes of each size."),
    scopes: z
      .record(z.string(), z.record(z.string(), share))
      .default({})
      .describe("The share of a statement's searches that goes to one scope, by its column and value."),
  })
  .describe(
    'How searches are spread, which weights the work of each candidate. What is left out shares the rest.',
  );

export type Caps = z.infer<typeof caps>;
export type Traffic = z.infer<typeof traffic>;

/** What the slices of one named scope go by. */
export function scopeGroup(label: string, value: string): string {
  return `${label} = ${value}`;
}

/** The share of each size class and each named scope. */
export function sharesByGroup({ sizes, scopes }: Traffic): Map<string, number> {
  const named = Object.entries(scopes).flatMap(([label, shares]) =>
    Object.entries(shares).map(([value, part]) => [scopeGroup(label, value), part] as const),
  );
  return new Map([...Object.entries(sizes), ...named]);
}

export function checkTraffic(
  { traffic, queries }: { traffic: Traffic; queries: Readonly<Record<string, unknown>> },
  configError: ConfigError,
): void {
  const names = Object.keys(queries);
  const unknown = Object.keys(traffic.queries).find((name) => !names.includes(name));
  if (unknown !== undefined) {
    const help = didYouMean(unknown, names) ?? `the config has ${list(names)}`;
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
