// What a migration does on a database that is not as its author left it.
// @module-tag integration
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from 'vitest';
import { server } from '../support/engines.js';
import {
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  psql,
  succeeded,
  SWAP,
  useEvaluated,
  withProduction,
} from '../support/production.js';
import { insertRows, schemaSql } from '../support/project.js';
import { connect } from '../support/schema.js';

const SEEDED = schemaSql() + insertRows(250, `'real-' || g % 2`);
const WIDE = 'ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 24) WHERE embedding IS NOT NULL';
const oidOf = (name) => `SELECT '${name}'::regclass::oid`;

/** Starts a real concurrent build, which an open write holds up until `work` has ended. */
async function duringBuild({ url, column }, statement, work) {
  const [writer, builder] = [await connect(url), await connect(url)];
  await writer.query(`BEGIN; ${insertRows(1, `'late'`)}`);
  const built = builder.query(statement).catch((error) => error);
  const waiting = `SELECT pid FROM pg_stat_progress_create_index WHERE datname = current_database() AND phase LIKE 'waiting%'`;
  await expect.poll(() => column(waiting), { timeout: 60_000 }).toHaveLength(1);
  await work((await column(waiting))[0]);
  await writer.query('COMMIT');
  await built;
  await Promise.all([writer.end(), builder.end()]);
}

const interrupt = (production, statement) =>
  duringBuild(production, statement, async (pid) => {
    await production.column('SELECT pg_cancel_backend($1)', [pid]);
    await expect
      .poll(() => production.column(`SELECT 1 FROM pg_stat_progress_create_index WHERE pid = ${pid}`), {
        timeout: 60_000,
      })
      .toEqual([]);
  });

describe.skipIf(!server)('a rerun', () => {
  const project = useEvaluated(migratedProject({ candidates: { swap: SWAP, scoped: PER_SCOPE } }));

  describe.each(['node-pg-migrate', 'psql', 'sql'])('as %s', (as) => {
    let up;
    beforeAll(async () => {
      const { out, files } = await project.generate({ candidate: 'swap', as });
      up = ({ url }) => (as === 'node-pg-migrate' ? nodePgMigrate(url, out, 'up') : psql(url, files[0]));
    });
    const refuses = async (production, cause) => {
      const before = await production.indexes();
      const { status, output } = await up(production);
      expect(status).not.toBe(0);
      expect(output).toMatch(new RegExp(`error: +${cause}`, 'i'));
      expect(await production.indexes()).toEqual(before);
    };

    it('adopts a valid index, however it was spelt', () =>
      withProduction(`${SEEDED} CREATE INDEX notes_wide ${WIDE}`, async (production) => {
        const oid = await production.column(oidOf('notes_wide'));
        succeeded(await up(production));
        expect(await production.indexes()).toEqual(['notes_wide']);
        expect(await production.column(oidOf('notes_wide'))).toEqual(oid);
      }));

    it('rebuilds an INVALID index', () =>
      withProduction(SEEDED, async (production) => {
        await interrupt(production, `CREATE INDEX CONCURRENTLY notes_wide ${WIDE}`);
        expect(await production.indexes()).toEqual(['notes_hnsw', 'notes_wide INVALID']);
        succeeded(await up(production));
        expect(await production.indexes()).toEqual(['notes_wide']);
      }));

    it.each([
      ['other options', `CREATE INDEX notes_wide ${WIDE.replace('24', '12')}`, 'notes_wide'],
      ['no predicate', `CREATE INDEX notes_wide ${WIDE.replace(/WHERE.*/, '')}`, 'notes_wide'],
      [
        'another table',
        `CREATE TABLE other (LIKE notes); CREATE INDEX notes_wide ${WIDE.replace('notes', 'other')}`,
        'notes_wide',
      ],
      ['an old index that down could not restore', 'ALTER INDEX notes_hnsw SET (m = 8)', 'notes_hnsw'],
    ])('refuses a different definition: %s', (_, sql, name) =>
      withProduction(SEEDED + sql, (production) =>
        refuses(production, `public.${name} exists with a different definition`),
      ),
    );

    it('refuses to take an old index for dropped that lives on under another name', () =>
      withProduction(`${SEEDED} ALTER INDEX notes_hnsw RENAME TO by_hand`, (production) =>
        refuses(production, 'public.notes_hnsw goes by the name by_hand'),
      ));

    it('finds out before the build that it may not store a setting', () =>
      withProduction(SEEDED, async (production) => {
        const owner = `${production.client.database}_owner`;
        await production.client.query(
          `CREATE ROLE ${owner} LOGIN; ALTER TABLE notes OWNER TO ${owner}; GRANT CREATE ON SCHEMA public TO ${owner}`,
        );
        await refuses(
          { ...production, url: production.url.replace('postgres@', `${owner}@`) },
          'must be owner of database',
        );
      }));

    it('refuses while a build is still running', () =>
      withProduction(SEEDED, (production) =>
        duringBuild(production, `CREATE INDEX CONCURRENTLY notes_wide ${WIDE}`, () =>
          refuses(production, 'an index build on public.notes is still running'),
        ),
      ));

    it('checks the version of pgvector first', () =>
      withProduction(
        `${SEEDED} UPDATE pg_extension SET extversion = '0.7.4' WHERE extname = 'vector'`,
        (production) => refuses(production, 'hnsw.iterative_scan needs pgvector 0.8 or later'),
      ));

    it('refuses to overwrite a setting that was stored by hand', () =>
      withProduction(SEEDED, async (production) => {
        await production.client.query(
          `ALTER DATABASE ${production.client.database} SET hnsw.iterative_scan = relaxed_order`,
        );
        await refuses(production, 'hnsw.iterative_scan is stored with a value');
      }));

    it("outlasts the database's own timeouts, and needs no superuser", () =>
      withProduction(SEEDED, async (production) => {
        const { client, url } = production;
        const owner = `${client.database}_owner`;
        await client.query(`CREATE ROLE ${owner} LOGIN; ALTER TABLE notes OWNER TO ${owner};
          ALTER DATABASE ${client.database} OWNER TO ${owner}; ALTER ROLE ${owner} IN DATABASE ${client.database} SET lock_timeout = '200ms'`);
        const writer = await connect(url);
        await writer.query(`BEGIN; ${insertRows(1, `'late'`)}`);
        const done = up({ url: url.replace('postgres@', `${owner}@`) });
        const waited = `SELECT 1 FROM pg_locks JOIN pg_stat_activity USING (pid) WHERE usename = '${owner}' AND waitstart < now() - interval '0.4 s'`;
        await expect.poll(() => production.column(waited), { timeout: 60_000 }).toHaveLength(1);
        await writer.query('COMMIT');
        await writer.end();
        succeeded(await done);
        expect(await production.indexes()).toEqual(['notes_wide']);
      }));
  });

  it("is not misled by an earlier try's drop that ends while it looks", async () => {
    const [up, down] = (await project.generate({ candidate: 'swap', as: 'sql' })).files;
    await withProduction(SEEDED, async ({ url, client, column, indexes }) => {
      succeeded(await psql(url, up));
      await client.query(`CREATE FUNCTION pause() RETURNS event_trigger LANGUAGE plpgsql AS $$
          BEGIN IF current_query() ~ 'advisor_model' THEN PERFORM pg_advisory_xact_lock(1); END IF; END $$;
        CREATE EVENT TRIGGER pause ON ddl_command_start EXECUTE FUNCTION pause()`);
      await client.query('SELECT pg_advisory_lock(1)');
      const done = psql(url, down);
      const paused = `SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'`;
      await expect.poll(() => column(paused), { timeout: 60_000 }).toHaveLength(1);
      await client.query('DROP INDEX notes_wide');
      await client.query('SELECT pg_advisory_unlock(1)');
      succeeded(await done);
      expect(await indexes()).toEqual(['notes_hnsw']);
    });
  });

  describe('in one run with other migrations', () => {
    const SEEN = `CREATE TABLE seen AS SELECT current_setting('lock_timeout') AS timeout`;

    it('holds none of their locks while it scans, and leaves them the session as it was', async () => {
      const { out } = await project.generate({ candidate: 'scoped' });
      writeFileSync(join(out, '1_before.sql'), `ALTER TABLE notes ADD shard int; SET lock_timeout = '3s';`);
      writeFileSync(join(out, '9000000000000_after.sql'), SEEN);
      const watch = `CREATE FUNCTION watch() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
          ASSERT NOT EXISTS (SELECT FROM pg_locks WHERE pid = pg_backend_pid() AND relation = 'notes'::regclass AND mode = 'AccessExclusiveLock');
        END $$;
        CREATE EVENT TRIGGER watch ON ddl_command_start WHEN TAG IN ('CREATE TABLE AS') EXECUTE FUNCTION watch();`;
      await withProduction(SEEDED + watch, async ({ url, column }) => {
        succeeded(await nodePgMigrate(url, out, 'up'));
        expect(await column('TABLE seen')).toEqual(['3s']);
      });
    });

    it('stops where the runner is pointed at a table of the same name in another schema', async () => {
      const { out } = await project.generate({ candidate: 'swap' });
      await withProduction(
        `${SEEDED} CREATE SCHEMA other; CREATE TABLE other.notes (LIKE notes)`,
        async ({ url }) => {
          const { output } = await nodePgMigrate(url, out, 'up', '--schema', 'other', '--schema', 'public');
          expect(output).toContain('error: the search path leads to another table than public.notes');
        },
      );
    });
  });

  describe('of per-scope indexes', () => {
    let script;
    beforeAll(async () => {
      [script] = (await project.generate({ candidate: 'scoped', as: 'psql' })).files;
    });

    it('keeps, rebuilds and refuses each by itself, and takes in a scope that has grown', () =>
      withProduction(SEEDED, async (production) => {
        const { url, client, column, indexes } = production;
        succeeded(await psql(url, script));
        const [kept, broken] = await indexes();
        const [oid] = await column(oidOf(kept));
        const [definition] = await column(`SELECT pg_get_indexdef('${broken}'::regclass)`);
        await client.query(`DROP INDEX ${broken}; ${insertRows(100, `'grown'`)}`);
        await interrupt(production, definition.replace('INDEX', 'INDEX CONCURRENTLY'));

        succeeded(await psql(url, script));
        expect(await indexes()).toHaveLength(4);
        expect(await indexes()).toEqual(expect.arrayContaining([kept, broken]));
        expect(await column(oidOf(kept))).toEqual([oid]);

        await client.query(`DROP INDEX ${broken}; CREATE INDEX ${broken} ON notes (id)`);
        expect((await psql(url, script)).output).toMatch(
          /notes_embedding_\w+ exists with a different definition/,
        );
      }));

    it('fails where row-level security would hide scopes from it', () =>
      withProduction(SEEDED, async ({ url, client, indexes }) => {
        const owner = `${client.database}_owner`;
        await client.query(`CREATE ROLE ${owner} LOGIN; ALTER TABLE notes OWNER TO ${owner};
          ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY`);
        expect((await psql(url.replace('postgres@', `${owner}@`), script)).output).toContain(
          'row-level security',
        );
        expect(await indexes()).toEqual(['notes_hnsw']);
      }));
  });

  it('of a build that has a file to itself fails loudly on an INVALID index, and so does the next file', async () => {
    const { files } = await project.generate({ candidate: 'swap', as: 'golang-migrate' });
    const named = (ending) => files.find((file) => file.endsWith(ending));
    await withProduction(SEEDED, async (production) => {
      await interrupt(production, `CREATE INDEX CONCURRENTLY notes_wide ${WIDE}`);
      expect((await psql(production.url, named('build.up.sql'))).output).toContain('already exists');
      expect((await psql(production.url, named('confirm.up.sql'))).output).toContain(
        'notes_wide is missing or INVALID',
      );
    });
  });
});
