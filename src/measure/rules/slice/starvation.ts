import { formatShare, list, meetsBar } from '../../../core/index.js';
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
    starved.length > 1 && scale && scale.evidence !== 'generated'
      ? ` Too few rows come back for ${list(starved)}.`
      : '';
  return {
    rule: 'starvation',
    cause,
    message: `The worst test search returned ${describeWorstProbe(worst)}: ${cause}. On average, searches like it get ${formatShare(chosen.fill)} of the rows that they should, and need ${formatShare(bars.fill)} to pass.${names}`,
    help,
    score: chosen.fill,
  };
};
