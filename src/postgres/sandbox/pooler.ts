import { setTimeout as sleep } from 'node:timers/promises';
import type pg from 'pg';
import { SandboxError } from '../../core/index.js';
import { closeClient } from '../server.js';

const POLL_MS = 50;
/** A backend ends well within this time after its client has gone. */
const END_MS = 2000;

/**
 * Refuses a connection pooler, before anything has been set, locked or made through it. Its backends
 * outlive their clients, and go on to serve other programs.
 */
export async function refusePooler(client: pg.Client, connect: () => Promise<pg.Client>): Promise<void> {
  // Postgres tells a client its backend's pid at login. A pooler makes one up, but so do some plain proxies.
  if ((await readBackendPid(client)) === (client as { processID?: number }).processID) return;

  const other = await connect();
  const pid = await readBackendPid(other).finally(() => closeClient(other));
  for (let waited = 0; waited < END_MS; waited += POLL_MS) {
    const { rows } = await client.query(`SELECT FROM pg_catalog.pg_stat_activity WHERE pid = ${pid}`);
    if (rows.length === 0) return;
    await sleep(POLL_MS);
  }
  throw new SandboxError('the server URL leads to a connection pooler, such as PgBouncer', {
    help: 'give --server the host and port of Postgres itself, which hosts call the direct connection, or use --pg-bin',
  });
}

async function readBackendPid(client: pg.Client): Promise<number> {
  const { rows } = await client.query<{ pid: number }>('SELECT pg_catalog.pg_backend_pid() AS pid');
  return rows[0]?.pid ?? 0;
}
