// What is new in the head that needs no rows to be seen.
import { schemaFaults, statementFaults } from '../advise/findings.js';
import { lacksVectorIndex, usableIndexes } from '../measure/review.js';
import { droppedOnPurpose } from '../project/directive.js';
import { positionOfKey } from '../project/read-config.js';
import { FULL_SORT } from '../rules/lost-index.js';
import type { Fault, RuleId } from '../rules/rule.js';
import { scopeRemoved } from '../rules/scope-removed.js';
import { waived } from '../rules/waivers.js';
import { hasIndex } from '../sandbox/catalog.js';
import { list } from '../words.js';
import { withCause } from './cause.js';
import type { Change } from './change.js';
import { asExisting, isError, type Charge } from './charge.js';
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

export function unmeasuredFaults(change: Change): Charge[] {
  const { head, base, newFiles, differencesIn } = change;
  const before = base ? lintFaults(base, new Set()) : [];
  const linted = lintFaults(head, newFiles);
  const isOld = (fault: Fault) =>
    before.some(
      (old) =>
        old.rule === fault.rule &&
        (fault.query === null ? old.cause === fault.cause : old.query === fault.query) &&
        (isError(old) || !isError(fault)),
    );
  const compared = base
    ? [...lostIndexes(change, base, linted), ...scopeRemoved(base, head), ...blockingCommand(head, base)]
    : [];

  return [...linted, ...compared].map((unwaived) => {
    const fault = waived(unwaived, head.project.waivers);
    if (isOld(unwaived)) return asExisting(fault);
    // These already stand in the migration that is to blame.
    const isPlaced =
      fault.rule === 'ivfflat-built-empty' || (fault.rule === 'index-dropped' && linted.includes(unwaived));
    return isPlaced ? fault : withCause(fault, differencesIn(fault.query));
  });
}

function lintFaults({ project, schema, reviews }: Side, newFiles: ReadonlySet<string>): Fault[] {
  const standards = { ...project, waivers: [] };
  return [...statementFaults(reviews, standards), ...schemaFaults({ schema, reviews, newFiles }, standards)];
}

/** Lint cannot miss an index that no migration shows, as when it is deleted from a schema file. */
function lostIndexes({ head, files }: Change, base: Side, linted: readonly Fault[]): Fault[] {
  return head.queries.flatMap(({ name: query }): Fault[] => {
    const own = head.reviews.filter((review) => review.query === query);
    const former = base.reviews.filter((review) => review.query === query);
    const had = former.flatMap(usableIndexes);
    const review = own.find(lacksVectorIndex);
    const isWorse = own.filter(lacksVectorIndex).length > former.filter(lacksVectorIndex).length;
    const isExplained = linted.some(
      (fault) => fault.query === query && isError(fault) && EXPLAIN_A_LOST_INDEX.includes(fault.rule),
    );
    const isMeant = had.some(({ index }) =>
      files.some(({ source }) => source?.text.includes(`${droppedOnPurpose(index)}\n`)),
    );
    if (!review || had.length === 0 || !isWorse || isExplained || isMeant) return [];

    const kept = review.indexes.filter((index) => hasIndex(had, index));
    const missing = kept.find(({ implied }) => implied === 'never')?.missing.join(' AND ');
    const cause = `${query} could use ${list(had.map(({ index }) => index))}, and now has no vector index that it can`;
    const [rule, help]: [RuleId, string] =
      kept.length === 0
        ? ['index-dropped', 'keep the index; if an exact search is meant, sort on the distance + 0']
        : missing
          ? ['predicate-not-restated', `add AND ${missing}, or take that out of the index's predicate`]
          : [
              'order-not-indexable',
              'sort by the bare distance, with nothing between that sort and the table',
            ];
    return [
      { rule, severity: 'error', query, cause, message: `${cause}. ${FULL_SORT}.`, help, ...review.position },
    ];
  });
}

/** A runner's whole run is one step, and may load a snapshot of the schema and not run migrations. So this only warns. */
function blockingCommand(head: Side, base: Side): Fault[] {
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
      message: `${name} is new, and the command built it without CONCURRENTLY. If production builds it so too, every write to ${tableName} will wait until that ends.`,
      help: 'have the migration use CREATE INDEX CONCURRENTLY, outside a transaction',
      ...positionOfKey(head.project, ['schema', 'command']),
    }));
}
