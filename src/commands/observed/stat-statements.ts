// Reads an application's searches, and what can be seen of its settings, from pg_stat_statements.
import { escapeRegExp, groupBy, list, methodOfSetting, minBy, sum, unique } from '../../core/index.js';
import { onPostgresError, PostgresError, type Session } from '../../postgres/index.js';
import { OWN_STATEMENT } from '../../sql/index.js';
import { ENOUGH_CALLS } from './assumptions.js';

export interface CountedStatement {
  readonly user: string;
  readonly text: string;
  readonly calls: number;
  readonly rows: number;
}

export interface StatStatements {
  /** The statements that may be searches, with the most called first. */
  readonly searches: readonly CountedStatement[];
  /** The SET statements and the calls of set_config. */
  readonly settings: readonly CountedStatement[];
  /** Why the view shows nothing, or not everything. */
  readonly caveat?: string;
}

/** What pg_stat_statements shows of the settings that a statement runs under. */
export interface SeenSettings {
  readonly values: Readonly<Record<string, string>>;
  /** Those of `values` that are made for whole sessions, so that the view cannot tell whether every session has them. */
  readonly perSession: readonly string[];
  /** The settings that are made with a value that is hidden, or is not the same for all searches. */
  readonly unknown: readonly string[];
  /** The planner settings that are made less often than the search, and so are taken to be for other statements. */
  readonly occasional: readonly string[];
  /** How often each scan setting was made, if that is done for single transactions. */
  readonly localCalls: Readonly<Record<string, number>>;
  /** About how many times the user calls set_config for each search. Its arguments are all hidden. */
  readonly setConfigs: number;
}

const EXTENSION = `SELECT extnamespace::regnamespace::text AS schema FROM pg_extension WHERE extname = 'pg_stat_statements'`;
const HIDDEN = '<insufficient privilege>';
const SET = /^\s*set\s+(local\s+|session\s+)?"?([\w.]+)"?\s*(?:=|\sto\s)\s*'?([^';]*?)'?\s*;?\s*$/i;
const SET_CONFIG = /^\s*select\s+(?:pg_catalog\.)?set_config\s*\(/i;
/** Other settings matter too, but one of these is taken to apply only if it is made about as often as the search. */
const PLANNER_SETTING =
  /^(?:enable_(?:indexscan|seqscan|sort|bitmapscan)|random_page_cost|plan_cache_mode|work_mem)$/;

/** `words` are the names of the functions that may hold a search. */
export async function readStatStatements(
  session: Session,
  words: readonly string[],
): Promise<StatStatements> {
  const nothing = { searches: [], settings: [] };
  const [extension] = await session.query<{ schema: string }>(EXTENSION);
  if (!extension) return { ...nothing, caveat: 'pg_stat_statements is not installed in this database.' };
  const pattern = [
    String.raw`<[-=#+~%]>|_distance|inner_product|^\s*set\s|set_config`,
    HIDDEN,
    ...words.map(escapeRegExp),
  ];
  // Versions before 1.9 have no toplevel column.
  const text = `SELECT pg_get_userbyid(userid) AS user, query AS text, calls::float8, rows::float8
    FROM ${extension.schema}.pg_stat_statements AS advisor_probe
    WHERE dbid = (SELECT oid FROM pg_database WHERE datname = current_database()) AND query ~* $1 AND query !~ $2
      AND to_jsonb(advisor_probe) ->> 'toplevel' IS DISTINCT FROM 'false'
    ORDER BY calls DESC`;
  const rows = await session
    .query<CountedStatement>(text, [pattern.join('|'), OWN_STATEMENT.source])
    .catch(onPostgresError((error) => error));
  if (rows instanceof PostgresError) {
    return { ...nothing, caveat: `pg_stat_statements cannot be read: ${rows.message}.` };
  }

  const isSetting = ({ text }: CountedStatement) => SET.test(text) || SET_CONFIG.test(text);
  const hiddenUsers = unique(rows.filter(({ text }) => text === HIDDEN).map(({ user }) => user));
  return {
    searches: rows.filter((each) => each.text !== HIDDEN && !isSetting(each)),
    settings: rows.filter(isSetting),
    caveat:
      hiddenUsers.length > 0
        ? `pg_stat_statements hides the statements of ${list(hiddenUsers)} from this role. Granting it pg_read_all_stats shows them.`
        : undefined,
  };
}

/**
 * Works out which settings a user's search runs under. The view does not say which statements a SET was for, so a value
 * counts only if it is the usual one, and is either made for whole sessions or about as often as the search.
 */
export function findSeenSettings(
  { settings }: StatStatements,
  { user, calls }: { readonly user: string | undefined; readonly calls: number },
  { onlyOfSessions = false } = {},
): SeenSettings {
  const own = settings.filter((each) => user === undefined || each.user === user);
  const sets = own.flatMap((each) => {
    const [, mode = '', name, value = ''] = SET.exec(each.text) ?? [];
    const isLocal = /local/i.test(mode);
    return name && !(onlyOfSessions && isLocal)
      ? { name: name.toLowerCase(), value, isLocal, calls: each.calls }
      : [];
  });
  const values: Record<string, string> = {};
  const localCalls: Record<string, number> = {};
  const unknown: string[] = [];
  const perSession: string[] = [];
  const occasional: string[] = [];
  for (const group of groupBy(sets, ({ name }) => name)) {
    const usual = minBy(group, (each) => -each.calls);
    const { name, value, isLocal } = usual;
    const made = sum(group.map((each) => each.calls));
    const isClear = !/^(?:\$\d+|default)$/i.test(value) && usual.calls >= 0.9 * made;
    const isPerSearch = usual.calls >= 0.9 * calls;
    // Turning index scans off decides a search as much as any scan setting does.
    if (methodOfSetting(name) || (name === 'enable_indexscan' && made >= ENOUGH_CALLS)) {
      if (isLocal) localCalls[name] = made;
      if (isClear && (isPerSearch || !isLocal)) values[name] = value;
      else unknown.push(name);
      if (name in values && !isPerSearch) perSession.push(name);
    } else if (PLANNER_SETTING.test(name)) {
      if (!isPerSearch || calls < ENOUGH_CALLS) occasional.push(name);
      else if (isClear) values[name] = value;
      else unknown.push(name);
    }
  }
  const setConfigCalls = sum(own.map((each) => each.calls * (each.text.match(/set_config/gi)?.length ?? 0)));
  return {
    values,
    perSession,
    unknown,
    occasional,
    localCalls,
    setConfigs: onlyOfSessions ? 0 : Math.round(setConfigCalls / calls),
  };
}
