// Looks for regressions in single scopes, which can hardly move the mean of their size class. The first builds
// screen each scope with a few probes on both sides. A scope that seems to have regressed is then followed: it gets
// slices of its own in further builds. Only those builds decide, since the worst of many scopes looks bad by chance alone.
import { groupBy, mean, meetsBar, standardError, unique, uniqueBy } from '../../core/index.js';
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
  ifFlipped,
  planVariants,
  probeNumbers,
  ScopeSampler,
  toProbeResult,
  type ScopeSample,
} from '../../measure/index.js';
import type { Database, Scope } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { diffIndexLists, type Difference } from './differences.js';
import { MIN_DROP } from './noise.js';
import type { MeasuredStatement } from './pairs.js';
import { reviewsOf, type Side } from './pull-request.js';
import { affectsSearch, gradeBothSides, pairProbes, type PairedProbes } from './slice-comparison.js';

/** One scope's probes of one kind in one build, on both sides. */
export interface Screening extends PairedProbes {
  readonly query: string;
  readonly scope: Scope;
  readonly kind: ProbeKind;
}

/** One scope's probes of one kind on the head, before the base has run them. */
export interface HeadScreening extends ScopeSample {
  readonly sampler: ScopeSampler;
}

/** A drop of this size and this many standard errors makes a scope suspect. One that ends below a bar needs fewer errors. */
const SUSPECT = { drop: 0.05, errors: 3, errorsUnderBar: 2 };
/** At most this many suspects are followed. If more scopes have regressed, the worst of them are enough to fail the check. */
const MAX_FOLLOWED = 5;

/** The scopes whose own partial index or partition index the pull request adds, drops or redefines. */
export function scopesWithChangedIndex(query: string, head: Side, base: Side | undefined): Scope[] {
  const indexesOn = (side: Side | undefined) => reviewsOf(side, query).flatMap(({ indexes }) => indexes);
  const { dropped, built } = diffIndexLists(indexesOn(base), indexesOn(head));
  const scopes = [...dropped, ...built].flatMap(({ ownScope }) => (ownScope ? [ownScope] : []));
  return uniqueBy(scopes, (scope) => JSON.stringify(scope));
}

/** If only a few scopes have a changed index, they are followed from the first build, without waiting for the screening. */
export function scopesFollowedFromStart(query: string, head: Side, base: Side | undefined): readonly Scope[] {
  const changed = scopesWithChangedIndex(query, head, base);
  return changed.length <= MAX_FOLLOWED ? changed : [];
}

/** Runs a few probes of each chosen scope on the head, under each kind of plan that the statement can get. */
export async function screenHead(
  { subject, workload, trial, build }: MeasuredStatement,
  bars: Bars,
  changedScopes: readonly Scope[],
): Promise<HeadScreening[]> {
  const probes = workload.scopeProbes;
  if (!probes) return [];
  const samples = [];
  for (const variant of planVariants(subject)) {
    const sampler = new ScopeSampler(variant, workload, probes, { bars, build, onlyIfNear: true });
    for (const sample of await sampler.screen(trial, changedScopes)) samples.push({ ...sample, sampler });
  }
  return samples;
}

/** Runs the same probes on the base. Where the head's results are perfect it cannot have regressed, so the base is skipped. */
export async function screenBase(
  { subject, workload, trial, build }: MeasuredStatement,
  bars: Bars,
  samples: readonly HeadScreening[],
): Promise<Screening[]> {
  const probes = workload.scopeProbes;
  if (!probes) return [];
  const resultsOf = ({ observations }: ScopeSample) => observations.map(toProbeResult);
  const screenings = [];
  for (const samePlanKind of groupBy(samples, ({ sampler }) => sampler)) {
    const [{ sampler: head }] = samePlanKind;
    const variant = planVariants(subject).find(({ generic }) => generic === head.subject.generic) ?? subject;
    const sampler = new ScopeSampler(variant, workload, probes, { bars, build, onlyIfNear: false });
    const catalogs = { base: subject.catalog, head: head.subject.catalog };
    for (const sample of samePlanKind) {
      const { scope, kind, drawn } = sample;
      const found = probes.find(scope, head.probes);
      if (!found) continue;
      const after = resultsOf(sample);
      const before = isPerfect(sample) ? after : resultsOf(await sampler.sample(found, kind, drawn));
      screenings.push({ ...catalogs, query: trial.query, scope, kind, probes: pairProbes(before, after) });
    }
  }
  return screenings;
}

/** Picks the scopes of one statement that seem to have regressed most. New leaks come first, and then missed bars. */
export function suspectScopes(
  screenings: readonly Screening[],
  differences: readonly Difference[],
  bars: Bars,
): Scope[] {
  const suspects = groupBy(screenings, ({ scope }) => JSON.stringify(scope)).flatMap((own) => {
    const leaks = own.some(({ probes }) =>
      probes.some(({ base, head }) => head.chosen.leaks > base.chosen.leaks),
    );
    const priorities = [own, ...groupBy(own, ({ kind }) => kind)].flatMap((some) =>
      suspiciousDrops(some, differences, bars).map(({ drop, misses }) => drop + Number(misses)),
    );
    if (leaks) priorities.push(Number.MAX_VALUE);
    return priorities.length > 0 ? { scope: own[0].scope, priority: Math.max(...priorities) } : [];
  });
  return suspects
    .sort((a, b) => b.priority - a.priority)
    .slice(0, MAX_FOLLOWED)
    .map(({ scope }) => scope);
}

/** The probes that both sides run in one build for a followed scope. Both use the slice name that the head gives it. */
export interface ScopeRound {
  readonly name: string;
  readonly scope: Scope;
  readonly origin: ScopeProbes;
  readonly kind: ProbeKind;
  readonly numbers: readonly number[];
}

/**
 * Chooses one build's probes for the followed scopes. `isExhaustive` says whether a slice gets the most probes that
 * it can have.
 */
export function scopeRounds(
  { scopeProbes: probes }: Workload,
  followed: readonly Scope[],
  build: number,
  isExhaustive: (slice: string) => boolean,
): ScopeRound[] {
  if (!probes) return [];
  const scopes = unique(followed.map((scope) => probes.find(scope))).filter((scope) => scope !== undefined);
  return scopes.flatMap((scope) =>
    PROBE_KINDS.map((kind) => {
      const name = probes.nameOf(scope, kind);
      const size = Math.min(isExhaustive(name) ? MAX_PROBES : PROBES_PER_ROUND, probes.supplyOf(scope, kind));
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

function suspiciousDrops(screenings: readonly Screening[], differences: readonly Difference[], bars: Bars) {
  const isAffected = differences.some((each) => affectsSearch(each) || each.kind === 'statement');
  return [false, true].flatMap((isFlipped) => {
    const grades = screenings.flatMap((each) =>
      gradeBothSides(each, differences, isFlipped ? bars.planMargin : undefined),
    );
    return (['fill', 'recall'] as const).flatMap((metric) => {
      const drops = grades.map(({ base, head }) => base[metric] - head[metric]);
      const drop = mean(drops);
      const error = standardError(drops);
      const after = mean(grades.map(({ head }) => head[metric]));
      const misses = !meetsBar(after, bars[metric]);
      const crosses = misses && meetsBar(after + drop, bars[metric]);
      const isLikely = drop >= SUSPECT.errorsUnderBar * error;
      // A few empty results can cross a bar without reaching many standard errors. Following every such scope costs
      // builds, so it is done only if the pull request affects the search.
      const isSuspect =
        (crosses && (isAffected || isLikely)) ||
        (misses && isAffected && isLikely && drop >= MIN_DROP) ||
        ((misses || !isFlipped) && drop >= SUSPECT.drop && drop >= SUSPECT.errors * error);
      return isSuspect ? { drop, misses } : [];
    });
  });
}

function isPerfect({ observations }: ScopeSample): boolean {
  return observations
    .flatMap((each) => [each.chosen, ifFlipped(each)])
    .every(({ grade }) => grade.fill === 1 && grade.recall === 1);
}
