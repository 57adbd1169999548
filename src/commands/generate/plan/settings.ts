// Decides which of a candidate's settings a migration can store, and whether for a role or for the database.
import {
  METHOD_PATTERN,
  methodOfSetting,
  unique,
  uniqueBy,
  type SettingHolder,
  type StoredSettingChange,
  type StoredValues,
} from '../../../core/index.js';
import {
  storedSettingsAtLogin,
  type BoundQuery,
  type Schema,
  type StoredSetting,
} from '../../../postgres/index.js';
import { isSetByQuery, type CandidateSetting, type ProjectQuery } from '../../../project/index.js';
import { storageLevels } from './plan.js';

/** Storing any other setting could change the plans or the results of statements that were never measured. */
export const SAFE_TO_STORE = new RegExp(`^(${METHOD_PATTERN}[.]|plan_cache_mode$|work_mem$)`);

/** Whether a migration can store the setting. If it cannot, the application must set it. */
export function canBeStored(setting: CandidateSetting, queries: readonly ProjectQuery[]): boolean {
  if (setting.storedFor !== undefined) return setting.name !== 'search_path';
  const isForAll = queries.every(
    (query) => setting.queries.includes(query.name) && !isSetByQuery(query, setting.name),
  );
  return isForAll && SAFE_TO_STORE.test(setting.name);
}

export function planStoredSettings(
  settings: readonly CandidateSetting[],
  queries: readonly BoundQuery[],
  { storedSettings, logins }: Schema,
): StoredSettingChange[] {
  const changes = settings.flatMap((setting) => {
    const { name, value } = setting;
    const known = storedSettings.filter((each) => each.name === name);
    const to = { role: value, database: value };
    const holders = chooseHolders(setting, queries, known);
    return holders.map((holder) => ({ name, holder, from: currentValues(holder, known, logins), to }));
  });
  // If the candidate sets a name twice, the last value counts.
  return uniqueBy(changes.toReversed(), ({ name, holder }) => JSON.stringify([name, holder]))
    .toReversed()
    .filter(({ holder, from, to }) => storageLevels(holder).some((level) => from[level] !== to[level]));
}

/** The narrowest holders that cover the queries. A role that has its own stored value is always among them, as it ignores the database's. */
function chooseHolders(
  setting: CandidateSetting,
  queries: readonly BoundQuery[],
  known: readonly StoredSetting[],
): SettingHolder[] {
  const reached = queries.filter(({ name }) => setting.queries.includes(name));
  const impersonated = unique(reached.flatMap(({ login }) => login.impersonated?.role ?? []));
  const { storedFor } = setting;
  if (typeof storedFor === 'string') {
    const isServerWide = setting.isServerWide && impersonated.includes(storedFor);
    return [{ kind: isServerWide ? 'server-wide' : 'role', role: storedFor }];
  }

  const logins = unique(reached.flatMap(({ login }) => login.roles));
  const hasOwn = (login: string | null) =>
    storedSettingsAtLogin(login, known).some(({ role }) => role !== null);
  const hasServerWide = (name: string) =>
    known.some(({ role, isServerWide }) => role === name && isServerWide);
  const overriding = [
    ...logins
      .filter(hasOwn)
      .map((role): SettingHolder => (role === null ? { kind: 'login' } : { kind: 'role', role })),
    ...impersonated.filter(hasServerWide).map((role): SettingHolder => ({ kind: 'server-wide', role })),
  ];

  const withoutOwn = logins.filter((login) => !hasOwn(login));
  const named = withoutOwn.filter((login) => login !== null);
  // An application that switches roles may also log in as a role that the schema does not show.
  const logsInAsItsRole = reached.every(({ login, setup }) =>
    login.roles.every((role) => role === setup.role || hasOwn(role)),
  );
  if (withoutOwn.length === 0 || (logsInAsItsRole && storedFor === undefined)) {
    return [...overriding, ...named.map((role): SettingHolder => ({ kind: 'role-or-database', role }))];
  }
  return [
    ...overriding,
    { kind: 'database', logins: named, impersonated: impersonated.filter((role) => !hasServerWide(role)) },
  ];
}

/** The values that the project's schema stores today, which the down migration restores. */
function currentValues(
  holder: SettingHolder,
  known: readonly StoredSetting[],
  logins: Schema['logins'],
): StoredValues {
  const isHolder = ({ role, isLoginRole, isServerWide }: StoredSetting) =>
    ('role' in holder ? role === holder.role : isLoginRole) &&
    isServerWide === (holder.kind === 'server-wide');
  const database = known.findLast(({ role, isServerWide }) => role === null && !isServerWide)?.value ?? null;
  // If the role cannot log in according to the schema, an earlier migration stored its value for the sandbox's
  // database. In production the role may be able to log in, and then holds that same value.
  const isUnsure =
    holder.kind === 'role-or-database' &&
    !logins.some(({ name, canLogIn }) => name === holder.role && canLogIn);
  const inherited = isUnsure ? database : null;
  return { role: known.findLast(isHolder)?.value ?? inherited, database };
}

/** The note that tells the user which statements a stored setting will affect, and from when. */
export function describeSettingEffect({ name, holder }: StoredSettingChange): string {
  const method = methodOfSetting(name);
  const role = 'role' in holder ? holder.role : '';
  const whose = {
    database: 'in this database, except under a role with a value of its own',
    login: 'of the role that runs this migration, in this database',
    role: `of ${role} in this database`,
    'server-wide': `that PostgREST runs as ${role}, in every database of the server`,
    'role-or-database': `of ${role} in this database, or of every role if ${role} cannot log in`,
  }[holder.kind];
  const affected = method ? `every ${method.label} search` : 'every statement';
  const when =
    holder.kind === 'server-wide'
      ? 'PostgREST is told to reload its config.'
      : "Only new connections take it up, so restart the application's pool.";
  return `${name} will hold for ${affected} ${whose}. ${when}`;
}
