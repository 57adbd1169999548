// Removes advisor's roles from a shared server. Each database of a run depends on the roles that the
// run uses, so Postgres itself refuses to drop one before the last of those databases has gone.
import type pg from 'pg';
import { identifier, literal } from '../../sql/index.js';

/** The comment on each role that advisor makes. Earlier releases wrote the same. */
export const ROLE_COMMENT = 'Made by advisor. It can be dropped when no run is under way.';

/** A condition on a row of pg_roles. A role to which somebody has since given LOGIN is theirs. */
export const IS_ADVISOR_ROLE = `(NOT pg_roles.rolcanlogin AND shobj_description(pg_roles.oid, 'pg_authid') IS NOT DISTINCT FROM ${literal(ROLE_COMMENT)})`;

const LOCK = { classid: 0x6164, objid: 0x726f6c65 };

/** A script that is still running may count on a role that nothing depends on yet. This keeps every role meanwhile. */
export const BLOCK_ROLE_CLEANUP = `SELECT pg_catalog.pg_advisory_lock_shared(${LOCK.classid}, ${LOCK.objid})`;
export const ALLOW_ROLE_CLEANUP = `SELECT pg_catalog.pg_advisory_unlock_shared(${LOCK.classid}, ${LOCK.objid})`;

const KEEPERS = `SELECT FROM pg_catalog.pg_locks
  WHERE locktype = 'advisory' AND classid = ${LOCK.classid} AND objid = ${LOCK.objid} AND objsubid = 2`;

const UNUSED = `SELECT rolname AS name FROM pg_catalog.pg_roles
  WHERE ${IS_ADVISOR_ROLE} AND NOT EXISTS (SELECT FROM pg_catalog.pg_shdepend WHERE refobjid = pg_roles.oid AND dbid <> 0)`;

/** Drops the roles that no run uses, as far as this role may. A run that still keeps one sweeps when it ends. */
export async function dropUnusedRoles(client: pg.Client): Promise<void> {
  // A role that granted a membership can go only after the member.
  for (let hasDropped = true; hasDropped;) {
    hasDropped = false;
    for (const { name } of (await client.query<{ name: string }>(UNUSED)).rows) {
      if (await tryToDrop(client, name)) hasDropped = true;
    }
  }
}

async function tryToDrop(client: pg.Client, name: string): Promise<boolean> {
  const isFree = await client
    .query(`BEGIN; SET LOCAL lock_timeout = '200ms'; DROP ROLE ${identifier(name)}`)
    .then(async () => (await client.query(KEEPERS)).rows.length === 0)
    .catch(() => false);
  await client.query(isFree ? 'COMMIT' : 'ROLLBACK');
  return isFree;
}
