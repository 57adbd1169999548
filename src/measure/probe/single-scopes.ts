// A slice's mean can hide one failing scope among healthy ones. So a survey gives each scope a few probes of its own
// (screening), and gives more to those that look worst, until each is confirmed to pass or to fail.
import {
  at,
  evenlySpread,
  findIndexMethod,
  groupBy,
  mean,
  meetsBar,
  minBy,
  range,
  scanBudget,
  scansIteratively,
  standardError,
  sum,
} from '../../core/index.js';
import {
  MAX_PROBES,
  PROBE_KINDS,
  type ProbeKind,
  type ScopeProbes,
  type Workload,
} from '../../corpus/index.js';
import type { Scope } from '../../postgres/index.js';
import type { Bars, Project } from '../../project/index.js';
import type { StatementReview } from '../review/review.js';
import type { RuleId } from '../rules/all.js';
import { findWaiver } from '../rules/waivers.js';
import { explain } from './explain.js';
import { createObserver, ifFlipped, type Observation, type ProbeRun } from './observe.js';
import { toProbeRecord, type ProbeRecord } from './record.js';
import { summariseSlice, type SliceResult } from './slice.js';
import type { Subject } from './subject.js';

/** The probes of one kind that have been run so far for one scope. */
export interface ScopeSample {
  readonly scope: Scope;
  readonly kind: ProbeKind;
  readonly observations: Observation[];
  /** How many probes were asked for. There may be fewer observations, since a probe with no row to find is dropped. */
  drawn: number;
}

/** How far a sample's mean lies above its bar, and the standard error of that mean. */
interface ScopeScore {
  readonly probes: number;
  readonly margin: number;
  readonly error: number;
}

/** A score that has a bar, and the rule that reports a miss. */
interface Criterion {
  readonly rule: RuleId;
  readonly measure: 'fill' | 'recall';
  /** Whether the score is that of the chosen plans, or that of the forced plans wherever a plan is close to flipping. */
  readonly under: 'chosen' | 'ifFlipped';
}

const CRITERIA: readonly Criterion[] = [
  { rule: 'starvation', measure: 'fill', under: 'chosen' },
  { rule: 'low-recall', measure: 'recall', under: 'chosen' },
  { rule: 'latent-starvation', measure: 'fill', under: 'ifFlipped' },
  { rule: 'latent-starvation', measure: 'recall', under: 'ifFlipped' },
];

/** A table with no more scopes than this has all of them probed. */
const MAX_PROBED_SCOPES = 200;
/** At most this many scopes are planned. Postgres keeps statistics for far fewer values, and estimates all smaller scopes alike. */
const MAX_PLANNED_SCOPES = 2000;

/**
 * Screening runs about `total` probes in all, and from `min` to `max` for each scope and kind. A scope whose plan no
 * other scope has, as with its own index or partition, can fail in ways of its own, so its minimum is higher.
 */
const SCREENING = { total: 240, min: 2, minWithOwnPlan: 4, max: 15 };
/** An iterative scan that has used this share of its budget may run out on another query vector. */
const NEAR_BUDGET = 0.25;
/** Scans near their limit are slow, so only this many samples get extra probes for being near it. */
const MAX_NEAR_LIMIT = 20;

/**
 * How many standard errors a scope must lie under a bar to be confirmed as failing, by its number of probes. Dozens of
 * scopes are tested several times each, so a mean that is merely under the bar would often be a false alarm.
 */
const FAILURE_THRESHOLDS = [
  { probes: 15, errors: 3.5 },
  { probes: 30, errors: 3 },
  { probes: MAX_PROBES, errors: 2 },
];
/** With this many probes, a scope passes if its mean meets the bar. With fewer, it must be a standard error above the bar. */
const PROBES_TO_PASS = 30;
/** One failing scope settles the verdict, so a survey stops once it has this many failing slices. */
const MAX_FAILING = 3;

/**
 * Probes a workload's scopes one by one. `measured` holds the results of the workload's own slices.
 * It returns the scopes that were probed, their records, and a slice for each scope and kind of probe that misses a bar.
 */
export async function surveyScopes(
  subject: Subject,
  workload: Workload,
  { review, measured, build }: { review: StatementReview; measured: readonly SliceResult[]; build: number },
  { bars, waivers }: Pick<Project, 'bars' | 'waivers'>,
): Promise<{ failing: SliceResult[]; probed: Scope[]; records: ProbeRecord[] }> {
  const probes = workload.scopeProbes;
  const inForce = CRITERIA.filter(({ rule }) => !findWaiver(waivers, rule, review.query));
  const missed = inForce.filter(({ measure, under }) =>
    measured.some((result) => !meetsBar(result[under][measure], bars[measure])),
  );
  // A slice that fails today settles the verdict. If one fails only after a flip, a scope that fails today is still worth finding.
  if (!probes || missed.some(({ under }) => under === 'chosen')) {
    return { failing: [], probed: [], records: [] };
  }
  const criteria = inForce.filter(({ under }) => under === 'chosen' || missed.length === 0);

  const sampler = new ScopeSampler(subject, workload, probes, { bars, build, onlyIfNear: true });
  const samples = await sampler.screen(review);
  return {
    failing: await confirmFailures(sampler, samples, criteria, bars),
    probed: samples.map(({ scope }) => scope),
    records: samples.flatMap(({ observations }) =>
      observations.map((each) => toProbeRecord(subject, workload, each)),
    ),
  };
}

/**
 * Chooses the scopes to probe: all of them, if there are few enough. Otherwise it takes each scope that has its own
 * index or is in `touched`, and a spread of sizes for each shape of plan, so that every index and partition is probed.
 */
async function chooseScopes(
  subject: Subject,
  probes: ScopeProbes,
  { indexes }: StatementReview,
  touched: readonly Scope[],
): Promise<readonly Scope[]> {
  const { scopes } = probes;
  if (scopes.length <= MAX_PROBED_SCOPES) return scopes;

  const required = [...indexes.flatMap(({ ownScope }) => (ownScope ? [ownScope] : [])), ...touched];
  const chosen = new Set(required.map((scope) => probes.find(scope)));
  const others = scopes.filter((scope) => !chosen.has(scope));
  const half = MAX_PLANNED_SCOPES / 2;
  const smaller = others.slice(half);
  const planned = [];
  for (const scope of [...others.slice(0, half), ...evenlySpread(smaller, Math.min(smaller.length, half))]) {
    planned.push({ scope, shape: (await explain(subject, probes.inputFor(scope), {})).shape });
  }

  const byPlan = groupBy(planned, ({ shape }) => shape);
  const isAffordable = (quota: number) =>
    sum(byPlan.map(({ length }) => Math.min(length, quota))) <= MAX_PROBED_SCOPES;
  const quota = Math.max(1, range(MAX_PROBED_SCOPES + 1).findLast(isAffordable) ?? 1);
  for (const { scope } of byPlan.flatMap((alike) => evenlySpread(alike, quota))) chosen.add(scope);
  return scopes.filter((scope) => chosen.has(scope));
}

/** Runs probes of single scopes, for one statement on one build. */
export class ScopeSampler {
  private readonly observe;

  constructor(
    readonly subject: Subject,
    readonly workload: Workload,
    readonly probes: ScopeProbes,
    private readonly options: { readonly bars: Bars; readonly build: number; readonly onlyIfNear: boolean },
  ) {
    this.observe = createObserver(subject, workload, options.bars, options);
  }

  /** Runs the first few probes of each chosen scope. One that is searched exactly, and gets its first probe right, needs no more. */
  async screen(review: StatementReview, touched: readonly Scope[] = []): Promise<ScopeSample[]> {
    const scopes = await chooseScopes(this.subject, this.probes, review, touched);
    const samples = [];
    for (const scope of scopes) samples.push(await this.sample(scope, 'near', 1));
    const undecided = samples.filter(({ observations }) => !observations.some(isExactAndRight));
    const evenShare = Math.floor(SCREENING.total / (2 * undecided.length));

    const planShape = ({ observations: [first] }: ScopeSample) => first && ifFlipped(first).first.plan.shape;
    for (const alike of groupBy(undecided, planShape)) {
      const min = alike.length > 1 ? SCREENING.min : SCREENING.minWithOwnPlan;
      const size = Math.max(min, Math.min(SCREENING.max, evenShare));
      for (const sample of alike) {
        await this.extend(sample, size);
        for (const kind of PROBE_KINDS.slice(1)) samples.push(await this.sample(sample.scope, kind, size));
      }
    }
    // A few full results do not show how often a scan near its limit comes back short. The longest scans starve first.
    const atRisk = samples
      .filter((sample) => isFullButNearLimit(sample, this.subject))
      .sort((a, b) => longestScan(b) - longestScan(a));
    for (const sample of atRisk.slice(0, MAX_NEAR_LIMIT)) await this.extend(sample, SCREENING.max);
    return samples.filter(({ observations }) => observations.length > 0);
  }

  async sample(scope: Scope, kind: ProbeKind, size: number): Promise<ScopeSample> {
    const sample = { scope, kind, observations: [], drawn: 0 };
    await this.extend(sample, size);
    return sample;
  }

  /** Runs more probes, until `size` have been drawn. */
  async extend(sample: ScopeSample, size: number): Promise<void> {
    const { scope, kind, drawn } = sample;
    const available = Math.min(size, this.probes.supplyOf(scope, kind));
    const numbers = probeNumbers(this.options.build, available).slice(drawn);
    const { probes } = await this.probes.slice(this.subject.database, scope, kind, numbers);
    for (const probe of probes) sample.observations.push(await this.observe(probe));
    sample.drawn = size;
  }
}

/** Returns the numbers of a build's first probes of one scope. No two builds share a number, so each build adds new probes. */
export function probeNumbers(build: number, count: number): number[] {
  return range(count).map((index) => (build - 1) * MAX_PROBES + index + 1);
}

export function isConfirmedPassing({ probes, margin, error }: ScopeScore): boolean {
  return meetsBar(margin, probes >= PROBES_TO_PASS ? 0 : error);
}

export function isConfirmedFailing({ probes, margin, error }: ScopeScore): boolean {
  const threshold = FAILURE_THRESHOLDS.findLast((each) => probes >= each.probes);
  return threshold !== undefined && !meetsBar(margin + threshold.errors * error, 0);
}

/** Gives more probes to the samples that look worst, and returns a slice for each that is confirmed to fail. */
async function confirmFailures(
  sampler: ScopeSampler,
  samples: readonly ScopeSample[],
  criteria: readonly Criterion[],
  bars: Bars,
): Promise<SliceResult[]> {
  const { subject, workload, probes } = sampler;
  const scoreAll = (sample: ScopeSample) => criteria.map((each) => scoreSample(sample, each, bars));
  const failing: SliceResult[] = [];
  let undecided = samples.filter((sample) => hasLeaks(sample) || !scoreAll(sample).every(isConfirmedPassing));

  while (undecided.length > 0 && failing.length < MAX_FAILING) {
    const worst = minBy(undecided, (sample) => Math.min(...scoreAll(sample).map(({ margin }) => margin)));
    const scores = scoreAll(worst);
    const fails = hasLeaks(worst) || scores.some(isConfirmedFailing);
    if (!fails && !scores.every(isConfirmedPassing) && worst.drawn < MAX_PROBES) {
      const size = Math.max(at(FAILURE_THRESHOLDS, 0).probes, 2 * worst.drawn);
      await sampler.extend(worst, Math.min(MAX_PROBES, size));
      continue;
    }
    undecided = undecided.filter((sample) => sample !== worst);
    if (!fails) continue;
    const { scope, kind, observations } = worst;
    const probesRun = observations.map(({ chosen }) => chosen.probe);
    const slice = { name: probes.nameOf(scope, kind), isSingledOut: true, probes: probesRun };
    failing.push(await summariseSlice(subject, workload, slice, observations, bars));
  }
  return failing;
}

function scoreSample({ observations }: ScopeSample, { measure, under }: Criterion, bars: Bars): ScopeScore {
  const values = observations.map(
    (each) => (under === 'chosen' ? each.chosen : ifFlipped(each)).grade[measure],
  );
  return { probes: values.length, margin: mean(values) - bars[measure], error: standardError(values) };
}

function hasLeaks({ observations }: ScopeSample): boolean {
  return observations.some(({ chosen, forced }) => chosen.grade.leaks + (forced?.grade.leaks ?? 0) > 0);
}

/** Whether every result was full, although the filter discarded most of a scan that could not have gone on much longer. */
function isFullButNearLimit({ observations }: ScopeSample, { fallback, settings }: Subject): boolean {
  const runs = observations.map(ifFlipped);
  const isNearLimit = ({ first: { plan, keys, scannedRows } }: ProbeRun) =>
    scannedRows > 2 * keys.length &&
    plan.vectorIndexes.some((index) => {
      const method = findIndexMethod(index.method);
      return (
        !method ||
        !scansIteratively(method, settings) ||
        scannedRows > NEAR_BUDGET * scanBudget(method, settings)
      );
    });
  return !fallback && runs.every(({ grade }) => grade.fill === 1) && runs.some(isNearLimit);
}

function longestScan({ observations }: ScopeSample): number {
  return Math.max(...observations.map((each) => ifFlipped(each).first.scannedRows));
}

function isExactAndRight(observation: Observation): boolean {
  const { first, grade } = ifFlipped(observation);
  return first.plan.vectorIndexes.length === 0 && grade.fill === 1 && grade.recall === 1;
}
