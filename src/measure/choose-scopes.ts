// Which of a table's scopes are probed one by one.
import { evenlySpread, groupBy, range, sum } from '../core/index.js';
import type { ScopeProbes } from '../corpus/index.js';
import type { Scope } from '../postgres/index.js';
import { explain } from './explain.js';
import type { StatementReview } from './review.js';
import type { Subject } from './subject.js';

/** A table with no more scopes than this has all of them probed. */
const MOST_SCOPES = 200;
/** Postgres keeps statistics for far fewer values than this, and estimates all the smaller scopes alike. */
const MOST_PLANNED = 2000;

/**
 * Every scope, if there are few enough. Otherwise each one that has an index of its own or is `touched`, and
 * a spread of sizes for each plan. A plan names its indexes and partitions, so each of those is probed too.
 */
export async function chooseScopes(
  subject: Subject,
  probes: ScopeProbes,
  { indexes }: Pick<StatementReview, 'indexes'>,
  touched: readonly Scope[] = [],
): Promise<readonly Scope[]> {
  const { scopes } = probes;
  if (scopes.length <= MOST_SCOPES) return scopes;

  const named = [...indexes.flatMap(({ ownScope }) => (ownScope ? [ownScope] : [])), ...touched];
  const chosen = new Set(named.map((own) => probes.find(own)));
  const others = scopes.filter((scope) => !chosen.has(scope));
  const planned = [];
  const [largest, smaller] = [others.slice(0, MOST_PLANNED / 2), others.slice(MOST_PLANNED / 2)];
  for (const scope of [...largest, ...evenlySpread(smaller, Math.min(smaller.length, MOST_PLANNED / 2))]) {
    planned.push({ scope, shape: (await explain(subject, probes.inputFor(scope), {})).shape });
  }

  const byPlan = groupBy(planned, ({ shape }) => shape);
  const fitsBudget = (quota: number) =>
    sum(byPlan.map(({ length }) => Math.min(length, quota))) <= MOST_SCOPES;
  const quota = Math.max(1, range(MOST_SCOPES + 1).findLast(fitsBudget) ?? 1);
  for (const { scope } of byPlan.flatMap((alike) => evenlySpread(alike, quota))) chosen.add(scope);
  return scopes.filter((scope) => chosen.has(scope));
}
