import { at, groupBy, range, unique } from '../collections.js';
import { scopeGroup, type Traffic } from '../project/production-config.js';
import type { Query, Scope } from '../query/query.js';
import { valueOf } from '../query/session.js';
import type { Eligibility } from './eligible.js';
import { distanceBetween, entriesOf, plus, type Point } from './points.js';
import type { Random } from './random.js';
import { spaceOf } from './space.js';
import type { StoredRow } from './stored-rows.js';

/** A probe that has no true answer yet. */
export interface ProbeDraft {
  readonly vector: Point;
  readonly scope: Scope;
  /** The row that its vector was made from, and that vector at a multiple of its distance from the row. */
  readonly own?: { readonly row: StoredRow; readonly stretched: (factor: number) => Point };
}

export interface SliceDraft {
  readonly name: string;
  /** The size class of its scopes, or the one scope that the config names. */
  readonly group?: string;
  readonly probes: readonly ProbeDraft[];
}

type Placed = StoredRow & { readonly vector: Point };

interface ProbedScope {
  readonly scope: Scope;
  readonly inside: readonly Placed[];
  readonly outside: readonly Placed[];
}

/** A slice is judged on one round of probes, and on more while its score is too near a bar to call. */
export const PROBES_PER_ROUND = 30;
const ROUNDS = 4;

/** The least share of the table that a scope of each class holds. */
export const SIZE_CLASSES = { large: 0.1, medium: 0.01, small: 0 };
const SCOPES_PER_CLASS = 10;
const NEIGHBOUR_SAMPLE = 1000;
/** At this step, recall is that of queries held out of the data. A query right on a row flatters it. */
const QUERY_STEP = 0.75;

/**
 * Draws probes from the seeded rows: for each class of scope size, and each scope that has a share of
 * the traffic, queries near its own rows and far from them.
 */
export async function draftSlices(
  { query, traffic, random }: { query: Query; traffic?: Traffic; random: Random },
  stored: readonly StoredRow[],
  eligibility: Eligibility,
): Promise<SliceDraft[]> {
  const space = spaceOf(query.column.type);
  const placed = stored.filter(
    (row): row is Placed => row.vector !== null && entriesOf(row.vector).some((value) => value !== 0),
  );
  const groups = groupBy(placed, ({ scope }) => scope).sort((a, b) => b.length - a.length);
  const peersOf = new Map(groups.map((group) => [group[0].scope, group]));
  const nameOf = (scope: Scope) => namedScope(traffic, query, scope);
  const classOf = (scope: Scope, rows: number) => nameOf(scope) ?? sizeClassOf(rows / stored.length);

  // A setting cannot be NULL, so rows that have no value for one are in nobody's scope.
  const askable = groups.filter(([{ scope }]) =>
    query.session.settings.every((each) => valueOf(each, scope) !== null),
  );

  const probed: ProbedScope[] = [];
  const classes = groupBy(askable, (rows) => classOf(rows[0].scope, rows.length));
  for (const [{ scope, vector }] of classes.flatMap(evenlySpread)) {
    // The statement decides what a scope holds: a NULL can turn a filter off, and fixed filters thin it.
    const eligible = eligibility.variesWithVector
      ? undefined
      : await eligibility.list({ vector: space.text(vector), scope });
    const holds = (row: Placed) => eligible?.has(row.key) ?? row.scope === scope;
    const inside = placed.filter(holds);
    if (inside.length > 0) probed.push({ scope, inside, outside: placed.filter((row) => !holds(row)) });
  }
  probed.sort((a, b) => b.inside.length - a.inside.length);

  const draw = (scopes: readonly ProbedScope[], side: 'inside' | 'outside') =>
    range(scopes.length > 0 ? PROBES_PER_ROUND * ROUNDS : 0).map((index) => {
      const { scope, [side]: rows } = at(scopes, index % scopes.length);
      const row = random.pick(rows);
      const peers = peersOf.get(row.scope) ?? [];
      const { direction, length } = stepFrom(row, peers.length >= 10 ? peers : placed, random);
      const stretched = (factor: number) => space.moved(row.vector, direction, factor * length, random);
      return { scope, own: { row, stretched }, vector: stretched(1) };
    });

  return groupBy(probed, ({ scope, inside }) => classOf(scope, inside.length)).flatMap((inClass) => {
    const scopes = evenlySpread(inClass);
    const [{ scope, inside }] = inClass;
    const group = classOf(scope, inside.length);
    const size = nameOf(scope) ?? (groups.length > 1 ? `${group} scopes` : 'one scope');
    const far = draw(
      scopes.filter(({ outside }) => outside.length > 0),
      'outside',
    );
    return [
      { name: `${size}, near`, group, probes: draw(scopes, 'inside') },
      ...(far.length > 0 ? [{ name: `${size}, far`, group, probes: far }] : []),
    ];
  });
}

export function sizeClassOf(shareOfTable: number): string {
  return Object.entries(SIZE_CLASSES).find(([, least]) => shareOfTable >= least)?.[0] ?? 'small';
}

/** The name of its group, for a scope that has a share of the traffic to itself. */
function namedScope(traffic: Traffic | undefined, { scopes }: Query, scope: Scope): string | undefined {
  const named = scopes.find(({ sql, label }) =>
    Object.hasOwn(traffic?.scopes[label] ?? {}, scope[sql] ?? ''),
  );
  return named && scopeGroup(named.label, scope[named.sql] ?? '');
}

/** The first, the last and some between. */
function evenlySpread<T>(items: readonly T[]): T[] {
  const picks = range(SCOPES_PER_CLASS).map((index) =>
    Math.round((index * (items.length - 1)) / (SCOPES_PER_CLASS - 1)),
  );
  return unique(picks).map((index) => at(items, index));
}

/**
 * The step from a row to a new vector that could be one of the rows: most of the way to a near
 * neighbour's distance, in a direction along which the data varies.
 */
function stepFrom(row: Placed, peers: readonly Placed[], random: Random) {
  const sample =
    peers.length > NEIGHBOUR_SAMPLE ? range(NEIGHBOUR_SAMPLE).map(() => random.pick(peers)) : peers;
  const gaps = sample
    .map(({ vector }) => distanceBetween('<->', row.vector, vector))
    .filter((gap) => gap > 0);
  return {
    direction: plus(random.pick(peers).vector, random.pick(peers).vector, -1),
    length: gaps.length > 0 ? QUERY_STEP * Math.min(...gaps) : 0,
  };
}
