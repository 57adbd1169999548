// The server engine. Each database is a real one on a running server, and an image is a template database.
import { Readable, type Duplex, type Writable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { AdvisorError } from '../../core/index.js';
import { closeServerSocket, encodeMessage, type Wire } from '../bridge/messages.js';
import { GuardedClient, sqlRunnerFor } from '../guard/guarded-client.js';
import { GuardedWire } from '../guard/guarded-wire.js';
import type { GuardedDatabase } from '../guard/shared-catalogs.js';
import { rethrowClientError, sendRequest } from '../protocol.js';
import { closeClient } from '../server.js';
import type { Connection, DatabaseImage, Engine } from './sandbox.js';
import { ServerRun, type ServerRunOptions } from './server-run.js';

const OLDEST_POSTGRES = 15;

export async function startServerEngine(
  address: pg.ClientConfig,
  options: ServerRunOptions,
): Promise<Engine> {
  const run = await ServerRun.begin(address, options);
  await run.withNewClient(checkVersion).catch(async (error: unknown) => {
    await run.end();
    throw error;
  });
  return { kind: 'server', empty: templateImage('template0', run), stop: () => run.end() };
}

async function checkVersion(client: pg.Client): Promise<void> {
  const { rows } = await client.query<{ server_version: string }>('SHOW server_version');
  const version = rows[0]?.server_version.replace(/ .*/, '') ?? '';
  if (parseInt(version) >= OLDEST_POSTGRES) return;
  throw new AdvisorError(`this is Postgres ${version}, and advisor needs ${OLDEST_POSTGRES} or later`, {
    help: 'give --server or --pg-bin a newer Postgres, or leave both out to use the embedded one',
  });
}

function templateImage(template: string, run: ServerRun): DatabaseImage {
  return { discard: () => run.dropDatabase(template), connect: () => connectToCopy(template, run) };
}

/** Copies a template and connects to the copy. On a shared server, every session of the copy has a commit guard. */
async function connectToCopy(template: string, run: ServerRun): Promise<Connection> {
  const name = await run.createDatabase(template);
  let client = await run.connect(name);
  const user = client.user ?? '';
  const guarded: GuardedDatabase | undefined = run.isShared
    ? { name, user, inOtherSession: (work) => run.withNewClient((other) => work(sqlRunnerFor(other))) }
    : undefined;
  let guard = guarded && new GuardedClient(client, guarded);
  return {
    name,
    user,
    openWire: async (setup, program) => {
      const socket = await detachSocket(await run.connect(name), setup);
      return guarded ? new GuardedWire(socket, program, guarded) : unguardedWire(socket, program);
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
      const copy = await run.createDatabase(name);
      client = await run.connect(name);
      guard = guarded && new GuardedClient(client, guarded);
      return templateImage(copy, run);
    },
    destroy: () => closeClient(client).then(() => run.dropDatabase(name)),
  };
}

/** Runs `setup`, and then takes the socket away from pg, which has already negotiated TLS and logged in. */
async function detachSocket(client: pg.Client, setup: string): Promise<Duplex> {
  await client.query(setup).catch(async (error: unknown) => {
    await client.end();
    throw error;
  });
  return client.connection.stream.removeAllListeners('data').pause();
}

function unguardedWire(socket: Duplex, program: Writable): Wire {
  socket.once('close', () => program.end()).pipe(program, { end: false });
  return {
    send: (next) => new Promise((sent) => socket.write(encodeMessage(next), () => sent())),
    close: () => closeServerSocket(socket),
  };
}
