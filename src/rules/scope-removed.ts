import type { Side } from '../compare/side.js';
import type { BoundQuery } from '../query/query.js';
import type { ScopeExpression } from '../query/scopes.js';
import { columnsIn, type Term } from '../sql/term.js';
import { list } from '../words.js';
import type { Fault } from './rule.js';

/** Each statement is its own truth, so one that has lost its tenant filter would measure as perfect. */
export function scopeRemoved(base: Side, head: Side): Fault[] {
  return head.queries.flatMap((now): Fault[] => {
    const old = base.queries.find(({ name }) => name === now.name);
    if (!old) return [];
    const required = old.scopes.filter((scope) => isBound(old, scope, 'always'));
    const binding = now.scopes.filter((scope) => isBound(now, scope, 'unless switched off'));
    const lost = required.filter((scope) => !binding.some((each) => isAlike(each, scope)));
    const arrivals = binding.filter((scope) => !old.scopes.some((each) => isAlike(each, scope)));
    const isRenamed = ({ column }: ScopeExpression) => column && !hasColumn(now, column.name);
    if (lost.length <= arrivals.length && lost.every(isRenamed)) return [];

    // A column that is new, or is another table's, may well stand for the same tenants.
    const isReplaced = arrivals.some(({ column }) => !column || !hasColumn(old, column.name));
    const cause = `${now.name} is no longer bound to one ${list(lost.map(({ label }) => label))}`;
    return [
      {
        rule: 'scope-removed',
        severity: lost.length === required.length && !isReplaced ? 'error' : 'warning',
        query: now.name,
        cause,
        message: `${cause}, so it may return the rows of others.`,
        help: 'restore the filter, and keep it outside any OR; if the wider search is meant, waive this rule for the statement',
        ...head.reviews.find(({ query }) => query === now.name)?.position,
      },
    ];
  });
}

/**
 * Whether a row must meet the scope in every branch of an OR. A branch that reads no column, as in
 * `$2 IS NULL OR`, is a switch. A scope that is not seen in the conditions, as in a join's ON, is taken to bind.
 */
function isBound(
  { conditions }: BoundQuery,
  { column }: ScopeExpression,
  when: 'always' | 'unless switched off',
): boolean {
  const reads = (term: Term) => columnsIn(term).some((each) => each.column.name === column?.name);
  const binds = (term: Term): boolean => {
    if (term.kind === 'and') return term.operands.some(binds);
    if (term.kind !== 'or') return reads(term);
    return term.operands.every(
      (branch) => binds(branch) || (when !== 'always' && columnsIn(branch).length === 0),
    );
  };
  const own = conditions.map(({ term }) => term).filter(reads);
  return own.length === 0 || own.some(binds);
}

/** A filter may move to a joined table, or to a policy. */
function isAlike(a: ScopeExpression, b: ScopeExpression): boolean {
  const unqualified = ({ label }: ScopeExpression) => label.replace(/\b\w+\./g, '').replace(/\s/g, '');
  return unqualified(a) === unqualified(b);
}

function hasColumn({ table }: BoundQuery, name: string): boolean {
  return table.columns.some((column) => column.name === name);
}
