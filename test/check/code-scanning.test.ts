// What GitHub makes of a check: the alerts of its SARIF, and its annotations.
import { describe, expect, it } from 'vitest';
import { range } from '../../src/core/collections.js';
import { RULE_IDS } from '../../src/measure/rules/all.js';
import { renderAnnotations } from '../../src/report/ci/annotations.js';
import { RULE_DESCRIPTIONS } from '../../src/report/ci/rule-descriptions.js';
import { renderSarif } from '../../src/report/ci/sarif.js';

const finding = (rule, query, more = {}) => ({
  rule,
  query,
  severity: 'error',
  message: 'It is wrong.',
  help: 'fix it',
  ...more,
});

const checked = (findings, { queries = ['a', 'b'], measured = queries, outcome = 'fail' } = {}) => ({
  outcome,
  config: 'db/advisor.yaml',
  queries,
  findings,
  slices: measured.map((query) => ({ query })),
  caveats: [],
});

const runsOf = (report) => JSON.parse(renderSarif(report)).runs;

/** Uploads each report in turn as GitHub does, where a run replaces its category. Returns the alerts left open. */
function openAlerts(...reports) {
  const byCategory = new Map(reports.flatMap(runsOf).map((run) => [run.automationDetails.id, run.results]));
  return [...byCategory.values()]
    .flat()
    .map(({ ruleId }) => ruleId)
    .sort();
}

describe('SARIF', () => {
  it('gives every rule the descriptions and help that GitHub requires', () => {
    expect(Object.keys(RULE_DESCRIPTIONS).sort()).toEqual([...RULE_IDS].sort());
    const runs = runsOf(checked(RULE_IDS.map((rule) => finding(rule, 'a'))));
    const rules = runs.flatMap(({ tool }) => tool.driver.rules);
    expect(rules).toHaveLength(RULE_IDS.length);
    for (const { shortDescription, fullDescription, help } of rules) {
      expect(shortDescription.text).toMatch(/^[A-Z].{10,100}$/);
      expect(fullDescription.text).toMatch(/^.{20,999}\.$/);
      expect(help.text).toMatch(/^[A-Z].{20,}\.$/);
    }
  });

  it('raises no alert for a waived finding, and closes the one that it had', () => {
    const waived = checked([finding('starvation', 'a', { severity: 'note', waived: 'It is small.' })]);
    expect(openAlerts(checked([finding('starvation', 'a')]), waived)).toEqual([]);
    expect(renderSarif(waived)).toContain('waived: It is small.');
  });

  const before = checked([
    finding('index-dropped', 'a'),
    finding('low-recall', 'b'),
    finding('starvation', 'a'),
  ]);
  const ALL = ['index-dropped', 'low-recall', 'starvation'];

  it.each([
    ['nothing has changed', checked([], { measured: [], outcome: 'unchanged' }), ALL],
    ['only the captured files are stale', checked([finding('capture-stale', null)], { measured: [] }), ALL],
    ['no query is measured', checked([], { measured: [], outcome: 'pass' }), ['low-recall', 'starvation']],
    ['one query is measured', checked([], { measured: ['a'], outcome: 'pass' }), ['low-recall']],
    ['every query is measured', checked([], { outcome: 'pass' }), []],
    [
      'a leak keeps a query from being measured',
      checked([finding('scope-leak', 'a')], { measured: [] }),
      ['low-recall', 'scope-leak', 'starvation'],
    ],
  ])('closes only the alerts that were examined when %s', (_, next, open) => {
    expect(openAlerts(before, next)).toEqual(open);
  });

  it("keeps one config's alerts apart from another's", () => {
    expect(openAlerts(before, { ...checked([]), config: 'other/advisor.yaml' })).toEqual(ALL);
  });

  it('stays within 20 runs, and loses no alert, however many queries there are', () => {
    const queries = range(30).map((index) => `q${index}`);
    const all = checked(
      queries.map((query) => finding('starvation', query)),
      { queries },
    );
    expect(runsOf(all)).toHaveLength(20);
    const last = checked([finding('low-recall', 'q29')], { queries, measured: ['q29'] });
    expect(openAlerts(all, last)).toEqual(['low-recall', ...Array(30).fill('starvation')]);
  });
});

describe('annotations', () => {
  const many = (length, rule, more) => range(length).map(() => finding(rule, 'a', more));

  it('show the ten most important of each level, and say how many are left out', () => {
    const findings = [
      ...many(12, 'starvation'),
      finding('index-dropped', 'a'),
      finding('scope-leak', 'b'),
      ...many(11, 'plan-changed', { severity: 'warning' }),
    ];
    const text = renderAnnotations(checked(findings));
    expect(text.match(/(?<=^::error title=)[\w-]+/gm)).toEqual([
      'scope-leak',
      'starvation',
      'index-dropped',
      ...Array(7).fill('starvation'),
    ]);
    expect(text.match(/^::warning/gm)).toHaveLength(10);
    expect(text).toMatch(/^::notice .*4 more errors and 1 more warning .*job's summary/m);
  });

  it('have no notice if all of them fit', () => {
    expect(renderAnnotations(checked(many(10, 'starvation')))).not.toContain('::notice');
  });
});
