// @module-tag integration
import { describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { checkMayLoad } from '../../src/corpus/load.js';
import { server, useDatabase } from '../support/engines.js';
import { containing, failureOf } from '../support/project.js';
import { chunks, expectSeeded, nearest, READER, useSeeding, WORST } from '../support/seeding.js';

const seed = useSeeding();
const SCOPED = nearest('tenant = $2');
const suggestedIn = ({ help }) => parse(/columns: \{ .*" \}/.exec(help)[0]).columns;

describe('columns', () => {
  test.each([
    [
      'a CHECK on a parent',
      {
        schema: `CREATE TABLE "Docs" (id int PRIMARY KEY, "theCode" text NOT NULL CHECK (md5(left("theCode", 6)) = md5('val' || 'ue-')));
          ${chunks('tenant int, doc int NOT NULL REFERENCES "Docs"')}`,
        sql: SCOPED,
      },
      'no value was found for Docs.theCode that meets CHECK (md5(',
    ],
    [
      'a shortlist by a second column',
      {
        schema: chunks('tenant int, bits bit(8)'),
        sql: `SELECT id FROM (SELECT * FROM chunks WHERE tenant = $2 ORDER BY bits <~> binary_quantize($1::vector) LIMIT 40) AS shortlist
          ORDER BY embedding <=> $1 LIMIT 10`,
        has: ['chunks HAVING bool_and(bits = binary_quantize(embedding)) AND count(DISTINCT bits) > 1'],
      },
      'also ranks by chunks.bits',
    ],
    [
      'a column of no width',
      {
        schema: chunks('tenant int').replace('(8)', ''),
        sql: SCOPED,
        has: ['chunks WHERE vector_dims(embedding) = 1536'],
      },
      'embedding has no fixed width',
    ],
  ])('%s is refused with a line that settles it', async (_, project, cause) => {
    const failure = await failureOf(seed(project));
    expect(failure.message).toContain(cause);
    await expectSeeded(seed, { ...project, corpora: WORST, columns: suggestedIn(failure) });
  });

  test('decide scopes, keys and columns that follow from others', () =>
    expectSeeded(seed, {
      schema: `CREATE TABLE docs (id text PRIMARY KEY); CREATE TABLE shelves (id int PRIMARY KEY);
        ${chunks('tenant text, doc text NOT NULL REFERENCES docs, shelf int NOT NULL REFERENCES shelves, label text')}`,
      sql: SCOPED,
      columns: {
        'chunks.tenant': "'t' || n",
        'public.docs.id': "'d' || n",
        'chunks.shelf': 'n % 3',
        'chunks.label': "tenant || '/' || doc",
      },
      has: ["chunks WHERE label ~ '^t2/d\\d+$'", 'shelves HAVING count(*) = 3'],
      scopes: 6,
    }));

  test.each([
    [{ 'chunk.note': 'n' }, 'there is no table chunk', 'did you mean chunks?'],
    [{ 'chunks.nate': 'n' }, 'chunks has no column nate', 'did you mean note?'],
    [{ note: 'n' }, 'names no table', 'TABLE.COLUMN'],
    [{ 'chunks.note': 'live' }, 'has no column live', `"'live'"`],
    [{ 'chunks.note': "'a' ||" }, 'syntax error', 'one SQL expression'],
    [{ 'chunks.note': 'note || n' }, 'made from itself', 'use n'],
    [{ 'chunks.size': "'many'" }, 'invalid input syntax for type integer', 'of type integer'],
    [{ 'chunks.size': '5 - n' }, 'do not meet CHECK (size > 0)', 'for every n'],
    [{ 'chunks.embedding': 'array_fill(1, ARRAY[8])' }, 'advisor fills', 'leave it out'],
  ])('%j is refused', async (columns, cause, fix) => {
    const schema = chunks('tenant int, note text, size int CHECK (size > 0)');
    expect(await failureOf(seed({ schema, sql: SCOPED, columns }))).toMatchObject({
      file: 'advisor.yaml',
      message: containing(cause),
      help: containing(fix),
    });
  });
});

describe('what seeding cannot see into', () => {
  const schema = `CREATE TABLE docs (id int PRIMARY KEY); CREATE VIEW barred AS SELECT max(id) AS id FROM docs HAVING count(*) < 0;
    CREATE FUNCTION any_rows(int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN PERFORM FROM chunks; RETURN FOUND; END $$;
    ${chunks('tenant int, state text')}`;

  test('is named in a caveat', () =>
    expectSeeded(seed, {
      schema,
      sql: nearest('tenant = $2 AND id NOT IN (SELECT id FROM barred)'),
      caveats: ['could not generate a test row that fails id NOT IN (SELECT id FROM barred)'],
    }));

  test('is blamed where it lets no row through', async () => {
    const failure = await failureOf(
      seed({ schema, sql: nearest('tenant = $2', 'JOIN barred b ON b.id = c.id') }),
    );
    expect(failure.message).toContain('no row could be made to meet b.id = c.id');
  });

  test('cannot let every decoy through in silence', async () => {
    const failure = await failureOf(seed({ schema, sql: nearest("state = 'live' OR any_rows(1)") }));
    expect(failure.message).toContain('meet them after all');
  });
});

describe('a CSV file', () => {
  const schema = `CREATE TABLE docs (tenant text, id int, state text NOT NULL, region text, PRIMARY KEY (tenant, id));
    ${chunks(`tenant text NOT NULL, doc int, kind text NOT NULL, url text, FOREIGN KEY (tenant, doc) REFERENCES docs,
      CHECK ((kind = 'web') = (url IS NOT NULL))`)}`;
  const rows = Array.from(
    { length: 40 },
    (_, n) => `t${n % 2},${n < 36 ? n % 6 : ''},${n % 3 ? 'web' : 'pdf'},"[${n},1,2,3,4,5,6,7]"`,
  );
  const project = (where) => ({
    schema,
    sql: nearest(where, 'JOIN docs d ON (d.tenant = c.tenant AND d.id = c.doc)'),
    corpora: { own: { kind: 'file', path: 'rows.csv' } },
    files: { 'rows.csv': ['tenant,doc,kind,embedding', ...rows].join('\n') },
  });

  test('gets the parents that it refers to, and columns that suit each row', () =>
    seed(project("c.tenant = $2 AND d.state = 'live'"), async ({ rows, caveats }, ask) => {
      expect([rows, await ask("SELECT count(*)::int FROM docs WHERE state = 'live'")]).toEqual([40, 6]);
      expect(caveats).toEqual([containing("lacks the columns that d.state = 'live' reads")]);
    }));

  test('keeps its own references between rows', () =>
    seed(
      {
        ...project(),
        schema: chunks('parent bigint REFERENCES chunks').replace('(8)', '(2)'),
        sql: nearest(),
        files: { 'rows.csv': 'id,parent,embedding\n5,7,"[1,2]"\n7,,"[2,1]"\n8,7,"[3,1]"' },
      },
      async (_, ask) =>
        expect(await ask('SELECT array_agg(id::int ORDER BY id) FROM chunks WHERE parent = 7')).toEqual([
          5, 8,
        ]),
    ));

  test('needs to be told of a scope on a joined table', async () => {
    const failure = await failureOf(seed(project('d.region = $2')));
    expect(failure.message).toContain('the header lacks region');
    await seed({ ...project('d.region = $2'), columns: suggestedIn(failure) }, ({ scopes }) =>
      expect(scopes.probed).toBe(6),
    );
  });
});

test('an sql corpus is probed by a scope on a joined table', () =>
  seed(
    {
      schema: `CREATE TABLE docs (id int PRIMARY KEY, tenant text); ${chunks('doc int')}`,
      sql: nearest('tenant = $2', 'JOIN docs d ON d.id = c.doc'),
      corpora: { own: { kind: 'sql', file: 'seed.sql' } },
      files: {
        'seed.sql': `INSERT INTO docs SELECT g, 't' || g % 3 FROM generate_series(0, 8) AS g;
          INSERT INTO chunks (doc, embedding) SELECT g % 9, ARRAY[g, 1, 2, 3, 4, 5, 6, 7] FROM generate_series(1, 90) AS g`,
      },
    },
    ({ scopes, slices }) => expect([scopes.total, slices[0].probes[0].truth.eligible.size]).toEqual([3, 30]),
  ));

describe.skipIf(!server)('forced row-level security', () => {
  const schema = `CREATE TABLE docs (id int PRIMARY KEY); ${chunks('doc int REFERENCES docs')} ${READER}
    ALTER TABLE docs ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;`;
  const database = useDatabase(
    { server },
    `CREATE EXTENSION vector; ${schema} ALTER TABLE docs OWNER TO seed_reader;`,
  );

  test('on a joined table needs a role', async () => {
    const secured = `${schema} CREATE POLICY even ON docs USING (id % 2 = 0);`;
    const failure = await failureOf(
      seed({ schema: secured, sql: nearest('true', 'JOIN docs d ON d.id = c.doc') }),
    );
    expect(failure.message).toContain('docs has row-level security');
  });

  test('stops an owner that is no superuser before anything is loaded', async () => {
    const tables = await database().query("SELECT 'docs'::regclass::oid AS oid");
    await checkMayLoad(database(), tables, (cause) => new Error(cause));
    await database().query('SET ROLE seed_reader');
    await expect(checkMayLoad(database(), tables, (_, help) => new Error(help))).rejects.toThrow('BYPASSRLS');
  });
});
