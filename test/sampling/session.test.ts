// @module-tag integration
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { AdvisorError } from '../../src/core/errors.js';
import { openCorpora } from '../../src/corpus/corpus.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { createObserver } from '../../src/measure/probe/observe.js';
import { readSubject } from '../../src/measure/probe/subject.js';
import { readCatalog } from '../../src/postgres/catalog/catalog.js';
import { LiveSession } from '../../src/postgres/live/session.js';
import { PostgresError } from '../../src/postgres/protocol.js';
import { bindStatement } from '../../src/postgres/query/bind.js';
import { prepareQuery } from '../../src/postgres/query/prepare.js';
import { parseServerAddress } from '../../src/postgres/server.js';
import { baseline } from '../../src/project/candidates/candidate.js';
import { loadProject } from '../../src/project/project.js';
import { pgBin, server } from '../support/engines.js';
import { inFolder, insertRows, projectFiles, schemaSql } from '../support/project.js';
import { sampleOf, useLive } from './live.js';

const NOTES = schemaSql().replace('CREATE EXTENSION vector;', '') + insertRows(300, `'tenant-' || g % 3`);
const READ_ONLY_SQL_TRANSACTION = '25006';

/** Copies every live row into a sandbox, to get probes whose true answers hold in the live database too. */
function prepareProbes() {
  return inFolder(projectFiles({ config: { corpora: sampleOf() } }), (root) =>
    withSandbox({ server }, async (sandbox) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      const prepared = await sandbox.empty.withCopy((database) => prepareProject(database, project, 1));
      const [corpus] = await openCorpora(prepared);
      return { project, schema: prepared.schema, workload: (await corpus.build()).workloads[0] };
    }),
  );
}

describe.skipIf(!pgBin)('a live session', () => {
  const live = useLive();

  test('can probe a statement, and refuses a write that the role is allowed', async () => {
    const { url, ask } = await live(NOTES, 'GRANT DELETE ON notes TO sampler');
    const { project, schema, workload } = await prepareProbes();
    const [probe] = workload.slices[0].probes;
    const options = {
      address: parseServerAddress(url),
      timeouts: { statementMs: 60_000 },
      explainFailure: (error) => new AdvisorError(`explained: ${error.message}`, { help: '' }),
    };

    await LiveSession.run(options, async (session) => {
      // A bound statement holds the OIDs of its types and tables, so it is bound again to the live catalog.
      const catalog = await readCatalog(session);
      const bound = await bindStatement(session, project.queries[0], project, { ...schema, catalog });
      const site = { database: session, catalog, candidate: baseline, files: [] };
      const subject = await readSubject(site, await prepareQuery(session, bound), probe.scope);
      const observe = createObserver(subject, workload, project.bars);
      const { chosen } = await observe(probe);
      expect(chosen.grade).toMatchObject({ fill: 1, leaks: 0 });
      expect(chosen.grade.recall).toBeGreaterThan(0.5);

      const write = () => session.query('DELETE FROM notes');
      for (const attempt of [write, () => session.inRolledBackTransaction(write)]) {
        const error = await attempt().catch((thrown) => thrown);
        expect(error).toBeInstanceOf(PostgresError);
        expect(error.code).toBe(READ_ONLY_SQL_TRANSACTION);
      }

      // The session is still usable after a refusal. It keeps its own settings, and none of a savepoint's.
      await session.inRolledBackTransaction(() => Promise.resolve(), 'SET LOCAL statement_timeout = 5000');
      expect(await session.query('SHOW statement_timeout')).toEqual([{ statement_timeout: '1min' }]);
      expect((await observe(probe)).chosen.grade).toEqual(chosen.grade);
    });

    await expect(LiveSession.run(options, (session) => session.query('DELETE FROM notes'))).rejects.toThrow(
      'explained: cannot execute DELETE in a read-only transaction',
    );
    expect(await ask('SELECT count(*)::int FROM notes')).toBe(300);
  });
});
