// Writes a generated migration's files: into the project, or into a temporary folder for the rehearsal.
import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { AdvisorError, messageOf } from '../../core/index.js';
import { makeTempFolder, TEMP_FOLDER_HELP, type TempFolder } from '../../postgres/index.js';
import { writeFileSet } from '../write-files.js';
import type { MigrationFile } from './formats/formats.js';

export const MIGRATION_WRITE_OPTIONS = {
  what: 'the migration',
  help: 'name another folder with --out',
  isNew: true,
  // Prisma takes every folder among its migrations for one, even a hidden folder.
  stagesOutside: true,
};

/** Writes the files without overwriting any. If that fails, none of them is left. */
export async function writeMigration(folder: string, files: readonly MigrationFile[]): Promise<void> {
  // The up migrations appear last and in the order in which they run. A kill therefore never leaves one without
  // its down, nor a part of a series, such as the drop, without the parts before it.
  const inOrder = [
    ...files.filter((file) => file.isSupporting),
    ...files.filter((file) => !file.isSupporting),
  ];
  const texts = Object.fromEntries(inOrder.reverse().map(({ name, text }) => [name, text]));
  await writeFileSet(folder, texts, MIGRATION_WRITE_OPTIONS);
}

/** Writes the files into a temporary folder, where a migration runner can read them. */
export async function stageFiles(files: readonly MigrationFile[]): Promise<TempFolder> {
  const folder = makeTempFolder();
  try {
    for (const { name, text } of files) {
      await mkdir(dirname(join(folder.path, name)), { recursive: true });
      await writeFile(join(folder.path, name), text);
    }
    return folder;
  } catch (error) {
    await folder.remove();
    throw new AdvisorError(`the migration could not be put in a temporary folder: ${messageOf(error)}`, {
      help: TEMP_FOLDER_HELP,
    });
  }
}
