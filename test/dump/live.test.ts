// Copies a live schema as a role that may read no table.
// @module-tag integration
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it, vi } from 'vitest';
import { check, lint } from '../../src/index.js';
import { selectNeeded } from '../../src/postgres/index.js';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { pgBin, server } from '../support/engines.js';
import { edit, startRepository } from '../support/git.js';
import { NEAREST } from '../support/lint.js';
import {
  candidateOf,
  containing,
  failureOf,
  inFolder,
  projectFiles,
  run,
  schemaSql,
} from '../support/project.js';
import { connect, withSchema } from '../support/schema.js';
import { readObjects, rowsFrom } from './support.js';

const LIVE = { database: { urlEnv: 'LIVE_URL' } };

const SCHEMA = `${schemaSql()}
  CREATE ROLE stranger LOGIN; CREATE EXTENSION citext; CREATE EXTENSION pg_trgm; CREATE EXTENSION fuzzystrmatch;
  CREATE TABLE payroll (name citext CHECK (name <> '')); CREATE TABLE banned (id bigint); CREATE TABLE tuned (id int);
  CREATE TABLE staged (id int); CREATE TABLE altered (id int);
  CREATE FUNCTION pick_tenant() RETURNS text LANGUAGE sql RETURN 'a';
  CREATE FUNCTION hook() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
  CREATE TRIGGER webhook AFTER INSERT ON notes FOR EACH ROW EXECUTE FUNCTION hook('https://example.invalid/hunter2');
  CREATE FUNCTION nearest(wanted vector) RETURNS bigint LANGUAGE sql AS 'SELECT id FROM notes ORDER BY embedding <=> wanted LIMIT 1';`;

describe.skipIf(!pgBin)('a live schema', () => {
  let cluster, admin;
  beforeAll(async () => {
    cluster = await startCluster(pgBin);
    admin = await connect(cluster.address);
    await admin.query(SCHEMA);
    vi.stubEnv('LIVE_URL', `postgres://stranger@/postgres?host=${encodeURIComponent(cluster.address.host)}`);
  });
  afterAll(async () => {
    vi.unstubAllEnvs();
    await admin.end();
    await cluster.stop();
  });

  it('is copied as far as it has to do with searches', () =>
    withSchema({ server }, LIVE, {}, async ({ schema, column }) => {
      expect(schema.catalog.tables.map(({ name }) => name)).toEqual(['notes']);
      expect(await column("SELECT nearest(NULL), to_regproc('hook')")).toEqual([null, null]);
      expect(await column('SELECT extname FROM pg_extension ORDER BY 1')).toEqual(['plpgsql', 'vector']);
      expect(schema.caveats).toEqual([containing('the trigger webhook on public.notes')]);
    }));

  it('brings an extension whose function or operator a statement uses', async () => {
    const objects = await readObjects(rowsFrom(admin));
    const extensionsFor = (text) =>
      selectNeeded(objects, [text]).flatMap(({ kind, name }) => (kind === 'extension' ? name : []));
    expect(extensionsFor('SELECT max(tenant) FROM notes WHERE tenant = $1')).toEqual(['vector']);
    expect(extensionsFor('SELECT soundex($1), $1 % $2')).toEqual(['fuzzystrmatch', 'pg_trgm', 'vector']);
    expect(extensionsFor('TABLE payroll')).toEqual(['citext', 'vector']);
  });

  it("has what the project's candidates, scripts and columns name", async () => {
    const report = await run(
      { server },
      {
        config: { schema: { ...LIVE, after: ['after.sql'] }, columns: { 'notes.tenant': 'pick_tenant()' } },
        files: { 'after.sql': 'ALTER TABLE altered ADD more int', 'recall.sql': NEAREST },
        candidates: { tuned: 'ALTER TABLE tuned ALTER id SET STATISTICS 9; SET LOCAL hnsw.ef_search = 200;' },
      },
    );
    expect(candidateOf(report, 'tuned').verdict).not.toBe('invalid');

    const seed = `INSERT INTO staged SELECT generate_series(1, 50);
      INSERT INTO notes (id, tenant, content, embedding) OVERRIDING SYSTEM VALUE
      SELECT id, 'a', '', (SELECT array_agg(random() + n) FROM generate_series(1, atttypmod) AS n)::vector
      FROM staged, pg_attribute WHERE attrelid = 'notes'::regclass AND attname = 'embedding'`;
    const config = { schema: LIVE, corpora: { own: { kind: 'sql', file: 'seed.sql' } } };
    const seeded = await run({ server }, { config, files: { 'seed.sql': seed, 'recall.sql': NEAREST } });
    expect(seeded.corpora).toMatchObject([{ name: 'own', rows: 50 }]);
  });

  it("has what the base's statement names, when a pull request is checked", () => {
    const before = NEAREST.replace('ORDER', 'WHERE id NOT IN (SELECT id FROM banned) ORDER');
    return inFolder(
      projectFiles({ config: { schema: LIVE }, files: { 'recall.sql': before } }),
      async (root) => {
        const options = { server, config: join(root, 'advisor.yaml') };
        expect((await lint(options)).queries).toHaveLength(1);
        startRepository(root);
        edit(root, { 'recall.sql': NEAREST });
        const report = await check({ ...options, base: 'main', builds: 1 });
        expect(JSON.stringify(report)).not.toContain('does not exist');
        expect(report.base.compared).toBe(true);
      },
    );
  });

  it('is not waited for behind a migration', async () => {
    await admin.query('BEGIN; LOCK notes, payroll');
    const failure = await failureOf(withSchema({ server }, LIVE, {})).finally(() => admin.query('ROLLBACK'));
    expect(failure.message).toContain('stayed locked for 10 s');
  });

  it('is refused, with the transaction intact, if a catalog is closed to the role', async () => {
    await admin.query('REVOKE SELECT ON pg_proc FROM PUBLIC');
    const failure = await failureOf(readObjects(rowsFrom(admin), {}, 'SET LOCAL ROLE stranger'));
    await admin.query('GRANT SELECT ON pg_proc TO PUBLIC');
    expect(failure.message).toContain('may not read pg_proc');
  });
});
