// Which runner a migration is written for, and where it goes.
import { readFile } from 'node:fs/promises';
import { join, relative, resolve } from 'node:path';
import { AdvisorError, didYouMean, list } from '../../core/index.js';
import { detectLayout, type LayoutId, type Project } from '../../project/index.js';
import { FORMAT_IDS, type FormatId, type MigrationFormat, type Neighbours } from './formats/format.js';
import { MIGRATION_FORMATS } from './formats/index.js';
import { unwrapComment } from './header.js';
import { listMigrationNames, readNearestPackage, readNeighbours } from './neighbours.js';

export interface Destination {
  readonly format: MigrationFormat;
  readonly folder: string;
  readonly neighbours: Neighbours;
  /** For the files' names. A runner may put those into SQL as they are. */
  readonly words: readonly string[];
  /** What follows from where it goes. */
  readonly notes: readonly string[];
}

/** For what the project's own runner must not find among its files. */
const BY_HAND = 'manual-migrations';
const MAX_TITLE_LETTERS = 60;

export async function findDestination(
  project: Project,
  title: string,
  options: { readonly as?: string; readonly out?: string },
): Promise<Destination> {
  const own = await ownRunner(project);
  const id = options.as === undefined ? own.format : formatNamed(options.as);
  const isOwn = id === own.format;
  const usual = isOwn ? own.folder : join(project.root, BY_HAND);
  const folder = options.out === undefined ? usual : resolve(options.out);
  const format = MIGRATION_FORMATS[id];
  const { migrations, scripts, command, database } = project.schema;
  if (migrations?.folder.path === folder && !isOwn && format.layout !== migrations.layout.id) {
    const message = `a ${id} file would break this folder, whose layout is ${migrations.layout.id}`;
    throw new AdvisorError(message, {
      position: { file: migrations.folder.file },
      help: 'name another with --out',
    });
  }
  const file = (migrations ?? command ?? database) ? undefined : scripts.at(-1)?.file;
  const plain = title.normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase().slice(0, MAX_TITLE_LETTERS);
  return {
    format,
    folder,
    // A file that is written elsewhere is likely to be moved among the others.
    neighbours: await readNeighbours(isOwn ? [usual, folder] : [folder]),
    words: plain.match(/[a-z\d]+/g) ?? ['advisor'],
    notes: [
      ...(isOwn && own.why ? [own.why] : []),
      ...(file
        ? [`advisor reads the schema from ${file}, so bring that up to date once this is applied.`]
        : []),
    ],
  };
}

/** Where the project's schema does not take in the new file, its report stays fresh, and could yield it twice. */
export async function checkNotWritten({ folder, words }: Destination, signature: string): Promise<void> {
  for (const name of await listMigrationNames(folder)) {
    if (!words.every((word) => name.includes(word))) continue;
    const path = join(folder, name);
    if (!unwrapComment(await readFile(path, 'utf8').catch(() => '')).startsWith(unwrapComment(signature)))
      continue;
    throw new AdvisorError('this migration has been written already', {
      position: { file: relative('.', path) },
      help: 'use it, or delete it to have it written anew',
    });
  }
}

async function ownRunner({
  root,
  schema,
}: Project): Promise<{ format: FormatId; folder: string; why?: string }> {
  const byHand = (why: string) => ({
    format: 'psql' as const,
    folder: join(root, BY_HAND),
    why: `${why}, so this is a psql script.`,
  });
  if (schema.command) return byHand('advisor cannot write for the runner in schema.command');

  const folder = schema.migrations?.folder.path ?? join(root, 'migrations');
  const layout: LayoutId | undefined = schema.migrations?.layout.id ?? (await detectLayout(folder));
  if (layout === 'drizzle') {
    return byHand('Drizzle runs every migration in a transaction, where no index can be built concurrently');
  }
  if (layout === undefined && (await listMigrationNames(folder)).length > 0) {
    return byHand('advisor cannot write for the runner of migrations/');
  }
  // Its SQL files need no marker, and then only the dependency tells.
  const isUnmarked = layout === 'sql' && 'node-pg-migrate' in (await readNearestPackage(folder)).dependencies;
  return { format: layout === undefined || isUnmarked ? 'node-pg-migrate' : layout, folder };
}

function formatNamed(name: string): FormatId {
  const id = FORMAT_IDS.find((each) => each === name.toLowerCase());
  if (id) return id;
  const help =
    name.toLowerCase() === 'drizzle'
      ? 'Drizzle cannot leave its transaction: give --as psql'
      : (didYouMean(name, FORMAT_IDS) ?? `the formats are ${list(FORMAT_IDS)}`);
  throw new AdvisorError(`a migration cannot be written as ${name}`, { help });
}
