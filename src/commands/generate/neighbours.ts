// What lies in and around the folder that a migration is to go in.
import { existsSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, join, relative } from 'node:path';
import { AdvisorError } from '../../core/index.js';
import { JS_MIGRATION, MigrationFolder } from '../../project/index.js';
import type { Neighbours } from './formats/format.js';

export async function readNeighbours(folders: readonly string[]): Promise<Neighbours> {
  const names: string[] = [];
  let code: Neighbours['code'];
  for (const folder of new Set(folders)) {
    const own = await listMigrationNames(folder);
    const name = own.findLast((each) => /^\d/.test(each) && JS_MIGRATION.test(each));
    if (name) code = { name, text: await readFile(join(folder, name), 'utf8') };
    names.push(...own);
  }
  return { names, code, isModule: (await readNearestPackage(folders[0] ?? '.')).isModule };
}

/** None where the folder is yet to be made. */
export async function listMigrationNames(folder: string): Promise<readonly string[]> {
  if (existsSync(folder) && !statSync(folder).isDirectory()) {
    const position = { file: relative('.', folder) };
    throw new AdvisorError('this is a file, and a folder was expected', {
      position,
      help: 'name a folder with --out',
    });
  }
  return existsSync(folder) ? (await MigrationFolder.open(process.cwd(), folder)).names : [];
}

/** What the nearest package.json says, if it can be read. */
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
