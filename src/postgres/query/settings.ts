// Collects, checks and applies the Postgres settings that a statement runs under.
import { at, didYouMean, METHOD_PATTERN, methodOfSetting, newestFeatureIn } from '../../core/index.js';
import type { Project, ProjectQuery } from '../../project/index.js';
import { identifier, literal } from '../../sql/index.js';
import type { StoredSetting } from '../catalog/roles.js';
import { describePostgresError, INSUFFICIENT_PRIVILEGE, onPostgresError } from '../errors.js';
import type { Session } from '../session.js';
import type { QuerySetting, Scope, StatementSetup } from './query.js';
import type { ScopeExpression } from './scopes.js';

/** Values, by name, that are applied after a statement's own settings. */
export type SettingOverrides = Readonly<Record<string, string>>;

const SCAN_SETTINGS = `SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE name ~ '^${METHOD_PATTERN}[.]' OR name IN ('plan_cache_mode', 'enable_indexscan', 'work_mem', 'random_page_cost', 'seq_page_cost')`;

/** This column tells advisor's own settings from an application's, in a server's log and in pg_stat_statements. */
const SETUP_MARK = 'true AS advisor_setup';

/** Collects a query's settings, weakest first: the config's `postgres.settings`, the stored ones, and its own. */
export function collectSettings(
  query: ProjectQuery,
  project: Project,
  stored: readonly StoredSetting[],
  toScope: (expression: string) => ScopeExpression,
): QuerySetting[] {
  const settings: QuerySetting[] = [];
  const add = (name: string, value: QuerySetting['value'], path: string[], mayBeCustom = true) => {
    const errorAt = (message: string, help: string) => project.configError(path, message, help);
    settings.push({ name: name.toLowerCase(), value, mayBeCustom, errorAt });
  };
  for (const [name, value] of Object.entries(project.plannerSettings)) {
    add(name, value, ['postgres', 'settings', name], false);
  }
  for (const { name, value } of stored) add(name, value, ['schema']);
  for (const [name, value] of Object.entries(query.settings)) {
    const path = ['queries', query.name, 'settings', name];
    add(name, typeof value === 'string' ? value : toScope(value.scope), path);
  }
  return settings;
}

/**
 * Checks that Postgres knows each setting and accepts its value. Left to itself, Postgres silently accepts any name
 * with an unknown prefix, so a misspelling would go unnoticed.
 *
 * @returns The value of each setting, and the session's own value of each scan setting that is not among them.
 */
export async function checkSettings(
  session: Session,
  settings: readonly QuerySetting[],
  scope: Scope,
): Promise<Map<string, string>> {
  const listed = await session.query<{ name: string }>('SELECT lower(name) AS name FROM pg_settings');
  const known = listed.map(({ name }) => name);
  // The settings of another extension's index method are not listed until its library has been loaded.
  const methods = await session.query<{ name: string }>(
    "SELECT amname AS name FROM pg_am WHERE amtype = 'i' AND oid >= 16384",
  );
  const isOfOtherMethod = (setting: string) =>
    !methodOfSetting(setting) &&
    methods.some(
      ({ name }) => setting.startsWith(`${name}.`) && !known.some((each) => each.startsWith(`${name}.`)),
    );
  const values = await readScanSettings(session);
  await session.inRolledBackTransaction(async () => {
    for (const setting of settings) {
      const { name, mayBeCustom, errorAt } = setting;
      const meant = known.find((each) => methodOfSetting(each) && lastPart(each) === lastPart(name));
      const isCustom = mayBeCustom && !meant && !methodOfSetting(name) && /.\./.test(name);
      if (!known.includes(name) && !isCustom && !isOfOtherMethod(name)) {
        const needed = newestFeatureIn(name);
        const help =
          needed?.feature === name
            ? `it needs pgvector ${needed.pgvector} or later, so upgrade pgvector or leave it out`
            : (didYouMean(name, known) ?? (meant ? `did you mean ${meant}?` : 'check its spelling'));
        throw errorAt(`Postgres has no setting ${name}, so it would do nothing`, help);
      }
      const refuse = onPostgresError((error): never => {
        throw errorAt(
          describePostgresError(error),
          error.fields.hint ?? 'give it a value that a session may set',
        );
      });
      const sql = `SELECT ${setConfigSql(name, settingValue(setting, scope))} AS value, ${SETUP_MARK}`;
      values.set(name, at(await session.query<{ value: string }>(sql).catch(refuse), 0).value);
    }
  });
  return values;
}

/**
 * Reads the session's values of the settings that decide how a vector index is scanned. pgvector must be loaded.
 * A setting that the server's version lacks is absent from the result.
 */
export async function readScanSettings(session: Session): Promise<Map<string, string>> {
  const rows = await session.query<{ name: string; value: string }>(SCAN_SETTINGS);
  return new Map(rows.map(({ name, value }) => [name, value]));
}

/** Returns SQL that gives the current transaction the application's role and settings, for one scope. */
export function setupSql(
  { role, settings }: StatementSetup,
  scope: Scope,
  overrides: SettingOverrides = {},
): string {
  const calls = [
    // Postgres still chooses parallel plans, but runs them in this backend alone, whose counters advisor reads.
    setConfigSql('max_parallel_workers', '0'),
    ...settings.map((setting) => setConfigSql(setting.name, settingValue(setting, scope))),
    ...Object.entries(overrides).map(([name, value]) => setConfigSql(name, value)),
  ];
  return `SELECT ${calls.join(', ')}, ${SETUP_MARK};${role === undefined ? '' : ` SET LOCAL ROLE ${identifier(role)};`}`;
}

/**
 * Runs `read` as the connected role, or as the application's if that is refused. A role that logs in only to switch to
 * another, as PostgREST's does, has no privileges of its own.
 */
export function readAsEitherRole<T>(
  session: Session,
  { role, settings }: StatementSetup,
  read: () => Promise<T>,
): Promise<T> {
  return session.inRolledBackTransaction(read, setupSql({ settings }, {})).catch(
    onPostgresError((error) => {
      if (role === undefined || error.code !== INSUFFICIENT_PRIVILEGE) throw error;
      return session.inRolledBackTransaction(read, setupSql({ role, settings }, {}));
    }),
  );
}

/** Returns an expression that changes a setting until the end of the transaction. */
export function setConfigSql(name: string, value: string | null): string {
  return `pg_catalog.set_config(${literal(name)}, ${literal(value)}, true)`;
}

export function settingValue({ value }: QuerySetting, scope: Scope): string | null {
  return typeof value === 'string' ? value : (scope[value.sql] ?? null);
}

/** Loads pgvector's library into a session. Until then, the session accepts any `hnsw.*` name and value. */
export async function loadPgvector(session: Session, vectorSchema: string): Promise<void> {
  await session.query(loadPgvectorSql(vectorSchema));
}

export function loadPgvectorSql(vectorSchema: string): string {
  return `SELECT '[1]'::${vectorSchema}.vector`;
}

/** Sets the search path for the rest of the session. */
export async function useSearchPath(session: Session, schemas: readonly string[]): Promise<void> {
  await session.query(`SET search_path = ${schemas.map(identifier).join(', ') || "''"}`);
}

function lastPart(name: string): string {
  return name.slice(name.lastIndexOf('.') + 1);
}
