// Which stored settings a query gets. Postgres applies a role's settings when that role logs in, and
// never on SET ROLE, so the answer depends on how the application connects.
import { didYouMean, list, methodOfSetting, unique } from '../../core/index.js';
import type { CandidateSetting, Project } from '../../project/index.js';
import { errorAt } from '../../sql/index.js';
import { AUTHENTICATOR, type RoleLogin, type StoredSetting } from '../catalog/roles.js';
import type { Schema } from '../schema/schema.js';

/** How the application connects to run one query. */
export interface Login {
  /** The roles that it may log in as. Null is the role that applies the schema. */
  readonly roles: readonly (string | null)[];
  /** Set if PostgREST serves the query. `role` is the role that PostgREST switches to. */
  readonly impersonated?: { readonly role: string; readonly preloadsPgvector: boolean };
  /** The roles of the schema that are known not to log in. */
  readonly noLogin: readonly string[];
}

interface QueryRoles {
  readonly name: string;
  readonly role?: string;
  readonly login?: string;
}

/** Matches the settings that no plan or result depends on. */
const IRRELEVANT_SETTING = /^(log_|pgaudit\.|pgrst\.|application_name$)|_preload_libraries$/;

/**
 * Works out which role the application logs in as to run a query.
 *
 * @throws AdvisorError if several roles are possible and their stored settings differ.
 */
export function resolveLogin(
  query: QueryRoles,
  project: Pick<Project, 'configError'>,
  { logins, storedSettings }: Pick<Schema, 'logins' | 'storedSettings'>,
): Login {
  const names = logins.map(({ name }) => name);
  if (query.login !== undefined && !names.includes(query.login)) {
    const help = didYouMean(query.login, names) ?? 'create it in a file under schema.before';
    throw project.configError(['queries', query.name, 'login'], `there is no role ${query.login}`, help);
  }

  const isPostgrest = (name: string | null) =>
    name === AUTHENTICATOR ||
    storedSettings.some((each) => name !== null && each.role === name && each.name.startsWith('pgrst.'));
  const possible = possibleLogins(query, logins, storedSettings);
  const postgrest = possible.find(isPostgrest);
  const noLogin = logins
    .filter(({ name, canLogIn }) => canLogIn === false && name !== query.login)
    .map(({ name }) => name);
  if (postgrest && query.role !== undefined && query.role !== postgrest) {
    const preloadsPgvector = storedSettingsAtLogin(postgrest, storedSettings).some(
      ({ name, value }) => name.endsWith('_preload_libraries') && /\bvector\b/.test(value),
    );
    return { roles: [postgrest], impersonated: { role: query.role, preloadsPgvector }, noLogin };
  }

  const differing = differingSettings(possible, storedSettings);
  if (differing.length > 0) {
    const who = possible.map((role) => role ?? 'the role that runs the migrations').join(' or ');
    throw project.configError(
      ['queries', query.name, 'role'],
      `the application may log in as ${who}, and their stored settings differ in ${list(differing)}`,
      `name the role that it logs in as, such as login: ${possible[0] ?? 'app'}`,
    );
  }
  return { roles: possible, noLogin };
}

/**
 * Returns the stored settings that a login gets, weakest first. Timeouts are left out: they could cancel the
 * exact search for the true answer.
 */
export function storedSettingsInForce(login: Login, stored: readonly StoredSetting[]): StoredSetting[] {
  const [role = null] = login.roles;
  const byPostgrest = stored.filter((each) => isAppliedByPostgrest(login, each));
  return [...storedSettingsAtLogin(role, stored), ...byPostgrest].filter(
    ({ name }) => !name.endsWith('_timeout'),
  );
}

/** Returns the stored settings that Postgres applies when a role logs in, weakest first. */
export function storedSettingsAtLogin(
  login: string | null,
  stored: readonly StoredSetting[],
): StoredSetting[] {
  return stored.filter(
    ({ role, isLoginRole }) => role === null || (login === null ? isLoginRole : role === login),
  );
}

/**
 * Leaves out the server-wide settings of roles that no query uses. On a shared server, others may change those
 * at any time.
 */
export function withoutOtherRoles(
  stored: readonly StoredSetting[],
  queries: readonly { readonly login: Login }[],
): StoredSetting[] {
  const used = queries.flatMap(({ login }) => [...login.roles, login.impersonated?.role]);
  return stored.filter(
    ({ role, isLoginRole, isServerWide }) =>
      !isServerWide || role === null || isLoginRole || used.includes(role),
  );
}

/** Reports the settings that are stored for the query's role but do not apply, since their author expects them to. */
export function ignoredSettingCaveats(
  query: QueryRoles,
  login: Login,
  stored: readonly StoredSetting[],
): string[] {
  const applied = storedSettingsInForce(login, stored);
  const ignored = stored.filter(
    (each) =>
      each.role === query.role &&
      !each.name.endsWith('_timeout') &&
      !IRRELEVANT_SETTING.test(each.name) &&
      !applied.some(({ name, value }) => name === each.name && value === each.value),
  );
  if (query.role === undefined || ignored.length === 0) return [];
  const names = list(unique(ignored.map(({ name }) => name)));
  return [
    `${query.name} does not get the ${names} stored for ${query.role}: ${whyIgnored(query.role, login)}.`,
  ];
}

/**
 * Whether a candidate's setting is in force for a query.
 *
 * @throws AdvisorError for an ALTER ROLE that is meant for the query and would do nothing.
 */
export function settingAppliesToQuery(
  setting: CandidateSetting,
  query: { name: string; login: Login },
): boolean {
  const { name, storedFor: role, isServerWide = false, source } = setting;
  const { login } = query;
  if (!setting.queries.includes(query.name)) return false;
  if (typeof role !== 'string' || isAppliedByPostgrest(login, { name, role, isServerWide })) return true;
  // The name of the role that runs the migrations is not known, so any role that can log in may be that one.
  if (login.roles.includes(role) || (login.roles.includes(null) && !login.noLogin.includes(role))) {
    return true;
  }
  throw errorAt(
    source,
    0,
    `this stored setting would do nothing for ${query.name}: ${whyIgnored(role, login)}`,
    `write it as SET LOCAL, and advisor generate will store it where it takes effect. If the application does log in as ${role}, give the query login: ${role}`,
  );
}

/** Lists the roles that the application may log in as: the query's own if it can, or else its members that can. */
function possibleLogins(
  { role, login }: QueryRoles,
  logins: readonly RoleLogin[],
  stored: readonly StoredSetting[],
): (string | null)[] {
  if (login !== undefined || role === undefined) return [login ?? null];
  const { canLogIn } = logins.find(({ name }) => name === role) ?? {};
  if (canLogIn) return [role];

  // This finds indirect members too, because iterating a Set also visits the names that are added meanwhile.
  const reached = new Set([role]);
  for (const group of reached) {
    for (const { name, groups } of logins) if (groups.includes(group)) reached.add(name);
  }
  const members = logins.filter((each) => each.canLogIn && reached.has(each.name)).map(({ name }) => name);
  if (canLogIn === false) return members.length > 0 ? members : [null];
  // The schema does not say whether the role can log in. That matters only if it has settings, or members that can.
  const hasSettings = stored.some((each) => each.role === role);
  return [role, ...members, ...(hasSettings && members.length === 0 ? [null] : [])];
}

function differingSettings(roles: readonly (string | null)[], stored: readonly StoredSetting[]): string[] {
  const values = roles.map(
    (role) =>
      new Map(
        storedSettingsInForce({ roles: [role], noLogin: [] }, stored).map(({ name, value }) => [name, value]),
      ),
  );
  return unique(values.flatMap((each) => [...each.keys()])).filter(
    (name) => !IRRELEVANT_SETTING.test(name) && new Set(values.map((each) => each.get(name))).size > 1,
  );
}

/**
 * PostgREST reads `pg_roles.rolconfig`, which has no setting made IN DATABASE, and keeps the names that
 * are in `pg_settings`. An extension's names are there only in a session that has loaded its library.
 */
function isAppliedByPostgrest(
  { impersonated }: Login,
  { role, name, isServerWide }: Pick<StoredSetting, 'role' | 'name' | 'isServerWide'>,
): boolean {
  if (impersonated?.role !== role || !isServerWide) return false;
  return !name.includes('.') || (impersonated.preloadsPgvector && methodOfSetting(name) !== undefined);
}

function whyIgnored(role: string, { impersonated }: Login): string {
  return impersonated?.role === role
    ? "PostgREST applies a role's setting only if it was stored without IN DATABASE, and an extension's only if its library is preloaded"
    : `the application does not log in as ${role}, and SET ROLE does not apply a role's settings`;
}
