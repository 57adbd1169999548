import { at, groupBy, range, unique } from '../collections.js';
import { scopeGroup, type Traffic } from '../project/production-config.js';
import type { Query, Scope } from '../query/query.js';
import { valueOf } from '../query/session.js';
import type { Eligibility } from './eligible.js';
import { nearestGap, plus, type Point } from './points.js';
import type { Random } from './random.js';
import { spaceOf } from './space.js';
import type { StoredRow, StoredRows } from './stored-rows.js';

/** A probe that has no true answer yet. */
export interface ProbeDraft {
  readonly vector: Point;
  readonly scope: Scope;
  /** The row that its vector was made from, and that vector at a multiple of its distance from the row. */
  readonly own?: {
    readonly key: string;
    readonly vector: Point;
    readonly stretched: (factor: number) => Point;
  };
}

export interface SliceDraft {
  readonly name: string;
  /** The size class of its scopes, or the one scope that the config names. */
  readonly group?: string;
  readonly probes: readonly ProbeDraft[];
}

/** Some rows, to be picked from by their number. */
interface Pool {
  readonly length: number;
  readonly at: (index: number) => StoredRow;
}

interface ProbedScope {
  readonly scope: Scope;
  readonly inside: Pool;
  readonly outside: Pool;
}

/** A slice is judged on one round of probes, and on more while its score is too near a bar to call. */
export const PROBES_PER_ROUND = 30;
export const MAX_PROBES = 4 * PROBES_PER_ROUND;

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
  stored: StoredRows,
  eligibility: Eligibility,
): Promise<SliceDraft[]> {
  const space = spaceOf(query.column.type);
  const placed = stored.rows.filter(({ vector }) => vector === 'other');
  const pointOf = (row: StoredRow) => stored.vectorOf(row) as Point;
  const groups = groupBy(placed, ({ scope }) => scope).sort((a, b) => b.length - a.length);
  const peersOf = new Map(groups.map((group) => [group[0].scope, group]));
  const nameOf = (scope: Scope) => namedScope(traffic, query, scope);
  const classOf = (scope: Scope, rows: number) =>
    groupOf({ query, traffic }, scope, rows / stored.rows.length);

  const askable = groups.filter(([{ scope }]) => isAskable(query, scope));

  const probed: ProbedScope[] = [];
  const classes = groupBy(askable, (rows) => classOf(rows[0].scope, rows.length));
  for (const [first] of classes.flatMap(evenlySpread)) {
    const { scope } = first;
    // The statement decides what a scope holds: a NULL can turn a filter off, and fixed filters thin it.
    const eligible = eligibility.variesWithVector
      ? undefined
      : await eligibility.list({ vector: space.text(pointOf(first)), scope });
    const sides = sidesOf(placed, (row) => eligible?.holds(row.position) ?? row.scope === scope);
    if (sides.inside.length > 0) probed.push({ scope, ...sides });
  }
  probed.sort((a, b) => b.inside.length - a.inside.length);

  const draw = (scopes: readonly ProbedScope[], side: 'inside' | 'outside') =>
    range(scopes.length > 0 ? MAX_PROBES : 0).map((index) => {
      const { scope, [side]: rows } = at(scopes, index % scopes.length);
      const row = rows.at(random.below(rows.length));
      const [vector, peers] = [pointOf(row), peersOf.get(row.scope) ?? []];
      const { direction, length } = stepFrom(vector, peers.length >= 10 ? peers : placed, pointOf, random);
      const stretched = (factor: number) => space.moved(vector, direction, factor * length, random);
      return { scope, own: { key: row.key, vector, stretched }, vector: stretched(1) };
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

/** A scope's own group if it has a share of the traffic, or else its size class. */
export function groupOf(
  { query, traffic }: { query: Query; traffic?: Traffic },
  scope: Scope,
  shareOfTable: number,
): string {
  return namedScope(traffic, query, scope) ?? sizeClassOf(shareOfTable);
}

/** A setting cannot be NULL, so rows that have no value for one are in nobody's scope. */
export function isAskable({ session }: Query, scope: Scope): boolean {
  return session.settings.every((each) => valueOf(each, scope) !== null);
}

/** A NULL stands for any value, since it can turn a filter off. */
export function fits(scope: Scope, asked: Scope): boolean {
  return Object.entries(asked).every(([sql, value]) => value === null || scope[sql] === value);
}

function sizeClassOf(shareOfTable: number): string {
  return Object.entries(SIZE_CLASSES).find(([, least]) => shareOfTable >= least)?.[0] ?? 'small';
}

/** The name of its group, for a scope that has a share of the traffic to itself. */
function namedScope(traffic: Traffic | undefined, { scopes }: Query, scope: Scope): string | undefined {
  const named = scopes.find(({ sql, label }) =>
    Object.hasOwn(traffic?.scopes[label] ?? {}, scope[sql] ?? ''),
  );
  return named && scopeGroup(named.label, scope[named.sql] ?? '');
}

/** Only the inside is listed. The outside is nearly the whole table, for each scope. */
function sidesOf(rows: readonly StoredRow[], holds: (row: StoredRow) => boolean): Omit<ProbedScope, 'scope'> {
  const inside: number[] = [];
  rows.forEach((row, index) => holds(row) && inside.push(index));
  const outsideAt = (index: number) => inside.reduce((found, taken) => found + Number(taken <= found), index);
  return {
    inside: { length: inside.length, at: (index) => at(rows, at(inside, index)) },
    outside: { length: rows.length - inside.length, at: (index) => at(rows, outsideAt(index)) },
  };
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
function stepFrom(
  from: Point,
  peers: readonly StoredRow[],
  pointOf: (row: StoredRow) => Point,
  random: Random,
) {
  const sample =
    peers.length > NEIGHBOUR_SAMPLE ? range(NEIGHBOUR_SAMPLE).map(() => random.pick(peers)) : peers;
  return {
    direction: plus(pointOf(random.pick(peers)), pointOf(random.pick(peers)), -1),
    length: QUERY_STEP * nearestGap(from, sample.map(pointOf)),
  };
}
