import { at, evenlySpread, groupBy, range } from '../core/index.js';
import { settingValue, type Query, type Scope, type StatementInput } from '../postgres/index.js';
import { scopeGroup, type Traffic } from '../project/index.js';
import type { Eligibility } from './eligible.js';
import { addPoints, distanceToNearest, type Point } from './points.js';
import type { Random } from './random.js';
import { vectorSpaceFor } from './space.js';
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

export interface ScopeRows {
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

/** Makes query vectors from the seeded rows. */
export class ProbeMaker {
  /** The rows that have a usable vector, grouped by scope, with the largest scope first. */
  readonly groups: readonly (readonly [StoredRow, ...StoredRow[]])[];
  private readonly placed: readonly StoredRow[];
  private readonly peers: ReadonlyMap<Scope, readonly StoredRow[]>;
  private readonly space;

  constructor(
    query: Query,
    private readonly stored: StoredRows,
  ) {
    this.space = vectorSpaceFor(query.column.type);
    this.placed = stored.rows.filter(({ vector }) => vector === 'other');
    this.groups = groupBy(this.placed, ({ scope }) => scope).sort((a, b) => b.length - a.length);
    this.peers = new Map(this.groups.map((group) => [group[0].scope, group]));
  }

  /** The statement decides what a scope holds: a NULL can turn a filter off, and fixed filters thin it. */
  async split(scope: Scope, eligibility: Eligibility): Promise<ScopeRows> {
    const eligible = eligibility.variesWithVector ? undefined : await eligibility.list(this.inputFor(scope));
    const holds = (row: StoredRow) => eligible?.holds(row.position) ?? row.scope === scope;
    return { scope, ...sidesOf(this.placed, holds) };
  }

  /** A scope with an arbitrary vector, for questions whose answer does not depend on the vector. */
  inputFor(scope: Scope): StatementInput {
    return { vector: this.space.text(this.pointOf(at(this.placed, 0))), scope };
  }

  /** A probe of one scope, made from a random row of `rows`. */
  draw(scope: Scope, rows: Pool, random: Random): ProbeDraft {
    const row = rows.at(random.below(rows.length));
    const [vector, peers] = [this.pointOf(row), this.peers.get(row.scope) ?? []];
    const neighbours = peers.length >= 10 ? peers : this.placed;
    const { direction, length } = stepFrom(vector, neighbours, this.pointOf, random);
    const stretched = (factor: number) => this.space.moved(vector, direction, factor * length, random);
    return { scope, own: { key: row.key, vector, stretched }, vector: stretched(1) };
  }

  private readonly pointOf = (row: StoredRow) => this.stored.vectorOf(row) as Point;
}

/**
 * Draws probes from the seeded rows: for each class of scope size, and each scope that has a share of
 * the traffic, queries near its own rows and far from them.
 */
export async function draftSlices(
  { query, traffic, random }: { query: Query; traffic?: Traffic; random: Random },
  { stored, maker, eligibility }: { stored: StoredRows; maker: ProbeMaker; eligibility: Eligibility },
): Promise<SliceDraft[]> {
  const { groups } = maker;
  const nameOf = (scope: Scope) => namedScope(traffic, query, scope);
  const classOf = (scope: Scope, rows: number) =>
    classifyScope({ query, traffic }, scope, rows / stored.rows.length);

  const askable = groups.filter(([{ scope }]) => canProbeScope(query, scope));

  const probed: ScopeRows[] = [];
  const classes = groupBy(askable, (rows) => classOf(rows[0].scope, rows.length));
  for (const [{ scope }] of classes.flatMap((each) => evenlySpread(each, SCOPES_PER_CLASS))) {
    const sides = await maker.split(scope, eligibility);
    if (sides.inside.length > 0) probed.push(sides);
  }
  probed.sort((a, b) => b.inside.length - a.inside.length);

  const draw = (scopes: readonly ScopeRows[], side: 'inside' | 'outside') =>
    range(scopes.length > 0 ? MAX_PROBES : 0).map((index) => {
      const { scope, [side]: rows } = at(scopes, index % scopes.length);
      return maker.draw(scope, rows, random);
    });

  return groupBy(probed, ({ scope, inside }) => classOf(scope, inside.length)).flatMap((inClass) => {
    const scopes = evenlySpread(inClass, SCOPES_PER_CLASS);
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
export function classifyScope(
  { query, traffic }: { query: Query; traffic?: Traffic },
  scope: Scope,
  shareOfTable: number,
): string {
  return namedScope(traffic, query, scope) ?? sizeClassOf(shareOfTable);
}

/** A setting cannot be NULL, so rows that have no value for one are in nobody's scope. */
export function canProbeScope({ session }: Query, scope: Scope): boolean {
  return session.settings.every((each) => settingValue(each, scope) !== null);
}

export function countScopes(scopes: readonly Scope[]): number {
  return new Set(scopes.map((scope) => JSON.stringify(scope))).size;
}

/** A NULL stands for any value, since it can turn a filter off. */
export function scopeMatches(scope: Scope, asked: Scope): boolean {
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
function sidesOf(rows: readonly StoredRow[], holds: (row: StoredRow) => boolean): Omit<ScopeRows, 'scope'> {
  const inside: number[] = [];
  rows.forEach((row, index) => holds(row) && inside.push(index));
  const outsideAt = (index: number) => inside.reduce((found, taken) => found + Number(taken <= found), index);
  return {
    inside: { length: inside.length, at: (index) => at(rows, at(inside, index)) },
    outside: { length: rows.length - inside.length, at: (index) => at(rows, outsideAt(index)) },
  };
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
    direction: addPoints(pointOf(random.pick(peers)), pointOf(random.pick(peers)), -1),
    length: QUERY_STEP * distanceToNearest(from, sample.map(pointOf)),
  };
}
