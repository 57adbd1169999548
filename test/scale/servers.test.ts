import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { checkServersAlike } from '../../src/measure/runner/servers.js';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { advisor } from '../support/cli.js';
import { pgBin, server } from '../support/engines.js';
import { candidateOf, containing, failureOf, inFolder, projectFiles, run } from '../support/project.js';
import { connect } from '../support/schema.js';

describe.skipIf(!pgBin)('several servers', { tags: 'integration' }, () => {
  let cluster, admin;
  const urlFor = (user) =>
    `postgres://${user}:hunter2@/postgres?host=${encodeURIComponent(cluster.address.host)}`;
  const leftOver = async () =>
    (await admin.query(`SELECT FROM pg_database WHERE datname LIKE 'advisor%'`)).rowCount;

  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    admin = await connect(cluster.address);
    await admin.query('CREATE ROLE tuned LOGIN SUPERUSER; ALTER ROLE tuned SET random_page_cost = 1.5');
  });
  afterAll(async () => {
    await admin.end();
    await cluster.stop();
  });

  test('share the builds of one report', () =>
    inFolder(projectFiles({ candidates: { fallback: '-- advisor: fallback exact' } }), async (cwd) => {
      const servers = ['--server', server, '--server', urlFor('postgres')];
      const { status, stdout, stderr } = await advisor(
        ['evaluate', ...servers, '--builds', '4', '--jobs', '1', '--format', 'json', '--verbose'],
        { cwd },
      );
      const report = JSON.parse(stdout);
      expect(status).toBe(0);
      expect(stderr).toContain('tiny on server 1, build 1 of 4');
      expect(stderr).toContain('tiny on server 2, build 2 of 4');
      expect(report.provenance.servers).toBe(2);
      expect(candidateOf(report, 'fallback').slices[0].builds.map(({ build }) => build)).toEqual([
        1, 2, 3, 4,
      ]);
      expect(stdout + stderr).not.toContain('hunter2');
      expect(await leftOver()).toBe(0);
    }));

  test('are refused when a planner setting differs, unless the config settles it', async () => {
    const options = { server: [server, urlFor('tuned')] };
    expect(await failureOf(run(options))).toMatchObject({
      message: containing('servers 1 and 2 differ in random_page_cost (4 against 1.5)'),
      help: containing('postgres.settings'),
    });
    expect(await leftOver()).toBe(0);
    const report = await run(options, { config: { postgres: { settings: { random_page_cost: 1.1 } } } });
    expect(report.provenance.plannerSettings.random_page_cost).toBe('1.1');
  });

  test('name the one that cannot be reached, by its number', async () => {
    const { message } = await failureOf(run({ server: [urlFor('postgres'), urlFor('nobody')] }));
    expect(message).toMatch(/^on server 2 of 2: cannot connect/);
    expect(message).not.toContain('hunter2');
  });

  test('lint takes the last', () =>
    inFolder(projectFiles(), async (cwd) => {
      const { stderr } = await advisor(
        ['lint', '--verbose', '--server', urlFor('nobody'), '--server', server],
        { cwd },
      );
      expect(stderr).not.toContain('cannot connect');
      expect(stderr).toContain('applying the schema');
    }));
});

test('servers of different versions are refused', async () => {
  const of = (postgres, pgvector) => ({ versions: { postgres, pgvector }, plannerSettings: {} });
  expect(() => checkServersAlike(of('18.6', '0.8.1'), of('18.6 (Debian 18.6-1)', '0.8.1'), 2)).not.toThrow();
  expect(await failureOf(() => checkServersAlike(of('18.6', '0.8.1'), of('17.2', '0.8.0'), 3))).toMatchObject(
    {
      message: containing(
        '1 and 3 differ in Postgres (18.6 against 17.2) and pgvector (0.8.1 against 0.8.0)',
      ),
      help: 'use servers with the same versions',
    },
  );
});
