// Prints a demanding schema, applies it elsewhere, and has pg_dump say whether the two databases are the same.
// @module-tag integration
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { startCluster } from '../../src/postgres/sandbox/cluster.js';
import { isDump } from '../../src/postgres/schema/script.js';
import { connect, withSchema } from '../support/schema.js';
import { demandingParts } from './demanding.js';
import { printAll, readObjects, rowsFrom } from './support.js';

const OWN = { ownRole: 'postgres' };

/** The names of NOT NULL constraints, which Postgres 18 added, are not kept. pg_dump draws a new key each time. */
const comparable = (dump) =>
  dump.replace(/^\\(un)?restrict .*/gm, '').replace(/ CONSTRAINT \w+_not_null\d* NOT NULL/g, ' NOT NULL');

for (const version of [14, 15, 16, 17, 18]) {
  const bin = process.env[`ADVISOR_TEST_PG_BIN_${version}`];

  describe.skipIf(!bin)(`Postgres ${version}`, () => {
    const [base, ...parts] = demandingParts({ version, hasVector: version > 14 });
    const clusters = [];
    let client, text;
    const run = (program, { address }, args, input) =>
      execFileSync(join(bin, program), ['-h', address.host, '-U', 'postgres', ...args], {
        input,
        encoding: 'utf8',
        stdio: 'pipe',
      });
    const psql = (cluster, database, sql) =>
      run('psql', cluster, ['-Xq', '-v', 'ON_ERROR_STOP=1', database], sql);

    beforeAll(async () => {
      clusters.push(await startCluster(bin), await startCluster(bin));
      for (const cluster of clusters) psql(cluster, 'postgres', 'CREATE DATABASE app');
      client = await connect({ ...clusters[0].address, database: 'app' });
      for (const sql of [base, ...parts]) await client.query(sql);
      await client.query(`CREATE ROLE nobody; ALTER DATABASE app SET work_mem = '5MB';
        ALTER ROLE dm_app SET search_path = "$user", shop, "a.b ""c"""; ALTER ROLE dm_app IN DATABASE app SET app.tenant = 'it''s'`);
      text = printAll(await readObjects(rowsFrom(client), OWN));
    });
    afterAll(async () => {
      await client?.end();
      for (const cluster of clusters) await cluster.stop();
    });

    it('gives psql what makes the same schema, roles and settings', () => {
      psql(clusters[1], 'app', text);
      const [original, copy] = clusters.map((cluster) =>
        comparable(run('pg_dump', cluster, ['-s', '--create', 'app'])),
      );
      expect(copy).toBe(original);
      const [roles, copiedRoles] = clusters.map((cluster) =>
        comparable(run('pg_dumpall', cluster, ['--roles-only', '--no-role-passwords'])).replace(
          /.* nobody\b.*\n/g,
          '',
        ),
      );
      expect(copiedRoles).toBe(roles);
      expect(text).not.toMatch(/hunter2|postgres/);
    });

    it('gives the same text to a role with no privileges, whatever its session has set and made', async () => {
      await client.query(`CREATE TEMP TABLE mine (id serial PRIMARY KEY) INHERITS (dated); GRANT SELECT ON mine TO dm_app;
        CREATE FUNCTION pg_temp.helper() RETURNS int LANGUAGE sql RETURN 1; CREATE TYPE pg_temp.flag AS ENUM ();
        CREATE CAST (pg_temp.flag AS int) WITH INOUT`);
      const setup = `SET LOCAL ROLE nobody; SET LOCAL DateStyle = 'SQL, DMY'; SET LOCAL TimeZone = 'Asia/Tokyo';
        SET LOCAL IntervalStyle = sql_standard; SET LOCAL extra_float_digits = -5; SET LOCAL quote_all_identifiers = on;
        SET LOCAL standard_conforming_strings = off`;
      expect(printAll(await readObjects(rowsFrom(client), OWN, setup))).toBe(text);
    });

    it.skipIf(version === 14)('gives a sandbox what prints as the same text', async () => {
      expect(isDump({ file: 'a.sql', text })).toBe(true);
      await withSchema({ pgBin: bin }, { file: 'a.sql' }, { 'a.sql': text }, async ({ database, schema }) => {
        const canLogIn = new Map(schema.logins.map((role) => [role.name, role.canLogIn]));
        const again = await readObjects((sql) => database.query(sql), { ownRole: database.user, canLogIn });
        // A sandbox stores every setting for its own database.
        const withoutSettings = (sql) => sql.slice(0, sql.search(/^ALTER (ROLE|DATABASE) /m));
        expect(withoutSettings(printAll(again))).toBe(withoutSettings(text));
      });
    });
  });
}

it('the embedded engine prints the same text whatever the order of creation, and can apply it', async () => {
  const [base, ...parts] = demandingParts({ version: 18, hasContrib: false });
  const print = (...files) =>
    withSchema({}, { file: 'a.sql' }, { 'a.sql': files.join('\n') }, async ({ database }) =>
      printAll(await readObjects((sql) => database.query(sql), { ownRole: database.user })),
    );
  const text = await print(base, ...parts);
  expect(text).toContain('CREATE INDEX nearest ON shop.items USING hnsw');
  expect(await print(base, ...parts.toReversed())).toBe(text);
  expect(await print(text)).toBe(text);
});
