// How large and how deep an input may be. A test checks that docs/limits.md gives the same figures.
import { formatInteger } from './words.js';

export const MEGABYTE = 2 ** 20;

export interface InputLimit {
  readonly most: number;
  /** The word that follows the number in a message, such as MB or levels. */
  readonly unit: string;
  /** What the user can do about an input that is over the limit. */
  readonly help: string;
}

const BULK_ROWS = 'keep bulk rows out of it: load them with COPY ... FROM stdin, or as a file under corpora';
const SPLIT_CONFIG = 'divide them among several configs';

export const LIMITS = {
  configSize: { most: 16, unit: 'MB', help: 'check that this is the config, and shorten its longest lists' },
  configDepth: { most: 100, unit: 'levels', help: 'look for a bracket that is never closed' },
  aliases: { most: 1000, unit: 'aliases', help: 'write the values out' },
  anchorCopies: { most: 100, unit: 'copies', help: 'write the value out, or under a second anchor' },
  queries: { most: 1000, unit: 'queries', help: SPLIT_CONFIG },
  corpora: { most: 100, unit: 'corpora', help: SPLIT_CONFIG },

  sourceSize: { most: 16, unit: 'MB', help: 'move the statement to a file of its own' },
  sourceSelects: { most: 10_000, unit: 'SELECTs', help: 'move the statement to a file of its own' },
  interpolations: { most: 1000, unit: 'interpolations', help: 'pass its values as parameters' },
  statementTokens: { most: 50_000, unit: 'tokens', help: 'pass a long list as one array parameter' },
  statementDepth: { most: 250, unit: 'levels', help: 'flatten its subqueries, or shorten its longest chain' },
  statementSelects: { most: 250, unit: 'SELECTs', help: 'give the part of it that makes the search' },
  parameters: { most: 500, unit: 'parameters', help: 'pass a list as one array, as in id = ANY($2)' },

  candidateSize: { most: 16, unit: 'MB', help: 'write a statement that repeats once, under a for-each' },
  candidates: {
    most: 1000,
    unit: 'candidates',
    help: 'move some to another folder, and evaluate that by itself',
  },

  migrationFiles: {
    most: 20_000,
    unit: 'files',
    help: 'name the folder that holds only migrations, or give a dump as schema.file',
  },
  scriptSize: {
    most: 16,
    unit: 'MB',
    help: 'keep bulk rows out of it, and load them as a file under corpora',
  },
  scriptTokens: { most: 4_000_000, unit: 'tokens', help: BULK_ROWS },
  scriptDepth: { most: 5000, unit: 'levels', help: 'divide it into several statements' },

  rowSize: { most: 16, unit: 'MB', help: 'put each row on a line of its own' },
  rowDepth: { most: 500, unit: 'levels', help: 'leave that value out of the export' },
  // Postgres's own limit is 1,600 columns, and a spreadsheet may add empty ones.
  fields: { most: 20_000, unit: 'fields', help: 'put each vector in one field' },
  keys: {
    most: 1600,
    unit: 'keys',
    help: 'put each vector under one key, and use the same keys on each line',
  },
  // This is the most dimensions that pgvector can index, which it reaches with the bit type.
  dimensions: {
    most: 64_000,
    unit: 'dimensions',
    help: 'if the vectors are its columns, save it with np.save(path, array.T.copy())',
  },

  reportSize: { most: 64, unit: 'MB', help: 'evaluate fewer candidates at a time' },
  reportDepth: { most: 32, unit: 'levels', help: 'name the report as it was written' },
} as const satisfies Record<string, InputLimit>;

/** How much of a server's log is kept in memory. A log is never refused for its size. */
export const LOG_BOUNDS = {
  entryMegabytes: 16,
  sessions: 10_000,
  searches: 1000,
  samples: 2000,
  definitions: 10_000,
  sampleMegabytes: 40,
};

/**
 * The message and help for an input that is over a limit. `lead` starts the message, as "the file is larger than"
 * does.
 */
export function overLimit(lead: string, { most, unit, help }: InputLimit): [message: string, help: string] {
  return [`${lead} the limit of ${formatInteger(most)} ${unit}`, help];
}

/** Whether parsed JSON nests more than this many levels. It recurses no deeper than that. */
export function isDeeperThan(levels: number, value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  const children: unknown[] = Array.isArray(value) ? value : Object.values(value);
  return levels === 0 || children.some((child) => isDeeperThan(levels - 1, child));
}
