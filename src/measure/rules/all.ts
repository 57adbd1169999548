import { blockingIndexBuild } from './blocking-index-build.js';
import { filterAfterLimit } from './filter-after-limit.js';
import { filterNarrowed } from './filter-narrowed.js';
import { filterWidened } from './filter-widened.js';
import { indexDropped } from './index-dropped.js';
import { indexExpressionMismatch } from './index-expression-mismatch.js';
import { invalidIndex, invalidLiveIndex } from './invalid-index.js';
import { ivfflatBuiltEmpty } from './ivfflat-built-empty.js';
import { latentStarvation } from './latent-starvation.js';
import { limitExceedsEfSearch } from './limit-exceeds-ef-search.js';
import { lowRecall } from './low-recall.js';
import { operatorClassMismatch } from './operator-class-mismatch.js';
import { orderNotIndexable } from './order-not-indexable.js';
import { predicateNeedsCustomPlan } from './predicate-needs-custom-plan.js';
import { predicateNotRestated } from './predicate-not-restated.js';
import { relaxedOrderUnsorted } from './relaxed-order-unsorted.js';
import type { SchemaRule, SliceRule, StatementRule } from './rule.js';
import { scopeLeak } from './scope-leak.js';
import { slowQuery } from './slow-query.js';
import { starvation } from './starvation.js';
import { unboundedDistanceSort } from './unbounded-distance-sort.js';
import { volatileQueryVector } from './volatile-query-vector.js';

// Gravest first: a candidate's first finding is given as the reason that it lost.

export const SLICE_RULES: readonly SliceRule[] = [
  scopeLeak,
  starvation,
  latentStarvation,
  lowRecall,
  slowQuery,
];

export const STATEMENT_RULES: readonly StatementRule[] = [
  filterWidened,
  filterNarrowed,
  indexDropped,
  invalidIndex,
  orderNotIndexable,
  volatileQueryVector,
  indexExpressionMismatch,
  operatorClassMismatch,
  predicateNotRestated,
  filterAfterLimit,
  limitExceedsEfSearch,
  unboundedDistanceSort,
  relaxedOrderUnsorted,
  predicateNeedsCustomPlan,
];

export const SCHEMA_RULES: readonly SchemaRule[] = [invalidLiveIndex, blockingIndexBuild, ivfflatBuiltEmpty];
