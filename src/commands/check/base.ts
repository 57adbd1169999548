// Loads the project as it was at the merge base, and works out which queries the pull request can affect. No
// database is needed, and anything that cannot be shown to be the same counts as changed.
import { existsSync } from 'node:fs';
import { join, posix } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { distance } from 'fastest-levenshtein';
import { AdvisorError, list } from '../../core/index.js';
import { applyWaiver, catchProjectError, type FindingDraft } from '../../measure/index.js';
import {
  corpusFiles,
  fileRef,
  loadWithoutCorpora,
  mayReadOtherInputs,
  runGit,
  type ConfiguredProject,
  type ProjectQuery,
  type SchemaPlan,
} from '../../project/index.js';
import type { RunOptions } from '../run.js';
import { readAddedCode } from './added-code.js';
import {
  captureAfresh,
  findCapturing,
  pairCaptured,
  withChangesSince,
  type FreshCapture,
} from './captured.js';
import type { Checkout, MergeBase } from './git.js';
import { barLoosened } from './rules/bar-loosened.js';
import { coverageReduced } from './rules/coverage-reduced.js';
import { migrationEdited } from './rules/migration-edited.js';
import { waiverAdded } from './rules/waiver-added.js';
import type { ChangedFile } from './text-diff.js';

/** A rule about edits that weaken the check itself, such as a lower bar. It compares the two projects' files. */
export type ProjectChangeRule = (base: ConfiguredProject, head: ConfiguredProject) => FindingDraft[];

const PROJECT_CHANGE_RULES = [barLoosened, waiverAdded, coverageReduced, migrationEdited];

export interface BaseProject {
  /** The head, in which each captured query has whatever the application has changed since the base. */
  readonly head: ConfiguredProject;
  /** Absent if the base has no config, or if loading it gave `failure`. */
  readonly project?: ConfiguredProject;
  readonly failure?: AdvisorError;
  readonly sameSchema: boolean;
  /** The names of the head's queries that the pull request can affect. */
  readonly affected: readonly string[];
  /** Those of them that only the schema can affect, since nothing else about them has changed. */
  readonly affectedOnlyBySchema: readonly string[];
  /** The head's migrations that have no file of the same name in the base. */
  readonly unmerged: ReadonlySet<string>;
  /** The added files that mention advisor, if the project's own code applies the schema. They may be its migrations. */
  readonly addedCode: readonly ChangedFile[];
  /** What the `ProjectChangeRule`s found. */
  readonly findings: readonly FindingDraft[];
  /** Notes on what is not compared, and why. */
  readonly caveats: readonly string[];
}

interface HeadFacts {
  readonly unchanged: UnchangedInputs;
  readonly captured: FreshCapture | undefined;
  readonly options: RunOptions;
}

/** `config` is the path of the head's config, from the top of the repository. */
export async function readBase(
  checkout: Checkout,
  config: string,
  given: ConfiguredProject,
  { unchanged, captured, options }: HeadFacts,
): Promise<BaseProject> {
  const names = given.queries.map(({ name }) => name);
  const withoutBase = {
    head: given,
    sameSchema: false,
    affected: names,
    affectedOnlyBySchema: [],
    unmerged: findUnmergedMigrations(given, checkout),
    addedCode: [],
    findings: [],
    caveats: [],
  };
  const path = findBaseConfig(config, checkout);
  if (path === undefined) {
    return {
      ...withoutBase,
      caveats: [`The base has no ${config}, so the head was judged alone, and every fault counts as new.`],
    };
  }
  const loaded = await loadBase(checkout, join(checkout.top, path), options).catch(catchProjectError);
  options.signal?.throwIfAborted();
  if (loaded instanceof AdvisorError) return { ...withoutBase, failure: loaded };

  const current = captured && loaded.captured && withChangesSince(loaded.captured, captured);
  const head = current
    ? await loadWithoutCorpora(join(given.root, current.project.configFile), { unsaved: current.unsaved })
    : given;
  const project = applyQueryRenames(loaded.project, head, pairCaptured(loaded.captured, captured));
  const sameSchema = unchanged.sameIndirectInputs && isSameSchema(project.schema, head.schema);
  const isAllElseSame = unchanged.sameCorpora && isSameSetup(project, head);
  const baseVersion = ({ name }: ProjectQuery) => project.queries.find((old) => old.name === name);
  const added = head.queries.filter((query) => !baseVersion(query)).map(({ name }) => name);
  const same = head.queries
    .filter((query) => isAllElseSame && isSameQuery(baseVersion(query), query))
    .map(({ name }) => name);
  const unaffected = sameSchema ? same : [];
  return {
    ...withoutBase,
    head,
    project,
    sameSchema,
    addedCode: await readAddedCode(head, checkout),
    affected: names.filter((name) => !unaffected.includes(name)),
    affectedOnlyBySchema: sameSchema ? [] : same,
    findings: PROJECT_CHANGE_RULES.flatMap((rule) => rule(project, head)).map((finding) =>
      applyWaiver(finding, head.waivers),
    ),
    caveats: [
      ...(path === config ? [] : [`The base has its config at ${path}.`]),
      ...(added.length > 0 ? [`The base lacks ${list(added)}, so every fault there counts as new.`] : []),
    ],
  };
}

/** Loads the base's project. If its config has a command to capture, that runs in the checkout first. */
async function loadBase(checkout: Checkout, file: string, options: RunOptions) {
  const capturing = await findCapturing(file);
  if (capturing) await checkout.detach();
  const onProgress = (message: string) => options.onProgress?.(`${message}, for the base`);
  const captured = capturing && (await captureAfresh(capturing, { ...options, onProgress }, checkout));
  const project = await loadWithoutCorpora(file, { unsaved: captured?.unsaved });
  if (project.schema.command && !capturing) await checkout.detach();
  return { project, captured };
}

/**
 * Finds the config in the base. If it is not at the same path, and exactly one config has gone from the working
 * tree, it was moved from there.
 */
function findBaseConfig(config: string, { top, workingTree, files }: Checkout): string | undefined {
  if (existsSync(join(top, config))) return config;
  const isConfig = (name: string) => name === posix.basename(config) || /^\.?advisor\.ya?ml$/.test(name);
  const gone = files.filter((file) => isConfig(posix.basename(file)) && !existsSync(join(workingTree, file)));
  return gone.length === 1 ? gone[0] : undefined;
}

/** Migrations are matched by their path within the migrations folder, since the folder itself may have moved. */
function findUnmergedMigrations(
  { schema: { migrations } }: ConfiguredProject,
  { files }: Checkout,
): Set<string> {
  const names = migrations?.list.map(({ file }) => file.file) ?? [];
  const endings = new Set(
    files.flatMap((file) => file.split('/').map((_, depth, parts) => parts.slice(depth).join('/'))),
  );
  return new Set(names.filter((name) => !endings.has(posix.relative(migrations?.folder.file ?? '', name))));
}

/**
 * Gives each of the base's queries the name that it has in the head. A query counts as renamed if its SQL is
 * similar, or comes from the same place. `paired` has the new names of captured queries, which are known already.
 */
function applyQueryRenames(
  base: ConfiguredProject,
  head: ConfiguredProject,
  paired: ReadonlyMap<string, string>,
): ConfiguredProject {
  const added = head.queries.filter(({ name }) => !base.queries.some((each) => each.name === name));
  const isRenamed = (old: ProjectQuery, now: ProjectQuery) =>
    isSimilarText(old.source.text, now.source.text) ||
    base.config.queries[old.name]?.sql === head.config.queries[now.name]?.sql;

  const names = new Map(paired);
  for (const old of base.queries.filter(
    ({ name }) => !names.has(name) && !head.queries.some((each) => each.name === name),
  )) {
    const free = added.filter((each) => isRenamed(old, each) && ![...names.values()].includes(each.name));
    const now = free.find(({ source }) => source.text === old.source.text) ?? free[0];
    if (now) names.set(old.name, now.name);
  }
  // A captured query that has no counterpart must not be taken for the one that now has its name.
  const taken = new Set(names.values());
  for (const { name } of base.queries) {
    if (!names.has(name) && taken.has(name)) names.set(name, `${name} of the base`);
  }
  return {
    ...base,
    queries: base.queries.flatMap((query) => {
      const name = names.get(query.name) ?? query.name;
      // The user's own query stays in the head beside the captured one that has taken its place.
      const isKept =
        name !== query.name &&
        !taken.has(query.name) &&
        head.queries.some((each) => each.name === query.name);
      return [{ ...query, name }, ...(isKept ? [query] : [])];
    }),
    waivers: base.waivers.map((each) =>
      each.query ? { ...each, query: names.get(each.query) ?? each.query } : each,
    ),
  };
}

function isSimilarText(a: string, b: string): boolean {
  return distance(a, b) <= Math.max(a.length, b.length) / 4;
}

/** Which of the project's inputs git shows to be the same as at the merge base. */
interface UnchangedInputs {
  /** Every file that the project was loaded from, except those of the corpora. */
  readonly sameInputs: boolean;
  /** The files of the corpora. One that is not committed, such as an ignored file, counts as changed. */
  readonly sameCorpora: boolean;
  /** Any other file that a schema command or a JS migration might read. */
  readonly sameIndirectInputs: boolean;
}

export async function findUnchangedInputs(
  project: ConfiguredProject,
  base: MergeBase,
): Promise<UnchangedInputs> {
  const { root, schema, config, queries } = project;
  const fromTop = (file: string) => posix.normalize(base.prefix + fileRef(root, file).file);
  const files = Object.keys(project.inputs).map(fromTop);
  // The migrations folder is listed whole, because a deleted migration is no longer among the head's inputs.
  const folders = schema.migrations ? [fromTop(schema.migrations.folder.file)] : [];
  const optional = schema.supabase ? folders.map((folder) => posix.join(folder, '../roles.sql')) : [];
  const elsewhere = files.filter((file) => !folders.some((folder) => file.startsWith(`${folder}/`)));
  const committed = await listBlobs(base, [...folders, ...optional, ...elsewhere]);

  let sameCorpora = true;
  for (const corpus of Object.values(config.corpora)) {
    for (const file of corpusFiles(corpus)) {
      const blobs = await listBlobs(base, [fromTop(file)]);
      // A file that is in neither the base nor the working tree, such as one that this job does not download, is unchanged.
      sameCorpora &&=
        blobs.size > 0 ? await areAsCommitted(base, blobs) : !existsSync(join(base.top, fromTop(file)));
    }
  }
  return {
    sameInputs:
      !queries.some(({ isImported }) => isImported) &&
      (config.capture === undefined || (await isTreeAsCommitted(base))) &&
      files.every((file) => committed.has(file)) &&
      (await areAsCommitted(base, committed)),
    sameCorpora,
    sameIndirectInputs: !mayReadOtherInputs(schema) || (await isTreeAsCommitted(base)),
  };
}

function isSameSchema(base: SchemaPlan, head: SchemaPlan): boolean {
  const relevantParts = ({ supabase, scripts, migrations, command, database, after }: SchemaPlan) => [
    [supabase, command?.line, database, migrations?.layout.id],
    [scripts, after].map((sources) => sources.map(({ text }) => text)),
    migrations?.list.map(({ file, up }) => [
      file.file,
      file.text,
      up.map(({ sql, transaction }) => [sql.text, transaction]),
    ]),
  ];
  return isDeepStrictEqual(relevantParts(base), relevantParts(head));
}

/** Whether the config keys that affect every statement are the same. */
function isSameSetup(base: ConfiguredProject, head: ConfiguredProject): boolean {
  const keys = ['corpora', 'columns', 'postgres', 'productionRows', 'bars', 'waive'] as const;
  const relevantParts = ({ config }: ConfiguredProject) => [
    keys.map((key) => config[key]),
    config.traffic.scopes,
  ];
  return isDeepStrictEqual(relevantParts(base), relevantParts(head));
}

/** Compares a statement's text and options. The rest of the file that it comes from may change freely. */
function isSameQuery(base: ProjectQuery | undefined, head: ProjectQuery): boolean {
  const relevantParts = (query: ProjectQuery) => {
    const { source, fallback, params, role, login, bypassRls, settings, prepared } = query;
    const fallbackText = typeof fallback === 'object' ? fallback.text : fallback;
    return [source.text, fallbackText, params, role, login, bypassRls, settings, prepared];
  };
  return base !== undefined && isDeepStrictEqual(relevantParts(base), relevantParts(head));
}

/** Maps each of the base's files at or under `paths` to its blob id. The map is empty if a path is outside the repository. */
async function listBlobs({ top, commit }: MergeBase, paths: readonly string[]): Promise<Map<string, string>> {
  const listing = await runGit({ cwd: top }, 'ls-tree', '-r', '-z', commit, '--', ...paths).catch(() => '');
  return new Map([...listing.matchAll(/ (\w+)\t([^\0]+)/g)].map(([, id = '', file = '']) => [file, id]));
}

async function areAsCommitted({ top }: MergeBase, blobs: ReadonlyMap<string, string>): Promise<boolean> {
  const lines = (items: Iterable<string>) => [...items].map((item) => `${item}\n`).join('');
  const hashing = runGit({ cwd: top, input: lines(blobs.keys()) }, 'hash-object', '--stdin-paths');
  return (await hashing.catch(() => undefined)) === lines(blobs.values());
}

/** Whether the whole working tree equals the base. This avoids `git diff`, which rewrites the user's index when it is stale. */
async function isTreeAsCommitted({ top, commit }: MergeBase): Promise<boolean> {
  const differences = await Promise.all([
    runGit({ cwd: top }, 'diff-tree', '--name-only', commit, 'HEAD'),
    runGit({ cwd: top }, 'status', '--porcelain', '--untracked-files=normal'),
  ]);
  return differences.join('') === '';
}
