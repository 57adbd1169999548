// A scope that filters nothing, as when a policy is bypassed, would measure as perfectly healthy.
import { AdvisorError, groupBy, list, unique, uniqueBy } from '../core/index.js';
import type { Query } from '../postgres/index.js';
import { errorAt } from '../sql/index.js';
import type { Probe } from './answer-probes.js';
import type { Eligibility } from './eligible.js';
import type { StoredRow } from './stored-rows.js';

/** Every scope is given the whole table. */
export class UnscopedError extends AdvisorError {
  constructor(readonly query: Query) {
    const refusal = errorAt(
      query.source,
      0,
      `every row is eligible, whatever the value of ${list(query.scopes.map(({ label }) => label))}`,
      query.innerSetup.role === query.session.role
        ? "if a policy does the filtering, give the query the application's role"
        : 'the view or function runs as its owner, whom no policy binds: give it security_invoker, or SECURITY INVOKER',
    );
    super(refusal.message, refusal);
  }
}

export function checkScopeFilters(
  query: Query,
  stored: readonly StoredRow[],
  probes: readonly Probe[],
): void {
  const everyEligible = unique(probes.map(({ truth }) => truth.eligible));
  const filters = everyEligible.some((eligible) =>
    stored.some(({ key, vector }) => vector !== 'null' && !eligible.has(key)),
  );
  if (!filters) throw new UnscopedError(query);
}

/** The labels of the scopes for which two probes that differ in nothing else may see the very same rows. */
export async function findIdleScopes(
  { scopes }: Query,
  eligibility: Eligibility,
  probes: readonly Probe[],
): Promise<string[]> {
  const distinct = uniqueBy(probes, ({ scope }) => JSON.stringify(scope));
  const idle = [];
  for (const { sql, label } of scopes) {
    const [one, other] =
      groupBy(
        distinct.filter(({ scope }) => scope[sql] !== null),
        ({ scope }) => JSON.stringify({ ...scope, [sql]: null }),
      ).find(({ length }) => length > 1) ?? [];
    if (!one || !other) continue;
    const own = await eligibility.list(one);
    const others = await eligibility.list({ ...one, scope: other.scope });
    if (own.equals(others)) idle.push(label);
  }
  return idle;
}
