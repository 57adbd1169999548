// The temporary Postgres cluster that --pg-bin starts.
import type { ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { chown } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import type pg from 'pg';
import { AdvisorError, messageOf } from '../../core/index.js';
import { CLUSTER_LAYOUT, CLUSTER_USER, makeTempFolder, TEMP_FOLDER_HELP } from '../cleanup/temp-files.js';
import { environmentWithoutPg, hasEnded, runProgram, startProgram } from './subprocess.js';

interface Cluster {
  readonly address: pg.ClientConfig;
  stop(): Promise<void>;
}

const INITDB_OPTIONS = ['-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--locale=C', '--no-sync'];

/** Durability is off because the data is thrown away. Autovacuum is off because it would change what is measured. */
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

/** Starts a cluster from a folder of binaries. It listens only on a Unix socket in a private folder. */
export async function startCluster(binFolder: string, signal?: AbortSignal): Promise<Cluster> {
  const initdb = resolve(binFolder, 'initdb');
  const postgres = resolve(binFolder, 'postgres');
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

  const folder = makeTempFolder();
  const home = folder.path;
  const dataOption = ['-D', join(home, CLUSTER_LAYOUT.data)];
  // On macOS, Postgres refuses to start without a locale.
  const options = { ...CLUSTER_USER, cwd: home, env: { ...environmentWithoutPg(), LC_ALL: 'C' } };
  let server: ReturnType<typeof startProgram> | undefined;

  const stop = async () => {
    server?.kill();
    if (server && !hasEnded(server.child)) await once(server.child, 'exit');
    await folder.remove();
  };

  // Each `killSignal` is one on which that program frees its shared memory. SIGKILL would leak it.
  try {
    if (CLUSTER_USER) await chown(home, CLUSTER_USER.uid, CLUSTER_USER.gid);
    const args = [...dataOption, ...INITDB_OPTIONS];
    const initdbOptions = { ...options, killSignal: 'SIGTERM' } as const;
    const { failure, stderr } = await runProgram({ closed: signal }, initdb, args, initdbOptions);
    if (failure) throw new Error(`initdb ${failure}\n${stderr}`);
    const settings = Object.entries(SETTINGS).flatMap(([name, value]) => ['-c', `${name}=${value}`]);
    server = startProgram(postgres, [...dataOption, '-k', home, ...settings], {
      ...options,
      killSignal: 'SIGQUIT',
    });
    await waitUntilReady(server.child);
  } catch (error) {
    await stop();
    const cause = messageOf(error).trim();
    throw new AdvisorError(`Postgres did not start: ${cause}`, { position, help: helpFor(cause) });
  }
  const { port } = CLUSTER_LAYOUT;
  return { address: { host: home, port, user: 'postgres', database: 'postgres', ssl: false }, stop };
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

function waitUntilReady(server: ChildProcess): Promise<void> {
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
