import { formatScore, list, meetsBar } from '../../../core/index.js';
import { describeShortfall } from '../../probe/shortfall.js';
import { describeWorstProbe } from '../../probe/slice.js';
import type { SliceRule } from '../rule.js';

/** Reports a slice whose searches return fewer rows than there are to find. */
export const starvation: SliceRule = ({ chosen, worst, scopes, scale }, bars) => {
  if (meetsBar(chosen.fill, bars.fill) || !worst.shortfall) return undefined;
  const { cause, help } = describeShortfall(worst.shortfall);
  const starved = scopes.filter(({ fill }) => !meetsBar(fill, bars.fill)).map(({ scope }) => scope);
  // The names of generated scopes would tell the user nothing.
  const names =
    starved.length > 1 && scale && scale.evidence !== 'generated' ? ` It starves ${list(starved)}.` : '';
  return {
    rule: 'starvation',
    cause,
    message: `Fill is ${formatScore(chosen.fill)}, against a bar of ${bars.fill}. The worst probe returned ${describeWorstProbe(worst)}: ${cause}.${names}`,
    help,
    score: chosen.fill,
  };
};
