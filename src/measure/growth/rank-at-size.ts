// Chooses the recommendation again, for the size that the table has in production.
import {
  at,
  count,
  describePageCost,
  describeTurningPoint,
  groupBy,
  minBy,
  type Growth,
  type Report,
} from '../../core/index.js';
import type { Project } from '../../project/index.js';
import { recommend, type Contender } from '../verdict/recommend.js';
import { meanOverQueries } from '../verdict/traffic.js';
import { reachesSize } from './summarise-growth.js';

type CandidateRanking = Pick<Report, 'recommendation' | 'candidates'>;

/** The table size at which a candidate starts to miss a bar or a cap. */
interface GrowthFailure {
  readonly rows: number;
  /** Whether it was seen in the size sweep, and is not only projected. */
  readonly isMeasured: boolean;
  readonly reason: string;
}

/** Returns undefined unless every passing candidate's work at `rows` is known for every statement, by measuring or projecting. */
export function rankAtSize(
  rows: number,
  ranking: CandidateRanking,
  growth: readonly Growth[],
  project: Project,
): CandidateRanking | undefined {
  const atSize = new Map<string, { work: number; failure: GrowthFailure | undefined }>();
  for (const { name } of ranking.candidates.filter(({ verdict }) => verdict === 'pass')) {
    const own = growth.filter(({ candidate }) => candidate === name);
    const work = workAtSize(rows, own, project);
    if (work === undefined) return undefined;
    atSize.set(name, { work, failure: firstFailure(rows, own) });
  }

  // If every candidate fails before that size, and some only by projection, the last of those to fail stays in the running.
  const lastsUntil = [...atSize.values()].map(({ failure }) =>
    failure?.isMeasured ? 0 : (failure?.rows ?? Infinity),
  );
  const longest = Math.max(...lastsUntil);
  const contenders = ranking.candidates.map((candidate): Contender => {
    const { work = null, failure } = atSize.get(candidate.name) ?? {};
    const isOut = failure && (failure.isMeasured || failure.rows < longest);
    // Latency is not projected, so work is compared in its place.
    return isOut
      ? { ...candidate, verdict: 'flaky', reason: failure.reason }
      : { ...candidate, work, p50Ms: work };
  });
  const { recommendation, reasons } = recommend(contenders, project.bars);

  const size = count(rows, 'row');
  const isProjected = growth.some(({ projected }) => projected?.rows === rows);
  const reasonFor = ({ name, reason }: Contender) => {
    if (!reasons.has(name)) return reason;
    const failure = atSize.get(name)?.failure;
    if (failure && name === recommendation.candidate) {
      return `nothing is expected to hold at ${size}. This lasts longest: ${failure.reason}`;
    }
    if (isProjected && name === recommendation.candidate) {
      return `it met every bar where it was measured, and is projected to be the best choice at ${size}`;
    }
    return `${isProjected ? 'projected to' : 'measured at'} ${size}, ${reasons.get(name) ?? reason}`;
  };
  const candidates = ranking.candidates.map((each, index) => ({
    ...each,
    reason: reasonFor(at(contenders, index)),
  }));
  const { reason } = candidates.find(({ name }) => name === recommendation.candidate) ?? recommendation;
  return { recommendation: { ...recommendation, reason }, candidates };
}

/** Returns a candidate's mean work at a size. Each statement counts with the planner setting under which it does the most work. */
function workAtSize(
  rows: number,
  growth: readonly Growth[],
  { queries, traffic }: Project,
): number | undefined {
  const workUnder = ({ measured, projected }: Growth) =>
    measured.rungs.find((step) => reachesSize(step.rows, rows))?.work ?? projected?.work ?? NaN;
  const byQuery = groupBy(growth, ({ query }) => query).map((settings) => ({
    query: settings[0].query,
    value: Math.max(...settings.map(workUnder)),
  }));
  const work = byQuery.length === queries.length ? meanOverQueries(byQuery, traffic) : NaN;
  return Number.isNaN(work) ? undefined : work;
}

/** Returns a candidate's first measured failure, or else its earliest projected failure up to `maxRows`. */
function firstFailure(maxRows: number, growth: readonly Growth[]): GrowthFailure | undefined {
  const projected = [];
  for (const each of growth) {
    // Only the largest measured size counts. A miss at a smaller size does not matter, as production is past it.
    const largest = each.measured.rungs.at(-1);
    if (largest?.miss) {
      const reason = `measured at ${count(largest.rows, 'row')}${describePageCost(each)}, ${largest.miss}`;
      return { rows: largest.rows, isMeasured: true, reason };
    }
    for (const turn of each.projected?.turns ?? []) {
      if (!turn.breaks || turn.rows > maxRows) continue;
      const reason = `projected to about ${count(turn.rows, 'row')}${describePageCost(each)}, ${describeTurningPoint(turn)}`;
      projected.push({ rows: turn.rows, isMeasured: false, reason });
    }
  }
  return projected.length > 0 ? minBy(projected, ({ rows }) => rows) : undefined;
}
