// A change can ruin one scope and hardly move the mean of its size class. So the first builds give each scope
// a few probes on both sides. A scope that seems to have fallen gets slices of its own in further builds, and
// only those decide, since the worst of many scopes looks bad by luck alone.
import { groupBy, mean, meetsBar, minBy, standardError, unique, uniqueBy } from '../../core/index.js';
import {
  MAX_PROBES,
  PROBE_KINDS,
  PROBES_PER_ROUND,
  type ProbeKind,
  type ScopeProbes,
  type Slice,
  type Workload,
} from '../../corpus/index.js';
import {
  chooseScopes,
  ifFlipped,
  planVariants,
  probeNumbers,
  ScopeSampler,
  toProbeResult,
  type ProbeResult,
  type ScopeSample,
  type StatementReview,
  type Subject,
} from '../../measure/index.js';
import type { Database, Scope } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { hasIndex } from '../../sql/index.js';
import { affectsSearch, gradeBothSides, type PairedProbes } from './contrast.js';
import type { Difference } from './differences.js';
import { MIN_DROP } from './noise.js';
import type { Side } from './side.js';

/** One scope's probes of one kind in one build, on both sides. */
export interface Screening extends PairedProbes {
  readonly query: string;
  readonly scope: Scope;
  readonly kind: ProbeKind;
}

/** The head's answers to one scope's probes of one kind, before the base is asked. */
export interface HeadScreening extends ScopeSample {
  readonly subject: Subject;
  readonly origin: ScopeProbes;
  readonly readings: readonly ProbeResult[];
}

/** One side's statement on one build. */
export interface ProbedStatement {
  readonly subject: Subject;
  readonly workload: Workload;
  readonly bars: Bars;
  readonly build: number;
}

/** Any fall of this size and this many standard errors is followed up. One that ends under a bar needs fewer. */
const SUSPECT = { fall: 0.05, errors: 3, errorsUnderBar: 2 };
/** If more scopes than this have fallen, the worst of them show it. */
const MOST_FOLLOWED = 5;

/** The scopes whose own index the change adds, drops or builds differently. */
export function scopesWithChangedIndex(query: string, head: Side, base: Side | undefined): Scope[] {
  const [before = [], after = []] = [base, head].map((side) =>
    side?.reviews.filter((review) => review.query === query).flatMap(({ indexes }) => indexes),
  );
  const changed = [
    ...before.filter((index) => !hasIndex(after, index)),
    ...after.filter((index) => !hasIndex(before, index)),
  ];
  return uniqueBy(
    changed.flatMap(({ ownScope }) => (ownScope ? [ownScope] : [])),
    (scope) => JSON.stringify(scope),
  );
}

/** A few touched scopes need no screening to be worth slices of their own. */
export function followedFromStart(touched: readonly Scope[]): readonly Scope[] {
  return touched.length <= MOST_FOLLOWED ? touched : [];
}

export async function screenHead(
  { subject: own, workload, bars, build }: ProbedStatement,
  review: StatementReview,
  touched: readonly Scope[],
): Promise<HeadScreening[]> {
  const probes = workload.scopeProbes;
  if (!probes) return [];
  const samples = [];
  for (const subject of planVariants(own)) {
    const sampler = new ScopeSampler(subject, workload, probes, { bars, build, onlyIfNear: true });
    for (const sample of await sampler.screen(await chooseScopes(subject, probes, review, touched))) {
      const readings = sample.observations.map((each) => toProbeResult(each, workload.floats));
      samples.push({ ...sample, subject, origin: probes, readings });
    }
  }
  return samples;
}

/** Asks the base the same probes. Where the head got them all right it cannot have fallen, so the base is spared. */
export async function screenBase(
  { subject: own, workload, bars, build }: ProbedStatement,
  samples: readonly HeadScreening[],
): Promise<Screening[]> {
  const probes = workload.scopeProbes;
  if (!probes) return [];
  const screenings = [];
  for (const alike of groupBy(samples, ({ subject }) => subject.generic)) {
    const [{ subject: head }] = alike;
    const subject = planVariants(own).find(({ generic }) => generic === head.generic) ?? own;
    const sampler = new ScopeSampler(subject, workload, probes, { bars, build, onlyIfNear: false });
    for (const sample of alike) {
      const { scope, origin, kind, drawn } = sample;
      const found = probes.find(scope, origin);
      if (!found) continue;
      const before = isPerfect(sample)
        ? sample.readings
        : (await sampler.sample(found, kind, drawn)).observations.map((each) =>
            toProbeResult(each, workload.floats),
          );
      const readings = sample.readings.flatMap((reading) => {
        const partner = before.find(({ probe }) => probe.number === reading.probe.number);
        return partner ? { base: partner, head: reading } : [];
      });
      screenings.push({
        query: head.query.name,
        scope,
        kind,
        readings,
        head: head.catalog,
        base: own.catalog,
      });
    }
  }
  return screenings;
}

/** Of one statement's screenings, the scopes that seem to have fallen furthest. Those that miss a bar go first. */
export function suspectScopes(
  screenings: readonly Screening[],
  differences: readonly Difference[],
  bars: Bars,
): Scope[] {
  const suspects = groupBy(screenings, ({ scope }) => JSON.stringify(scope)).flatMap((own) => {
    const leaks = own.some(({ readings }) =>
      readings.some(({ base, head }) => head.chosen.leaks > base.chosen.leaks),
    );
    const gravities = [own, ...groupBy(own, ({ kind }) => kind)].flatMap((some) =>
      suspiciousFalls(some, differences, bars).map(({ fall, misses }) => fall + Number(misses)),
    );
    if (leaks) gravities.push(Number.MAX_VALUE);
    return gravities.length > 0 ? { scope: own[0].scope, gravity: Math.max(...gravities) } : [];
  });
  return suspects
    .sort((a, b) => b.gravity - a.gravity)
    .slice(0, MOST_FOLLOWED)
    .map(({ scope }) => scope);
}

/** The probes that both sides answer in one build, for a scope that is followed up. The head's statement names the slice. */
export interface ScopeRound {
  readonly name: string;
  readonly scope: Scope;
  readonly origin: ScopeProbes;
  readonly kind: ProbeKind;
  readonly numbers: readonly number[];
}

/** `isExhaustive` tells from a slice's name whether it gets all the probes that a slice can have. */
export function scopeRounds(
  { scopeProbes: probes }: Workload,
  followed: readonly Scope[],
  build: number,
  isExhaustive: (slice: string) => boolean,
): ScopeRound[] {
  if (!probes) return [];
  return unique(followed.map((scope) => probes.find(scope)).filter((scope) => scope !== undefined)).flatMap(
    (scope) =>
      PROBE_KINDS.map((kind) => {
        const name = probes.nameOf(scope, kind);
        const size = Math.min(
          isExhaustive(name) ? MAX_PROBES : PROBES_PER_ROUND,
          probes.supplyOf(scope, kind),
        );
        return { name, scope, origin: probes, kind, numbers: probeNumbers(build, size) };
      }),
  );
}

export async function drawScopeSlices(
  database: Database,
  { scopeProbes: probes }: Workload,
  rounds: readonly ScopeRound[],
): Promise<Slice[]> {
  const slices = [];
  for (const { name, scope, origin, kind, numbers } of rounds) {
    const found = probes?.find(scope, origin);
    const slice = found && (await probes?.slice(database, found, kind, numbers));
    if (slice && slice.probes.length > 0) slices.push({ ...slice, name, isExhaustive: true });
  }
  return slices;
}

/** The scope of some pairs' readings whose score fell furthest. */
export function mostRegressedScope(
  pairs: readonly PairedProbes[],
  measure: 'fill' | 'recall',
): Scope | undefined {
  const scopes = groupBy(
    pairs.flatMap(({ readings }) => readings),
    ({ head }) => JSON.stringify(head.probe.scope),
  );
  const change = (own: PairedProbes['readings']) =>
    mean(own.map(({ base, head }) => head.chosen[measure] - base.chosen[measure]));
  return scopes.length > 1 ? minBy(scopes, change)[0].head.probe.scope : undefined;
}

function suspiciousFalls(screenings: readonly Screening[], differences: readonly Difference[], bars: Bars) {
  const hasCause = differences.some((each) => affectsSearch(each) || each.kind === 'statement');
  return [false, true].flatMap((isFlipped) => {
    const grades = screenings.flatMap((each) =>
      gradeBothSides(each, differences, isFlipped ? bars.planMargin : undefined),
    );
    return (['fill', 'recall'] as const).flatMap((measure) => {
      const falls = grades.map(({ base, head }) => base[measure] - head[measure]);
      const [fall, error] = [mean(falls), standardError(falls)];
      const after = mean(grades.map(({ head }) => head[measure]));
      const misses = !meetsBar(after, bars[measure]);
      const crosses = misses && meetsBar(after + fall, bars[measure]);
      const isLikely = fall >= SUSPECT.errorsUnderBar * error;
      // A few empty results cross a bar and are not many standard errors. Following up every such scope
      // costs builds, so that is done only for a change that bears on the search.
      const isSuspect =
        (crosses && (hasCause || isLikely)) ||
        (misses && hasCause && isLikely && fall >= MIN_DROP) ||
        ((misses || !isFlipped) && fall >= SUSPECT.fall && fall >= SUSPECT.errors * error);
      return isSuspect ? { fall, misses } : [];
    });
  });
}

function isPerfect({ observations }: ScopeSample): boolean {
  return observations
    .flatMap((each) => [each.chosen, ifFlipped(each)])
    .every(({ grade }) => grade.fill === 1 && grade.recall === 1);
}
