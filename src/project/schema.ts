// The config's `schema` key, and the plan for creating the schema that is read from the files it names.
import { existsSync } from 'node:fs';
import { posix } from 'node:path';
import { z } from 'zod';
import { unique } from '../core/index.js';
import { checkScriptLength, type Source } from '../sql/index.js';
import type { ConfigError } from './config/read.js';
import { configPath, urlEnv } from './config/values.js';
import { LAYOUT_IDS } from './layouts/layout.js';
import { JS_MIGRATION } from './layouts/node-pg-migrate.js';
import { isInSupabaseFolder } from './layouts/supabase.js';
import { readMigrations, type Migrations } from './migrations.js';
import {
  errorIn,
  fileRef,
  findUnsaved,
  readFileSize,
  readRawStart,
  readText,
  type FileRef,
  type UnsavedFiles,
} from './text-file.js';

const scalar = z.union([z.string(), z.number(), z.boolean()]).transform(String);

export const schemaConfig = z
  .strictObject({
    migrations: configPath.optional().describe('A folder of migrations. Its layout is detected.'),
    file: configPath.optional().describe('One SQL file, written by hand or by pg_dump.'),
    command: z
      .string()
      .min(1)
      .optional()
      .describe('A shell command that applies the schema to the database in DATABASE_URL.'),
    database: z
      .strictObject({ urlEnv })
      .optional()
      .describe('A live database whose schema is copied. It is only read.'),
    before: z
      .array(configPath)
      .default([])
      .describe('SQL files that run first, such as one that creates roles.'),
    after: z
      .array(configPath)
      .default([])
      .describe('SQL files that run last, such as one that is applied by hand.'),
    layout: z.enum(LAYOUT_IDS).optional().describe('The layout of the migrations, where it is unclear.'),
    placeholders: z
      .union([z.record(z.string(), scalar), z.literal(false)], 'expected values by name, or false')
      .optional()
      .describe('Values for ${name} in Flyway and goose migrations. false leaves such text alone.'),
    supabase: z
      .boolean()
      .optional()
      .describe(
        "Whether to create substitutes for Supabase's roles and schemas. Default: on for supabase/migrations.",
      ),
  })
  .refine(
    ({ migrations, file, command, database }) =>
      [migrations, file, command, database].filter(Boolean).length === 1,
    'expected exactly one of migrations, file, command and database',
  )
  .refine(({ migrations, layout }) => migrations !== undefined || layout === undefined, {
    path: ['layout'],
    error: 'expected only together with migrations',
  })
  .refine(({ database, supabase }) => !(database && supabase), {
    path: ['supabase'],
    error: "expected only without schema.database, since a live schema has Supabase's own roles and schemas",
  })
  .describe('How the schema is made.');

export type SchemaConfig = z.infer<typeof schemaConfig>;

/** How to create a project's schema. The parts are applied in the order of these fields. */
export interface SchemaPlan {
  /** Whether the schema needs the roles and schemas that Supabase puts in every database. */
  readonly supabase: boolean;
  /** Supabase's roles.sql, the files under `before`, and then `file`. */
  readonly scripts: readonly Source[];
  readonly migrations?: Migrations;
  readonly command?: { readonly line: string; readonly folder: string };
  /** `url` takes the place of the variable's value. */
  readonly database?: { readonly urlEnv: string; readonly url?: string };
  readonly after: readonly Source[];
  /** The full text of every file above, in the order in which they are applied. */
  readonly sources: readonly Source[];
  readonly configError: ConfigError;
}

export async function readSchemaPlan(
  root: string,
  config: SchemaConfig,
  configError: ConfigError,
  unsaved?: UnsavedFiles,
): Promise<SchemaPlan> {
  const migrations = config.migrations ? await readMigrations(root, config.migrations, config) : undefined;
  const { path } = fileRef(root, config.migrations ?? config.file ?? '.');
  const supabase = config.supabase ?? (config.layout === 'supabase' || isInSupabaseFolder(path));

  // The Supabase CLI runs this file ahead of the migrations.
  const roles = migrations?.layout.id === 'supabase' ? [`${path}/../roles.sql`] : [];
  const names = [...roles.filter((file) => existsSync(file)), ...config.before, config.file ?? []].flat();
  const scripts = [];
  for (const ref of names.map((name) => fileRef(root, name))) {
    scripts.push(findUnsaved(ref, unsaved) ?? (await readScript(ref)));
  }
  const after = [];
  for (const name of config.after) after.push(await readScript(fileRef(root, name)));

  const sources = unique([...scripts, ...(migrations?.list.map(({ file }) => file) ?? []), ...after]);
  sources.forEach(checkScriptLength);

  return {
    supabase,
    scripts,
    migrations,
    command: config.command === undefined ? undefined : { line: config.command, folder: root },
    database: config.database,
    after,
    sources,
    configError,
  };
}

/** Reads an SQL file, and says how to convert one that is a pg_dump archive or is gzipped. */
async function readScript(ref: FileRef): Promise<Source> {
  // In pg_dump's directory format, the archive is a folder that holds toc.dat.
  const isFolder = existsSync(`${ref.path}/toc.dat`);
  if (!isFolder) await readFileSize(ref);
  const start = isFolder ? 'toc.dat' : (await readRawStart(ref, 8)).toString('latin1');
  if (start.startsWith('PGDMP') || start.startsWith('toc.dat')) {
    const help = `convert it: pg_restore --schema-only --file=schema.sql ${ref.file}`;
    throw errorIn(ref, 'this is an archive from pg_dump, not SQL', help);
  }
  if (start.startsWith('\x1f\x8b')) throw errorIn(ref, 'this file is compressed', 'unpack it with gunzip');
  return readText(ref);
}

const RUNNER_IMPORT = /\b(?:import\b[^;'"]*|require\s*\(\s*)(['"])node-pg-migrate\1/g;
const READS_OUTSIDE = /\b(import|require|process|globalThis|global|fetch)\b|\bfrom\s*['"]/;
const GOOSE_READS_ENVIRONMENT = /\+goose\s+envsub\s+on/i;

/** Whether the schema runs a command, or has a migration that can read other files or the environment. */
export function mayReadOtherInputs({ command, migrations }: SchemaPlan): boolean {
  const readsOutside = ({ file, text }: Source) =>
    JS_MIGRATION.test(posix.basename(file))
      ? READS_OUTSIDE.test(text.replace(RUNNER_IMPORT, ''))
      : GOOSE_READS_ENVIRONMENT.test(text);
  return command !== undefined || (migrations?.list.some(({ file }) => readsOutside(file)) ?? false);
}
