// A slice's mean can hide one failing scope among healthy ones. So each scope gets a few probes of its own,
// and those that look worst get more, until they are cleared or convicted.
import { at, mean, meetsBar, minBy, standardError } from '../core/index.js';
import { MAX_PROBES, type Workload } from '../corpus/index.js';
import type { Scope } from '../postgres/index.js';
import type { Bars, Project } from '../project/index.js';
import { chooseScopes } from './choose-scopes.js';
import { ifFlipped, type Observation } from './observe.js';
import type { StatementReview } from './review.js';
import type { RuleId } from './rules/rule.js';
import { findWaiver } from './rules/waivers.js';
import { ScopeSampler, type ScopeSample } from './scope-sampler.js';
import { summariseSlice, type SliceResult } from './slice.js';
import type { Subject } from './subject.js';

/** One of the scores that has a bar. */
interface Criterion {
  readonly rule: RuleId;
  readonly measure: 'fill' | 'recall';
  /** Whether it is taken under the vector index wherever the planner is near to choosing that. */
  readonly ifFlipped: boolean;
}

const CRITERIA: readonly Criterion[] = [
  { rule: 'starvation', measure: 'fill', ifFlipped: false },
  { rule: 'low-recall', measure: 'recall', ifFlipped: false },
  { rule: 'latent-starvation', measure: 'fill', ifFlipped: true },
  { rule: 'latent-starvation', measure: 'recall', ifFlipped: true },
];

/**
 * How many standard errors a scope must lie under a bar to be convicted, from so many probes on. Dozens of
 * scopes are looked at several times each, so a mean that is merely under the bar would be a false alarm.
 */
const CONVICTION = [
  { probes: 15, errors: 3.5 },
  { probes: 30, errors: 3 },
  { probes: MAX_PROBES, errors: 2 },
];

/** With this many probes, a mean that meets the bar clears a scope. With fewer, it must do so by a standard error. */
const ENOUGH_TO_CLEAR = 30;

/** One conviction settles the verdict, so the survey stops after this many slices. */
const MOST_CONVICTED = 3;

export interface Survey {
  /** A slice for each scope and kind of probe that misses a bar. */
  readonly convicted: readonly SliceResult[];
  readonly probed: readonly Scope[];
}

/** Probes the workload's scopes one by one. `measured` are the results of its slices. */
export async function surveyScopes(
  subject: Subject,
  workload: Workload,
  known: {
    readonly review: StatementReview;
    readonly measured: readonly SliceResult[];
    readonly build: number;
  },
  { bars, waivers }: Pick<Project, 'bars' | 'waivers'>,
): Promise<Survey> {
  const { review, measured, build } = known;
  const probes = workload.scopeProbes;
  const inForce = CRITERIA.filter(({ rule }) => !findWaiver(waivers, rule, review.query));
  const missed = inForce.filter(({ measure, ifFlipped }) =>
    measured.some((result) => !meetsBar(result[ifFlipped ? 'ifFlipped' : 'chosen'][measure], bars[measure])),
  );
  // A size class that already fails settles the verdict. If it fails only after a change of plan, we still look for a scope that fails today.
  if (!probes || missed.some(({ ifFlipped }) => !ifFlipped)) return { convicted: [], probed: [] };
  const criteria = inForce.filter(({ ifFlipped }) => !ifFlipped || missed.length === 0);

  const sampler = new ScopeSampler(subject, workload, probes, { bars, build, onlyIfNear: true });
  const samples = await sampler.screen(await chooseScopes(subject, probes, review));
  return {
    convicted: await followUp(sampler, samples, criteria, bars),
    probed: samples.map(({ scope }) => scope),
  };
}

/** Gives more probes to the samples that look worst, and returns a slice for each that is convicted. */
async function followUp(
  sampler: ScopeSampler,
  samples: readonly ScopeSample[],
  criteria: readonly Criterion[],
  bars: Bars,
): Promise<SliceResult[]> {
  const { subject, workload, probes } = sampler;
  const scoresOf = ({ observations }: ScopeSample) =>
    criteria.map((each) => scoreOf(observations, each, bars));
  const convicted: SliceResult[] = [];
  let suspects = samples.filter((sample) => leaks(sample) || !scoresOf(sample).every(isConfirmedPassing));

  while (suspects.length > 0 && convicted.length < MOST_CONVICTED) {
    const worst = minBy(suspects, (sample) => Math.min(...scoresOf(sample).map(({ margin }) => margin)));
    const scores = scoresOf(worst);
    const isGuilty = leaks(worst) || scores.some(isConfirmedFailing);
    if (!isGuilty && !scores.every(isConfirmedPassing) && worst.drawn < MAX_PROBES) {
      await sampler.extend(worst, Math.min(MAX_PROBES, Math.max(at(CONVICTION, 0).probes, 2 * worst.drawn)));
      continue;
    }
    suspects = suspects.filter((sample) => sample !== worst);
    if (!isGuilty) continue;
    const { scope, kind, observations } = worst;
    const asked = observations.map(({ chosen }) => chosen.probe);
    const slice = { name: probes.nameOf(scope, kind), isSingledOut: true, probes: asked };
    convicted.push(await summariseSlice(subject, workload, slice, observations, bars));
  }
  return convicted;
}

/** How far some probes' mean lies above its bar, and how well that is known. */
export interface ScopeScore {
  readonly probes: number;
  readonly margin: number;
  readonly error: number;
}

export function isConfirmedPassing({ probes, margin, error }: ScopeScore): boolean {
  return meetsBar(margin, probes >= ENOUGH_TO_CLEAR ? 0 : error);
}

export function isConfirmedFailing({ probes, margin, error }: ScopeScore): boolean {
  const needed = CONVICTION.findLast((each) => probes >= each.probes);
  return needed !== undefined && !meetsBar(margin + needed.errors * error, 0);
}

function scoreOf(observations: readonly Observation[], criterion: Criterion, bars: Bars): ScopeScore {
  const { measure } = criterion;
  const values = observations.map(
    (each) => (criterion.ifFlipped ? ifFlipped(each) : each.chosen).grade[measure],
  );
  return { probes: values.length, margin: mean(values) - bars[measure], error: standardError(values) };
}

function leaks({ observations }: ScopeSample): boolean {
  return observations.some(({ chosen, forced }) => chosen.grade.leaks + (forced?.grade.leaks ?? 0) > 0);
}
