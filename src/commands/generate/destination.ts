// Decides a migration's format and folder, and reads the existing migrations that it has to follow.
import { existsSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import { AdvisorError, didYouMean, list, type Report } from '../../core/index.js';
import {
  detectLayout,
  errorIn,
  JS_MIGRATION,
  MigrationFolder,
  type LayoutId,
  type Project,
} from '../../project/index.js';
import {
  FORMAT_IDS,
  layoutForFormat,
  MIGRATION_FORMATS,
  type FormatId,
  type MigrationFormat,
  type Neighbours,
} from './formats/formats.js';
import { NUMERIC_ORDER } from './formats/numbering.js';
import { FIRST_PART_NAME, LAST_PART_HEADER } from './formats/stepwise.js';
import { isWrittenByAdvisor, unwrapComment } from './header.js';

export interface Destination {
  readonly format: MigrationFormat;
  readonly folder: string;
  readonly neighbours: Neighbours;
  /** The words for the files' names. They are plain letters and digits, because a tool may put a name into SQL unquoted. */
  readonly words: readonly string[];
  /** What the user should know about the choice of format and folder. */
  readonly notes: readonly string[];
}

/** The folder for a migration that the project's own tool cannot run, and so must not find among its files. */
const MANUAL_FOLDER = 'manual-migrations';
const MAX_TITLE_LETTERS = 60;

export async function findDestination(
  project: Project,
  title: string,
  options: { readonly as?: string; readonly out?: string },
): Promise<Destination> {
  const detected = await detectProjectFormat(project);
  const id = options.as === undefined ? detected.format : parseFormatId(options.as);
  const isOwn = id === detected.format;
  const usual = isOwn ? detected.folder : join(project.root, MANUAL_FOLDER);
  const folder = options.out === undefined ? usual : resolve(options.out);
  const format = MIGRATION_FORMATS[id];
  const { migrations, scripts, command, database } = project.schema;
  if (migrations?.folder.path === folder && !isOwn && layoutForFormat(format) !== migrations.layout.id) {
    const message = `a ${id} file would break this folder, whose layout is ${migrations.layout.id}`;
    throw errorIn(migrations.folder, message, 'name another with --out');
  }
  const schemaFile = (migrations ?? command ?? database) ? undefined : scripts.at(-1)?.file;
  const plain = title.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase().slice(0, MAX_TITLE_LETTERS);
  return {
    format,
    folder,
    // A file that --out puts elsewhere will probably be moved to the usual folder, so it must follow the files there too.
    neighbours: await readNeighbours(isOwn ? [usual, folder] : [folder]),
    words: plain.match(/[a-z\d]+/g) ?? ['advisor'],
    notes: [
      ...(isOwn && detected.note ? [detected.note] : []),
      ...(schemaFile
        ? [`advisor reads the schema from ${schemaFile}, so bring that up to date once this is applied.`]
        : []),
    ],
  };
}

/**
 * Refuses to write the same migration twice. Usually the first copy changes the schema and so outdates
 * the report, but that does not happen if it was written to a folder that the config does not read.
 */
export async function checkNotWritten({ folder, words }: Destination, signature: string): Promise<void> {
  for (const name of await listMigrationNames(folder)) {
    if (!words.every((word) => name.includes(word))) continue;
    const path = join(folder, name);
    const text = await readFile(path, 'utf8').catch(() => '');
    if (!unwrapComment(text).startsWith(unwrapComment(signature))) continue;
    const help = 'use it, or delete it to have it written anew';
    throw errorIn({ file: relative('.', path) }, 'this migration has been written already', help);
  }
}

/** Refuses a folder that has only the first parts of a series from this report, as a killed `generate` can leave. */
export async function checkSeriesIsComplete(folder: string, report: Pick<Report, 'id'>): Promise<void> {
  const read = (name: string) => readFile(join(folder, name), 'utf8').catch(() => '');
  let unfinished: string | undefined;
  for (const name of (await listMigrationNames(folder)).toSorted(NUMERIC_ORDER.compare)) {
    if (FIRST_PART_NAME.test(name) && isWrittenByAdvisor(await read(name), report)) unfinished = name;
    else if (unfinished && LAST_PART_HEADER.test(await read(name))) unfinished = undefined;
  }
  if (unfinished === undefined) return;
  const file = relative('.', join(folder, unfinished));
  const help = 'delete this part and the later ones, with their down files, to have it written anew';
  throw errorIn({ file }, 'this migration is incomplete: its last part is missing', help);
}

async function detectProjectFormat({
  root,
  schema,
}: Project): Promise<{ format: FormatId; folder: string; note?: string }> {
  const manualScript = (why: string) => ({
    format: 'psql' as const,
    folder: join(root, MANUAL_FOLDER),
    note: `${why}, so this is a psql script.`,
  });
  if (schema.command) return manualScript('advisor cannot write for the runner in schema.command');

  const folder = schema.migrations?.folder.path ?? join(root, 'migrations');
  const layout: LayoutId | undefined = schema.migrations?.layout.id ?? (await detectLayout(folder));
  if (layout === 'drizzle') {
    return manualScript(
      'Drizzle runs every migration in a transaction, where no index can be built concurrently',
    );
  }
  if (layout === undefined && (await listMigrationNames(folder)).length > 0) {
    return manualScript('advisor cannot write for the runner of migrations/');
  }
  // node-pg-migrate's SQL files need no marker, so only package.json tells them from plain SQL.
  const isUnmarked = layout === 'sql' && 'node-pg-migrate' in (await readNearestPackage(folder)).dependencies;
  return { format: layout === undefined || isUnmarked ? 'node-pg-migrate' : layout, folder };
}

function parseFormatId(name: string): FormatId {
  const id = FORMAT_IDS.find((each) => each === name.toLowerCase());
  if (id) return id;
  const help =
    name.toLowerCase() === 'drizzle'
      ? 'Drizzle cannot leave its transaction: give --as psql'
      : (didYouMean(name, FORMAT_IDS) ?? `the formats are ${list(FORMAT_IDS)}`);
  throw new AdvisorError(`a migration cannot be written as ${name}`, { help });
}

async function readNeighbours(folders: readonly string[]): Promise<Neighbours> {
  const names: string[] = [];
  let code: Neighbours['code'];
  for (const folder of new Set(folders)) {
    const inFolder = await listMigrationNames(folder);
    const name = inFolder.findLast((each) => /^\d/.test(each) && JS_MIGRATION.test(each));
    if (name) code = { name, text: await readFile(join(folder, name), 'utf8') };
    names.push(...inFolder);
  }
  return { names, code, isModule: (await readNearestPackage(folders[0] ?? '.')).isModule };
}

/** A folder that does not exist yet has no migrations. */
async function listMigrationNames(folder: string): Promise<readonly string[]> {
  if (!existsSync(folder)) return [];
  if (statSync(folder).isDirectory()) return (await MigrationFolder.open(process.cwd(), folder)).names;
  const file = relative('.', folder);
  throw errorIn({ file }, 'this is a file, and a folder was expected', 'name a folder with --out');
}

/** Reads the nearest package.json at or above the folder. One that is missing or invalid counts as empty. */
async function readNearestPackage(folder: string): Promise<{ isModule: boolean; dependencies: object }> {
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

/** A path relative to the working directory, or an absolute one if it lies outside that. */
export function displayPath(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith('..') || isAbsolute(fromHere) ? path : fromHere;
}
