import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import type pg from 'pg';
import { messageOf, SandboxError } from '../../core/index.js';
import { closeClient, NO_TIMEOUTS, openClient } from '../server.js';
import { connectionLimitMarker, dismissHolder, dropDatabase, listDatabases } from './databases.js';
import { dropUnusedRoles } from './roles.js';

const POLL_MS = 20;
const DROPS_AT_ONCE = 24;
/** What Postgres puts in the place of the mark as it begins to drop a database. */
const HALF_DROPPED = -2;

/** Drops all of one run's databases, and the roles that no other run uses, in sessions of its own. The run must begin no more of them. */
export async function dropRunDatabases(address: pg.ClientConfig, run: string): Promise<void> {
  try {
    await inSession(address, async (client) => {
      await dismissHolder(client, run);
      // Each drop forces a checkpoint, which writes the other databases to disk unless they are going too.
      const limit = pLimit(DROPS_AT_ONCE);
      const dropApart = (name: string) => inSession(address, (own) => dropDatabase(own, name));
      await Promise.allSettled((await databasesOf(client, run)).map((name) => limit(dropApart, name)));

      // What is left was still in the making, or the server had no session to spare for it.
      while (await dismissHolder(client, run)) await sleep(POLL_MS);
      for (const name of await databasesOf(client, run)) await dropDatabase(client, name);
      await dropUnusedRoles(client);
    });
  } catch (error) {
    throw new SandboxError(`This run's databases may still be on the server (${messageOf(error)})`, {
      help: 'the next run there removes them',
    });
  }
}

async function databasesOf(client: pg.Client, run: string): Promise<string[]> {
  return (await listDatabases(client))
    .filter(
      (each) => each.run === run && [connectionLimitMarker(each.name), HALF_DROPPED].includes(each.mark),
    )
    .map(({ name }) => name);
}

async function inSession(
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
