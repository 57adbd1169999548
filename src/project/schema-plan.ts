import { createReadStream, existsSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { checkScriptLength, type Source } from '../sql/index.js';
import { isInSupabaseFolder } from './layouts/supabase.js';
import { readMigrations, type Migrations } from './migrations.js';
import type { ConfigError } from './read-config.js';
import type { SchemaConfig } from './schema-config.js';
import { cannotRead, errorIn, fileRef, readFileSize, readText, type FileRef } from './text-file.js';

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

  const sources = [...new Set([...scripts, ...(migrations?.list.map(({ file }) => file) ?? []), ...after])];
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

async function readScript(ref: FileRef): Promise<Source> {
  // One form of archive is a folder.
  const start = existsSync(`${ref.path}/toc.dat`) ? 'toc.dat' : await firstBytes(ref);
  if (start.startsWith('PGDMP') || start.startsWith('toc.dat')) {
    const help = `convert it: pg_restore --schema-only --file=schema.sql ${ref.file}`;
    throw errorIn(ref, 'this is an archive from pg_dump, not SQL', help);
  }
  if (start.startsWith('\x1f\x8b')) throw errorIn(ref, 'this file is compressed', 'unpack it with gunzip');
  return readText(ref);
}

async function firstBytes(ref: FileRef): Promise<string> {
  await readFileSize(ref);
  const start = await buffer(createReadStream(ref.path, { end: 7 })).catch(cannotRead(ref.file));
  return start.toString('latin1');
}
