// Probes for any single scope. A table can have thousands of scopes, so these probes are made only on request.
import { at } from '../../core/index.js';
import { describeScope, type Scope, type Session, type StatementInput } from '../../postgres/index.js';
import type { RealQuery } from '../load.js';
import type { Random } from '../random.js';
import { openTruthSource, type Probe, type ProbedTable, type TruthSource } from '../truth/source.js';
import {
  canProbeScope,
  matchScope,
  MAX_PROBES,
  PROBES_PER_ROUND,
  scopeMatches,
  type ProbeDraft,
  type ProbeMaker,
  type ScopeRows,
} from './drafts.js';
import { draftRealQueries } from './real-queries.js';
import type { Slice } from './workload.js';

export const PROBE_KINDS = ['near', 'far', 'real queries'] as const;
export type ProbeKind = (typeof PROBE_KINDS)[number];

/** A scope with fewer real queries than this gets no slice of them, since so few could not prove that it fails. */
const LEAST_REAL_QUERIES = PROBES_PER_ROUND / 2;

/** What has been computed on one session. A candidate can change which rows are eligible, so sessions share nothing. */
interface SessionCache {
  readonly truthSource: TruthSource;
  readonly splits: Map<Scope, ScopeRows>;
  readonly probes: Map<string, Probe | undefined>;
}

export class ScopeProbes {
  /** Every scope that can be probed, with the largest first. */
  readonly scopes: readonly Scope[];
  private readonly byValues: ReadonlyMap<string, Scope>;
  private readonly caches = new WeakMap<Session, SessionCache>();
  private readonly real;

  constructor(
    private readonly table: ProbedTable,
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
   * Finds this table's equivalent of a scope from another build or another version of the statement, if it has rows
   * here. Given the `origin` of that scope, it finds the equivalent even if a scope column has been renamed.
   */
  find(scope: Scope, origin?: ScopeProbes): Scope | undefined {
    const { query } = this.table;
    const shared = query.scopes.filter(({ sql }) => sql in scope).length;
    if (shared < Math.min(query.scopes.length, Object.keys(scope).length)) {
      const values = JSON.stringify(Object.values(scope));
      // Generated values include the column's name, so after a rename the scopes can be matched only by rank of size.
      const byRank =
        origin?.scopes.length === this.scopes.length ? this.scopes[origin.scopes.indexOf(scope)] : undefined;
      return origin && (this.scopes.find((each) => JSON.stringify(Object.values(each)) === values) ?? byRank);
    }
    const match = () => matchScope(scope, query, this.scopes);
    return this.byValues.get(JSON.stringify(scope)) ?? this.byValues.get(JSON.stringify(match() ?? null));
  }

  nameOf(scope: Scope, kind: ProbeKind): string {
    return `${describeScope(this.table.query, scope)}, ${kind}`;
  }

  inputFor(scope: Scope): StatementInput {
    return this.maker.inputFor(scope);
  }

  /**
   * Makes a slice of one scope's probes with these numbers, which start at 1. The seed and the number determine
   * each probe. A probe that has no row to find is left out.
   */
  async slice(session: Session, scope: Scope, kind: ProbeKind, numbers: readonly number[]): Promise<Slice> {
    const { truthSource, probes } = this.cacheFor(session);
    const rank = this.scopes.indexOf(scope);
    const idOf = (number: number) => `${rank}/${kind}/${number}`;
    const missing = numbers.filter((number) => !probes.has(idOf(number)));
    const draft = missing.length > 0 ? await this.drafterFor(session, scope, kind) : undefined;
    if (draft) {
      const drafts = missing.map((number) => draft(number, this.random.fork(idOf(number))));
      const answered = await truthSource.answer(drafts);
      for (const [index, number] of missing.entries()) {
        const probe = answered.get(at(drafts, index));
        probes.set(idOf(number), probe && { ...probe, number });
      }
    }
    const found = numbers.flatMap((number) => probes.get(idOf(number)) ?? []);
    return { name: this.nameOf(scope, kind), isSingledOut: true, probes: found };
  }

  /** How many different probes of a kind a scope has. Real queries repeat after that many. */
  supplyOf(scope: Scope, kind: ProbeKind): number {
    return kind === 'real queries' ? this.realQueriesIn(scope).length : Infinity;
  }

  private async drafterFor(
    session: Session,
    scope: Scope,
    kind: ProbeKind,
  ): Promise<((number: number, random: Random) => ProbeDraft) | undefined> {
    if (kind === 'real queries') {
      const asked = this.realQueriesIn(scope);
      if (asked.length < LEAST_REAL_QUERIES) return undefined;
      // Each build has its own block of MAX_PROBES numbers, and each block takes the queries in another order.
      const orders = new Map<number, RealQuery[]>();
      return (number) => {
        const round = Math.floor((number - 1) / MAX_PROBES);
        const position = (number - 1) % MAX_PROBES;
        const order = orders.get(round) ?? this.random.fork(`real queries/${round}`).shuffled(asked);
        orders.set(round, order);
        return this.real.toDraft(at(order, position % order.length).vector, scope);
      };
    }
    const { truthSource, splits } = this.cacheFor(session);
    const split = splits.get(scope) ?? (await this.maker.split(scope, truthSource));
    splits.set(scope, split);
    const rows = kind === 'near' ? split.inside : split.outside;
    if (split.inside.length === 0 || rows.length === 0) return undefined;
    return (_, random) => this.maker.draw(scope, rows, random);
  }

  /** A real query that names no scope can be run in any scope. */
  private realQueriesIn(scope: Scope): RealQuery[] {
    return this.real.usable.filter((query) => !query.scope || scopeMatches(scope, query.scope));
  }

  private cacheFor(session: Session): SessionCache {
    const cache = this.caches.get(session) ?? {
      truthSource: openTruthSource(session, this.table),
      splits: new Map(),
      probes: new Map(),
    };
    this.caches.set(session, cache);
    return cache;
  }
}
