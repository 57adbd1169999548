// The application's own queries, as slices beside those that are drawn from the rows.
import { at, groupBy, range, uniqueBy } from '../collections.js';
import type { Traffic } from '../project/production-config.js';
import type { Query, Scope } from '../query/query.js';
import { sum } from '../statistics.js';
import { count, integer } from '../words.js';
import type { RealQuery } from './load.js';
import type { Point } from './points.js';
import { groupOf, MAX_PROBES, PROBES_PER_ROUND, type ProbeDraft, type SliceDraft } from './probes.js';
import type { Random } from './random.js';
import type { StoredRows } from './stored-rows.js';

interface Context {
  readonly corpus: string;
  readonly query: Query;
  readonly traffic?: Traffic;
  readonly random: Random;
}

/** One for each group of scopes that is `drawn`. A query without a scope is asked in those of each. */
export function realSlices(
  queries: readonly RealQuery[],
  drawn: readonly SliceDraft[],
  stored: StoredRows,
  context: Context,
): { slices: SliceDraft[]; caveats: string[] } {
  if (queries.length === 0) return { slices: [], caveats: [] };
  const { corpus, query } = context;
  const shuffled = context.random.fork('real queries').shuffled(queries);
  const twins = stored.twinsOf(queries.map(({ vector }) => vector));
  const draftOf = (vector: Point, scope: Scope): ProbeDraft => {
    const [row] = twins.get(vector) ?? [];
    return { vector, scope, own: row && { key: row.key, vector, stretched: () => vector } };
  };

  const sizeOf = sizerOf(stored);
  const scoped = shuffled.flatMap(({ vector, scope }) =>
    scope ? { vector, scope, rows: sizeOf(scope) } : [],
  );
  const free = shuffled.filter(({ scope }) => !scope);
  const slices = uniqueBy(drawn, ({ group }) => group).map(({ name, group, probes }) => {
    const scopes = uniqueBy(probes, ({ scope }) => scope);
    // Each round through the queries moves them on to the next scope.
    const paired = range(Math.min(MAX_PROBES, free.length * scopes.length)).map((index) => {
      const [round, place] = [Math.floor(index / free.length), index % free.length];
      return { ...at(free, place), scope: at(scopes, (place + round) % scopes.length).scope };
    });
    const own = scoped.filter(
      ({ scope, rows }) => rows > 0 && groupOf(context, scope, rows / stored.rows.length) === group,
    );
    return {
      name: name.replace(/near$/, 'real queries'),
      group,
      probes: [...own, ...paired].slice(0, MAX_PROBES).map(({ vector, scope }) => draftOf(vector, scope)),
    };
  });

  const homeless = scoped.filter(({ rows }) => rows === 0).length;
  const thin = slices.filter(({ probes }) => probes.length < PROBES_PER_ROUND);
  return {
    slices: slices.filter((slice) => !thin.includes(slice)),
    caveats: [
      ...(homeless > 0
        ? [
            `${integer(homeless)} of the real queries of ${query.name} are for scopes that the ${corpus} corpus has no rows in, and were left out.`,
          ]
        : []),
      ...thin.map(
        ({ name, probes }) =>
          `"${name}" of the ${corpus} corpus was not scored: ${query.name} has ${count(probes.length, 'probe')} for it, and a score takes ${PROBES_PER_ROUND}.`,
      ),
    ],
  };
}

/** How many rows have a scope's values. A NULL stands for any. */
function sizerOf({ rows }: StoredRows): (scope: Scope) => number {
  const sizes = groupBy(rows, ({ scope }) => scope).map((own) => ({ scope: own[0].scope, rows: own.length }));
  return (asked) => {
    const given = Object.entries(asked).filter(([, value]) => value !== null);
    const fitting = sizes.filter(({ scope }) => given.every(([sql, value]) => scope[sql] === value));
    return sum(fitting.map((each) => each.rows));
  };
}
