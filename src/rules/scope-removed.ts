import type { Side } from '../compare/side.js';
import type { BoundQuery } from '../query/query.js';
import { isOptional } from '../seed/scope-values.js';
import { list } from '../words.js';
import type { Fault } from './rule.js';

/** Each statement is its own truth, so one that has lost its tenant filter would measure as perfect. */
export function scopeRemoved(base: Side, head: Side): Fault[] {
  return head.queries.flatMap((now): Fault[] => {
    const old = base.queries.find(({ name }) => name === now.name);
    const [before, after] = [old ? requiredScopes(old) : [], requiredScopes(now)];
    if (after.length >= before.length) return [];

    const cause = `${now.name} is no longer bound to one ${list(before.filter((label) => !after.includes(label)))}`;
    return [
      {
        rule: 'scope-removed',
        severity: after.length === 0 ? 'error' : 'warning',
        query: now.name,
        cause,
        message: `${cause}, so it can return ${after.length === 0 ? 'the rows of every scope' : 'rows that it could not before'}.`,
        help: 'restore the filter; if the wider search is meant, waive this rule for the statement',
        ...head.reviews.find(({ query }) => query === now.name)?.position,
      },
    ];
  });
}

function requiredScopes(query: BoundQuery): string[] {
  return query.scopes
    .filter(({ column }) => !isOptional(query, (name) => name === column?.name))
    .map(({ label }) => label);
}
