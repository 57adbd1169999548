// Tries one design: a quick screening first, and a full measurement only if the design could still win. Tuning
// repeats that to find the narrowest scan that passes.
import type { SearchStep } from '../../core/index.js';
import { PROBES_PER_ROUND } from '../../corpus/index.js';
import {
  isError,
  judge,
  shortfallKinds,
  type JudgedSlice,
  type Judgement,
  type MeasureCandidate,
  type ProbeBudget,
  type SizeJudgement,
} from '../../measure/index.js';
import type { Bars, Project } from '../../project/index.js';
import { SCAN_BUDGETS, type Design } from './design.js';
import type { Proposal } from './proposal.js';

export interface Attempt extends Proposal, Pick<SearchStep, 'outcome' | 'reason'> {
  /** The work at the size that is judged. */
  readonly work: number;
  readonly slices: readonly JudgedSlice[];
  readonly atSize: SizeJudgement | undefined;
  /** Whether a bar is missed, or may be at that size, because an iterative scan uses up its budget of tuples. */
  readonly ranOut: boolean;
}

const SCREENING_PROBES = 10;
/** A screening is noisy, so only a score this far below a bar counts as a miss. */
const SCREENING_TOLERANCE = 0.1;
/**
 * A candidate must beat each bar by this share of the gap between the bar and 1, so that it also passes on other
 * builds and probes.
 */
const HEADROOM = 0.3;
/** These rules only warn, but a candidate that breaks one is never suggested. */
const DISQUALIFYING_WARNINGS = ['relaxed-order-unsorted'];
/** A wider scan can fix a failure under these rules. */
const TUNABLE_RULES = ['starvation', 'latent-starvation', 'low-recall', 'limit-exceeds-ef-search'];

export function screeningBudget({ bars }: Project): ProbeBudget {
  const recall = bars.recall - SCREENING_TOLERANCE;
  const fill = bars.fill - SCREENING_TOLERANCE;
  return { probes: SCREENING_PROBES, bars: { ...bars, recall, fill, p95Ms: bars.p95Ms && 2 * bars.p95Ms } };
}

export function fullProbeBudget({ bars }: Project): ProbeBudget {
  const raised = (bar: number) => bar + HEADROOM * (1 - bar);
  return {
    probes: 2 * PROBES_PER_ROUND,
    isThorough: true,
    bars: { ...bars, recall: raised(bars.recall), fill: raised(bars.fill) },
  };
}

/** `maxWinningWork` is called only after the screening, since attempts that run at the same time may lower it. */
export async function tryProposal(
  proposal: Proposal,
  measure: MeasureCandidate,
  project: Project,
  maxWinningWork: () => number,
): Promise<Attempt> {
  const measureWith = async (budget: ProbeBudget) => {
    const measured = await measure(proposal.candidate, budget);
    const judgeBy = (bars: Bars) => judge(measured, { ...project, bars });
    const judgement = judgeBy(budget.bars);
    const { slices } = judgement;
    const { atSize } = judgeBy(project.bars);
    const ranOut =
      shortfallKinds(slices).includes('budget') || Boolean(atSize?.doubts.some(({ mayRunOut }) => mayRunOut));
    return {
      judgeBy,
      judgement,
      facts: { ...proposal, work: atSize?.work ?? Infinity, slices, atSize, ranOut },
    };
  };

  const screened = await measureWith(screeningBudget(project));
  const rejection = findRejection(screened.judgement);
  if (!isBeyondTuning(rejection) && screened.facts.work > maxWinningWork()) {
    return { ...screened.facts, outcome: 'dearer', reason: 'it is too much work to win' };
  }
  if (rejection) return { ...screened.facts, ...rejection };

  const { judgeBy, judgement, facts } = await measureWith(fullProbeBudget(project));
  const [doubt] = facts.atSize?.doubts ?? [];
  if (!doubt && !findRejection(judgement)) {
    return { ...facts, outcome: 'passed', reason: 'it meets the bars with headroom' };
  }
  // A wider scan would only be slower.
  const outcome = doubt?.score === 'latency' ? 'dearer' : 'narrow';
  const reason = doubt ? `it is unproven: ${doubt.cause}` : 'it meets the bars without headroom';
  return { ...facts, ...(findRejection(judgeBy(project.bars)) ?? { outcome, reason }) };
}

function isBeyondTuning(attempt: Pick<Attempt, 'outcome'> | undefined): boolean {
  return attempt?.outcome === 'hopeless' || attempt?.outcome === 'capped';
}

/** Says why a measured design is rejected, and whether a wider scan could change that. Undefined if it meets the bars as measured. */
function findRejection(judgement: Judgement): Pick<Attempt, 'outcome' | 'reason'> | undefined {
  const { verdict, reason, findings, slices } = judgement;
  const warning = findings.find(
    ({ rule, severity }) => DISQUALIFYING_WARNINGS.includes(rule) && severity === 'warning',
  );
  if (warning) return { outcome: 'hopeless', reason: `it would raise ${warning.rule}` };
  if (verdict === 'pass' || verdict === 'unproven') return undefined;
  if (verdict === 'ineligible') return { outcome: 'capped', reason };

  const broken = findings.filter(isError).map(({ rule }) => rule);
  if (broken.includes('slow-query')) return { outcome: 'dearer', reason };
  const isTunable =
    broken.length > 0 &&
    broken.every((rule) => TUNABLE_RULES.includes(rule)) &&
    !shortfallKinds(slices).some((kind) => kind === 'statement' || kind === 'unreachable');
  return { outcome: isTunable ? 'missed' : 'hopeless', reason };
}

/**
 * Finds the lowest level, from that of `start` on, at which a design passes. It moves on to the next of `budgets` only
 * when a scan uses its budget up. Both
 * recall and work rise with the level, so it takes doubling steps until a level passes or costs too much, and then
 * bisects.
 *
 * Returns that level, or undefined if there is none. `attempt` returns undefined for a design that is not to be
 * tried.
 */
export async function tuneScanLevel(
  start: Design,
  topLevel: number,
  attempt: (design: Design) => Promise<Pick<Attempt, 'outcome' | 'ranOut'> | undefined>,
  budgets: readonly number[] = SCAN_BUDGETS,
): Promise<number | undefined> {
  let tooLow = start.level - 1;
  let highEnough = topLevel + 1;
  let design = start;
  while (highEnough - tooLow > 1) {
    const result = await attempt(design);
    if (isBeyondTuning(result)) return undefined;
    const isEnough = result?.outcome === 'passed' || result?.outcome === 'dearer';
    const budget = budgets.find((each) => each > (design.budget ?? 0));
    if (!isEnough && result?.ranOut && budget) {
      design = { ...design, budget };
      continue;
    }
    if (isEnough) highEnough = design.level;
    else tooLow = design.level;
    const stride = Math.min(topLevel, tooLow + Math.max(1, tooLow - start.level));
    design = { ...design, level: highEnough > topLevel ? stride : (tooLow + highEnough) >> 1 };
  }
  return highEnough > topLevel ? undefined : highEnough;
}
