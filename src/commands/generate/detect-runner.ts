// Finds which tool runs a project's migrations, and in which folder it keeps them.
import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, posix, resolve } from 'node:path';
import { groupBy, list, minBy } from '../../core/index.js';
import { mentionsName } from '../../postgres/index.js';
import { detectLayout, listProjectFiles, readMatchingFiles, type SchemaPlan } from '../../project/index.js';
import type { Source } from '../../sql/index.js';
import { VECTOR } from '../init/runners.js';
import { FORMAT_IDS, isRecognisedIn, MIGRATION_FORMATS, type FormatId } from './formats/formats.js';
import { isWrittenByAdvisor } from './signature.js';

export interface DetectedRunner {
  readonly format: FormatId;
  /** The absolute path of its folder. */
  readonly folder: string;
  /** Set if no runner was found, or more than one. */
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
  const found = [];
  for (const files of groupBy(paths, (file) => file.replace(WITHIN_FOLDER, ''))) {
    const folder = posix.normalize(files[0].replace(WITHIN_FOLDER, ''));
    const sources = await readMatchingFiles(root, files, /./);
    const format =
      FORMAT_IDS.find((id) => {
        const ownFiles = sources.map(({ file, text }) => ({ name: posix.relative(folder, file), text }));
        return isRecognisedIn(MIGRATION_FORMATS[id], ownFiles);
      }) ?? (await detectLayout(join(root, folder)));
    const score = scoreFolder(sources, tables, format);
    const isUsual = folder === 'migrations/';
    // Plain SQL files do not show what runs them, nor whether it does so in a transaction.
    const isUnknown = format === 'sql' && (command !== undefined || !isUsual);
    if (format && !isUnknown && (score > 0 || isUsual)) found.push({ format, folder, score });
  }
  if (found.length > 0) {
    const best = minBy(found, ({ score }) => -score);
    const rivals = found
      .filter((each) => each !== best && each.score === best.score)
      .map(({ folder }) => folder);
    const note = `The migration went into ${best.folder}, and ${list(rivals)} could be meant as well. Check that, and name another folder with --out.`;
    const detected = await withUnmarkedRunner(best.format, resolve(root, best.folder));
    return rivals.length > 0 ? { ...detected, note } : detected;
  }

  if (await usesNodePgMigrate(root)) return { format: 'node-pg-migrate', folder: join(root, 'migrations') };
  const note =
    'advisor found no migration runner that it can write for, so this is a psql script. Name one with --as.';
  return { format: 'psql', folder: join(root, MANUAL_FOLDER), note };
}

/** How surely a folder's migrations are those of the tables. Each sign counts for more than all the later ones together. */
function scoreFolder(
  sources: readonly Source[],
  tables: readonly string[],
  format: FormatId | undefined,
): number {
  const mentions = (words: readonly string[]) =>
    words.some((word) => sources.some(({ text }) => mentionsName(text, word)));
  const signs = [
    mentions(tables),
    // Django names a table after its app and its model, and a migration has only the model's name.
    format === 'django' && mentions(tables.map((name) => name.slice(name.lastIndexOf('_') + 1))),
    sources.some(({ text }) => isWrittenByAdvisor(text)),
    sources.some(({ text }) => VECTOR.test(text)),
  ];
  return signs.reduce((score, sign) => 2 * score + Number(sign), 0);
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
