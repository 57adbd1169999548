// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { readOwnIndexCoverage } from '../../src/measure/growth/size-sweep.js';
import { Runner } from '../../src/measure/runner/runner.js';
import { loadProject } from '../../src/project/project.js';
import { inFolder, insertRows, projectFiles, RECALL, schemaSql } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

test.each(['tenant', 'tenantId', 'owner'])('a scope of %s gets its own index as it grows', (column) => {
  const renamed = (sql) => sql.replaceAll('tenant', `"${column}"`);
  const files = projectFiles({
    config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
    files: {
      'schema.sql': renamed(schemaSql()),
      'recall.sql': renamed(RECALL),
      'seed.sql': renamed(insertRows(200, `CASE WHEN g <= 150 THEN 'large' ELSE 'small' END`)),
    },
    candidates: {
      tiered: `-- advisor: for-each "${column}" min-rows=100
CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE "${column}" = :'${column}';`,
    },
  });
  return inFolder(files, (root) =>
    withSandbox(anyEngine, async (sandbox) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      const prepared = await sandbox.empty.withCopy((database) => prepareProject(database, project, 1));
      const runner = await Runner.open([prepared], { builds: 1, jobs: 1, progress() {} });
      const build = await runner.keep(runner.corpora[0]);
      const coverage = await readOwnIndexCoverage(build, project.candidates.at(-1), prepared.queries[0]);

      expect([1, 2].map((factor) => coverage?.coveredRows(factor))).toEqual([150, 200]);
      expect([1, 2].map((factor) => coverage.hasOwn({ [`"${column}"`]: 'small' }, factor))).toEqual([
        false,
        true,
      ]);
    }),
  );
});
