// Drafts probes: chooses the scopes to search and the query vectors. A `TruthSource` then gives them true answers.
import { at, evenlySpread, groupBy, range, unique } from '../../core/index.js';
import {
  settingValue,
  takesVector,
  type Query,
  type Scope,
  type StatementInput,
} from '../../postgres/index.js';
import { scopeGroup, type Traffic } from '../../project/index.js';
import type { Random } from '../random.js';
import type { TruthSource } from '../truth/source.js';
import { norm } from '../vectors/dense.js';
import { addPoints, distanceToNearest, entriesOf, scaledTo, type Point } from '../vectors/points.js';
import { vectorSpaceFor, type VectorSpace } from '../vectors/space.js';
import type { StoredRow, StoredRows } from './stored-rows.js';
import type { Workload, WorkloadContext } from './workload.js';

/** A probe that has no true answer yet. */
export interface ProbeDraft {
  readonly vector: Point;
  readonly scope: Scope;
  /** The row that the query vector was made from, if any. */
  readonly own?: {
    readonly key: string;
    readonly vector: Point;
    /** Returns the query vector moved to `factor` times its distance from the row. */
    readonly stretched: (factor: number) => Point;
  };
}

export interface SliceDraft {
  readonly name: string;
  /** The size class of the slice's scopes, or its one scope if the config's `traffic` names that scope. */
  readonly group?: string;
  readonly probes: readonly ProbeDraft[];
}

/** A list of rows that can be indexed without being held in an array. */
interface RowPool {
  readonly length: number;
  readonly at: (index: number) => StoredRow;
}

/** The table's rows, split into those that a scope's search may return and all others. */
export interface ScopeRows {
  readonly scope: Scope;
  readonly inside: RowPool;
  readonly outside: RowPool;
}

/** A slice is judged on one round of probes, and on further rounds while its score is too close to a bar to decide. */
export const PROBES_PER_ROUND = 30;
export const MAX_PROBES = 4 * PROBES_PER_ROUND;

/** The least share of the table that a scope of each class holds. */
export const SIZE_CLASSES = { large: 0.1, medium: 0.01, small: 0 };
const SCOPES_PER_CLASS = 10;
const NEIGHBOUR_SAMPLE = 1000;
/**
 * A query's distance from its row, as a share of that row's distance from its nearest neighbour. At this distance
 * recall matches that of queries held out of the data. A query exactly on a row would overstate recall.
 */
const QUERY_STEP = 0.75;

/** Makes query vectors from the seeded rows. */
export class ProbeMaker {
  /** The rows whose vector is neither NULL nor zero, grouped by scope, with the largest scope first. */
  readonly groups: readonly (readonly [StoredRow, ...StoredRow[]])[];
  private readonly usableRows: readonly StoredRow[];
  private readonly scopeMates: ReadonlyMap<Scope, readonly StoredRow[]>;
  private readonly space;

  constructor(
    private readonly query: Query,
    private readonly stored: StoredRows,
  ) {
    this.space = vectorSpaceFor(query.column.type);
    this.usableRows = stored.rows.filter(({ vector }) => vector === 'other');
    this.groups = groupBy(this.usableRows, ({ scope }) => scope).sort((a, b) => b.length - a.length);
    this.scopeMates = new Map(this.groups.map((group) => [group[0].scope, group]));
  }

  /**
   * Splits the rows by whether the statement may return them for a scope. That can differ from the rows' own
   * scopes: a NULL can turn a filter off, and fixed filters rule rows out.
   */
  async split(scope: Scope, { eligibility }: TruthSource): Promise<ScopeRows> {
    const eligible = eligibility?.variesWithVector
      ? undefined
      : await eligibility?.list(this.inputFor(scope));
    const isInside = (row: StoredRow) => eligible?.hasPosition(row.position) ?? row.scope === scope;
    const { inside, outside } = splitRows(this.usableRows, isInside);
    // A statement that reads its query vector from a row cannot be asked about a vector far from the scope.
    return { scope, inside, outside: takesVector(this.query) ? outside : { ...outside, length: 0 } };
  }

  /** Pairs a scope with an arbitrary vector, for uses in which the vector makes no difference. */
  inputFor(scope: Scope): StatementInput {
    return { vector: this.space.text(this.readPoint(at(this.usableRows, 0))), scope };
  }

  /** Drafts a probe of one scope, near a random row of `rows`. */
  draw(scope: Scope, rows: RowPool, random: Random): ProbeDraft {
    const row = rows.at(random.below(rows.length));
    const vector = this.readPoint(row);
    const scopeMates = this.scopeMates.get(row.scope) ?? [];
    const neighbours = scopeMates.length >= 10 ? scopeMates : this.usableRows;
    const pick = () => random.pick(neighbours);
    const sample = neighbours.length > NEIGHBOUR_SAMPLE ? range(NEIGHBOUR_SAMPLE).map(pick) : neighbours;
    const direction = addPoints(this.readPoint(pick()), this.readPoint(pick()), -1);
    const stretched = stepAway(this.space, vector, direction, sample.map(this.readPoint), random);
    return { scope, own: { key: row.key, vector, stretched }, vector: stretched(1) };
  }

  /** Drafts a probe that is like no row: the difference of two rows, which lacks all that the rows have in common. */
  drawUnlike(scope: Scope, random: Random): ProbeDraft {
    const pick = () => this.readPoint(random.pick(this.usableRows));
    const row = pick();
    return { scope, vector: scaledTo(addPoints(row, pick(), -1), norm(entriesOf(row))) };
  }

  private readonly readPoint = (row: StoredRow) => this.stored.readVector(row) as Point;
}

/**
 * Returns a function that moves a row's vector by a number of steps. One step makes a query that passes for another
 * row: it goes most of the way to a near neighbour, in a `direction` along which the data varies.
 */
export function stepAway(
  space: VectorSpace,
  vector: Point,
  direction: Point,
  neighbours: readonly Point[],
  random: Random,
): (steps: number) => Point {
  const length = QUERY_STEP * distanceToNearest(vector, neighbours);
  return (steps) => space.moved(vector, direction, steps * length, random);
}

/**
 * Drafts slices from the seeded rows. Each size class of scopes, and each scope that `traffic` names, gets a "near"
 * slice of queries near the scope's own rows, and a "far" slice of queries near other rows.
 */
export async function draftSlices(
  { query, traffic, random }: WorkloadContext,
  stored: StoredRows,
  maker: ProbeMaker,
  truthSource: TruthSource,
): Promise<SliceDraft[]> {
  const { groups } = maker;

  const classOf = (scope: Scope, rows: number) =>
    classifyScope({ query, traffic }, scope, rows / stored.rows.length);

  const probeable = groups.filter(([{ scope }]) => canProbeScope(query, scope));

  const probed: ScopeRows[] = [];
  const classes = groupBy(probeable, (rows) => classOf(rows[0].scope, rows.length));
  for (const [{ scope }] of classes.flatMap((each) => evenlySpread(each, SCOPES_PER_CLASS))) {
    const sides = await maker.split(scope, truthSource);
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
    const size = trafficGroup(traffic, query, scope) ?? (groups.length > 1 ? `${group} scopes` : 'one scope');
    const withOutside = scopes.filter(({ outside }) => outside.length > 0);
    const far = draw(withOutside, 'outside');
    return [
      { name: `${size}, near`, group, probes: draw(scopes, 'inside') },
      ...(far.length > 0 ? [{ name: `${size}, far`, group, probes: far }] : []),
    ];
  });
}

/**
 * Drafts one slice of queries that are unlike the rows for each group of the `drawn` slices. Under inner product, a graph
 * can answer queries that are made from its rows perfectly, and others poorly.
 */
export function draftUnlikeSlices(
  drawn: readonly SliceDraft[],
  maker: ProbeMaker,
  random: Random,
): SliceDraft[] {
  return drawn
    .filter(({ name }) => name.endsWith('near'))
    .map(({ name, probes }) => ({
      name: name.replace(/near$/, 'unlike'),
      probes: probes.map(({ scope }) => maker.drawUnlike(scope, random)),
    }));
}

/**
 * Drafts the probes of another statement's workload again, for this statement. A probe is dropped if its scope or
 * its source row is not in this table, and a slice is dropped if it loses more than half of its probes.
 */
export function redraftSlices(like: Workload, query: Query, stored: StoredRows): SliceDraft[] {
  const scopes = unique(stored.rows.map(({ scope }) => scope));
  const origins = like.slices.flatMap(({ probes }) =>
    probes.flatMap(({ origin }) => origin.own?.vector ?? []),
  );
  const byVector = stored.findByVector(origins);

  const drafts = like.slices.map(({ name, probes }) => ({
    name,
    probes: probes.flatMap(({ scope: asked, origin: { point, own } }): ProbeDraft[] => {
      const scope = matchScope(asked, query, scopes);
      if (!scope) return [];
      if (!own) return [{ scope, vector: point }];
      // The row is found by its vector, because a random key differs from one seeding to the next.
      const sameVector = byVector.get(own.vector) ?? [];
      const row = sameVector.find(({ key }) => key === own.key) ?? sameVector[0];
      return row ? [{ scope, vector: point, own: { ...own, key: row.key, stretched: () => point } }] : [];
    }),
  }));
  return drafts.filter(({ probes }, index) => probes.length >= at(like.slices, index).probes.length / 2);
}

/** Converts another statement's scope to one of this statement. Any further column gets its value from `scopes`. */
export function matchScope(asked: Scope, query: Query, scopes: readonly Scope[]): Scope | undefined {
  const shared = Object.entries(asked).filter(([sql]) => query.scopes.some((each) => each.sql === sql));
  const given = Object.fromEntries(shared);
  const found = scopes.find((scope) => scopeMatches(scope, given));
  return found && { ...found, ...given };
}

/** Returns a scope's group of slices: its own group if `traffic` names it, and otherwise its size class. */
export function classifyScope(
  { query, traffic }: Pick<WorkloadContext, 'query' | 'traffic'>,
  scope: Scope,
  shareOfTable: number,
): string {
  const [size = 'small'] = Object.entries(SIZE_CLASSES).find(([, least]) => shareOfTable >= least) ?? [];
  return trafficGroup(traffic, query, scope) ?? size;
}

/** A setting cannot be NULL, so a scope that is passed in a setting can be probed only if it has a value. */
export function canProbeScope({ setup }: Query, scope: Scope): boolean {
  return setup.settings.every((each) => settingValue(each, scope) !== null);
}

export function countScopes(scopes: readonly Scope[]): number {
  return new Set(scopes.map((scope) => JSON.stringify(scope))).size;
}

/** Whether `scope` has the values of `asked`. A NULL in `asked` matches any value, since it can turn a filter off. */
export function scopeMatches(scope: Scope, asked: Scope): boolean {
  return Object.entries(asked).every(([sql, value]) => value === null || scope[sql] === value);
}

/** Returns the name of a scope's own group, if the config's `traffic` names that scope. */
function trafficGroup(traffic: Traffic | undefined, { scopes }: Query, scope: Scope): string | undefined {
  const named = scopes.find(({ sql, label }) =>
    Object.hasOwn(traffic?.scopes[label] ?? {}, scope[sql] ?? ''),
  );
  return named && scopeGroup(named.label, scope[named.sql] ?? '');
}

/** Splits rows in two. Only the inside is stored, because the outside is nearly the whole table for every scope. */
function splitRows(
  rows: readonly StoredRow[],
  isInside: (row: StoredRow) => boolean,
): Omit<ScopeRows, 'scope'> {
  const inside: number[] = [];
  rows.forEach((row, index) => isInside(row) && inside.push(index));
  const outsideAt = (index: number) => inside.reduce((found, taken) => found + Number(taken <= found), index);
  return {
    inside: { length: inside.length, at: (index) => at(rows, at(inside, index)) },
    outside: { length: rows.length - inside.length, at: (index) => at(rows, outsideAt(index)) },
  };
}
