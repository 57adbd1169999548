// @module-tag integration
import { expect, it } from 'vitest';
import { checkChange, findingFor, migration, NEXT, project, summaryOf } from '../support/git.js';
import { FIRST } from '../support/production.js';
import { containing } from '../support/project.js';

const partition = (name) => `CREATE TABLE notes_${name} PARTITION OF notes FOR VALUES IN ('${name}');`;
const index = (name) =>
  `CREATE INDEX ${name}_hnsw ON notes_${name} USING hnsw (embedding vector_cosine_ops);`;
const partitioned = (...names) =>
  project({
    query: { settings: {} },
    schema: `CREATE EXTENSION vector;
      CREATE TABLE notes (id bigint, tenant text, content text, embedding vector(32), PRIMARY KEY (tenant, id)) PARTITION BY LIST (tenant);
      ${names.map((name) => partition(name) + index(name)).join('\n')}`,
  });

it("check is red when a migration drops a partition's index", async () => {
  const report = await checkChange(partitioned('a', 'b'), migration('DROP INDEX b_hnsw;'));
  expect(summaryOf(report)).toContain(`index-dropped ${NEXT}:2`);
  expect(findingFor(report, 'index-dropped').message).toContain('leaves notes_b without');
});

it("check is red when a partition's index is deleted from its file", async () => {
  const report = await checkChange(partitioned('a', 'b'), {
    [FIRST]: (text) => text.replace(index('b'), ''),
  });
  expect(findingFor(report, 'index-dropped')).toMatchObject({
    severity: 'error',
    message: containing('can no longer use b_hnsw.'),
  });
});

it('check misses no index when a partition is retired', async () => {
  const report = await checkChange(partitioned('a', 'b', 'c'), migration('DROP TABLE notes_c;'));
  expect(findingFor(report, 'index-dropped')).toBeUndefined();
});
