// bar-loosened: the pull request makes one of the bars easier to meet, or has them judged on a smaller table.
import { DEFAULT_JUDGED_ROWS } from '../../../corpus/index.js';
import { positionOfKey, type Bars } from '../../../project/index.js';
import type { ProjectChangeRule } from '../base.js';

const IS_LOOSER: Record<keyof Bars, (before: number, after: number) => boolean> = {
  recall: (before, after) => after < before,
  fill: (before, after) => after < before,
  planMargin: (before, after) => after < before,
  p95Ms: (before, after) => after > before,
  // Any change of k counts, since it depends on the index whether a larger or a smaller k is harder.
  k: (before, after) => after !== before,
};

export const barLoosened: ProjectChangeRule = (base, head) => {
  const loosened = (Object.keys(IS_LOOSER) as (keyof Bars)[])
    .map((bar) => ({
      path: ['bars', bar],
      before: base.bars[bar],
      after: head.bars[bar],
      isLooser: IS_LOOSER[bar],
    }))
    .filter(({ before = Infinity, after = Infinity, isLooser }) => isLooser(before, after));
  const size = { path: ['productionRows'], before: base.productionRows, after: head.productionRows };
  const isSmaller = (size.after ?? DEFAULT_JUDGED_ROWS) < (size.before ?? DEFAULT_JUDGED_ROWS);

  return [...loosened, ...(isSmaller ? [size] : [])].map(({ path, before, after }) => {
    const cause = `${path.join('.')} goes from ${before ?? 'none'} to ${after ?? 'none'}`;
    return {
      rule: 'bar-loosened',
      severity: 'warning',
      query: null,
      cause,
      message: `${cause}. That makes this check, and every later one, easier to pass.`,
      help: 'make sure that the reviewer agrees',
      position: positionOfKey(head, path),
    };
  });
};
