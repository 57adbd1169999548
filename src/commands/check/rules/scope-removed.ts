// scope-removed: a statement that was confined to one scope, such as a tenant, no longer is. Measuring cannot show
// this, because the true answer is derived from the statement itself, so a statement without its filter scores perfectly.
import { list } from '../../../core/index.js';
import type { FindingDraft } from '../../../measure/index.js';
import type { BoundQuery, ScopeExpression } from '../../../postgres/index.js';
import { columnsIn, parametersIn, subterms, withoutCasts, type Term } from '../../../sql/index.js';
import { reviewsOf, type Side } from '../pull-request.js';

/** Matches the operators that many values satisfy: inequalities, ranges and patterns. */
const LOOSE_OPERATOR = /^(?:<>|[<>]=?|\^@|!?~~?\*?)$/;

export function scopeRemoved(base: Side, head: Side): FindingDraft[] {
  return head.queries.flatMap((now): FindingDraft | [] => {
    const old = base.queries.find(({ name }) => name === now.name);
    if (!old) return [];
    const required = old.scopes.filter((scope) => isConfinedTo(old, scope, { allowsOptional: false }));
    const isKept = (scope: ScopeExpression) => {
      const isExact = isConfinedTo(old, scope, { allowsOptional: false, isExact: true });
      return now.scopes.some(
        (each) => isSameScope(each, scope) && isConfinedTo(now, each, { allowsOptional: true, isExact }),
      );
    };
    const lost = required.filter((scope) => !isKept(scope));
    const added = now.scopes.filter(
      (scope) =>
        isConfinedTo(now, scope, { allowsOptional: true }) &&
        !old.scopes.some((each) => isSameScope(each, scope)),
    );
    // A new filter is accepted in place of a lost one only if the old column is gone, which suggests a rename.
    const isRenamed = ({ column }: ScopeExpression) => column && !hasColumn(now, column.name);
    if (lost.length <= added.length && lost.every(isRenamed)) return [];

    const cause = `${now.name} is no longer limited to one ${list(lost.map(({ label }) => label))}`;
    return {
      rule: 'scope-removed',
      severity: 'error',
      query: now.name,
      cause,
      message: `${cause}, so it may return other tenants' rows.`,
      help: 'restore the filter, and keep it outside any OR; if the wider search is meant, or another filter takes its place, waive this rule for the statement',
      position: reviewsOf(head, now.name)[0]?.position,
    };
  });
}

/**
 * Whether a statement's conditions confine it to one value of a scope, in every branch of an OR. A scope that does
 * not appear in the conditions, such as one in a join's ON, is assumed to confine it.
 *
 * `allowsOptional` accepts a branch that reads no column, as in `$2 IS NULL OR tenant = $2`. `isExact` rejects a
 * comparison that many values satisfy, such as `>=` or `LIKE`, and one that admits a fixed value.
 */
function isConfinedTo(
  { conditions, parameters }: BoundQuery,
  { sql, column }: ScopeExpression,
  { allowsOptional, isExact = false }: { allowsOptional: boolean; isExact?: boolean },
): boolean {
  const givesScope = (number: number) => {
    const parameter = parameters[number - 1];
    return parameter?.kind === 'scope' && parameter.scope.sql === sql;
  };
  // A scope that is not a plain column, such as a JSON field, is recognised by its parameter.
  const reads = (term: Term) =>
    column
      ? columnsIn(term).some((each) => each.column.name === column.name)
      : columnsIn(term).length > 0 && parametersIn(term).some(givesScope);
  const confines = (term: Term): boolean => {
    if (term.kind === 'and') return term.operands.some(confines);
    if (term.kind !== 'or') return reads(term) && !(isExact && (isLoose(term) || admitsFixedValue(term)));
    return term.operands.every(
      (branch) => confines(branch) || (allowsOptional && columnsIn(branch).length === 0),
    );
  };
  const own = conditions.map(({ term }) => term).filter(reads);
  return own.length === 0 || own.some(confines);
}

function isLoose(term: Term): boolean {
  // IS NOT DISTINCT FROM is read as the negation of IS DISTINCT FROM.
  if (term.kind === 'not') return !term.operands.some(isLoose);
  return 'operands' in term && (term.name === 'is distinct from' || LOOSE_OPERATOR.test(term.name));
}

/** Whether a condition admits a fixed value, as in `tenant = 'acme'`, `tenant IS NULL` and `tenant IN ($2, 'acme')`. */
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

/** Table qualifiers are ignored, because a filter may move to a joined table or to a policy. */
function isSameScope(a: ScopeExpression, b: ScopeExpression): boolean {
  const unqualified = ({ label }: ScopeExpression) => label.replace(/\b\w+\./g, '').replace(/\s/g, '');
  return unqualified(a) === unqualified(b);
}

function hasColumn({ table }: BoundQuery, name: string): boolean {
  return table.columns.some((column) => column.name === name);
}
