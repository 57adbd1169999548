// Makes the probes of a live table. Their vectors come from the application's log where it has any, and otherwise from
// the table's rows. They are only ever held in memory.
import {
  at,
  attempt,
  evenlySpread,
  groupBy,
  range,
  unique,
  uniqueBy,
  type AuditProbeKind,
} from '../../core/index.js';
import {
  arrayLiteral,
  Pacer,
  setupSql,
  takesVector,
  type Query,
  type Scope,
  type ScopeExpression,
  type TextRow,
} from '../../postgres/index.js';
import { identifier, literal } from '../../sql/index.js';
import { stepAway } from '../probes/drafts.js';
import { rowKey } from '../probes/stored-rows.js';
import { Random } from '../random.js';
import { queryRowsSql } from '../truth/exact-plan.js';
import type { LiveProbe } from '../truth/one-pass.js';
import { addPoints, isZeroVector, type Point } from '../vectors/points.js';
import { vectorSpaceFor, type VectorSpace } from '../vectors/space.js';
import { scopeId, totalRows, type Census, type LiveScope } from './census.js';

/** A query vector that the application sent, as it sent it. */
export interface LoggedVector {
  readonly scope: Scope;
  readonly text: string;
}

interface SourceRow {
  readonly key: string;
  readonly point: Point;
}

type QueryVector = Pick<LiveProbe, 'point' | 'own'>;

/** With this many logged vectors of its own, a scope is judged on those alone. */
const ENOUGH_LOGGED = 20;
/** How many rows of the whole table are kept for far probes. No scope gets more probes of one kind. */
export const MOST_PROBES = 600;
/** Rows on one page are often alike, so the far rows are picked from a sample of pages that holds this many. */
const SAMPLED_ROWS = 20 * MOST_PROBES;
/**
 * How many steps a probe is moved from its row. A query on a row is flattered by that row's links only where the filter
 * keeps its neighbours, which near probes stand for. Any longer move makes a probe harder than a real query.
 */
const STEPS = { near: 0.8, far: 1 / 3 };
/** A near probe's step is measured against at least this many rows of its scope. */
const LEAST_NEIGHBOURS = 24;
/** One pass over the table picks this many rows for each of many scopes, and only their places are kept. */
const PLACES = { perScope: 96, scopes: 250, rows: 2_000_000 };

export class QueryVectors {
  private readonly space: VectorSpace;
  private readonly logged = new Map<LiveScope | undefined, Point[]>();
  private readonly allLogged: readonly { readonly owner: LiveScope | undefined; readonly point: Point }[];
  private readonly places = new Map<LiveScope, string[]>();
  private readonly farProbes = new Map<SourceRow, QueryVector>();
  private farRows: readonly SourceRow[] = [];

  constructor(
    private readonly pacer: Pacer,
    private readonly query: Query,
    private readonly census: Census,
    private readonly options: { vectorSchema: string; random: Random; logged: readonly LoggedVector[] },
  ) {
    this.space = vectorSpaceFor(query.column.type);
    const idOf = (scope: Scope) => scopeId(query, scope);
    const scopes = new Map(census.scopes.map((each) => [idOf(each.scope), each]));
    const distinct = uniqueBy(options.logged, ({ scope, text }) => idOf(scope) + text);
    this.allLogged = options.random.shuffled(distinct).flatMap(({ scope, text }) => {
      const point = attempt(() => this.space.parse(text, (message) => new Error(message)));
      const fits = point && point.length === (query.column.width ?? point.length) && !isZeroVector(point);
      return fits ? { owner: scopes.get(idOf(scope)), point } : [];
    });
    for (const own of groupBy(this.allLogged, ({ owner }) => owner)) {
      this.logged.set(
        own[0].owner,
        own.map(({ point }) => point),
      );
    }
  }

  get loggedCount(): number {
    return this.allLogged.length;
  }

  /** The kinds of probe that a scope is judged on, each with how many distinct probes there are of it. */
  kindsFor(scope: LiveScope): ReadonlyMap<AuditProbeKind, number> {
    const logged = this.logged.get(scope)?.length ?? 0;
    if (logged >= ENOUGH_LOGGED) return new Map([['logged', Math.min(logged, MOST_PROBES)]]);
    const hasFarRows = takesVector(this.query) && (this.census.scopes.length > 1 || this.census.gap);
    return new Map<AuditProbeKind, number>([
      ...(hasFarRows ? [['far', MOST_PROBES] as const] : []),
      ['near', MOST_PROBES],
    ]);
  }

  /** Reads the rows that far probes are made from. It must be called once before `draw`. */
  async load(): Promise<void> {
    const { query, census, pacer } = this;
    if (!takesVector(query)) return;
    const views = census.seesOneScope
      ? evenlySpread(census.scopes, 10)
      : [{ scope: {}, rows: totalRows(census.scopes) }];
    const rows = [];
    for (const view of views) {
      const percent = Math.min(100, (100 * SAMPLED_ROWS) / view.rows);
      const most = Math.ceil((MOST_PROBES * view.rows) / totalRows(views));
      const picking = `${query.table.sqlName} ${percent < 100 ? `TABLESAMPLE SYSTEM (${percent})` : ''}`;
      rows.push(...(await pacer.step(() => this.readRows(view.scope, picking, 'true', most))));
    }
    this.farRows = this.options.random.shuffled(rows);
  }

  /**
   * Makes up to `count` probes of one kind, after the `done` that the scope has had. If the table must be read to find rows
   * of the scope, some are found for the `upcoming` scopes too.
   */
  async draw(
    scope: LiveScope,
    kind: AuditProbeKind,
    { done, count }: { done: number; count: number },
    upcoming: readonly LiveScope[] = [],
  ): Promise<LiveProbe[]> {
    const logged =
      kind === 'far'
        ? this.allLogged.flatMap(({ owner, point }) => (owner === scope ? [] : [point]))
        : (this.logged.get(scope) ?? []);
    // Scopes start at different places in a shared list, so that their errors are independent.
    const start = kind === 'far' ? this.census.scopes.indexOf(scope) * LEAST_NEIGHBOURS : 0;
    const numbers = range(count).map((index) => done + index);
    const vectors: QueryVector[] = numbers
      .filter((number) => number < logged.length)
      .map((number) => ({ point: at(logged, (start + number) % logged.length) }));
    const rest = numbers.slice(vectors.length);
    if (kind === 'far' && this.farRows.length > 0) {
      vectors.push(...rest.map((number) => this.farProbe(start + number)));
    }
    if (kind === 'near' && rest.length > 0) {
      vectors.push(...(await this.nearProbes(scope, rest.length, upcoming)));
    }

    const rows = await this.pickQueryRows(scope, vectors.length);
    return (rows?.length === 0 ? [] : vectors).map((vector, index) => ({
      ...vector,
      vector: this.space.text(vector.point),
      scope: scope.scope,
      row: rows?.[index % rows.length],
    }));
  }

  private farProbe(number: number): QueryVector {
    const row = at(this.farRows, number % this.farRows.length);
    const probe = this.farProbes.get(row) ?? this.moveAway(row, this.farRows, STEPS.far);
    this.farProbes.set(row, probe);
    return probe;
  }

  private async nearProbes(scope: LiveScope, count: number, upcoming: readonly LiveScope[]) {
    const { pacer, query } = this;
    const wanted = Math.max(count, LEAST_NEIGHBOURS);
    const lacksPlaces = (each: LiveScope) =>
      (this.places.get(each)?.length ?? 0) < Math.min(wanted, each.rows);
    if (lacksPlaces(scope)) {
      const others = this.census.seesOneScope ? [] : upcoming.filter(lacksPlaces);
      await pacer.step(() => this.pickPlaces(unique([scope, ...others])));
    }
    const places = this.places.get(scope) ?? [];
    // A row may have been moved since its place was picked, and a row of another scope may have taken it.
    const conditions = [
      `ctid = ANY (${literal(arrayLiteral(places.slice(0, wanted)))}::tid[])`,
      ...query.scopes.map(({ sql }) => `(${sql}) IS NOT DISTINCT FROM ${literal(scope.scope[sql] ?? null)}`),
    ];
    const rows = await pacer.step(() =>
      this.readRows(scope.scope, query.table.sqlName, conditions.join(' AND '), wanted),
    );
    // The places of a small scope are all of its rows, so they serve again.
    const used = places.splice(0, count);
    if (scope.rows <= PLACES.perScope) places.push(...used);
    return rows.length === 0
      ? []
      : range(count).map((index) => this.moveAway(at(rows, index % rows.length), rows, STEPS.near));
  }

  private moveAway({ key, point }: SourceRow, mates: readonly SourceRow[], steps: number): QueryVector {
    const { random } = this.options;
    const alike = mates.length >= 10 || this.farRows.length === 0 ? mates : this.farRows;
    const direction = addPoints(random.pick(alike).point, random.pick(alike).point, -1);
    const neighbours = unique([...mates, ...this.farRows]).map((row) => row.point);
    return { point: stepAway(this.space, point, direction, neighbours, random)(steps), own: key };
  }

  /** Picks random rows of the first scope, and of as many of the others as one pass should read. */
  private async pickPlaces(wanting: readonly LiveScope[]): Promise<void> {
    const { table, column, scopes: expressions } = this.query;
    let total = 0;
    const scopes = wanting
      .slice(0, PLACES.scopes)
      .filter(({ rows }, index) => (total += rows) <= PLACES.rows || index === 0);
    const valuesOf = ({ sql }: ScopeExpression) => scopes.map(({ scope }) => scope[sql] ?? null);
    const isWanted = (each: ScopeExpression) => {
      const values = valuesOf(each);
      const orNull = values.includes(null) ? ` OR (${each.sql}) IS NULL` : '';
      return `((${each.sql}) = ANY (${literal(arrayLiteral(values))})${orNull})`;
    };
    // concat makes an empty text of NULL.
    const textsOf = (each: ScopeExpression) =>
      literal(arrayLiteral(valuesOf(each).map((value) => value ?? '')));
    const names = expressions.map((_, index) => `value_${index}`);
    const shares = literal(arrayLiteral(scopes.map(({ rows }) => String((1.5 * PLACES.perScope) / rows))));
    const text = `SELECT number, string_agg(ctid::text, ' ' ORDER BY draw) FROM (
        SELECT ${['ctid', 'random() AS draw', ...expressions.map(({ sql }, index) => `concat((${sql})) AS ${at(names, index)}`)].join(', ')}
        FROM ${table.sqlName}
        WHERE ${[`${identifier(column.name)} IS NOT NULL`, ...expressions.map(isWanted)].join(' AND ')}
      ) AS advisor_probe
      NATURAL JOIN unnest(${[`${shares}::float8[]`, ...expressions.map((each) => `${textsOf(each)}::text[]`)].join(', ')})
        WITH ORDINALITY AS wanted (${['share', ...names, 'number'].join(', ')})
      WHERE draw < share GROUP BY number`;
    for (const [number, places] of await this.read(at(scopes, 0).scope, text)) {
      this.places.set(at(scopes, Number(number) - 1), places?.split(' ', PLACES.perScope) ?? []);
    }
  }

  /** Reads up to `most` random rows that meet a condition. Zero vectors are left out, as they make no useful query. */
  private async readRows(scope: Scope, from: string, condition: string, most: number): Promise<SourceRow[]> {
    const { column, key } = this.query;
    const keys = key.map(identifier).join(', ');
    const vector = identifier(column.name);
    const text = `SELECT ${this.space.outputSql(vector, this.options.vectorSchema)}, ${keys} FROM (
      SELECT ${vector}, ${keys} FROM ${from} WHERE ${vector} IS NOT NULL AND ${condition}
      ORDER BY random() LIMIT ${most}) AS advisor_probe`;
    return (await this.read(scope, text))
      .map(([output, ...values]) => ({ key: rowKey(values), point: this.space.fromOutput(output ?? '') }))
      .filter(({ point }) => !isZeroVector(point));
  }

  /** For a statement that reads its query vector from a row, picks the values that name some such rows. */
  private async pickQueryRows({ scope }: LiveScope, count: number) {
    const listing = queryRowsSql(this.query, scope, false);
    if (!listing) return undefined;
    const text = `SELECT * FROM (${listing.text}) AS advisor_probe ORDER BY random() LIMIT ${count}`;
    const rows = await this.pacer.step(() => this.read(scope, text));
    return rows.map((values) =>
      Object.fromEntries(listing.columns.map((name, index) => [name, values[index] ?? null])),
    );
  }

  private async read(scope: Scope, text: string): Promise<TextRow[]> {
    const { session } = this.pacer;
    const setup = setupSql(this.census.reader, scope, { jit: 'off' });
    return (await session.inRolledBackTransaction(() => session.queryText({ text }), setup)).rows;
  }
}
