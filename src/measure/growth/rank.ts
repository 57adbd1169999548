// Chooses again, for the size that the table has in production.
import {
  count,
  describePageCost,
  describeTurningPoint,
  groupBy,
  minBy,
  type CandidateReport,
  type Growth,
  type Report,
} from '../../core/index.js';
import type { Project } from '../../project/index.js';
import { recommend, type Contender } from '../verdict/recommend.js';
import { meanOverQueries } from '../verdict/traffic.js';
import { reachesSize } from './growth.js';

type Ranking = Pick<Report, 'recommendation' | 'candidates'>;

interface Breakdown {
  readonly rows: number;
  readonly isMeasured: boolean;
  readonly reason: string;
}

/** Undefined where the ladder does not reach that size for every statement, by measuring or by projecting. */
export function rankAtSize(
  rows: number,
  report: Ranking,
  growth: readonly Growth[],
  project: Project,
): Ranking | undefined {
  const passing = report.candidates.filter(({ verdict }) => verdict === 'pass');
  const outlooks = passing.map((candidate) => {
    const own = growth.filter((each) => each.candidate === candidate.name);
    return { candidate, work: workAt(rows, own, project), breakdown: firstBreakdown(rows, own) };
  });
  if (outlooks.some(({ work }) => work === undefined)) return undefined;

  // If all are to break before that size, and some only by projection, the last of those to break is the best there is.
  const longest = Math.max(
    ...outlooks.map(({ breakdown }) => (breakdown?.isMeasured ? 0 : (breakdown?.rows ?? Infinity))),
  );
  const contenderOf = (candidate: CandidateReport): Contender => {
    const { work = null, breakdown } = outlooks.find((each) => each.candidate === candidate) ?? {};
    const isOut = breakdown && (breakdown.isMeasured || breakdown.rows < longest);
    // Latency is not projected, so work stands in for it.
    return isOut
      ? { ...candidate, verdict: 'flaky', reason: breakdown.reason }
      : { ...candidate, work, p50Ms: work };
  };
  const contenders = report.candidates.map(contenderOf);
  const { recommendation, reasons } = recommend(contenders, project.bars);

  const isProjected = growth.some(({ projected }) => projected?.rows === rows);
  const basis = `${isProjected ? 'projected to' : 'measured at'} ${count(rows, 'row')}`;
  const reasonFor = ({ name, reason }: Contender) => {
    const { breakdown } = outlooks.find(({ candidate }) => candidate.name === name) ?? {};
    if (!reasons.has(name)) return reason;
    if (breakdown && name === recommendation.candidate) {
      return `nothing is expected to hold at ${count(rows, 'row')}. This lasts longest: ${breakdown.reason}`;
    }
    if (isProjected && name === recommendation.candidate) {
      return `it met every bar where it was measured, and is projected to be the best choice at ${count(rows, 'row')}`;
    }
    return `${basis}, ${reasons.get(name) ?? reason}`;
  };
  const candidates = report.candidates.map((each, index) => ({
    ...each,
    reason: reasonFor(contenders[index] ?? each),
  }));
  const reason =
    candidates.find(({ name }) => name === recommendation.candidate)?.reason ?? recommendation.reason;
  return { recommendation: { ...recommendation, reason }, candidates };
}

/** Under whichever planner setting makes it more. */
function workAt(rows: number, growth: readonly Growth[], { queries, traffic }: Project): number | undefined {
  const workOf = ({ measured, projected }: Growth) =>
    measured.rungs.find((rung) => reachesSize(rung.rows, rows))?.work ?? projected?.work ?? NaN;
  const byQuery = groupBy(growth, ({ query }) => query).map((own) => ({
    query: own[0].query,
    value: Math.max(...own.map(workOf)),
  }));
  const work = byQuery.length === queries.length ? meanOverQueries(byQuery, traffic) : NaN;
  return Number.isNaN(work) ? undefined : work;
}

function firstBreakdown(rows: number, growth: readonly Growth[]): Breakdown | undefined {
  const measured = growth.flatMap((each) => {
    // A smaller table than the last may fail where that does not, and production is past it.
    const last = each.measured.rungs.at(-1);
    return last?.miss
      ? {
          rows: last.rows,
          isMeasured: true,
          reason: `measured at ${count(last.rows, 'row')}${describePageCost(each)}, ${last.miss}`,
        }
      : [];
  });
  const projected = growth.flatMap((each) =>
    (each.projected?.turns ?? [])
      .filter((turn) => turn.breaks && turn.rows <= rows)
      .map((turn) => ({
        rows: turn.rows,
        isMeasured: false,
        reason: `projected to about ${count(turn.rows, 'row')}${describePageCost(each)}, ${describeTurningPoint(turn)}`,
      })),
  );
  const all = [...measured, ...projected];
  return all.length > 0 ? minBy(all, (each) => (each.isMeasured ? 0 : each.rows)) : undefined;
}
