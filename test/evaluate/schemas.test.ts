import { expect, test } from 'vitest';
import { onEachEngine } from '../support/engines.js';
import { candidateOf, findingsOf, insertRows, RECALL, run, schemaSql, sliceOf } from '../support/project.js';

const MIGRATIONS = { schema: { migrations: 'migrations' } };
const OWN = { own: { kind: 'sql', file: 'seed.sql' } };
const TABLE = schemaSql().replace(/CREATE INDEX.*/, '');

onEachEngine('schemas', (engine) => {
  test('SQL, JS and TS migrations apply in order, with the settings that they store', async () => {
    const report = await run(engine, {
      config: MIGRATIONS,
      query: { settings: { enable_sort: 'off' } },
      files: {
        'migrations/README.md': 'Not a migration.',
        'migrations/2_table.sql': `\uFEFF-- Up Migration\r\n${TABLE.replace('tenant', 'owner')}\r\n-- Down Migration\r\nDROP TABLE notes;`,
        'migrations/9_rename.js':
          "exports.up = (pgm, done) => { pgm.renameColumn('notes', 'owner', 'tenant'); done(); };",
        'migrations/10_index.ts': `import type { MigrationBuilder } from 'node-pg-migrate';
          export async function up(pgm: MigrationBuilder): Promise<void> {
            const [{ name }] = await pgm.db.select('SELECT $1::text AS name', ['from_ts']);
            pgm.noTransaction();
            pgm.sql(\`CREATE INDEX CONCURRENTLY \${name} ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant IS NOT NULL\`);
          }`,
        'migrations/11_setting.sql': 'ALTER DATABASE production SET hnsw.ef_search = 23;',
      },
    });
    expect(sliceOf(report, 'baseline', 'healthy scope').plans).toMatchObject([
      { vectorIndexes: ['from_ts'], rows: 23 },
    ]);
    expect(Object.keys(report.provenance.inputs)).toContain('migrations/10_index.ts');
  });

  test('an IVFFlat index is built without rows only if it came with its table', async () => {
    const index = 'CREATE INDEX ON notes USING ivfflat (embedding vector_cosine_ops) WITH (lists = 20);';
    const seed = `INSERT INTO notes (tenant, content, embedding)
      SELECT 'a', '', (SELECT array_agg(1 + (d = g % 20)::int * 0.01 + random() / 1000) FROM generate_series(0, 31) AS d)::vector
      FROM generate_series(1, 1000) AS g`;
    const scanned = async (migrations) => {
      const files = { ...migrations, 'seed.sql': seed, 'recall.sql': RECALL.replace('50', '1000') };
      const report = await run(engine, {
        config: { ...MIGRATIONS, corpora: OWN },
        query: { settings: { enable_sort: 'off' } },
        files,
      });
      return candidateOf(report, 'baseline').slices[0].builds[0].chosen.scannedRows;
    };
    // Lists chosen blindly put these near-identical rows in one or two; lists chosen from them spread them out.
    expect(await scanned({ 'migrations/1_both.sql': TABLE + index })).toBeGreaterThan(300);
    expect(await scanned({ 'migrations/1_table.sql': TABLE, 'migrations/2_index.sql': index })).toBeLessThan(
      300,
    );
  });

  test('generated rows fit the types, CHECKs and filters of an unrelated table', async () => {
    const report = await run(engine, {
      config: {
        corpora: {
          worst: { kind: 'adversarial', inScope: 100, decoys: 500 },
          typical: { kind: 'realistic', rows: 600, scopes: 4 },
        },
      },
      query: {
        params: { 3: { value: ['en', 'fr'] }, 4: { value: 5 } },
        settings: { search_path: 'app, ext', enable_sort: 'off' },
        fallback: 'exact',
      },
      files: {
        'schema.sql': `CREATE SCHEMA ext; CREATE EXTENSION vector SCHEMA ext; CREATE SCHEMA app;
          CREATE TYPE app.state AS ENUM ('draft', 'live');
          CREATE TABLE app.shops (id uuid PRIMARY KEY);
          CREATE TABLE app."Listing" (
            "shopId" uuid NOT NULL REFERENCES app.shops, sku varchar(12), state app.state NOT NULL, lang char(2) NOT NULL,
            price numeric(6, 2) NOT NULL CHECK (price > 10), sale numeric(6, 2) NOT NULL, tags text[] NOT NULL,
            hidden boolean NOT NULL, ends_at timestamptz, double numeric GENERATED ALWAYS AS (2 * price) STORED,
            look ext.vector(24) NOT NULL, PRIMARY KEY ("shopId", sku), CHECK (sale < price)
          ) PARTITION BY HASH ("shopId");
          CREATE TABLE app.even PARTITION OF app."Listing" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
          CREATE TABLE app.odd PARTITION OF app."Listing" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
          CREATE INDEX looks ON app."Listing" USING hnsw (look ext.vector_cosine_ops);`,
        'recall.sql': `SELECT l.* FROM "Listing" l
          WHERE "shopId" = $2 AND state = 'live' AND lang = ANY ($3) AND NOT hidden AND (ends_at IS NULL OR ends_at > now())
            AND 1 - (look <=> $1) > 0.6
          ORDER BY look <=> $1 LIMIT $4`,
      },
    });
    expect(report.corpora).toMatchObject([
      { name: 'worst', rows: 600, dimensions: 24, scopes: 2 },
      { name: 'typical', rows: 600, scopes: 4 },
    ]);
    expect(sliceOf(report, 'baseline', 'crowded scope').builds[0].chosen).toMatchObject({
      firstPassRows: 0,
      trueRows: 5,
      rows: 5,
      recall: 1,
      leaks: 0,
    });
    expect(candidateOf(report, 'baseline')).toMatchObject({
      fill: 1,
      indexes: [{ index: 'looks', planner: 'always' }],
    });
  });

  test('a CSV corpus is loaded whole, and rows without a distance are not owed', async () => {
    const rows = Array.from({ length: 12 }, (_, index) => `a;[${1 + index},1]`);
    const report = await run(engine, {
      config: { corpora: { export: { kind: 'file', path: 'rows.csv' } } },
      query: { settings: { enable_sort: 'off' } },
      files: {
        'schema.sql': schemaSql(2),
        'rows.csv': ['Tenant;Embedding', ...rows, 'a;', 'a;[0,0]'].join('\r\n'),
      },
    });
    expect(report.corpora).toMatchObject([{ rows: 14, dimensions: 2 }]);
    expect(candidateOf(report, 'baseline').slices[0].builds[0].chosen).toMatchObject({
      rows: 12,
      trueRows: 12,
      fill: 1,
    });
  });

  test('each statement is judged by itself, and what was assumed is said', async () => {
    const report = await run(engine, {
      config: { queries: { scoped: { sql: 'recall.sql' }, joined: { sql: 'joined.sql' } }, corpora: OWN },
      files: {
        'schema.sql': `${schemaSql()} CREATE TABLE pins (note_id bigint PRIMARY KEY);`,
        'seed.sql': `${insertRows(300, 'g % 3')} INSERT INTO pins SELECT id FROM notes WHERE id <= 7;`,
        'joined.sql':
          'SELECT p.note_id FROM pins p JOIN notes n ON n.id = p.note_id ORDER BY n.embedding <-> $1 LIMIT $2',
      },
    });
    const joined = candidateOf(report, 'baseline').slices.filter(({ query }) => query === 'joined');
    expect(joined.map(({ builds }) => builds[0].chosen)).toMatchObject([
      { rows: 7, trueRows: 7, recall: 1 },
      { rows: 7, trueRows: 7, recall: 1 },
    ]);
    expect(findingsOf(report, 'baseline').filter(({ query }) => query === 'joined')).toMatchObject([
      { rule: 'operator-class-mismatch', fix: { migration: expect.stringMatching(/vector_l2_ops\);$/) } },
    ]);
    expect(report.caveats).toEqual([
      expect.stringContaining('gives no value for $2 of joined, so 10 was used'),
      expect.stringContaining('joined cannot use notes_hnsw'),
    ]);
  });
});
