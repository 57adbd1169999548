// @module-tag integration
import { describe, expect, it } from 'vitest';
import { server } from '../support/engines.js';
import {
  migratedProject,
  nodePgMigrate,
  PER_SCOPE,
  psql,
  squawk,
  succeeded,
  SWAP,
  useEvaluated,
  withProduction,
} from '../support/production.js';
import { insertRows } from '../support/project.js';

const SCHEMA = `CREATE EXTENSION vector;
CREATE SCHEMA "Old Parts";
CREATE TABLE notes (id bigserial, tenant text NOT NULL, content text NOT NULL, embedding vector(32), PRIMARY KEY (id)) PARTITION BY RANGE (id);
CREATE TABLE notes_low PARTITION OF notes FOR VALUES FROM (MINVALUE) TO (100000) PARTITION BY RANGE (id);
CREATE TABLE notes_first PARTITION OF notes_low FOR VALUES FROM (MINVALUE) TO (200);
CREATE TABLE "Old Parts"."Second One" PARTITION OF notes_low FOR VALUES FROM (200) TO (100000);
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops) WHERE embedding IS NOT NULL;
`;
const SEEDED = SCHEMA + insertRows(250, `'real-' || g % 2`);
const ANOTHER = 'CREATE TABLE notes_high PARTITION OF notes FOR VALUES FROM (100000) TO (MAXVALUE)';
const LOOSE_OR_INVALID = `SELECT relname FROM pg_index JOIN pg_class ON oid = indexrelid
  WHERE NOT indisvalid OR NOT relispartition AND indrelid IN (SELECT relid FROM pg_partition_tree('notes') WHERE level > 0)`;

describe.skipIf(!server)('on a partitioned table', () => {
  const project = useEvaluated(
    migratedProject({ schema: SCHEMA, candidates: { swap: SWAP, scoped: PER_SCOPE } }),
  );

  it.each([
    ['swap', 1],
    ['scoped', 3],
  ])('%s builds each partition concurrently, those that the schema lacks too', async (candidate, count) => {
    const { out } = await project.generate({ candidate });
    await withProduction(`${SEEDED} ${ANOTHER}`, async ({ url, column, indexes }) => {
      const { status, output } = await nodePgMigrate(url, out, 'up');
      succeeded({ status, output });
      expect(output).toMatch(/CREATE INDEX CONCURRENTLY IF NOT EXISTS \w+ ON notes_high /);
      expect(output).not.toMatch(/^CREATE INDEX IF NOT EXISTS \w+ ON (?!ONLY)/m);
      expect(await indexes()).toHaveLength(count);
      expect(await column(LOOSE_OR_INVALID)).toEqual([]);

      succeeded(await nodePgMigrate(url, out, 'down'));
      expect(await indexes()).toEqual(['notes_hnsw']);
      expect(await column(LOOSE_OR_INVALID)).toEqual([]);
    });
  });

  it('a rerun passes over a partition that has got its index from the parent', async () => {
    const { files } = await project.generate({ candidate: 'swap', as: 'psql' });
    expect(await squawk(files)).toEqual([]);
    const begun =
      'CREATE INDEX notes_wide ON ONLY notes USING hnsw (embedding vector_cosine_ops) WITH (m = 24) WHERE embedding IS NOT NULL';
    await withProduction(`${SEEDED} ${begun}; ${ANOTHER}`, async ({ url, column, indexes }) => {
      succeeded(await psql(url, files[0]));
      expect(await indexes()).toEqual(['notes_wide']);
      expect(await column(LOOSE_OR_INVALID)).toEqual([]);
    });
  });

  it('plain SQL names the partitions of the schema, and stops where there are others', async () => {
    const { files } = await project.generate({ candidate: 'swap', as: 'sql' });
    expect(await squawk(files)).toEqual([]);
    await withProduction(SEEDED, async ({ url, client, column, indexes }) => {
      for (const file of [files[0], files[0], files[1], files[1]]) {
        succeeded(await psql(url, file));
        expect(await indexes()).toEqual([file === files[0] ? 'notes_wide' : 'notes_hnsw']);
        expect(await column(LOOSE_OR_INVALID)).toEqual([]);
      }
      await client.query(
        'DROP INDEX notes_hnsw; CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops) WHERE embedding IS NOT NULL',
      );
      expect((await psql(url, files[1])).output).toContain("its partitions' indexes have other names");
      await client.query(ANOTHER);
      expect((await psql(url, files[0])).output).toContain('has other partitions than the 3');
    });
  });

  it('a series of files has one for each partition', async () => {
    const { files, outcome } = await project.generate({ candidate: 'swap', as: 'golang-migrate' });
    expect(outcome).toBe('written');
    expect(files.filter((file) => file.endsWith('build.up.sql'))).toHaveLength(2);
    expect(await squawk(files)).toEqual([]);
  });
});
