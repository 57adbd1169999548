import { describe, expect, test } from 'vitest';
import { withProfile } from '../../src/project/profile.js';
import { onFastestEngine, server } from '../support/engines.js';
import { containing, failureOf, run, schemaSql } from '../support/project.js';

const million = {
  config: { corpora: { big: { kind: 'realistic', rows: 1_000_000 } } },
  files: { 'schema.sql': schemaSql(1536) },
};

test.each([
  [
    'smoke',
    { kind: 'adversarial', inScope: 30_000, decoys: 10_000 },
    undefined,
    { inScope: 6000, decoys: 2000 },
  ],
  ['smoke', { kind: 'adversarial', inScope: 20, decoys: 10 }, undefined, { inScope: 20, decoys: 10 }],
  ['smoke', { kind: 'database', rows: 20_000 }, undefined, { rows: 8000 }],
  ['standard', { kind: 'realistic', rows: 9000 }, 500_000, { rows: 9000 }],
  ['full', { kind: 'realistic', rows: 8000 }, undefined, { rows: 40_000 }],
  ['full', { kind: 'realistic', rows: 8000 }, 100, { rows: 8000 }],
  ['full', { kind: 'database', rows: 20_000 }, 5e7, { rows: 1_000_000 }],
])('the %s profile makes of %o, with productionRows %s, %o', (profile, corpus, productionRows, expected) => {
  expect(withProfile({ corpora: [corpus], caveats: [], productionRows }, profile).corpora[0]).toMatchObject(
    expected,
  );
});

test('an unknown profile is refused', async () => {
  expect(await failureOf(run({ profile: 'quick' }))).toMatchObject({
    help: containing('smoke, standard and full'),
  });
});

test(
  'the embedded engine refuses what it cannot hold, before it seeds a row',
  { tags: 'integration' },
  async () => {
    const steps = [];
    expect(await failureOf(run({ onProgress: (step) => steps.push(step) }, million))).toMatchObject({
      message: containing('1,000,000 rows of 1,536 dimensions'),
      help: containing('--server'),
      file: 'advisor.yaml',
    });
    expect(steps.at(-1)).toBe('applying the schema');
  },
);

onFastestEngine('a profile', (engine) => {
  test('smoke takes one build of a part of a file, and says so', async () => {
    const rows = Array.from({ length: 16_000 }, (_, n) => `t${n % 3},"[${Math.cos(n)},${Math.sin(n)}]"`);
    const report = await run(
      { ...engine, profile: 'smoke', builds: undefined },
      {
        config: { corpora: { own: { kind: 'file', path: 'rows.csv' } } },
        files: { 'schema.sql': schemaSql(2), 'rows.csv': ['tenant,embedding', ...rows].join('\n') },
      },
    );
    expect(report.provenance).toMatchObject({ profile: 'smoke', builds: 1 });
    expect(Math.abs(report.corpora[0].rows - 8000)).toBeLessThan(200);
    expect(report.caveats).toContainEqual(containing('This is a quick smoke run'));
  });

  test('full takes five builds at the size of production', async () => {
    const config = { corpora: { typical: { kind: 'realistic', rows: 100, scopes: 2 } }, productionRows: 300 };
    const report = await run({ ...engine, profile: 'full', builds: undefined }, { config });
    expect([report.provenance.builds, report.corpora[0].rows]).toEqual([5, 300]);
  });
});

describe.skipIf(!server)('the estimate', { tags: 'integration' }, () => {
  /** All that is said before the first build, where the run is stopped. */
  async function noticesOf(project) {
    const [stop, notices] = [new AbortController(), []];
    const onProgress = (step) => step.endsWith('building') && stop.abort(new RangeError());
    const running = run(
      { server, signal: stop.signal, onProgress, onNotice: (line) => notices.push(line) },
      project,
    );
    await expect(running).rejects.toThrow(RangeError);
    return notices;
  }

  test('comes before a long run, with a word on a graph that outgrows its memory', async () => {
    expect(await noticesOf(million)).toEqual([
      expect.stringMatching(/^Estimate: about \d+ (minutes|hours) and [\d.]+ GB of disk/),
      containing('maintenance_work_mem: 9GB'),
    ]);
    const config = { ...million.config, postgres: { settings: { maintenance_work_mem: '9GB' } } };
    expect(await noticesOf({ ...million, config })).toHaveLength(1);
  });

  test('is left out for a short one', async () => {
    expect(await noticesOf({})).toEqual([]);
  });
});
