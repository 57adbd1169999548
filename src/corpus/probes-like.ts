import { at, unique } from '../collections.js';
import type { Query, Scope } from '../query/query.js';
import { entriesOf, type Point } from './points.js';
import type { ProbeDraft, SliceDraft } from './probes.js';
import type { Workload } from './slices.js';
import type { StoredRow } from './stored-rows.js';

/**
 * Another statement's probes, for this one. Those whose scope or own row is not in this table are left out,
 * and with them any slice that loses half.
 */
export function draftsLike(like: Workload, query: Query, stored: readonly StoredRow[]): SliceDraft[] {
  const scopes = unique(stored.map(({ scope }) => scope));
  // A scope that only this statement has takes its value from a row that fits the others.
  const completed = (asked: Scope) => {
    const given = Object.entries(asked).filter(([sql]) => query.scopes.some((each) => each.sql === sql));
    const found = scopes.find((scope) =>
      given.every(([sql, value]) => value === null || scope[sql] === value),
    );
    return found && { ...found, ...Object.fromEntries(given) };
  };

  const drafts = like.slices.map(({ name, probes }) => ({
    name,
    probes: probes.flatMap(({ scope: asked, origin: { point, own } }): ProbeDraft[] => {
      const scope = completed(asked);
      if (!scope) return [];
      if (!own) return [{ scope, vector: point }];
      // A key that is drawn at random differs from one seeding to the next.
      const twins = stored.filter(({ vector }) => vector && own.vector && isSame(vector, own.vector));
      const row = twins.find(({ key }) => key === own.key) ?? twins[0];
      return row ? [{ scope, vector: point, own: { row, stretched: () => point } }] : [];
    }),
  }));
  return drafts.filter(({ probes }, index) => probes.length >= at(like.slices, index).probes.length / 2);
}

function isSame(a: Point, b: Point): boolean {
  const [left, right] = [entriesOf(a), entriesOf(b)];
  return left.length === right.length && left.every((value, index) => value === right[index]);
}
