// @module-tag integration
import { mkdirSync, readdirSync, statSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, test, vi } from 'vitest';
import { removeOrphanedCacheFiles, writeCached } from '../../src/postgres/cache.js';
import { connectionLimitMarker, databasePrefix, newRunId } from '../../src/postgres/cleanup/shared-server.js';
import { OWNER_TAG } from '../../src/postgres/cleanup/temp-files.js';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { projectFiles } from '../support/project.js';
import { connect } from '../support/schema.js';
import { canWatch, ENDLESS_BUILD, inWorld, soon, until, useServer } from './support.js';

const ENDLESS = projectFiles({ candidates: { endless: ENDLESS_BUILD } });

describe.skipIf(!pgBin)('on a server, the next run', () => {
  const server = useServer();
  const nextRun = async (url = server.url()) => (await openSandbox({ server: url })).close();
  const endAdmins = () =>
    server.column(`SELECT pg_terminate_backend(pid, 5000) FROM pg_locks WHERE locktype = 'advisory'`);
  const orphan = async (more = '') => {
    const name = `${databasePrefix(newRunId())}1`;
    await server.column(`CREATE DATABASE ${name} CONNECTION LIMIT ${connectionLimitMarker(name)} ${more}`);
    return name;
  };

  test('drops the databases of a killed run, though one is still building an index', () =>
    inWorld(ENDLESS, async (world) => {
      const run = world.start('evaluate', '--server', server.url(), '--builds', '1');
      await until(() => server.isRunning('endless_build'));
      run.child.kill('SIGKILL');
      await run.ended;
      expect(await server.databases()).not.toEqual([]);
      expect(await server.isRunning('endless_build')).toBe(true);
      await nextRun();
      expect(await server.databases()).toEqual([]);
      expect(await server.isRunning('endless_build')).toBe(false);
    }));

  test('spares a live run that has no session in its database, whichever database either logs in to', async () => {
    const live = await openSandbox({ server: server.url('postgres', 'template1') });
    const snapshot = await live.empty.withCopy((database) => database.snapshot());
    await nextRun();
    expect(await server.databases()).toHaveLength(1);

    expect(await endAdmins()).toEqual([true]);
    await nextRun();
    expect(await snapshot.withCopy((database) => database.query('SELECT 1 AS one'))).toEqual([{ one: 1 }]);
    await live.close();
    expect(await server.databases()).toEqual([]);
  });

  test('spares a live run that has lost its lock and is too busy to take it again', () =>
    inWorld(ENDLESS, async (world) => {
      const run = world.start('evaluate', '--server', server.url(), '--builds', '1');
      await until(() => server.isRunning('endless_build'));
      run.child.kill('SIGSTOP');
      await server.column(
        `SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE datname LIKE 'advisor%'`,
      );
      await endAdmins();
      const before = await server.databases();
      await nextRun();
      expect(await server.databases()).toEqual(before);
      run.child.kill('SIGCONT');
      expect((await run.ended).status).toBe(1);
      expect(await server.databases()).toEqual([]);
    }));

  test('drops nothing that only looks like its own', async () => {
    const [original, renamed] = [await orphan(), await orphan()];
    const others = {
      'as the last release named it': `${databasePrefix(newRunId())}1`,
      'a copy': original.replace(/1$/, '2'),
      'put aside': renamed.replace(/1$/, '3'),
    };
    await server.column(`CREATE DATABASE ${others['as the last release named it']}`);
    await server.column(`CREATE DATABASE ${others['a copy']} TEMPLATE ${original}`);
    await server.column(`ALTER DATABASE ${renamed} RENAME TO ${others['put aside']}`);
    await Promise.all([nextRun(), nextRun()]);
    expect(await server.databases()).toEqual(Object.values(others).sort());
    for (const name of Object.values(others)) await server.column(`DROP DATABASE ${name}`);
  });

  test('spares an orphan while somebody looks at it', async () => {
    const name = await orphan();
    const visitor = await connect({ ...server.address(), database: name });
    await nextRun();
    expect(await server.databases()).toEqual([name]);
    await visitor.end();
    await nextRun();
    expect(await server.databases()).toEqual([]);
  });

  test("needs no superuser, and passes over another role's", async () => {
    await server.column('CREATE ROLE plain LOGIN CREATEDB');
    const [, others] = [await orphan('OWNER plain'), await orphan()];
    const live = await openSandbox({ server: server.url('plain') });
    await live.empty.open();
    await live.close();
    expect(await server.databases()).toEqual([others]);
  });
});

describe.skipIf(!canWatch)('on this machine', () => {
  const measuring = async (world) => {
    const run = world.start('evaluate', '--pg-bin', pgBin, '--builds', '1');
    await until(() => run.stderr.includes('measuring endless'));
    return run;
  };
  const nextRun = (world) => world.start('lint', '--config', 'missing.yaml').ended;
  const leftIn = (world) => [...world.temporary(), ...world.processes()];

  test.each(['SIGINT', 'SIGKILL'])('a cluster dies with a program that calls the library, at %s', (signal) =>
    inWorld(ENDLESS, async (world) => {
      const program = `import { evaluate } from '${pathToFileURL(join(ROOT, 'dist/index.js'))}';
        await evaluate({ pgBin: ${JSON.stringify(pgBin)}, builds: 1, onProgress: console.error });`;
      const run = world.node(['--input-type=module', '--eval', program]);
      await until(() => run.stderr.includes('measuring endless'));
      process.kill(-run.child.pid, signal);
      expect((await run.ended).signal).toBe(signal);
      await soon(() => expect(leftIn(world)).toEqual([]));
    }),
  );

  test('schema.command dies with its run', () =>
    inWorld(projectFiles({ config: { schema: { command: 'sleep 1000; true' } } }), async (world) => {
      const run = world.start('lint', '--pg-bin', pgBin);
      await until(() => world.processes().some(({ command }) => command.startsWith('sleep')));
      run.child.kill('SIGKILL');
      await soon(() => expect(leftIn(world)).toEqual([]));
    }));

  test('the next run spares a live cluster, and removes one whose cleanup process was killed too', () =>
    inWorld(ENDLESS, async (world) => {
      const run = await measuring(world);
      const folders = world.temporary();
      await nextRun(world);
      expect([world.temporary(), run.child.exitCode]).toEqual([folders, null]);

      process.kill(
        world.processes().find(({ command }) => command.includes('cleanup-process.js')).pid,
        'SIGKILL',
      );
      run.child.kill('SIGKILL');
      await run.ended;
      expect(world.temporary()).toHaveLength(1);
      expect(world.processes()).not.toEqual([]);
      await nextRun(world);
      expect(world.temporary()).toEqual([]);
      await soon(() => expect(world.processes()).toEqual([]));
    }));

  test('the next run removes only what bears the tag of a run that is known to be dead', () =>
    inWorld({}, async (world) => {
      const gone = await world.node(['--version']).ended;
      const dead = OWNER_TAG.replace(/\d+$/, gone.child.pid);
      const elsewhere = dead.replace(/^\w+/, '0'.repeat(12));
      const tags = { dead, alive: OWNER_TAG, elsewhere, unmarked: 'x' };
      for (const [name, tag] of Object.entries(tags)) {
        mkdirSync(join(world.temp, `advisor-${name}`));
        writeFileSync(join(world.temp, `advisor-${name}`, `.advisor-owner-${tag}`), '');
        writeFileSync(join(world.temp, `.advisor-draft-${tag}-${name}`), '');
      }
      writeFileSync(join(world.temp, `.advisor-draft-${elsewhere}-old`), '');
      utimesSync(join(world.temp, `.advisor-draft-${elsewhere}-old`), 0, 0);

      await nextRun(world);
      const endings = (names) => names.map((name) => name.split('-').at(-1)).sort();
      const kept = ['alive', 'elsewhere', 'unmarked'];
      expect(endings(world.temporary())).toEqual([...kept, ...kept].sort());
    }));
});

test.skipIf(process.platform === 'win32')("the cache's files are private, and a dead run's are removed", () =>
  inWorld({}, async (world) => {
    const gone = await world.node(['--version']).ended;
    mkdirSync(world.cache);
    writeFileSync(join(world.cache, `.advisor-draft-${OWNER_TAG.replace(/\d+$/, gone.child.pid)}-0`), '');
    vi.stubEnv('ADVISOR_CACHE_DIR', world.cache);
    removeOrphanedCacheFiles();
    await writeCached('new', Buffer.from('bytes')).finally(() => vi.unstubAllEnvs());
    expect(readdirSync(world.cache)).toEqual(['new']);
    expect(statSync(join(world.cache, 'new')).mode & 0o777).toBe(0o600);
  }),
);
