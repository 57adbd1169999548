// @module-tag integration
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { openCorpora } from '../../src/corpus/corpus.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { lint } from '../../src/index.js';
import { loadProject } from '../../src/project/project.js';
import { advisor } from '../support/cli.js';
import { pgBin, server } from '../support/engines.js';
import {
  candidateOf,
  containing,
  failureOf,
  inFolder,
  insertRows,
  projectFiles,
  run,
  schemaSql,
  TINY,
} from '../support/project.js';
import { PASSWORD, sampleOf, useLive } from './live.js';

const NOTES = schemaSql().replace('CREATE EXTENSION vector;', '') + insertRows(600, `'tenant-' || g % 3`);
const SESSIONS = `SELECT count(*)::int FROM pg_stat_activity WHERE usename = 'sampler'`;
const HIDING = 'ALTER TABLE notes ENABLE ROW LEVEL SECURITY';

/** Gives `work` a way to make the corpus anew, as each stage of one run does. */
function withCorpus({ corpus, config, query, files, signal }, work) {
  return inFolder(projectFiles({ config: { corpora: sampleOf(corpus), ...config }, query, files }), (root) =>
    withSandbox({ server, signal }, async (sandbox) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      const laid = await sandbox.empty.withCopy((database) => prepareProject(database, project, 1));
      return work(async (seed = 1) => (await openCorpora({ ...laid, seed }))[0]);
    }),
  );
}

const caveatsOf = (project = {}) =>
  withCorpus(project, async (make) => (await (await make()).build()).workloads[0].caveats);

describe.skipIf(!pgBin)('sampling a live database', () => {
  const live = useLive();

  test('a role with only SELECT is enough, and nothing is written', async () => {
    const { client, database, ask } = await live(`${NOTES} UPDATE notes SET content = 'secret ' || content`);
    await client.query(
      `REVOKE ALL ON DATABASE ${database} FROM PUBLIC; GRANT CONNECT ON DATABASE ${database} TO sampler`,
    );
    // Whoever first reads a page may prune it, and Postgres logs that.
    await client.query('VACUUM FREEZE');
    const state = () =>
      ask(`SELECT ARRAY[pg_snapshot_xmax(pg_current_snapshot())::text, pg_current_wal_insert_lsn()::text,
        (SELECT count(*) FROM pg_class)::text, (SELECT count(*) FROM pg_namespace)::text]`);
    const before = await state();

    const report = await run({}, { config: { corpora: sampleOf({ rows: 300 }) } });
    expect(await state()).toEqual(before);
    expect(await ask(SESSIONS)).toBe(0);
    expect(report.provenance.engine).toBe('embedded');
    expect(report.corpora).toMatchObject([{ name: 'live', rows: 300, dimensions: 32, scopes: 3 }]);
    expect(candidateOf(report, 'baseline').slices.length).toBeGreaterThan(0);
    expect(report).toMatchObject({ evidence: 'sample', judgedRows: 600 });
    expect(JSON.stringify(report)).not.toContain('secret');
  });

  test('a run reads once, and the seed decides the rows', async () => {
    const { client } = await live(NOTES);
    const project = { corpus: { rows: 100 } };
    const fingerprintFor = (seed) => withCorpus(project, async (make) => (await make(seed)).fingerprint());
    const first = await fingerprintFor(1);
    expect(await fingerprintFor(2)).not.toBe(first);
    await withCorpus(project, async (make) => {
      expect(await (await make()).extent()).toMatchObject({ rows: 100, dimensions: 32 });
      expect(await (await make()).fingerprint()).toBe(first);
      await client.query('DROP TABLE notes');
      expect(await (await make(2)).fingerprint()).toBe(first);
    });
  });

  test('lint does not connect', async () => {
    vi.stubEnv('LIVE_URL', '');
    const report = await inFolder(projectFiles({ config: { corpora: sampleOf() } }), (root) =>
      lint({ server, config: join(root, 'advisor.yaml') }),
    );
    expect(report.queries).toHaveLength(1);
  });

  test('settings that differ come with the line that makes them agree', async () => {
    const { client, database } = await live(NOTES);
    await client.query(`ALTER DATABASE ${database} SET random_page_cost = 1.1; ALTER DATABASE ${database} SET hnsw.ef_search = 80;
      ALTER DATABASE ${database} SET work_mem = 4096`);
    expect(await caveatsOf()).toEqual([
      containing('settings: { hnsw.ef_search: 80, random_page_cost: 1.1 }'),
    ]);
    const config = { postgres: { settings: { random_page_cost: '1.10' } } };
    expect(await caveatsOf({ config, query: { settings: { 'hnsw.ef_search': 200 } } })).toEqual([]);
  });

  test("production's version of pgvector is read from it", async () => {
    await live(NOTES, `UPDATE pg_extension SET extversion = '0.5.1' WHERE extname = 'vector'`);
    const candidates = { iterative: 'SET LOCAL hnsw.iterative_scan = relaxed_order;' };
    const report = await run(
      { server },
      { config: { corpora: sampleOf(), bars: { recall: 0.5 } }, candidates },
    );
    expect(report.caveats).toEqual([containing('has pgvector 0.5.1 and the sandbox')]);
    expect(candidateOf(report, 'iterative').verdict).toBe('ineligible');
  });

  test("the server's own configuration is taken over, unless the config has a value", async () => {
    const { client, ask } = await live(NOTES);
    const configure = async (sql, expected) => {
      await client.query(sql);
      await client.query('SELECT pg_reload_conf()');
      await vi.waitFor(async () => expect(await ask('SHOW random_page_cost')).toBe(expected), 60_000);
    };
    const measuredWith = async (config) => {
      const report = await run({ server }, { config: { corpora: sampleOf(), ...config } });
      return [report.provenance.plannerSettings.random_page_cost, report.caveats.length];
    };
    await configure('ALTER SYSTEM SET random_page_cost = 1.25', '1.25');
    try {
      expect(await measuredWith({})).toEqual(['1.25', 0]);
      expect(await measuredWith({ postgres: { settings: { random_page_cost: 2 } } })).toEqual(['2', 1]);
      const liveSchema = { schema: { database: { urlEnv: 'LIVE_URL' } }, corpora: TINY };
      expect((await measuredWith(liveSchema))[0]).toBe('1.25');
    } finally {
      await configure('ALTER SYSTEM RESET random_page_cost', '4');
    }
  });

  test.each([
    [
      `${HIDING}; CREATE POLICY some_rows ON notes USING (tenant <> 'tenant-0')`,
      'from sampler, who sees 400 of about 600',
      'BYPASSRLS',
    ],
    [HIDING, 'hides every row of public.notes', 'ALTER ROLE sampler BYPASSRLS'],
    [
      `${HIDING}; CREATE POLICY own ON notes USING (tenant = current_setting('app.tenant'))`,
      'app.tenant',
      'BYPASSRLS',
    ],
    [
      'REVOKE SELECT ON notes FROM sampler',
      'may not read public.notes',
      'GRANT SELECT ON public.notes TO sampler;',
    ],
    ['REVOKE USAGE ON SCHEMA public FROM PUBLIC', 'may not read', 'GRANT USAGE ON SCHEMA public TO sampler;'],
    ['DROP TABLE notes', 'has no table public.notes', 'URL'],
    ['ALTER TABLE notes DROP tenant', 'has no column tenant', 'migrate'],
    ['ALTER TABLE notes RENAME TO old; CREATE VIEW notes AS TABLE old', 'is a view', 'the table itself'],
    ['TRUNCATE notes', 'is empty', 'has rows'],
    [
      'ALTER TABLE notes ALTER embedding TYPE vector(3) USING subvector(embedding, 1, 3)',
      'has 3 dimensions, and 32',
      'width',
    ],
    [
      `DROP INDEX notes_hnsw; ALTER TABLE notes ALTER embedding TYPE real[]; UPDATE notes SET embedding[2] = 'NaN' WHERE id = 9`,
      'NaN',
      'correct',
    ],
    [
      'ALTER TABLE notes ALTER tenant DROP NOT NULL; UPDATE notes SET tenant = NULL WHERE id = 9',
      'refused a sampled row',
      'schema',
    ],
  ])('is refused after %s', async (change, message, help) => {
    await live(NOTES, change);
    expect(await failureOf(caveatsOf())).toMatchObject({
      file: 'advisor.yaml',
      message: containing(message),
      help: containing(help),
    });
  });

  test('a misspelt column under copy is refused', async () => {
    await live(NOTES);
    expect((await failureOf(caveatsOf({ corpus: { copy: ['contnet'] } }))).help).toBe(
      'did you mean content?',
    );
  });

  describe('a slow table', () => {
    const SLOW = `${HIDING}; CREATE POLICY slow ON notes USING (pg_sleep(id / id) IS NOT NULL)`;

    test('meets the timeout', async () => {
      await live(NOTES, SLOW);
      expect(await failureOf(caveatsOf({ corpus: { timeoutSeconds: 1 } }))).toMatchObject({
        message: containing('took more than 1 s'),
        help: containing('timeoutSeconds'),
      });
    });

    test('is left at once when the run is aborted', async () => {
      const { ask } = await live(NOTES, SLOW);
      const controller = new AbortController();
      const outcome = caveatsOf({ signal: controller.signal }).catch((error) => error);
      await expect.poll(() => ask(`${SESSIONS} AND wait_event = 'PgSleep'`), { timeout: 60_000 }).toBe(1);
      controller.abort();
      expect(await outcome).toBe(controller.signal.reason);
      await expect.poll(() => ask(SESSIONS), { timeout: 10_000 }).toBe(0);
    });
  });

  test('it does not queue behind a lock', async () => {
    const { client } = await live(NOTES);
    await client.query('BEGIN; LOCK notes');
    expect((await failureOf(caveatsOf({ corpus: { timeoutSeconds: 2 } }))).message).toContain('holds a lock');
  });

  test('no error shows the URL, and no other variable stands in for it', async () => {
    const { url } = await live(NOTES);
    for (const [urlEnv, value, cause] of [
      [url, '', 'the name of an environment variable'],
      ['LIVE_URL', url.replace('sampler', 'nobody'), 'role "nobody" does not exist'],
      ['LIVE_URL', `password=${PASSWORD}`, 'cannot be read'],
      ['LIVE_URL', '', 'LIVE_URL is not set'],
    ]) {
      const { status, stdout, stderr } = await inFolder(
        projectFiles({ config: { corpora: sampleOf({ urlEnv }) } }),
        (cwd) =>
          advisor(['evaluate', '--server', server], { cwd, env: { LIVE_URL: value, DATABASE_URL: url } }),
      );
      expect([status, stderr]).toEqual([2, containing(cause)]);
      expect(stdout + stderr).not.toMatch(/hunter2|sampler:/);
    }
  });
});
