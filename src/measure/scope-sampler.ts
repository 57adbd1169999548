import { groupBy, indexMethod, range, scanBudget, scansIteratively } from '../core/index.js';
import { MAX_PROBES, PROBE_KINDS, type ProbeKind, type ScopeProbes, type Workload } from '../corpus/index.js';
import type { Scope } from '../postgres/index.js';
import type { Bars } from '../project/index.js';
import { createObserver, ifFlipped, type Observation, type ProbeRun } from './observe.js';
import type { Subject } from './subject.js';

/** One scope's probes of one kind, as far as they have been run. */
export interface ScopeSample {
  readonly scope: Scope;
  readonly kind: ProbeKind;
  readonly observations: Observation[];
  /** How many probes were drawn. Some may have had nothing to find. */
  drawn: number;
}

/**
 * The first probes of all scopes come to about `total`, within these bounds for each kind and scope. A scope
 * whose plan no other has, as with its own index or partition, can fail in ways of its own, and so gets more.
 */
const SCREENING = { total: 240, least: 2, leastWithOwnPlan: 4, most: 15 };

/** An iterative scan that has used this share of its budget may run out of it on another query. */
const NEAR_BUDGET = 0.25;

/** Scans near their limit are the slowest, so only this many samples get more probes for it. The longest scans starve first. */
const MOST_NEAR_LIMIT = 20;

/** Runs probes of single scopes, for one statement on one build. */
export class ScopeSampler {
  private readonly observe;

  /** Each `build` starts at other probes, so that more builds are more probes too. */
  constructor(
    readonly subject: Subject,
    readonly workload: Workload,
    readonly probes: ScopeProbes,
    private readonly options: { readonly bars: Bars; readonly build: number; readonly onlyIfNear: boolean },
  ) {
    this.observe = createObserver(subject, workload, options.bars, options);
  }

  /** The first few probes of each scope. An exact search that gets one probe right needs no second. */
  async screen(scopes: readonly Scope[]): Promise<ScopeSample[]> {
    const firsts = [];
    for (const scope of scopes) firsts.push(await this.sample(scope, 'near', 1));
    const open = firsts.filter(({ observations }) => !observations.some(isExactAndRight));
    const share = Math.floor(SCREENING.total / (2 * open.length));

    const samples = [...firsts];
    for (const alike of groupBy(
      open,
      ({ observations: [first] }) => first && ifFlipped(first).first.plan.shape,
    )) {
      const least = alike.length > 1 ? SCREENING.least : SCREENING.leastWithOwnPlan;
      const size = Math.max(least, Math.min(SCREENING.most, share));
      for (const near of alike) {
        await this.extend(near, size);
        for (const kind of PROBE_KINDS.slice(1)) samples.push(await this.sample(near.scope, kind, size));
      }
    }
    // A few full results do not show how often a scan that is near its limit comes back short.
    const narrow = samples
      .filter((each) => isNarrowlyFull(each, this.subject))
      .sort((a, b) => longestScan(b) - longestScan(a));
    for (const sample of narrow.slice(0, MOST_NEAR_LIMIT)) await this.extend(sample, SCREENING.most);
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
    const most = Math.min(size, this.probes.supplyOf(scope, kind));
    const numbers = probeNumbers(this.options.build, most).slice(drawn);
    const { probes } = await this.probes.slice(this.subject.database, scope, kind, numbers);
    for (const probe of probes) sample.observations.push(await this.observe(probe));
    sample.drawn = size;
  }
}

/** The numbers of a build's first probes of one scope. No two builds share one. */
export function probeNumbers(build: number, count: number): number[] {
  return range(count).map((index) => (build - 1) * MAX_PROBES + index + 1);
}

/** Whether every result was full, although the filter discarded most of a scan that had few more rows to give. */
function isNarrowlyFull({ observations }: ScopeSample, { fallback, settings }: Subject): boolean {
  const outcomes = observations.map(ifFlipped);
  const isNearLimit = ({ first: { plan, keys, scannedRows } }: ProbeRun) =>
    scannedRows > 2 * keys.length &&
    plan.vectorIndexes
      .map(({ method }) => indexMethod(method))
      .some(
        (method) =>
          !scansIteratively(method, settings) || scannedRows > NEAR_BUDGET * scanBudget(method, settings),
      );
  return !fallback && outcomes.every(({ grade }) => grade.fill === 1) && outcomes.some(isNearLimit);
}

function longestScan({ observations }: ScopeSample): number {
  return Math.max(...observations.map((each) => ifFlipped(each).first.scannedRows));
}

function isExactAndRight(observation: Observation): boolean {
  const { first, grade } = ifFlipped(observation);
  return first.plan.vectorIndexes.length === 0 && grade.fill === 1 && grade.recall === 1;
}
