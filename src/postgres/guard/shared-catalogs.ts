// Finds what an open transaction has changed in the catalogs that all of a server's databases share.
// Postgres counts the rows that a transaction writes in each catalog. If a count is above zero, the catalog as the
// transaction sees it is compared with what another session sees, which leaves out uncommitted changes.
import { unique } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import { adoptRole } from '../schema/roles.js';

/** Runs statements, and returns the first column of the last row, if there is a row. */
export type RunSql = (...statements: string[]) => Promise<string | undefined>;

export interface GuardedDatabase {
  readonly name: string;
  /** The role that advisor logs in as. */
  readonly user: string;
  /** Runs `work` in another session on the same server. */
  inOtherSession<T>(work: (run: RunSql) => Promise<T>): Promise<T>;
}

interface CatalogWrites {
  readonly catalog: string;
  /** Whether rows were updated or deleted, and not only inserted. */
  readonly altersRows: boolean;
}

/**
 * pg_shdepend is left out: it only mirrors owners and grants, and a database's rows in it are dropped with the
 * database.
 */
const CATALOG_WRITES = `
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
const ADVISOR_ROLES = `(SELECT oid FROM pg_catalog.pg_roles WHERE ${IS_ADVISOR_ROLE})`;

/**
 * Describes each thing outside the sandbox that the open transaction has changed. This also fires the deferred
 * triggers, which could change more, and turns each role that the transaction created into one of advisor's.
 */
export async function findOutsideChanges(run: RunSql, database: GuardedDatabase): Promise<string[]> {
  const writes = JSON.parse(
    (await run('SET CONSTRAINTS ALL IMMEDIATE', CATALOG_WRITES)) ?? '[]',
  ) as CatalogWrites[];
  if (writes.length === 0) return [];

  return database.inOtherSession(async (outside) => {
    const compare = (query: string) => findDifferences(query, run, outside);
    const roleWrites = writes.find(({ catalog }) => catalog === 'pg_authid');
    if (roleWrites?.altersRows) {
      // Only a superuser can read passwords, so a role counts as changed even if no difference can be seen.
      const changed = await compare(ROLES);
      return changed.length > 0 ? changed : ['a role'];
    }

    const newRoles = roleWrites ? await compare(ROLE_NAMES) : [];
    // Without the flush, these writes would count against the next transaction too.
    await run(...newRoles.map(adoptRole), 'SELECT pg_catalog.pg_stat_force_next_flush()');
    const queries = protectedRowQueries(database, newRoles);
    const changes = [];
    for (const { catalog } of writes.filter((each) => each !== roleWrites)) {
      const query = queries[catalog];
      changes.push(...(query ? await compare(query) : [`the catalog ${catalog}`]));
    }
    return changes;
  });
}

/**
 * For each catalog that a run may write to, returns a query for the rows that are not the run's own, and so must
 * stay as they are. Any write to a catalog that is not listed here is refused.
 */
function protectedRowQueries(
  { name, user }: GuardedDatabase,
  newRoles: readonly string[],
): Record<string, string> {
  const sandbox = `(SELECT oid FROM pg_catalog.pg_database WHERE datname = ${literal(name)})`;
  return {
    pg_auth_members: `
      SELECT 'the memberships of the role ' || pg_get_userbyid(member) AS name, (m.ctid, m.xmin) AS state
      FROM pg_catalog.pg_auth_members m
      WHERE member NOT IN ${ADVISOR_ROLES} AND NOT (pg_get_userbyid(member) = ${literal(user)} AND roleid IN ${ADVISOR_ROLES})`,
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
 * Runs a query inside and outside the transaction, and returns the `name` of each row whose `state` differs.
 *
 * Somebody else may commit between the two reads, so a difference counts only if a second comparison shows it too.
 * A row version never comes back, so only the transaction's own changes can show twice.
 */
async function findDifferences(query: string, inside: RunSql, outside: RunSql): Promise<string[]> {
  const read = async (run: RunSql) => {
    const json = await run(
      `SELECT json_object_agg(encode(sha256(convert_to(state::text, 'UTF8')), 'hex'), name) FROM (${query}) AS entries`,
    );
    return new Map(Object.entries(JSON.parse(json ?? '{}') as Record<string, string>));
  };
  const compareOnce = async () => {
    const own = await read(inside);
    const others = await read(outside);
    return new Map([
      ...[...own].flatMap(([state, name]) => (others.has(state) ? [] : [[`+${state}`, name] as const])),
      ...[...others].flatMap(([state, name]) => (own.has(state) ? [] : [[`-${state}`, name] as const])),
    ]);
  };
  const first = await compareOnce();
  const second = first.size > 0 ? await compareOnce() : first;
  return unique([...second].flatMap(([key, name]) => (first.has(key) ? name : [])));
}
