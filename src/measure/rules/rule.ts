import type { Finding } from '../../core/index.js';
import type { Schema } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import type { StatementReview } from '../review.js';
import type { SliceResult } from '../slice.js';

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
  'scope-leak',
  'invalid-candidate',
  'quality-fell',
  'scope-removed',
  'plan-changed',
  'bar-loosened',
  'waiver-added',
  'coverage-reduced',
  'migration-edited',
] as const;
export type RuleId = (typeof RULE_IDS)[number];

/** A bar that one slice missed in one build. */
export interface Miss {
  readonly rule: RuleId;
  /** A few words, for a table. */
  readonly cause: string;
  readonly message: string;
  readonly help: string;
  /** Lower is worse. Of all the misses of one rule, the worst is the one reported. */
  readonly score: number;
}

/** A finding before it is given to a candidate. `cause` is a few words, for a table. */
export type FindingDraft = Omit<Finding, 'candidate' | 'rule'> & {
  readonly rule: RuleId;
  readonly cause: string;
};

export type SliceRule = (result: SliceResult, bars: Bars) => Miss | undefined;

/** Judges one statement and its indexes, without any rows. `all` holds every statement's, for the same candidate. */
export type StatementRule = (review: StatementReview, all: readonly StatementReview[]) => FindingDraft[];

/** Judges how the schema came about. No candidate can change that, so it has no say in a verdict. */
export type SchemaRule = (facts: SchemaFacts) => FindingDraft[];

export interface SchemaFacts {
  readonly schema: Schema;
  readonly reviews: readonly StatementReview[];
  /** The migrations that production has not run. */
  readonly newFiles: ReadonlySet<string>;
}
