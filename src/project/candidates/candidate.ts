// A candidate is an SQL file that proposes one change. This file reads candidates and classifies their changes.
import type { Node, VariableSetStmt } from 'libpg-query';
import {
  AdvisorError,
  BASELINE,
  CHANGES,
  didYouMean,
  findIndexMethod,
  lacksFeature,
  LIMITS,
  listChoices,
  newestFeatureIn,
  overLimit,
  type Change,
  type PgvectorFeature,
} from '../../core/index.js';
import { errorAt, findNodes, isServerWide, readConstant, tokenize, type Source } from '../../sql/index.js';
import { numberRewrite, type ProjectQuery, type ReadInput } from '../query.js';
import { errorIn, listFolder, type FileRef } from '../text-file.js';
import { parseCandidateStatements, type ForEach, type ForEachVariable } from './directives.js';

/** One statement of a candidate that changes the database. With `forEach`, it runs once for each scope. */
export interface Ddl {
  readonly source: Source;
  readonly node: Node;
  readonly forEach?: ForEach;
  readonly variables: readonly ForEachVariable[];
}

/** One proposed change. The project as it stands is the candidate that changes nothing. */
export interface Candidate {
  readonly name: string;
  readonly source?: Source;
  readonly ddl: readonly Ddl[];
  readonly settings: readonly CandidateSetting[];
  /** The last maintenance_work_mem that the file sets, for its index builds. */
  readonly buildMemory?: string;
  /** Whether a short result is followed by an exact search, as `-- advisor: fallback exact` asks. */
  readonly fallback: boolean;
  /** Rewritten statements, by the name of the query that each replaces. */
  readonly replacements: ReadonlyMap<string, Source>;
  /** Why the file could not be read as a candidate. */
  readonly problem?: AdvisorError;
}

export const baseline: Candidate = {
  name: BASELINE,
  ddl: [],
  settings: [],
  fallback: false,
  replacements: new Map(),
};

/** The fields of a query that are needed to read a candidate. */
type QueryOutline = Pick<ProjectQuery, 'name' | 'role' | 'login' | 'settings' | 'placeholders'>;

/** A setting that a candidate makes with SET, ALTER ROLE or ALTER DATABASE. */
export interface CandidateSetting {
  readonly name: string;
  readonly value: string;
  readonly source: Source;
  /** The names of the queries that the setting applies to. */
  readonly queries: readonly string[];
  /** The role that ALTER ROLE stores the setting for. It is null for a whole database, and absent for SET. */
  readonly storedFor?: string | null;
  /** True for an ALTER ROLE without IN DATABASE. */
  readonly isServerWide?: boolean;
}

/** A candidate sets these for its own DDL, so they are not applied to the queries. */
const BUILD_SETTINGS = [
  'maintenance_work_mem',
  'max_parallel_maintenance_workers',
  'lock_timeout',
  'statement_timeout',
];

/** @throws AdvisorError if the file is not a valid candidate for these queries. */
export function parseCandidate(name: string, source: Source, outlines: readonly QueryOutline[]): Candidate {
  const { statements, fallback } = parseCandidateStatements(source);

  const ddl: Ddl[] = [];
  const settings: CandidateSetting[] = [];
  const replacements = new Map<string, Source>();
  for (const { source: statement, node, directive, variables } of statements) {
    const forEach = directive?.kind === 'for-each' ? directive.forEach : undefined;
    checkVariables(statement, variables, forEach);

    if (directive?.kind === 'only') {
      if (!node || !('VariableSetStmt' in node)) {
        const help = 'put it just before a SET LOCAL';
        throw errorAt(source, directive.offset, 'this "only" directive is not above a SET', help);
      }
      settings.push(...parseSetting(statement, node, [findQuery(source, directive, outlines)]));
    } else if (directive?.kind === 'replaces') {
      const { name, placeholders } = findQuery(source, directive, outlines);
      if (replacements.has(name)) {
        throw errorAt(source, directive.offset, `${name} is replaced twice`, 'keep one of the statements');
      }
      replacements.set(name, numberRewrite({ source: statement }, placeholders, name));
    } else if (node && findSetClause(node)) {
      settings.push(...parseSetting(statement, node, outlines));
    } else if (node && !('TransactionStmt' in node)) {
      ddl.push(checkDdl({ source: statement, node, forEach, variables }, outlines));
    }
  }

  const buildMemory = statements.flatMap(({ node }) => (node && findBuildMemory(node)) ?? []).at(-1);
  const candidate = { name, source, ddl, settings, buildMemory, replacements, fallback };
  if (classifyChanges(candidate).length === 0) {
    throw errorAt(source, 0, 'the file changes nothing', 'add DDL, a SET LOCAL or a directive');
  }
  return candidate;
}

/** Returns the newest feature of pgvector that a candidate uses, if the given version lacks it. */
export function findMissingFeature(
  { ddl, settings, replacements }: Candidate,
  pgvector: string | undefined,
): PgvectorFeature | undefined {
  const statements = [...ddl.map(({ source }) => source), ...replacements.values()];
  const words = statements.flatMap((source) => tokenize(source).tokens.map(({ text }) => text.toLowerCase()));
  const feature = newestFeatureIn([...settings.map(({ name }) => name), ...words].join(' '));
  return pgvector !== undefined && lacksFeature(pgvector, feature) ? feature : undefined;
}

/** A key that is equal for two candidates that run the same DDL. */
export function ddlKey({ ddl }: Candidate): string {
  return JSON.stringify(ddl.map(({ source, forEach }) => [source.text, forEach]));
}

/**
 * Reads each .sql file of a folder. An invalid file becomes a candidate with a `problem`, so that it is reported
 * and the other candidates still run.
 */
export async function readCandidates(
  folder: FileRef,
  queries: readonly ProjectQuery[],
  read: ReadInput,
): Promise<Candidate[]> {
  const files = (await listFolder(folder)).filter(({ name, isFolder }) => !isFolder && /\.sql$/i.test(name));
  if (files.length > LIMITS.candidates.most) {
    throw errorIn(folder, ...overLimit('the folder holds more than', LIMITS.candidates));
  }

  const candidates: Candidate[] = [];
  for (const file of files) {
    const name = file.name.slice(0, -'.sql'.length);
    const taken = name === BASELINE || candidates.some((other) => other.name === name);
    let source;
    try {
      source = await read(`${folder.path}/${file.name}`, LIMITS.candidateSize);
      if (taken) throw errorIn(source, `the name ${name} is taken`, 'rename the file');
      candidates.push(parseCandidate(name, source, queries));
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      candidates.push({ ...baseline, name: taken ? file.name : name, source, problem: error });
    }
  }
  return candidates;
}

/** The kinds of change that a candidate makes. `observed` adds the kinds that only running it revealed. */
export function classifyChanges(
  { ddl, settings, fallback, replacements }: Candidate,
  observed: readonly Change[] = [],
): Change[] {
  const partialVectorIndexes = new Set(
    findNodes(ddl, 'IndexStmt').filter(
      ({ whereClause, accessMethod }) => whereClause && findIndexMethod(accessMethod),
    ),
  );
  const kinds = ddl.flatMap(({ node, forEach }): Change[] => {
    if (isHousekeeping(node)) return [];
    if (isPartitioning(node)) return ['partition'];
    const oneOfSeveral =
      'IndexStmt' in node && partialVectorIndexes.size > 1 && partialVectorIndexes.has(node.IndexStmt);
    return [forEach || oneOfSeveral ? 'per-scope-index' : 'index'];
  });
  if (settings.length > 0) kinds.push('setting');
  if (fallback || replacements.size > 0) kinds.push('statement');
  return CHANGES.filter((change) => kinds.includes(change) || observed.includes(change));
}

/** Whether a statement creates a partitioned table or a partition. */
export function isPartitioning(node: Node): boolean {
  return 'CreateStmt' in node && (node.CreateStmt.partspec ?? node.CreateStmt.partbound) !== undefined;
}

/** Whether a statement is a plain VACUUM or ANALYZE. VACUUM FULL does not count, as it rebuilds indexes. */
export function isHousekeeping(node: Node): boolean {
  return 'VacuumStmt' in node && !findNodes(node, 'DefElem').some(({ defname }) => defname === 'full');
}

/** Whether the application makes this setting itself for a query, which overrides a stored setting. */
export function isSetByQuery({ settings }: Pick<ProjectQuery, 'settings'>, name: string): boolean {
  return Object.keys(settings).some((own) => own.toLowerCase() === name);
}

/** Each variable must be a column of the statement's for-each, and each of those columns must be used. */
function checkVariables(
  source: Source,
  variables: readonly ForEachVariable[],
  forEach: ForEach | undefined,
): void {
  const stray = variables.find(({ column }) => !forEach?.columns.includes(column));
  if (stray) {
    const help = `put -- advisor: for-each ${stray.column} above the statement`;
    throw errorAt(source, stray.start, `nothing gives a value to ${stray.column}`, help);
  }
  const unused = forEach?.columns.find((name) => !variables.some(({ column }) => column === name));
  if (unused) {
    throw errorAt(source, 0, `the statement would be the same for each ${unused}`, `use :'${unused}' in it`);
  }
}

function findQuery(
  source: Source,
  { query, offset }: { query: string; offset: number },
  outlines: readonly QueryOutline[],
): QueryOutline {
  const found = outlines.find(({ name }) => name === query);
  if (found) return found;
  const queries = outlines.map(({ name }) => name);
  const help = didYouMean(query, queries) ?? listChoices(queries, 'query', 'queries');
  throw errorAt(source, offset, `there is no query named ${query}`, help);
}

function checkDdl(ddl: Ddl, queries: readonly QueryOutline[]): Ddl {
  if ('SelectStmt' in ddl.node) {
    const help = `put -- advisor: replaces ${queries[0]?.name ?? 'QUERY'} above a rewritten statement`;
    throw errorAt(ddl.source, 0, 'this SELECT does not say which query it replaces', help);
  }
  if (isServerWide(ddl.node)) {
    const help = 'a candidate changes one database; write a setting as SET LOCAL';
    throw errorAt(ddl.source, 0, 'this statement would change the whole server', help);
  }
  return ddl;
}

/**
 * The SET clause of a SET, ALTER ROLE or ALTER DATABASE. A stored setting is measured by setting it for each
 * probe, because running the ALTER would affect the other candidates too.
 */
function findSetClause(node: Node): VariableSetStmt | undefined {
  if ('AlterRoleSetStmt' in node) return node.AlterRoleSetStmt.setstmt;
  if ('AlterDatabaseSetStmt' in node) return node.AlterDatabaseSetStmt.setstmt;
  return 'VariableSetStmt' in node ? node.VariableSetStmt : undefined;
}

/** The setting that a statement makes for the queries. The list is empty for one of the build settings. */
function parseSetting(source: Source, node: Node, queries: readonly QueryOutline[]): CandidateSetting[] {
  const set = findSetClause(node);
  const name = set?.name?.toLowerCase() ?? '';
  if (BUILD_SETTINGS.includes(name)) return [];
  if (set?.kind !== 'VAR_SET_VALUE') {
    throw errorAt(source, 0, 'this setting is given no value', 'write it as SET LOCAL name = value');
  }

  const storedFor = 'AlterRoleSetStmt' in node ? node.AlterRoleSetStmt.role?.rolename : undefined;
  const affected = queries.filter((query) => {
    const { role, login = role } = query;
    if ('VariableSetStmt' in node) return true;
    return (
      !isSetByQuery(query, name) &&
      (storedFor === undefined || login === undefined || [role, login].includes(storedFor))
    );
  });
  if (affected.length === 0) {
    const cause = `this stored setting would do nothing: each query sets ${name} itself, or runs as another role`;
    const help =
      "write it as SET LOCAL, to measure a change to the application's own setting, or name this role as the query's login";
    throw errorAt(source, 0, cause, help);
  }
  const isServerWide = 'AlterRoleSetStmt' in node && node.AlterRoleSetStmt.database === undefined;
  const stored = 'VariableSetStmt' in node ? {} : { storedFor: storedFor ?? null, isServerWide };
  return [
    { name, value: settingValue(set), source, queries: affected.map((query) => query.name), ...stored },
  ];
}

function findBuildMemory(node: Node): string | undefined {
  const set = findSetClause(node);
  return (set?.name?.toLowerCase() === 'maintenance_work_mem' && settingValue(set)) || undefined;
}

function settingValue({ args }: VariableSetStmt): string {
  return findNodes(args, 'A_Const')
    .map((each) => readConstant(each).value)
    .join(', ');
}
