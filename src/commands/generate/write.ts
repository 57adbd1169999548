// Writes a generated migration's files: into the project, with the edits to its model, or into a temporary folder for
// the rehearsal.
import { existsSync } from 'node:fs';
import { mkdir, writeFile } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { createPatch, FILE_HEADERS_ONLY } from 'diff';
import { AdvisorError, messageOf, type GenerateReport } from '../../core/index.js';
import { makeTempFolder, TEMP_FOLDER_HELP, type TempFolder } from '../../postgres/index.js';
import { errorIn, fileRef, readText } from '../../project/index.js';
import { writeFileSet } from '../write-files.js';
import type { ComposedMigration } from './compose.js';
import { displayPath, type Destination } from './destination.js';
import type { MigrationFile } from './formats/formats.js';
import { findStaleMentions } from './mentions.js';
import { planModelEdit } from './models/index.js';

export const MIGRATION_WRITE_OPTIONS = {
  what: 'the migration',
  help: 'name another folder with --out',
  isNew: true,
  // Prisma takes every folder among its migrations for one, even a hidden folder.
  stagesOutside: true,
};

const EDIT_OPTIONS = { what: 'the edit', help: 'make the file and its folder writable', keepsOld: true };

/** Saves a migration that has passed its rehearsal, unless this is a dry run, and adds it to the command's report. */
export async function deliverMigration(
  report: GenerateReport,
  { files, change, notes }: ComposedMigration,
  destination: Destination,
  dryRun = false,
): Promise<GenerateReport> {
  const { format, folder, root, isOwn } = destination;
  const { edits = [], byHand = [] } = format.model ? await planModelEdit(format.model, root, change) : {};
  const texts = files.map(({ name, text }) => ({ file: displayPath(join(folder, name)), text }));
  const patches = edits.map(({ file: name, before, after }) => {
    const file = displayPath(join(root, name));
    return {
      file,
      diff: createPatch(file, before, after, undefined, undefined, { headerOptions: FILE_HEADERS_ONLY }),
    };
  });
  const unapplied =
    patches.length > 0 && !isOwn && !dryRun
      ? [
          'The model was not edited, since the migration is not in its folder. Apply the diff when you move it there.',
        ]
      : [];
  const drafted = {
    ...report,
    format: format.id,
    migration: texts,
    patches,
    notes: [
      ...report.notes,
      ...notes,
      ...byHand,
      ...unapplied,
      ...(await findStaleMentions(destination, change, edits)),
    ],
  };
  if (dryRun) return { ...drafted, outcome: 'dry-run' };

  await writeMigration(folder, files);
  const made = isOwn ? edits : [];
  for (const { file, after } of made) await replaceFile(join(root, file), after);
  return {
    ...drafted,
    outcome: 'written',
    files: [...texts, ...(isOwn ? patches : [])].map(({ file }) => file),
  };
}

/** Writes the new files without overwriting any. If that fails, none of them is left. A journal is replaced last. */
export async function writeMigration(folder: string, all: readonly MigrationFile[]): Promise<void> {
  const replaced = all.filter(
    ({ name, replaces }) => replaces !== undefined && existsSync(join(folder, name)),
  );
  for (const { name, replaces } of replaced) {
    const ref = fileRef('.', join(folder, name));
    if ((await readText(ref)).text === replaces) continue;
    throw errorIn(
      ref,
      'this file changed while the migration was being rehearsed',
      'run advisor generate again',
    );
  }
  const files = all.filter((file) => !replaced.includes(file));
  // The up migrations appear last and in the order in which they run. A kill therefore never leaves one without
  // its down, nor a part of a series, such as the drop, without the parts before it.
  const inOrder = [
    ...files.filter((file) => file.isSupporting),
    ...files.filter((file) => !file.isSupporting),
  ];
  const texts = Object.fromEntries(inOrder.reverse().map(({ name, text }) => [name, text]));
  await writeFileSet(folder, texts, MIGRATION_WRITE_OPTIONS);
  for (const { name, text } of replaced) await replaceFile(join(folder, name), text);
}

async function replaceFile(path: string, text: string): Promise<void> {
  await writeFileSet(dirname(path), { [basename(path)]: text }, EDIT_OPTIONS);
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
