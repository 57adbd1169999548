import { formatScore, meetsBar } from '../../../core/index.js';
import { describeShortfall } from '../../probe/shortfall.js';
import { describeWorstProbe } from '../../probe/slice.js';
import type { SliceRule } from '../rule.js';

/** Reports a slice whose searches return fewer rows than there are to find. */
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
