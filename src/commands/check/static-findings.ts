// Finds the head's problems that show without any rows: lint's findings, lost vector indexes and removed scopes.
import { list } from '../../core/index.js';
import {
  applyWaiver,
  FULL_SORT,
  isError,
  lacksVectorIndex,
  schemaFindings,
  statementFindings,
  usableIndexes,
  type FindingDraft,
  type IndexReview,
  type RuleId,
  type StatementReview,
} from '../../measure/index.js';
import {
  exactPartitionComment,
  hasExactPartitionComment,
  hasMeasuredWithoutComment,
  positionOfKey,
} from '../../project/index.js';
import { hasIndex } from '../../sql/index.js';
import { asExisting, attributeToChange, severityRank } from './findings.js';
import { reviewsOf, type PullRequest, type Side } from './pull-request.js';
import { scopeRemoved } from './rules/scope-removed.js';

/** A finding that the base has too is marked as existing. Any other is attributed to the edit that caused it. */
export function findStaticFindings(change: PullRequest): FindingDraft[] {
  const { head, base, newFiles, differencesIn } = change;
  const before = base ? lintSide(base, new Set()) : [];
  const linted = lintSide(head, newFiles);
  const isInBase = (finding: FindingDraft) =>
    before.some(
      (old) =>
        old.rule === finding.rule &&
        old.query === finding.query &&
        // A finding about the schema or a dropped index must have the same cause too. One partition that the base
        // leaves unindexed does not excuse another.
        ((finding.query !== null && finding.rule !== 'index-dropped') || old.cause === finding.cause) &&
        severityRank(old) <= severityRank(finding),
    );
  const compared = base
    ? [
        ...findIndexesLostSinceBase(change, base, linted),
        ...scopeRemoved(base, head),
        ...findBlockingBuilds(head, base),
      ]
    : [];

  return [...linted, ...compared].map((unwaived) => {
    const finding = applyWaiver(unwaived, head.project.waivers);
    if (isInBase(unwaived)) return asExisting(finding);
    // These findings already point at the migration that caused them.
    const pointsAtMigration =
      finding.rule === 'ivfflat-built-empty' ||
      (finding.rule === 'index-dropped' && linted.includes(unwaived));
    return pointsAtMigration ? finding : attributeToChange(finding, differencesIn(finding.query));
  });
}

function lintSide({ schema, reviews }: Side, newFiles: ReadonlySet<string>): FindingDraft[] {
  const unwaived = { waivers: [] };
  return [
    ...statementFindings(reviews, unwaived),
    ...schemaFindings({ schema, reviews, newFiles }, unwaived),
  ];
}

/**
 * Finds new indexes that a schema command built without CONCURRENTLY. This is only a warning, because the command
 * may load a dump of the schema where production would run migrations.
 */
function findBlockingBuilds(head: Side, base: Side): FindingDraft[] {
  const { catalog } = base.schema;
  if (!head.project.schema.command) return [];
  return head.schema.history.indexes
    .filter(
      ({ blocking, droppedIn, tableName }) =>
        blocking && !droppedIn && catalog.tables.some(({ name }) => name === tableName),
    )
    .filter(
      (index) =>
        !catalog.indexes.some(({ name }) => name === index.name) && !hasIndex(catalog.indexes, index),
    )
    .map(({ name, tableName }) => ({
      rule: 'blocking-index-build',
      severity: 'warning',
      query: null,
      cause: `the build of ${name} blocks writes`,
      message: `${name} is new, and the command built it without CONCURRENTLY. If production builds it the same way, every write to ${tableName} will wait until that ends.`,
      help: 'have the migration use CREATE INDEX CONCURRENTLY, outside a transaction',
      position: positionOfKey(head.project, ['schema', 'command']),
    }));
}

/** An error under one of these rules already explains why a statement has lost its index. */
const LOST_INDEX_RULES: readonly RuleId[] = [
  'index-dropped',
  'invalid-index',
  'order-not-indexable',
  'volatile-query-vector',
  'index-expression-mismatch',
  'operator-class-mismatch',
  'predicate-not-restated',
];

/**
 * Finds the vector indexes that the base's statements could use and the head's cannot. Lint alone misses an index
 * that no migration drops, such as one deleted from a schema file. `linted` are lint's findings for the head.
 */
function findIndexesLostSinceBase(
  { head, files, addedCode }: PullRequest,
  base: Side,
  linted: readonly FindingDraft[],
): FindingDraft[] {
  const isDroppedOnPurpose = ({ index }: IndexReview) =>
    [...files, ...addedCode].some(({ source }) => source && hasMeasuredWithoutComment(index, source));
  return head.queries.flatMap(({ name }) => {
    const before = reviewsOf(base, name);
    const after = reviewsOf(head, name);
    const usedBefore = before.flatMap(usableIndexes);
    const isExplained = linted.some(
      (finding) => finding.query === name && isError(finding) && LOST_INDEX_RULES.includes(finding.rule),
    );
    if (usedBefore.length === 0 || usedBefore.some(isDroppedOnPurpose) || isExplained) return [];

    const unindexed = after.filter(lacksVectorIndex);
    return unindexed[0] && unindexed.length > before.filter(lacksVectorIndex).length
      ? allIndexesLost(unindexed[0], usedBefore)
      : someIndexesLost(after, usedBefore, head);
  });
}

function allIndexesLost(
  { query, indexes, position }: StatementReview,
  usedBefore: readonly IndexReview[],
): FindingDraft {
  const kept = indexes.filter((index) => hasIndex(usedBefore, index));
  const missing = kept.find(({ implied }) => implied === 'never')?.missing.join(' AND ');
  const cause = `${query} could use ${list(usedBefore.map(({ index }) => index))} on the base, and now cannot use any vector index`;
  const [rule, help]: [RuleId, string] =
    kept.length === 0
      ? ['index-dropped', 'keep the index; if an exact search is meant, sort on the distance + 0']
      : missing
        ? ['predicate-not-restated', `put ${missing} back in the statement's WHERE clause`]
        : ['order-not-indexable', 'sort by the distance itself, in a SELECT that reads the table directly'];
  return { rule, severity: 'error', query, cause, message: `${cause}. ${FULL_SORT}.`, help, position };
}

/**
 * Reports a statement that keeps some vector indexes and loses others. Measuring may not show this, since a small
 * corpus is often searched exactly anyway. It is a warning, because small scopes may be left to an exact search. A
 * partition that loses its index is an error, as it is after a DROP INDEX.
 */
function someIndexesLost(
  reviews: readonly StatementReview[],
  usedBefore: readonly IndexReview[],
  { schema, project }: Side,
): FindingDraft | [] {
  const usedNow = reviews.flatMap(usableIndexes);
  const covers = (other: IndexReview, index: IndexReview) =>
    [null, index.partition].includes(other.partition) &&
    (other.implied !== 'custom-plan' || other.predicate === index.predicate);
  const { tables } = schema.catalog;
  const needsIndex = ({ partition }: IndexReview) => {
    const own = tables.find(({ sqlName }) => sqlName === partition);
    const isAttached = own && tables.some((parent) => parent !== own && parent.partitions.includes(own.oid));
    return partition === null || (isAttached && !hasExactPartitionComment(own.name, project.schema.sources));
  };
  const gone = usedBefore.filter(
    (index) => needsIndex(index) && !usedNow.some((other) => covers(other, index)),
  );
  const [review] = reviews;
  if (!review || usedNow.length === 0 || gone.length === 0) return [];
  const cause = `${review.query} can no longer use ${list(gone.map(({ index }) => index))}`;
  const isOfPartition = gone.some(({ partition }) => partition !== null);
  return {
    rule: 'index-dropped',
    severity: isOfPartition ? 'error' : 'warning',
    query: review.query,
    cause,
    message: `${cause}. For a tenant with no vector index left, Postgres will compute the distance of every row.`,
    help: isOfPartition
      ? `keep the index; if an exact search is meant, write -- ${exactPartitionComment('PARTITION')} in a file of the schema`
      : 'check that those tenants are small in production',
    position: review.position,
  };
}
