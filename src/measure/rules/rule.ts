// What a rule is given and what it returns. all.ts says how to add one.
import type { Finding, Position } from '../../core/index.js';
import type { Schema, SchemaStep } from '../../postgres/index.js';
import type { Bars } from '../../project/index.js';
import { positionAt } from '../../sql/index.js';
import type { SliceResult } from '../probe/slice.js';
import type { StatementReview } from '../review/review.js';
import type { RuleId } from './all.js';

/** A finding as a rule returns it, before it is attributed to a candidate. */
export type FindingDraft = Omit<Finding, 'candidate' | 'rule' | keyof Position> & {
  readonly rule: RuleId;
  readonly position?: Position;
  /** The problem in a few words, for a table or as the reason for a verdict. */
  readonly cause: string;
};

/** A bar that one slice missed in one build. The misses of one rule for one statement become a single finding. */
export type Miss = Pick<FindingDraft, 'rule' | 'cause' | 'message' | 'help'> & {
  /** Lower is worse. The finding describes the miss with the lowest score. */
  readonly score: number;
};

/** Judges what was measured on one slice in one build. */
export type SliceRule = (result: SliceResult, bars: Bars) => Miss | undefined;

/** A finding about the statement under review. If it gives no position, it points at the statement's filter. */
export type StatementFinding = Omit<FindingDraft, 'query'>;

/** Judges one statement and its indexes, without running it. `all` holds the reviews of every statement under the same candidate. */
export type StatementRule = (
  review: StatementReview,
  all: readonly StatementReview[],
) => StatementFinding | StatementFinding[];

/** Judges what one slice's rows cost. Its findings are warnings, since the rows are right. */
export type CostRule = (result: SliceResult, review: StatementReview) => StatementFinding | undefined;

/** A statement rule that needs so little of a review that generate can run it too. */
export type FilterRule = (review: Pick<StatementReview, 'query' | 'filterChanges'>) => StatementFinding[];

/** Judges how the schema was built. No candidate can change that, so these findings do not affect a verdict. */
export type SchemaRule = (facts: SchemaFacts) => FindingDraft[];

export interface SchemaFacts {
  readonly schema: Schema;
  readonly reviews: readonly StatementReview[];
  /** The migrations that production has not run yet. */
  readonly newFiles: ReadonlySet<string>;
}

/** Returns where the first of `words` that occurs in a schema step's file is. The file can be SQL or a program. */
export function locateInSchemaFile(
  { source }: Partial<SchemaStep> = {},
  words: readonly (string | RegExp)[],
): Position | undefined {
  if (!source) return undefined;
  // Comments are replaced by spaces, so that they do not match and every offset stays the same.
  const text = source.text.toLowerCase().replace(/--.*/g, (comment) => ' '.repeat(comment.length));
  const found = words
    .map((word) => (typeof word === 'string' ? text.indexOf(word.toLowerCase()) : text.search(word)))
    .find((offset) => offset >= 0);
  return found === undefined ? { file: source.file } : positionAt(source, found);
}
