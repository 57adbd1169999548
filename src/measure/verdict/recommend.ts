// Chooses the candidate to recommend from those that have been judged.
import {
  BASELINE,
  CHANGES,
  meetsBar,
  minBy,
  sum,
  WORK_TIE_FACTOR,
  type CandidateReport,
  type Recommendation,
} from '../../core/index.js';
import type { Bars } from '../../project/index.js';

/** What the choice needs to know about a candidate. */
export type Contender = Pick<
  CandidateReport,
  'name' | 'verdict' | 'reason' | 'changes' | 'work' | 'p50Ms' | 'fillIfFlipped' | 'recallIfFlipped'
>;

export const RANKING_RULE =
  'A candidate passes if it meets every bar in every slice of every build. Among those that pass, the least ' +
  'work per query wins, and within 25% the simpler change does: a setting, then a statement, then one index, ' +
  'then many, then partitioning. A passing baseline stands unless something halves both its work and its median latency.';

/** Picks the winner by `RANKING_RULE`. `reasons` says, for each candidate that passed, why it won or lost. */
export function recommend(
  candidates: readonly Contender[],
  bars: Bars,
): { recommendation: Recommendation; reasons: Map<string, string> } {
  const passing = candidates.filter(({ verdict }) => verdict === 'pass');
  const baseline = passing.find(({ name }) => name === BASELINE);
  const beatsBaseline = (each: Contender) =>
    !baseline || (workFor(each) <= workFor(baseline) / 2 && (each.p50Ms ?? 0) <= (baseline.p50Ms ?? 0) / 2);
  const challengers = passing.filter((each) => each !== baseline && beatsBaseline(each));

  const leastWork = Math.min(...challengers.map(workFor));
  const tied = challengers.filter((each) => workFor(each) <= WORK_TIE_FACTOR * leastWork);
  const winner =
    tied.toSorted((a, b) => complexity(a) - complexity(b) || workFor(a) - workFor(b))[0] ?? baseline;
  if (!winner) return { recommendation: recommendNone(candidates, bars), reasons: new Map() };

  const needsNoWaiver =
    meetsBar(winner.fillIfFlipped ?? 1, bars.fill) && meetsBar(winner.recallIfFlipped ?? 1, bars.recall);
  const met = `meets every bar${needsNoWaiver ? '' : ' that is not waived'}`;
  const reasonFor = (each: Contender): string => {
    if (each === winner && each === baseline) {
      return `it ${met}${candidates.length > 1 ? ', and nothing that passes halves its work and latency' : ''}`;
    }
    if (each === winner && passing.length === 1) return `it is the only one that ${met}`;
    if (each === winner) {
      return `it ${met}, ${workFor(each) === leastWork ? 'with the least work' : 'and is the simplest within 25% of the least work'}`;
    }
    if (each !== baseline && !beatsBaseline(each)) {
      return "it does not halve both the baseline's work and its median latency";
    }
    if (tied.includes(each) && complexity(each) > complexity(winner)) {
      return `${winner.name} is simpler, and within 25% of the least work`;
    }
    return `it does ${(workFor(each) / workFor(winner)).toFixed(2)} times the work of ${winner.name}`;
  };
  const { name, changes } = winner;
  return {
    recommendation: { candidate: name, changes, reason: reasonFor(winner), closest: null },
    reasons: new Map(passing.map((each) => [each.name, reasonFor(each)])),
  };
}

/** Names the candidate that came closest to the bars. One that failed ranks behind all that are only flaky or ineligible. */
function recommendNone(candidates: readonly Contender[], bars: Bars): Recommendation {
  const gap = ({ verdict, fillIfFlipped, recallIfFlipped }: Contender) =>
    Math.max(0, bars.fill - (fillIfFlipped ?? 0)) +
    Math.max(0, bars.recall - (recallIfFlipped ?? 0)) +
    (verdict === 'fail' ? 2 : 0);
  const measured = candidates.filter(({ verdict }) => verdict !== 'invalid');
  const closest = minBy(measured, gap);
  const reason = measured.length > 1 ? `${closest.name} came closest, but ${closest.reason}` : closest.reason;
  return { candidate: null, changes: [], reason, closest: closest.name };
}

function workFor({ work }: Contender): number {
  return work ?? Infinity;
}

/** Orders candidates by their most complex kind of change, and then by their next most complex. */
function complexity({ changes }: Contender): number {
  return sum(changes.map((change) => 2 ** CHANGES.indexOf(change)));
}
