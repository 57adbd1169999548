// @module-tag integration
import { expect, test } from 'vitest';
import { initOn } from './support.js';

test("scikit-learn's NearestNeighbors is not a search", async () => {
  const { report } = await initOn({
    'a.py': 'import pgvector\nselect(Note).order_by(Note.embedding.l2_distance(q))',
    'b.py': 'from sklearn.neighbors import NearestNeighbors\nknn = NearestNeighbors(n_neighbors=1)',
  });
  expect(report.findings.map(({ file }) => file)).toEqual(['a.py']);
});

test.each([
  ['sqlite', []],
  ['mysql', []],
  ['postgresql', ['schema-not-applied']],
])("Prisma's migrations are tried only if they are for Postgres: %s", async (provider, rules) => {
  const { report } = await initOn({
    'prisma/migrations/migration_lock.toml': `provider = "${provider}"`,
    'prisma/migrations/1_init/migration.sql':
      'CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT, embedding vector(3));',
  });
  expect(report.findings.map(({ rule }) => rule)).toEqual(rules);
});
