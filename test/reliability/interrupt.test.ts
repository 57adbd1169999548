// @module-tag slow
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test, vi } from 'vitest';
import { lint } from '../../src/index.js';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { edit, git, startRepository } from '../support/git.js';
import { inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { connect } from '../support/schema.js';
import { canWatch, ENDLESS_BUILD, inWorld, until, useServer } from './support.js';

const migrating = (code) =>
  projectFiles({
    config: { schema: { migrations: 'migrations' } },
    files: {
      'migrations/1_a.sql': schemaSql(),
      'migrations/2_b.cjs': `exports.up = async () => { require('node:fs').writeSync(2, 'hanging'); ${code} };`,
    },
  });
const LOOPS = migrating('for (;;);');
const WAITS = migrating('await new Promise(() => setInterval(() => {}, 1000));');
const SLEEPS = { 'migrations/1_a.sql': `${schemaSql()} SELECT pg_sleep(1000);`, 'recall.sql': RECALL };
const BUILDS = projectFiles({ candidates: { endless: ENDLESS_BUILD } });

// Each run here would go on for ever, so that it ends shows that it was ended. How soon is for bench/kill.js.
describe.skipIf(!canWatch)('Ctrl-C leaves nothing', () => {
  const server = useServer();
  const flags = {
    embedded: () => [],
    '--pg-bin': () => ['--pg-bin', pgBin],
    '--server': () => ['--server', server.url()],
  };
  const said = (words) => (run) => run.stderr.includes(words);
  const started = (name) => (_, world) => world.processes().some(({ command }) => command.includes(name));
  const isSleeping = async () => {
    const client = await connect(server.address());
    const sleepers = client.query("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'");
    return (await sleepers.finally(() => client.end())).rowCount > 0;
  };

  /** As a terminal sends it, to the whole group, and again as npm passes it on. */
  async function interrupt(world, args, isTime, { signal = 'SIGINT', status = 130 } = {}) {
    const before = readdirSync(world.project, { recursive: true });
    const run = world.start(...args);
    await until(() => isTime(run, world));
    process.kill(-run.child.pid, signal);
    run.child.kill(signal);
    const ended = await Promise.race([run.ended, sleep(30_000, 'it went on', { ref: false })]);
    expect(ended).toMatchObject({
      status,
      stdout: '',
      stderr: expect.not.stringMatching(/error|debugger|still/i),
    });
    expect(await server.databases()).toEqual([]);
    expect(world.temporary()).toEqual([]);
    expect(world.processes()).toEqual([]);
    expect(readdirSync(world.project, { recursive: true })).toEqual(before);
  }

  describe.each(Object.keys(flags))('%s', (engine) => {
    test('in an index build', () =>
      inWorld(BUILDS, (world) =>
        interrupt(
          world,
          ['evaluate', ...flags[engine](), '--builds', '1'],
          (run) => said('measuring endless')(run) && sleep(500, true),
        ),
      ));

    test('in an endless loop of a JS migration', () =>
      inWorld(LOOPS, (world) => interrupt(world, ['lint', ...flags[engine]()], said('hanging'))));
  });

  test('in suggest, while a JS migration waits for ever', () =>
    inWorld(WAITS, (world) => interrupt(world, ['suggest', ...flags['--server']()], said('hanging'))));

  test('in init, while a SQL migration waits for ever', () =>
    inWorld(SLEEPS, (world) =>
      interrupt(world, ['init', ...flags['--server'](), '--config', 'new.yaml'], isSleeping),
    ));

  test('nor does SIGTERM', () =>
    inWorld(WAITS, (world) =>
      interrupt(world, ['lint', '--pg-bin', pgBin], said('hanging'), { signal: 'SIGTERM', status: 143 }),
    ));

  test('nor does SIGTERM in an endless loop of a JS migration', () =>
    inWorld(LOOPS, (world) =>
      interrupt(world, ['lint', '--pg-bin', pgBin], said('hanging'), { signal: 'SIGTERM', status: 143 }),
    ));

  // A migration's console.log is called on the main thread, so the preloaded one blocks that in mid-run.
  test.each(Object.keys(flags))('in a loop that never lets the main thread take a turn, %s', (engine) => {
    const block = `console.Console.prototype.log = () => { require('node:fs').writeSync(2, 'blocked'); for (;;); };`;
    const preload = `if (require('node:worker_threads').isMainThread) ${block}`;
    return inWorld({ ...migrating('console.log()'), 'block.cjs': preload }, (world) => {
      const start = (...args) =>
        world.node(['--require', './block.cjs', join(ROOT, 'dist/cli/main.js'), ...args]);
      return interrupt({ ...world, start }, ['lint', ...flags[engine]()], said('blocked'));
    });
  });

  test('in initdb', () =>
    inWorld(WAITS, (world) => interrupt(world, ['lint', '--pg-bin', pgBin], started('initdb'))));

  test('in schema.command', () =>
    inWorld(projectFiles({ config: { schema: { command: 'sleep 1000 & sleep 1001' } } }), (world) =>
      interrupt(world, ['lint', ...flags['--server']()], started('sleep\x001001')),
    ));

  test('while a live schema waits for a lock', async () => {
    const live = await connect(server.address());
    await live.query(
      'CREATE EXTENSION vector; CREATE TABLE held (id int CHECK (id > 0)); COMMIT; BEGIN; LOCK held',
    );
    const isWaiting = async () => (await live.query('SELECT FROM pg_locks WHERE NOT granted')).rowCount > 0;
    process.env.LIVE_URL = server.url();
    await inWorld(
      projectFiles({ config: { schema: { database: { urlEnv: 'LIVE_URL' } } } }),
      async (world) => {
        await interrupt(world, ['lint', '--pg-bin', pgBin], isWaiting);
        await until(async () => !(await isWaiting()));
      },
    ).finally(() => live.end());
    delete process.env.LIVE_URL;
  });

  test('in the checkout of a base', () =>
    inWorld({ ...projectFiles(), '.gitattributes': 'slow filter=slow', slow: 'text' }, (world) => {
      startRepository(world.project);
      git(world.project, 'config', 'filter.slow.smudge', 'sleep 1000');
      edit(world.project, { 'recall.sql': RECALL.replace('50', '20') });
      return interrupt(world, ['check', ...flags['--server'](), '--base', 'main'], started('sleep\x001000'));
    }));

  test('in a rehearsal', () =>
    inWorld(
      projectFiles({
        candidates: { scan: 'SET hnsw.iterative_scan = strict_order; CREATE INDEX ON notes (tenant);' },
      }),
      async (world) => {
        await world.start('evaluate', ...flags['--server'](), '--builds', '1').ended;
        await interrupt(
          world,
          ['generate', ...flags['--server'](), 'scan', '--force', '--builds', '999'],
          said('rehearsing'),
        );
      },
    ));

  test('while the server does not answer', async () => {
    const sockets = [];
    const silent = createServer((socket) => sockets.push(socket)).listen(0, '127.0.0.1');
    await once(silent, 'listening');
    const url = `postgres://postgres@127.0.0.1:${silent.address().port}/postgres`;
    await inWorld(projectFiles(), (world) =>
      interrupt(world, ['lint', '--server', url], () => sockets.length > 0),
    ).finally(() => {
      for (const socket of sockets) socket.destroy();
      silent.close();
    });
  });

  test("nor does a library's signal, while a JS migration waits for ever", () => {
    const files = migrating('console.log("now"); await new Promise(() => {});');
    return inFolder(files, async (root) => {
      const controller = new AbortController();
      const { signal } = controller;
      vi.spyOn(console, 'log').mockImplementationOnce(() => controller.abort(new Error('enough')));
      await expect(
        lint({ config: join(root, 'advisor.yaml'), server: server.url(), signal }),
      ).rejects.toThrow('enough');
      expect(await server.databases()).toEqual([]);
    });
  });
});
