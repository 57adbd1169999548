// Removes advisor's databases and roles from a server that others use too. Whether a database is advisor's, and
// whether its run is alive, is read from the server alone, so runs on other machines are judged rightly too.
import { createHash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type pg from 'pg';
import { messageOf, SandboxError } from '../../core/index.js';
import { identifier, literal } from '../../sql/index.js';
import { closeClient, NO_TIMEOUTS, openClient } from '../server.js';

const DATABASE_NAME = /^advisor_sandbox_([\da-f]{12})_\d+$/;
/** The first two bytes, in hex, of the key of a run's advisory lock. The run's id is the other six. */
const RUN_LOCK_PREFIX = '6164';
/** The wait between the two checks for orphans. A live run that lost its lock takes it again well within this. */
const RECHECK_DELAY_MS = 500;
/** The `datconnlimit` that Postgres sets when it begins to drop a database, in place of advisor's marker. */
const HALF_DROPPED = -2;
const MAX_PARALLEL_DROPS = 24;
const POLL_MS = 20;

const LOCK_HOLDERS = `SELECT pid, lpad(to_hex(classid::int8), 8, '0') || lpad(to_hex(objid::int8), 8, '0') AS key
  FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND objsubid = 1`;

/**
 * A database is in use if its run's lock is held or it has an idle session. An active session proves nothing,
 * because Postgres notices that a client has died only when the statement ends.
 */
const DATABASES = `SELECT datname AS name, datconnlimit AS "connectionLimit",
    '${RUN_LOCK_PREFIX}' || split_part(datname, '_', 3) IN (SELECT key FROM (${LOCK_HOLDERS}) AS holders)
    OR EXISTS (SELECT FROM pg_catalog.pg_stat_activity
      WHERE datid = d.oid AND usesysid IS NOT NULL AND state IS DISTINCT FROM 'active') AS "isInUse"
  FROM pg_catalog.pg_database AS d WHERE datname LIKE 'advisor%' AND pg_has_role(datdba, 'USAGE')`;

/** The comment on each role that advisor makes. It must stay as it is, to match the roles of earlier releases. */
export const ROLE_COMMENT = 'Made by advisor. It can be dropped when no run is under way.';

/** A condition on a row of pg_roles. A role that somebody has since given LOGIN no longer counts as advisor's. */
export const IS_ADVISOR_ROLE = `(NOT pg_roles.rolcanlogin AND shobj_description(pg_roles.oid, 'pg_authid') IS NOT DISTINCT FROM ${literal(ROLE_COMMENT)})`;

const ROLE_LOCK = { classid: 0x6164, objid: 0x726f6c65 };

/** Stops all runs from dropping roles. A script that is being applied may need a role that nothing depends on yet. */
export const BLOCK_ROLE_CLEANUP = `SELECT pg_catalog.pg_advisory_lock_shared(${ROLE_LOCK.classid}, ${ROLE_LOCK.objid})`;
export const ALLOW_ROLE_CLEANUP = `SELECT pg_catalog.pg_advisory_unlock_shared(${ROLE_LOCK.classid}, ${ROLE_LOCK.objid})`;

const ROLE_LOCK_HOLDERS = `SELECT FROM pg_catalog.pg_locks
  WHERE locktype = 'advisory' AND classid = ${ROLE_LOCK.classid} AND objid = ${ROLE_LOCK.objid} AND objsubid = 2`;

const UNUSED_ROLES = `SELECT rolname AS name FROM pg_catalog.pg_roles
  WHERE ${IS_ADVISOR_ROLE} AND NOT EXISTS (SELECT FROM pg_catalog.pg_shdepend WHERE refobjid = pg_roles.oid AND dbid <> 0)`;

export function newRunId(): string {
  return randomBytes(6).toString('hex');
}

export function databasePrefix(run: string): string {
  return `advisor_sandbox_${run}_`;
}

/**
 * The connection limit that marks a database as advisor's. Unlike a comment, it is set by CREATE DATABASE itself,
 * so no kill can come in between. It is a hash of the name, so a copied or renamed database does not match.
 */
export function connectionLimitMarker(name: string): number {
  return 1e9 + (createHash('sha256').update(name).digest().readUInt32BE() % 1e9);
}

/** Takes the advisory lock that shows other runs that this run is alive, for as long as the session lasts. */
export async function takeRunLock(client: pg.Client, run: string): Promise<void> {
  await client.query(`SELECT pg_catalog.pg_advisory_lock_shared(x'${RUN_LOCK_PREFIX}${run}'::int8)`);
}

export async function dropDatabase(client: pg.Client, name: string): Promise<void> {
  await client.query(`DROP DATABASE IF EXISTS ${identifier(name)} WITH (FORCE)`);
}

/** Drops the databases of dead runs, as far as this role is allowed to. */
export async function dropOrphanedDatabases(client: pg.Client, signal?: AbortSignal): Promise<void> {
  const suspects = await findOrphans(client);
  if (suspects.length === 0) return;
  await sleep(RECHECK_DELAY_MS, undefined, { signal });
  for (const name of await findOrphans(client)) {
    // A failure is ignored, because another run may be dropping the same database.
    if (suspects.includes(name)) await dropDatabase(client, name).catch(() => undefined);
  }
}

/** Drops all databases of a run that is ending, and then the unused roles. It opens its own sessions. */
export async function dropRunDatabases(address: pg.ClientConfig, run: string): Promise<void> {
  try {
    await withClient(address, async (client) => {
      await terminateLockHolder(client, run);
      // The drops run in parallel. Each forces a checkpoint, which would write out the databases still to be dropped.
      const limit = pLimit(MAX_PARALLEL_DROPS);
      const drop = (name: string) => withClient(address, (ownClient) => dropDatabase(ownClient, name));
      await Promise.allSettled((await listRunDatabases(client, run)).map((name) => limit(drop, name)));

      // A database remains if it was still being created, or if the server had no free connection for its drop.
      while (await terminateLockHolder(client, run)) await sleep(POLL_MS);
      for (const name of await listRunDatabases(client, run)) await dropDatabase(client, name);
      await dropUnusedRoles(client);
    });
  } catch (error) {
    throw new SandboxError(`This run's databases may still be on the server (${messageOf(error)})`, {
      help: 'the next run there removes them',
    });
  }
}

/**
 * Drops advisor's roles that no run uses, as far as this role is allowed to. Each database of a run depends on the
 * roles that the run uses, so Postgres itself refuses to drop a role before the last such database is gone.
 */
export async function dropUnusedRoles(client: pg.Client): Promise<void> {
  // This repeats, because a role that granted a membership can be dropped only after the member.
  for (let hasDropped = true; hasDropped;) {
    hasDropped = false;
    for (const { name } of (await client.query<{ name: string }>(UNUSED_ROLES)).rows) {
      if (await tryToDropRole(client, name)) hasDropped = true;
    }
  }
}

/** The drop is rolled back if a run has blocked role cleanup. That run drops the unused roles when it ends. */
async function tryToDropRole(client: pg.Client, name: string): Promise<boolean> {
  const mayCommit = await client
    .query(`BEGIN; SET LOCAL lock_timeout = '200ms'; DROP ROLE ${identifier(name)}`)
    .then(async () => (await client.query(ROLE_LOCK_HOLDERS)).rows.length === 0)
    .catch(() => false);
  await client.query(mayCommit ? 'COMMIT' : 'ROLLBACK');
  return mayCommit;
}

async function findOrphans(client: pg.Client): Promise<string[]> {
  const databases = await listDatabases(client);
  const liveRuns = new Set(databases.filter(({ isInUse }) => isInUse).map(({ run }) => run));
  return databases
    .filter(({ name, connectionLimit }) => connectionLimit === connectionLimitMarker(name))
    .filter(({ run }) => !liveRuns.has(run))
    .map(({ name }) => name);
}

async function listRunDatabases(client: pg.Client, run: string): Promise<string[]> {
  return (await listDatabases(client))
    .filter((database) => database.run === run)
    .filter(({ name, connectionLimit }) =>
      [connectionLimitMarker(name), HALF_DROPPED].includes(connectionLimit),
    )
    .map(({ name }) => name);
}

/** Lists the databases that are named like advisor's and that this role may drop. */
async function listDatabases(client: pg.Client) {
  const { rows } = await client.query<{ name: string; connectionLimit: number; isInUse: boolean }>(DATABASES);
  return rows.flatMap((row) => {
    const run = DATABASE_NAME.exec(row.name)?.[1];
    return run === undefined ? [] : { ...row, run };
  });
}

/**
 * Terminates the session that holds a run's lock, and returns whether there was one. A session that is in a DROP
 * is left to finish, because a half-dropped database has lost its marker and no later run would remove it.
 */
async function terminateLockHolder(client: pg.Client, run: string): Promise<boolean> {
  const terminate = `SELECT CASE WHEN state <> 'active' OR query NOT LIKE 'DROP %' THEN pg_catalog.pg_terminate_backend(pid) END
    FROM pg_catalog.pg_stat_activity JOIN (${LOCK_HOLDERS}) AS holders USING (pid) WHERE key = $1`;
  return (await client.query(terminate, [RUN_LOCK_PREFIX + run])).rows.length > 0;
}

async function withClient(
  address: pg.ClientConfig,
  work: (client: pg.Client) => Promise<void>,
): Promise<void> {
  const client = await openClient(address);
  try {
    await client.query(NO_TIMEOUTS);
    await work(client);
  } finally {
    await closeClient(client);
  }
}
