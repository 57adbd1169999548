// Postgres locks a table in order to print any definition that refers to it. So that a migration of one table does not
// stop an audit of another, the catalog of a live database can be read without whatever is locked.
import type { Session } from '../session.js';

export interface CatalogSession extends Session {
  /**
   * The names of all that this session has left out of the catalog. It is undefined for as long as the session waits
   * for locks instead.
   */
  readonly skippedNames?: Set<string> | undefined;
}

/**
 * Selects the tables on which another session holds or awaits an exclusive lock, with all of their partitions, and the
 * views and functions that refer to them. Whatever has to do with vectors is not selected, since a search may need it.
 */
const LOCKED = `
  WITH relations AS (
    SELECT oid, relname, coalesce(pg_partition_root(oid)::oid, oid) AS root FROM pg_class WHERE relkind NOT IN ('i', 'I')),
  locked AS (
    SELECT oid, relname FROM relations WHERE root IN (
      SELECT root FROM pg_locks l LEFT JOIN pg_index i ON i.indexrelid = l.relation
      JOIN relations r ON r.oid = coalesce(i.indrelid, l.relation)
      WHERE l.mode = 'AccessExclusiveLock' AND l.database = (SELECT oid FROM pg_database WHERE datname = current_database()))),
  uses (oid, name, relation) AS (
    SELECT oid, relname, oid FROM locked
    UNION SELECT v.oid, v.relname, refobjid FROM pg_depend JOIN pg_rewrite rule ON rule.oid = objid JOIN pg_class v ON v.oid = ev_class
      WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass AND v.relkind = 'v'
    UNION SELECT p.oid, p.proname, refobjid FROM pg_depend JOIN pg_proc p ON p.oid = objid
      WHERE classid = 'pg_proc'::regclass AND refclassid = 'pg_class'::regclass
    UNION SELECT t.oid, t.relname, refobjid FROM pg_depend JOIN pg_policy policy ON policy.oid = objid JOIN pg_class t ON t.oid = polrelid
      WHERE classid = 'pg_policy'::regclass AND refclassid = 'pg_class'::regclass),
  with_vectors AS (
    SELECT attrelid FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE t.typname IN ('vector', 'halfvec', 'sparsevec', 'bit'))
  SELECT oid, name FROM uses GROUP BY oid, name
  HAVING bool_or(relation IN (SELECT oid FROM locked))
    AND NOT bool_or(relation IN (TABLE with_vectors) OR oid IN (TABLE with_vectors))`;

export const NONE_LOCKED = ['{}'];

/** Returns the OIDs to leave out of the catalog now, as the parameters of a query that uses `isUnlocked`. */
export async function readLockedOids(session: CatalogSession): Promise<[string]> {
  const locked = session.skippedNames ? await session.query<{ oid: number; name: string }>(LOCKED) : [];
  for (const { name } of locked) session.skippedNames?.add(name);
  return [`{${locked.map(({ oid }) => oid).join()}}`];
}

/** A condition that holds if `readLockedOids` did not list this table, view or function. */
export function isUnlocked(oid: string): string {
  return `${oid} <> ALL ($1::text::oid[])`;
}
