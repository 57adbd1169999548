import { unique } from '../core/index.js';
import {
  callsFunction,
  checkSettings,
  exactFallback,
  inlineRoutines,
  isPreparedByPlpgsql,
  readAccess,
  settingAppliesToQuery,
  setupSql,
  type BoundQuery,
  type Database,
  type InlinedStatement,
  type Query,
  type RowAccess,
  type Scope,
  type Session,
  type SettingOverrides,
  type StatementSetup,
} from '../postgres/index.js';
import type { Candidate } from '../project/index.js';
import {
  errorAt,
  findNodes,
  findTable,
  isExactOnPurpose,
  parseScript,
  type Catalog,
  type Source,
  type Table,
} from '../sql/index.js';

/** One query as one candidate would have the application run it, on that candidate's database. */
export interface Subject<Q extends BoundQuery = Query> {
  readonly database: Session;
  readonly catalog: Catalog;
  readonly access: RowAccess;
  /** The files that made the schema. */
  readonly files: readonly Source[];
  readonly ddl: Candidate['ddl'];
  readonly query: Q;
  readonly table: Table;
  /** Every table that the statement or its fallback names. */
  readonly tables: readonly Table[];
  readonly statement: InlinedStatement;
  readonly fallback: InlinedStatement | undefined;
  readonly session: StatementSetup;
  /** Where the search runs: each setting that is made, and the server's defaults for those that steer a scan. */
  readonly settings: ReadonlyMap<string, string>;
  readonly exactOnPurpose: boolean;
  /** Whether it runs under the plan that a prepared statement can settle on, which knows no parameter's value. */
  readonly generic: boolean;
  /** SQL that drops a scope's own indexes, where it is measured as if it were new. Only a sandbox can give this. */
  readonly withheld?: (scope: Scope) => string;
}

/** A subject on a throwaway database, where an experiment may drop and create indexes. */
export interface SandboxSubject<Q extends BoundQuery = Query> extends Subject<Q> {
  readonly database: Database;
}

/** A database with one candidate's DDL applied. */
export interface CandidateDatabase<S extends Session = Database> {
  readonly database: S;
  readonly catalog: Catalog;
  readonly candidate: Candidate;
  /** The files that made its schema. */
  readonly files: readonly Source[];
}

export async function readSubject<Q extends BoundQuery, S extends Session>(
  site: CandidateDatabase<S>,
  query: Q,
  scope: Scope,
): Promise<Subject<Q> & { readonly database: S }> {
  const { database, catalog, candidate } = site;
  const source = candidate.replacements.get(query.name) ?? query.source;
  const second = candidate.fallback ? exactFallback(query.whole) : query.fallback;
  const table = findTable(catalog, [], query.table.schema, query.table.name);
  if (!table) {
    throw errorAt(
      candidate.source ?? source,
      0,
      `the candidate leaves no table ${query.table.name}`,
      'keep its name',
    );
  }

  const own = candidate.settings
    .filter((setting) => settingAppliesToQuery(setting, query))
    .map(({ name, value, source }) => ({
      name,
      value,
      mayBeCustom: query.session.settings.some((setting) => setting.name === name),
      errorAt: (message: string, help: string) => errorAt(source, 0, message, help),
    }));
  const session = { ...query.session, settings: [...query.session.settings, ...own] };
  const files = [...site.files, candidate.source ?? []].flat();
  const surroundings = { catalog, session, searchPath: query.searchPath, known: query.known, files };
  const [statement, fallback] = [
    inlineRoutines(source, surroundings),
    second && inlineRoutines(second, surroundings),
  ];
  const settings = await checkSettings(database, statement.innerSetup.settings, scope);

  const named = [statement, fallback ?? []]
    .flat()
    .flatMap(({ whole, source, innerPath }) =>
      findNodes((whole?.script ?? parseScript(source)).statements, 'RangeVar').flatMap(
        ({ schemaname, relname = '' }) => findTable(catalog, innerPath, schemaname, relname) ?? [],
      ),
    );
  return {
    database,
    catalog,
    access: candidate.ddl.length > 0 ? await readAccess(database) : query.access,
    files: site.files,
    ddl: candidate.ddl,
    query,
    table,
    tables: unique([table, ...named]),
    statement,
    fallback,
    session,
    settings,
    exactOnPurpose:
      settings.get('enable_indexscan') === 'off' ||
      (statement.whole !== undefined && isExactOnPurpose(statement.whole)),
    generic: settings.get('plan_cache_mode') === 'force_generic_plan',
  };
}

/** The subject under each kind of plan that the application can end up with. */
export function planVariants<S extends Subject>(subject: S): S[] {
  const isPrepared = subject.query.prepared || isPreparedByPlpgsql(subject.statement);
  const maySwitch = isPrepared && (subject.settings.get('plan_cache_mode') ?? 'auto') === 'auto';
  return maySwitch ? [subject, { ...subject, generic: true }] : [subject];
}

/** SQL that puts a transaction in the application's place, under the subject's kind of plan. */
export function subjectSetupSql(
  subject: Subject<BoundQuery>,
  scope: Scope,
  overrides: SettingOverrides,
  session = subject.session,
): string {
  const { generic, statement, fallback, withheld } = subject;
  // The transaction is rolled back, and they with it.
  const drops = withheld?.(scope) ?? '';
  // A function keeps its generic plan whatever the settings become, and takes one unasked on its sixth call.
  if (generic) {
    return `${drops} DISCARD PLANS; ${setupSql(session, scope, { plan_cache_mode: 'force_generic_plan', ...overrides })}`;
  }
  const isCached = [statement, fallback ?? []].flat().some(callsFunction);
  return `${drops} ${setupSql(session, scope, isCached ? { plan_cache_mode: 'force_custom_plan', ...overrides } : overrides)}`;
}
