import { at, unique } from '../core/index.js';
import type { Query, Scope } from '../postgres/index.js';
import { scopeMatches, type ProbeDraft, type SliceDraft } from './probes.js';
import type { Workload } from './slices.js';
import type { StoredRows } from './stored-rows.js';

/**
 * Another statement's probes, for this one. Those whose scope or own row is not in this table are left out,
 * and with them any slice that loses half.
 */
export function redraftSlices(like: Workload, query: Query, stored: StoredRows): SliceDraft[] {
  const scopes = unique(stored.rows.map(({ scope }) => scope));
  const origins = like.slices.flatMap(({ probes }) =>
    probes.flatMap(({ origin }) => origin.own?.vector ?? []),
  );
  const twinsOf = stored.twinsOf(origins);

  const drafts = like.slices.map(({ name, probes }) => ({
    name,
    probes: probes.flatMap(({ scope: asked, origin: { point, own } }): ProbeDraft[] => {
      const scope = matchScope(asked, query, scopes);
      if (!scope) return [];
      if (!own) return [{ scope, vector: point }];
      // A key that is drawn at random differs from one seeding to the next.
      const twins = twinsOf.get(own.vector) ?? [];
      const row = twins.find(({ key }) => key === own.key) ?? twins[0];
      return row ? [{ scope, vector: point, own: { ...own, key: row.key, stretched: () => point } }] : [];
    }),
  }));
  return drafts.filter(({ probes }, index) => probes.length >= at(like.slices, index).probes.length / 2);
}

/** Another statement's scope, for this one. A column that only this one has takes its value from one of `scopes`. */
export function matchScope(asked: Scope, query: Query, scopes: readonly Scope[]): Scope | undefined {
  const shared = Object.entries(asked).filter(([sql]) => query.scopes.some((each) => each.sql === sql));
  const given = Object.fromEntries(shared);
  const found = scopes.find((scope) => scopeMatches(scope, given));
  return found && { ...found, ...given };
}
