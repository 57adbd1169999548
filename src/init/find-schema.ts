import { join, posix } from 'node:path';
import { unique } from '../collections.js';
import { isSqlFile } from '../extract/statements.js';
import { detectLayout } from '../project/migrations.js';
import type { DraftSchema } from './draft.js';
import { readMatching } from './files.js';
import { findRunner } from './runners.js';

const MAX_TRIED = 4;
const VECTOR = /vector|halfvec|sparsevec|\bhnsw\b|\bivfflat\b/i;
const VECTOR_TABLE =
  /^(?=[^]*\bCREATE\s+(?:\w+\s+)?TABLE\b)[^]*(?:\b(?:vector|halfvec|sparsevec)\b|\bhnsw\b|\bivfflat\b)/i;

/** The ways in which the project's schema may be made, the likeliest first. There is always one. */
export async function findSchemas(
  root: string,
  files: readonly string[],
): Promise<[DraftSchema, ...DraftSchema[]]> {
  const mayMigrate = files.filter((file) => isSqlFile(file) || /(?:^|\/)\d[^/]*\.[cm]?[jt]s$/.test(file));
  const aboutVectors = await readMatching(root, mayMigrate, VECTOR);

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
  const found: DraftSchema[] = [
    ...folders.map((migrations) => ({ value: { migrations } })),
    ...whole.map((file) => ({ value: { file } })),
    ...(runner ? [] : unread.map((migrations) => ({ value: { migrations } }))),
  ].slice(0, MAX_TRIED);
  if (runner) {
    const guess = `for ${runner.name}, and not run yet. It must migrate the database in DATABASE_URL and no other`;
    found.push({ value: { command: runner.command }, guess });
  }
  const [first = { value: { file: 'schema.sql' }, guess: 'make it with pg_dump --schema-only' }, ...others] =
    found;
  return [first, ...others];
}
