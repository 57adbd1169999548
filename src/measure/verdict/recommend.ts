import {
  BASELINE,
  CHANGES,
  meetsBar,
  minBy,
  sum,
  WORK_TIE_FACTOR,
  type Alternative,
  type CandidateReport,
  type Recommendation,
} from '../../core/index.js';
import type { Bars } from '../../project/index.js';
import type { SizeJudgement } from './at-size.js';

// Chooses the candidate to recommend from those that have been judged.
/** What the choice needs to know about a candidate. */
export interface Contender extends Pick<
  CandidateReport,
  'name' | 'verdict' | 'reason' | 'changes' | 'unwritable'
> {
  readonly atSize: Omit<SizeJudgement, 'findLimit'> | undefined;
  /** The median latency at the size judged. */
  readonly p50Ms: number | null;
}

interface Choice {
  readonly recommendation: Recommendation;
  /** For each candidate that could have been chosen, why it won or lost. */
  readonly reasons: Map<string, string>;
}

export const RANKING_RULE =
  'A candidate passes if it meets every bar in every slice of every build, and at the low end of its range at the size ' +
  'judged. Among those that pass, the least work per query at that size wins, and within 25% the simpler change does: a ' +
  'setting, then a statement, then one index, then many, then partitioning. A baseline that passes, or of which only the ' +
  'recall is unproven, stands unless something halves both its work and its median latency. A change that advisor ' +
  'generate cannot write wins only if no other passes and the baseline does not stand. If nothing passes, the ' +
  'unproven change that comes nearest to the bars is recommended.';

/** Unproven candidates whose low ends differ by less than this are equally near to the bars. */
const GAP_TIE = 0.01;

/** Picks the winner by `RANKING_RULE`. */
export function recommend(candidates: readonly Contender[], bars: Bars): Choice {
  const baseline = candidates.find((each) => each.name === BASELINE && baselineStands(each));
  const unproven = candidates.filter((each) => each.verdict === 'unproven' && each.name !== BASELINE);
  const passing = candidates.filter((each) => each.verdict === 'pass' && each !== baseline);

  const ranking = rank(passing, baseline);
  const { winner } = ranking;
  if (!winner) return recommendUnproven(preferWritable(unproven), bars) ?? recommendNone(candidates, bars);

  const reasons = new Map(passing.map((each) => [each.name, explainRank(each, ranking, bars)]));
  if (baseline?.verdict === 'pass') {
    reasons.set(BASELINE, explainRank(baseline, { ...ranking, size: candidates.length }, bars));
  }
  const proven = winner.verdict === 'pass';
  const provenRival = passing.length > 0 ? minBy(preferWritable(passing), workFor) : undefined;
  const alternative = findAlternative(passing, winner, baseline);
  if (proven && alternative) {
    reasons.set(
      winner.name,
      `leaving aside what advisor generate cannot write, ${reasons.get(winner.name) ?? ''}`,
    );
  }
  const reason = proven
    ? (reasons.get(winner.name) ?? '')
    : `it returns enough rows, and only its recall is in doubt: ${winner.reason}${provenRival ? `. To be sure of that, take ${provenRival.name}` : ''}`;
  const hopeful = rank([...passing, ...unproven], baseline).winner;
  const isCheaper =
    hopeful && unproven.includes(hopeful) && WORK_TIE_FACTOR * workFor(hopeful) < workFor(winner);
  const { name, changes } = winner;
  return {
    recommendation: {
      candidate: name,
      changes,
      reason,
      closest: null,
      proven,
      cheaper: isCheaper ? hopeful.name : undefined,
      alternative,
    },
    reasons,
  };
}

/** Generated vectors can seldom prove recall, and a change should not be asked of a healthy project for that alone. */
export function baselineStands({ verdict, atSize }: Pick<Contender, 'verdict' | 'atSize'>): boolean {
  return verdict === 'unproven'
    ? Boolean(atSize?.doubts.every(({ score }) => score === 'recall'))
    : verdict === 'pass';
}

interface Ranking {
  readonly winner: Contender | undefined;
  readonly baseline: Contender | undefined;
  /** Those that may take the baseline's place, and those of them that tie for the least work. */
  readonly challengers: readonly Contender[];
  readonly tied: readonly Contender[];
  /** How many candidates took part. */
  readonly size: number;
}

/** `baseline` is given if it stands. */
function rank(others: readonly Contender[], baseline: Contender | undefined): Ranking {
  const challengers = preferWritable(baseline ? [baseline, ...others] : others).filter(
    (each) => each !== baseline && beatsBaseline(each, baseline),
  );
  const leastWork = Math.min(...challengers.map(workFor));
  const tied = challengers.filter((each) => workFor(each) <= WORK_TIE_FACTOR * leastWork);
  const [simplest] = tied.toSorted((a, b) => complexity(a) - complexity(b) || workFor(a) - workFor(b));
  const size = others.length + Number(baseline?.verdict === 'pass');
  return { winner: simplest ?? baseline, baseline, challengers, tied, size };
}

/** Leaves out the candidates that `advisor generate` cannot write, unless there are no others. */
function preferWritable(candidates: readonly Contender[]): readonly Contender[] {
  const writable = candidates.filter(({ unwritable }) => unwritable === undefined);
  return writable.length > 0 ? writable : candidates;
}

function beatsBaseline(each: Contender, baseline: Contender | undefined): boolean {
  return (
    !baseline || (workFor(each) <= workFor(baseline) / 2 && (each.p50Ms ?? 0) <= (baseline.p50Ms ?? 0) / 2)
  );
}

/** Finds the passing candidate with the least work, if it does less than the winner and has to be applied by hand. */
function findAlternative(
  passing: readonly Contender[],
  winner: Contender,
  baseline: Contender | undefined,
): Alternative | undefined {
  if (winner.unwritable !== undefined) return undefined;
  const cheaper = passing.flatMap((each) => {
    const { name, unwritable } = each;
    return unwritable !== undefined && beatsBaseline(each, baseline) && workFor(each) < workFor(winner)
      ? { candidate: name, unwritable, workRatio: workFor(each) / workFor(winner) }
      : [];
  });
  return cheaper.length > 0 ? minBy(cheaper, ({ workRatio }) => workRatio) : undefined;
}

function explainRank(
  each: Contender,
  { winner = each, baseline, challengers, tied, size }: Ranking,
  bars: Bars,
): string {
  const met = `passes${gapToBars(winner, bars) > 0 ? ', apart from what is waived' : ''}`;
  if (each === winner && each === baseline) {
    return `it ${met}${size > 1 ? ', and no other that passes halves its cost and latency' : ''}`;
  }
  if (each === winner && size === 1) return `it is the only one that ${met}`;
  if (each === winner) {
    const isLeast = tied.every((other) => workFor(each) <= workFor(other));
    return `it ${met}, ${isLeast ? 'at the lowest cost for a search' : 'and is the simplest within 25% of the lowest cost'}`;
  }
  if (each !== baseline && !beatsBaseline(each, baseline)) {
    return "it does not halve both today's cost and its median latency";
  }
  if (each !== baseline && !challengers.includes(each)) {
    return `advisor generate cannot write it, since ${each.unwritable ?? ''}`;
  }
  if (tied.includes(each) && complexity(each) > complexity(winner)) {
    return `${winner.name} is simpler, and within 25% of the lowest cost`;
  }
  return `a search costs ${(workFor(each) / workFor(winner)).toFixed(2)} times as much as with ${winner.name}`;
}

function recommendUnproven(unproven: readonly Contender[], bars: Bars): Choice | undefined {
  const leastGap = Math.min(...unproven.map((each) => gapToBars(each, bars)));
  const { winner } = rank(
    unproven.filter((each) => gapToBars(each, bars) <= leastGap + GAP_TIE),
    undefined,
  );
  if (!winner) return undefined;
  const { name, changes } = winner;
  const reason = `nothing is proven. This passes on the rows that were measured, but ${winner.reason}`;
  return {
    recommendation: { candidate: name, changes, reason, closest: null, proven: false },
    reasons: new Map(),
  };
}

/** Names the candidate that came closest to the bars. One that failed ranks behind all that are only flaky or ineligible. */
function recommendNone(candidates: readonly Contender[], bars: Bars): Choice {
  const measured = candidates.filter(({ verdict }) => verdict !== 'invalid');
  const closest = minBy(measured, (each) => gapToBars(each, bars) + (each.verdict === 'fail' ? 2 : 0));
  const reason = measured.length > 1 ? `${closest.name} came closest, but ${closest.reason}` : closest.reason;
  const recommendation = { candidate: null, changes: [], reason, closest: closest.name, proven: false };
  return { recommendation, reasons: new Map() };
}

/** How far the low ends of a candidate's ranges are under the bars. */
function gapToBars({ atSize }: Contender, bars: Bars): number {
  const gap = (score: 'fill' | 'recall') => {
    const low = atSize?.[score].low ?? 0;
    return meetsBar(low, bars[score]) ? 0 : bars[score] - low;
  };
  return gap('fill') + gap('recall');
}

function workFor({ atSize }: Contender): number {
  return atSize?.work ?? Infinity;
}

/** Orders candidates by their most complex kind of change, and then by their next most complex. */
function complexity({ changes }: Contender): number {
  return sum(changes.map((change) => 2 ** CHANGES.indexOf(change)));
}
