// The statement under test, with the database and the settings that it is tested with.
import { lacksFeature, newestFeatureIn, unique } from '../../core/index.js';
import { vectorToBinary } from '../../corpus/index.js';
import {
  bindParameters,
  callsFunction,
  checkSettings,
  Database,
  exactFallback,
  inlineRoutines,
  isExactFallback,
  isPreparedByPlpgsql,
  listVectorTables,
  readAccess,
  settingAppliesToQuery,
  setupSql,
  type BoundQuery,
  type InlinedStatement,
  type Query,
  type QueryRequest,
  type RowAccess,
  type Scope,
  type Session,
  type SettingOverrides,
  type StatementInput,
  type StatementSetup,
} from '../../postgres/index.js';
import { findMissingFeature, type Candidate } from '../../project/index.js';
import {
  errorAt,
  findNodes,
  findTable,
  isExactOnPurpose,
  parseScript,
  type Catalog,
  type Source,
  type Table,
} from '../../sql/index.js';
import { reviewSyntax } from '../review/review.js';
import type { LivePlans } from './live-plans.js';

/**
 * One query as the application would run it under one candidate, on a database that has that candidate's DDL.
 * Probing needs nothing more, and only reads from the database.
 */
export interface Subject<Q extends BoundQuery = Query> {
  readonly database: Session;
  readonly catalog: Catalog;
  readonly access: RowAccess;
  /** The files that made the schema. */
  readonly files: readonly Source[];
  readonly ddl: Candidate['ddl'];
  /** The query as the project has it, before the candidate changed anything. */
  readonly query: Q;
  /** The table that is searched. */
  readonly table: Table;
  /** That table, and those of any further searches. */
  readonly searchedTables: readonly Table[];
  /** Every table that the statement or its fallback names. */
  readonly tables: readonly Table[];
  /** The query's statement, or the candidate's replacement for it. */
  readonly statement: InlinedStatement;
  /** The statement that the application runs next if the first returns fewer rows than its LIMIT. */
  readonly fallback: InlinedStatement | undefined;
  /** Whether the fallback searches all of the scope exactly, and so is right at any size. */
  readonly hasExactFallback: boolean;
  /** The query's role and settings, followed by the candidate's settings. */
  readonly setup: StatementSetup;
  /** The settings in force where the search runs, including the server's defaults for those that affect a scan and that production has. */
  readonly settings: ReadonlyMap<string, string>;
  /** Whether the statement or its settings deliberately avoid a vector index. */
  readonly exactOnPurpose: boolean;
  /** Whether the statement runs under a generic plan, which is made without knowing any parameter's value. */
  readonly generic: boolean;
  /** How production's own planner searches some of the scopes, if it could be asked. */
  readonly livePlans?: LivePlans;
  /** Set when scopes are measured as if they were new. It gives SQL that drops a scope's own indexes, which needs a sandbox. */
  readonly dropOwnIndexesSql?: (scope: Scope) => string;
}

/** A subject on a throwaway database. Code that runs DDL takes this, so it cannot be given a live session. */
export interface SandboxSubject<Q extends BoundQuery = Query> extends Subject<Q> {
  readonly database: Database;
}

export function isInSandbox<Q extends BoundQuery>(subject: Subject<Q>): subject is SandboxSubject<Q> {
  return subject.database instanceof Database;
}

/** A database with one candidate's DDL applied. */
export interface CandidateDatabase<S extends Session = Database> {
  readonly database: S;
  readonly catalog: Catalog;
  readonly candidate: Candidate;
  /** The files that made the schema. */
  readonly files: readonly Source[];
}

/** Applies a candidate's statement, fallback and settings to a query. Settings are tried out with the values of `scope`. */
export async function readSubject<Q extends BoundQuery, S extends Session>(
  { database, catalog, candidate, files }: CandidateDatabase<S>,
  query: Q,
  scope: Scope,
): Promise<Subject<Q> & { readonly database: S }> {
  const table = findTable(catalog, [], query.table.schema, query.table.name);
  if (!table) {
    const cause = `the candidate drops or renames the table ${query.table.name}`;
    throw errorAt(candidate.source ?? query.source, 0, cause, 'keep the table under that name');
  }

  const { statement, fallback, setup } = inlineForCandidate({ catalog, candidate, files }, query);
  const settings = await checkSettings(database, statement.innerSetup.settings, scope);
  // A candidate that needs a newer pgvector is measured as it would run after the upgrade.
  if (!findMissingFeature(candidate, query.pgvector.production)) {
    for (const name of settings.keys()) {
      if (lacksFeature(query.pgvector.production, newestFeatureIn(name))) settings.delete(name);
    }
  }

  const namedTables = [statement, fallback ?? []]
    .flat()
    .flatMap(({ whole, source, innerPath }) =>
      findNodes((whole?.script ?? parseScript(source)).statements, 'RangeVar').flatMap(
        ({ schemaname, relname = '' }) => findTable(catalog, innerPath, schemaname, relname) ?? [],
      ),
    );
  const searchedTables = listVectorTables(query).flatMap(
    ({ schema, name }) => findTable(catalog, [], schema, name) ?? [],
  );
  return {
    database,
    catalog,
    access: candidate.ddl.length > 0 ? await readAccess(database) : query.access,
    files,
    ddl: candidate.ddl,
    query,
    table,
    searchedTables,
    tables: unique([...searchedTables, ...namedTables]),
    statement,
    fallback,
    hasExactFallback: fallback !== undefined && searchesWholeScope(fallback, query),
    setup,
    settings,
    exactOnPurpose: settings.get('enable_indexscan') === 'off' || searchesExactly(statement),
    generic: settings.get('plan_cache_mode') === 'force_generic_plan',
  };
}

/** Returns a query's statement, fallback and settings as a candidate has them, with functions and views inlined. */
export function inlineForCandidate(
  { catalog, candidate, files }: Omit<CandidateDatabase, 'database'>,
  query: BoundQuery,
): Pick<Subject, 'statement' | 'fallback' | 'setup'> {
  const source = candidate.replacements.get(query.name) ?? query.source;
  const fallbackSource = candidate.fallback ? exactFallback(query) : query.fallback;
  const addedSettings = candidate.settings
    .filter((setting) => settingAppliesToQuery(setting, query))
    .map(({ name, value, source }) => ({
      name,
      value,
      mayBeCustom: query.setup.settings.some((setting) => setting.name === name),
      errorAt: (message: string, help: string) => errorAt(source, 0, message, help),
    }));
  const setup = { ...query.setup, settings: [...query.setup.settings, ...addedSettings] };
  const { searchPath, known } = query;
  const context = { catalog, setup, searchPath, known, files: [...files, candidate.source ?? []].flat() };
  const statement = inlineRoutines(source, context);
  const fallback = fallbackSource && inlineRoutines(fallbackSource, context);
  return { statement, fallback, setup };
}

/**
 * Returns the parameters of one run. The embedded engine takes longer to read a vector as text than to search for it, so it
 * gets the binary form.
 */
export function bindInput(
  subject: Subject<BoundQuery>,
  input: StatementInput,
): Pick<QueryRequest, 'types' | 'values'> {
  const { types, values } = bindParameters(subject.query, input);
  if (!isInSandbox(subject) || subject.database.host.engine !== 'embedded') return { types, values };
  const encode = (value: string | null, index: number) => {
    const parameter = subject.query.parameters[index];
    const isVector = parameter?.kind === 'vector' && parameter.type === 'vector' && value?.startsWith('[');
    return isVector ? vectorToBinary(Float32Array.from(JSON.parse(value ?? '') as number[])) : value;
  };
  return { types, values: values.map(encode) };
}

function searchesWholeScope(statement: InlinedStatement, query: BoundQuery): boolean {
  const isExact = isExactFallback(statement.source, query) || searchesExactly(statement);
  return isExact && reviewSyntax({ query, statement }).lateFilters.length === 0;
}

function searchesExactly({ whole, others, unfollowed }: InlinedStatement): boolean {
  return whole !== undefined && !unfollowed && [whole, ...others].every(isExactOnPurpose);
}

/** Returns the subject, and also a copy under a generic plan if Postgres may switch the prepared statement to one. */
export function planVariants<S extends Subject>(subject: S): S[] {
  const isPrepared = subject.query.prepared || isPreparedByPlpgsql(subject.statement);
  const maySwitch = isPrepared && (subject.settings.get('plan_cache_mode') ?? 'auto') === 'auto';
  return maySwitch ? [subject, { ...subject, generic: true }] : [subject];
}

/** Returns SQL that gives a transaction the application's role and settings. The caller must roll the transaction back. */
export function subjectSetupSql(
  { generic, statement, fallback, dropOwnIndexesSql, setup: usual }: Subject<BoundQuery>,
  scope: Scope,
  overrides: SettingOverrides,
  setup = usual,
): string {
  const drops = dropOwnIndexesSql?.(scope) ?? '';
  // A function keeps a cached generic plan whatever the settings become, so cached plans are discarded.
  if (generic) {
    return `${drops} DISCARD PLANS; ${setupSql(setup, scope, { plan_cache_mode: 'force_generic_plan', ...overrides })}`;
  }
  // Left alone, a function may switch to a generic plan on its sixth call.
  const cachesPlans = [statement, fallback ?? []].flat().some(callsFunction);
  return `${drops} ${setupSql(setup, scope, cachesPlans ? { plan_cache_mode: 'force_custom_plan', ...overrides } : overrides)}`;
}
