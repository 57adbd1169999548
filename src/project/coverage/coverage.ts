// Finds the project's vector searches that the config does not list, so that a report can say what it leaves out.
import { dirname, relative, resolve, sep } from 'node:path';
import ignore from 'ignore';
import {
  count,
  formatPosition,
  groupBy,
  list,
  unlessRefused,
  type UncoveredSearch,
} from '../../core/index.js';
import {
  errorAt,
  positionAt,
  statementShape,
  withoutComments,
  type Catalog,
  type Source,
} from '../../sql/index.js';
import { corpusFiles } from '../corpora.js';
import { findStatementsNamed } from '../extract/names.js';
import { listProjectFiles } from '../files.js';
import { tryGit } from '../git.js';
import type { ConfiguredProject } from '../project.js';
import type { ProjectQuery } from '../query.js';
import { fileRef, readText } from '../text-file.js';
import { describeCodeIndex, findCodeIndexes } from './code-indexes.js';
import {
  calledBy,
  callPattern,
  findProjectSearches,
  isSearchFunction,
  isSqlOrSourceFile,
  type FoundSearch,
  type ProjectSearches,
} from './find-searches.js';
import { hasInitComment, initCommentOffset, isMadeUp } from './made-up.js';
import { hasRangeOf, type RpcCall } from './rpc-calls.js';

const NOT_COVERED = 'The config does not cover every search, so this result says nothing about';
const MAY_BE_COVERED =
  'Capture cannot tell which code sent its searches, so this result may say nothing about';
const MARK_CAPTURED =
  'Write "advisor: NAME" in a comment above each that was captured, with the name of its query.';
const CAPTURED_FILE = /(?:^|\/)captured\/queries\/\w+\.sql$/;
/** A caveat names at most this many searches. The JSON report lists them all. */
const MAX_NAMED = 20;

const KINDS: Record<UncoveredSearch['kind'], { noun: string; help: string }> = {
  sql: { noun: 'statement', help: 'Add each under queries, or under ignoreSearches.' },
  orm: {
    noun: 'call',
    help: 'Record the SQL that each sends with "advisor capture -- COMMAND", or with "advisor capture --log FILE" if it goes through an HTTP API.',
  },
  function: {
    noun: 'search function',
    help: "Add the application's call of each under queries, or its name under ignoreSearches.",
  },
};

/**
 * Finds the project's searches that no query of the config covers.
 *
 * @throws AdvisorError if a query is still the statement that init made up.
 */
export async function checkCoverage(project: ConfiguredProject): Promise<UncoveredSearch[]> {
  const files = await listApplicationFiles(project);
  const found = await findProjectSearches(project.root, files, appliedSql(project));
  const madeUp = [];
  for (const { name, source } of project.queries) {
    if (!hasInitComment(source)) continue;
    // The file is read again, because numbering the placeholders has removed init's `:query` from `source`.
    const file = await readText(fileRef(project.root, source.file));
    if (isMadeUp(file, found.searches)) madeUp.push({ name, file });
  }
  const names = madeUp.map(({ name }) => name);
  const queries = project.queries.filter(({ name }) => !names.includes(name));
  const uncovered = selectUncovered(found, { ...project, queries });
  if (madeUp[0]) throw madeUpError(madeUp[0].file, names, uncovered);
  return uncovered;
}

/** A caveat for each file that builds a vector index which the applied schema lacks. */
export async function findCodeIndexCaveats(project: ConfiguredProject, catalog: Catalog): Promise<string[]> {
  const applied = new Set(project.schema.sources.map(({ file }) => file));
  const files = (await listApplicationFiles(project)).filter((file) => !applied.has(file));
  return (await findCodeIndexes(project.root, files, catalog)).map(
    (index) =>
      `${formatPosition(index.position)} ${describeCodeIndex(index)}, so this result may not hold for the application. Add the index under schema.after, or the file under ignoreSearches.`,
  );
}

/** Adds the uncovered searches and their caveats to a report, replacing any that came from an earlier run. */
export function withUncovered<Result extends { readonly caveats: readonly string[] }>(
  report: Result,
  uncovered: readonly UncoveredSearch[],
): Result {
  const caveats = groupBy(uncovered, ({ kind, mayBeCaptured }) => mayBeCaptured ?? kind).map((group) => {
    const { noun, help } = KINDS[group[0].kind];
    return group[0].mayBeCaptured
      ? `${MAY_BE_COVERED} some of these: ${describeSearches(group)}. ${MARK_CAPTURED}`
      : `${NOT_COVERED} ${count(group.length, noun)}: ${describeSearches(group)}. ${help}`;
  });
  const others = report.caveats.filter(
    (caveat) => ![NOT_COVERED, MAY_BE_COVERED].some((each) => caveat.startsWith(each)),
  );
  return { ...report, caveats: [...caveats, ...others], uncovered };
}

function madeUpError(file: Source, names: readonly string[], uncovered: readonly UncoveredSearch[]): Error {
  const real = uncovered.length > 0 ? ` The project has these searches: ${describeSearches(uncovered)}` : '';
  return errorAt(
    file,
    initCommentOffset(file),
    `init made up ${list(names)}, and a verdict on a made-up statement says nothing about the application`,
    `put the SQL that the application sends in this file, or point the query's sql at it. If the application sends exactly this, delete this comment${real && '.'}${real}`,
  );
}

/** The searches and search functions that no query covers and that `ignoreSearches` does not list. */
function selectUncovered(
  { searches, functions }: ProjectSearches,
  project: ConfiguredProject,
): UncoveredSearch[] {
  const { root, queries, config } = project;
  const sources = queries.flatMap(({ source, fallback }) =>
    typeof fallback === 'object' ? [source, fallback] : source,
  );
  const texts = new Set(sources.map(({ text }) => normaliseSql(text)));
  const called = calledBy(sources, functions);
  const references = queries
    .flatMap(({ name }) => [config.queries[name]?.sql, config.queries[name]?.fallback])
    .flatMap((reference) => {
      const [, path, name] = /^(.+?)(?:#([^#/]+))?$/.exec(reference ?? '') ?? [];
      return path === undefined ? [] : { file: fileRef(root, path).file, name };
    });

  const captured = queries.filter(({ source }) => CAPTURED_FILE.test(source.file));
  const isSentAs = ({ sql }: FoundSearch, { source }: ProjectQuery) =>
    sql !== undefined && unlessRefused(() => statementShape(sql)) === statementShape(source.text);

  const isCovered = ({ file, markers, sql, statement, rpc }: FoundSearch) =>
    queries.some((query) => markers.includes(query.name) && (!rpc?.range || sendsRangeOf(rpc, query))) ||
    (sql !== undefined && texts.has(normaliseSql(sql))) ||
    (rpc?.isPlain && queries.some((query) => callsFunctionOf(rpc, query) && sendsRangeOf(rpc, query))) ||
    references.some(
      (each) =>
        each.file === file &&
        (each.name === undefined ||
          (statement && findStatementsNamed(each.name, statement.all).includes(statement.own))),
    );
  const uncalled = functions
    .filter((each) => isSearchFunction(each) && !called.has(each))
    .map(({ name, source, offset }) => ({
      kind: 'function' as const,
      ...positionAt(source, offset),
      name,
      reference: null,
    }));

  const paths = ignore({ allowRelativePaths: true }).add(config.ignoreSearches);
  const isIgnored = ({ kind, file, name }: UncoveredSearch) =>
    paths.ignores(file) ||
    config.ignoreSearches.some(
      (each) => each === `${file}#${name}` || (kind === 'function' && each === name),
    );
  const left = searches.filter(
    (search) =>
      !isCovered(search) && !isIgnored(search) && !captured.some((query) => isSentAs(search, query)),
  );

  // A captured statement that matches no code was built by some, and if only one place builds a search, by that one.
  const inCode = searches.filter(({ file }) => !CAPTURED_FILE.test(file));
  const hasUnplaced = captured.some(
    (query) => !inCode.some((search) => search.markers.includes(query.name) || isSentAs(search, query)),
  );
  const built = hasUnplaced ? left.filter(({ sql, rpc }) => sql === undefined && !rpc?.isPlain) : [];
  const listed = left.flatMap((search) => {
    const { kind, file, line, name, reference } = search;
    if (!built.includes(search)) return { kind, file, line, name, reference };
    return built.length > 1 ? { kind, file, line, name, reference, mayBeCaptured: true as const } : [];
  });
  return [...listed, ...uncalled.filter((search) => !isIgnored(search))];
}

function callsFunctionOf({ name }: RpcCall, { source }: ProjectQuery): boolean {
  return callPattern(name).test(withoutComments(source.text));
}

function sendsRangeOf(rpc: RpcCall, { source, params }: ProjectQuery): boolean {
  return hasRangeOf(rpc, source.text, (placeholder) => {
    const given = params[placeholder.slice(1)];
    return typeof given === 'object' && 'value' in given ? given.value : undefined;
  });
}

/** The SQL that creates the schema, in order, without the down sections of migrations. */
function appliedSql({ schema }: ConfiguredProject): Source[] {
  const upSql = new Map<Source, Source[]>(
    schema.migrations?.list.map(({ file, up }) => [file, up.map(({ sql }) => sql)]),
  );
  return schema.sources.flatMap((file) => (upSql.get(file)?.length ? (upSql.get(file) ?? []) : file));
}

/**
 * The files to look for searches in, relative to the config's folder. A subfolder with its own config is another
 * project, and is left out.
 */
async function listApplicationFiles(project: ConfiguredProject): Promise<string[]> {
  const { root, config, candidates } = project;
  const top = await findProjectFolder(project);
  const listed = await listProjectFiles(top, {
    skipped: top === root ? config.ignoreSearches : [],
    isWanted: (file) => isSqlOrSourceFile(file) || /advisor\.ya?ml$/.test(file),
  });
  const files = listed.map((file) => fileRef(root, resolve(top, file)).file);
  const rowFiles = Object.values(config.corpora).flatMap(corpusFiles);
  const skipped = new Set([
    ...rowFiles.map((file) => fileRef(root, file).file),
    ...candidates.flatMap(({ source }) => source?.file ?? []),
  ]);
  const otherProjects = files
    .filter((file) => /(?<!\.\.)\/advisor\.ya?ml$/.test(file))
    .map((file) => file.replace(/[^/]+$/, ''));
  return files.filter(
    (file) =>
      !skipped.has(file) &&
      !/[._]down\.sql$/i.test(file) &&
      !otherProjects.some((folder) => file.startsWith(folder)),
  );
}

/** The config's folder, or its nearest parent within the repository that also holds all the statements. */
async function findProjectFolder({ root, queries }: ConfiguredProject): Promise<string> {
  const isOutside = (folder: string, path: string) => relative(folder, path).split(sep)[0] === '..';
  const paths = queries.map(({ source }) => resolve(root, source.file));
  if (!paths.some((path) => isOutside(root, path))) return root;

  const top = resolve(root, (await tryGit(root, 'rev-parse', '--show-cdup')) ?? '.');
  let folder = root;
  while (folder !== top && paths.some((path) => isOutside(folder, path))) folder = dirname(folder);
  return folder;
}

/** Drops comments and evens out spacing, in which two copies of one statement may differ. */
function normaliseSql(sql: string): string {
  return withoutComments(sql)
    .replace(/[\s;]+/g, ' ')
    .trim();
}

function describeSearches(searches: readonly UncoveredSearch[]): string {
  const rest = searches.length - MAX_NAMED;
  const places = searches.slice(0, MAX_NAMED).map(({ file, line, name, reference }) => {
    const label = reference?.includes('#') ? `#${name}` : name;
    return `${formatPosition({ file, line })}${label && /\D/.test(label) ? ` (${label})` : ''}`;
  });
  return list([...places, ...(rest > 0 ? [`${rest} more`] : [])]);
}
