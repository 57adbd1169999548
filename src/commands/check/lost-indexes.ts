// The vector indexes that the base could use and the head cannot. Lint alone misses those that no
// migration drops, as when one is deleted from a schema file.
import { list } from '../../core/index.js';
import {
  FULL_SORT,
  lacksVectorIndex,
  usableIndexes,
  type FindingDraft,
  type IndexReview,
  type RuleId,
  type StatementReview,
} from '../../measure/index.js';
import {
  exactPartitionComment,
  hasExactPartitionComment,
  measuredWithoutComment,
} from '../../project/index.js';
import { hasIndex } from '../../sql/index.js';
import type { PullRequest } from './change.js';
import { isError } from './charge.js';
import type { Side } from './side.js';

const EXPLAIN_A_LOST_INDEX: readonly RuleId[] = [
  'index-dropped',
  'invalid-index',
  'order-not-indexable',
  'volatile-query-vector',
  'index-expression-mismatch',
  'operator-class-mismatch',
  'predicate-not-restated',
];

/** `linted` are the head's own faults. */
export function lostIndexes(
  { head, files }: PullRequest,
  base: Side,
  linted: readonly FindingDraft[],
): FindingDraft[] {
  const isMeant = ({ index }: IndexReview) =>
    files.some(({ source }) => source?.text.includes(`${measuredWithoutComment(index)}\n`));
  return head.queries.flatMap(({ name }) => {
    const [before, after] = [base, head].map(({ reviews }) =>
      reviews.filter(({ query }) => query === name),
    ) as [StatementReview[], StatementReview[]];
    const had = before.flatMap(usableIndexes);
    const isExplained = linted.some(
      (fault) => fault.query === name && isError(fault) && EXPLAIN_A_LOST_INDEX.includes(fault.rule),
    );
    if (had.length === 0 || had.some(isMeant) || isExplained) return [];

    const bare = after.filter(lacksVectorIndex);
    return bare[0] && bare.length > before.filter(lacksVectorIndex).length
      ? noneLeft(bare[0], had)
      : someGone(after, had, head);
  });
}

function noneLeft({ query, indexes, position }: StatementReview, had: readonly IndexReview[]): FindingDraft {
  const kept = indexes.filter((index) => hasIndex(had, index));
  const missing = kept.find(({ implied }) => implied === 'never')?.missing.join(' AND ');
  const cause = `${query} could use ${list(had.map(({ index }) => index))}, and now has no vector index that it can`;
  const [rule, help]: [RuleId, string] =
    kept.length === 0
      ? ['index-dropped', 'keep the index; if an exact search is meant, sort on the distance + 0']
      : missing
        ? ['predicate-not-restated', `have the statement imply ${missing} again`]
        : ['order-not-indexable', 'sort by the bare distance, with nothing between that sort and the table'];
  return { rule, severity: 'error', query, cause, message: `${cause}. ${FULL_SORT}.`, help, ...position };
}

/**
 * An exact remainder of small scopes is allowed, but a small corpus may be searched exactly anyway,
 * and show no change of plan. A partition that loses its index is an error, as it is after a DROP.
 */
function someGone(
  reviews: readonly StatementReview[],
  had: readonly IndexReview[],
  { schema, project }: Side,
): FindingDraft | [] {
  const has = reviews.flatMap(usableIndexes);
  const covers = (other: IndexReview, index: IndexReview) =>
    [null, index.partition].includes(other.partition) &&
    (other.implied !== 'custom-plan' || other.predicate === index.predicate);
  const { tables } = schema.catalog;
  const needsIndex = ({ partition }: IndexReview) => {
    const own = tables.find(({ sqlName }) => sqlName === partition);
    const isAttached = own && tables.some((parent) => parent !== own && parent.partitions.includes(own.oid));
    return partition === null || (isAttached && !hasExactPartitionComment(own.name, project.schema.sources));
  };
  const gone = had.filter((index) => needsIndex(index) && !has.some((other) => covers(other, index)));
  const [review] = reviews;
  if (!review || has.length === 0 || gone.length === 0) return [];
  const cause = `${review.query} can no longer use ${list(gone.map(({ index }) => index))}`;
  const isOfPartition = gone.some(({ partition }) => partition !== null);
  return {
    rule: 'index-dropped',
    severity: isOfPartition ? 'error' : 'warning',
    query: review.query,
    cause,
    message: `${cause}. Scopes that have no vector index left will be searched exactly.`,
    help: isOfPartition
      ? `keep the index; if an exact search is meant, write -- ${exactPartitionComment('PARTITION')} in a file of the schema`
      : 'check that those scopes are small in production',
    ...review.position,
  };
}
