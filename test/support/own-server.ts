// A Postgres server for tests that need its log, a preloaded library, a standby or a restart.
import { execFileSync } from 'node:child_process';
import { appendFileSync, chownSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { pgBin } from './engines.js';

const DEFAULTS = { port: 5432, listen_addresses: '', fsync: 'off', autovacuum: 'off' };

/** It listens on a socket in `home`. With `standbyOf`, it is a hot standby of that server. */
export function startOwnServer({ bin = pgBin, settings = {}, standbyOf = undefined } = {}) {
  const home = mkdtempSync(join(tmpdir(), 'advisor-test-'));
  if (CLUSTER_USER) chownSync(home, CLUSTER_USER.uid, CLUSTER_USER.gid);
  const options = { ...CLUSTER_USER, cwd: home, env: { LC_ALL: 'C' }, stdio: 'pipe' };
  const run = (program, ...args) => execFileSync(join(bin, program), ['-D', 'data', ...args], options);
  const control = (...args) => run('pg_ctl', '-l', 'server.log', '-w', ...args);

  if (standbyOf) run('pg_basebackup', '-d', standbyOf.url(), '-R', '-c', 'fast', '--no-sync');
  else run('initdb', '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--no-sync');
  const all = { ...DEFAULTS, unix_socket_directories: home, ...settings };
  const lines = Object.entries(all).map(([name, value]) => `${name} = '${value}'\n`);
  appendFileSync(join(home, 'data/postgresql.conf'), lines.join(''));
  control('start');

  const url = (user = 'postgres', database = 'postgres') =>
    `postgres://${user}@/${database}?host=${encodeURIComponent(home)}&port=${all.port}`;
  const connect = async (user = 'postgres', database = 'postgres') => {
    const client = new pg.Client({ host: home, port: all.port, user, database, ssl: false });
    await client.on('error', () => undefined).connect();
    return client;
  };
  return {
    home,
    url,
    connect,
    control,
    logFile: join(home, 'server.log'),
    readLog: () => readFileSync(join(home, 'server.log'), 'utf8'),
    /** Runs SQL on a connection of its own, and returns the rows of its last statement. */
    async query(text, { user = 'postgres', database = 'postgres' } = {}) {
      const client = await connect(user, database);
      return [await client.query(text).finally(() => client.end())].flat().at(-1).rows;
    },
    stop() {
      control('stop', '-m', 'immediate');
      rmSync(home, { recursive: true, force: true, maxRetries: 5 });
    },
  };
}
