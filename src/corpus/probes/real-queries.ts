// Makes slices of the application's real queries, to run beside the slices that are drawn from the rows.
import { at, count, groupBy, minBy, range, sum, uniqueBy } from '../../core/index.js';
import type { Query, Scope } from '../../postgres/index.js';
import type { RealQuery } from '../load.js';
import { isZeroVector, type Point } from '../vectors/points.js';
import { describeSlice } from './describe-slice.js';
import {
  canProbeScope,
  classifyScope,
  MAX_PROBES,
  PROBES_PER_ROUND,
  scopeMatches,
  SIZE_CLASSES,
  type ProbeDraft,
  type SliceDraft,
} from './drafts.js';
import type { StoredRows } from './stored-rows.js';
import type { WorkloadContext } from './workload.js';

/** Finds the table's scopes that have the values of `asked`, each with its number of rows. */
type ScopeFinder = (asked: Scope) => readonly { readonly scope: Scope; readonly rows: number }[];

/**
 * Drafts one slice of real queries for each group of the `drawn` slices. A real query that names no scope is run in
 * the scopes of every group.
 */
export function draftRealQuerySlices(
  queries: readonly RealQuery[],
  drawn: readonly SliceDraft[],
  stored: StoredRows,
  context: WorkloadContext,
): { slices: SliceDraft[]; caveats: string[] } {
  if (queries.length === 0 || drawn.length === 0) return { slices: [], caveats: [] };
  const { corpus, query } = context;
  const random = context.random.fork('real queries');
  const { usable, toDraft } = draftRealQueries(random.shuffled(queries), query, stored);

  const find = scopeFinder(stored);
  const groupFor = scopeGrouper(drawn, find, context);
  const unscoped = usable.filter(({ scope }) => !scope);
  const scoped = usable.flatMap(({ vector, scope: asked }) => {
    const matches = asked ? find(asked) : [];
    if (matches.length === 0) return [];
    const scope = { ...random.pick(matches).scope, ...asked };
    return canProbeScope(query, scope) ? { vector, scope, group: groupFor(scope) } : [];
  });

  const slices = uniqueBy(drawn, ({ group }) => group).map(({ name, group, probes }) => {
    const scopes = uniqueBy(probes, ({ scope }) => scope);
    // On each pass through the queries, every query moves on to the next scope.
    const paired = range(Math.min(MAX_PROBES, unscoped.length * scopes.length)).map((index) => {
      const round = Math.floor(index / unscoped.length);
      const position = index % unscoped.length;
      return { ...at(unscoped, position), scope: at(scopes, (position + round) % scopes.length).scope };
    });
    const asked = [...scoped.filter((each) => each.group === group), ...paired].slice(0, MAX_PROBES);
    return {
      name: name.replace(/near$/, 'real queries'),
      group,
      probes: asked.map(({ vector, scope }) => toDraft(vector, scope)),
    };
  });

  const leftOut = (amount: number, why: string) =>
    amount > 0 ? [`${query.name} left out ${count(amount, 'real query', 'real queries')} ${why}.`] : [];
  const tooSmall = slices.filter(({ probes }) => probes.length < PROBES_PER_ROUND);
  return {
    slices: slices.filter((slice) => !tooSmall.includes(slice)),
    caveats: [
      ...leftOut(queries.length - usable.length, 'whose vector is all zeros, which has no cosine distance'),
      ...leftOut(
        usable.length - unscoped.length - scoped.length,
        `whose tenant is not in the ${corpus} test rows`,
      ),
      ...tooSmall.map(
        ({ name, probes }) =>
          `${query.name} was not scored for ${describeSlice(name)} on the ${corpus} test rows: a score needs ${PROBES_PER_ROUND} test searches, and it has ${probes.length}.`,
      ),
    ],
  };
}

/**
 * Returns the real queries that have a distance to the rows (a zero vector has no cosine distance), and a function
 * that drafts a probe from one. A query that equals a row has that row as its source.
 */
export function draftRealQueries(queries: readonly RealQuery[], query: Query, stored: StoredRows) {
  const usable = queries.filter(({ vector }) => query.operator !== '<=>' || !isZeroVector(vector));
  const byVector = stored.findByVector(usable.map(({ vector }) => vector));
  const toDraft = (vector: Point, scope: Scope): ProbeDraft => {
    const rows = byVector.get(vector) ?? [];
    const row = rows.find((each) => scopeMatches(each.scope, scope)) ?? rows[0];
    return { vector, scope, own: row && { key: row.key, vector, stretched: () => vector } };
  };
  return { usable, toDraft };
}

/**
 * Returns a function that gives a scope its group. Drawn scopes are classed by their eligible rows, which are not
 * known for other scopes. So a scope joins the drawn scope that is closest in size, unless `traffic` names it.
 */
function scopeGrouper(drawn: readonly SliceDraft[], find: ScopeFinder, context: WorkloadContext) {
  const sizeOf = (scope: Scope) => sum(find(scope).map(({ rows }) => rows));
  const isClass = (group = '') => Object.hasOwn(SIZE_CLASSES, group);
  const peers = drawn
    .filter(({ group }) => isClass(group))
    .flatMap(({ group, probes }) =>
      uniqueBy(probes, ({ scope }) => scope).map(({ scope }) => ({ group, scope, rows: sizeOf(scope) })),
    );
  return (scope: Scope): string | undefined => {
    const named = classifyScope(context, scope, 0);
    const rows = sizeOf(scope);
    if (!isClass(named) || peers.length === 0) return named;
    const same = peers.find((peer) => peer.rows === rows && scopeMatches(peer.scope, scope));
    return (same ?? minBy(peers, (peer) => Math.abs(Math.log(peer.rows / rows)))).group;
  };
}

function scopeFinder({ rows }: StoredRows): ScopeFinder {
  const all = groupBy(rows, ({ scope }) => scope).map((own) => ({ scope: own[0].scope, rows: own.length }));
  // There can be as many scopes as rows, so they are indexed, once for each set of columns that is looked up.
  const indexes = new Map<string, Map<string, typeof all>>();
  return (asked) => {
    const given = Object.keys(asked).filter((sql) => asked[sql] !== null);
    const keyOf = (scope: Scope) => JSON.stringify(given.map((sql) => scope[sql]));
    const index =
      indexes.get(given.join('\0')) ??
      new Map(groupBy(all, ({ scope }) => keyOf(scope)).map((alike) => [keyOf(alike[0].scope), alike]));
    indexes.set(given.join('\0'), index);
    return index.get(keyOf(asked)) ?? [];
  };
}
