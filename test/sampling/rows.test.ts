// @module-tag integration
import { describe, expect, test } from 'vitest';
import { pgBin } from '../support/engines.js';
import { containing, failureOf } from '../support/project.js';
import { chunks, nearest, READER, useSeeding } from '../support/seeding.js';
import { sampleOf, useLive, VECTOR } from './live.js';

describe.skipIf(!pgBin)('the rows of a sample', () => {
  const [live, seed] = [useLive(), useSeeding()];
  const byTenant = nearest('tenant = $2');
  const everything = (table) => `SELECT string_agg(t::text, '') FROM ${table} t`;

  test('scopes keep their shares, also where each lies in blocks of its own', async () => {
    const schema = chunks('tenant int NOT NULL');
    await live(`${schema} INSERT INTO chunks (embedding, tenant)
      SELECT ${VECTOR}, CASE WHEN g <= 14000 THEN 1 WHEN g <= 18000 THEN 2 ELSE 3 + g / 50 END FROM generate_series(1, 20000) g`);
    await seed({ schema, sql: byTenant, corpora: sampleOf({ rows: 2000 }) }, async (workload, ask) => {
      expect(workload.rows).toBe(2000);
      expect(Number(await ask('SELECT avg((tenant = 1)::int) FROM chunks'))).toBeCloseTo(0.7, 1);
      expect(Number(await ask('SELECT avg((tenant = 2)::int) FROM chunks'))).toBeCloseTo(0.2, 1);
      expect(workload.scopes.total).toBeGreaterThan(38);
      expect(workload.scale).toMatchObject({ evidence: 'sample', judgedRows: 20_000, growth: 10 });
    });
  });

  test('scopes that are too small to be drawn by chance are kept', async () => {
    const schema = chunks('tenant int NOT NULL');
    await live(`${schema} INSERT INTO chunks (embedding, tenant)
      SELECT ${VECTOR}, CASE WHEN g <= 3 THEN g WHEN g <= 33 THEN 4 ELSE 0 END FROM generate_series(1, 20000) g`);
    await seed({ schema, sql: byTenant, corpora: sampleOf({ rows: 1000 }) }, async (_, ask) => {
      const sizes =
        'SELECT array_agg(rows ORDER BY tenant) FROM (SELECT tenant, count(*)::int AS rows FROM chunks GROUP BY 1) AS sizes';
      expect(await ask(sizes)).toEqual([987, 1, 1, 1, 10]);
    });
  });

  describe('a table with text', () => {
    const schema = `${chunks(`tenant text NOT NULL, title varchar(40) CHECK (title <> ''), body text NOT NULL, report text,
      meta jsonb, tags text[], blob bytea, seen timestamptz, url text CHECK (url ~ '^https://'), scores float4[],
      list jsonb CHECK (jsonb_array_length(list) < 9), search tsvector GENERATED ALWAYS AS (to_tsvector('simple', title)) STORED`)}
      CREATE INDEX ON chunks USING gin (to_tsvector('simple', body));`;
    const rows = `INSERT INTO chunks (embedding, tenant, title, body, report, meta, tags, blob, seen, url, scores, list)
      SELECT CASE WHEN g % 50 > 0 THEN ${VECTOR} END, 'o''brien \\ ' || g % 3, CASE WHEN g % 4 > 0 THEN 'secret ' || g END, repeat('secret é', g % 20),
        CASE WHEN g % 2 = 0 THEN (SELECT string_agg('secret words again and again ' || md5(g || ':' || w), ' ') FROM generate_series(1, 200) w) END,
        jsonb_build_object('secret', md5(g::text)), ARRAY['secret', 'other'], 'secret', CASE WHEN g % 10 = 0 THEN now() END,
        'https://secret/' || g, '{1,2,3,4}', '["secret"]'
      FROM generate_series(1, 300) g`;
    const sql =
      'SELECT id, body, upper(title) AS heading FROM chunks WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10';

    test('vectors and filters are copied, and the rest is filler of the same size', async () => {
      const there = await live(schema + rows);
      await seed({ schema, sql, corpora: sampleOf() }, async (workload, ask) => {
        expect(await ask(everything('chunks'))).not.toMatch(/secret|736563726574/);
        for (const same of [
          `md5(string_agg(concat(id, tenant, embedding), '' ORDER BY id))`,
          'ARRAY[count(title), count(report), count(seen), count(embedding)]',
          'ARRAY[sum(octet_length(body)), sum(octet_length(title)), sum(octet_length(report)), sum(length(blob))]',
        ]) {
          expect(await ask(`SELECT ${same} FROM chunks`)).toEqual(
            await there.ask(`SELECT ${same} FROM chunks`),
          );
        }
        for (const column of ['report', 'meta', 'tags', 'scores']) {
          const size = `SELECT sum(pg_column_size(${column})) FROM chunks`;
          expect((await ask(size)) / (await there.ask(size)), column).toBeCloseTo(1, 1);
        }
        expect(workload.caveats).toEqual([containing('NULL vectors')]);
      });
    });

    test('copy names further columns', async () => {
      await live(schema + rows);
      await seed({ schema, sql, corpora: sampleOf({ copy: ['title', 'chunks.meta'] }) }, async (_, ask) => {
        expect(
          await ask(`SELECT title || (meta ? 'secret') || (body ~ 'secret') FROM chunks WHERE id = 1`),
        ).toBe('secret 1truefalse');
      });
    });
  });

  describe('joined tables', () => {
    const schema = `${READER}
      CREATE TABLE authors (id int PRIMARY KEY, email text NOT NULL UNIQUE);
      CREATE TABLE docs (id int PRIMARY KEY, author int NOT NULL REFERENCES authors, tenant int NOT NULL, published bool NOT NULL, title text NOT NULL);
      ${chunks('doc int NOT NULL REFERENCES docs, previous bigint REFERENCES chunks')}
      CREATE TABLE blocks (doc int REFERENCES docs, reason text);
      CREATE VIEW blocked AS SELECT doc AS id, count(*) FROM blocks GROUP BY 1;
      CREATE TABLE members (tenant int, person int, PRIMARY KEY (tenant, person));
      CREATE FUNCTION may_see(wanted int) RETURNS bool LANGUAGE plpgsql STABLE AS $$ BEGIN
        PERFORM FROM members m JOIN docs d USING (tenant) WHERE d.id = wanted AND m.person = 1; RETURN FOUND; END $$;
      GRANT SELECT ON ALL TABLES IN SCHEMA public TO seed_reader;`;
    const rows = `INSERT INTO authors SELECT g, 'secret' || g FROM generate_series(1, 5) g;
      INSERT INTO docs SELECT g, 1 + g % 5, g % 3, g % 5 > 0, 'secret' FROM generate_series(1, 1000) g;
      INSERT INTO chunks SELECT g, ${VECTOR}, 1 + g % 1000, nullif(g - 1, 0) FROM generate_series(1, 2000) g;
      INSERT INTO blocks SELECT g, 'secret' FROM generate_series(1, 1000, 2) g;
      INSERT INTO members VALUES (0, 1), (1, 1), (1, 2), (2, 2)`;
    const eligible = (workload) => workload.slices[0].probes[0].truth.eligible.size;
    const countOf = async (ask, where) => Number(await ask(`SELECT count(*) FROM chunks WHERE ${where}`));

    test("a parent's filters are its real ones, and a table that nothing reads needs no grant", async () => {
      await live(schema + rows, 'REVOKE SELECT ON authors, blocks FROM sampler');
      const sql = nearest('d.tenant = $2 AND d.published', 'JOIN docs d ON d.id = c.doc');
      await seed({ schema, sql, corpora: sampleOf({ rows: 400 }) }, async (workload, ask) => {
        expect(await ask('SELECT bool_and(tenant = id % 3 AND published = (id % 5 > 0)) FROM docs')).toBe(
          true,
        );
        expect(await ask('SELECT count(*) FROM docs')).toBe(
          await ask('SELECT count(DISTINCT doc) FROM chunks'),
        );
        expect((await ask(everything('docs'))) + (await ask(everything('authors')))).not.toContain('secret');
        expect(
          await ask(
            `SELECT array_agg(conname::text ORDER BY conname) FROM pg_constraint WHERE contype = 'f' AND convalidated`,
          ),
        ).toEqual(['blocks_doc_fkey', 'chunks_doc_fkey', 'docs_author_fkey']);
        expect(workload.scopes.total).toBe(3);
      });
    });

    test('the tables behind a view are sampled', async () => {
      await live(schema + rows);
      const sql = nearest('NOT EXISTS (SELECT FROM blocked b WHERE b.id = c.doc)');
      await seed({ schema, sql, corpora: sampleOf({ rows: 400 }) }, async (workload, ask) => {
        expect(eligible(workload)).toBe(await countOf(ask, 'doc % 2 = 0'));
        expect(await ask(everything('blocks'))).not.toContain('secret');
      });
    });

    test('a materialized view is refused', async () => {
      const stored = `${schema} CREATE MATERIALIZED VIEW shown AS SELECT id FROM docs;`;
      await live(stored + rows);
      const sql = nearest('c.doc NOT IN (SELECT id FROM shown)');
      const { message } = await failureOf(seed({ schema: stored, sql, corpora: sampleOf() }));
      expect(message).toContain('shown is a materialized view');
    });

    test("the tables that a policy's function reads are sampled", async () => {
      await live(schema + rows);
      const secured = `${schema} ALTER TABLE chunks ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON chunks USING (may_see(doc));`;
      const project = { schema: secured, sql: nearest(), query: { role: 'seed_reader' } };
      await seed({ ...project, corpora: sampleOf({ rows: 200 }) }, async (workload, ask) => {
        expect(eligible(workload)).toBe(await countOf(ask, 'doc % 3 < 2'));
      });
    });
  });

  test('filler meets the CHECKs that tie it to copied columns', async () => {
    const schema =
      chunks(`tenant int, first int NOT NULL UNIQUE, last int NOT NULL CHECK (last > first), gone bool NOT NULL,
      why text CHECK (gone = (why IS NOT NULL)), body text NOT NULL, hash text NOT NULL CHECK (hash = md5(body))`);
    await live(`${schema} INSERT INTO chunks SELECT g, ${VECTOR}, g % 2, g * 100, g * 100 + 7, g % 5 = 0,
      CASE WHEN g % 5 = 0 THEN 'secret' END, 'secret', md5('secret') FROM generate_series(1, 100) g`);
    await seed({ schema, sql: nearest('tenant = $2 AND NOT gone'), corpora: sampleOf() }, async (_, ask) => {
      expect(await ask('SELECT ARRAY[count(why), sum(length(body)), max(first)] FROM chunks')).toEqual([
        '20',
        '600',
        '10000',
      ]);
      expect(await ask(everything('chunks'))).not.toContain('secret');
    });
  });

  test('a partitioned table with odd names and rows from a migration', async () => {
    const schema = `CREATE TABLE "My ""chunks" ("Id" int, "a;b" int, embedding halfvec(8), PRIMARY KEY ("Id", "a;b")) PARTITION BY LIST ("a;b");
      CREATE TABLE one PARTITION OF "My ""chunks" FOR VALUES IN (0); CREATE TABLE rest PARTITION OF "My ""chunks" DEFAULT;
      INSERT INTO "My ""chunks" VALUES (0, 0, NULL);`;
    await live(
      `${schema} INSERT INTO "My ""chunks" SELECT g, g % 4, ${VECTOR} FROM generate_series(1, 399) g`,
    );
    const sql = 'SELECT "Id" FROM "My ""chunks" WHERE "a;b" = $2 ORDER BY embedding <=> $1 LIMIT 10';
    await seed({ schema, sql, corpora: sampleOf() }, async (workload, ask) => {
      expect([workload.rows, await ask('SELECT count(*) FROM one')]).toEqual([400, '100']);
    });
  });

  test('a column that is not there yet, or not granted, is made up unless a filter reads it', async () => {
    await live(
      `${chunks('tenant int, ssn text NOT NULL')} INSERT INTO chunks SELECT g, ${VECTOR}, g % 2, 'secret' FROM generate_series(1, 100) g`,
      'REVOKE SELECT ON chunks FROM sampler; GRANT SELECT (id, embedding, tenant) ON chunks TO sampler',
    );
    const schema = chunks('tenant int, ssn text NOT NULL, added int NOT NULL');
    await seed({ schema, sql: byTenant, corpora: sampleOf() }, ({ caveats }) => {
      expect(caveats).toEqual([
        containing('sampler may not read chunks.ssn'),
        containing('lacks chunks.added'),
      ]);
    });
  });
});
