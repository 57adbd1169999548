import { existsSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { AdvisorError } from '../errors.js';
import type { Source } from '../sql/source.js';
import { isInSupabaseFolder } from './layouts/supabase.js';
import { readMigrations, type Migrations } from './migrations.js';
import type { ConfigError } from './read-config.js';
import type { SchemaConfig } from './schema-config.js';
import { fileRef, readText, type FileRef } from './text-file.js';

/** How a project's schema is made. Its parts apply in the order in which they stand here. */
export interface SchemaPlan {
  /** Whether it counts on what Supabase puts in every database. */
  readonly supabase: boolean;
  readonly scripts: readonly Source[];
  readonly migrations?: Migrations;
  readonly command?: { readonly line: string; readonly folder: string };
  readonly database?: { readonly urlEnv: string };
  readonly after: readonly Source[];
  /** Every file that was read for it, whole, in the order in which they apply. */
  readonly sources: readonly Source[];
  readonly configError: ConfigError;
}

export async function readSchemaPlan(
  root: string,
  config: SchemaConfig,
  configError: ConfigError,
): Promise<SchemaPlan> {
  const migrations = config.migrations ? await readMigrations(root, config.migrations, config) : undefined;
  const { path } = fileRef(root, config.migrations ?? config.file ?? '.');
  const supabase = config.supabase ?? (config.layout === 'supabase' || isInSupabaseFolder(path));

  // The Supabase CLI runs this file ahead of the migrations.
  const roles = migrations?.layout.id === 'supabase' ? [`${path}/../roles.sql`] : [];
  const names = [...roles.filter((file) => existsSync(file)), ...config.before, config.file ?? []].flat();
  const scripts = [];
  for (const name of names) scripts.push(await readScript(fileRef(root, name)));
  const after = [];
  for (const name of config.after) after.push(await readScript(fileRef(root, name)));

  return {
    supabase,
    scripts,
    migrations,
    command: config.command === undefined ? undefined : { line: config.command, folder: root },
    database: config.database,
    after,
    sources: [...new Set([...scripts, ...(migrations?.list.map(({ file }) => file) ?? []), ...after])],
    configError,
  };
}

async function readScript(ref: FileRef): Promise<Source> {
  const position = { file: ref.file };
  const start = await firstBytes(ref.path);
  if (start.startsWith('PGDMP') || start.startsWith('toc.dat') || existsSync(`${ref.path}/toc.dat`)) {
    const help = `convert it: pg_restore --schema-only --file=schema.sql ${ref.file}`;
    throw new AdvisorError('this is an archive from pg_dump, not SQL', { position, help });
  }
  if (start.startsWith('\x1f\x8b')) {
    throw new AdvisorError('this file is compressed', { position, help: 'unpack it with gunzip' });
  }
  return readText(ref);
}

/** A file that cannot be read is left for readText to report. */
async function firstBytes(path: string): Promise<string> {
  const file = await open(path).catch(() => undefined);
  const read = await file?.read(Buffer.alloc(8)).catch(() => undefined);
  await file?.close();
  return read?.buffer.toString('latin1') ?? '';
}
