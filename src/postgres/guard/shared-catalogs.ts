// Finds what an open transaction has changed in the catalogs that all of a server's databases share.
// Postgres counts the rows that a transaction writes in each of them. Where it has written any, its
// view is compared with another session's, which cannot see uncommitted changes.
import { literal } from '../../sql/index.js';
import { IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import { adoptRole } from '../schema/roles.js';

/** Runs statements, and returns the value that the last row holds, if there is a row. */
export type RunSql = (...statements: string[]) => Promise<string | undefined>;

export interface GuardedDatabase {
  readonly name: string;
  /** The role that advisor logs in as. */
  readonly user: string;
  /** Runs `work` in another session on the same server. */
  fromOutside<T>(work: (run: RunSql) => Promise<T>): Promise<T>;
}

interface Writes {
  readonly catalog: string;
  readonly altersRows: boolean;
}

/** Compares a query's rows inside and outside. The query gives each row a `name` and a `state`. */
type Compare = (query: string) => Promise<string[]>;

/** pg_shdepend only mirrors the owners and grants of objects, and a database's rows go with it. */
const WRITES = `
  SELECT json_agg(json_build_object('catalog', relname, 'altersRows', altered > 0) ORDER BY relname)
  FROM pg_catalog.pg_class,
    LATERAL (SELECT pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid) AS altered) AS counts
  WHERE oid < 16384 AND relisshared AND relkind = 'r' AND relname <> 'pg_shdepend'
    AND pg_current_xact_id_if_assigned() IS NOT NULL AND altered + pg_stat_get_xact_tuples_inserted(oid) > 0`;

const ROLE_NAMES = `SELECT rolname AS name, oid AS state FROM pg_catalog.pg_roles`;
const ROLES = `
  SELECT 'the role ' || rolname AS name,
    (to_jsonb(pg_roles) - 'rolconfig' - 'rolvaliduntil', extract(epoch FROM rolvaliduntil)) AS state
  FROM pg_catalog.pg_roles`;
const OUR_ROLES = `(SELECT oid FROM pg_catalog.pg_roles WHERE ${IS_ADVISOR_ROLE})`;

/**
 * Names what the transaction has changed that does not belong to the run. It first fires the deferred
 * triggers, and makes each role that the transaction created one of advisor's.
 */
export async function findEscapes(run: RunSql, database: GuardedDatabase): Promise<string[]> {
  const writes = JSON.parse((await run('SET CONSTRAINTS ALL IMMEDIATE', WRITES)) ?? '[]') as Writes[];
  if (writes.length === 0) return [];

  return database.fromOutside(async (outside) => {
    const compare: Compare = (query) => findDifferences(query, run, outside);
    const roleWrites = writes.find(({ catalog }) => catalog === 'pg_authid');
    if (roleWrites?.altersRows) {
      // Only a superuser can read passwords, so the count is the only sign that one has changed.
      const changed = await compare(ROLES);
      return changed.length > 0 ? changed : ['a role'];
    }

    const newRoles = roleWrites ? await compare(ROLE_NAMES) : [];
    // Without the flush, these writes would count against the next transaction too.
    await run(...newRoles.map(adoptRole), 'SELECT pg_catalog.pg_stat_force_next_flush()');
    const queries = foreignRows(database, newRoles);
    const escapes = [];
    for (const { catalog } of writes.filter((each) => each !== roleWrites)) {
      const query = queries[catalog];
      escapes.push(...(query ? await compare(query) : [`the catalog ${catalog}`]));
    }
    return escapes;
  });
}

/** For each catalog in which a run has rows of its own, all the other rows. No other catalog may be written. */
function foreignRows({ name, user }: GuardedDatabase, newRoles: readonly string[]): Record<string, string> {
  const sandbox = `(SELECT oid FROM pg_catalog.pg_database WHERE datname = ${literal(name)})`;
  return {
    pg_auth_members: `
      SELECT 'the memberships of the role ' || pg_get_userbyid(member) AS name, (m.ctid, m.xmin) AS state
      FROM pg_catalog.pg_auth_members m
      WHERE member NOT IN ${OUR_ROLES} AND NOT (pg_get_userbyid(member) = ${literal(user)} AND roleid IN ${OUR_ROLES})`,
    // The sandbox may get grants and an owner, but must stay a database that cleanup can find and drop.
    pg_database: `
      SELECT 'the database ' || datname AS name,
        CASE WHEN oid = ${sandbox} THEN (datconnlimit, datistemplate, datallowconn)::text
          ELSE (d.ctid, d.xmin)::text END AS state
      FROM pg_catalog.pg_database d`,
    pg_db_role_setting: `
      SELECT 'the settings of ' || coalesce('the role ' || rolname, 'the database ' || datname, 'every role') AS name,
        (s.ctid, s.xmin) AS state
      FROM pg_catalog.pg_db_role_setting s
      LEFT JOIN pg_catalog.pg_roles r ON r.oid = setrole LEFT JOIN pg_catalog.pg_database d ON d.oid = setdatabase
      WHERE setdatabase <> ${sandbox}`,
    pg_shdescription: `
      SELECT 'the comment on the ' || pg_describe_object(classoid, objoid, 0) AS name, (c.ctid, c.xmin) AS state
      FROM pg_catalog.pg_shdescription c
      WHERE objoid <> ${sandbox} AND pg_get_userbyid(objoid) <> ALL (ARRAY[${newRoles.map(literal).join()}]::name[])`,
  };
}

/**
 * Another session may commit between the two reads. A row's version never comes back, so that difference
 * is gone at the second comparison, while the transaction's own changes remain.
 */
async function findDifferences(query: string, inside: RunSql, outside: RunSql): Promise<string[]> {
  const read = async (run: RunSql) => {
    const json = await run(
      `SELECT json_object_agg(encode(sha256(convert_to(state::text, 'UTF8')), 'hex'), name) FROM (${query}) AS entries`,
    );
    return new Map(Object.entries(JSON.parse(json ?? '{}') as Record<string, string>));
  };
  const compareOnce = async () => {
    const [own, others] = [await read(inside), await read(outside)];
    return new Map([
      ...[...own].flatMap(([state, name]) => (others.has(state) ? [] : [[`+${state}`, name] as const])),
      ...[...others].flatMap(([state, name]) => (own.has(state) ? [] : [[`-${state}`, name] as const])),
    ]);
  };
  const first = await compareOnce();
  const second = first.size > 0 ? await compareOnce() : first;
  return [...new Set([...second].flatMap(([key, name]) => (first.has(key) ? name : [])))];
}
