// A project with a temporary folder and a cache of its own, so that all that a run leaves can be listed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
} from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, vi } from 'vitest';
import { attempt } from '../../src/core/errors.js';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { inFolder } from '../support/project.js';
import { connect } from '../support/schema.js';

/** Only Linux lists processes with their folders. */
export const canWatch = Boolean(pgBin) && existsSync('/proc/self/cwd');

export const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 10 });
export const until = (condition) => vi.waitUntil(condition, { timeout: 60_000, interval: 10 });

export function inWorld(files, work) {
  const inProject = Object.fromEntries(
    Object.entries(files).map(([name, text]) => [`project/${name}`, text]),
  );
  return inFolder(inProject, async (made) => {
    const root = realpathSync(made);
    const [project, temp, cache] = ['project', 'tmp', 'cache'].map((name) => join(root, name));
    for (const folder of [project, temp]) mkdirSync(folder, { recursive: true });
    // As root, a cluster runs as another user.
    for (const folder of [root, temp]) chmodSync(folder, 0o755);
    const env = {
      ...process.env,
      ADVISOR_SERVER_URL: '',
      GITHUB_ACTIONS: '',
      TMPDIR: temp,
      ADVISOR_CACHE_DIR: cache,
    };
    const node = (args) => watch(spawn(process.execPath, args, { cwd: project, env, detached: true }));
    const world = {
      ...{ project, temp, cache, node },
      // Tests wait for particular steps, all of which only --verbose prints in a pipe.
      start: (command, ...args) => node([join(ROOT, 'dist/cli/main.js'), command, '--verbose', ...args]),
      processes: () => processesIn(root),
      // node-pg-migrate's loader makes a folder there, for good.
      temporary: () => readdirSync(temp).filter((name) => name !== 'jiti'),
    };
    try {
      return await work(world);
    } finally {
      for (const { pid } of world.processes()) attempt(() => process.kill(pid, 'SIGKILL'));
    }
  });
}

function watch(child) {
  const run = { child, stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (run.stdout += chunk));
  child.stderr.on('data', (chunk) => (run.stderr += chunk));
  run.ended = once(child, 'close').then(([status, signal]) => ({ ...run, status, signal }));
  return run;
}

/** Those that work in a folder of the test's own, and so were started by it. */
function processesIn(root) {
  return (attempt(() => readdirSync('/proc')) ?? [])
    .filter((pid) => /^\d+$/.test(pid) && attempt(() => readlinkSync(`/proc/${pid}/cwd`))?.startsWith(root))
    .map((pid) => ({
      pid: Number(pid),
      command: attempt(() => readFileSync(`/proc/${pid}/cmdline`, 'utf8')) ?? '',
    }));
}

/** A cluster for one group of tests, on which every database can be accounted for. */
export function useServer() {
  let cluster, admin;
  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    admin = await connect(cluster.address);
  });
  afterAll(async () => {
    await admin.end();
    await cluster.stop();
  });
  const column = async (text) => (await admin.query({ text, rowMode: 'array' })).rows.flat();
  return {
    column,
    address: () => cluster.address,
    url: (user = 'postgres', database = 'postgres') =>
      `postgres://${user}@/${database}?host=${encodeURIComponent(cluster.address.host)}`,
    databases: () => column(`SELECT datname FROM pg_database WHERE datname LIKE 'advisor%' ORDER BY 1`),
    isRunning: async (words) =>
      (
        await column(
          `SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND pid <> pg_backend_pid() AND query LIKE '%${words}%'`,
        )
      ).length > 0,
  };
}

/** An index build that takes longer than any test. */
export const ENDLESS_BUILD = `
  CREATE FUNCTION endless(id bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN LOOP END LOOP; END $$;
  CREATE INDEX endless_build ON notes (endless(id));`;
