// @module-tag integration
import { expect, test } from 'vitest';
import { chunks, expectSeeded, nearest, READER, useSeeding } from '../support/seeding.js';

const seed = useSeeding();
const JSONB = chunks('meta jsonb, tags text[] NOT NULL');
const docs = (reference = 'REFERENCES docs') => `
  CREATE TABLE docs (doc_id int PRIMARY KEY, tenant uuid NOT NULL, state text NOT NULL, removed timestamptz);
  ${chunks(`doc_id int NOT NULL ${reference}, body text`)}`;
const DOC_DECOYS = ["docs WHERE state <> 'live'", 'docs WHERE removed IS NOT NULL'];
const LIVE = "d.state = 'live' AND d.removed IS NULL";

const CASES = {
  'an optional filter that is turned off': {
    schema: chunks('tenant text NOT NULL, kind text'),
    sql: nearest('tenant = $2 AND ($3::text IS NULL OR kind = $3)'),
    query: { params: { 3: { value: null } } },
  },
  'times that are compared with the clock': {
    schema: chunks('expires timestamp(0) NOT NULL DEFAULT now(), seen timestamptz(0) NOT NULL DEFAULT now()'),
    sql: nearest("expires > now() AND seen BETWEEN now() - interval '1 hour' AND now()"),
    has: ["chunks WHERE expires > now() + interval '1 day' AND seen < now() - interval '5 seconds'"],
  },
  'a join on a pair of columns': {
    schema: `CREATE TABLE docs (a int, b int, tenant text NOT NULL, PRIMARY KEY (a, b)); ${chunks('a int NOT NULL, b int NOT NULL')}`,
    sql: nearest('d.tenant = $2', 'JOIN docs d ON (d.a, d.b) = (c.a, c.b)'),
    scopes: 6,
  },
  'JSON keys, paths and casts': {
    schema: JSONB,
    sql: nearest(`meta ->> 'tenant' = $2 AND (meta ->> 'year')::int BETWEEN 2020 AND 2022 AND meta -> 'a' ->> 'b' IN ('x', 'y')
      AND meta #>> '{a,c}' <> 'z' AND meta ? 'seen' AND NOT (meta -> 'draft')::bool AND meta['lang'] = '"en"'`),
    has: ["chunks WHERE NOT meta ? 'seen'", "chunks WHERE (meta -> 'draft')::bool"],
    scopes: 6,
  },
  'JSON containment, fixed and as the scope': {
    schema: JSONB,
    sql: nearest(`meta @> $2 AND meta @> $3 AND meta -> 'roles' ? 'admin' AND meta @@ '$.stars >= 4'`),
    query: {
      params: {
        2: { scope: "jsonb_build_object('tenant', meta->'tenant')" },
        3: { value: { kind: 'faq', source: { live: true }, topics: ['a'] } },
      },
    },
    has: ['chunks WHERE NOT meta @> \'{"kind": "faq", "source": {"live": true}, "topics": ["a"]}\''],
    scopes: 6,
  },
  'a JSON scope that is cast': { schema: JSONB, sql: nearest("(meta ->> 'org')::uuid = $2"), scopes: 6 },
  arrays: {
    schema: chunks('tags text[] NOT NULL, readers int[] NOT NULL, lang text'),
    sql: nearest(
      "$2 = ANY (readers) AND tags @> ARRAY['a', 'b'] AND NOT tags && '{secret}' AND lang = ANY ($3)",
    ),
    query: { params: { 3: { value: ['en', 'fr'] } } },
    has: ["chunks WHERE 'secret' = ANY (tags)"],
    scopes: 6,
  },
  'a scope with a way around it': {
    schema: chunks('tenant text, shared bool NOT NULL DEFAULT true'),
    sql: nearest('(tenant IS NOT DISTINCT FROM $2 OR shared)'),
  },
  'JOIN ON': {
    schema: docs(),
    sql: nearest(`d.tenant = $2 AND ${LIVE}`, 'JOIN docs d ON d.doc_id = c.doc_id'),
    has: DOC_DECOYS,
    scopes: 6,
  },
  'USING, with no foreign key': {
    schema: docs(''),
    sql: nearest(`tenant = ANY ($2) AND ${LIVE}`, 'JOIN docs d USING (doc_id)'),
    has: [...DOC_DECOYS, 'chunks LEFT JOIN docs USING (doc_id) HAVING count(*) = count(state)'],
  },
  'a comma join': {
    schema: docs(),
    sql: nearest(`c.doc_id = d.doc_id AND tenant = $2 AND ${LIVE}`, ', docs d'),
    query: { params: { 2: { scope: 'docs.tenant' } } },
    has: [...DOC_DECOYS, "pg_stats WHERE tablename = 'docs'"],
  },
  EXISTS: {
    schema: docs(''),
    sql: nearest(`EXISTS (SELECT 1 FROM docs d WHERE d.doc_id = c.doc_id AND d.tenant IN ($2) AND ${LIVE})`),
    has: DOC_DECOYS,
    scopes: 6,
  },
  'IN a CTE': {
    schema: docs(),
    sql: `WITH mine AS (SELECT doc_id FROM docs d WHERE tenant = $2 AND ${LIVE}) ${nearest('doc_id IN (SELECT doc_id FROM mine)')}`,
    has: DOC_DECOYS,
  },
  'details joined on afterwards': {
    schema: `${docs()} CREATE TABLE notes (chunk bigint PRIMARY KEY REFERENCES chunks, text text);`,
    sql: `WITH hits AS (SELECT id, doc_id AS doc, embedding <=> $1 AS distance FROM chunks ORDER BY distance LIMIT 10)
      SELECT hits.id, again.body, n.text FROM hits JOIN docs d ON d.doc_id = hits.doc AND d.state = 'live'
      JOIN chunks again ON again.id = hits.id LEFT JOIN notes n ON n.chunk = hits.id WHERE d.removed IS NULL ORDER BY distance`,
    has: [...DOC_DECOYS, 'notes'],
  },
  'rows that must or must not have children': {
    schema: `${docs()} CREATE TABLE tags (doc_id int REFERENCES docs, tag text, PRIMARY KEY (doc_id, tag));
      CREATE TABLE hidden (chunk bigint); CREATE TABLE muted (doc_id int PRIMARY KEY); CREATE TABLE pins (chunk bigint PRIMARY KEY);`,
    sql: nearest(
      `EXISTS (SELECT FROM tags t WHERE t.doc_id = c.doc_id AND tag = 'a') AND EXISTS (SELECT FROM tags t WHERE t.doc_id = c.doc_id AND tag = 'b')
        AND NOT EXISTS (SELECT FROM hidden WHERE chunk = c.id) AND m.doc_id IS NULL`,
      'JOIN pins p ON p.chunk = c.id LEFT JOIN muted m ON m.doc_id = c.doc_id',
    ),
    has: ['hidden', 'muted', 'chunks WHERE id NOT IN (SELECT chunk FROM pins)'],
  },
  'a join through JSON': {
    schema: `CREATE TABLE docs (id uuid PRIMARY KEY, tenant text); ${JSONB}`,
    sql: nearest('d.tenant = $2', "JOIN docs d ON d.id = (c.meta ->> 'doc')::uuid"),
    scopes: 6,
  },
  'a scope within a scope': {
    schema: `CREATE TABLE projects (id int PRIMARY KEY, tenant int NOT NULL, UNIQUE (tenant, id));
      ${chunks('tenant int NOT NULL, project int NOT NULL, FOREIGN KEY (tenant, project) REFERENCES projects (tenant, id)')}`,
    sql: nearest('tenant = $2 AND project = $3'),
    has: ['projects GROUP BY tenant HAVING count(*) = 2'],
    scopes: 18,
  },
  'one scope on two tables': {
    schema: `${docs()} ALTER TABLE chunks ADD tenant uuid;`,
    sql: nearest('c.tenant = $2 AND d.tenant = $2', 'JOIN docs d USING (doc_id)'),
    scopes: 6,
  },
  'words in a text, which keeps its width': {
    schema: chunks(
      "body text NOT NULL, words tsvector GENERATED ALWAYS AS (to_tsvector('english', body)) STORED",
    ),
    sql: nearest("words @@ websearch_to_tsquery('english', 'red fox')"),
    has: ['chunks HAVING min(length(body)) > 300'],
  },
  'a filter that a whole scope meets or fails': {
    schema: `CREATE TABLE tenants (id int PRIMARY KEY, active bool NOT NULL); ${chunks('tenant int NOT NULL REFERENCES tenants')}`,
    sql: nearest('c.tenant = $2 AND t.active', 'JOIN tenants t ON t.id = c.tenant'),
    caveats: ['could not generate a test row that fails t.active'],
  },
  'a full-text channel beside the vector one': {
    schema: chunks(
      "tenant int, body text NOT NULL, words tsvector GENERATED ALWAYS AS (to_tsvector('english', body)) STORED",
    ),
    sql: `WITH near AS (SELECT id, rank() OVER (ORDER BY embedding <=> $1) FROM chunks WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10),
        worded AS (SELECT id, rank() OVER (ORDER BY id) FROM chunks WHERE tenant = $2 AND words @@ plainto_tsquery('cat') LIMIT 10)
      SELECT coalesce(near.id, worded.id) AS id FROM near FULL JOIN worded USING (id)
      ORDER BY coalesce(1.0 / (60 + near.rank), 0) + coalesce(1.0 / (60 + worded.rank), 0) DESC LIMIT 5`,
  },
};

test.each(Object.entries(CASES))('%s', (_, project) => expectSeeded(seed, project));

const TEAMS = `${READER} CREATE TABLE teams (id int PRIMARY KEY); CREATE TABLE users (id uuid PRIMARY KEY);
  CREATE TABLE members (team int REFERENCES teams, member uuid REFERENCES users, role text NOT NULL, PRIMARY KEY (team, member));
  CREATE TABLE docs (id int PRIMARY KEY, team int NOT NULL REFERENCES teams, owner uuid NOT NULL REFERENCES users, open bool NOT NULL);
  ${chunks('doc int NOT NULL REFERENCES docs, team int NOT NULL REFERENCES teams, level int NOT NULL')}
  CREATE FUNCTION me() RETURNS uuid LANGUAGE sql STABLE AS $$ SELECT current_setting('app.user')::uuid $$;
  GRANT SELECT ON ALL TABLES IN SCHEMA public TO seed_reader;`;
const policy = (table, condition, name = 'p') =>
  `ALTER TABLE ${table} ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY; CREATE POLICY ${name} ON ${table} USING (${condition});`;
const MINE = "SELECT team FROM members WHERE member = me() AND role <> 'guest'";
const GUESTS = ["members WHERE role = 'guest'"];

test.each([
  ['a membership subquery', policy('chunks', `team IN (${MINE})`), 'member', GUESTS],
  [
    'a helper that tests membership',
    `CREATE FUNCTION is_in(team int) RETURNS bool LANGUAGE plpgsql STABLE SECURITY DEFINER AS $$ BEGIN
      RETURN EXISTS (SELECT 1 FROM members m WHERE m.team = is_in.team AND m.member = me() AND m.role <> 'guest'); END $$;
    ${policy('chunks', 'is_in(team)')}`,
    'members.member',
    GUESTS,
  ],
  [
    'a helper that lists teams',
    `CREATE FUNCTION mine() RETURNS SETOF int LANGUAGE sql STABLE AS $$ ${MINE} $$; ${policy('chunks', 'team IN (SELECT * FROM mine())')}`,
    'member',
    GUESTS,
  ],
  [
    'a helper that cannot be read as SQL',
    `CREATE FUNCTION cleared(level int) RETURNS bool LANGUAGE plpgsql AS $$ BEGIN IF level = 77 THEN RETURN true; END IF; RETURN false; END $$;
    ${policy('chunks', 'cleared(level) AND doc IN (SELECT id FROM docs WHERE owner = me())')}`,
    'owner',
    ['chunks WHERE level <> 77'],
  ],
  [
    'the policies of the tables that it reads',
    policy('chunks', 'EXISTS (SELECT FROM docs d JOIN members m USING (team) WHERE d.id = doc)') +
      policy('docs', `team IN (${MINE})`) +
      policy('members', 'member = me()'),
    'member',
    GUESTS,
  ],
  [
    'a way in for administrators',
    `CREATE TABLE admins (name text PRIMARY KEY); GRANT SELECT ON admins TO seed_reader; ALTER TABLE chunks ADD owner uuid;
    ${policy('chunks', 'owner = me() OR EXISTS (SELECT FROM admins WHERE name = me()::text)')}`,
    'owner',
    ['admins HAVING count(*) = 0'],
  ],
  [
    "the user's own team",
    `ALTER TABLE users ADD team int; ${policy('chunks', 'team = (SELECT team FROM users WHERE id = me())')}`,
    'users.id',
    [],
  ],
  [
    'several ways in',
    policy('chunks', 'doc IN (SELECT id FROM docs)') +
      policy('docs', 'owner = me()') +
      policy('docs', `open OR team IN (${MINE})`, 'q'),
    'docs.owner',
    [],
  ],
])('a policy with %s', (_, policies, scope, has) =>
  expectSeeded(seed, {
    schema: TEAMS + policies,
    sql: nearest(),
    query: { role: 'seed_reader', settings: { 'app.user': { scope } } },
    has,
    scopes: 6,
  }),
);

test('a policy on a joined table, with a fixed setting', () =>
  expectSeeded(seed, {
    schema: TEAMS + policy('docs', 'owner = me()'),
    sql: nearest('true', 'JOIN docs d ON d.id = c.doc'),
    query: { role: 'seed_reader', settings: { 'app.user': '7d444840-9dc0-11d1-b245-5ffdce74fad2' } },
  }));

test('rows whose scope is NULL are not probed through a setting', () =>
  seed(
    {
      schema: `${READER} ${chunks('owner int')} GRANT SELECT ON chunks TO seed_reader; ALTER TABLE chunks ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON chunks USING (owner = current_setting('app.user')::int);`,
      sql: nearest(),
      query: { role: 'seed_reader', settings: { 'app.user': { scope: 'owner' } } },
      corpora: { own: { kind: 'sql', file: 'seed.sql' } },
      files: {
        'seed.sql':
          'INSERT INTO chunks (owner, embedding) SELECT nullif(g % 3, 0), ARRAY[g, 1, 2, 3, 4, 5, 6, 7] FROM generate_series(1, 90) AS g;',
      },
    },
    ({ scopes }) => expect(scopes).toEqual({ total: 3, probed: 2 }),
  ));
