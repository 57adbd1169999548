import { filterNarrowed } from './filter-narrowed.js';
import { latentStarvation } from './latent-starvation.js';
import { lowRecall } from './low-recall.js';
import { predicateNeedsCustomPlan } from './predicate-needs-custom-plan.js';
import { predicateNotRestated } from './predicate-not-restated.js';
import type { IndexRule, SliceRule } from './rule.js';
import { scopeLeak } from './scope-leak.js';
import { slowQuery } from './slow-query.js';
import { starvation } from './starvation.js';

export const INDEX_RULES: readonly IndexRule[] = [
  predicateNotRestated,
  filterNarrowed,
  predicateNeedsCustomPlan,
];

/** Gravest first: a candidate's first finding is given as the reason that it lost. */
export const SLICE_RULES: readonly SliceRule[] = [
  scopeLeak,
  starvation,
  latentStarvation,
  lowRecall,
  slowQuery,
];
