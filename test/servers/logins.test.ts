// A role's stored settings apply when it logs in, and not on SET ROLE.
// @module-tag integration
import { join } from 'node:path';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { AdvisorError } from '../../src/core/errors.js';
import { lint } from '../../src/index.js';
import { resolveLogin, storedSettingsInForce } from '../../src/postgres/query/login.js';
import { onEachEngine, pgBin, server } from '../support/engines.js';
import { HNSW, lintOf, NEAREST, TABLES } from '../support/lint.js';
import {
  evaluateIn,
  FIRST,
  generateIn,
  ITERATIVE,
  migratedProject,
  nodePgMigrate,
  succeeded,
  withProduction,
} from '../support/production.js';
import {
  candidateOf,
  containing,
  failureOf,
  findingsOf,
  inFolder,
  projectFiles,
  run,
  schemaSql,
} from '../support/project.js';
import { anyEngine, connect, withSchema } from '../support/schema.js';

const project = { configError: (_, message, help) => new AdvisorError(message, { help }) };
const WIDE = 'SET hnsw.ef_search = 200';

afterEach(() => vi.unstubAllEnvs());

/** Applies a schema, and gives `inspect` a function from a query's roles to the settings that it gets. */
function withSettings(engine, sql, inspect, config = {}) {
  const files = { 'schema.sql': `${TABLES} SELECT '[1]'::vector; ${sql}` };
  return withSchema(engine, { file: 'schema.sql', ...config }, files, ({ schema }) =>
    inspect((roles) =>
      Object.fromEntries(
        storedSettingsInForce(
          resolveLogin({ name: 'recall', ...roles }, project, schema),
          schema.storedSettings,
        )
          .filter(({ name }) => name !== 'search_path')
          .map(({ name, value }) => [name, value]),
      ),
    ),
  );
}

onEachEngine('stored settings', (engine) => {
  it('are those of the role that logs in', () =>
    withSettings(
      engine,
      `CREATE USER lg_direct; CREATE ROLE lg_group; CREATE ROLE lg_late; CREATE ROLE lg_served; CREATE ROLE lg_between IN ROLE lg_served;
      DO $$ BEGIN CREATE ROLE lg_pool LOGIN NOINHERIT IN ROLE lg_between; END $$;
      ALTER ROLE lg_late LOGIN;
      ALTER DATABASE shop SET work_mem = '5MB';
      ALTER ROLE lg_direct IN DATABASE shop SET work_mem = '7MB'; ALTER ROLE lg_direct SET work_mem = '6MB';
      ALTER ROLE lg_group ${WIDE}; ALTER ROLE lg_late ${WIDE}; ALTER ROLE lg_served ${WIDE};
      ALTER ROLE lg_pool SET hnsw.ef_search = 77;
      ALTER ROLE lg_pool IN DATABASE shop SET hnsw.ef_search = 78; ALTER ROLE lg_pool IN DATABASE shop RESET ALL;`,
      (settingsOf) => {
        const work_mem = '5MB';
        expect(settingsOf({ role: 'lg_direct' })).toEqual({ work_mem: '7MB' });
        expect(settingsOf({ role: 'lg_group' })).toEqual({ work_mem });
        expect(settingsOf({ role: 'lg_late' })).toEqual({ work_mem, 'hnsw.ef_search': '200' });
        expect(settingsOf({ role: 'lg_served' })).toEqual({ work_mem, 'hnsw.ef_search': '77' });
        expect(settingsOf({ role: 'lg_late', login: 'lg_pool' })).toEqual({
          work_mem,
          'hnsw.ef_search': '77',
        });
        expect(settingsOf({ role: 'lg_group', login: 'lg_group' })).toEqual({
          work_mem,
          'hnsw.ef_search': '200',
        });
        expect(() => settingsOf({ role: 'lg_group', login: 'lg_pol' })).toThrow('there is no role lg_pol');
      },
    ));
});

describe('stored settings', () => {
  it('are not guessed where two logins differ', () =>
    withSettings(
      anyEngine,
      `CREATE ROLE lg_shared; CREATE USER lg_one IN ROLE lg_shared; CREATE USER lg_two IN ROLE lg_shared; ALTER ROLE lg_two ${WIDE};`,
      async (settingsOf) => {
        expect(await failureOf(() => settingsOf({ role: 'lg_shared' }))).toMatchObject({
          message: containing('lg_one or lg_two, and their stored settings differ in hnsw.ef_search'),
          help: containing('login: lg_one'),
        });
      },
    ));

  it('are those that PostgREST applies, on Supabase', () =>
    withSettings(
      anyEngine,
      `ALTER ROLE authenticator SET hnsw.ef_search = 77; ALTER ROLE authenticator SET work_mem = '5MB';
      ALTER ROLE authenticated SET work_mem = '6MB'; ALTER ROLE authenticated ${WIDE};
      ALTER ROLE anon IN DATABASE postgres SET work_mem = '7MB';`,
      (settingsOf) => {
        expect(settingsOf({ role: 'authenticated' })).toEqual({ work_mem: '6MB', 'hnsw.ef_search': '77' });
        expect(settingsOf({ role: 'anon' })).toEqual({ work_mem: '5MB', 'hnsw.ef_search': '77' });
      },
      { supabase: true },
    ));

  it.each([
    ['LOGIN', [], []],
    [
      'NOLOGIN',
      ['limit-exceeds-ef-search'],
      [containing('does not get the hnsw.ef_search stored for lg_app')],
    ],
  ])('of a %s role decide what lint says', async (attribute, rules, caveats) => {
    const report = await lintOf(anyEngine, {
      migrations: [
        HNSW,
        `CREATE ROLE lg_app ${attribute}; GRANT SELECT ON notes TO lg_app; ALTER ROLE lg_app ${WIDE}`,
      ],
      sql: NEAREST.replace('10', '100'),
      query: { role: 'lg_app' },
    });
    expect(report.findings.map(({ rule }) => rule)).toEqual(rules);
    expect(report.caveats.filter((each) => each.includes('stored'))).toEqual(caveats);
  });

  it('that generate stored for a login do not reach another role later', () => {
    const schema = `${schemaSql()} CREATE USER lg_first; CREATE USER lg_second; GRANT SELECT ON notes TO lg_first;`;
    return inFolder(
      migratedProject({ schema, query: { role: 'lg_first' }, candidates: { fix: ITERATIVE } }),
      async (root) => {
        await evaluateIn(root);
        const { migration } = await generateIn(root, { store: true, dryRun: true });
        const files = {
          [FIRST]: `-- Up Migration\n${schema}`,
          [migration[0].file.replace(/.*\//, 'migrations/')]: migration[0].text,
        };
        await withSchema(anyEngine, { migrations: 'migrations' }, files, ({ schema: { storedSettings } }) => {
          expect(storedSettings.filter(({ role }) => role === null || role.startsWith('lg_'))).toMatchObject([
            { role: 'lg_first', name: 'hnsw.iterative_scan' },
          ]);
        });
      },
    );
  });

  it('make a candidate invalid if they would do nothing', async () => {
    const report = await run(anyEngine, {
      files: { 'schema.sql': `${schemaSql()} CREATE ROLE lg_idle; GRANT SELECT ON notes TO lg_idle;` },
      query: { role: 'lg_idle' },
      candidates: { stored: 'ALTER ROLE lg_idle SET hnsw.ef_search = 1000;' },
    });
    expect(candidateOf(report, 'stored').verdict).toBe('invalid');
    expect(findingsOf(report, 'stored')).toMatchObject([{ message: containing('SET ROLE does not apply') }]);
  });
});

describe.skipIf(!server)('in a live database', () => {
  const roles = (name) =>
    `CREATE ROLE ${name}; GRANT SELECT ON notes TO ${name}; CREATE ROLE ${name}_login LOGIN NOINHERIT IN ROLE ${name};`;
  // Production is on the sandbox's server, so its roles get names of their own.
  const inProduction = (text) => text.replaceAll('lg_', 'live_');

  async function asApplication(url, role, name) {
    const client = await connect(url.replace('//postgres@', `//${role}_login@`));
    await client.query(`SET ROLE ${role}; SELECT '[1]'::vector`);
    return (await client.query(`SHOW ${name}`).finally(() => client.end())).rows[0][name];
  }

  /** Generates a migration, and gives `inspect` a production that has the schema and a way to run it. */
  function deployed(schema, role, fix, inspect) {
    return inFolder(migratedProject({ schema, query: { role }, candidates: { fix } }), async (root) => {
      await evaluateIn(root);
      const { migration, rehearsal } = await generateIn(root, {
        candidate: 'fix',
        store: true,
        dryRun: true,
      });
      expect(rehearsal.verdict).toBe('pass');
      const files = { [migration[0].file.replace(/.*\//, '')]: inProduction(migration[0].text) };
      await inFolder(files, (folder) =>
        withProduction(inProduction(schema), (production) =>
          inspect({
            ...production,
            migrate: (direction) => nodePgMigrate(production.url, folder, direction),
          }),
        ),
      );
    });
  }

  it('schema.database takes the settings of the role that logs in', () =>
    withProduction(
      `${TABLES} ${HNSW}; ${roles('live_copied')} ALTER ROLE live_copied ${WIDE}; ALTER ROLE live_copied_login SET hnsw.ef_search = 7`,
      ({ url }) => {
        vi.stubEnv('LIVE_URL', url);
        const files = projectFiles({
          config: { schema: { database: { urlEnv: 'LIVE_URL' } } },
          query: { role: 'live_copied' },
          files: { 'recall.sql': NEAREST },
        });
        return inFolder(files, async (root) => {
          const { findings } = await lint({ pgBin, config: join(root, 'advisor.yaml') });
          expect(findings).toMatchObject([{ message: containing('ends the scan after 7') }]);
        });
      },
    ));

  it.each([
    ['lg_bare', '', 'off'],
    ['lg_own', 'ALTER ROLE lg_own SET hnsw.iterative_scan = relaxed_order;', 'off'],
    ['lg_pooled', 'ALTER ROLE lg_pooled_login SET hnsw.iterative_scan = off;', 'off'],
  ])('a migration reaches an application that switches to %s', (role, stored, before) =>
    deployed(schemaSql() + roles(role) + stored, role, ITERATIVE, async ({ url, migrate }) => {
      succeeded(await migrate('up'));
      expect(await asApplication(url, inProduction(role), 'hnsw.iterative_scan')).toBe('strict_order');
      succeeded(await migrate('down'));
      expect(await asApplication(url, inProduction(role), 'hnsw.iterative_scan')).toBe(before);
    }),
  );

  it("a migration stops if the login's own value would override it", () =>
    deployed(schemaSql() + roles('lg_manual'), 'lg_manual', ITERATIVE, async ({ client, migrate }) => {
      await client.query('ALTER ROLE live_manual_login SET hnsw.iterative_scan = off');
      expect(await migrate('up')).toMatchObject({
        status: 1,
        output: containing("overrides the database's value"),
      });
    }));

  it('a migration changes the server-wide value that PostgREST applies', () => {
    const stored = `ALTER ROLE lg_web_login SET pgrst.db_schemas = public; ALTER ROLE lg_web SET work_mem = '5MB';`;
    return deployed(
      schemaSql() + roles('lg_web') + stored,
      'lg_web',
      `${ITERATIVE} SET work_mem = '9MB';`,
      async ({ url, column, migrate }) => {
        const rolconfig = (role) =>
          column('SELECT unnest(rolconfig) FROM pg_roles WHERE rolname = $1', [role]);
        // The rehearsal ran on this server too, and must have left no setting on its own role.
        expect(await rolconfig('lg_web')).toEqual([]);
        succeeded(await migrate('up'));
        expect(await rolconfig('live_web')).toEqual(['work_mem=9MB']);
        expect(await asApplication(url, 'live_web', 'hnsw.iterative_scan')).toBe('strict_order');
        succeeded(await migrate('down'));
        expect(await rolconfig('live_web')).toEqual(['work_mem=5MB']);
      },
    );
  });

  it("pgvector's settings are missing from pg_settings until it is loaded, so PostgREST skips them", () =>
    withProduction(`${TABLES} ${roles('live_cold')} ALTER ROLE live_cold_login ${WIDE}`, async ({ url }) => {
      const client = await connect(url.replace('//postgres@', '//live_cold_login@'));
      const { rows } = await client
        .query("SELECT FROM pg_settings WHERE name = 'hnsw.ef_search'")
        .finally(() => client.end());
      expect(rows).toEqual([]);
    }));
});
