// Decides a migration's format and folder, and reads the existing migrations that it has to follow.
import { existsSync, statSync } from 'node:fs';
import { isAbsolute, join, relative, resolve } from 'node:path';
import { AdvisorError, didYouMean, list, type Report } from '../../core/index.js';
import {
  configSchema,
  errorIn,
  loadSchemaOnly,
  loadWithoutCorpora,
  MigrationFolder,
  type Project,
} from '../../project/index.js';
import { LIVE_SOURCES } from '../audit/config-files.js';
import { detectRunner, MANUAL_FOLDER, readNearestPackage } from './detect-runner.js';
import {
  FORMAT_IDS,
  isRecognisedIn,
  layoutForFormat,
  MIGRATION_FORMATS,
  type FormatId,
  type MigrationFormat,
  type Neighbours,
} from './formats/formats.js';
import { NUMERIC_ORDER } from './formats/numbering.js';
import { FIRST_PART_NAME, LAST_PART_HEADER } from './formats/stepwise.js';
import { hasSignature, isWrittenByAdvisor } from './signature.js';

export interface Destination {
  readonly format: MigrationFormat;
  readonly folder: string;
  /** The folder in which the application's code is. */
  readonly root: string;
  /** Whether the project's own runner will find the migration there. */
  readonly isOwn: boolean;
  readonly neighbours: Neighbours;
  /** What the user should know about the choice of format and folder. */
  readonly notes: readonly string[];
}

/** `tables` names the tables that the migration may change, to choose among several folders of migrations. */
export async function findDestination(
  project: Project,
  options: { readonly as?: string; readonly out?: string },
  tables: readonly string[] = [],
): Promise<Destination> {
  const root = applicationFolder(project);
  const detected = await detectRunner(root, project.schema, tables);
  const id = options.as === undefined ? detected.format : parseFormatId(options.as);
  const isOwnFormat = id === detected.format;
  const usual = isOwnFormat ? detected.folder : join(root, MANUAL_FOLDER);
  const folder = options.out === undefined ? usual : resolve(options.out);
  const format = MIGRATION_FORMATS[id];
  const { migrations, scripts, command, database } = project.schema;
  if (
    migrations?.folder.path === folder &&
    !isOwnFormat &&
    layoutForFormat(format) !== migrations.layout.id
  ) {
    const message = `a migration in the ${id} format would break this folder, whose layout is ${migrations.layout.id}`;
    throw errorIn(migrations.folder, message, 'name another with --out');
  }
  const schemaFile = (migrations ?? command ?? database) ? undefined : scripts.at(-1)?.file;
  const inFolder = await readNeighbours([folder]);
  // A folder that holds only advisor's files is one that --out has named before, and not the runner's.
  const hasOthers = inFolder.files.some(({ name, text }) => !name.includes('/') && !isWrittenByAdvisor(text));
  const isOwn = (isOwnFormat && folder === usual) || (hasOthers && isRecognisedIn(format, inFolder.files));
  // A file that --out puts elsewhere will probably be moved to the usual folder, so it must follow the files there too.
  const neighbours = isOwnFormat && !isOwn ? await readNeighbours([usual, folder]) : inFolder;
  return {
    format,
    folder,
    root,
    isOwn,
    neighbours,
    notes: [
      ...((options.as ?? options.out) === undefined && detected.note ? [detected.note] : []),
      ...(schemaFile
        ? [`advisor reads the schema from ${schemaFile}, so bring that up to date once this is applied.`]
        : []),
    ],
  };
}

/** A config says where the migrations are and which tool runs them. Without one, the working directory is the project. */
export async function loadDestinationProject(config = 'advisor.yaml'): Promise<Project> {
  if (existsSync(config) || config !== 'advisor.yaml') return loadWithoutCorpora(config);
  return liveProject();
}

/** A project that has nothing but the schema of a live database. */
export function liveProject(): Promise<Project> {
  const defaults = configSchema.omit({ queries: true }).parse(LIVE_SOURCES);
  return loadSchemaOnly(resolve('.'), defaults, (_, message, help) => new AdvisorError(message, { help }));
}

/** The config that an audit drafts lies beside its report, away from the application. */
function applicationFolder({ root, schema }: Project): string {
  return schema.database && existsSync(join(root, 'report.json')) ? resolve('.') : root;
}

/**
 * Refuses to write the same migration twice. Usually the first copy changes the schema and so outdates
 * the report, but that does not happen if it was written to a folder that the config does not read.
 */
export function checkNotWritten(
  { folder, neighbours }: Destination,
  signature: string,
  help = 'use it, or delete it to have it written again',
): void {
  const written = neighbours.files.find(
    ({ name, text }) => hasSignature(text, signature) && existsSync(join(folder, name)),
  );
  if (!written) return;
  const file = relative('.', join(folder, written.name));
  throw errorIn({ file }, 'this migration has been written already', help);
}

/** Refuses a folder that has only the first parts of a series from this report, as a killed `generate` can leave. */
export async function checkSeriesIsComplete(folder: string, report: Pick<Report, 'id'>): Promise<void> {
  const { files } = await readNeighbours([folder]);
  let unfinished: string | undefined;
  for (const { name, text } of files) {
    if (FIRST_PART_NAME.test(name) && isWrittenByAdvisor(text, report)) unfinished = name;
    else if (LAST_PART_HEADER.test(text)) unfinished = undefined;
  }
  if (unfinished === undefined) return;
  const file = relative('.', join(folder, unfinished));
  const help = 'delete this part and the later ones, with their down files, to have it written again';
  throw errorIn({ file }, 'this migration is incomplete: its last part is missing', help);
}

export function parseFormatId(name: string): FormatId {
  const id = FORMAT_IDS.find((each) => each === name.toLowerCase());
  if (id) return id;
  const help = didYouMean(name, FORMAT_IDS) ?? `the formats are ${list(FORMAT_IDS)}`;
  throw new AdvisorError(`a migration cannot be written as ${name}`, { help });
}

/** A folder that does not exist yet has no migrations. */
async function readNeighbours(folders: readonly string[]): Promise<Neighbours> {
  const texts = new Map<string, string | undefined>();
  for (const path of folders.filter((each) => existsSync(each))) {
    if (!statSync(path).isDirectory()) {
      const file = relative('.', path);
      throw errorIn({ file }, 'this is a file, and a folder was expected', 'name a folder with --out');
    }
    const folder = await MigrationFolder.open(process.cwd(), path);
    for (const name of folder.names) {
      texts.set(name, (await folder.read(name).catch(() => undefined))?.text);
    }
  }
  const [folder = '.'] = folders;
  const names = [...texts.keys()].sort(NUMERIC_ORDER.compare);
  return {
    folder,
    names,
    files: names.flatMap((name) => {
      const text = texts.get(name);
      return text === undefined ? [] : { name, text };
    }),
    isModule: (await readNearestPackage(folder)).isModule,
  };
}

/** A path relative to the working directory, or an absolute one if it lies outside that. */
export function displayPath(path: string): string {
  const fromHere = relative(process.cwd(), path);
  return fromHere.startsWith('..') || isAbsolute(fromHere) ? path : fromHere;
}
