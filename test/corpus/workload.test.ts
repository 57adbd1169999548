import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { randomFor } from '../../src/corpus/build.js';
import { openCorpora } from '../../src/corpus/corpus.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { createWorkload } from '../../src/corpus/probes/workload.js';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';
import { loadProject } from '../../src/project/project.js';
import { onFastestEngine } from '../support/engines.js';
import { inFolder, projectFiles } from '../support/project.js';
import { chunks, nearest, TYPICAL } from '../support/seeding.js';

const FILES = projectFiles({
  config: { corpora: TYPICAL },
  files: {
    'schema.sql': `CREATE EXTENSION vector; ${chunks('tenant text NOT NULL')}`,
    'recall.sql': nearest('c.tenant = $2'),
  },
});

/** The same connection, with only the members of `Session`, and with writes refused by Postgres. */
async function readOnlySession(database) {
  await database.query('SET default_transaction_read_only = on');
  return {
    query: (...given) => database.query(...given),
    queryText: (...given) => database.queryText(...given),
    inRolledBackTransaction: (...given) => database.inRolledBackTransaction(...given),
  };
}

onFastestEngine('true answers', (engine) => {
  test('need only a read-only session, for a workload and for a single scope', async () => {
    const sandbox = await openSandbox({ ...engine, timeoutMs: 60_000 });
    onTestFinished(() => sandbox.close());
    await inFolder(FILES, async (root) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      const prepared = await sandbox.empty.withCopy((database) => prepareProject(database, project, 1));
      const [corpus] = await openCorpora(prepared);
      const { database, workloads } = await corpus.build();
      const [{ query, slices }] = workloads;

      const session = await readOnlySession(database);
      const workload = await createWorkload(session, {
        corpus: corpus.name,
        query,
        k: project.bars.k,
        vectorSchema: prepared.schema.vectorSchema,
        random: randomFor(1, corpus.name, query),
      });
      expect(workload.slices.map(({ name }) => name)).toEqual(slices.map(({ name }) => name));

      const { scopeProbes } = workload;
      const { probes } = await scopeProbes.slice(session, scopeProbes.scopes[0], 'near', [1, 2]);
      expect(probes.map(({ truth }) => truth.rows)).toEqual([10, 10]);
    });
  });
});
