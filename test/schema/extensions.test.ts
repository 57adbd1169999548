// @module-tag integration
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { runScript } from '../../src/postgres/schema/script.js';
import { useServer } from '../reliability/support.js';
import { onEachEngine, pgBin } from '../support/engines.js';
import { containing, failureOf, schemaSql } from '../support/project.js';
import { anyEngine, connect, placeOf, withSchema } from '../support/schema.js';

const HOSTED = `CREATE EXTENSION IF NOT EXISTS pgmq; ${schemaSql(2).replaceAll('\n', ' ')}\n`;
const indexesOf = ({ schema }) => schema.catalog.indexes.map(({ name }) => name);

onEachEngine("a host's own extension", (engine) => {
  test('is left out of migrations, with what needs it', () => {
    const files = {
      'm/1_a.sql': `-- migrate:up\n${HOSTED}
        COMMENT ON EXTENSION pgmq IS 'queues';
        DO $$ BEGIN CREATE EXTENSION google_vacuum_mgmt; END $$;
        SELECT pgmq.create('jobs');
        DO $$ BEGIN PERFORM pgmq.create('more'); END $$;
        SELECT cron.schedule('0 3 * * *', 'DELETE FROM notes');
        CREATE FUNCTION enqueue() RETURNS trigger LANGUAGE plpgsql AS $$ DECLARE m pgmq.message_record; BEGIN RETURN NEW; END $$;
        CREATE TRIGGER enqueue AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION enqueue();
        CREATE INDEX words ON notes USING pgroonga (content);
        GRANT SELECT ON pgmq.q_jobs TO PUBLIC;
        CREATE INDEX by_tenant ON notes (tenant);`,
    };
    return withSchema(engine, { migrations: 'm' }, files, (made) => {
      expect(indexesOf(made).sort()).toEqual(['by_tenant', 'notes_hnsw', 'notes_pkey']);
      expect(made.schema.caveats).toEqual([
        containing('7 statements that then failed: pgmq and google_vacuum_mgmt'),
      ]);
    });
  });
});

describe('a missing extension', () => {
  const apply = (sql, inspect) =>
    withSchema(anyEngine, { file: 'a.sql' }, { 'a.sql': HOSTED + sql }, inspect);

  test.each([
    ['an index on the vectors', 'CREATE INDEX ON notes USING scann (embedding cosine);'],
    ['a call that names the table', "SELECT create_hypertable('public.notes', 'id');"],
    [
      'a table that gets its vectors later',
      "CREATE TABLE t (); SELECT partman.create_parent('t'); ALTER TABLE t ADD v vector(2);",
    ],
    ['a policy', 'CREATE TABLE members (); CREATE POLICY p ON members USING (host.allows());'],
    [
      'a block that does other work too',
      "DO $$ BEGIN PERFORM pgmq.create('a'); DROP INDEX notes_hnsw; END $$;",
    ],
    [
      'a function that may do other work too',
      "CREATE FUNCTION f() RETURNS void LANGUAGE plpgsql AS $$ BEGIN PERFORM pgmq.create('a'); END $$; SELECT f();",
    ],
    [
      'a new version of a function',
      'CREATE FUNCTION f() RETURNS int RETURN 1; CREATE OR REPLACE FUNCTION f() RETURNS int RETURN ai.rank();',
    ],
  ])('stops the run at %s', async (_, sql) => {
    const failure = await failureOf(apply(sql));
    expect(failure).toMatchObject({
      line: 2,
      message: containing('does not have pgmq'),
      help: containing('--pg-bin'),
    });
  });

  test('excuses no other mistake', async () => {
    expect(placeOf(await failureOf(apply('SELECT nope FROM notes;')))).toBe('a.sql:2:8');
  });

  test('is not left out of a seed script or a candidate', () =>
    apply('', async ({ database }) => {
      const seed = runScript(database, { file: 'seed.sql', text: 'CREATE EXTENSION pgmq' });
      expect((await failureOf(seed)).message).toContain('is not available');
    }));

  test('is left out of JS migrations', () => {
    const up = `exports.up = (pgm) => pgm.sql(${JSON.stringify(`${HOSTED} SELECT pgmq.create('jobs');`)});`;
    return withSchema(anyEngine, { migrations: 'm' }, { 'm/1_a.cjs': up }, (made) => {
      expect(indexesOf(made)).toContain('notes_hnsw');
    });
  });
});

describe.skipIf(!pgBin)("a host's own extension, on a real server,", () => {
  const host = useServer();

  test('is left out of a dump and of a live schema', async () => {
    await host.column('CREATE DATABASE hosted');
    const url = host.url('postgres', 'hosted');
    const client = await connect(url);
    // Under another name, citext is an extension that no sandbox has.
    await client.query(`${schemaSql(2)} CREATE SCHEMA pgmq; CREATE EXTENSION citext SCHEMA pgmq;
      UPDATE pg_extension SET extname = 'pgmq' WHERE extname = 'citext';
      CREATE TABLE jobs (id serial PRIMARY KEY, name pgmq.citext); INSERT INTO jobs (name) VALUES ('a');
      CREATE VIEW open_jobs AS SELECT * FROM jobs; GRANT SELECT ON jobs TO PUBLIC`);
    await client.end();

    const inspect = (made) => expect(indexesOf(made).sort()).toEqual(['notes_hnsw', 'notes_pkey']);
    await withSchema(
      anyEngine,
      { file: 'dump.sql' },
      { 'dump.sql': execFileSync(join(pgBin, 'pg_dump'), [url]) },
      inspect,
    );
    vi.stubEnv('HOSTED_URL', url);
    const live = { database: { urlEnv: 'HOSTED_URL' }, after: ['jobs.sql'] };
    await withSchema(anyEngine, live, { 'jobs.sql': 'GRANT SELECT ON open_jobs TO PUBLIC' }, (made) => {
      inspect(made);
      expect(made.schema.caveats.join()).toContain('pgmq');
    }).finally(() => vi.unstubAllEnvs());
  });
});
