// The files that capture keeps in a project, and its record of what it last wrote. By that record it tells the user's
// edits from its own text, and so never overwrites one.
import { existsSync } from 'node:fs';
import { basename, dirname, parse, resolve } from 'node:path';
import { z } from 'zod';
import { asJson, attempt, LIMITS, withoutPasswords } from '../../core/index.js';
import {
  errorIn,
  fileRef,
  hashText,
  readText,
  readUnfinishedConfig,
  type UnfinishedConfig,
} from '../../project/index.js';
import { checkFolderExists } from '../init/new-config.js';

export interface CaptureProject extends UnfinishedConfig {
  readonly root: string;
  /** The config's file name, and its text unless it does not exist yet. */
  readonly configFile: string;
  readonly configText: string | undefined;
  /** The folder of the captured files. Like every path here, it is relative to `root`. */
  readonly folder: string;
  readonly schemaFile: string;
  readonly recordFile: string;
  /** Whether the config has a schema other than the captured file. */
  readonly hasOwnSchema: boolean;
  readonly record: CaptureRecord;
  /** The text of each captured file that exists. */
  readonly texts: ReadonlyMap<string, string>;
}

const recordedSearch = z.object({
  /** `LOG`, `STATISTICS`, or what `commandSource` gives. */
  source: z.string(),
  /** The SQL name of the table that holds its vectors. */
  table: z.string(),
  /** The hash of the statement's file. */
  hash: z.string(),
  entry: z.record(z.string(), z.json()),
  /** When the entry's times were captured, if it has any. */
  timesAt: z.iso.datetime().optional(),
});

const captureRecord = z.object({
  version: z.literal(1),
  /** The hash of the schema's file. */
  schema: z.string().optional(),
  /** The key is the name of the statement's file in the folder `queries`. */
  searches: z.record(z.string().regex(/^\w+\.sql$/), recordedSearch),
});

export type RecordedSearch = z.infer<typeof recordedSearch>;
export type CaptureRecord = z.infer<typeof captureRecord>;

/** The sources of searches other than a command. */
export const LOG = 'log';
export const STATISTICS = 'pg_stat_statements';

const NO_RECORD: CaptureRecord = { version: 1, searches: {} };

export async function readCaptureProject(config: string): Promise<CaptureProject> {
  checkFolderExists(config);
  const root = dirname(resolve(config));
  const read = async (name: string, limit?: typeof LIMITS.configSize) => {
    const ref = fileRef(root, name);
    return existsSync(ref.path) ? (await readText(ref, limit)).text : undefined;
  };
  const configFile = basename(config);
  const configText = await read(configFile, LIMITS.configSize);
  const unfinished = readUnfinishedConfig({ file: configFile, text: configText ?? '' });
  const folder = `${parse(configFile).name.replace(/^\.+/, '')}/captured`;
  const [schemaFile, recordFile] = [`${folder}/schema.sql`, `${folder}/record.json`];
  const record = parseRecord(recordFile, await read(recordFile, LIMITS.configSize));

  const texts = new Map<string, string>();
  for (const file of [
    schemaFile,
    recordFile,
    ...Object.keys(record.searches).map((name) => statementFile(folder, name)),
  ]) {
    const text = await read(file);
    if (text !== undefined) texts.set(file, text);
  }
  const { file = '.' } = unfinished.config.schema;
  const hasOwnSchema = unfinished.hasSchema && fileRef(root, file).file !== schemaFile;
  return {
    ...unfinished,
    root,
    configFile,
    configText,
    folder,
    schemaFile,
    recordFile,
    hasOwnSchema,
    record,
    texts,
  };
}

/** The config's command is one source, however it is edited. Another is known by a hash, as it may hold a secret. */
export function commandSource({ config }: CaptureProject, line: string): string {
  const isConfigured = config.capture === undefined ? !mayHoldSecret(line) : config.capture === line;
  return isConfigured ? 'capture' : `command ${shortHash(line)}`;
}

export function mayHoldSecret(line: string): boolean {
  return (
    withoutPasswords(line) !== line ||
    /(?:secret|passw(?:or)?d|token|api[_-]?key)\w*[= ](?!["']?\$)\S/i.test(line)
  );
}

export function formatStatement({ sql }: { readonly sql: string }): string {
  return `${sql.replace(/\r\n?/g, '\n')}\n`;
}

export function shortHash(text: string): string {
  return hashText(text).slice(0, 16);
}

export function statementFile(folder: string, name: string): string {
  return `${folder}/queries/${name}`;
}

/** The searches are sorted, so that two branches seldom change the same lines. */
export function formatRecord(record: CaptureRecord): string {
  const searches = Object.entries(record.searches).sort(([a], [b]) => (a < b ? -1 : 1));
  return asJson({ ...record, searches: Object.fromEntries(searches) });
}

function parseRecord(file: string, text: string | undefined): CaptureRecord {
  if (text === undefined) return NO_RECORD;
  const result = captureRecord.safeParse(attempt(() => JSON.parse(text) as unknown));
  if (result.success) return result.data;
  const help =
    'restore it from version control, or delete its folder and the queries that point there, and capture again';
  throw errorIn({ file }, 'this is not a record that this version of capture wrote', help);
}
