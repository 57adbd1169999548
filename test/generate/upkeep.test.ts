// Per-scope indexes within the measured limit, and `generate --url` as scopes grow and leave.
// @module-tag integration
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { formatReport } from '../../src/index.js';
import { server } from '../support/engines.js';
import { checkIn, commit, git, startRepository } from '../support/git.js';
import {
  evaluateIn,
  generateIn,
  indexedScopes,
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  succeeded,
  withProduction,
} from '../support/production.js';
import { candidateOf, containing, failureOf, inFolder, insertRows, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

/** Runs `work` on an evaluated project and its production, which has the given rows for each tenant. */
function inProduction({ safeScopes, sizes, ...project }, work) {
  return inFolder(migratedProject({ candidates: { fix: PER_SCOPE }, ...project }), async (root) => {
    await evaluateIn(root, anyEngine, safeScopes);
    await withProduction('', async (production) => {
      const { url, client } = production;
      const migrate = async (direction = 'up') =>
        succeeded(await nodePgMigrate(url, join(root, 'migrations'), direction));
      const resize = async (wanted) => {
        for (const [tenant, rows] of Object.entries(wanted)) {
          await client.query(
            `DELETE FROM notes WHERE tenant = '${tenant}'; ${insertRows(rows, `'${tenant}'`)}`,
          );
        }
      };
      /** Generates and applies, and returns the tenants that then have an index. */
      const update = async (wanted = {}, candidate) => {
        await resize(wanted);
        await generateIn(root, { url, candidate });
        await migrate();
        return indexedScopes(production);
      };
      await migrate();
      await resize(sizes);
      await work({ ...production, root, migrate, resize, update });
    });
  });
}

describe.skipIf(!server)('per-scope indexes', () => {
  it("go to the largest scopes, within the report's limit, also when the migration looks them up", () =>
    inProduction({ safeScopes: 2, sizes: { a: 110, b: 140, c: 130, d: 120 } }, async (production) => {
      const { notes } = await generateIn(production.root);
      expect(notes).toContainEqual(containing('up to the 2 largest'));
      await production.migrate();
      expect(await indexedScopes(production)).toEqual(['b', 'c']);
      expect(await production.update({ a: 400 })).toEqual(['a', 'b']);
    }));

  it('follow the scopes without flapping', () =>
    inProduction({ safeScopes: 3, sizes: { acme: 150, globex: 101, initech: 99 } }, async (production) => {
      const { root, url, update, indexes, resize, migrate } = production;
      expect(await update()).toEqual(['acme', 'globex']);
      expect(await indexes()).toContainEqual(expect.stringMatching(/^notes_embedding_\w{8}_acme_/));

      await resize({ globex: 60 });
      expect(await generateIn(root, { url })).toMatchObject({ outcome: 'no-migration', files: [] });
      expect(await update({ globex: 49, initech: 100 })).toEqual(['acme', 'initech']);
      // At the limit, a scope takes the place only of one that is less than half its size.
      expect(await update({ globex: 120, hooli: 110 })).toEqual(['acme', 'globex', 'initech']);
      expect(await update({ hooli: 190 })).toEqual(['acme', 'globex', 'initech']);

      await resize({ hooli: 210 });
      await generateIn(root, { url });
      expect((await failureOf(generateIn(root, { url }))).help).toContain('apply it to this database');
      await migrate();
      expect(await indexedScopes(production)).toEqual(['acme', 'globex', 'hooli']);
      await migrate('down');
      expect(await indexedScopes(production)).toEqual(['acme', 'globex', 'initech']);
    }));

  it('always include the largest scope, and leave a schema that passes the check', () =>
    inProduction({ sizes: { acme: 20, globex: 10 } }, async ({ root, update }) => {
      startRepository(root);
      expect(await update()).toEqual(['acme']);
      expect(await update({ acme: 100, globex: 100 })).toEqual(['acme', 'globex']);
      expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
      commit(root);
      git(root, 'branch', '--force', 'main');
      expect(await update({ acme: 0, globex: 1 })).toEqual(['globex']);
      expect(await checkIn(root)).toMatchObject({ outcome: 'pass' });
      expect(candidateOf(await evaluateIn(root), 'baseline').verdict).toBe('pass');
    }));

  it('are not updated before their lookup has built any, unless that is forced', () =>
    inProduction({ sizes: { acme: 20 } }, async (production) => {
      const { root, url, migrate, resize } = production;
      await generateIn(root);
      expect((await failureOf(generateIn(root, { url }))).help).toContain('apply it first');
      await migrate();
      await resize({ acme: 100 });
      await generateIn(root, { url, force: true });
      expect((await failureOf(generateIn(root, { url, force: true }))).message).toContain('written already');
      await migrate();
      expect(await indexedScopes(production)).toEqual(['acme']);
    }));

  it('get the earlier rule back from the down of a new one', () =>
    inProduction({ sizes: { acme: 100, globex: 30 } }, async ({ root, url, update, migrate }) => {
      await update();
      const earlier = readdirSync(join(root, 'migrations'));
      writeFileSync(
        join(root, 'candidates/fix.sql'),
        PER_SCOPE.replace('100', '15').split('\n', 2).join('\n'),
      );
      await evaluateIn(root);
      expect(await update({}, 'fix')).toEqual(['acme', 'globex']);
      await migrate('down');
      for (const name of readdirSync(join(root, 'migrations'))) {
        if (!earlier.includes(name)) rmSync(join(root, 'migrations', name));
      }
      rmSync(join(root, 'reports'), { recursive: true });
      expect(await generateIn(root, { url })).toMatchObject({ outcome: 'no-migration' });
    }));

  it("of dates do not depend on the database's date style", () => {
    const schema = schemaSql().replace('tenant text', 'tenant date');
    return inProduction({ schema, sizes: {} }, async ({ root, url, client, migrate, indexes }) => {
      await client.query(insertRows(200, `DATE '2024-02-03' + g % 2`));
      await client.query(`ALTER DATABASE ${client.database} SET DateStyle = 'SQL, DMY'`);
      await generateIn(root, { url, candidate: 'fix' });
      await migrate();
      await client.query(`UPDATE notes SET tenant = '2024-02-05' WHERE tenant = '2024-02-03'`);
      await generateIn(root, { url });
      await migrate();
      expect((await indexes()).join()).toMatch(/^\w+_2024_02_04_\w+,\w+_2024_02_05_\w+,notes_tenant$/);
    });
  });

  it('are kept up on a partitioned table', () => {
    const schema = schemaSql()
      .replace(' PRIMARY KEY', '')
      .replace(
        'vector(32)\n);',
        `vector(32), PRIMARY KEY (id)) PARTITION BY HASH (id);
        CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE notes_1 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 1);`,
      );
    return inProduction({ schema, sizes: { acme: 100, globex: 100 } }, async ({ update }) => {
      const onEach = (...tenants) => tenants.flatMap((tenant) => [tenant, tenant, tenant]);
      expect(await update({}, 'fix')).toEqual(onEach('acme', 'globex'));
      expect(await update({ acme: 1, initech: 100 })).toEqual(onEach('globex', 'initech'));
    });
  });

  it('that the first release built are kept up too', async () => {
    const fixtures = join(import.meta.dirname, 'version-1/node-pg-migrate/migrations');
    const files = Object.fromEntries(
      readdirSync(fixtures).map((name) => [`migrations/${name}`, readFileSync(join(fixtures, name), 'utf8')]),
    );
    await inFolder(migratedProject({ files }), (root) =>
      withProduction('', async (production) => {
        const { url, client, indexes } = production;
        const migrate = async (...args) =>
          succeeded(await nodePgMigrate(url, join(root, 'migrations'), ...args));
        await migrate('up', '1');
        await client.query(insertRows(200, `'old-' || g % 2`));
        await migrate('up');
        const before = await indexes();
        await client.query(`UPDATE notes SET tenant = 'new' WHERE tenant = 'old-0'`);
        await generateIn(root, { url });
        await migrate('up');
        expect(await indexedScopes(production)).toEqual(['new', 'old-1']);
        expect((await indexes()).filter((name) => !before.includes(name))).toHaveLength(1);
      }),
    );
  });
});

describe.skipIf(!server)('generate --url', () => {
  it('shows no scope outside the migration', () =>
    inProduction({ sizes: { wayne_corp: 150 } }, async ({ root, url, migrate, resize }) => {
      for (const sizes of [{}, { wayne_corp: 0, stark: 100 }]) {
        await resize(sizes);
        const shown = [];
        const show = (line) => shown.push(line);
        const result = await generateIn(root, { url, onProgress: show, onNotice: show });
        expect(result.migration[0].text).toContain('wayne_corp');
        expect(
          [...shown, formatReport(result, 'text'), JSON.stringify({ ...result, migration: [] })].join(),
        ).not.toMatch(/wayne|stark/);
        await migrate();
      }
    }));

  it('refuses a database in which it cannot see every scope', () =>
    inProduction({ sizes: { acme: 100 } }, async ({ root, url, client, update }) => {
      await update();
      const reader = `${client.database}_reader`;
      await client.query(
        `CREATE ROLE ${reader} LOGIN; GRANT SELECT ON notes TO ${reader}; ALTER TABLE notes ENABLE ROW LEVEL SECURITY`,
      );
      const hidden = await failureOf(generateIn(root, { url: url.replace('postgres@', `${reader}@`) }));
      expect(hidden.help).toContain('BYPASSRLS');
      await client.query('TRUNCATE notes');
      expect((await failureOf(generateIn(root, { url }))).message).toContain('has no rows');
    }));

  it('refuses a database that has none of the indexed scopes, as staging would', () =>
    inProduction({ sizes: { acme: 100, globex: 100 } }, async ({ root, url, update, resize }) => {
      await update();
      await resize({ acme: 0, globex: 0, qa: 150 });
      expect((await failureOf(generateIn(root, { url }))).help).toContain('names production');
      expect(await generateIn(root, { url, force: true })).toMatchObject({ outcome: 'written' });
    }));

  it('is unproven if production has a vector index that the schema lacks, and adopts one that it is to build', () =>
    inProduction({ sizes: { acme: 100 } }, async ({ root, url, client }) => {
      await client.query(`CREATE INDEX by_hand ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 8);
        CREATE INDEX notes_tenant ON notes (tenant)`);
      const { proven, notes } = await generateIn(root, { url, dryRun: true });
      expect(proven).toBe(false);
      expect(notes[0]).toMatch(/^UNPROVEN.*1 vector index on public\.notes/);
      expect(notes).toContainEqual(containing('Production already has notes_tenant'));
    }));
});

it('a scope that the limit leaves out is rehearsed without an index', () => {
  // Both scopes of the corpus reach the threshold. Only one may have an index, and the shared index starves the other.
  const candidates = { fix: PER_SCOPE.split('\n').slice(0, 2).join('\n') };
  const config = { corpora: { tiny: { kind: 'adversarial', inScope: 200, decoys: 300 } } };
  return inFolder(migratedProject({ config, candidates }), async (root) => {
    await evaluateIn(root, anyEngine, 1);
    const options = { candidate: 'fix', force: true, dryRun: true };
    expect(await generateIn(root, options)).toMatchObject({ rehearsal: { verdict: 'fail' } });
  });
});
