// Runs the manual's configs, candidates, statements and code on the project that they speak of.
// @module-tag slow
import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { afterEach, describe, expect, test, vi } from 'vitest';
import { parse } from 'yaml';
import { evaluate } from '../../src/index.js';
import { loadProject } from '../../src/project/project.js';
import { ROOT } from '../support/cli.js';
import { pgBin, server } from '../support/engines.js';
import { runProgram, succeeded, withProduction } from '../support/production.js';
import { candidateOf, inFolder } from '../support/project.js';
import { anyEngine, withSchema } from '../support/schema.js';
import { BLOCKS, blocksOf, SHELL_LINES } from './manual.js';
import { projectWith, ROWS, SCHEMA, SEED } from './project.js';

const evaluateIn = (root) =>
  evaluate({ ...anyEngine, config: join(root, 'advisor.yaml'), profile: 'smoke', jobs: 1 });

/** Builds are random, so any verdict will do that was measured, on each corpus that the example names. */
async function expectMeasured(example, files) {
  const report = await inFolder(projectWith(example, files), evaluateIn);
  const { verdict, slices } = candidateOf(report, 'baseline');
  expect(['pass', 'unproven', 'fail']).toContain(verdict);
  const corpora = Object.keys(parse(example)?.corpora ?? { tiny: {} });
  expect(new Set(slices.map(({ corpus }) => corpus))).toEqual(new Set(corpora));
  return slices;
}

afterEach(() => vi.unstubAllEnvs());

test('every fenced block is of a kind that has a test', () => {
  expect(BLOCKS.filter(({ kind }) => !kind).map(({ place }) => place)).toEqual([]);
});

describe('the config', () => {
  const needs = ({ text }) => /\b(command|urlEnv):/.exec(text)?.[1];
  const needing = (what) => blocksOf('config').filter((block) => needs(block) === what);

  test.each(needing(undefined))('at $place is measured', async ({ text }) => {
    const slices = await expectMeasured(text);
    expect(slices.some(({ name }) => name.includes('real queries'))).toBe(text.includes('asked.jsonl'));
  });

  test.skipIf(!server).each(needing('urlEnv'))('at $place reads a live database', ({ text }) =>
    withProduction(SCHEMA + SEED, ({ url }) => {
      vi.stubEnv(/urlEnv: (\w+)/.exec(text)[1], url);
      return expectMeasured(text);
    }),
  );

  // The runner that it names is not installed here.
  test.each(needing('command'))('at $place is read', ({ text }) =>
    inFolder(projectWith(text), async (root) => {
      const { schema } = await loadProject(join(root, 'advisor.yaml'));
      expect(JSON.stringify(schema)).toContain(parse(text).schema.command);
    }),
  );
});

test('each candidate applies and takes effect', async () => {
  const files = blocksOf('candidate').map(({ text }, index) => [`candidates/${index}.sql`, text]);
  const { candidates } = await inFolder(projectWith('', Object.fromEntries(files)), evaluateIn);
  expect(candidates).toHaveLength(files.length + 1);
  expect(candidates.filter(({ verdict }) => verdict === 'invalid')).toEqual([]);
});

test.each(blocksOf('search'))('the search at $place starves', async ({ text }) => {
  const planned = 'postgres: { settings: { enable_sort: off } }\n';
  const slices = await expectMeasured(planned, { 'queries/recall.sql': text });
  expect(slices.find(({ name }) => name === 'crowded scope').fill).toBeLessThan(0.99);
});

test.each(blocksOf('roles'))('the query at $place lists a role that advisor made', async ({ text }) => {
  const files = { 'schema.sql': `${SCHEMA}CREATE ROLE manual_reader;` };
  const roles = await withSchema(anyEngine, { file: 'schema.sql' }, files, ({ column }) => column(text));
  expect(roles).toContain('manual_reader');
});

test.skipIf(!server).each(SHELL_LINES.filter(({ line }) => line.startsWith('psql ')))(
  'the export at $place makes a corpus',
  ({ line }) =>
    withProduction(SCHEMA + SEED, ({ url }) =>
      inFolder(
        projectWith('corpora: { own: { kind: file, path: rows.csv } }\n', { 'rows.csv': '' }),
        async (cwd) => {
          const env = { PATH: pgBin + delimiter + process.env.PATH, LIVE_URL: url };
          succeeded(await runProgram('sh', ['-c', `${line} "$LIVE_URL"`], { cwd, env }));
          expect((await evaluateIn(cwd)).corpora).toMatchObject([{ rows: ROWS }]);
        },
      ),
    ),
);

test.each(blocksOf('library'))('the program at $place prints and stores a report', ({ text }) =>
  inFolder(projectWith('', { 'main.mjs': text }), async (cwd) => {
    mkdirSync(join(cwd, 'node_modules'));
    symlinkSync(ROOT, join(cwd, 'node_modules/advisor'), 'junction');
    const result = await runProgram(process.execPath, ['main.mjs'], { cwd });
    succeeded(result);
    expect(result.stdout).toContain('This rests on');
    const [run] = readdirSync(join(cwd, 'reports'));
    expect(readdirSync(join(cwd, 'reports', run))).toContain('report.json');
  }),
);
