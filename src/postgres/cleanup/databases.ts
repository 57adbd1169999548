// How a server's databases are told apart: those that advisor made from all others, and a dead run's from
// a live one's. All of it is read from the server, so it holds for runs on other machines too.
import { createHash, randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { identifier } from '../../sql/index.js';

const NAME = /^advisor_sandbox_([\da-f]{12})_\d+$/;
/** The first two bytes of each lock's key. The run's id is the other six. */
const LOCK_CLASS = '6164';
/** A live run that has lost its lock takes it again well within this. */
const SECOND_LOOK_MS = 500;

const HOLDERS = `SELECT pid, lpad(to_hex(classid::int8), 8, '0') || lpad(to_hex(objid::int8), 8, '0') AS key
  FROM pg_catalog.pg_locks WHERE locktype = 'advisory' AND objsubid = 1`;

/** A session ends with its client, unless it is in a statement. So one that waits has a client. */
const DATABASES = `SELECT datname AS name, datconnlimit AS mark,
    '${LOCK_CLASS}' || split_part(datname, '_', 3) IN (SELECT key FROM (${HOLDERS}) AS holders)
    OR EXISTS (SELECT FROM pg_catalog.pg_stat_activity
      WHERE datid = d.oid AND usesysid IS NOT NULL AND state IS DISTINCT FROM 'active') AS "isInUse"
  FROM pg_catalog.pg_database AS d WHERE datname LIKE 'advisor%' AND pg_has_role(datdba, 'USAGE')`;

export function newRunId(): string {
  return randomBytes(6).toString('hex');
}

export function databasePrefix(run: string): string {
  return `advisor_sandbox_${run}_`;
}

/**
 * The connection limit that shows a database to be advisor's. Unlike a comment, it is set by the statement
 * that makes the database. It follows from the name, so neither a copy nor a renamed one has it.
 */
export function connectionLimitMarker(name: string): number {
  return 1e9 + (createHash('sha256').update(name).digest().readUInt32BE() % 1e9);
}

/** The run counts as alive for as long as this session lasts. */
export async function takeRunLock(client: pg.Client, run: string): Promise<void> {
  await client.query(`SELECT pg_catalog.pg_advisory_lock_shared(x'${LOCK_CLASS}${run}'::int8)`);
}

export async function dropDatabase(client: pg.Client, name: string): Promise<void> {
  await client.query(`DROP DATABASE IF EXISTS ${identifier(name)} WITH (FORCE)`);
}

/** Drops the databases of runs that have died, as far as this role may. */
export async function dropOrphanedDatabases(client: pg.Client, signal?: AbortSignal): Promise<void> {
  const suspects = await findOrphans(client);
  if (suspects.length === 0) return;
  await sleep(SECOND_LOOK_MS, undefined, { signal });
  for (const name of await findOrphans(client)) {
    // Another run may be sweeping too.
    if (suspects.includes(name)) await dropDatabase(client, name).catch(() => undefined);
  }
}

async function findOrphans(client: pg.Client): Promise<string[]> {
  const all = await listDatabases(client);
  const alive = new Set(all.filter(({ isInUse }) => isInUse).map(({ run }) => run));
  return all
    .filter(({ name, mark, run }) => mark === connectionLimitMarker(name) && !alive.has(run))
    .map(({ name }) => name);
}

export async function listDatabases(client: pg.Client) {
  const { rows } = await client.query<{ name: string; mark: number; isInUse: boolean }>(DATABASES);
  return rows.flatMap((row) => {
    const run = NAME.exec(row.name)?.[1];
    return run === undefined ? [] : { ...row, run };
  });
}

/**
 * Tells the session that holds a run's lock to end, and returns whether there still is one. A drop is left
 * to finish, as half of one loses the mark.
 */
export async function dismissHolder(client: pg.Client, run: string): Promise<boolean> {
  const end = `SELECT CASE WHEN state <> 'active' OR query NOT LIKE 'DROP %' THEN pg_catalog.pg_terminate_backend(pid) END
    FROM pg_catalog.pg_stat_activity JOIN (${HOLDERS}) AS holders USING (pid) WHERE key = $1`;
  return (await client.query(end, [LOCK_CLASS + run])).rows.length > 0;
}
