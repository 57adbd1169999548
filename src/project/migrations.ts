// Detects which runner's layout a folder of migrations has, and reads the folder with that layout.
import { basename } from 'node:path';
import { ignoreRefusal, list } from '../core/index.js';
import { dbmate } from './layouts/dbmate.js';
import { drizzle } from './layouts/drizzle.js';
import { flyway } from './layouts/flyway.js';
import { MigrationFolder } from './layouts/folder.js';
import { golangMigrate } from './layouts/golang-migrate.js';
import { goose } from './layouts/goose.js';
import {
  NUMBERED_SQL,
  USE_A_COMMAND,
  type LayoutId,
  type LayoutOptions,
  type Migration,
  type MigrationLayout,
} from './layouts/layout.js';
import { nodePgMigrate } from './layouts/node-pg-migrate.js';
import { plainSql } from './layouts/plain-sql.js';
import { prisma } from './layouts/prisma.js';
import { isInSupabaseFolder, supabase } from './layouts/supabase.js';
import type { FileRef } from './text-file.js';

const LAYOUTS: Readonly<Record<LayoutId, MigrationLayout>> = {
  'node-pg-migrate': nodePgMigrate,
  sql: plainSql,
  'golang-migrate': golangMigrate,
  dbmate,
  goose,
  flyway,
  prisma,
  drizzle,
  supabase,
};

export interface Migrations {
  readonly folder: FileRef;
  readonly layout: MigrationLayout;
  /** The migrations, in the order in which they are applied. */
  readonly list: readonly Migration[];
}

/** Reads a folder as its own runner would. The layout is detected from the files, unless `layout` names it. */
export async function readMigrations(
  root: string,
  name: string,
  options: LayoutOptions & { readonly layout?: LayoutId } = {},
): Promise<Migrations> {
  const folder = await MigrationFolder.open(root, name);
  const layout = options.layout ? LAYOUTS[options.layout] : await identifyLayout(folder);
  const list = await layout.read(folder, options);
  if (list.length === 0) {
    const message = `there is no ${options.layout ?? 'SQL, JS or TS'} migration in this folder`;
    throw folder.errorIn('.', message, `name the folder that holds them, or ${USE_A_COMMAND}`);
  }
  return { folder: folder.ref, layout, list };
}

/** The layout of a folder, or undefined if the folder holds no migrations that can be applied. */
export async function detectLayout(path: string): Promise<LayoutId | undefined> {
  try {
    // Flyway searches subfolders, so any parent of its folder would match too. Unless the folder is named for
    // migrations, it must hold a Flyway file itself.
    const isNamedForMigrations = /migrat/i.test(basename(path));
    const folder = await MigrationFolder.open(path, '.', isNamedForMigrations ? undefined : 1);
    const layout = await identifyLayout(folder);
    if (layout === flyway && !isNamedForMigrations && folder.matching(/^[VB]\d[^/]*$/).length === 0) {
      return undefined;
    }
    return (await layout.read(folder, { placeholders: false })).length > 0 ? layout.id : undefined;
  } catch (error) {
    ignoreRefusal(error);
    return;
  }
}

async function identifyLayout(folder: MigrationFolder): Promise<MigrationLayout> {
  const found = [];
  for (const layout of Object.values(LAYOUTS)) {
    const file = await layout.findDistinctiveFile(folder);
    if (file !== undefined) found.push({ layout, file });
  }
  if (found.length > 1) {
    const signs = list(found.map(({ layout, file }) => `${layout.id} (${file})`));
    const help = 'say which it is with schema.layout, or move the other files out of the folder';
    throw folder.errorIn('.', `the folder mixes layouts: ${signs}`, help);
  }

  const layout = found[0]?.layout ?? (isInSupabaseFolder(folder.ref.path) ? supabase : plainSql);
  // Flyway and Prisma ignore plain numbered files, which another runner of the project may well apply.
  const ignoresNumbered = layout === flyway || layout === prisma;
  const [stray] = ignoresNumbered ? folder.matching(NUMBERED_SQL) : [];
  if (stray) {
    const help = `move it out of the folder, or set schema.layout to ${layout.id} to leave it out`;
    throw folder.errorIn(stray, `the folder mixes layouts: ${layout.id} would skip this file`, help);
  }
  return layout;
}
