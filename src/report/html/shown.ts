import { count, hundredths, integer, type CandidateReport, type Report } from '../../core/index.js';
import { note, type HtmlContent } from './markup.js';

const MOST_CHARTED = 12;

/** The candidates that were measured. Of too many for a chart: the baseline, the winner and the best of the rest. */
export function chartedCandidates({ candidates, recommendation }: Report): CandidateReport[] {
  const measured = candidates.filter(({ slices }) => slices.length > 0);
  const leading = [candidates[0]?.name, recommendation.candidate, recommendation.closest];
  const rank = ({ name, verdict }: CandidateReport) =>
    leading.includes(name) ? 0 : verdict === 'pass' ? 1 : 2;
  const best = measured
    .toSorted(
      (a, b) =>
        rank(a) - rank(b) ||
        (rank(a) === 1 ? (a.work ?? 0) - (b.work ?? 0) : (b.recall ?? 0) - (a.recall ?? 0)),
    )
    .slice(0, MOST_CHARTED);
  return measured.filter((each) => best.includes(each));
}

export function omittedNote(report: Report): HtmlContent {
  const { length } = report.candidates.filter(({ slices }) => slices.length > 0);
  return (
    length > MOST_CHARTED &&
    note(
      `These are the best ${integer(MOST_CHARTED)} of ${count(length, 'candidate')}. The figures of all are under "Check every number".`,
    )
  );
}

/** Whether a corpus was made to defeat the index. */
export function isOnAdversarialCorpus({ corpus }: { readonly corpus: string }, { corpora }: Report): boolean {
  return corpora.some(({ name, kind }) => name === corpus && kind === 'adversarial');
}

/** A score as a percentage. */
export function scorePercent(value: number): string {
  return `${hundredths(value)}%`;
}

/** A bar as a percentage, with all of its digits. */
export function barPercent(bar: number): string {
  return `${Number((100 * bar).toPrecision(10))}%`;
}
