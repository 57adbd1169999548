import { basename, join, posix } from 'node:path';
import { AdvisorError, METHOD_PATTERN, unique } from '../../core/index.js';
import {
  detectLayout,
  isSqlFile,
  JS_MIGRATION,
  readMatchingFiles,
  readMigrations,
} from '../../project/index.js';
import type { DraftSchema } from './draft.js';
import { findRunner } from './runners.js';

const MAX_TRIED = 4;
const RUNS_CODE =
  'JS or TS, and not run until you delete this comment. They must open no database connection of their own';
const VECTOR = new RegExp(String.raw`vector|halfvec|sparsevec|\b${METHOD_PATTERN}\b`, 'i');
const VECTOR_TABLE = new RegExp(
  String.raw`^(?=[^]*\bCREATE\s+(?:\w+\s+)?TABLE\b)[^]*(?:\b(?:vector|halfvec|sparsevec)\b|\b${METHOD_PATTERN}\b)`,
  'i',
);

/** The ways in which the project's schema may be made, the likeliest first. There is always one. */
export async function findSchemas(
  root: string,
  files: readonly string[],
): Promise<[DraftSchema, ...DraftSchema[]]> {
  const mayMigrate = files.filter((file) => isSqlFile(file) || /(?:^|\/)\d[^/]*\.[cm]?[jt]s$/.test(file));
  const aboutVectors = await readMatchingFiles(root, mayMigrate, VECTOR);

  // Some runners give each migration a folder, and Flyway searches below its own.
  const parents = aboutVectors.map(({ file }) => posix.dirname(file));
  const folders: string[] = [];
  for (const folder of unique(parents.flatMap((parent) => [posix.dirname(parent), parent]))) {
    const isCovered = folders.some((outer) => outer !== '.' && folder.startsWith(`${outer}/`));
    if (!isCovered && (await detectLayout(join(root, folder)))) folders.push(folder);
  }
  const scripts = aboutVectors
    .filter(({ file, text }) => isSqlFile(file) && VECTOR_TABLE.test(text))
    .map(({ file }) => file)
    .filter(
      (file) => !folders.some((folder) => file.startsWith(`${folder}/`) || posix.dirname(file) === folder),
    );
  // One migration of a folder that cannot be read is not the schema. Applying the folder says what is wrong with it.
  const unread = unique(scripts.flatMap((file) => /^(?:.*\/)?migrat[^/]*(?=\/)/i.exec(file) ?? []));
  const whole = scripts.filter((file) => !unread.some((folder) => file.startsWith(`${folder}/`)));

  const runner = await findRunner(root, files);
  const fromFolder = async (migrations: string): Promise<DraftSchema> => ({
    value: { migrations },
    guess: (await holdsCode(root, migrations)) ? RUNS_CODE : undefined,
  });
  const found: DraftSchema[] = [
    ...(await Promise.all(folders.map(fromFolder))),
    ...whole.map((file) => ({ value: { file } })),
    ...(runner ? [] : await Promise.all(unread.map(fromFolder))),
  ].slice(0, MAX_TRIED);
  if (runner) {
    const guess = `for ${runner.name}, and not run until you delete this comment. It must migrate the database in DATABASE_URL and no other`;
    found.push({ value: { command: runner.command }, guess });
  }
  const [first = { value: { file: 'schema.sql' }, guess: 'make it with pg_dump --schema-only' }, ...others] =
    found;
  return [first, ...others];
}

/** Whether applying a folder would run JS or TS. One that cannot be read runs nothing. */
async function holdsCode(root: string, folder: string): Promise<boolean> {
  try {
    const { list } = await readMigrations(root, folder);
    return list.some(({ file }) => JS_MIGRATION.test(basename(file.path)));
  } catch (error) {
    if (error instanceof AdvisorError) return false;
    throw error;
  }
}
