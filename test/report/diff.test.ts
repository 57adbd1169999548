import { expect, test } from 'vitest';
import { diffReports } from '../../src/report/diff.js';
import { advisor } from '../support/cli.js';
import { containing, inFolder } from '../support/project.js';
import { storedReport } from '../support/reports.js';

const stored = storedReport('evaluate');
const [baseline, fallback] = stored.candidates;
const [slice] = fallback.slices;

/** A report whose one slice had these recalls, and fills, in its builds. */
function scoring(recalls, fills = recalls.map(() => 1)) {
  const builds = recalls.map((recall, index) => ({
    ...slice.builds[0],
    forced: null,
    misses: recall < 0.9 ? [{ rule: 'low-recall', cause: '' }] : [],
    chosen: { ...slice.builds[0].chosen, recall, fill: fills[index] },
  }));
  const slices = [{ ...slice, builds, recall: Math.min(...recalls), fill: Math.min(...fills) }];
  return { ...stored, candidates: [{ ...baseline, slices }] };
}

test.each([
  ['same', scoring([1, 0.95]), scoring([0.95, 0.97])],
  ['worse', scoring([1, 0.95]), scoring([0.8, 0.85])],
  ['better', scoring([0.2]), scoring([0.95, 1])],
  ['mixed', scoring([0.5], [1]), scoring([1], [0.5])],
  ['unclear', scoring([0.95, 0.96]), scoring([0.92, 0.93])],
  // One bad build may be luck, on either side.
  ['unclear', scoring([1, 1]), scoring([0.3, 1])],
  ['unclear', scoring([0.901]), scoring([0.899])],
])('a slice is %s by all of its builds (%#)', (change, before, after) => {
  expect(diffReports(before, after).candidates[0].slices).toMatchObject([{ change }]);
});

test('a waiver or another k makes nothing better', () => {
  const changesTo = (later) =>
    diffReports(stored, later).candidates.flatMap(({ slices }) => slices.map(({ change }) => change));
  const waived = JSON.parse(JSON.stringify(stored), (key, value) => (key === 'misses' ? [] : value));
  expect(new Set(changesTo(waived))).toEqual(new Set(['same']));

  const atOne = { ...scoring([1]), bars: { ...stored.bars, k: 1 } };
  expect(diffReports(scoring([0.2]), atOne).candidates[0].slices).toMatchObject([{ change: 'same' }]);
});

test('two reports are compared slice by slice, in every format', () => {
  const later = {
    ...stored,
    recommendation: { candidate: 'baseline', changes: [], reason: 'so', closest: null },
    candidates: [
      { ...fallback, name: 'baseline' },
      { ...fallback, name: 'other' },
    ],
    provenance: { ...stored.provenance, seed: 2, inputs: { ...stored.provenance.inputs, 'schema.sql': '0' } },
  };
  return inFolder({ 'a.json': JSON.stringify(stored), 'b.json': JSON.stringify(later) }, async (cwd) => {
    const shown = async (format) =>
      (await advisor(['report', 'a.json', 'b.json', '--format', format, '--verbose'], { cwd })).stdout;
    const diff = JSON.parse(await shown('json'));
    expect(diff.differences).toEqual(['schema.sql has changed.', 'Seed: 1 before, 2 after.']);
    expect(
      diff.candidates.map(({ name, before, after, slices }) => [name, before, after, slices[0]?.change]),
    ).toEqual([
      ['baseline', 'fail', 'pass', 'better'],
      ['other', null, 'pass', 'added'],
      ['fallback', 'pass', null, 'removed'],
      ['unusable', 'invalid', null, undefined],
    ]);
    expect(await shown('text')).toMatch(/crowded scope +better +fail -> pass +1\.00 \(0\.00\) -> 1\.00/);
    expect(await shown('markdown')).toEqual(containing('| recall / tiny / crowded scope | better |'));
    expect(await shown('html')).toEqual(containing('fail -&gt; pass'));
  });
});
