// What can be told to be the same on both sides, without a database. Any doubt counts as a change.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import {
  corpusFiles,
  fileRef,
  JS_MIGRATION,
  runGit,
  type ConfiguredProject,
  type ProjectQuery,
  type SchemaPlan,
} from '../../project/index.js';
import type { MergeBase } from './merge-base.js';

/** What git alone can tell. */
export interface UnchangedInputs {
  /** Every file that was read, but for those of the corpora. */
  readonly sameInputs: boolean;
  /** A file that the base's commit lacks, such as an ignored one, may have changed. */
  readonly sameCorpora: boolean;
  /** Whatever else the schema's own code may read. */
  readonly sameSurroundings: boolean;
}

const OWN_IMPORT = /\b(?:import\b[^;'"]*|require\s*\(\s*)(['"])node-pg-migrate\1/g;
const REACHES_OUT = /\bimport\b|\brequire\b|\bfrom\s*['"]|\bgetBuiltinModule\b/;

export async function findUnchangedInputs(
  project: ConfiguredProject,
  base: MergeBase,
): Promise<UnchangedInputs> {
  const { root, schema, config, queries } = project;
  const fromTop = (file: string) => posix.normalize(base.prefix + fileRef(root, file).file);
  const files = Object.keys(project.inputs).map(fromTop);
  // A file that has been deleted is no longer among the inputs.
  const folders = schema.migrations ? [fromTop(schema.migrations.folder.file)] : [];
  const optional = schema.supabase ? folders.map((folder) => posix.join(folder, '../roles.sql')) : [];
  const elsewhere = files.filter((file) => !folders.some((folder) => file.startsWith(`${folder}/`)));
  const committed = await blobsIn(base, [...folders, ...optional, ...elsewhere]);

  let sameCorpora = true;
  for (const corpus of Object.values(config.corpora)) {
    for (const file of corpusFiles(corpus)) {
      const blobs = await blobsIn(base, [fromTop(file)]);
      // An ignored file that a job does not download is no input of that job.
      sameCorpora &&=
        blobs.size > 0 ? await areAsCommitted(base, blobs) : !existsSync(join(base.top, fromTop(file)));
    }
  }
  return {
    sameInputs:
      !queries.some(({ isImported }) => isImported) &&
      files.every((file) => committed.has(file)) &&
      (await areAsCommitted(base, committed)),
    sameCorpora,
    sameSurroundings: !readsUnseenFiles(schema) || (await isTreeAsCommitted(base)),
  };
}

export function isSameSchema(base: SchemaPlan, head: SchemaPlan): boolean {
  const essence = ({ supabase, scripts, migrations, command, database, after }: SchemaPlan) => [
    [supabase, command?.line, database, migrations?.layout.id],
    [scripts, after].map((sources) => sources.map(({ text }) => text)),
    migrations?.list.map(({ file, up }) => [
      file.file,
      file.text,
      up.map(({ sql, transaction }) => [sql.text, transaction]),
    ]),
  ];
  return isDeepStrictEqual(essence(base), essence(head));
}

/** Whether the keys that bear on every statement are the same. */
export function isSameSetup(base: ConfiguredProject, head: ConfiguredProject): boolean {
  const essence = ({ config: { corpora, columns, postgres, bars, waive, traffic } }: ConfiguredProject) =>
    [corpora, columns, postgres, bars, waive, traffic.scopes] as const;
  return isDeepStrictEqual(essence(base), essence(head));
}

/** The rest of the file that holds a statement may change freely. */
export function isSameQuery(base: ProjectQuery | undefined, head: ProjectQuery): boolean {
  const essence = ({
    source,
    fallback,
    params,
    role,
    login,
    bypassRls,
    settings,
    prepared,
  }: ProjectQuery) => [
    [source.text, typeof fallback === 'object' ? fallback.text : fallback],
    [params, role, login, bypassRls, settings, prepared],
  ];
  return base !== undefined && isDeepStrictEqual(essence(base), essence(head));
}

function readsUnseenFiles({ command, migrations }: SchemaPlan): boolean {
  const code = migrations?.list.filter(({ file }) => JS_MIGRATION.test(posix.basename(file.file))) ?? [];
  return (
    command !== undefined || code.some(({ file }) => REACHES_OUT.test(file.text.replace(OWN_IMPORT, '')))
  );
}

/** The id of each file that the base has at or under some paths. It has none outside the repository. */
async function blobsIn({ top, commit }: MergeBase, paths: readonly string[]): Promise<Map<string, string>> {
  const listing = await runGit({ cwd: top }, 'ls-tree', '-r', '-z', commit, '--', ...paths).catch(() => '');
  return new Map([...listing.matchAll(/ (\w+)\t([^\0]+)/g)].map(([, id = '', file = '']) => [file, id]));
}

async function areAsCommitted({ top }: MergeBase, blobs: ReadonlyMap<string, string>): Promise<boolean> {
  const lines = (items: Iterable<string>) => [...items].map((item) => `${item}\n`).join('');
  const hashing = runGit({ cwd: top, input: lines(blobs.keys()) }, 'hash-object', '--stdin-paths');
  return (await hashing.catch(() => undefined)) === lines(blobs.values());
}

/** Not by git diff, which rewrites the index when it finds that stale. */
async function isTreeAsCommitted({ top, commit }: MergeBase): Promise<boolean> {
  const differences = await Promise.all([
    runGit({ cwd: top }, 'diff-tree', '--name-only', commit, 'HEAD'),
    runGit({ cwd: top }, 'status', '--porcelain', '--untracked-files=normal'),
  ]);
  return differences.join('') === '';
}
