import { Readable, type Duplex, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { AdvisorError } from '../../core/index.js';
import { encodeMessage, wireMessage } from '../bridge/messages.js';
import { GuardedClient, sqlRunnerFor } from '../guard/guarded-client.js';
import { GuardedWire } from '../guard/guarded-wire.js';
import type { GuardedDatabase } from '../guard/shared-catalogs.js';
import {
  rethrowClientError,
  sendRequest,
  type Connection,
  type DatabaseImage,
  type Engine,
  type Wire,
} from '../protocol.js';
import { ServerRun, type TenancyTerms } from '../schema/tenancy.js';
import { closeClient } from '../server.js';

const OLDEST_POSTGRES = 15;

/** Works in databases of its own on a running server. */
export async function connectServer(address: pg.ClientConfig, terms: TenancyTerms): Promise<Engine> {
  const tenancy = await ServerRun.begin(address, terms);
  await checkVersion(tenancy).catch(async (error: unknown) => {
    await tenancy.end();
    throw error;
  });
  return { kind: 'server', empty: imageOf('template0', tenancy), stop: () => tenancy.end() };
}

async function checkVersion(tenancy: ServerRun): Promise<void> {
  const client = await tenancy.connect();
  const { rows } = await client
    .query<{ server_version: string }>('SHOW server_version')
    .finally(() => closeClient(client));
  const version = rows[0]?.server_version.replace(/ .*/, '') ?? '';
  if (parseInt(version) >= OLDEST_POSTGRES) return;
  throw new AdvisorError(`this is Postgres ${version}, and advisor needs ${OLDEST_POSTGRES} or later`, {
    help: 'give --server or --pg-bin a newer Postgres, or leave both out to use the embedded one',
  });
}

function imageOf(template: string, tenancy: ServerRun): DatabaseImage {
  return { discard: () => tenancy.drop(template), connect: () => connectToCopy(template, tenancy) };
}

async function connectToCopy(template: string, tenancy: ServerRun): Promise<Connection> {
  const database = await tenancy.create(template);
  let client = await tenancy.connect(database);
  const user = client.user ?? '';
  const guarded = tenancy.isShared ? guardedDatabase(database, user, tenancy) : undefined;
  let guard = guarded && new GuardedClient(client, guarded);
  return {
    name: database,
    user,
    openWire: async (setup, other) => {
      const stream = await takeOver(await tenancy.connect(database), setup);
      return guarded ? new GuardedWire(stream, other, guarded) : plainWire(stream, other);
    },
    send: (request) => guard?.send(request) ?? sendRequest(client, request).catch(rethrowClientError),
    copy: (table, data, options) => {
      const statement = `COPY ${table} FROM STDIN ${options}`;
      const load = () =>
        pipeline(Readable.from([data]), client.query(copyFrom(statement))).catch(rethrowClientError);
      return guard?.copy(load) ?? load();
    },
    capture: async () => {
      // A database cannot be copied while anyone is connected to it.
      await client.end();
      const copy = await tenancy.create(database);
      client = await tenancy.connect(database);
      guard = guarded && new GuardedClient(client, guarded);
      return imageOf(copy, tenancy);
    },
    destroy: () => closeClient(client).then(() => tenancy.drop(database)),
  };
}

function guardedDatabase(name: string, user: string, tenancy: ServerRun): GuardedDatabase {
  return {
    name,
    user,
    fromOutside: (work) => tenancy.inOtherSession((client) => work(sqlRunnerFor(client))),
  };
}

/** pg has done the logging in, TLS included. From here on its socket is another client's. */
async function takeOver(client: pg.Client, setup: string): Promise<Duplex> {
  await client.query(setup).catch(async (error: unknown) => {
    await client.end();
    throw error;
  });
  return client.connection.stream.removeAllListeners('data').pause();
}

function plainWire(stream: Duplex, other: Writable): Wire {
  stream.pipe(other);
  return {
    send: (next) => new Promise((sent) => stream.write(encodeMessage(next), () => sent())),
    close: () => {
      stream.end(encodeMessage(wireMessage('X')), () => stream.destroy());
      return Promise.resolve();
    },
  };
}
