import { sum, unique } from '../../core/index.js';
import type { Scope } from '../../postgres/index.js';
import { literal } from '../../sql/index.js';
import type { ScopeNumbers } from '../generated.js';
import type { Decoy } from './decoys.js';
import { evaluateScope } from './demands.js';
import type { Choices } from './layout.js';
import type { SeedSolver } from './puzzle.js';
import type { ScopePlan } from './scope-plan.js';

/** The generated rows that are in one scope and fail the same filter, or none. */
interface Kind {
  readonly choices: Choices;
  readonly given: readonly (string | null)[];
  readonly scope: Scope;
  readonly passes: boolean;
  rows: number;
}

/** Chooses values for each kind of row as it is first needed, since a CHECK may treat scopes differently. */
export class RowKinds {
  private readonly kinds = new Map<string, Kind>();

  constructor(
    private readonly puzzle: SeedSolver,
    private readonly scopes: ScopePlan,
    private readonly decoys: readonly Decoy[],
  ) {}

  async count(numbers: ScopeNumbers, fails: number | undefined): Promise<Kind> {
    const kind = await this.of(numbers, fails);
    kind.rows++;
    return kind;
  }

  async of(numbers: ScopeNumbers, fails?: number): Promise<Kind> {
    const id = JSON.stringify([numbers, fails]);
    const kind = this.kinds.get(id) ?? (await this.choose(numbers, fails));
    this.kinds.set(id, kind);
    return kind;
  }

  /** The most rows that a probe should be allowed. A NULL on either side may stand for every scope. */
  passingIn(probe: Scope): number {
    const isIn = ({ scope }: Kind) =>
      Object.entries(scope).every(([sql, value]) => value === null || (probe[sql] ?? value) === value);
    return sum(unique(this.kinds.values()).map((kind) => (kind.passes && isIn(kind) ? kind.rows : 0)));
  }

  private async choose(numbers: ScopeNumbers, fails: number | undefined): Promise<Kind> {
    const { puzzle, scopes } = this;
    const decoy = this.decoys[fails ?? -1];
    const given = scopes.valuesOf(numbers);
    const values = puzzle.model.given.map((slot, index) => [slot, literal(given[index] ?? null)] as const);
    const start = new Map([...(decoy?.choices ?? scopes.passing), ...values]);
    const choices = await puzzle.near(start, decoy?.demands ?? puzzle.demands);

    // The schema has no room for this kind, so its rows join the nearest kind that it has room for.
    const last = numbers.findLastIndex((number) => number !== 0);
    if (!choices && decoy) return this.of(numbers);
    if (!choices && last >= 0) return this.of(numbers.with(last, 0));
    return {
      choices: choices ?? start,
      given,
      scope: await evaluateScope(puzzle.model, choices ?? start),
      passes: !decoy,
      rows: 0,
    };
  }
}
