// Prints what the benchmark found.
import { groupBy } from '../../dist/core/collections.js';
import { mean } from '../../dist/core/statistics.js';
import { printTable } from '../support.js';

const BARS = { recall: 0.9, fill: 0.99 };
const SCORES = Object.keys(BARS);
/** A pass is wrong if the true figure is under its bar by more than this. */
const TOLERANCE = 0.02;

const meetsBars = (truth, slack = 0) => SCORES.every((score) => truth[score] >= BARS[score] - slack - 1e-9);
const passes = ({ judged }) => judged.verdict === 'pass';
const holdsTruth = ({ judged: { atSize }, truth }) =>
  SCORES.every(
    (score) => atSize[score].low <= truth[score] + 1e-9 && truth[score] <= atSize[score].high + 1e-9,
  );
const formatRange = ({ low, high }) => `${low.toFixed(2)} to ${high.toFixed(2)}`;
const share = (all, isCounted) => `${all.filter(isCounted).length} of ${all.length}`;

export function printCells(cells) {
  printTable(
    [
      'Workload',
      'Evidence',
      'Candidate',
      'Verdict',
      'Recall',
      'True',
      'Fill',
      'True',
      'Work',
      'True',
      'Note',
    ],
    cells.map((cell) => {
      const { set, layout, evidence, judged, truth } = cell;
      const notes = [
        passes(cell) && !meetsBars(truth, TOLERANCE) && 'wrong pass',
        !passes(cell) && meetsBars(truth) && 'holds',
        !holdsTruth(cell) && 'out of range',
      ];
      return [
        `${set.name}, ${layout.name}`,
        evidence,
        judged.name,
        judged.verdict,
        ...SCORES.flatMap((score) => [formatRange(judged.atSize[score]), truth[score].toFixed(3)]),
        Math.round(judged.atSize.work),
        Math.round(truth.work),
        notes.filter(Boolean).join(', '),
      ];
    }),
  );
}

export function printSummary(cells) {
  const groups = groupBy(cells, ({ set, evidence }) => `${set.isHeldOut} ${evidence}`);
  printTable(
    [
      'Sets',
      'Evidence',
      'Wrong passes',
      'In range',
      'Passed, of those that hold',
      'Failed, of those',
      'Width',
    ],
    groups.map((group) => {
      const holding = group.filter(({ truth }) => meetsBars(truth));
      return [
        group[0].set.isHeldOut ? 'held out' : 'tuned on',
        group[0].evidence,
        share(group.filter(passes), ({ truth }) => !meetsBars(truth, TOLERANCE)),
        share(group, holdsTruth),
        share(holding, passes),
        share(holding, ({ judged }) => ['fail', 'flaky'].includes(judged.verdict)),
        mean(group.map(({ judged: { atSize } }) => atSize.recall.high - atSize.recall.low)).toFixed(2),
      ];
    }),
  );
}

export function printPicks(picks) {
  printTable(
    [
      'Workload',
      'Evidence',
      'Pick',
      'Verdict',
      'True recall',
      'True fill',
      'Cheapest that holds',
      'Work against it',
    ],
    picks.map(({ set, layout, evidence, judged, truth, rivals }) => {
      const [cheapest] = rivals.filter((each) => meetsBars(each)).sort((a, b) => a.work - b.work);
      return [
        `${set.name}, ${layout.name}`,
        evidence,
        judged.name,
        judged.verdict,
        truth.recall.toFixed(2),
        truth.fill.toFixed(2),
        cheapest.name,
        (truth.work / cheapest.work).toFixed(2),
      ];
    }),
  );
}
