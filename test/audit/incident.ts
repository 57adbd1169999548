// What the tests of an audit's safety share: a search that can be held in mid-statement, and a connection pooler.
import { chownSync, existsSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import pg from 'pg';
import { afterAll, beforeAll } from 'vitest';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { startProgram } from '../../src/postgres/sandbox/subprocess.js';
import { until } from '../reliability/support.js';
import { advisor } from '../support/cli.js';
import { inFolder } from '../support/project.js';
import { CHUNKS, SEARCH } from './support.js';

export const pgbouncer = process.env.ADVISOR_TEST_PGBOUNCER;

/** `gate` waits for as long as any session of its database holds an advisory lock. */
export const GATED_CHUNKS = `${CHUNKS}
  CREATE FUNCTION gate() RETURNS boolean STABLE LANGUAGE plpgsql AS $$
  BEGIN
    WHILE EXISTS (SELECT FROM pg_locks JOIN pg_database d ON d.oid = database
                  WHERE locktype = 'advisory' AND datname = current_database()) LOOP
      PERFORM pg_sleep(0.01);
    END LOOP;
    RETURN true;
  END $$;`;
export const GATED_SEARCH = SEARCH.replace('ORDER BY', 'AND (SELECT gate()) ORDER BY');

/** Runs `work` with the means to hold `GATED_SEARCH` in mid-statement, so that no test depends on timing. */
export async function withGate(server, database, work) {
  const client = await server.connect('postgres', database);
  const listHeld = async () => {
    const { rows } = await client.query(
      `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'active' AND pid <> pg_backend_pid()
         AND wait_event = 'PgSleep'`,
    );
    return rows.map(({ pid }) => pid);
  };
  const gate = {
    close: () => client.query('SELECT pg_advisory_lock(1)'),
    open: () => client.query('SELECT pg_advisory_unlock_all()'),
    /** Waits until a statement is held, and returns the ID of its server process. */
    held: () => until(async () => (await listHeld())[0]),
  };
  return work(gate).finally(() => client.end());
}

/** Runs a file's tests in an empty folder, since an audit would read this repository's own advisor.yaml. */
export function useEmptyFolder() {
  const original = process.cwd();
  let folder;
  beforeAll(() => process.chdir((folder = mkdtempSync(join(tmpdir(), 'advisor-test-')))));
  afterAll(() => {
    process.chdir(original);
    rmSync(folder, { recursive: true });
  });
}

/** Runs `advisor audit` in an empty folder. */
export function runAuditCommand(url, flags = [], options = {}) {
  return inFolder({}, (cwd) => advisor(['audit', '--url', url, ...flags], { cwd, ...options }));
}

/** Runs `work` with a PgBouncer in transaction mode, whose pool has two connections to a database for the role `app`. */
export async function withPooler(server, database, work) {
  const folder = mkdtempSync(join(tmpdir(), 'advisor-test-'));
  const settings = [
    `[databases]\n${database} = host=${server.home}`,
    `[pgbouncer]\nunix_socket_dir = ${folder}\nlisten_port = 6432\npool_mode = transaction`,
    `default_pool_size = 2\nserver_round_robin = 1\nauth_type = trust\nauth_file = ${join(folder, 'users')}`,
  ];
  writeFileSync(join(folder, 'users'), '"app" ""');
  writeFileSync(join(folder, 'pgbouncer.ini'), settings.join('\n'));
  if (CLUSTER_USER) chownSync(folder, CLUSTER_USER.uid, CLUSTER_USER.gid);
  const pooler = startProgram(pgbouncer, ['-q', 'pgbouncer.ini'], { ...CLUSTER_USER, cwd: folder });
  const clients = [];
  try {
    await until(() => existsSync(join(folder, '.s.PGSQL.6432')));
    return await work({
      url: `postgres://app@/${database}?host=${encodeURIComponent(folder)}&port=6432`,
      async connect() {
        const client = new pg.Client({ host: folder, port: 6432, user: 'app', database, ssl: false });
        await client.on('error', () => undefined).connect();
        clients.push(client);
        return client;
      },
    });
  } finally {
    await Promise.all(clients.map((client) => client.end()));
    pooler.kill();
    rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
  }
}

export const errorsOf = ({ findings }) => findings.filter(({ severity }) => severity === 'error');
