// Turns the falls that stood clear of the noise into findings.
import { capitalised, count, formatScore, groupBy, meetsBar, minBy, qualityRank } from '../../core/index.js';
import {
  applyWaiver,
  describeShortfall,
  describeWorstProbe,
  recallHelp,
  usableIndexes,
  type FindingDraft,
  type RuleId,
} from '../../measure/index.js';
import { describeScope } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { isWrittenByAdvisor } from '../generate/header.js';
import { attributeToChange } from './cause.js';
import type { PullRequest } from './change.js';
import type { ScoreChange, SliceComparison } from './contrast.js';
import { mostRegressedScope } from './scopes.js';

interface Fall extends ScoreChange {
  readonly contrast: SliceComparison;
  readonly rule: RuleId;
}

const GRAVEST_FIRST: readonly RuleId[] = ['starvation', 'low-recall', 'latent-starvation', 'quality-fell'];

/** One finding for each statement and rule, told from the slice that fell furthest. */
export function regressionFindings(
  contrasts: readonly SliceComparison[],
  change: PullRequest,
): FindingDraft[] {
  const { bars, waivers } = change.head.project;
  const falls = contrasts.flatMap((contrast) => fallOf(contrast, bars) ?? []);
  const groups = groupBy(
    GRAVEST_FIRST.flatMap((rule) => falls.filter((fall) => fall.rule === rule)),
    ({ contrast, rule }) => JSON.stringify([contrast.query, rule]),
  );
  const faults = groups.map((group) => {
    const worst = minBy(group, ({ before, after }) => after - before);
    const { query } = worst.contrast;
    const own = contrasts.filter((each) => each.query === query);
    const excuse = worst.rule === 'quality-fell' ? tradeFor(query, own, change) : undefined;
    return applyWaiver(
      attributeToChange(faultOf(worst, group.length - 1, bars, excuse), change.differencesIn(query)),
      waivers,
    );
  });
  // The lesser falls of a statement that already fails have the same cause.
  return faults.filter(
    ({ query }, index) =>
      !faults.slice(0, index).some((each) => each.query === query && each.severity === 'error'),
  );
}

function fallOf(contrast: SliceComparison, bars: Bars): Fall | undefined {
  const fallen = contrast.scores.filter(({ standing }) => standing === 'fell');
  const missed = fallen.find(({ measure, after }) => !meetsBar(after, bars[measure]));
  if (!missed) return fallen[0] && { ...fallen[0], contrast, rule: 'quality-fell' };
  const rule = missed.ifFlipped
    ? 'latent-starvation'
    : missed.measure === 'fill'
      ? 'starvation'
      : 'low-recall';
  return { ...missed, contrast, rule };
}

/** What a fall that stays within the bars has bought, if anything. */
function tradeFor(
  query: string,
  contrasts: readonly SliceComparison[],
  { base, head, files }: PullRequest,
): string | undefined {
  const { bars } = head.project;
  const meetsAll = ({ scores }: SliceComparison, side: 'before' | 'after') =>
    scores.every((each) => meetsBar(each[side], bars[each.measure]));
  const [had, has] = [base, head].map((side) =>
    side?.reviews.some((review) => review.query === query && usableIndexes(review).length > 0),
  );
  if (contrasts.some((each) => !meetsAll(each, 'before') && meetsAll(each, 'after'))) {
    return 'mending a slice that missed its bars';
  }
  if (has && !had) return 'a vector index, which it had none of';
  return files.some(({ isNew, source }) => isNew && source && isWrittenByAdvisor(source.text))
    ? 'a migration that advisor measured and wrote'
    : undefined;
}

function faultOf(fall: Fall, others: number, bars: Bars, excuse: string | undefined): FindingDraft {
  const { rule, measure, ifFlipped, before, after, contrast } = fall;
  const { query, corpus, name, pairs } = contrast;
  const { trial, result, workload } = minBy(pairs, ({ head }) =>
    qualityRank(ifFlipped ? head.result.ifFlipped : head.result.chosen),
  ).head;
  const example = (ifFlipped ? result.worstIfFlipped : undefined) ?? result.worst;
  const shortfall =
    measure === 'fill' && example.shortfall ? describeShortfall(example.shortfall) : undefined;

  const cause = `${measure === 'fill' ? 'fill' : `recall@${bars.k}`} falls from ${formatScore(before)} to ${formatScore(after)}`;
  const hardest = shortfall || ifFlipped ? undefined : mostRegressedScope(pairs, measure);
  const sentences = [
    `${ifFlipped ? `Once the planner takes the vector index, as it is near to doing, ${cause}` : capitalised(cause)}, ${rule === 'quality-fell' ? 'which still meets its' : 'against a'} bar of ${bars[measure]}.`,
    shortfall && `The worst probe returned ${describeWorstProbe(example)}: ${shortfall.cause}.`,
    hardest && `It falls furthest for ${describeScope(workload.query, hardest)}.`,
    `Seen on "${name}" of ${corpus} over ${count(pairs.length, 'build')}${others > 0 ? `, and on ${count(others, 'more slice')}` : ''}.`,
    excuse && `That is the price of ${excuse}.`,
  ];
  const remedy = shortfall?.help ?? recallHelp(example.index?.method);
  return {
    rule,
    severity: excuse ? 'warning' : 'error',
    query,
    cause,
    message: sentences.filter(Boolean).join(' '),
    help:
      rule === 'quality-fell' && !excuse
        ? `${remedy}; to accept any fall within the bars, waive this rule`
        : remedy,
    ...trial.position,
  };
}
