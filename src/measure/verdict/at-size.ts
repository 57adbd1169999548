import {
  count,
  describeScore,
  formatDuration,
  groupBy,
  mean,
  meetsBar,
  type AtSize,
} from '../../core/index.js';
import type { Scale } from '../../corpus/index.js';
import type { Bars } from '../../project/index.js';
import { findLastSize, fitMsPerWork, projectP95 } from '../growth/fit.js';
import { projectScanLoss, projectWork, usesIndexAt, type FillAndRecall } from '../growth/projection.js';
import { highScoresAt, lowScoresAt, type ScoreRanges } from '../growth/ranges.js';
import type { ProbeRecord } from '../probe/record.js';
import { isTypical } from '../probe/slice.js';
import { findWaiver } from '../rules/waivers.js';
import type { Trial } from '../runner/trial.js';
import type { JudgedSlice, JudgingCriteria } from './findings.js';
import { meanOverTraffic } from './traffic.js';

// Works out what a candidate's trials say of production's table: the range of its recall and fill there, its work, and
// whether all of that is sure to meet the bars.
export interface SizeJudgement extends Omit<AtSize, 'holdsUpTo'> {
  /** The bars that may be missed at that size, apart from those of waived rules. */
  readonly doubts: readonly SizeDoubt[];
  /** Finds `AtSize.holdsUpTo`, which takes many projections. */
  readonly findLimit: () => number | null;
}

export interface SizeDoubt {
  readonly query: string;
  readonly score: 'fill' | 'recall' | 'latency';
  /** Whether even the high end of the range misses the bar. */
  readonly isCertain: boolean;
  /** Whether an iterative scan may use up its budget. */
  readonly mayRunOut: boolean;
  readonly cause: string;
}

/** The parts of a `MeasuredCandidate` that are projected. */
interface SizeEvidence {
  readonly trials: readonly Pick<Trial, 'corpus' | 'queries'>[];
  readonly lowTrials?: SizeEvidence['trials'];
}

/** All probes of one statement on one corpus that stands for production, over its builds. */
interface ProjectedWorkload {
  readonly query: string;
  readonly scale: Scale;
  readonly rows: number;
  readonly records: readonly ProbeRecord[];
  /** The worst scores of any slice in any build. */
  readonly measured: FillAndRecall;
  readonly planMargin: number;
  /** Whether it gives only the low end of the range. */
  readonly isLowOnly: boolean;
  readonly isRecallOnly?: boolean;
}

export const RULE_FOR_SCORE = { fill: 'starvation', recall: 'low-recall', latency: 'slow-query' } as const;
/** No limit is looked for past this many rows. */
const MAX_ROWS = 1e9;
/** Where the mean of several scopes misses a bar, the worst of them misses it by up to this many times as much. */
const WORST_SCOPE_ODDS = 2;

/** `slices` are the judged slices of `measured.trials`, from which work and latency are projected. */
export function judgeAtSize(
  measured: SizeEvidence,
  slices: readonly JudgedSlice[],
  criteria: JudgingCriteria,
): SizeJudgement {
  const rangesUnder = (given: JudgingCriteria) =>
    groupBy(collectWorkloads(measured, given), ({ query }) => query).map((workloads) => ({
      workloads,
      ...rangesFor(workloads, given.bars),
    }));
  // A waiver excuses a doubt, and changes no figure.
  const unwaived = { ...criteria, waivers: [] };
  const ranges = rangesUnder(unwaived);
  const waivedRanges = criteria.waivers.length > 0 ? rangesUnder(criteria) : ranges;
  const worst = (score: 'fill' | 'recall') => ({
    low: Math.min(1, ...ranges.map((each) => each[score].low)),
    high: Math.min(1, ...ranges.map((each) => each[score].high)),
  });
  const meanWork = ({ trial, result }: JudgedSlice) =>
    mean(result.records.map((record) => projectWork(record, trial.scale?.growth ?? 1).work));
  return {
    recall: worst('recall'),
    fill: worst('fill'),
    work: meanOverTraffic(slices, criteria.traffic, meanWork),
    doubts: waivedRanges.flatMap(({ workloads, ...own }) => findDoubts(workloads, own, slices, criteria)),
    findLimit: () =>
      findLimit(
        ranges.map(({ workloads }) => workloads),
        slices,
        unwaived,
      ),
  };
}

function collectWorkloads(
  { trials, lowTrials = [] }: SizeEvidence,
  { bars, waivers }: JudgingCriteria,
): ProjectedWorkload[] {
  const all = [...trials, ...lowTrials].flatMap((trial) =>
    trial.queries.flatMap(({ scale, ...own }) => {
      const lowOnly = lowTrials.indexOf(trial);
      return scale && own.slices.length > 0 ? { ...own, scale, lowOnly, corpus: trial.corpus } : [];
    }),
  );
  return groupBy(all, ({ query, corpus, lowOnly }) => JSON.stringify([query, corpus, lowOnly])).flatMap(
    (builds) => {
      const [{ query, scale, rows, lowOnly, hasOtherCosts }] = builds;
      const results = builds.flatMap(({ slices }) => slices);
      const mayFlip = !findWaiver(waivers, 'latent-starvation', query);
      const scores = results.map((result) => (mayFlip ? result.ifFlipped : result.chosen));
      const workload = {
        query,
        scale,
        rows,
        records: [
          ...results.flatMap(({ slice, records }) => (slice.isSingledOut ? [] : records)),
          ...builds.flatMap(({ scopeRecords }) => scopeRecords),
        ],
        measured: {
          fill: Math.min(...scores.map(({ fill }) => fill)),
          recall: Math.min(...scores.map(({ recall }) => recall)),
        },
        planMargin: !mayFlip ? 0 : hasOtherCosts ? Infinity : bars.planMargin,
        isLowOnly: lowOnly >= 0,
      };
      // Queries that are unlike the rows test only recall, since the far probes have tested the length of the scan.
      const unlike = builds.flatMap(({ unlikeRecords }) => unlikeRecords);
      return unlike.length > 0
        ? [workload, { ...workload, records: unlike, isLowOnly: true, isRecallOnly: true }]
        : [workload];
    },
  );
}

function rangesFor(workloads: readonly ProjectedWorkload[], bars: Bars): ScoreRanges {
  const lows = lowScores(workloads, ({ scale }) => scale.growth);
  const highs = workloads.flatMap(({ records, scale: { growth, evidence }, planMargin, isLowOnly }) => {
    const pools = isLowOnly ? [] : highScoresAt(records, { growth, planMargin });
    if (evidence !== 'generated' || pools.length === 0) return pools;
    // Nothing is known of production's scopes. All of them may be like the best of the generated ones.
    return {
      fill: Math.max(...pools.map(({ fill }) => fill)),
      recall: Math.max(...pools.map(({ recall }) => recall)),
    };
  });
  const isProjected = workloads.some(({ scale }) => scale.growth > 1);
  const range = (score: 'fill' | 'recall') => {
    const low = lows[score];
    const widened = isProjected && !meetsBar(low, bars[score]) ? worstScopeScore(low, bars[score]) : low;
    return { low: widened, high: Math.max(low, Math.min(1, ...highs.map((each) => each[score]))) };
  };
  return { fill: range('fill'), recall: range('recall') };
}

/** Scopes differ most where their mean is poor, so the part of the loss that is under the bar is widened. */
function worstScopeScore(score: number, bar: number): number {
  const share = score / bar;
  return (bar * share) / (share + WORST_SCOPE_ODDS * (1 - share));
}

function lowScores(
  workloads: readonly ProjectedWorkload[],
  growthFor: (workload: ProjectedWorkload) => number,
): FillAndRecall {
  const hasHard = workloads.some(({ scale }) => scale.difficulty === 'hard');
  const lows = workloads.flatMap((workload) => {
    const { records, planMargin, measured, isLowOnly, isRecallOnly, scale } = workload;
    const options = { growth: growthFor(workload), planMargin };
    const projected = lowScoresAt(records, options);
    // Easy vectors say nothing of the recall of real ones. Without the hard ones, an index scan may miss anything.
    const usesIndex = () => records.some((record) => usesIndexAt(record, options.growth, planMargin));
    const recall = scale.difficulty !== 'easy' ? projected.recall : hasHard || !usesIndex() ? 1 : 0;
    const fill = scale.hasUntestedFilters && usesIndex() ? 0 : projected.fill;
    return [{ fill: isRecallOnly ? 1 : fill, recall }, ...(isLowOnly ? [] : [measured])];
  });
  return {
    fill: Math.min(...lows.map(({ fill }) => fill)),
    recall: Math.min(...lows.map(({ recall }) => recall)),
  };
}

function findDoubts(
  workloads: readonly [ProjectedWorkload, ...ProjectedWorkload[]],
  ranges: ScoreRanges,
  slices: readonly JudgedSlice[],
  criteria: JudgingCriteria,
): SizeDoubt[] {
  const { bars } = criteria;
  const [{ query, scale }] = workloads;
  const size = `at ${count(scale.judgedRows, 'row')}`;
  const doubts = findMissedScores(query, { fill: ranges.fill.low, recall: ranges.recall.low }, criteria).map(
    (score): SizeDoubt => {
      const { low, high } = ranges[score];
      const isCertain = !meetsBar(high, bars[score]);
      const mayRunOut = workloads.some((workload) => mayUseUpBudget(workload, bars));
      const figure = isCertain
        ? `gets ${high > 0 ? 'at most ' : ''}${describeScore(score, high, bars.k)}`
        : `may get ${low > 0 ? 'only ' : ''}${describeScore(score, low, bars.k)}`;
      const isUntested = score === 'fill' && scale.hasUntestedFilters;
      const why = isUntested
        ? ', as generated rows cannot test the filters of a function that is not followed'
        : mayRunOut
          ? ', as the iterative scan can stop at its limit there'
          : '';
      return {
        query,
        score,
        isCertain,
        mayRunOut,
        cause: `${size}, a search ${figure} (a pass needs ${Number((100 * bars[score]).toPrecision(10))}%)${why}`,
      };
    },
  );
  const p95Ms = projectLatency(query, slices, criteria, ({ trial }) => trial.scale?.growth ?? 1);
  if (p95Ms <= (bars.p95Ms ?? Infinity)) return doubts;
  const cause = `${size}, p95 may rise to ${formatDuration(p95Ms)}, where a pass needs ${bars.p95Ms ?? 0} ms`;
  return [...doubts, { query, score: 'latency', isCertain: false, mayRunOut: false, cause }];
}

/** Short results lower recall too, so a waiver of starvation excuses both. */
function findMissedScores(query: string, scores: FillAndRecall, { bars, waivers }: JudgingCriteria) {
  const missed = (['fill', 'recall'] as const).filter((score) => !meetsBar(scores[score], bars[score]));
  const isWaived = (score: 'fill' | 'recall') => findWaiver(waivers, RULE_FOR_SCORE[score], query);
  return missed.includes('fill') && isWaived('fill') ? [] : missed.filter((score) => !isWaived(score));
}

/** Whether the budget alone takes a good part of what the bar for recall allows, in the scopes that it hurts. */
function mayUseUpBudget({ records, scale: { growth }, planMargin }: ProjectedWorkload, bars: Bars): boolean {
  const losses = records.flatMap((record) => {
    const scan = usesIndexAt(record, growth, planMargin) ? record.index?.scan : undefined;
    return scan?.budget === undefined ? [] : 1 - projectScanLoss(scan, growth).recall;
  });
  return losses.length > 0 && mean(losses) > (1 - bars.recall) / 20;
}

/** The p95 of a statement's slowest slice, if there is a bar for it. A new scope is small however large the table is. */
function projectLatency(
  query: string,
  slices: readonly JudgedSlice[],
  { bars, waivers }: JudgingCriteria,
  growthFor: (slice: JudgedSlice) => number,
): number {
  if (bars.p95Ms === undefined || findWaiver(waivers, RULE_FOR_SCORE.latency, query)) return 0;
  const own = slices.filter(({ trial, result }) => trial.query === query && trial.scale && isTypical(result));
  const msPerWork = fitMsPerWork(own.flatMap(({ result }) => result.records));
  return Math.max(0, ...own.map((slice) => projectP95(slice.result.records, growthFor(slice), msPerWork)));
}

function findLimit(
  byQuery: readonly (readonly [ProjectedWorkload, ...ProjectedWorkload[]])[],
  slices: readonly JudgedSlice[],
  criteria: JudgingCriteria,
): number | null {
  const missesAt = (size: number) =>
    byQuery.some((workloads) => {
      const [{ query }] = workloads;
      const lows = lowScores(workloads, ({ rows }) => Math.max(1, size / rows));
      const p95Ms = projectLatency(query, slices, criteria, ({ trial }) => Math.max(1, size / trial.rows));
      return findMissedScores(query, lows, criteria).length > 0 || p95Ms > (criteria.bars.p95Ms ?? Infinity);
    });
  const workloads = byQuery.flat();
  const measuredRows = Math.min(...workloads.map(({ rows }) => rows));
  const judgedRows = Math.min(...workloads.map(({ scale }) => scale.judgedRows));
  if (!missesAt(judgedRows)) return findLastSize((size) => !missesAt(size), judgedRows, MAX_ROWS) ?? null;
  return missesAt(measuredRows)
    ? 0
    : (findLastSize((size) => !missesAt(size), measuredRows, judgedRows) ?? 0);
}
