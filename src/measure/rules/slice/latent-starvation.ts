import { count, formatScore, meetsBar } from '../../../core/index.js';
import { describeShortfall } from '../../probe/shortfall.js';
import { describeWorstProbe } from '../../probe/slice.js';
import type { SliceRule } from '../rule.js';

/**
 * Reports a slice that passes only because Postgres sorts it exactly today, and that would miss a bar once its
 * plan flips to the index.
 */
export const latentStarvation: SliceRule = ({ chosen, ifFlipped, worstIfFlipped: worst, scale }, bars) => {
  const passes = ({ fill, recall }: typeof chosen) =>
    meetsBar(fill, bars.fill) && meetsBar(recall, bars.recall);
  if (!worst || !passes(chosen) || passes(ifFlipped)) return undefined;

  const ratio = `${worst.costRatio.toFixed(worst.costRatio < 1 ? 2 : 1)} times the exact plan`;
  const nearness =
    worst.costRatio <= bars.planMargin
      ? scale && scale.growth > 1
        ? `At ${count(scale.judgedRows, 'row')}, the planner would cost the index at about ${ratio}`
        : `The planner costs the index at only ${ratio}`
      : `The scope holds ${Math.round(100 * worst.tableShare)}% of the table, so growth alone will flip the plan`;
  const shortfall = worst.shortfall && describeShortfall(worst.shortfall);
  const outcome = shortfall
    ? `a probe returned ${describeWorstProbe(worst)}: ${shortfall.cause}`
    : `recall@${bars.k} falls to ${formatScore(ifFlipped.recall)}`;
  return {
    rule: 'latent-starvation',
    cause: 'it passed only by leaving the index',
    message: `It passed only by leaving the index. ${nearness}. With the index forced, ${outcome}.`,
    help: shortfall?.help ?? 'make the index plan meet the bars too, or make the search exact on purpose',
    score: Math.min(ifFlipped.fill, ifFlipped.recall),
  };
};
