// Every constraint stays in place, so Postgres accepting the rows is the proof that they meet it.
// @module-tag integration
import { expect, test } from 'vitest';
import { chunks, expectSeeded, nearest, TYPICAL, useSeeding } from '../support/seeding.js';

const seed = useSeeding();
const SCOPED = nearest('c.tenant = $2');

const CASES = {
  'types, enums and nested domains': {
    schema: `CREATE TYPE mood AS ENUM ('calm', 'wild');
      CREATE DOMAIN positive AS int CHECK (VALUE > 1000); CREATE DOMAIN narrow AS positive NOT NULL CHECK (VALUE < 1005);
      CREATE DOMAIN email AS varchar(40) CHECK (VALUE ~* '^[a-z0-9._]+@[a-z]+\\.[a-z]{2,}$'); CREATE DOMAIN feeling AS mood;
      CREATE DOMAIN slug AS text CHECK (VALUE ~ '^t_[a-z]{3,8}$');
      ${chunks(`tenant slug NOT NULL, a narrow, b email NOT NULL UNIQUE, c feeling NOT NULL, d mood[] NOT NULL CHECK (cardinality(d) > 0),
        e inet NOT NULL, f bytea NOT NULL, g tstzrange NOT NULL, h point NOT NULL, i numeric(3, 2) NOT NULL, j money NOT NULL,
        k halfvec(4) NOT NULL, l bit(3) NOT NULL, m char(1) NOT NULL, n xid8, o tsvector NOT NULL, p time NOT NULL`)}`,
    scopes: 6,
  },
  'common CHECKs': {
    schema:
      chunks(`tenant int NOT NULL CHECK (tenant >= 500), score real NOT NULL CHECK (score > 0 AND score < 1),
      kind text NOT NULL CHECK (kind IN ('a', 'b')), title text NOT NULL CHECK (length(title) BETWEEN 40 AND 50),
      body text NOT NULL DEFAULT '' CHECK (btrim(body) <> ''), sha text NOT NULL UNIQUE CHECK (sha ~ '^[0-9a-f]{64}$'),
      url text NOT NULL CHECK (url LIKE 'https://%'), lang varchar(5) NOT NULL CHECK (lang ~ '^[[:lower:]]{2}-[A-Z]{2}$'),
      meta jsonb NOT NULL CHECK (jsonb_typeof(meta) = 'object' AND meta ? 'origin' AND jsonb_typeof(meta -> 'page') = 'number'),
      spans jsonb NOT NULL CHECK (jsonb_typeof(spans) = 'array'), CHECK (vector_dims(embedding) = 8)`),
    scopes: 6,
  },
  'CHECKs across columns, the scope and the key': {
    schema:
      chunks(`tenant text NOT NULL CHECK (tenant IN ('free', 'paid', 'staff')), invoice int, starts date NOT NULL, ends date NOT NULL,
      first int NOT NULL, last int NOT NULL, body text NOT NULL, size int NOT NULL, path text NOT NULL, twin bigint NOT NULL,
      CHECK ((tenant = 'paid') = (invoice IS NOT NULL)), CHECK (starts < ends), CHECK (0 <= first AND first < last),
      CHECK (size = length(body)), CHECK (path LIKE tenant || '/%'), CHECK (twin <> id)`),
    scopes: 3,
  },
  'composite, partial and expression UNIQUEs': {
    schema: `${chunks(`tenant text NOT NULL, name text NOT NULL DEFAULT 'x', place smallint NOT NULL DEFAULT 0, meta jsonb NOT NULL,
        code varchar(4) NOT NULL UNIQUE, live bool NOT NULL DEFAULT true, ref int, UNIQUE (tenant, place), UNIQUE NULLS NOT DISTINCT (ref)`)}
      CREATE UNIQUE INDEX ON chunks (tenant, lower(name)); CREATE UNIQUE INDEX ON chunks ((meta ->> 'hash'));
      CREATE UNIQUE INDEX ON chunks (tenant) WHERE live;`,
    has: ["chunks WHERE meta ? 'hash'"],
  },
  'a chain and a diamond of foreign keys': {
    schema: `CREATE TABLE orgs (id uuid PRIMARY KEY DEFAULT gen_random_uuid(), slug text NOT NULL UNIQUE);
      CREATE TABLE users (id serial PRIMARY KEY, org uuid NOT NULL REFERENCES orgs, email text NOT NULL UNIQUE);
      CREATE TABLE docs (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, org uuid NOT NULL REFERENCES orgs,
        author int NOT NULL REFERENCES users, reviewer int NOT NULL REFERENCES users, CHECK (author <> reviewer));
      ${chunks('tenant uuid NOT NULL REFERENCES orgs, doc int NOT NULL REFERENCES docs, place int NOT NULL, UNIQUE (doc, place)')}`,
    has: [
      'docs HAVING count(*) BETWEEN 15 AND 25',
      "pg_constraint WHERE contype = 'f' AND convalidated HAVING count(*) = 6",
    ],
    scopes: 6,
  },
  'composite foreign keys that share the tenant': {
    schema: `CREATE TABLE tenants (id text PRIMARY KEY);
      CREATE TABLE spaces (tenant text REFERENCES tenants, id int, PRIMARY KEY (tenant, id));
      CREATE TABLE docs (tenant text, space int NOT NULL, id uuid UNIQUE, PRIMARY KEY (tenant, id), FOREIGN KEY (tenant, space) REFERENCES spaces);
      ${chunks(`tenant text NOT NULL REFERENCES tenants, doc uuid NOT NULL, moved_from uuid,
        FOREIGN KEY (tenant, doc) REFERENCES docs, FOREIGN KEY (tenant, moved_from) REFERENCES docs`)}`,
    has: ['tenants HAVING count(*) = 2'],
    scopes: 6,
  },
  'self-references and cycles': {
    schema: `CREATE TABLE docs (id int PRIMARY KEY, version int NOT NULL, cover bigint);
      CREATE TABLE versions (id int PRIMARY KEY, doc int NOT NULL REFERENCES docs);
      ${chunks(`tenant int NOT NULL, doc int NOT NULL REFERENCES docs, root bigint NOT NULL REFERENCES chunks,
        parent bigint REFERENCES chunks CHECK (parent <> id), replaced_by bigint REFERENCES chunks`)}
      ALTER TABLE docs ADD FOREIGN KEY (version) REFERENCES versions DEFERRABLE, ADD FOREIGN KEY (cover) REFERENCES chunks;`,
    sql: nearest('tenant = $2 AND replaced_by IS NULL'),
    has: ['chunks WHERE replaced_by IS NOT NULL'],
  },
  'one parent of two': {
    schema: `CREATE TABLE pages (id int PRIMARY KEY); CREATE TABLE files (id int PRIMARY KEY);
      ${chunks('tenant int NOT NULL, page int REFERENCES pages, file int REFERENCES files, CHECK (num_nonnulls(page, file) = 1)')}`,
  },
  'parents that migrations filled': {
    schema: `CREATE TABLE states (id serial PRIMARY KEY, name text NOT NULL UNIQUE); INSERT INTO states (name) VALUES ('draft'), ('live');
      CREATE TABLE langs (code char(2) PRIMARY KEY); INSERT INTO langs VALUES ('en'), ('fr');
      CREATE TABLE tenants (id serial PRIMARY KEY, name text NOT NULL UNIQUE); INSERT INTO tenants (name) VALUES ('default');
      ${chunks('tenant int NOT NULL REFERENCES tenants, state int NOT NULL REFERENCES states, lang char(2) NOT NULL REFERENCES langs')}
      INSERT INTO chunks (tenant, state, lang) VALUES (1, 1, 'en');`,
    sql: nearest("tenant = $2 AND s.name = 'live'", 'JOIN states s ON s.id = c.state'),
    has: [
      'states HAVING count(*) = 2',
      'langs HAVING count(*) = 2',
      'chunks WHERE state = 1 HAVING count(*) > 9',
    ],
  },
  'one embedding for each document and model': {
    schema: `CREATE TABLE docs (id int PRIMARY KEY);
      ${chunks('doc int NOT NULL REFERENCES docs, model text NOT NULL, UNIQUE (doc, model)')}`,
    sql: nearest("model = 'small'"),
  },
  'generated scope and filter columns': {
    schema:
      chunks(`meta jsonb NOT NULL, tenant text GENERATED ALWAYS AS (meta ->> 'tenant') STORED, words int NOT NULL,
      long bool GENERATED ALWAYS AS (words > 300) STORED`),
    sql: nearest('tenant = $2 AND NOT long'),
    has: ['chunks WHERE long'],
    scopes: 6,
  },
  'a generated vector column': {
    schema: `CREATE TABLE chunks (id int PRIMARY KEY, tenant int, whole vector(16) NOT NULL,
      embedding halfvec(8) GENERATED ALWAYS AS (subvector(whole, 1, 8)) STORED);`,
  },
  'a width that only an index gives': {
    schema: `${chunks('tenant int').replace('(8)', '')} CREATE INDEX ON chunks USING hnsw ((embedding::vector(12)) vector_cosine_ops);`,
    has: ['chunks WHERE vector_dims(embedding) = 12'],
  },
  'triggers and defaults that expect an application': {
    schema: `${chunks("tenant text NOT NULL, author text NOT NULL DEFAULT current_setting('app.user')")}
      CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN NEW.tenant = current_setting('app.tenant'); RETURN NEW; END $$;
      CREATE TRIGGER stamp BEFORE INSERT ON chunks FOR EACH ROW EXECUTE FUNCTION stamp();`,
    has: ["pg_trigger WHERE tgname = 'stamp' AND tgenabled = 'O'"],
    caveats: ['The triggers of chunks were turned off while the test rows were loaded: stamp'],
  },
};

test.each(Object.entries(CASES))('%s', (_, project) => expectSeeded(seed, { sql: SCOPED, ...project }));

test.each([
  ['text', 'LIST (tenant)', ["IN ('eu', 'uk')", "IN ('us')", "IN ('jp')"], 4],
  ['int', 'RANGE (tenant)', ['FROM (100) TO (200)', 'FROM (200) TO (300)', 'FROM (900) TO (MAXVALUE)'], 6],
  ['uuid', 'HASH (tenant)', ['WITH (MODULUS 2, REMAINDER 0)', 'WITH (MODULUS 2, REMAINDER 1)'], 6],
  [
    'int',
    'RANGE (made)',
    ["FROM ('2021-01-01') TO ('2021-02-01')", "FROM ('2021-02-01') TO ('2021-03-01')"],
    6,
  ],
])('%s scopes fill every partition by %s', (type, by, bounds, scopes) => {
  const schema = `CREATE TABLE chunks (id bigserial, tenant ${type}, made timestamptz DEFAULT now(), embedding vector(8),
      PRIMARY KEY (id, tenant, made)) PARTITION BY ${by};
    ${bounds.map((bound, index) => `CREATE TABLE part${index} PARTITION OF chunks FOR VALUES ${bound};`).join('')}`;
  return seed({ schema, sql: SCOPED, corpora: TYPICAL }, async (workload, ask) => {
    expect(await ask('SELECT count(DISTINCT tableoid)::int FROM chunks')).toBe(bounds.length);
    expect(workload.scopes.total).toBe(scopes);
  });
});
