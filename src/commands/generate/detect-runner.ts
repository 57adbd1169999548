// Finds which tool runs a project's migrations, and in which folder it keeps them.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, posix, resolve } from 'node:path';
import { escapeRegExp, groupBy, minBy } from '../../core/index.js';
import { detectLayout, listProjectFiles, readMatchingFiles, type SchemaPlan } from '../../project/index.js';
import { VECTOR } from '../init/runners.js';
import { FORMAT_IDS, MIGRATION_FORMATS, type FormatId } from './formats/formats.js';

export interface DetectedRunner {
  readonly format: FormatId;
  /** The absolute path of its folder. */
  readonly folder: string;
  /** Set if no runner was found, to say why the migration is a script. */
  readonly note?: string;
}

/** The folder for a migration that the project's own tool cannot run, and so must not find among its files. */
export const MANUAL_FOLDER = 'manual-migrations';

const MAY_BE_MIGRATION = /(migrat|alembic|drizzle|versions)[^/]*\/|meta\/_journal\.json$/i;
/** The part of a file's path that lies within its migrations folder. */
const WITHIN_FOLDER = /(?<=^|\/)(meta\/[^/]+|down\/[^/]+|[^/]+\/migration\.sql|[^/]+)$/;

/** `tables` names the tables that are searched. Of several folders, the one whose migrations mention them is chosen. */
export async function detectRunner(
  root: string,
  { migrations, command }: SchemaPlan,
  tables: readonly string[],
): Promise<DetectedRunner> {
  if (migrations) return withUnmarkedRunner(migrations.layout.id, migrations.folder.path);

  const paths = await listProjectFiles(root, {
    skipped: [`${MANUAL_FOLDER}/`],
    isWanted: (file) => MAY_BE_MIGRATION.test(file),
  });
  // Django names a table after its app and its model, and the migration has only the model's name.
  const words = tables.flatMap((name) => [name, name.slice(name.lastIndexOf('_') + 1)]);
  const signs = [VECTOR, ...words.map((word) => new RegExp(String.raw`\b${escapeRegExp(word)}\b`, 'i'))];
  const found = [];
  for (const files of groupBy(paths, (file) => file.replace(WITHIN_FOLDER, ''))) {
    const folder = posix.normalize(files[0].replace(WITHIN_FOLDER, ''));
    const sources = await readMatchingFiles(root, files, /./);
    const score = signs.filter((sign) => sources.some(({ text }) => sign.test(text))).length;
    if (score === 0 && folder !== 'migrations/') continue;
    const format =
      FORMAT_IDS.find((id) => {
        const { file, text } = MIGRATION_FORMATS[id].recognises ?? {};
        return sources.some((each) => file?.test(posix.relative(folder, each.file)) && text?.test(each.text));
      }) ?? (await detectLayout(join(root, folder)));
    // Plain SQL files do not show what runs them, nor whether it does so in a transaction.
    const isUnknown = format === 'sql' && (command !== undefined || folder !== 'migrations/');
    if (format && !isUnknown) found.push({ format, folder: resolve(root, folder), score });
  }
  if (found.length > 0) {
    const { format, folder } = minBy(found, ({ score }) => -score);
    return withUnmarkedRunner(format, folder);
  }

  if (await usesNodePgMigrate(root)) return { format: 'node-pg-migrate', folder: join(root, 'migrations') };
  const note =
    'advisor found no migration runner that it can write for, so this is a psql script. Name one with --as.';
  return { format: 'psql', folder: join(root, MANUAL_FOLDER), note };
}

/** node-pg-migrate's SQL files need no marker, so only package.json tells them from plain SQL. */
async function withUnmarkedRunner(format: FormatId, folder: string): Promise<DetectedRunner> {
  return {
    format: format === 'sql' && (await usesNodePgMigrate(folder)) ? 'node-pg-migrate' : format,
    folder,
  };
}

async function usesNodePgMigrate(folder: string): Promise<boolean> {
  return 'node-pg-migrate' in (await readNearestPackage(folder)).dependencies;
}

/** Reads the nearest package.json at or above the folder. One that is missing or invalid counts as empty. */
export async function readNearestPackage(
  folder: string,
): Promise<{ isModule: boolean; dependencies: object }> {
  const path = join(folder, 'package.json');
  if (!existsSync(path) && dirname(folder) !== folder) return readNearestPackage(dirname(folder));
  try {
    const text = (await readFile(path, 'utf8')).replace(/^\uFEFF/, '');
    const { type, dependencies, devDependencies } = JSON.parse(text) as {
      type?: string;
      dependencies?: object;
      devDependencies?: object;
    };
    return { isModule: type === 'module', dependencies: { ...dependencies, ...devDependencies } };
  } catch {
    return { isModule: false, dependencies: {} };
  }
}
