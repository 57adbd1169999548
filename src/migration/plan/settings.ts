// Which of a candidate's settings a migration can store, and for whom.
import { uniqueBy } from '../../collections.js';
import { setsItself, type CandidateSetting } from '../../project/candidate-setting.js';
import type { ProjectQuery } from '../../project/read-query.js';
import { storedFor } from '../../query/settings.js';
import type { StoredSetting } from '../../sandbox/stored-settings.js';
import { levelsOf, type Holder, type StoredChange, type Values } from './plan.js';

/** Stored, any other would bend the plans or the meaning of statements that were never measured. */
const SAFE_TO_STORE = /^(hnsw\.|ivfflat\.|plan_cache_mode$|work_mem$)/;

/** Whether a migration can make a setting. If not, the application must. */
export function canBeStored(setting: CandidateSetting, queries: readonly ProjectQuery[]): boolean {
  if (setting.storedFor !== undefined) return setting.name !== 'search_path';
  const isForAll = queries.every(
    (query) => setting.queries.includes(query.name) && !setsItself(query, setting.name),
  );
  return isForAll && SAFE_TO_STORE.test(setting.name);
}

export function storedChanges(
  settings: readonly CandidateSetting[],
  queries: readonly ProjectQuery[],
  stored: readonly StoredSetting[],
): StoredChange[] {
  const changes = settings.flatMap((setting) => {
    const { name, value } = setting;
    const known = stored.filter((each) => each.name === name);
    const to = { role: value, database: value };
    return holdersOf(setting, queries, known).map((holder) => ({
      name,
      holder,
      from: valuesOf(holder, known),
      to,
    }));
  });
  // Where a file sets a name twice, the last value counts.
  const last = uniqueBy(changes.toReversed(), ({ name, holder }) =>
    JSON.stringify([name, holder]),
  ).toReversed();
  return last.filter(({ holder, from, to }) => levelsOf(holder).some((level) => from[level] !== to[level]));
}

/** As few as reach the queries. A role that has a value of its own would not see the database's. */
function holdersOf(
  setting: CandidateSetting,
  queries: readonly ProjectQuery[],
  known: readonly StoredSetting[],
): Holder[] {
  if (typeof setting.storedFor === 'string') return [{ kind: 'role', role: setting.storedFor }];
  const holders = queries
    .filter(({ name }) => setting.queries.includes(name))
    .map((query): Holder => {
      const { role } = query;
      const hasOwn = storedFor(query, known).some((each) => each.role !== null);
      if (role === undefined) return { kind: hasOwn ? 'login' : 'database' };
      if (hasOwn) return { kind: 'role', role };
      return setting.storedFor === null ? { kind: 'database' } : { kind: 'role-or-database', role };
    });
  const reachesAll = holders.some(({ kind }) => kind === 'database');
  return holders.filter(({ kind }) => !(reachesAll && kind === 'role-or-database'));
}

function valuesOf(holder: Holder, known: readonly StoredSetting[]): Values {
  const isHolder = ({ role, isLoginRole }: StoredSetting) =>
    'role' in holder ? role === holder.role : isLoginRole;
  const database = known.findLast(({ role }) => role === null)?.value ?? null;
  // No role of a sandbox can log in, so what an earlier migration gave the database here, it may have given the role there.
  const inherited = holder.kind === 'role-or-database' ? database : null;
  return { role: known.findLast(isHolder)?.value ?? inherited, database };
}

/** What else a stored setting affects. */
export function reachOf({ name, holder }: StoredChange): string {
  const [, method] = /^(hnsw|ivfflat)\./.exec(name) ?? [];
  const role = 'role' in holder ? holder.role : '';
  const whose = {
    database: 'in this database, except under a role with a value of its own',
    login: 'of the role that runs this migration, in this database',
    role: `of ${role} in this database`,
    'role-or-database': `of ${role} in this database, or of every role if ${role} cannot log in`,
  }[holder.kind];
  const affected = method ? `every ${method === 'hnsw' ? 'HNSW' : 'IVFFlat'} search` : 'every statement';
  return `${name} will hold for ${affected} ${whose}. Only new connections take it up, so restart the application's pool.`;
}
