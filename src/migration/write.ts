import { constants } from 'node:fs';
import { copyFile, link, mkdir, rm, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { AdvisorError, messageOf } from '../errors.js';
import type { MigrationFile } from './formats/format.js';

/** Writes all the files or none, each whole, and never over another. */
export async function writeFiles(folder: string, files: readonly MigrationFile[]): Promise<void> {
  const made: string[] = [];
  for (const { name, text } of files) {
    const path = join(folder, name);
    // Runners pass over hidden files.
    const draft = join(dirname(path), `.${basename(path)}.${process.pid}`);
    try {
      const firstNew = await mkdir(dirname(path), { recursive: true });
      if (firstNew) made.push(firstNew);
      await writeFile(draft, text);
      // Unlike a rename, these fail if the name is taken. Some file systems have no links.
      await link(draft, path).catch(() => copyFile(draft, path, constants.COPYFILE_EXCL));
      made.push(path);
    } catch (error) {
      for (const each of made) await rm(each, { recursive: true, force: true });
      throw new AdvisorError(`the migration could not be written: ${messageOf(error)}`, {
        position: { file: path },
        help: 'name another folder with --out',
      });
    } finally {
      await rm(draft, { force: true }).catch(() => undefined);
    }
  }
}
