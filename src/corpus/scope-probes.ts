// Probes for any one scope. A table can have thousands of scopes, so they are made only when they are asked for.
import { at } from '../core/index.js';
import { describeScope, type Scope, type Session, type StatementInput } from '../postgres/index.js';
import { answerProbes, type Probe, type SeededTable } from './answer-probes.js';
import { eligibilityOf, type Eligibility } from './eligible.js';
import type { RealQuery } from './load.js';
import { matchScope } from './probes-like.js';
import {
  canProbeScope,
  MAX_PROBES,
  PROBES_PER_ROUND,
  scopeMatches,
  type ProbeDraft,
  type ProbeMaker,
  type ScopeRows,
} from './probes.js';
import type { Random } from './random.js';
import { draftRealQueries } from './real-queries.js';
import type { Slice } from './slices.js';

export const PROBE_KINDS = ['near', 'far', 'real queries'] as const;
export type ProbeKind = (typeof PROBE_KINDS)[number];

/** A scope with fewer real queries than this gets no slice of them, since they could not convict it. */
const LEAST_REAL_QUERIES = PROBES_PER_ROUND / 2;

/** What has been worked out on one database. A candidate can change which rows are eligible, so none is shared. */
interface Known {
  readonly eligibility: Eligibility;
  readonly sides: Map<Scope, ScopeRows>;
  readonly probes: Map<string, Probe | undefined>;
}

export class ScopeProbes {
  /** Every scope that can be asked for, with the largest first. */
  readonly scopes: readonly Scope[];
  private readonly byValues: ReadonlyMap<string, Scope>;
  private readonly known = new WeakMap<Session, Known>();
  private readonly real;

  constructor(
    private readonly table: Omit<SeededTable, 'database' | 'eligibility'>,
    private readonly maker: ProbeMaker,
    readonly realQueries: readonly RealQuery[],
    private readonly random: Random,
  ) {
    const { query, stored } = table;
    this.scopes = maker.groups.map(([{ scope }]) => scope).filter((scope) => canProbeScope(query, scope));
    this.byValues = new Map(this.scopes.map((scope) => [JSON.stringify(scope), scope]));
    this.real = draftRealQueries(realQueries, query, stored);
  }

  /**
   * This table's scope for one of another build or another version of the statement, if it has rows here.
   * `origin` is where that scope comes from, and matches it up even if its column has been renamed.
   */
  find(scope: Scope, origin?: ScopeProbes): Scope | undefined {
    const { query } = this.table;
    const shared = query.scopes.filter(({ sql }) => sql in scope).length;
    if (shared < Math.min(query.scopes.length, Object.keys(scope).length)) {
      const values = JSON.stringify(Object.values(scope));
      // Generated values are made from the column's name, so only their order of size is the same.
      const byRank =
        origin?.scopes.length === this.scopes.length ? this.scopes[origin.scopes.indexOf(scope)] : undefined;
      return origin && (this.scopes.find((each) => JSON.stringify(Object.values(each)) === values) ?? byRank);
    }
    const like = () => matchScope(scope, query, this.scopes);
    return this.byValues.get(JSON.stringify(scope)) ?? this.byValues.get(JSON.stringify(like() ?? null));
  }

  nameOf(scope: Scope, kind: ProbeKind): string {
    return `${describeScope(this.table.query, scope)}, ${kind}`;
  }

  inputFor(scope: Scope): StatementInput {
    return this.maker.inputFor(scope);
  }

  /**
   * The probes of one of `scopes` that have these numbers, from 1. The seed and the number fix each probe.
   * Those that have nothing to find are left out.
   */
  async slice(database: Session, scope: Scope, kind: ProbeKind, numbers: readonly number[]): Promise<Slice> {
    const { eligibility, probes } = this.knownOn(database);
    const rank = this.scopes.indexOf(scope);
    const idOf = (number: number) => `${rank}/${kind}/${number}`;
    const missing = numbers.filter((number) => !probes.has(idOf(number)));
    const draft = missing.length > 0 ? await this.drafterFor(database, scope, kind) : undefined;
    if (draft) {
      const drafts = missing.map((number) => draft(number, this.random.fork(idOf(number))));
      const answered = await answerProbes(drafts, { ...this.table, database, eligibility });
      for (const [index, number] of missing.entries()) {
        const probe = answered.get(at(drafts, index));
        probes.set(idOf(number), probe && { ...probe, number });
      }
    }
    const found = numbers.flatMap((number) => probes.get(idOf(number)) ?? []);
    return { name: this.nameOf(scope, kind), isSingledOut: true, probes: found };
  }

  /** How many different probes of a kind a scope has. Real queries start again after that many. */
  supplyOf(scope: Scope, kind: ProbeKind): number {
    return kind === 'real queries' ? this.realQueriesIn(scope).length : Infinity;
  }

  private async drafterFor(
    database: Session,
    scope: Scope,
    kind: ProbeKind,
  ): Promise<((number: number, random: Random) => ProbeDraft) | undefined> {
    if (kind === 'real queries') {
      const asked = this.realQueriesIn(scope);
      if (asked.length < LEAST_REAL_QUERIES) return undefined;
      // Each build's numbers go through the queries in another order.
      const orders = new Map<number, RealQuery[]>();
      return (number) => {
        const [round, place] = [Math.floor((number - 1) / MAX_PROBES), (number - 1) % MAX_PROBES];
        const order = orders.get(round) ?? this.random.fork(`real queries/${round}`).shuffled(asked);
        orders.set(round, order);
        return this.real.draftOf(at(order, place % order.length).vector, scope);
      };
    }
    const { eligibility, sides } = this.knownOn(database);
    const split = sides.get(scope) ?? (await this.maker.split(scope, eligibility));
    sides.set(scope, split);
    const rows = kind === 'near' ? split.inside : split.outside;
    if (split.inside.length === 0 || rows.length === 0) return undefined;
    return (_, random) => this.maker.draw(scope, rows, random);
  }

  /** A real query that names no scope can be asked in any. */
  private realQueriesIn(scope: Scope): RealQuery[] {
    return this.real.usable.filter((query) => !query.scope || scopeMatches(scope, query.scope));
  }

  private knownOn(database: Session): Known {
    const known = this.known.get(database) ?? {
      eligibility: eligibilityOf(database, this.table.query, this.table.stored),
      sides: new Map(),
      probes: new Map(),
    };
    this.known.set(database, known);
    return known;
  }
}
