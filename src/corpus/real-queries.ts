// The application's own queries, as slices beside those that are drawn from the rows.
import { at, count, groupBy, minBy, range, sum, uniqueBy } from '../core/index.js';
import type { Query, Scope } from '../postgres/index.js';
import type { Traffic } from '../project/index.js';
import type { RealQuery } from './load.js';
import { isZeroVector } from './packed.js';
import type { Point } from './points.js';
import {
  canProbeScope,
  classifyScope,
  MAX_PROBES,
  PROBES_PER_ROUND,
  scopeMatches,
  SIZE_CLASSES,
  type ProbeDraft,
  type SliceDraft,
} from './probes.js';
import type { Random } from './random.js';
import type { StoredRows } from './stored-rows.js';

interface Context {
  readonly corpus: string;
  readonly query: Query;
  readonly traffic?: Traffic;
  readonly random: Random;
}

/** The scopes of the rows that have some scope's values, each with its number of rows. */
type Finder = (asked: Scope) => readonly { readonly scope: Scope; readonly rows: number }[];

/** One for each group of scopes that is `drawn`. A query without a scope is asked in those of each. */
export function draftRealQuerySlices(
  queries: readonly RealQuery[],
  drawn: readonly SliceDraft[],
  stored: StoredRows,
  context: Context,
): { slices: SliceDraft[]; caveats: string[] } {
  if (queries.length === 0 || drawn.length === 0) return { slices: [], caveats: [] };
  const { corpus, query } = context;
  const random = context.random.fork('real queries');
  const { usable, draftOf } = draftRealQueries(random.shuffled(queries), query, stored);

  const find = finderOf(stored);
  const groupFor = grouperOf(drawn, find, context);
  const free = usable.filter(({ scope }) => !scope);
  const scoped = usable.flatMap(({ vector, scope: asked }) => {
    const homes = asked ? find(asked) : [];
    if (homes.length === 0) return [];
    const scope = { ...random.pick(homes).scope, ...asked };
    return canProbeScope(query, scope) ? { vector, scope, group: groupFor(scope) } : [];
  });

  const slices = uniqueBy(drawn, ({ group }) => group).map(({ name, group, probes }) => {
    const scopes = uniqueBy(probes, ({ scope }) => scope);
    // Each round through the queries moves them on to the next scope.
    const paired = range(Math.min(MAX_PROBES, free.length * scopes.length)).map((index) => {
      const [round, place] = [Math.floor(index / free.length), index % free.length];
      return { ...at(free, place), scope: at(scopes, (place + round) % scopes.length).scope };
    });
    const asked = [...scoped.filter((each) => each.group === group), ...paired].slice(0, MAX_PROBES);
    return {
      name: name.replace(/near$/, 'real queries'),
      group,
      probes: asked.map(({ vector, scope }) => draftOf(vector, scope)),
    };
  });

  const leftOut = (amount: number, why: string) =>
    amount > 0 ? [`${query.name} left out ${count(amount, 'real query', 'real queries')} ${why}.`] : [];
  const thin = slices.filter(({ probes }) => probes.length < PROBES_PER_ROUND);
  return {
    slices: slices.filter((slice) => !thin.includes(slice)),
    caveats: [
      ...leftOut(queries.length - usable.length, 'of zeros, from which there is no cosine distance'),
      ...leftOut(
        usable.length - free.length - scoped.length,
        `whose scope has no rows in the ${corpus} corpus`,
      ),
      ...thin.map(
        ({ name, probes }) =>
          `"${name}" of the ${corpus} corpus was not scored: ${query.name} has ${count(probes.length, 'probe')} for it, and a score takes ${PROBES_PER_ROUND}.`,
      ),
    ],
  };
}

/** The real queries that have a distance to the rows, and a function that makes a probe of each. */
export function draftRealQueries(queries: readonly RealQuery[], query: Query, stored: StoredRows) {
  const usable = queries.filter(({ vector }) => query.metric.operator !== '<=>' || !isZeroVector(vector));
  const twins = stored.twinsOf(usable.map(({ vector }) => vector));
  const draftOf = (vector: Point, scope: Scope): ProbeDraft => {
    const rows = twins.get(vector) ?? [];
    const row = rows.find((each) => scopeMatches(each.scope, scope)) ?? rows[0];
    return { vector, scope, own: row && { key: row.key, vector, stretched: () => vector } };
  };
  return { usable, draftOf };
}

/**
 * Drawn scopes are classed by their eligible rows, which are not known for the others. So a scope
 * joins the drawn one that is nearest to it in rows, unless the config names it.
 */
function grouperOf(drawn: readonly SliceDraft[], find: Finder, context: Context) {
  const sizeOf = (scope: Scope) => sum(find(scope).map(({ rows }) => rows));
  const isClass = (group = '') => Object.hasOwn(SIZE_CLASSES, group);
  const peers = drawn
    .filter(({ group }) => isClass(group))
    .flatMap(({ group, probes }) =>
      uniqueBy(probes, ({ scope }) => scope).map(({ scope }) => ({ group, scope, rows: sizeOf(scope) })),
    );
  return (scope: Scope): string | undefined => {
    const [named, rows] = [classifyScope(context, scope, 0), sizeOf(scope)];
    if (!isClass(named) || peers.length === 0) return named;
    const same = peers.find((peer) => peer.rows === rows && scopeMatches(peer.scope, scope));
    return (same ?? minBy(peers, (peer) => Math.abs(Math.log(peer.rows / rows)))).group;
  };
}

function finderOf({ rows }: StoredRows): Finder {
  const all = groupBy(rows, ({ scope }) => scope).map((own) => ({ scope: own[0].scope, rows: own.length }));
  // One index for each set of values that is asked by, since there can be as many scopes as rows.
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
