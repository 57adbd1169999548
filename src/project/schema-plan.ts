import type { Source } from '../sql/source.js';
import { readMigrations, type Migrations } from './migrations.js';
import type { ConfigError } from './read-config.js';
import type { SchemaConfig } from './schema-config.js';
import { fileRef, readText } from './text-file.js';

/** How a project's schema is made. */
export interface SchemaPlan {
  /** SQL files that run in order, before any migrations. */
  readonly scripts: readonly Source[];
  readonly migrations?: Migrations;
  /** Every file that was read for it, whole, in the order in which they apply. */
  readonly sources: readonly Source[];
  readonly configError: ConfigError;
}

export async function readSchemaPlan(
  root: string,
  config: SchemaConfig,
  configError: ConfigError,
): Promise<SchemaPlan> {
  const scripts = [];
  for (const name of [...config.before, config.file ?? []].flat()) {
    scripts.push(await readText(fileRef(root, name)));
  }
  const migrations = config.migrations ? await readMigrations(root, config.migrations) : undefined;
  return { scripts, migrations, sources: [...scripts, ...(migrations?.files ?? [])], configError };
}
