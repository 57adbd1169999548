// What is new in the head that needs no rows to be seen.
import { applyWaiver, schemaFindings, statementFindings, type FindingDraft } from '../../measure/index.js';
import { positionOfKey } from '../../project/index.js';
import { hasIndex } from '../../sql/index.js';
import { attributeToChange } from './cause.js';
import type { PullRequest } from './change.js';
import { asExisting, SEVERITIES, type Charge } from './charge.js';
import { lostIndexes } from './lost-indexes.js';
import { scopeRemoved } from './rules/scope-removed.js';
import type { Side } from './side.js';

export function findStaticFindings(change: PullRequest): Charge[] {
  const { head, base, newFiles, differencesIn } = change;
  const before = base ? lintFaults(base, new Set()) : [];
  const linted = lintFaults(head, newFiles);
  const isOld = (fault: FindingDraft) =>
    before.some(
      (old) =>
        old.rule === fault.rule &&
        old.query === fault.query &&
        // A partition that the base leaves unindexed does not excuse another.
        ((fault.query !== null && fault.rule !== 'index-dropped') || old.cause === fault.cause) &&
        SEVERITIES.indexOf(old.severity) <= SEVERITIES.indexOf(fault.severity),
    );
  const compared = base
    ? [...lostIndexes(change, base, linted), ...scopeRemoved(base, head), ...blockingCommand(head, base)]
    : [];

  return [...linted, ...compared].map((unwaived) => {
    const fault = applyWaiver(unwaived, head.project.waivers);
    if (isOld(unwaived)) return asExisting(fault);
    // These already stand in the migration that is to blame.
    const isPlaced =
      fault.rule === 'ivfflat-built-empty' || (fault.rule === 'index-dropped' && linted.includes(unwaived));
    return isPlaced ? fault : attributeToChange(fault, differencesIn(fault.query));
  });
}

function lintFaults({ project, schema, reviews }: Side, newFiles: ReadonlySet<string>): FindingDraft[] {
  const standards = { ...project, waivers: [] };
  return [
    ...statementFindings(reviews, standards),
    ...schemaFindings({ schema, reviews, newFiles }, standards),
  ];
}

/** A runner's whole run is one step, and may load a snapshot of the schema and not run migrations. So this only warns. */
function blockingCommand(head: Side, base: Side): FindingDraft[] {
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
