// Compares two stored reports, slice by slice, for `advisor report BEFORE AFTER`.
import {
  formatInteger,
  formatScore,
  meetsBar,
  uniqueBy,
  type CandidateReport,
  type CommandReport,
  type Report,
  type SliceBuild,
  type SliceReport,
  type SliceSummary,
  type Verdict,
} from '../core/index.js';
import { describeBars, SCORE_NAMES, scoreIfFlipped, sliceStanding, type ScoreName } from './figures.js';

export interface DiffReport extends CommandReport<'diff'> {
  /** Always empty: no rule judges a comparison. */
  readonly findings: readonly [];
  readonly before: ComparedRun;
  readonly after: ComparedRun;
  /** A sentence for each input file or condition that differs between the runs. */
  readonly differences: readonly string[];
  readonly candidates: readonly CandidateDiff[];
}

export interface ComparedRun {
  readonly id: string;
  readonly createdAt: string;
  readonly recommended: string | null;
}

/** `before` or `after` is null if that run does not have the candidate. */
export interface CandidateDiff {
  readonly name: string;
  readonly before: Verdict | null;
  readonly after: Verdict | null;
  readonly slices: readonly SliceDiff[];
}

export interface SliceDiff extends Pick<SliceReport, 'query' | 'corpus' | 'name'> {
  /** How recall and fill changed. `unclear` means that they moved, but by no more than chance may explain. */
  readonly change: 'better' | 'worse' | 'mixed' | 'unclear' | 'same' | 'added' | 'removed';
  readonly before: SliceSide | null;
  readonly after: SliceSide | null;
}

/** A slice's results in one of the two runs. */
export interface SliceSide extends SliceSummary {
  /** Whether the slice met the bars in all builds, in some or in none. */
  readonly standing: 'pass' | 'flaky' | 'fail';
  readonly builds: number;
  /** The worst build's scores if the planner took the vector index wherever it is close to doing so. */
  readonly forced: Readonly<Record<ScoreName, number>>;
}

type BuildScore = (build: SliceBuild) => number;

/**
 * A score has clearly changed only if every build of one run beats every build of the other by this much.
 * The gap is fixed, because a run has too few builds to estimate their variance.
 */
export const CLEAR_GAP = 0.1;

export function diffReports(before: Report, after: Report): DiffReport {
  const scores = comparableScores(before, after);
  const candidates = pairByKey(before.candidates, after.candidates, ({ name }) => name);
  return {
    version: 1,
    kind: 'diff',
    findings: [],
    before: summariseRun(before),
    after: summariseRun(after),
    differences: describeDifferences(before, after),
    candidates: candidates.map((pair) => diffCandidate(pair, scores)),
  };
}

/** An item of either run, with its match in each. */
interface MatchedPair<T> {
  readonly either: T;
  readonly before: T | undefined;
  readonly after: T | undefined;
}

function pairByKey<T>(before: readonly T[], after: readonly T[], key: (item: T) => string): MatchedPair<T>[] {
  const earlier = new Map(before.map((item) => [key(item), item]));
  const later = new Map(after.map((item) => [key(item), item]));
  return uniqueBy([...after, ...before], key).map((either) => ({
    either,
    before: earlier.get(key(either)),
    after: later.get(key(either)),
  }));
}

function summariseRun({ id, createdAt, recommendation }: Report): ComparedRun {
  return { id, createdAt, recommended: recommendation.candidate };
}

/** Recall is comparable only at the same k, and scores with the index forced only at the same planMargin. */
function comparableScores({ bars: before }: Report, { bars: after }: Report): BuildScore[] {
  const names = SCORE_NAMES.filter((name) => name !== 'recall' || before.k === after.k);
  return names.flatMap((name): BuildScore[] => [
    ({ chosen }) => chosen[name],
    ...(before.planMargin === after.planMargin ? [(build: SliceBuild) => scoreIfFlipped(build, name)] : []),
  ]);
}

function diffCandidate(
  { either, before, after }: MatchedPair<CandidateReport>,
  scores: readonly BuildScore[],
): CandidateDiff {
  const slices = pairByKey(before?.slices ?? [], after?.slices ?? [], ({ query, corpus, name }) =>
    JSON.stringify([query, corpus, name]),
  );
  return {
    name: either.name,
    before: before?.verdict ?? null,
    after: after?.verdict ?? null,
    slices: slices.map((pair) => diffSlice(pair, scores)),
  };
}

function diffSlice(
  { either, before, after }: MatchedPair<SliceReport>,
  scores: readonly BuildScore[],
): SliceDiff {
  const { query, corpus, name } = either;
  const change = before && after ? classifyChange(before, after, scores) : before ? 'removed' : 'added';
  return { query, corpus, name, change, before: summariseSlice(before), after: summariseSlice(after) };
}

function summariseSlice(slice: SliceReport | undefined): SliceSide | null {
  if (!slice) return null;
  const { recall, fill, p95Ms, work, builds } = slice;
  const least = (name: ScoreName) => Math.min(...builds.map((build) => scoreIfFlipped(build, name)));
  const forced = { recall: least('recall'), fill: least('fill') };
  return { standing: sliceStanding(slice), builds: builds.length, recall, fill, forced, p95Ms, work };
}

function classifyChange(
  before: SliceReport,
  after: SliceReport,
  scores: readonly BuildScore[],
): SliceDiff['change'] {
  const runs = scores.map((read) => ({ old: before.builds.map(read), now: after.builds.map(read) }));
  const clearlyBeats = (ahead: number[], behind: number[]) =>
    meetsBar(Math.min(...ahead) - Math.max(...behind), CLEAR_GAP);
  const rose = runs.some(({ old, now }) => clearlyBeats(now, old));
  const fell = runs.some(({ old, now }) => clearlyBeats(old, now));
  if (rose) return fell ? 'mixed' : 'better';
  if (fell) return 'worse';
  const printsDifferently = runs.some(
    ({ old, now }) => formatScore(Math.min(...now)) !== formatScore(Math.min(...old)),
  );
  return printsDifferently ? 'unclear' : 'same';
}

function describeDifferences(before: Report, after: Report): string[] {
  const files = changedEntries(before.provenance.inputs, after.provenance.inputs).map(
    ({ name, old, now }) => {
      if (old === undefined) return `${name} is new.`;
      return now === undefined ? `${name} is no longer read.` : `${name} has changed.`;
    },
  );
  const conditions = changedEntries(runConditions(before), runConditions(after)).map(
    ({ name, old = 'none', now = 'none' }) => `${name}: ${old} before, ${now} after.`,
  );
  return [...files, ...conditions];
}

/** Everything apart from the input files that affects a run's figures, keyed by the label that the user sees. */
function runConditions(report: Report): Record<string, string> {
  const { engine, versions, profile, seed, builds, hardware, plannerSettings } = report.provenance;
  const sizes = report.corpora.map(
    ({ name, query, rows, dimensions }) =>
      [`${query} on ${name}`, `${formatInteger(rows)} x ${formatInteger(dimensions)}`] as const,
  );
  return {
    Bars: describeBars(report),
    planMargin: String(report.bars.planMargin),
    Engine: engine,
    Postgres: versions.postgres,
    pgvector: versions.pgvector,
    advisor: versions.advisor,
    Profile: profile ?? 'standard',
    Seed: String(seed),
    Builds: String(builds),
    Processor: hardware.cpu,
    ...Object.fromEntries(sizes),
    ...plannerSettings,
  };
}

function changedEntries(before: Readonly<Record<string, string>>, after: Readonly<Record<string, string>>) {
  return pairByKey(Object.entries(before), Object.entries(after), ([name]) => name)
    .map((pair) => ({ name: pair.either[0], old: pair.before?.[1], now: pair.after?.[1] }))
    .filter(({ old, now }) => old !== now);
}
