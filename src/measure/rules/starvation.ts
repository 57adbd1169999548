import { formatScore, meetsBar } from '../../core/index.js';
import type { SliceRule } from './rule.js';
import { describeShortfall, describeWorstProbe } from './shortfall.js';

export const starvation: SliceRule = ({ chosen, worst }, bars) => {
  if (meetsBar(chosen.fill, bars.fill) || !worst.shortfall) return undefined;
  const { cause, help } = describeShortfall(worst.shortfall);
  return {
    rule: 'starvation',
    cause,
    message: `Fill is ${formatScore(chosen.fill)}, against a bar of ${bars.fill}. The worst probe returned ${describeWorstProbe(worst)}: ${cause}.`,
    help,
    score: chosen.fill,
  };
};
