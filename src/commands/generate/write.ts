import { mkdir, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { AdvisorError, messageOf } from '../../core/index.js';
import { makeTempFolder, TEMP_FOLDER_HELP, type TempFolder } from '../../postgres/index.js';
import { writeFileSet } from '../write-files.js';
import type { MigrationFile } from './formats/format.js';

/** A way back, or a script's settings. */
const COMPANION = /(^|[/.])down[./]|(^|\/)U\d[^/]*$|\.conf$/i;

/** Writes all the files or none, each whole, and never over another. */
export async function writeMigration(folder: string, files: readonly MigrationFile[]): Promise<void> {
  // What a runner would apply appears last, and in its order.
  const isCompanion = ({ name }: MigrationFile) => COMPANION.test(name);
  const inOrder = [...files.filter(isCompanion), ...files.filter((file) => !isCompanion(file))];
  await writeFileSet(folder, Object.fromEntries(inOrder.reverse().map(({ name, text }) => [name, text])), {
    what: 'the migration',
    help: 'name another folder with --out',
    isNew: true,
    // To Prisma, a hidden folder is a migration like any other.
    isWatched: true,
  });
}

/** The same files in a temporary folder, for a runner to read. */
export async function stageFiles(files: readonly MigrationFile[]): Promise<TempFolder> {
  const scratch = makeTempFolder();
  try {
    for (const { name, text } of files) {
      await mkdir(dirname(join(scratch.path, name)), { recursive: true });
      await writeFile(join(scratch.path, name), text);
    }
    return scratch;
  } catch (error) {
    await scratch.remove();
    throw new AdvisorError(`the migration could not be put in a temporary folder: ${messageOf(error)}`, {
      help: TEMP_FOLDER_HELP,
    });
  }
}
