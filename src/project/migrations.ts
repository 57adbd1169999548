import { extname } from 'node:path';
import { AdvisorError } from '../errors.js';
import { errorAt, type Source } from '../sql/source.js';
import { fileRef, listFolder, readText, type FileRef } from './text-file.js';

export const MIGRATION_EXTENSIONS = ['.sql', '.js', '.mjs', '.cjs', '.ts', '.mts', '.cts'];

export interface Migrations {
  readonly folder: FileRef;
  readonly files: readonly (FileRef & Source)[];
}

const USE_A_SCHEMA_FILE =
  'only node-pg-migrate files can be applied; for another runner, give its result as schema.file';
const FOREIGN_MARKER = /^[ \t]*--[ \t]*(migrate:(up|down)|\+(goose|migrate)[ \t]+(up|down))/im;

/**
 * Lists a node-pg-migrate folder. Given another tool's layout, node-pg-migrate reports success after
 * running both halves of each migration, or none at all, so those are refused here.
 */
export async function readMigrations(root: string, name: string): Promise<Migrations> {
  const folder = fileRef(root, name);
  const entries = await listFolder(folder);
  const names = entries
    .filter(({ name, isFolder }) => !isFolder && MIGRATION_EXTENSIONS.includes(extname(name).toLowerCase()))
    .map(({ name }) => name)
    .filter((name) => !/\.d\.[cm]?ts$/.test(name));
  const refuse = (file: string, message: string) =>
    new AdvisorError(message, { position: { file }, help: USE_A_SCHEMA_FILE });

  const nested = entries.find(({ name, isFolder }) => isFolder && /^\d/.test(name));
  if (nested) throw refuse(`${folder.file}/${nested.name}`, 'this migration is a folder');
  if (names.length === 0) throw refuse(folder.file, 'there is no SQL, JS or TS migration in this folder');

  const files = [];
  for (const each of names) {
    const ref = fileRef(root, `${folder.path}/${each}`);
    if (!/^\d/.test(each)) {
      throw refuse(ref.file, 'the name does not start with a number, so its place in the order is unknown');
    }
    if (/[._](up|down)\.sql$/i.test(each)) {
      throw refuse(ref.file, 'the up and down halves are separate files');
    }
    const source = await readText(ref);
    const marker = FOREIGN_MARKER.exec(source.text);
    if (marker) {
      throw errorAt(source, marker.index, "this marker is another migration tool's", USE_A_SCHEMA_FILE);
    }
    files.push({ ...ref, ...source });
  }
  return { folder, files };
}
