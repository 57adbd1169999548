// bar-loosened: the pull request makes one of the bars easier to meet.
import type { FindingDraft } from '../../../measure/index.js';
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

export const barLoosened: ProjectChangeRule = (base, head) =>
  (Object.keys(IS_LOOSER) as (keyof Bars)[]).flatMap((bar): FindingDraft | [] => {
    const before = base.bars[bar];
    const after = head.bars[bar];
    if (!IS_LOOSER[bar](before ?? Infinity, after ?? Infinity)) return [];
    const cause = `bars.${bar} goes from ${before ?? 'none'} to ${after ?? 'none'}`;
    return {
      rule: 'bar-loosened',
      severity: 'warning',
      query: null,
      cause,
      message: `${cause}. This check and every later one go by the new value.`,
      help: 'make sure that the reviewer agrees',
      position: positionOfKey(head, ['bars', bar]),
    };
  });
