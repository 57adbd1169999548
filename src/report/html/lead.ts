// The sentences that a report opens with. They use none of the tool's own words.
import { meets } from '../../measure/score.js';
import { integer } from '../../words.js';
import { figure } from '../figures.js';
import type { CandidateReport, Report } from '../report.js';
import { share } from './shown.js';

export function today(baseline: CandidateReport, { bars, findings }: Report): string {
  const { name, verdict, reason, fill, recall, fillIfFlipped, recallIfFlipped } = baseline;
  if (findings.some(({ rule, candidate }) => rule === 'scope-leak' && candidate === name)) {
    return 'Today, a search returns rows that its own filter should keep out.';
  }
  const some = (value: number, rows: string) =>
    value === 0 ? `none of ${rows}` : `on average only ${share(value)} of ${rows}`;
  const shortfall = (filled: number | null, recalled: number | null) => {
    if (filled !== null && !meets(filled, bars.fill)) {
      return `returns ${some(filled, 'the rows that it should')}`;
    }
    return recalled === null || meets(recalled, bars.recall)
      ? undefined
      : `finds ${some(recalled, nearest(bars.k))}`;
  };
  const [now, later] = [shortfall(fill, recall), shortfall(fillIfFlipped, recallIfFlipped)];
  const waived = verdict === 'pass' ? ' The config waives that.' : '';
  if (now) return `Today, the worst kind of search ${now}, and Postgres reports no error.${waived}`;
  if (later) {
    return `Searches work today only because Postgres avoids the vector index. Once it takes the index, as it is near to doing, the worst kind ${later}.${waived}`;
  }
  return verdict === 'pass'
    ? 'Today, every kind of search that was measured returns enough of the right rows.'
    : `Today, searches do not pass: ${reason}.`;
}

export function afterwards({ fill, recall }: CandidateReport, { bars }: Report): string {
  return `With this change, the worst kind returns ${figure(fill, share)} of its rows, and finds ${figure(recall, share)} of ${nearest(bars.k)}.`;
}

export function nearest(k: number): string {
  return k === 1 ? 'the nearest rows' : `the ${integer(k)} nearest rows`;
}
