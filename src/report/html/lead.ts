// The sentences that a report opens with. They use none of the tool's own words.
import { integer, meetsBar, type CandidateReport, type Report } from '../../core/index.js';
import { formatFigure } from '../figures.js';
import type { ScoreName } from '../standing.js';
import { isOnAdversarialCorpus, scorePercent } from './shown.js';

export function today(baseline: CandidateReport, report: Report): string {
  const { name, verdict, reason, slices } = baseline;
  const { bars, findings } = report;
  if (findings.some(({ rule, candidate }) => rule === 'scope-leak' && candidate === name)) {
    return 'Today, a search returns rows that its own filter should keep out.';
  }
  const missed = (scores: Record<ScoreName, number | null>) =>
    (['fill', 'recall'] as const).find((score) => !meetsBar(scores[score] ?? 1, bars[score]));
  const getting = (score: ScoreName, value: number | null) => {
    const amount = value === 0 ? 'none' : `on average only ${formatFigure(value, scorePercent)}`;
    return score === 'fill'
      ? `returns ${amount} of the rows that it should`
      : `finds ${amount} of ${nearest(bars.k)}`;
  };
  const flipped = { fill: baseline.fillIfFlipped, recall: baseline.recallIfFlipped };
  const [now, later] = [missed(baseline), missed(flipped)];
  const waived = verdict === 'pass' ? ' The config waives that.' : '';

  if (now) {
    const fault = `${getting(now, baseline[now])}, and Postgres reports no error.`;
    const lifelike = Math.min(
      ...slices.filter((each) => !isOnAdversarialCorpus(each, report)).map((each) => each[now]),
    );
    if (lifelike <= (baseline[now] ?? 0)) return `Today, the worst kind of search ${fault}${waived}`;
    const usual =
      lifelike < Infinity
        ? ` On lifelike rows, the worst kind gets ${scorePercent(lifelike)} on average.`
        : '';
    return `Today, on rows placed to defeat the index, a search ${fault}${usual}${waived}`;
  }
  if (later) {
    return `Searches work today only because Postgres avoids the vector index. If it takes the index, as it may when the table grows, the worst kind ${getting(later, flipped[later])}.${waived}`;
  }
  return verdict === 'pass'
    ? 'Today, every kind of search that was measured returns enough of the right rows.'
    : `Today, searches do not pass: ${reason}.`;
}

export function afterwards({ fill, recall }: CandidateReport, { bars }: Report): string {
  return `With this change, even the worst case returns ${formatFigure(fill, scorePercent)} of its rows, and finds ${formatFigure(recall, scorePercent)} of ${nearest(bars.k)}.`;
}

export function nearest(k: number): string {
  return k === 1 ? 'the nearest rows' : `the ${integer(k)} nearest rows`;
}
