// @module-tag integration
// capture --log and init --url start from a running application's server.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, test, vi } from 'vitest';
import { capture, init, lint } from '../../src/index.js';
import { pgBin } from '../support/engines.js';
import { startOwnServer } from '../support/own-server.js';
import { edit } from '../support/git.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import {
  captureIn,
  NOTES,
  read,
  readCaptured,
  readWritten,
  rulesOf,
  script,
  SEARCH,
  VECTOR,
} from './support.js';

const SETUP = `${NOTES}
  CREATE TABLE salaries (amount int);
  GRANT SELECT ON notes TO live_app;
  INSERT INTO notes (tenant, embedding) SELECT 'customer' || g % 4, ARRAY[g, 1, 2] FROM generate_series(1, 1234) AS g;
  ANALYZE notes`;

describe.skipIf(!pgBin)('a running application', () => {
  let server, log, searchesOnly;

  /** Makes a database with the usual table, in which the application has searched. */
  async function runApplication(database, { setup = '', calls = 25 } = {}) {
    await server.query(`CREATE DATABASE ${database}`);
    await server.query(`CREATE EXTENSION pg_stat_statements; ${SETUP}; ${setup}`, { database });
    const client = await server.connect('live_app', database);
    for (let call = 0; call < calls; call++) {
      await client.query('BEGIN');
      await client.query('SET LOCAL hnsw.ef_search = 150');
      await client.query(SEARCH, [`customer${call % 4}`, VECTOR, 15]);
      await client.query('COMMIT');
    }
    await client.end();
  }

  beforeAll(async () => {
    const settings = {
      shared_preload_libraries: 'pg_stat_statements',
      log_statement: 'all',
      log_line_prefix: '%m [%p] %u@%d ',
      random_page_cost: 1.1,
    };
    server = startOwnServer({ settings });
    await server.query('CREATE USER live_app; CREATE USER live_observer IN ROLE pg_read_all_stats');
    await runApplication('shop');
    log = server.readLog();
    searchesOnly = log.replaceAll(/^.*postgres@.*\n(?:\t.*\n)*/gm, '');
  });
  afterAll(() => server.stop());
  afterEach(() => vi.unstubAllEnvs());

  const inProject = (files, work) =>
    inFolder(files, (root) => work(root, { ...anyEngine, config: join(root, 'advisor.yaml') }));
  const captureLog = (root, options, text) => {
    writeFileSync(join(root, 'server.log'), text);
    return capture({ ...options, log: join(root, 'server.log') });
  };
  const LOGGED = {
    text: SEARCH,
    params: { 1: { scope: 'tenant' }, 2: 'vector', 3: { value: 15 } },
    settings: { 'hnsw.ef_search': 150 },
  };

  test('a log that builds its schema is enough', () =>
    inProject({}, async (root, options) => {
      expect(await captureLog(root, options, log)).toMatchObject({ findings: [], queries: [{ calls: 25 }] });
      const { queries, config, schema } = readCaptured(root);
      expect(queries).toMatchObject([{ ...LOGGED, role: 'live_app' }]);
      expect([config.capture, /salaries/.test(schema)]).toEqual([undefined, false]);
      expect(readWritten(root)).not.toMatch(/customer|0\.375/);
      expect((await lint(options)).queries).toMatchObject([{ indexes: ['notes_hnsw'] }]);
    }));

  test("a log of searches alone takes the project's schema", () =>
    inProject({ 'db/schema.sql': NOTES }, async (root, options) => {
      await captureLog(root, options, searchesOnly);
      expect(readCaptured(root)).toMatchObject({
        config: { schema: { file: 'db/schema.sql' } },
        queries: [LOGGED],
      });
      expect((await captureLog(root, options, searchesOnly)).files).toEqual([]);
    }));

  test('a log with no schema, or no search, says what is missing', () =>
    inProject({}, async (root, options) => {
      expect((await failureOf(captureLog(root, options, searchesOnly))).help).toContain('advisor init --url');
      const noSearch = searchesOnly.replaceAll('<=>', '=');
      expect((await failureOf(captureLog(root, options, noSearch))).message).toBe(
        'the log has 100 statements, and no vector search',
      );
    }));

  test('init --url needs no privilege on a table and no pg_dump, and writes nothing there', () =>
    inProject({}, async (root, options) => {
      vi.stubEnv('PATH', '');
      const nextTransaction = () => server.query('SELECT pg_snapshot_xmax(pg_current_snapshot())');
      const before = await nextTransaction();
      const report = await init({ ...options, url: server.url('live_observer', 'shop') });
      expect(await nextTransaction()).toEqual(before);
      expect(report).toMatchObject({
        vectorColumns: ['public.notes.embedding vector(3)'],
        next: [containing('advisor evaluate')],
      });

      const { config, queries, schema } = readCaptured(root);
      expect(config).toMatchObject({
        productionRows: 1234,
        postgres: { version: 18, settings: { random_page_cost: 1.1 } },
      });
      expect(queries).toMatchObject([{ params: LOGGED.params, role: 'live_app' }]);
      expect(read(root, 'advisor.yaml')).toMatch(/value: 15 } # guess/);
      expect(schema).not.toContain('salaries');
      expect(readWritten(root)).not.toMatch(/customer|live_observer/);
      expect((await lint(options)).queries).toMatchObject([{ indexes: ['notes_hnsw'] }]);

      // A log has the values that pg_stat_statements lacks.
      await captureLog(root, options, searchesOnly);
      expect(readCaptured(root).queries).toMatchObject([LOGGED]);
      expect(read(root, 'advisor.yaml')).not.toContain('guess');
    }));

  test("tests that lack production's index do not replace its schema or its role", () =>
    inProject(
      script("await db.query(NOTES.replace(/CREATE INDEX.*/, '')); await search(db)"),
      async (root, options) => {
        await init({ ...options, url: server.url('live_observer', 'shop') });
        expect(rulesOf(await captureIn(root))).toEqual(['warning schema-differs']);
        expect(readCaptured(root)).toMatchObject({
          schema: containing('notes_hnsw'),
          queries: [{ role: 'live_app' }],
        });
      },
    ));

  test('a guess that the user has corrected outlasts a capture, which adds no second query', () =>
    inProject({}, async (root, options) => {
      await init({ ...options, url: server.url('live_observer', 'shop') });
      edit(root, { 'advisor.yaml': (text) => text.replace(/value: 15 }.*/, 'value: 20 }') });
      await captureLog(root, options, searchesOnly);
      expect(readCaptured(root).queries).toMatchObject([{ params: { 3: { value: 20 } } }]);
    }));

  test('a log of several databases needs one to be named', () =>
    inProject({ 'db/schema.sql': NOTES }, async (root, options) => {
      const both = searchesOnly + searchesOnly.replaceAll('@shop', '@other');
      expect((await failureOf(captureLog(root, options, both))).message).toContain('shop and other');
      expect((await captureLog(root, { ...options, database: 'other' }, both)).queries).toMatchObject([
        { calls: 25 },
      ]);
    }));

  test('an entry from a log of slow statements is a guess', () =>
    inProject({ 'db/schema.sql': NOTES }, async (root, options) => {
      await captureLog(
        root,
        options,
        searchesOnly
          .replaceAll(/^.*statement: .*\n/gm, '')
          .replaceAll('LOG:  execute', 'LOG:  duration: 52.1 ms  execute'),
      );
      expect(read(root, 'advisor.yaml')).toMatch(/\.sql # guess: the log has only slow statements/);
    }));

  test("a role's settings are in doubt if another login can switch to it, as are those that the reader's hide", async () => {
    await server.query(
      'CREATE USER live_gate IN ROLE live_app; CREATE USER live_tuned IN ROLE pg_read_all_stats; ALTER ROLE live_tuned SET random_page_cost = 2',
    );
    await runApplication('gated', {
      setup: 'ALTER ROLE live_app IN DATABASE gated SET hnsw.iterative_scan = strict_order',
    });
    await inProject({}, async (root, options) => {
      const { findings } = await init({ ...options, url: server.url('live_tuned', 'gated') });
      expect(findings.map(({ message }) => message)).toEqual(
        expect.arrayContaining([containing('logs in as live_gate'), containing('random_page_cost')]),
      );
    });
  });

  test("a schema that holds tenants' names is saved only with --names", async () => {
    await runApplication('tiers', {
      setup: "CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = 'customer1'",
    });
    const url = server.url('live_observer', 'tiers');
    await inProject({}, async (root, options) => {
      await init({ ...options, url });
      expect(readWritten(root)).not.toContain('customer');
      vi.stubEnv('ADVISOR_AUDIT_URL', url);
      expect((await lint(options)).queries[0].indexes).toContain('notes_hnsw');
    });
    await inProject({}, async (root, options) => {
      await init({ ...options, url: true, names: true });
      expect(readCaptured(root).schema).toContain("'customer1'");
    });
  });

  test('a database that shows no search hands over to capture, which completes the config', async () => {
    await runApplication('quiet', { calls: 0 });
    vi.stubEnv('ADVISOR_AUDIT_URL', server.url('live_observer', 'quiet'));
    await inProject({}, async (root, options) => {
      expect((await init({ ...options, url: true })).next).toEqual([containing('--log FILE')]);
      expect((await failureOf(lint(options))).help).toContain('advisor capture');
      await captureLog(root, options, searchesOnly);
      expect((await lint(options)).queries).toMatchObject([{ name: 'notes_by_tenant' }]);
    });
  });
});
