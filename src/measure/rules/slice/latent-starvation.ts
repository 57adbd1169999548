import { count, formatShare, meetsBar } from '../../../core/index.js';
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

  const ratio = `${worst.costRatio.toFixed(worst.costRatio < 1 ? 2 : 1)} times that of the sort`;
  const nearness =
    worst.costRatio <= bars.planMargin
      ? scale && scale.growth > 1
        ? `At ${count(scale.judgedRows, 'row')} it may switch, because the index's estimated cost will be about ${ratio}`
        : `It may switch at any time, because the index's estimated cost is only ${ratio}`
      : `It will switch as the table grows, because the filter keeps ${Math.round(100 * worst.tableShare)}% of the rows`;
  const shortfall = worst.shortfall && describeShortfall(worst.shortfall);
  const outcome = shortfall
    ? `a test search returned ${describeWorstProbe(worst)}: ${shortfall.cause}`
    : `test searches find only ${formatShare(ifFlipped.recall)} of the ${bars.k} nearest rows`;
  return {
    rule: 'latent-starvation',
    cause: 'the results are correct only until Postgres starts to use the vector index',
    message: `The results are correct today, because Postgres sorts the rows exactly and does not use the vector index. ${nearness}. With the index, ${outcome}.`,
    help:
      shortfall?.help ??
      'run advisor suggest to find settings with which the index is right too, or sort by the distance + 0 so that Postgres never uses it',
    score: Math.min(ifFlipped.fill, ifFlipped.recall),
  };
};
