// Postgres prints a keyword such as owner bare, and advisor in quotes. Both must be known for the same column.
// @module-tag integration
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { findIndexableFilters } from '../../src/commands/suggest/filters.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { loadProject } from '../../src/project/project.js';
import { inFolder, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

describe.each(['tenant', 'tenantId', 'owner', 'user'])('a column named %s', (column) => {
  const renamed = (sql) => sql.replaceAll('tenant', `"${column}"`);
  const groundworkOf = (more, sql) => {
    const files = { 'schema.sql': renamed(schemaSql() + more), 'recall.sql': renamed(sql) };
    return inFolder(projectFiles({ files }), async (root) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      return withSandbox(anyEngine, ({ empty }) =>
        empty.withCopy((database) => prepareProject(database, project, 1)),
      );
    });
  };

  it('is offered an index only if it has none', async () => {
    const { queries, schema } = await groundworkOf('CREATE INDEX ON notes (tenant);', RECALL);
    expect(findIndexableFilters(queries[0], []).lookups).toHaveLength(1);
    expect(findIndexableFilters(queries[0], schema.catalog.indexes).lookups).toEqual([]);
  });

  it('pins a LATERAL search to one row, if it is unique', async () => {
    const { queries } = await groundworkOf(
      'CREATE TABLE accounts (tenant text PRIMARY KEY);',
      `SELECT hit.id FROM accounts a,
        LATERAL (SELECT id FROM notes WHERE tenant = a.tenant ORDER BY embedding <=> $1 LIMIT 5) AS hit
      WHERE a.tenant = $2`,
    );
    expect(queries).toMatchObject([{ limit: 5 }]);
  });
});
