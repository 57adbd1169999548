// The config's `corpora` key: the schema of each kind of corpus, and the reading of the files that it names.
import { z } from 'zod';
import { checkScriptLength, type Source } from '../sql/index.js';
import type { ConfigError } from './config/read.js';
import { configPath, urlEnv } from './config/values.js';
import type { ReadInput } from './query.js';
import { fileRef, hashFile, type FileRef } from './text-file.js';

/** The keys that say how a corpus's indexes were built, and how many dead tuples they hold. */
const indexHistoryKeys = {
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

export type IndexHistory = z.infer<z.ZodObject<typeof indexHistoryKeys>>;

const EXPECTED_HASH = 'expected the 64 hexadecimal digits of a SHA-256';

/** The keys that resolve what a file's contents leave ambiguous. Each applies to all the files of a corpus. */
const hints = z.object({
  dateOrder: z
    .enum(['dmy', 'mdy', 'ymd'])
    .optional()
    .describe('The order of a date such as 01/02/2024, if its column does not show it.'),
  decimalSeparator: z
    .enum(['.', ','])
    .optional()
    .describe('The decimal separator of a number such as 1,234, if its column does not show it.'),
  tabFormat: z
    .enum(['copy', 'csv'])
    .optional()
    .describe("Whether a file with tabs is in COPY's text format or is quoted like CSV, if it fits both."),
  nullText: z.string().optional().describe('The unquoted field that is NULL in CSV. Default: the empty one.'),
  ignoreColumns: z.array(z.string()).optional().describe('Headings or keys that are not to be read.'),
});

export type FileHints = z.infer<typeof hints>;

const fileCorpus = z.strictObject({
  kind: z.literal('file').describe('Your own rows, imported.'),
  path: configPath.describe('The rows, as CSV, TSV, JSON, JSON Lines, .npy or .fvecs, gzipped or not.'),
  sha256: z
    .string(EXPECTED_HASH)
    .regex(/^[0-9a-fA-F]{64}$/, EXPECTED_HASH)
    .optional()
    .describe('The SHA-256 that the file under path must have, as it is stored.'),
  metadata: configPath
    .optional()
    .describe(
      'The other columns of a .npy or .fvecs file: CSV, TSV, JSON or JSON Lines, one row for each vector.',
    ),
  queries: configPath
    .optional()
    .describe('Real queries, in any format of path: the vector and, optionally, the scope.'),
  ...hints.shape,
  ...indexHistoryKeys,
});

export interface FileCorpus extends IndexHistory {
  readonly name: string;
  readonly kind: 'file';
  readonly data: FileRef;
  readonly metadata: FileRef | undefined;
  readonly realQueries: FileRef | undefined;
  readonly hints: FileHints;
}

export const MAX_SAMPLED_ROWS = 1_000_000;

const databaseCorpus = z.strictObject({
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
  ...indexHistoryKeys,
});

export interface DatabaseCorpus extends Readonly<z.infer<typeof databaseCorpus>> {
  readonly name: string;
  /** Copies of this corpus share this object, so it serves as the key under which a run caches its samples. */
  readonly identity: object;
}

export const MAX_GENERATED_ROWS = 1_000_000;

const DEFAULT_SCOPES = 40;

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
        .describe(
          "How the vectors are laid out. plane puts them on a plane, as most bug reports do. cone keeps every row reachable in the index's graph.",
        ),
      ...indexHistoryKeys,
    }),
    z.strictObject({
      kind: z.literal('realistic').describe('Clustered vectors, in scopes whose sizes have a long tail.'),
      rows: rows.min(1).default(8000).describe('Rows in all.'),
      scopes: rows
        .min(1)
        .optional()
        .meta({ description: 'How many scopes share them.', default: DEFAULT_SCOPES }),
      ...indexHistoryKeys,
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

/** What reading a corpus needs from the project that is being loaded. */
interface CorpusReadOptions {
  readonly root: string;
  /** The SHA-256 of each file that is read is added to this record. */
  readonly inputs: Record<string, string>;
  readonly read: ReadInput;
  readonly configError: ConfigError;
}

export type GeneratedCorpus = { readonly name: string } & (
  Extract<CorpusConfig, { kind: 'adversarial' }> | RealisticCorpus
);

export interface RealisticCorpus extends Extract<CorpusConfig, { kind: 'realistic' }> {
  readonly scopes: number;
  /** Whether the config gives `scopes`. If it does not, production may have many more. */
  readonly knowsScopes: boolean;
  /** Whether the vectors are to be as hard to search as the hardest real ones. */
  readonly isHard?: boolean;
}

interface ScriptCorpus {
  readonly name: string;
  readonly kind: 'sql';
  readonly source: Source;
}

/** A corpus of the user's own rows. About `mostRows` of them are taken, and a `share` of those is loaded. */
type ImportedCorpus = (FileCorpus | DatabaseCorpus) & {
  readonly mostRows?: number;
  readonly share?: number;
};

export type ProjectCorpus = GeneratedCorpus | ScriptCorpus | ImportedCorpus;

export async function readCorpus(
  name: string,
  corpus: CorpusConfig,
  options: CorpusReadOptions,
): Promise<ProjectCorpus> {
  switch (corpus.kind) {
    case 'sql': {
      const source = await options.read(corpus.file);
      checkScriptLength(source);
      return { name, kind: 'sql', source };
    }
    case 'file':
      return readFileCorpus(name, corpus, options);
    case 'database':
      return { name, ...corpus, identity: {} };
    case 'realistic':
      return {
        name,
        ...corpus,
        scopes: corpus.scopes ?? DEFAULT_SCOPES,
        knowsScopes: corpus.scopes !== undefined,
      };
    case 'adversarial':
      return { name, ...corpus };
  }
}

/** The paths of a corpus's files, as the config writes them. */
export function corpusFiles(corpus: CorpusConfig): string[] {
  if (corpus.kind === 'sql') return [corpus.file];
  if (corpus.kind !== 'file') return [];
  return [corpus.path, corpus.metadata, corpus.queries].filter((path) => path !== undefined);
}

/** Hashes the corpus's files and checks a pinned hash. The rows are not parsed until they are loaded. */
async function readFileCorpus(
  name: string,
  entry: z.infer<typeof fileCorpus>,
  options: CorpusReadOptions,
): Promise<FileCorpus> {
  const { kind, path, sha256, metadata, queries, build, churn } = entry;
  const recordHash = async (named: string) => {
    const ref = fileRef(options.root, named);
    options.inputs[ref.file] = await hashFile(ref);
    return ref;
  };

  const data = await recordHash(path);
  const actual = options.inputs[data.file] ?? '';
  if (sha256 !== undefined && sha256.toLowerCase() !== actual) {
    throw options.configError(
      ['corpora', name, 'sha256'],
      `${data.file} is not the pinned file: its SHA-256 is ${actual}`,
      'fetch the file again, or pin that hash if it was meant to change',
    );
  }
  return {
    name,
    kind,
    data,
    build,
    churn,
    hints: hints.parse(entry),
    metadata: metadata === undefined ? undefined : await recordHash(metadata),
    realQueries: queries === undefined ? undefined : await recordHash(queries),
  };
}
