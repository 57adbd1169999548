// Adds up the probes of one scope on a live database, and decides when they settle its verdict.
import {
  meetsBar,
  minBy,
  sum,
  unique,
  type AuditedScope,
  type AuditProbeKind,
  type AuditVerdict,
  type ProbeKindScores,
} from '../../core/index.js';
import { MOST_PROBES } from '../../corpus/index.js';
import type { Bars } from '../../project/index.js';
import type { Index } from '../../sql/index.js';
import type { Grade } from '../probe/observe.js';

/** What a batch of searches cost, in total. */
export interface BatchCost {
  readonly searches: number;
  readonly work: number;
  readonly elapsedMs: number;
  /** How many rows the vector indexes returned, and how many of those were deleted or not yet committed. */
  readonly scannedRows: number;
  readonly deadRows: number;
  /** How many searches were short, and so would be followed by the fallback. */
  readonly fallbacks: number;
  readonly indexes: readonly Index[];
}

/**
 * How a verdict is reached. Today's searches fail only on strong evidence, so that a healthy database raises no alarm.
 * A fix must clear the bar of recall with all of its range, and is given up on weaker evidence, since there are others.
 */
export const STANDARDS = {
  today: { recallSlack: 0.02, errorsToFail: 2.5, mostProbes: MOST_PROBES },
  fix: { recallSlack: 0, errorsToFail: 1, mostProbes: 160 },
};
export type Standard = (typeof STANDARDS)[keyof typeof STANDARDS];

/** A range reaches this many standard errors to each side of its mean. */
const RANGE_ERRORS = 2.5;
/** No number of probes proves a mean of 0.99, so the range of a fill that meets its bar may end this far below it. */
const FILL_SLACK = 0.02;
/** This is added to the squared deviations, since a few perfect probes prove little. With it, a pass takes 32. */
const ASSUMED_DEVIATION = 0.14;
/** If so many probes of one kind all have no row to find, there is taken to be none. */
const ENOUGH_EMPTY = 16;

class Score {
  private count = 0;
  private total = 0;
  private squares = 0;

  add(value: number): void {
    this.count++;
    this.total += value;
    this.squares += value ** 2;
  }

  get mean(): number {
    return this.total / this.count;
  }

  bound(errors: number): number {
    const deviations = Math.max(0, this.squares - this.total * this.mean) + ASSUMED_DEVIATION;
    return Math.min(1, Math.max(0, this.mean + (errors * Math.sqrt(deviations)) / this.count));
  }

  summarise(): ProbeKindScores['recall'] {
    return { mean: this.mean, low: this.bound(-RANGE_ERRORS), high: this.bound(RANGE_ERRORS) };
  }
}

class KindTally {
  /** How many probes were run, and how many of them had a row to find. */
  tried = 0;
  graded = 0;
  rows = 0;
  trueRows = 0;
  readonly recall = new Score();
  readonly fill = new Score();

  constructor(
    readonly kind: AuditProbeKind,
    public available: number,
  ) {}

  get isExhausted(): boolean {
    return this.tried >= this.available || (this.graded === 0 && this.tried >= ENOUGH_EMPTY);
  }
}

export class ScopeTally {
  cost: BatchCost = {
    searches: 0,
    work: 0,
    elapsedMs: 0,
    scannedRows: 0,
    deadRows: 0,
    fallbacks: 0,
    indexes: [],
  };
  private readonly kinds: readonly KindTally[];

  /** With `isAlwaysFull`, an exact fallback makes up for every short result, so fill needs no evidence. */
  constructor(
    available: ReadonlyMap<AuditProbeKind, number>,
    private readonly bars: Bars,
    private readonly standard: Standard,
    private readonly isAlwaysFull = false,
  ) {
    this.kinds = [...available].map(
      ([kind, most]) => new KindTally(kind, Math.min(most, standard.mostProbes)),
    );
  }

  /** Adds one kind's probes of a round. A probe with no row to find has no grade. None at all means that none can be made. */
  addGrades(kind: AuditProbeKind, grades: readonly (Grade | undefined)[]): void {
    const tally = this.kinds.find((each) => each.kind === kind) as KindTally;
    if (grades.length === 0) tally.available = tally.tried;
    tally.tried += grades.length;
    for (const { rows, trueRows, recall, fill } of grades.filter((grade) => grade !== undefined)) {
      tally.graded++;
      tally.rows += rows;
      tally.trueRows += trueRows;
      tally.recall.add(recall);
      tally.fill.add(fill);
    }
  }

  addCost(more: BatchCost): void {
    this.cost = addCosts(this.cost, more);
  }

  get probes(): number {
    return sum(this.kinds.map(({ graded }) => graded));
  }

  /** Whether the statement's other filters leave the scope no row to find. */
  get isEmpty(): boolean {
    return this.probes === 0 && this.cost.searches > 0 && this.kinds.every(({ isExhausted }) => isExhausted);
  }

  get isPerfect(): boolean {
    return this.probes > 0 && this.graded().every(({ recall, fill }) => recall.mean === 1 && fill.mean === 1);
  }

  /** The worst kind of probe decides. */
  get verdict(): AuditVerdict {
    const verdicts = this.kinds
      .filter((each) => each.graded > 0 || !each.isExhausted)
      .map((each) => this.judge(each));
    if (verdicts.includes('fail')) return 'fail';
    return verdicts.length > 0 && !verdicts.includes('unproven') ? 'pass' : 'unproven';
  }

  /** The kinds of which more probes could settle the verdict, each with how many it has had and may still have. */
  get inDoubt(): { kind: AuditProbeKind; done: number; left: number }[] {
    if (this.verdict !== 'unproven') return [];
    const open = this.kinds.filter((each) => !each.isExhausted && this.judge(each) === 'unproven');
    // One kind that fails settles the scope, so while one is under a bar, the others can wait.
    const missing = open.filter((each) => each.graded > 0 && !this.meetsBars(each));
    return (missing.length > 0 ? missing : open).map(({ kind, tried, available }) => {
      return { kind, done: tried, left: available - tried };
    });
  }

  /** Each figure is that of the kind of probe that does worst on it. */
  summarise(): Pick<AuditedScope, 'probes' | 'recall' | 'fill' | 'returnedRows' | 'trueRows' | 'kinds'> {
    const graded = this.graded();
    const emptiest = graded.length > 0 ? minBy(graded, ({ fill }) => fill.mean) : undefined;
    return {
      probes: this.probes,
      recall: emptiest ? Math.min(...graded.map(({ recall }) => recall.mean)) : null,
      fill: emptiest?.fill.mean ?? null,
      returnedRows: emptiest ? emptiest.rows / emptiest.graded : null,
      trueRows: emptiest ? emptiest.trueRows / emptiest.graded : null,
      kinds: graded.map(({ kind, graded: probes, recall, fill }) => {
        return { kind, probes, recall: recall.summarise(), fill: fill.summarise() };
      }),
    };
  }

  private graded(): KindTally[] {
    return this.kinds.filter(({ graded }) => graded > 0);
  }

  private meetsBars({ recall, fill }: KindTally): boolean {
    return meetsBar(recall.mean, this.bars.recall) && meetsBar(fill.mean, this.bars.fill);
  }

  private judge(tally: KindTally): AuditVerdict {
    const { kind, graded, recall, fill, isExhausted } = tally;
    if (graded === 0) return 'unproven';
    const { bars, standard } = this;
    const meetsBars = this.meetsBars(tally);
    // The logged queries are the traffic itself, and not a sample of rows that stands for it.
    if (kind === 'logged' && isExhausted) return meetsBars ? 'pass' : 'fail';
    const { errorsToFail, recallSlack } = standard;
    if (recall.bound(errorsToFail) < bars.recall || fill.bound(errorsToFail) < bars.fill) return 'fail';
    const isFullEnough = this.isAlwaysFull || fill.bound(-RANGE_ERRORS) >= bars.fill - FILL_SLACK;
    const isNearEnough = recall.bound(-RANGE_ERRORS) >= Math.min(bars.recall - recallSlack, 1 - FILL_SLACK);
    return meetsBars && isFullEnough && isNearEnough ? 'pass' : 'unproven';
  }
}

export function addCosts(one: BatchCost, other: BatchCost): BatchCost {
  return {
    searches: one.searches + other.searches,
    work: one.work + other.work,
    elapsedMs: one.elapsedMs + other.elapsedMs,
    scannedRows: one.scannedRows + other.scannedRows,
    deadRows: one.deadRows + other.deadRows,
    fallbacks: one.fallbacks + other.fallbacks,
    indexes: unique([...one.indexes, ...other.indexes]),
  };
}
