// @module-tag integration
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { server } from '../support/engines.js';
import { containing, failureOf } from '../support/project.js';
import { connect, placeOf, withSchema } from '../support/schema.js';

const apply = (sql, inspect) =>
  withSchema(
    { server },
    { file: 'schema.sql' },
    { 'schema.sql': `CREATE EXTENSION vector;\n${sql}` },
    inspect,
  );

describe.skipIf(!server)('roles on a shared server (server)', () => {
  let admin;
  const stateOf = async (name) =>
    (
      await admin.query(
        `SELECT rolcanlogin, rolpassword, rolbypassrls, shobj_description(oid, 'pg_authid') AS comment,
           ARRAY(SELECT roleid::regrole::text FROM pg_auth_members WHERE member = r.oid ORDER BY 1) AS groups,
           ARRAY(SELECT setconfig::text FROM pg_db_role_setting WHERE setrole = r.oid) AS settings,
           ARRAY(SELECT datname::text FROM pg_database WHERE datdba = r.oid) AS databases
         FROM pg_authid r WHERE rolname = $1`,
        [name],
      )
    ).rows[0];

  beforeAll(async () => {
    admin = await connect(server);
    await admin.query("CREATE USER resident PASSWORD 'kept'");
    await admin.query('CREATE DATABASE residence OWNER resident');
  });
  afterAll(async () => {
    await admin.query('DROP DATABASE residence');
    await admin.end();
  });

  test('can be made again and side by side, and never log in', async () => {
    const sql = `BEGIN;
      DROP ROLE IF EXISTS readers;
      CREATE ROLE readers;
      CREATE USER "Web app" PASSWORD 'secret' IN ROLE readers;
      DO $$ BEGIN CREATE ROLE jobs LOGIN; EXECUTE 'CREATE USER quoted'; EXECUTE format('CREATE ROLE %I', 'built'); END $$;
      ALTER ROLE jobs BYPASSRLS PASSWORD 'secret';
      GRANT readers TO jobs, CURRENT_USER;
      GRANT CONNECT ON DATABASE production, staging TO readers;
      SELECT pg_sleep(0.2);
      COMMIT;`;
    const inspect = async () => {
      const member = { rolcanlogin: false, rolpassword: null, groups: ['readers'] };
      expect(await stateOf('Web app')).toMatchObject({ ...member, rolbypassrls: false });
      expect(await stateOf('jobs')).toMatchObject({ ...member, rolbypassrls: true });
      expect(await stateOf('quoted')).toMatchObject({ rolcanlogin: false });
    };
    await apply(sql.replace('BYPASSRLS', ''));
    await apply(sql, () => Promise.all([apply(sql, inspect), apply(sql, inspect)]));
  });

  test('can be made for the first time by two runs at once', async () => {
    const sql = 'BEGIN; CREATE ROLE racers; CREATE USER racer IN ROLE racers; SELECT pg_sleep(0.5); COMMIT;';
    const inspect = async () => expect(await stateOf('racer')).toMatchObject({ groups: ['racers'] });
    await Promise.all([apply(sql, inspect), apply(sql, inspect)]);
  });

  test('one that was there before stays as it was', async () => {
    const before = await stateOf('resident');
    await apply(`DROP ROLE resident;
      CREATE ROLE resident NOLOGIN PASSWORD 'other';
      ALTER USER resident PASSWORD 'other';
      COMMENT ON ROLE resident IS 'other';
      ALTER DATABASE postgres OWNER TO resident;
      DO $$ BEGIN IF true THEN ALTER ROLE resident PASSWORD 'other'; ALTER ROLE resident SET work_mem = 999; END IF; END $$;`);
    expect(await stateOf('resident')).toEqual(before);
  });

  test.each([
    ['ALTER ROLE resident BYPASSRLS', 'advisor did not make it'],
    ['GRANT pg_read_all_data TO resident', 'the memberships of the role resident'],
    ['REASSIGN OWNED BY resident TO CURRENT_USER', 'the database residence'],
    ["DO $$ BEGIN EXECUTE format('ALTER ROLE %I PASSWORD NULL', 'resident'); END $$", 'would change a role'],
  ])('%s is refused', async (sql, cause) => {
    const before = await stateOf('resident');
    const failure = await failureOf(apply(sql));
    expect(failure).toMatchObject({ message: containing(cause), help: containing('--pg-bin') });
    expect(placeOf(failure)).toBe('schema.sql:2:1');
    expect(await stateOf('resident')).toEqual(before);
  });

  test("a membership that another run's schema made is not measured with", async () => {
    const sql = 'CREATE ROLE staff; CREATE ROLE leaver; CREATE TABLE t (); GRANT SELECT ON t TO staff;';
    await apply(`${sql} GRANT staff TO leaver WITH ADMIN OPTION;`, async () => {
      expect((await failureOf(apply(sql))).help).toContain('REVOKE "staff" FROM "leaver"');
    });
  });

  test('one that another run is measuring with is not changed under it', () =>
    apply('CREATE ROLE busy; CREATE TABLE t (); GRANT SELECT ON t TO busy;', async () => {
      expect(await failureOf(apply('CREATE ROLE busy BYPASSRLS'))).toMatchObject({
        message: containing('another database is using it'),
      });
    }));
});

test('embedded, a role has the attributes of the statements that ran', () => {
  const sql = `CREATE EXTENSION vector; CREATE USER a PASSWORD 'secret'; CREATE ROLE b; CREATE ROLE postgres NOSUPERUSER;
    DO $$ BEGIN
      IF false THEN ALTER ROLE a BYPASSRLS; END IF;
      EXECUTE format('ALTER ROLE %I BYPASSRLS', 'b');
    END $$;`;
  return withSchema({}, { file: 'schema.sql' }, { 'schema.sql': sql }, async ({ column }) => {
    expect(await column('SELECT rolname FROM pg_roles WHERE rolbypassrls ORDER BY 1')).toEqual([
      'b',
      'postgres',
    ]);
  });
});
