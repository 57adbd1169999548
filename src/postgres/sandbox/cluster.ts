import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { chown } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type pg from 'pg';
import { AdvisorError, messageOf } from '../../core/index.js';
import { CLUSTER_LAYOUT, CLUSTER_USER, makeTempFolder, TEMP_FOLDER_HELP } from '../cleanup/temp-files.js';
import { environmentWithoutPg, hasEnded, runProgram, startProgram } from './subprocess.js';

export interface Cluster {
  readonly address: pg.ClientConfig;
  stop(): Promise<void>;
}

const INITDB = ['-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];

/** Nothing here is worth keeping after a crash, and nothing may vacuum behind a measurement. */
const SETTINGS = {
  port: CLUSTER_LAYOUT.port,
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
  if (process.platform === 'win32') {
    const help = 'start that Postgres yourself, and give its URL with --server';
    throw new AdvisorError('--pg-bin needs Linux or macOS', { position, help });
  }
  if (!existsSync(initdb) || !existsSync(postgres)) {
    const help =
      'give --pg-bin the folder that pg_config --bindir prints, from an install with the server in it';
    throw new AdvisorError('initdb and postgres are not in this folder', { position, help });
  }

  const scratch = makeTempFolder();
  const home = scratch.path;
  const data = ['-D', join(home, CLUSTER_LAYOUT.data)];
  // On macOS, Postgres refuses to start without a locale.
  const options = { ...CLUSTER_USER, cwd: home, env: { ...environmentWithoutPg(), LC_ALL: 'C' } };
  let server: ReturnType<typeof startProgram> | undefined;

  const stop = async () => {
    server?.kill();
    if (server && !hasEnded(server.child)) await once(server.child, 'exit');
    await scratch.remove();
  };

  // Each program gets the signal on which it gives back its shared memory.
  try {
    if (CLUSTER_USER) await chown(home, CLUSTER_USER.uid, CLUSTER_USER.gid);
    const { failure, stderr } = await runProgram({ closed: signal }, initdb, [...data, ...INITDB], {
      ...options,
      killSignal: 'SIGTERM',
    });
    if (failure) throw new Error(`initdb ${failure}\n${stderr}`);
    const settings = Object.entries(SETTINGS).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    server = startProgram(postgres, [...data, '-k', home, ...settings], {
      ...options,
      killSignal: 'SIGQUIT',
    });
    await untilReady(server.child);
  } catch (error) {
    await stop();
    const cause = messageOf(error).trim();
    throw new AdvisorError(`Postgres did not start: ${cause}`, { position, help: helpFor(cause) });
  }
  const address = {
    host: home,
    port: CLUSTER_LAYOUT.port,
    user: 'postgres',
    database: 'postgres',
    ssl: false,
  };
  return { address, stop };
}

function helpFor(cause: string): string {
  if (/No space left|quota exceeded/i.test(cause)) return TEMP_FOLDER_HELP;
  if (/socket path .* is too long/.test(cause)) {
    return 'name a temporary folder with a shorter path in TMPDIR';
  }
  return CLUSTER_USER
    ? 'as root, Postgres runs as nobody, who must be able to run these binaries'
    : 'check that these binaries run here';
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
