import { list } from '../../../core/index.js';
import type { FindingDraft } from '../../../measure/index.js';
import type { BoundQuery, ScopeExpression } from '../../../postgres/index.js';
import { columnsIn, parametersIn, subterms, withoutCasts, type Term } from '../../../sql/index.js';
import type { Side } from '../side.js';

/** Inequalities, ranges and patterns. */
const LOOSE_OPERATOR = /^(?:<>|[<>]=?|\^@|!?~~?\*?)$/;

/** Each statement is its own truth, so one that has lost its tenant filter would measure as perfect. */
export function scopeRemoved(base: Side, head: Side): FindingDraft[] {
  return head.queries.flatMap((now): FindingDraft[] => {
    const old = base.queries.find(({ name }) => name === now.name);
    if (!old) return [];
    const required = old.scopes.filter((scope) => isBound(old, scope, { isSwitchable: false }));
    const isKept = (scope: ScopeExpression) => {
      const isExact = isBound(old, scope, { isSwitchable: false, isExact: true });
      return now.scopes.some(
        (each) => isAlike(each, scope) && isBound(now, each, { isSwitchable: true, isExact }),
      );
    };
    const lost = required.filter((scope) => !isKept(scope));
    const arrivals = now.scopes.filter(
      (scope) =>
        isBound(now, scope, { isSwitchable: true }) && !old.scopes.some((each) => isAlike(each, scope)),
    );
    // Nothing shows that another filter keeps the same tenants apart, unless it is on the same column under a new name.
    const isRenamed = ({ column }: ScopeExpression) => column && !hasColumn(now, column.name);
    if (lost.length <= arrivals.length && lost.every(isRenamed)) return [];

    const cause = `${now.name} is no longer bound to one ${list(lost.map(({ label }) => label))}`;
    return [
      {
        rule: 'scope-removed',
        severity: 'error',
        query: now.name,
        cause,
        message: `${cause}, so it may return the rows of others.`,
        help: 'restore the filter, and keep it outside any OR; if the wider search is meant, or another filter takes its place, waive this rule for the statement',
        ...head.reviews.find(({ query }) => query === now.name)?.position,
      },
    ];
  });
}

/**
 * Whether a row must meet the scope in every branch of an OR. A branch that reads no column, as in
 * `$2 IS NULL OR`, is a switch. A scope that is not seen in the conditions, as in a join's ON, is taken to bind.
 * With `isExact`, a comparison that many values meet, such as `>=` or `LIKE`, does not, nor does one with a fixed value.
 */
function isBound(
  { conditions, parameters }: BoundQuery,
  { sql, column }: ScopeExpression,
  { isSwitchable, isExact = false }: { isSwitchable: boolean; isExact?: boolean },
): boolean {
  const givesScope = (number: number) => {
    const parameter = parameters[number - 1];
    return parameter?.kind === 'scope' && parameter.scope.sql === sql;
  };
  // A scope such as a JSON field is no column, and is known by its parameter.
  const reads = (term: Term) =>
    column
      ? columnsIn(term).some((each) => each.column.name === column.name)
      : columnsIn(term).length > 0 && parametersIn(term).some(givesScope);
  const binds = (term: Term): boolean => {
    if (term.kind === 'and') return term.operands.some(binds);
    if (term.kind !== 'or') return reads(term) && !(isExact && (isLoose(term) || admitsFixedValue(term)));
    return term.operands.every((branch) => binds(branch) || (isSwitchable && columnsIn(branch).length === 0));
  };
  const own = conditions.map(({ term }) => term).filter(reads);
  return own.length === 0 || own.some(binds);
}

function isLoose(term: Term): boolean {
  // IS NOT DISTINCT FROM is read as the negation of IS DISTINCT FROM.
  if (term.kind === 'not') return !term.operands.some(isLoose);
  return 'operands' in term && (term.name === 'is distinct from' || LOOSE_OPERATOR.test(term.name));
}

/** As in `tenant = 'acme'`, `tenant IS NULL` and `tenant IN ($2, 'acme')`. */
function admitsFixedValue(term: Term): boolean {
  const parts = subterms(term);
  const lists = parts.filter(({ kind }) => kind === 'in' || kind === 'array');
  return (
    lists.some(
      (each) => 'operands' in each && each.operands.map(withoutCasts).some(({ kind }) => kind === 'constant'),
    ) ||
    (columnsIn(term).length === 1 &&
      !parts.some(({ kind }) => ['parameter', 'function', 'opaque'].includes(kind)))
  );
}

/** A filter may move to a joined table, or to a policy. */
function isAlike(a: ScopeExpression, b: ScopeExpression): boolean {
  const unqualified = ({ label }: ScopeExpression) => label.replace(/\b\w+\./g, '').replace(/\s/g, '');
  return unqualified(a) === unqualified(b);
}

function hasColumn({ table }: BoundQuery, name: string): boolean {
  return table.columns.some((column) => column.name === name);
}
