// Two stored reports, side by side.
import {
  meetsBar,
  score as asPrinted,
  uniqueBy,
  type CandidateReport,
  type Report,
  type SliceBuild,
  type SliceReport,
  type SliceSummary,
  type Verdict,
} from '../../core/index.js';
import { SCORE_NAMES, scoreIfFlipped, sliceStanding, type ScoreName } from '../standing.js';
import { conditionDifferences } from './conditions.js';

export interface DiffReport {
  readonly version: 1;
  readonly kind: 'diff';
  /** Comparing finds nothing new. */
  readonly findings: readonly [];
  readonly before: Run;
  readonly after: Run;
  /** What differs between the runs beside their figures, in words. */
  readonly differences: readonly string[];
  readonly candidates: readonly CandidateDiff[];
}

export interface Run {
  readonly id: string;
  readonly createdAt: string;
  readonly recommended: string | null;
}

/** A side is null where that run does not have it. */
export interface CandidateDiff {
  readonly name: string;
  readonly before: Verdict | null;
  readonly after: Verdict | null;
  readonly slices: readonly SliceDiff[];
}

export interface SliceDiff extends Pick<SliceReport, 'query' | 'corpus' | 'name'> {
  /** By recall and fill. `unclear` moved, but by no more than chance may explain. */
  readonly change: 'better' | 'worse' | 'mixed' | 'unclear' | 'same' | 'added' | 'removed';
  readonly before: SliceSide | null;
  readonly after: SliceSide | null;
}

export interface SliceSide extends SliceSummary {
  /** Whether it met the bars in all builds, in some or in none. */
  readonly standing: 'pass' | 'flaky' | 'fail';
  readonly builds: number;
  /** With the index forced where Postgres is near to taking it, if that is lower. */
  readonly forced: Readonly<Record<ScoreName, number>>;
}

type Measure = (build: SliceBuild) => number;

/** How far apart two runs' builds must lie. A few builds say little of their own spread. */
export const CLEAR_GAP = 0.1;

export function diffReports(before: Report, after: Report): DiffReport {
  const measures = measuresOf(before, after);
  return {
    version: 1,
    kind: 'diff',
    findings: [],
    before: runOf(before),
    after: runOf(after),
    differences: conditionDifferences(before, after),
    candidates: paired(before.candidates, after.candidates, ({ name }) => name).map((pair) =>
      candidateDiff(pair, measures),
    ),
  };
}

interface Pair<T> {
  readonly either: T;
  readonly before: T | undefined;
  readonly after: T | undefined;
}

function paired<T>(before: readonly T[], after: readonly T[], keyOf: (item: T) => string): Pair<T>[] {
  const [old, now] = [before, after].map((items) => new Map(items.map((item) => [keyOf(item), item])));
  return uniqueBy([...after, ...before], keyOf).map((either) => ({
    either,
    before: old?.get(keyOf(either)),
    after: now?.get(keyOf(either)),
  }));
}

function runOf({ id, createdAt, recommendation }: Report): Run {
  return { id, createdAt, recommended: recommendation.candidate };
}

/** The scores that mean the same in both runs, each as it is read off a build. */
function measuresOf({ bars: before }: Report, { bars: after }: Report): Measure[] {
  return SCORE_NAMES.filter((score) => score !== 'recall' || before.k === after.k).flatMap(
    (score): Measure[] => [
      ({ chosen }) => chosen[score],
      ...(before.planMargin === after.planMargin
        ? [(build: SliceBuild) => scoreIfFlipped(build, score)]
        : []),
    ],
  );
}

function candidateDiff(
  { either, before, after }: Pair<CandidateReport>,
  measures: readonly Measure[],
): CandidateDiff {
  const slices = paired(before?.slices ?? [], after?.slices ?? [], ({ query, corpus, name }) =>
    JSON.stringify([query, corpus, name]),
  );
  return {
    name: either.name,
    before: before?.verdict ?? null,
    after: after?.verdict ?? null,
    slices: slices.map((pair) => sliceDiff(pair, measures)),
  };
}

function sliceDiff({ either, before, after }: Pair<SliceReport>, measures: readonly Measure[]): SliceDiff {
  const { query, corpus, name } = either;
  const change = before && after ? changeOf(before, after, measures) : before ? 'removed' : 'added';
  return { query, corpus, name, change, before: sideOf(before), after: sideOf(after) };
}

function sideOf(slice: SliceReport | undefined): SliceSide | null {
  if (!slice) return null;
  const { recall, fill, p95Ms, work, builds } = slice;
  const least = (score: ScoreName) => Math.min(...builds.map((build) => scoreIfFlipped(build, score)));
  const forced = { recall: least('recall'), fill: least('fill') };
  return { standing: sliceStanding(slice), builds: builds.length, recall, fill, forced, p95Ms, work };
}

function changeOf(
  before: SliceReport,
  after: SliceReport,
  measures: readonly Measure[],
): SliceDiff['change'] {
  const runs = measures.map((measure) => ({
    old: before.builds.map(measure),
    now: after.builds.map(measure),
  }));
  const leads = (ahead: number[], behind: number[]) =>
    meetsBar(Math.min(...ahead) - Math.max(...behind), CLEAR_GAP);
  const rose = runs.some(({ old, now }) => leads(now, old));
  const fell = runs.some(({ old, now }) => leads(old, now));
  if (rose || fell) return rose && fell ? 'mixed' : rose ? 'better' : 'worse';
  return runs.some(({ old, now }) => asPrinted(Math.min(...now)) !== asPrinted(Math.min(...old)))
    ? 'unclear'
    : 'same';
}
