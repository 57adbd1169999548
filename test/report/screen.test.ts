// The default text of every command: one screen, plain words, and the next command. These need no database.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { diffReports, formatReport } from '../../src/report/index.js';
import { mergeCaveats } from '../../src/report/summary/caveats.js';
import { ROOT } from '../support/cli.js';
import { storedReport } from '../support/reports.js';
import { audit, failingAudit, manyScopes, NO_STATEMENT, PROBLEM, statement } from './audit-fixture.js';

const JARGON = /\b(slices?|crowded scope|if flipped|work|ladder|bars?|fill|corpus|corpora|prob(es?|ed))\b/i;
const GITHUB_LIMIT = 65_536;

const stored = JSON.parse(readFileSync(join(ROOT, 'reports/example/report.json'), 'utf8'));
// A stored reason has the words of the release that wrote it.
const example = { ...stored, candidates: stored.candidates.map((each) => ({ ...each, reason: 'so' })) };
const [baseline] = example.candidates;
const text = (report, options = {}) => formatReport(report, 'text', { width: 80, ...options });
const said = (report, options = {}) => text(report, options).replace(/\s+/g, ' ');
const height = (report) =>
  text(report)
    .trimEnd()
    .split('\n')
    .reduce((total, { length }) => total + Math.max(1, Math.ceil(length / 80)), 0);
const nextCommand = (report, invocation) => /^Next,[^]*?:\n {4}(.*)/m.exec(text(report, { invocation }))?.[1];

const times = (length, make) => Array.from({ length }, (_, n) => make(n));
const word = (n) => n.toString(26).replace(/\d/g, (digit) => 'qrstuvwxyz'[digit]);
const finding = (n, more = {}) => ({
  ...{
    rule: `rule-${word(n % 40)}`,
    severity: 'error',
    candidate: 'baseline',
    query: `q${n}`,
    file: `q${n}.sql`,
  },
  ...{ message: 'The statement cannot use its index. '.repeat(5), help: 'restate the predicate', ...more },
});
const recommending = (candidate, more = {}) => ({
  ...example,
  recommendation: { candidate, changes: ['setting'], reason: 'so', closest: null, ...more },
});
const alone = (own = baseline, findings = example.findings) => ({
  ...example,
  candidates: [own],
  findings: findings.filter(({ candidate }) => candidate === 'baseline'),
  recommendation: { candidate: null, changes: [], reason: own.reason, closest: 'baseline', proven: false },
});

/** A report of each kind, with `size` of everything that a project can have many of. */
function reportsOf(size) {
  const shared = {
    version: 1,
    findings: times(size, finding),
    caveats: times(
      size,
      (n) => `The ${word(n)} table was seeded with its triggers off, and they may change rows.`,
    ),
  };
  const names = times(size, (n) => `q${n}`);
  const losers = times(size, (n) => ({ ...baseline, name: `candidate-${n}` }));
  const evaluate = {
    ...{ ...example, caveats: shared.caveats },
    findings: [...example.findings, ...shared.findings],
    candidates: [...example.candidates, ...losers],
  };
  const figures = { fill: 1, recall: 1, fillIfFlipped: 1, recallIfFlipped: 1, work: 9, plans: [] };
  return {
    evaluate,
    suggest: { ...storedReport('suggest'), ...evaluate, kind: 'suggest' },
    diff: diffReports(example, evaluate),
    audit: failingAudit({
      ...shared,
      statements: [statement(), ...names.map((name) => statement({ name, problem: PROBLEM }))],
      scopes: manyScopes(10 * size, size, size),
    }),
    lint: { ...shared, kind: 'lint', queries: names.map((name) => ({ name, indexes: [] })) },
    init: {
      ...{ ...shared, kind: 'init', files: names, vectorColumns: names, advice: 'Check the guesses.' },
      ...{ queries: names.map((name) => ({ name, sql: 'app.py:2' })), next: ['advisor lint'] },
    },
    capture: {
      ...{ ...shared, kind: 'capture', outcome: 'captured', config: 'advisor.yaml', files: names },
      queries: names.map((name) => ({ name, status: 'added', calls: 2, scopes: ['tenant_id'] })),
    },
    generate: {
      ...{ ...shared, kind: 'generate', outcome: 'written', candidate: 'fix', report: 'r', format: 'psql' },
      ...{ files: names, migration: [{ file: 'a.sql', text: 'SELECT 1;\n'.repeat(40 * size) }] },
      ...{ application: [], notes: [], later: null },
      rehearsal: { verdict: 'pass', reason: '', builds: 3, recall: 1, fill: 1, p95Ms: 2 },
    },
    check: {
      ...{ ...shared, kind: 'check', outcome: 'fail', config: 'advisor.yaml', queries: names, corpora: [] },
      ...{ base: { ref: 'main', commit: 'abc', compared: true }, command: 'advisor check --base abc' },
      slices: names.map((query) => ({
        query,
        corpus: 'c',
        name: 'n',
        builds: 3,
        base: figures,
        head: figures,
      })),
    },
    replay: {
      ...{ ...shared, kind: 'replay', candidate: 'baseline', query: 'q', corpus: 'typical', slice: 'near' },
      ...{
        probe: 1,
        scope: 'tenant_id = 17',
        rows: 2,
        trueRows: 10,
        k: 10,
        fill: 0.2,
        recall: 0.2,
        leaks: 0,
      },
      passes: [
        { sql: '0.1,'.repeat(100 * size), plan: '  ->  Seq Scan\n'.repeat(size), rows: 2, buffers: 9 },
      ],
    },
  };
}

describe.each([1, 7, 400])('with %i of everything', (size) => {
  test.each(Object.entries(reportsOf(size)))(
    '%s fits a screen and a comment, in plain words',
    (_, report) => {
      expect(height(report)).toBeLessThanOrEqual(28);
      expect(text(report)).not.toMatch(JARGON);
      expect(text(report)).not.toMatch(/undefined|NaN|Infinity/);
      expect(nextCommand(report, { report: 'run' })).toMatch(/^advisor \w+/);
      expect(formatReport(report, 'markdown').length).toBeLessThan(GITHUB_LIMIT);
    },
  );
});

test('texts of any length fit too, however much escaping adds', () => {
  const long = '<@a> '.repeat(20_000);
  const findings = times(30, (n) => finding(n, { message: long, help: long }));
  for (const report of [example, reportsOf(30).lint]) {
    const swollen = { ...report, findings, caveats: [long] };
    expect(height(swollen)).toBeLessThanOrEqual(28);
    expect(formatReport(swollen, 'markdown').length).toBeLessThan(GITHUB_LIMIT);
  }
});

test('what is left out is counted, and --verbose has all of it', () => {
  const { lint } = reportsOf(400);
  expect(said(lint)).toMatch(/^400 errors .*Also 399 errors.* 39\d more caveats may bear on this result/);
  expect(text(lint, { verbose: true }).match(/^error /gm)).toHaveLength(400);
  expect(text(lint, { verbose: true }).match(/^Caveat: /gm)).toHaveLength(400);
});

test('the error that says who is hurt is shown in full, however many others come before it', () => {
  const { check } = reportsOf(7);
  const findings = [...check.findings, finding(9, { rule: 'starvation', message: 'tenant 17 gets 2 rows' })];
  expect(text({ ...check, findings })).toContain('tenant 17 gets 2 rows');
});

describe('an evaluation', () => {
  test('says who gets how many rows, the fix, and what that rests on', () => {
    expect(said(example)).toMatch(
      /^The query "recall" returns too few rows .* gets \d+ of \d+ rows, on generated rows\..* Recommended: .* This rests on \d index builds? on 3,000 generated rows \(not your data\), and is projected to 100,000 rows\./,
    );
    for (const { name } of example.candidates.slice(1)) expect(text(example)).toContain(name);
  });

  test('explains a search that is correct only until it uses the index, and that no fix was given', () => {
    const latent = example.findings.filter(({ rule }) => rule === 'latent-starvation');
    expect(said(alone(baseline, latent))).toMatch(
      /correct only while Postgres sorts the rows exactly.* Once it uses the index, .* gets [\d.]+ of [\d.]+ rows.* No fix was tried, since there are no candidate files/,
    );
  });

  test('says that an unproven fix is unproven, why, and how to settle that', () => {
    const report = recommending('iterative-scan', { proven: false, toSettle: 'measure your own rows' });
    const candidates = report.candidates.map((each) => ({
      ...each,
      verdict: 'unproven',
      reason: 'it may not',
    }));
    expect(said({ ...report, candidates })).toContain(
      'Recommended, but unproven: iterative-scan It passes on the rows measured, but it may not.',
    );
    expect(said({ ...report, candidates })).toContain('To settle that, measure your own rows.');
  });

  test('names a fix with more room to grow only if the winner has little', () => {
    const holding = (holdsUpTo) => ({
      ...recommending('partial-hnsw'),
      candidates: example.candidates.map((each) =>
        each.name === 'partial-hnsw' ? { ...each, atSize: { ...each.atSize, holdsUpTo } } : each,
      ),
    });
    expect(said(holding(110_000))).toMatch(/exact-fallback holds at any size, at [\d.]+ times the load/);
    expect(said(holding(900_000))).not.toContain('times the load');
  });

  test('counts only the builds that were made, and says which results are reused', () => {
    const once = {
      ...baseline,
      slices: baseline.slices.map((each) => ({ ...each, builds: each.builds.slice(0, 1) })),
    };
    expect(said(alone(once))).toContain('This rests on 1 index build ');
    const cached = example.candidates.map(({ name }) => name).filter((name) => name !== 'ef-search-200');
    expect(said({ ...example, provenance: { ...example.provenance, cached } })).toContain(
      'Apart from ef-search-200, results are reused from an earlier run.',
    );
  });

  test('keeps a caveat that casts doubt in view, however many others come before it', () => {
    const doubt = 'advisor.yaml still has guesses, so this result may not hold for the application.';
    expect(said({ ...example, caveats: [...reportsOf(50).lint.caveats, doubt] })).toContain(doubt);
    expect(said({ ...example, caveats: [doubt] })).toMatch(/Recommended: \S+ \(but see the caveats\)/);
  });

  test('has a short top in Markdown, with the details folded and no plans', () => {
    const markdown = formatReport(example, 'markdown');
    expect(markdown.split('<details>')[0].split('\n').length).toBeLessThan(45);
    expect(markdown.split('\n').length).toBeLessThan(180);
    expect(markdown).not.toMatch(/Index Scan|--verbose/);
  });
});

test.each([
  [example, {}, 'advisor generate'],
  [
    example,
    { config: 'my db/a.yaml', report: 'out' },
    "advisor generate --config 'my db/a.yaml' --report out",
  ],
  [alone(), { migration: false }, 'advisor suggest --no-migration'],
  [recommending('baseline', { changes: [] }), {}, 'advisor check --base origin/main'],
  [
    failingAudit(),
    { again: ['--role app'] },
    'advisor audit --role app --set hnsw.iterative_scan=strict_order',
  ],
  [audit(), { report: 'reports/a' }, 'advisor audit --baseline reports/a'],
  [audit({ outcome: 'incomplete', scopes: manyScopes(0, 2, 1) }), {}, 'advisor audit --budget 8m'],
  [NO_STATEMENT, {}, 'advisor audit --log postgresql.log'],
  [{ ...reportsOf(1).generate, outcome: 'dry-run' }, { again: ['--as psql'] }, 'advisor generate --as psql'],
])('next command %# is ready to paste', (report, invocation, command) => {
  expect(nextCommand(report, invocation)).toBe(command);
});

test('caveats are merged only if they differ in nothing but names and numbers', () => {
  const unscored = (query, rows, n) =>
    `"near" of ${rows} was not scored: ${query} had ${n} of 1,200 searches.`;
  const caveats = [
    unscored('a', 'typical', 2),
    unscored('b', 'typical', 3),
    unscored('a', 'own', 2),
    'a is exact.',
  ];
  expect(mergeCaveats(caveats, ['a', 'b', 'typical', 'own'])).toEqual([
    `${caveats[0]} (And 2 more like this, about b and own.)`,
    'a is exact.',
  ]);
});
