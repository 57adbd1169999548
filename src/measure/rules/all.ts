// The rules that judge one project are listed here. Those about a pull request are in commands/check/, and only
// their ids are here. To add a rule:
//
// 1. Write it in a file named after its id, in slice/, cost/, statement/ or schema/. rule.ts has the type of each kind.
// 2. Add the function to the list of its kind below, and its id to RULE_IDS.
// 3. Give it an entry in docs/rules.md. A test checks that every id has one.
//
// Each list has the most serious rule first, because a candidate's first error is given as the reason that it lost.
import { indexNotChosen } from './cost/index-not-chosen.js';
import { thresholdInsideScan } from './cost/threshold-inside-scan.js';
import type { CostRule, SchemaRule, SliceRule, StatementRule } from './rule.js';
import { blockingIndexBuild } from './schema/blocking-index-build.js';
import { ivfflatBuiltEmpty } from './schema/ivfflat-built-empty.js';
import { latentStarvation } from './slice/latent-starvation.js';
import { lowRecall } from './slice/low-recall.js';
import { scopeLeak } from './slice/scope-leak.js';
import { slowQuery } from './slice/slow-query.js';
import { starvation } from './slice/starvation.js';
import { filterAfterLimit } from './statement/filter-after-limit.js';
import { filterNarrowed } from './statement/filter-narrowed.js';
import { filterWidened } from './statement/filter-widened.js';
import { indexDropped } from './statement/index-dropped.js';
import { indexExpressionMismatch } from './statement/index-expression-mismatch.js';
import { invalidIndex, invalidLiveIndex } from './statement/invalid-index.js';
import { limitExceedsEfSearch } from './statement/limit-exceeds-ef-search.js';
import { operatorClassMismatch } from './statement/operator-class-mismatch.js';
import { orderNotIndexable } from './statement/order-not-indexable.js';
import { predicateNeedsCustomPlan } from './statement/predicate-needs-custom-plan.js';
import { predicateNotRestated } from './statement/predicate-not-restated.js';
import { relaxedOrderUnsorted } from './statement/relaxed-order-unsorted.js';
import { unboundedDistanceSort } from './statement/unbounded-distance-sort.js';
import { volatileQueryVector } from './statement/volatile-query-vector.js';

/** These judge what probes measured. */
export const SLICE_RULES: readonly SliceRule[] = [
  scopeLeak,
  starvation,
  latentStarvation,
  lowRecall,
  slowQuery,
];

/** These judge what right rows cost. */
export const COST_RULES: readonly CostRule[] = [indexNotChosen, thresholdInsideScan];

/** These judge a statement and its indexes, and need no rows. */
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

/** These judge the migrations and the state of the schema. */
export const SCHEMA_RULES: readonly SchemaRule[] = [invalidLiveIndex, blockingIndexBuild, ivfflatBuiltEmpty];

/** The id of every finding that advisor can report. */
export const RULE_IDS = [
  'predicate-not-restated',
  'predicate-needs-custom-plan',
  'order-not-indexable',
  'operator-class-mismatch',
  'index-expression-mismatch',
  'volatile-query-vector',
  'limit-exceeds-ef-search',
  'unbounded-distance-sort',
  'filter-after-limit',
  'filter-widened',
  'filter-narrowed',
  'fallback-widened',
  'relaxed-order-unsorted',
  'ivfflat-built-empty',
  'index-dropped',
  'invalid-index',
  'blocking-index-build',
  'starvation',
  'latent-starvation',
  'low-recall',
  'slow-query',
  'index-not-chosen',
  'threshold-inside-scan',
  'scope-leak',
  // These judge a live database, and are raised by audit.
  'index-missing',
  'index-unused',
  'ivfflat-too-few-lists',
  'tier-outgrown',
  'tier-vacated',
  // This one is raised in verdict/judge.ts.
  'invalid-candidate',
  // These compare two commits, and are raised in commands/check/.
  'quality-fell',
  'unproven',
  'scope-removed',
  'plan-changed',
  'bar-loosened',
  'waiver-added',
  'coverage-reduced',
  'migration-edited',
  'capture-stale',
  // This one is raised by capture.
  'schema-differs',
] as const;
export type RuleId = (typeof RULE_IDS)[number];
