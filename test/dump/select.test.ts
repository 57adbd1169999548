import { beforeAll, expect, it } from 'vitest';
import { printSchema, selectNeeded } from '../../src/postgres/index.js';
import { onEachEngine, useDatabase } from '../support/engines.js';
import { containing, failureOf } from '../support/project.js';
import { withSchema } from '../support/schema.js';
import { runScript } from '../../src/postgres/schema/script.js';
import { readObjects } from './support.js';

const trigger = (name, body, args = '') => `
  CREATE FUNCTION ${name}() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ${body}; RETURN NEW; END $$;
  CREATE TRIGGER ${name} BEFORE INSERT ON docs FOR EACH ROW EXECUTE FUNCTION ${name}(${args});`;

const SCHEMA = `
  CREATE EXTENSION vector;
  CREATE ROLE sel_reader; CREATE ROLE sel_team IN ROLE sel_reader; CREATE ROLE sel_staff; CREATE ROLE sel_admin;
  CREATE ROLE sel_web PASSWORD 'hunter2' IN ROLE sel_team, sel_staff; CREATE ROLE sel_idle IN ROLE sel_reader;
  CREATE ROLE sel_clerk IN ROLE sel_staff;
  ALTER ROLE sel_web SET hnsw.ef_search = 90; ALTER ROLE sel_clerk SET work_mem = '3MB'; ALTER ROLE CURRENT_USER SET enable_sort = off;
  ALTER DATABASE x SET app.jwt_secret = 'hunter2'; ALTER DATABASE x SET app.region = 'eu'; ALTER DATABASE x SET app.payroll = 'hunter2';

  CREATE TABLE orgs (id int PRIMARY KEY); CREATE TABLE members (org int, who text); CREATE TABLE history (note text);
  CREATE TABLE docs (id int PRIMARY KEY, org int REFERENCES orgs, embed text, words tsvector, embedding vector(2));
  CREATE INDEX docs_near ON docs USING hnsw (embedding vector_l2_ops);
  CREATE TABLE comments (doc int REFERENCES docs);
  CREATE FUNCTION my_orgs() RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN
    -- This does not read payroll.
    RETURN QUERY EXECUTE 'SELECT org FROM Members WHERE who = current_user'; END $$;
  CREATE FUNCTION my_orgs(int) RETURNS int LANGUAGE sql RETURN 1;
  ALTER TABLE docs ENABLE ROW LEVEL SECURITY; GRANT SELECT ON docs TO sel_reader;
  CREATE POLICY mine ON docs TO sel_reader, CURRENT_USER
    USING (org IN (SELECT my_orgs()) AND current_setting('app.region') = 'eu' OR pg_has_role('sel_admin', 'USAGE'));
  CREATE FUNCTION embed(text) RETURNS text LANGUAGE sql AS $$ SELECT 'hunter2' $$;
  CREATE TABLE payroll (pay int); CREATE POLICY hidden ON payroll USING (current_setting('app.payroll') = '');
  CREATE SCHEMA archive; CREATE TABLE archive.docs (); CREATE TABLE "Docs" ();
  CREATE TABLE logs (day int) PARTITION BY LIST (day);
  CREATE TABLE logs_1 PARTITION OF logs FOR VALUES IN (1); CREATE TABLE logs_2 PARTITION OF logs FOR VALUES IN (2);
  CREATE TYPE level AS ENUM ('low'); CREATE CAST (text AS level) WITH INOUT AS IMPLICIT;

  CREATE FUNCTION post() RETURNS text LANGUAGE sql AS $$ SELECT 'https://example.invalid/hunter2' $$;
  ${trigger('noted', "INSERT INTO history VALUES ('added')")}
  ${trigger('hooked', 'NULL', "'hunter2'")}
  ${trigger('posting', 'PERFORM post()')}
  ${trigger('keyed', "NEW.embed := 'sk_hunter2_9f8e7d'")}
  CREATE TRIGGER indexed BEFORE INSERT ON docs FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger(words, 'pg_catalog.simple', embed);

  CREATE FOREIGN DATA WRAPPER nowhere; CREATE SERVER far FOREIGN DATA WRAPPER nowhere;
  CREATE FOREIGN TABLE remote (id int) SERVER far; CREATE VIEW over_remote AS SELECT * FROM remote;
  CREATE OPERATOR CLASS odd_ops FOR TYPE int USING hash AS OPERATOR 1 =, FUNCTION 1 hashint4(int);
  CREATE TABLE odd (id int); CREATE INDEX odd_index ON odd USING hash (id odd_ops);
  CREATE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN 2 * $1;
  CREATE TABLE circle (a int, b int GENERATED ALWAYS AS (twice(a)) STORED);
  CREATE OR REPLACE FUNCTION twice(int) RETURNS int LANGUAGE sql IMMUTABLE RETURN (SELECT max(a) FROM circle);`;

const SEARCH = 'SELECT id, embed FROM public.docs /* not comments */ ORDER BY embedding <-> $1 LIMIT 5';

onEachEngine('selecting what statements need', (engine) => {
  const database = useDatabase(engine, 'SELECT');
  let objects;
  const select = (text, roles) => selectNeeded(objects, [text], roles);
  const namesOf = (selected, kind) => selected.filter((each) => each.kind === kind).map(({ name }) => name);
  const tablesFor = (text) => namesOf(select(text), 'table');

  beforeAll(async () => {
    await runScript(database(), { file: 'schema.sql', text: SCHEMA });
    const canLogIn = new Map([
      ['sel_web', true],
      ['sel_clerk', true],
    ]);
    const read = await readObjects((sql) => database().query(sql), { ownRole: database().user, canLogIn });
    objects = JSON.parse(JSON.stringify(read));
  });

  it('follows foreign keys, policies, bodies and triggers, and takes no other table', () => {
    expect(tablesFor(SEARCH)).toEqual(['public.docs', 'public.history', 'public.members', 'public.orgs']);
    expect(
      objects.filter((each) => each.hasVectorColumn || each.isVectorIndex).map(({ key }) => key),
    ).toEqual(['table public.docs', 'index public.docs_near']);
  });

  it('writes no secret, and does not name the role that read it', () => {
    const text = printSchema(select(SEARCH));
    expect(text).not.toMatch(/hunter2|[.]payroll/);
    expect(text).not.toContain(database().user);
    expect(text).toContain('CREATE POLICY mine ON public.docs TO CURRENT_USER, sel_reader');
    expect(text.match(/^ALTER .* SET .*/gm)).toEqual([
      "ALTER DATABASE app SET app.region = 'eu';",
      "ALTER ROLE CURRENT_USER IN DATABASE app SET enable_sort = 'off';",
      "ALTER ROLE sel_web IN DATABASE app SET hnsw.ef_search = '90';",
    ]);
  });

  it('says which triggers it withholds', () => {
    const triggers = select(SEARCH).filter(({ kind }) => kind === 'trigger');
    const firstWords = (list) => list.map(({ name }) => name.split(' ')[0]);
    expect(firstWords(triggers.filter((each) => each.isWithheld))).toEqual(['hooked', 'keyed', 'posting']);
    expect(firstWords(triggers.filter((each) => !each.isWithheld))).toEqual(['indexed', 'noted']);
    expect(printSchema(triggers)).toContain('-- The trigger "hooked on public.docs" is left out');
  });

  it("takes the roles that log in as a needed role's members, but not their colleagues", () => {
    expect(namesOf(select(SEARCH), 'role')).toEqual([
      'sel_admin',
      'sel_reader',
      'sel_staff',
      'sel_team',
      'sel_web',
    ]);
    expect(printSchema(select('', ['sel_clerk']))).toContain('CREATE ROLE sel_clerk LOGIN;');
  });

  it('reads names as Postgres does', () => {
    expect(tablesFor('TABLE DOCS')).toContain('archive.docs');
    expect(tablesFor('TABLE archive . "docs"')).toEqual(['archive.docs']);
    expect(tablesFor('TABLE "Docs"')).toEqual(['public."Docs"']);
    expect(tablesFor("SELECT '--', * FROM logs_1")).toEqual([
      'public.logs',
      'public.logs_1',
      'public.logs_2',
    ]);
    expect(tablesFor('DROP INDEX docs_near')).toContain('public.docs');
    expect(namesOf(select('SELECT my_orgs (1)'), 'function')).toEqual([
      'public.my_orgs()',
      'public.my_orgs(integer)',
    ]);
    expect(namesOf(select('ALTER FUNCTION public.post COST 1'), 'function')).toEqual(['public.post()']);
  });

  it('takes a cast with its type, and pgvector always', () => {
    expect(namesOf(select('SELECT $1::level'), 'cast')).toEqual(['(text AS public.level)']);
    expect(select('').filter(({ kind }) => /cast|extension/.test(kind))).toMatchObject([{ name: 'vector' }]);
  });

  it.each([
    ['over_remote', 'the foreign table public.remote, which the view public.over_remote needs'],
    ['odd', 'the operator class public.odd_ops USING hash, which the index public.odd_index needs'],
    ['circle', 'needs it in turn'],
  ])('refuses %s', async (name, cause) => {
    expect(await failureOf(() => printSchema(select(`TABLE ${name}`)))).toMatchObject({
      message: containing(cause),
      help: containing('schema.file'),
    });
  });

  it('leaves out what is only wanted, if it cannot be written', () => {
    const wanted = selectNeeded(objects, [], [], ({ name }) => /^public\.(odd|orgs)$/.test(name));
    expect(namesOf(wanted, 'table')).toEqual(['public.orgs']);
  });

  it('prints lists that overlap or lack an object, and the result applies', async () => {
    const lists = [...select('TABLE logs'), ...select('TABLE orgs, logs')];
    const text = printSchema(lists.filter(({ kind }) => kind !== 'schema'));
    await withSchema(engine, { file: 'a.sql' }, { 'a.sql': text }, async ({ column, schema }) => {
      expect(await column('SELECT count(*) FROM orgs, logs')).toEqual(['0']);
      // The server also holds the settings of other tests' roles.
      const own = schema.storedSettings.filter(({ isLoginRole }) => isLoginRole);
      expect(own).toMatchObject([{ name: 'enable_sort', value: 'off' }]);
    });
  });
});
