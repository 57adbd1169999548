// What a candidate's migration says of itself: what was wrong, on what evidence, and to what size the fix holds.
import {
  at,
  count,
  formatDuration,
  formatInteger,
  formatScore,
  isGeneratedCorpus,
  list,
  meetsBar,
  minBy,
  unique,
  uniqueBy,
  type ApplicationChange,
  type CandidateReport,
  type Report,
} from '../../core/index.js';
import { describeAtSize } from '../../report/index.js';

export interface MigrationEvidence {
  readonly report: Report;
  /** The candidate's results in that report. */
  readonly reported: CandidateReport;
  /** The results of the migration itself, in a table of `judgedRows`. */
  readonly rehearsed: CandidateReport;
  readonly judgedRows: number | undefined;
  readonly builds: number;
}

/** The paragraph that gives the reason for the migration. */
export function describeReason({
  report,
  reported,
  rehearsed,
  judgedRows,
  builds,
}: MigrationEvidence): string {
  const corpora = uniqueBy(report.corpora, ({ name }) => name).map(
    (corpus) => `${count(corpus.rows, isGeneratedCorpus(corpus) ? 'generated row' : 'row')} (${corpus.name})`,
  );
  const { fill, recall, p95Ms } = rehearsed;
  const rows = fill === 1 ? 'all of its rows' : `a fill of ${formatScore(fill ?? 0)}`;
  return [
    describeFault(report, reported),
    `With this change, the worst search got ${rows}, at a recall of ${formatScore(recall ?? 0)} and a p95 of ${formatDuration(p95Ms ?? 0)}, in ${count(builds, 'build')} of ${list(corpora)}.`,
    // If only the report left the candidate unproven, its range is the one that the warning above quotes.
    ...(reported.verdict === 'unproven' && rehearsed.verdict === 'pass'
      ? describeAtSize(reported, report)
      : describeAtSize(rehearsed, { ...report, judgedRows })),
  ].join(' ');
}

function describeFault({ candidates, starvation = [], bars }: Report, reported: CandidateReport): string {
  const baseline = at(candidates, 0);
  if (baseline.verdict === 'pass') {
    const share =
      (reported.atSize?.work ?? reported.work ?? 0) / (baseline.atSize?.work ?? baseline.work ?? 1);
    return `The searches meet their bars today, and will do ${share.toFixed(2)} times the work.`;
  }
  if (starvation.length === 0) return `Today, ${baseline.reason}.`;
  const worst = minBy(starvation, ({ rows, trueRows, forced }) => Number(forced) + rows / trueRows);
  const outcome = `as few as ${formatInteger(worst.rows)} of its ${count(worst.trueRows, 'row')}`;
  return worst.forced && meetsBar(baseline.fill ?? 0, bars.fill)
    ? `The query ${worst.query} is right today only because Postgres still sorts it exactly. Once the planner takes the vector index, it gets ${outcome}.`
    : `The query ${worst.query} gets ${outcome}, because the vector index stops before enough rows have passed its filter.`;
}

/** What must be read before anything else: that the candidate is unproven for the reason `doubt`, or was forced. */
export function describeWarnings({ verdict, reason }: CandidateReport, doubt: string | undefined): string[] {
  return [
    doubt === undefined ? [] : `UNPROVEN: it meets every bar on what was measured, but ${doubt}.`,
    verdict === 'pass' || verdict === 'unproven'
      ? []
      : `FORCED: its verdict was ${verdict}, since ${reason}.`,
  ].flat();
}

/** Sums up the application's part in a few words, however many queries and settings it has. */
export function summariseChanges(changes: readonly ApplicationChange[]): string {
  const words = { setting: 'SET LOCAL before', statement: 'a rewrite of', fallback: 'an exact fallback for' };
  const parts = Object.entries(words).flatMap(([kind, what]) => {
    const queries = unique(changes.filter((each) => each.kind === kind).map(({ query }) => query));
    const named = queries.length > 3 ? count(queries.length, 'query', 'queries') : list(queries);
    return queries.length > 0 ? `${what} ${named}` : [];
  });
  return list(parts);
}
