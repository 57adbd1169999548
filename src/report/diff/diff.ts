// Two stored reports, side by side.
import { uniqueBy } from '../../collections.js';
import type { CandidateReport, Report, SliceReport, SliceSummary, Verdict } from '../report.js';
import { forcedFloor, SCORES, standingOf, type Score } from '../standing.js';
import { differencesOf } from './conditions.js';

export interface Diff {
  readonly version: 1;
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
}

/** Less than this does not show in two digits. */
const VISIBLE = 0.005;
/** How far apart two runs' builds must lie. A few builds say little of their own spread. */
export const CLEAR_GAP = 0.1;

export function diffReports(before: Report, after: Report): Diff {
  return {
    version: 1,
    findings: [],
    before: runOf(before),
    after: runOf(after),
    differences: differencesOf(before, after),
    candidates: paired(before.candidates, after.candidates, ({ name }) => name).map(candidateDiff),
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

function candidateDiff({ either, before, after }: Pair<CandidateReport>): CandidateDiff {
  const slices = paired(before?.slices ?? [], after?.slices ?? [], ({ query, corpus, name }) =>
    JSON.stringify([query, corpus, name]),
  );
  return {
    name: either.name,
    before: before?.verdict ?? null,
    after: after?.verdict ?? null,
    slices: slices.map(sliceDiff),
  };
}

function sliceDiff({ either: { query, corpus, name }, before, after }: Pair<SliceReport>): SliceDiff {
  const change = before && after ? changeOf(before, after) : before ? 'removed' : 'added';
  return { query, corpus, name, change, before: sideOf(before), after: sideOf(after) };
}

function sideOf(slice: SliceReport | undefined): SliceSide | null {
  if (!slice) return null;
  const { recall, fill, p95Ms, work, builds } = slice;
  return { standing: standingOf(slice), builds: builds.length, recall, fill, p95Ms, work };
}

function changeOf(before: SliceReport, after: SliceReport): SliceDiff['change'] {
  const leads = (ahead: SliceReport, behind: SliceReport) =>
    SCORES.some(
      (score) => Math.min(...byBuild(ahead, score)) - Math.max(...byBuild(behind, score)) >= CLEAR_GAP - 1e-9,
    );
  const [rose, fell] = [leads(after, before), leads(before, after)];
  if (rose || fell) return rose && fell ? 'mixed' : rose ? 'better' : 'worse';
  const hasMoved = SCORES.some((score) => Math.abs(after[score] - before[score]) >= VISIBLE);
  return hasMoved || standingOf(before) !== standingOf(after) ? 'unclear' : 'same';
}

/** A build that fails only with the index forced counts with that score. */
function byBuild({ builds }: SliceReport, score: Score): number[] {
  return builds.map((build) => Math.min(build.chosen[score], forcedFloor([build], score)));
}
