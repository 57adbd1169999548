import { join } from 'node:path';
import { expect, test } from 'vitest';
import { replay } from '../../src/commands/replay.js';
import { evaluate } from '../../src/index.js';
import { replayCommandLine } from '../../src/report/html/evidence.js';
import { advisor, flagsFor, ROOT } from '../support/cli.js';
import { onFastestEngine, useDatabase } from '../support/engines.js';
import { runProgram } from '../support/production.js';
import {
  candidateOf,
  containing,
  failureOf,
  inFolder,
  projectFiles,
  RECALL,
  schemaSql,
} from '../support/project.js';

onFastestEngine('advisor replay', (engine) => {
  const database = useDatabase(engine, schemaSql());
  const replaying = (options, project) =>
    inFolder(projectFiles(project), (root) =>
      replay({ ...engine, config: join(root, 'advisor.yaml'), ...options }),
    );

  test("the report's command gives the report's probe, whatever the names are", async () => {
    const name = "-it's $(exact)";
    const { 'advisor.yaml': config, ...files } = projectFiles({
      config: { corpora: { typical: { kind: 'realistic', rows: 600, scopes: 30 } } },
      files: {
        [`my fixes/${name}.sql`]: `-- advisor: replaces recall\n${RECALL.replace('<=> $1', '<=> $1) + 0').replace('BY ', 'BY (')}`,
      },
    });
    await inFolder({ ...files, 'other.yaml': config }, async (cwd) => {
      const places = { config: join(cwd, 'other.yaml'), candidates: join(cwd, 'my fixes') };
      const report = await evaluate({ ...engine, ...places, builds: 1, seed: 7 });
      const candidate = candidateOf(report, name);
      const slice = candidate.slices.find((each) => each.name === 'medium scopes, far');
      const plan = { ...slice.plans[0], probe: 2 };
      const line = replayCommandLine(report, candidate, slice, plan).replace('advisor replay', '"$@"');
      const command = [
        process.execPath,
        join(ROOT, 'dist/cli/main.js'),
        'replay',
        ...flagsFor(engine),
        '--format',
        'json',
      ];
      const { stdout } = await runProgram('sh', ['-c', line, 'sh', ...command], { cwd });
      // A slice's probes take its scopes in turn.
      const { scope, rows } = slice.scopes[1];
      expect(JSON.parse(stdout)).toMatchObject({
        candidate: name,
        scope,
        rows: Math.min(50, rows),
        recall: 1,
      });
      expect(slice.plans[0].scope).toBe(slice.scopes[(slice.plans[0].probe - 1) % slice.scopes.length].scope);
    });
  });

  test('it prints the SQL and the plan of a starved probe, and of its fallback', () =>
    inFolder(projectFiles({ query: { fallback: 'exact' } }), async (cwd) => {
      const { status, stdout } = await advisor(['replay', '--forced', '--verbose', ...flagsFor(engine)], {
        cwd,
      });
      expect(status).toBe(0);
      expect(stdout).toMatch(
        /PREPARE probe \(vector, text\) AS\n +SELECT id, content[^]*EXECUTE probe \('\[[^\]]{100,}\]', 'tenant-1'\)/,
      );
      expect(stdout).toMatch(/returned \d+ rows?, of \d+ from a vector index[^]*Index Scan using notes_hnsw/);
      expect(stdout).toMatch(/OFFSET 0[^]*The fallback returned 50 rows/);
      expect(stdout).toMatch(/^In recall, a search with tenant = tenant-1 gets 50 of 50 rows/);
    }));

  test('its script runs as it is, and holds no password', async () => {
    const project = {
      query: { settings: { 'hnsw.ef_search': 60, 'app.password': 'hunter2' } },
      files: { 'recall.sql': `${RECALL}; -- the nearest` },
    };
    const [{ sql }] = (await replaying({}, project)).passes;
    expect(sql).toContain("set_config('hnsw.ef_search', '60', true)");
    expect(sql).not.toContain('hunter2');
    await expect(database().query(sql)).resolves.toBeDefined();
  });

  test.each([
    [{ candidate: 'basline' }, 'no candidate named basline', 'did you mean baseline?'],
    [{ corpus: 'big' }, 'no corpus named big', '"tiny"'],
    [{ slice: 'any' }, 'no slice named any', '"crowded scope"'],
    [{ probe: 99 }, 'probe cannot be 99', 'from 1 to 4'],
  ])('%o is refused with the choices', async (options, message, help) => {
    expect(await failureOf(replaying(options))).toMatchObject({
      message: containing(message),
      help: containing(help),
    });
  });
});
