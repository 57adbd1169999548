// What is recommended has to be something that the user can have: by advisor generate, or without a migration.
// @module-tag integration
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { evaluate, formatHtml, formatReport } from '../../src/index.js';
import { advisor, flagsFor } from '../support/cli.js';
import { generateIn, ITERATIVE, migratedProject } from '../support/production.js';
import { candidateOf, expectPresentable, failureOf, inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { realistic, suggestFor, winnerOf } from '../support/suggest.js';

const EXACT = 'DROP INDEX notes_hnsw; CREATE INDEX notes_tenant ON notes (tenant);';
const IN_DO_BLOCK = `DO $$ BEGIN ${EXACT} END $$;`;
const UNIQUE = 'DROP INDEX notes_hnsw; CREATE UNIQUE INDEX notes_tenant ON notes (tenant, id);';

/** The scope is so small that an exact search is far less work than a scan past the decoys. */
const project = (candidates, config) =>
  migratedProject({
    candidates,
    query: { settings: { enable_sort: 'off' } },
    config: { corpora: { tiny: { kind: 'adversarial', inScope: 50, decoys: 1000 } }, ...config },
  });

async function evaluateCli(root, ...flags) {
  const args = [
    'evaluate',
    '--builds',
    '1',
    '--jobs',
    '1',
    '--format',
    'json',
    ...flags,
    ...flagsFor(anyEngine),
  ];
  const { status, stdout, stderr } = await advisor(args, { cwd: root });
  expect(status, stderr).toBe(0);
  const report = JSON.parse(stdout);
  await expectPresentable(report);
  const texts = [formatReport(report, 'text'), formatReport(report, 'markdown'), await formatHtml(report)];
  return { report, stderr, texts: texts.map((text) => text.replace(/\s+/g, ' ')) };
}

test('a cheaper candidate that generate would refuse is only the alternative', () =>
  inFolder(project({ iterative: ITERATIVE, block: IN_DO_BLOCK }), async (root) => {
    const { report, stderr, texts } = await evaluateCli(root);
    expect(report.recommendation).toMatchObject({
      candidate: 'iterative',
      alternative: { candidate: 'block', unwritable: expect.stringContaining('DO block') },
    });
    expect(report.recommendation.alternative.workRatio).toBeLessThan(1);
    for (const text of texts) {
      expect(text).toMatch(/The alternative is block, which passes at 0\.\d\d times the load/);
    }
    expect(stderr).toContain('for production: advisor generate');
  }));

test('if only such a candidate passes, it is recommended, to be applied by hand', () =>
  inFolder(project({ unique: UNIQUE }), async (root) => {
    const { report, stderr, texts } = await evaluateCli(root);
    expect(report.recommendation.candidate).toBe('unique');
    for (const text of texts) {
      expect(text).toContain(
        'It has to be applied by hand. advisor generate cannot write it, since a unique index',
      );
      expect(text).not.toContain('writes the production migration');
    }
    expect(stderr).not.toContain('advisor generate');
  }));

test('--no-migration narrows allow, and generate accepts the report', () =>
  inFolder(project({ iterative: ITERATIVE, exact: EXACT }), async (root) => {
    const { report, stderr } = await evaluateCli(root, '--no-migration');
    expect([report.allow, report.recommendation.candidate]).toEqual([['setting', 'statement'], 'iterative']);
    expect(candidateOf(report, 'exact')).toMatchObject({
      verdict: 'ineligible',
      reason: 'allow rules out index',
    });
    expect(stderr).toContain('changes: advisor generate --no-migration');
    expect(await generateIn(root, { dryRun: true })).toMatchObject({
      candidate: 'iterative',
      report: report.id,
    });
  }));

test('it is refused if the config allows only what needs a migration', () =>
  inFolder(project({}, { allow: ['index'] }), async (root) => {
    const failure = await failureOf(evaluate({ config: join(root, 'advisor.yaml'), migration: false }));
    expect(failure).toMatchObject({ file: 'advisor.yaml', help: expect.stringContaining('--no-migration') });
  }));

test('suggest without a migration keeps to what the config allows too', async () => {
  const report = await suggestFor({ config: { allow: ['setting', 'index'] } }, { migration: false });
  expect([report.allow, report.recommendation.changes]).toEqual([['setting'], ['setting']]);
});

test('suggest confirms and recommends a fix that can be written, though partitions are less work', async () => {
  const report = await suggestFor({
    config: { corpora: realistic(3000, 3), allow: ['statement', 'index', 'partition'], productionRows: 3000 },
  });
  expect(candidateOf(report, report.recommendation.alternative.candidate).changes).toContain('partition');
  expect(winnerOf(report)).toMatchObject({ verdict: 'pass' });
  expect(winnerOf(report).unwritable).toBeUndefined();
});
