import { execFile, spawn, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { chown, mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import type pg from 'pg';
import { AdvisorError, messageOf } from '../errors.js';
import { environmentWithoutPg } from './subprocess.js';

export interface Cluster {
  readonly address: pg.ClientConfig;
  stop(): Promise<void>;
}

/** Postgres refuses to run as root, so there it runs as nobody. */
const NOBODY = { uid: 65534, gid: 65534 };
const PORT = 5432;

/** Nothing here is worth keeping after a crash, and nothing may vacuum behind a measurement. */
const SETTINGS = {
  port: PORT,
  listen_addresses: '',
  fsync: 'off',
  full_page_writes: 'off',
  synchronous_commit: 'off',
  wal_level: 'minimal',
  max_wal_senders: 0,
  autovacuum: 'off',
  shared_buffers: '512MB',
};

/** Starts a throwaway Postgres from a folder of binaries. It listens only on a socket in a private folder. */
export async function startCluster(binFolder: string, signal?: AbortSignal): Promise<Cluster> {
  const [initdb, postgres] = [resolve(binFolder, 'initdb'), resolve(binFolder, 'postgres')];
  const position = { file: binFolder };
  if (!existsSync(initdb) || !existsSync(postgres)) {
    const help =
      'give --pg-bin the folder that pg_config --bindir prints, from an install with the server in it';
    throw new AdvisorError('initdb and postgres are not in this folder', { position, help });
  }

  const home = await mkdtemp(join(tmpdir(), 'advisor-'));
  const data = join(home, 'data');
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  const options = { ...user, cwd: home, env: environmentWithoutPg() };
  let server: ChildProcess | undefined;

  const stop = async () => {
    if (server?.pid !== undefined && server.exitCode === null && server.signalCode === null) {
      server.kill('SIGQUIT');
      await once(server, 'exit');
    }
    await rm(home, { recursive: true, force: true, maxRetries: 5 });
  };

  try {
    if (user) await chown(home, user.uid, user.gid);
    const initArguments = [
      '-D',
      data,
      '-U',
      'postgres',
      '--auth=trust',
      '--encoding=UTF8',
      '--locale=C',
      '--no-sync',
    ];
    await promisify(execFile)(initdb, initArguments, { ...options, signal });
    const settings = Object.entries(SETTINGS).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    server = spawn(postgres, ['-D', data, '-k', home, ...settings], {
      ...options,
      stdio: ['ignore', 'ignore', 'pipe'],
    });
    await untilReady(server);
  } catch (error) {
    await stop();
    const help = user
      ? 'as root, Postgres runs as nobody, who must be able to run these binaries'
      : 'check that these binaries run here';
    throw new AdvisorError(`Postgres did not start: ${messageOf(error).trim()}`, { position, help });
  }
  return { address: { host: home, port: PORT, user: 'postgres', database: 'postgres', ssl: false }, stop };
}

function untilReady(server: ChildProcess): Promise<void> {
  return new Promise((ready, failed) => {
    let log = '';
    server.stderr?.on('data', (chunk: Buffer) => {
      log = (log + chunk.toString()).slice(-2000);
      if (log.includes('ready to accept connections')) ready();
    });
    server.on('error', failed);
    server.on('close', () => failed(new Error(log)));
  });
}
