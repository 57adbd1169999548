// One scope's failure must not hide behind the mean of its size class, or go unprobed.
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { range } from '../../src/core/collections.js';
import { mean, standardError } from '../../src/core/statistics.js';
import { Random } from '../../src/corpus/random.js';
import { evaluate, formatReport } from '../../src/index.js';
import { isConfirmedFailing, isConfirmedPassing } from '../../src/measure/probe/single-scopes.js';
import { onFastestEngine } from '../support/engines.js';
import { candidateOf, expectPresentable, findingOf, inFolder } from '../support/project.js';
import { HNSW, ownGraph, partitioned, sharedGraph, tenantProject, WEAK } from '../support/tenants.js';

const singledOut = (report, name) =>
  candidateOf(report, name)
    .slices.map((slice) => slice.name)
    .filter((slice) => slice.startsWith('tenant = '));

onFastestEngine('a single scope', (engine) => {
  const run = async (project, options) => {
    const report = await inFolder(tenantProject(project), (root) =>
      evaluate({ ...engine, config: join(root, 'advisor.yaml'), builds: 1, jobs: 1, ...options }),
    );
    await expectPresentable(report);
    return report;
  };
  // The slices of their size class probe t0, t3, t6 and so on, and never t1.
  const thirty = {
    sizes: range(30).map((n) => 200 - n),
    schema: partitioned(30, (n) => (n === 1 ? WEAK : HNSW)),
    settings: { 'hnsw.ef_search': 20 },
  };

  it('fails the baseline and is named, and a candidate that mends it passes', async () => {
    const mend = `DROP INDEX part_1_hnsw;\nCREATE INDEX ON part_1 ${HNSW};`;
    const report = await run({ ...thirty, candidates: { mend } });

    const baseline = candidateOf(report, 'baseline');
    expect(baseline.verdict).toBe('fail');
    expect(baseline.recall).toBeLessThan(0.9);
    expect(
      baseline.slices.filter(({ name }) => name.startsWith('medium')).map(({ recall }) => recall > 0.9),
    ).toEqual([true, true]);
    expect(singledOut(report, 'baseline').sort()).toEqual(['tenant = t1, far', 'tenant = t1, near']);
    expect(report.findings.find(({ severity }) => severity === 'error').message).toContain('"tenant = t1, ');

    expect(candidateOf(report, 'mend').verdict).toBe('pass');
    expect(singledOut(report, 'mend')).toEqual([]);
    expect(report.corpora).toMatchObject([{ scopes: 30, scopesProbed: 30 }]);
    expect(formatReport(report, 'text', { verbose: true }).replace(/\s+/g, ' ')).toContain(
      '30 of 30 scopes searched',
    );
  });

  it('is probed among hundreds if it has an index of its own', async () => {
    const report = await run({
      sizes: range(320).map((n) => (n < 40 ? 200 - n : 2)),
      schema: `${sharedGraph.replace(/CREATE INDEX.*/, 'CREATE INDEX ON notes (tenant);')}\n${ownGraph(1, WEAK)}`,
      settings: { 'hnsw.ef_search': 20 },
    });
    expect(candidateOf(report, 'baseline').verdict).toBe('fail');
    expect(singledOut(report, 'baseline')).toContain('tenant = t1, far');
    const [{ scopes, scopesProbed }] = report.corpora;
    expect(scopes).toBe(320);
    expect(scopesProbed).toBeGreaterThan(200);
    expect(report.limits).toContain(`recall was probed in ${scopesProbed} of the 320 scopes of own.`);
  });

  it('still starves where only low recall is waived', async () => {
    const tenants = range(30).filter((n) => n !== 1);
    const report = await run({
      sizes: thirty.sizes.map((size) => size - 100),
      schema: [sharedGraph, ...tenants.map((n) => ownGraph(n))]
        .join('\n')
        .replace(
          'tenant text NOT NULL',
          `tenant text NOT NULL CHECK (tenant IN (${range(30).map((n) => `'t${n}'`)}))`,
        ),
      config: { waive: [{ rule: 'low-recall', reason: 'Any rows will do.' }] },
    });
    expect(findingOf(report, 'baseline', 'starvation').message).toContain(
      'for tenant = t1, through notes_hnsw',
    );
  });

  it('gets generated rows if its index is built unlike the others', async () => {
    const indexes = range(12).map((n) => ownGraph(n, n === 11 ? WEAK : HNSW));
    const report = await run({
      sizes: [],
      schema: [sharedGraph.replace(/CREATE INDEX.*/, ''), ...indexes].join('\n'),
      settings: { 'hnsw.ef_search': 20 },
      config: { corpora: { few: { kind: 'realistic', rows: 1500, scopes: 3 } } },
    });
    expect(candidateOf(report, 'baseline').verdict).toBe('fail');
    expect(JSON.stringify(report.findings)).toContain('notes_t11');
  });
});

describe('over 5,000 simulated scopes, with a recall bar of 0.9', () => {
  const random = new Random(1, 'scopes');
  /** Follows one scope up as a survey does. Each probe finds each of ten rows by chance. */
  const isCaught = (recall) => {
    const values = [];
    for (const probes of [4, 15, 30, 60, 120]) {
      while (values.length < probes) {
        values.push(mean(range(10).map(() => Number(random.fraction() < recall))));
      }
      const score = { probes, margin: mean(values) - 0.9, error: standardError(values) };
      if (isConfirmedFailing(score)) return true;
      if (isConfirmedPassing(score)) return false;
    }
    return false;
  };
  const caught = (recall) => range(5000).filter(() => isCaught(recall)).length / 5000;

  it.each([0.92, 0.95, 0.99])('one with a recall of %d is convicted under once in 1,000', (recall) => {
    expect(caught(recall)).toBeLessThan(0.001);
  });

  it.each([
    [0.8, 0.98],
    [0.5, 0.999],
  ])(
    'one with a recall of %d is convicted by one kind of probe in one build, over %d of the time',
    (recall, share) => {
      expect(caught(recall)).toBeGreaterThan(share);
    },
  );
});
