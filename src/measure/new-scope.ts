// A tenant that signs up tomorrow has no index of its own, however well the others are served.
import { minBy } from '../core/index.js';
import type { Slice, Workload } from '../corpus/index.js';
import type { Scope } from '../postgres/index.js';
import { columnsIn, parseCondition, readTermOverTable } from '../sql/index.js';
import type { StatementReview } from './review.js';
import type { SandboxSubject, Subject } from './subject.js';

interface NewScope {
  readonly slices: readonly Slice[];
  readonly withheld: (scope: Scope) => string;
}

/**
 * The slices to run again without their scopes' own indexes: those of the smallest scopes, if these all have one.
 * `named` picks them by name instead, so that two schemas can be compared on the same ones.
 */
export function asNewScope(
  subject: SandboxSubject,
  { slices }: Workload,
  { indexes }: StatementReview,
  named?: readonly string[],
): NewScope | undefined {
  const perScope = indexes.flatMap(({ oid, ownScope, partition }) =>
    ownScope && partition === null ? { oid, values: Object.entries(ownScope) } : [],
  );
  const ownIndexes = (scope: Scope) => {
    const own = perScope.filter(({ values }) => values.every(([sql, value]) => scope[sql] === value));
    return subject.catalog.indexes.filter(({ oid }) => own.some((each) => each.oid === oid));
  };
  const withheld = (scope: Scope) => subject.database.dropIndexesSql(ownIndexes(scope));
  if (named) return { slices: slices.filter(({ name }) => named.includes(name)), withheld };
  const canBeNew = perScope.some(({ values }) => values.some(([sql]) => !isClosed(subject, sql)));
  if (!canBeNew) return undefined;
  const classes = slices.filter(({ isSingledOut }) => !isSingledOut);
  const { group } = minBy(classes, ({ probes }) => probes[0]?.truth.eligible.size ?? Infinity);
  const served = classes.filter(
    (slice) => slice.group === group && slice.probes.every(({ scope }) => ownIndexes(scope).length > 0),
  );
  return { slices: served, withheld };
}

/** Whether the schema lists a scope's values, so that a new one takes a migration. */
function isClosed({ query }: Subject, scopeSql: string): boolean {
  const { table, search, scopes } = query;
  const column = scopes.find(({ sql }) => sql === scopeSql)?.column;
  if (!column) return false;
  const isListed = table.checks.some((check) => {
    const term = readTermOverTable(parseCondition(check), search.column.use);
    return (
      term.kind === 'any' && term.name === '=' && columnsIn(term).every((each) => each.column === column)
    );
  });
  return isListed || column.type === 'bool' || Boolean(column.labels);
}
