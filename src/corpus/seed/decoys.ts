// Decoys are generated rows that a filter rules out. A filter that rules out no row cannot starve an index scan, so
// without decoys it would always measure as healthy.
import { at, sum, unique } from '../../core/index.js';
import type { Scope } from '../../postgres/index.js';
import { literal, restorePlaceholders } from '../../sql/index.js';
import type { ScopeNumbers } from '../generate/generate.js';
import { USE_AN_SQL_CORPUS } from './column-expressions.js';
import { evaluateScope, filterConstraint, isConstantKey, type Constraint } from './constraints.js';
import { groupAndAncestors } from './groups.js';
import type { Choices } from './layout.js';
import { scopeValueSlots, type SeedFilter, type SeedModel } from './model.js';
import type { ScopePlan } from './scope-plan.js';
import { exampleConfigLine, type SeedSolver } from './solver.js';

/** A row that the schema allows and one filter rules out. */
interface Decoy {
  readonly filter: SeedFilter;
  readonly choices: Choices;
  /** The constraints that make a row such a decoy, which are used to find the same decoy in another scope. */
  readonly constraints: readonly Constraint[];
}

/** The generated rows that are in one scope and fail the same filter, or fail none. */
interface RowKind {
  readonly choices: Choices;
  readonly given: readonly (string | null)[];
  readonly scope: Scope;
  readonly passes: boolean;
  rows: number;
}

/** Finds a decoy for each filter that a row in scope can be made to fail. */
export async function findDecoys(solver: SeedSolver, passing: Choices): Promise<Decoy[]> {
  const { model, filterConstraints } = solver;
  const sharedParents = sharedParentConstraints(solver, passing);
  const decoys: Decoy[] = [];
  for (const filter of filterConstraints.keys()) {
    const open = filter.slots.filter((slot) => !model.given.includes(slot));
    if (filter.kind !== 'filter' || comparesScope(solver, filter)) continue;
    // If another filter implies this one, a row has to fail both. So the second attempt waives the overlapping filters.
    const overlapping = [...filterConstraints.keys()].filter(
      (other) => !comparesScope(solver, other) && other.slots.some((slot) => open.includes(slot)),
    );
    for (const waived of [[filter], overlapping]) {
      const kept = solver.constraints.filter(
        (constraint) => !waived.some((each) => filterConstraints.get(each) === constraint),
      );
      const constraints = [...kept, filterConstraint(model, filter, 'none')];
      const choices = await solver.solveNear(passing, [...sharedParents, ...constraints]);
      if (!choices) continue;
      decoys.push({ filter, choices, constraints });
      break;
    }
  }
  return decoys;
}

/** Returns a caveat for each filter or scope without decoys, and refuses the corpus if nothing is filtered at all. */
export function checkFiltersAreTested(
  solver: SeedSolver,
  scopes: ScopePlan,
  decoys: readonly Decoy[],
  wantedScopes: number,
): string[] {
  const { model } = solver;
  const { query, layout, refuse } = model;
  const varied = scopes.slots.filter((_, index) => at(scopes.columns, index).values > 1);
  const singleValued = layout.graph.scopes
    .map((scope, index) => ({ label: at(query.scopes, index).label, slots: scopeValueSlots(scope, layout) }))
    .filter(({ slots }) => wantedScopes > 1 && !slots.some((slot) => varied.includes(slot)));
  const missed = model.filters.filter(
    (filter) =>
      filter.kind === 'filter' &&
      !comparesScope(solver, filter) &&
      !decoys.some((decoy) => decoy.filter === filter),
  );
  const userDecided = missed.filter((filter) => solver.isDecidedByUser(filter));
  const others = missed.filter((filter) => !userDecided.includes(filter));
  const untested = describeFilters(model, others);

  if (varied.length + decoys.length + userDecided.length === 0) {
    const [slot] = singleValued.flatMap(({ slots }) => slots);
    const nothing = 'so nothing would be filtered out';
    if (slot) {
      const help = `give it a value for each n, as in ${exampleConfigLine(model, slot)}`;
      throw refuse(`only one value was found for the scope ${at(singleValued, 0).label}, ${nothing}`, help);
    }
    if (untested) throw refuse(`no row could be made to fail ${untested}, ${nothing}`, USE_AN_SQL_CORPUS);
  }
  // These name neither the corpus nor the query, so that a report gives each of them only once.
  const notMeasured = 'so the effect of that filter was not measured.';
  return [
    ...(untested ? [`advisor could not generate a test row that fails ${untested}, ${notMeasured}`] : []),
    ...singleValued.map(
      ({ label }) => `The generated test rows have only one value of ${label}, ${notMeasured}`,
    ),
    ...userDecided.map(
      ({ text }) =>
        `The expressions under columns in the config decide which test rows pass ${text}, so advisor added no rows that fail that filter.`,
    ),
  ];
}

/** Joins some filters, and the conditions that seeding could not analyse, into one phrase for a message. */
export function describeFilters({ layout, query }: SeedModel, filters: readonly SeedFilter[]): string {
  const unanalysed = layout.graph.conditions.filter(({ sql, outer }) => sql === undefined && !outer);
  const texts = [...filters, ...unanalysed].map(({ text }) => restorePlaceholders(text, query.placeholders));
  return unique(texts.map((text) => text.replace(/\s+/g, ' '))).join(', or ');
}

/** Chooses values for each kind of row as it is first needed, since a CHECK may treat scopes differently. */
export class RowKinds {
  private readonly kinds = new Map<string, RowKind>();

  constructor(
    private readonly solver: SeedSolver,
    private readonly scopes: ScopePlan,
    private readonly decoys: readonly Decoy[],
  ) {}

  async addRow(numbers: ScopeNumbers, fails: number | undefined): Promise<RowKind> {
    const kind = await this.find(numbers, fails);
    kind.rows++;
    return kind;
  }

  async find(numbers: ScopeNumbers, fails?: number): Promise<RowKind> {
    const id = JSON.stringify([numbers, fails]);
    const kind = this.kinds.get(id) ?? (await this.choose(numbers, fails));
    this.kinds.set(id, kind);
    return kind;
  }

  /** The most rows that should be eligible for a probe. A NULL in the probe or in a row may match every scope. */
  countPassing(probe: Scope): number {
    const isIn = ({ scope }: RowKind) =>
      Object.entries(scope).every(([sql, value]) => value === null || (probe[sql] ?? value) === value);
    return sum(unique(this.kinds.values()).map((kind) => (kind.passes && isIn(kind) ? kind.rows : 0)));
  }

  private async choose(numbers: ScopeNumbers, fails: number | undefined): Promise<RowKind> {
    const { solver, scopes } = this;
    const decoy = this.decoys[fails ?? -1];
    const given = scopes.valuesOf(numbers);
    const values = solver.model.given.map((slot, index) => [slot, literal(given[index] ?? null)] as const);
    const start = new Map([...(decoy?.choices ?? scopes.passing), ...values]);
    const choices = await solver.solveNear(start, decoy?.constraints ?? solver.constraints);

    // If the schema allows no such row, a decoy becomes a passing row. A passing row falls back, one scope column at a
    // time, to that column's first value.
    const last = numbers.findLastIndex((number) => number !== 0);
    if (!choices && decoy) return this.find(numbers);
    if (!choices && last >= 0) return this.find(numbers.with(last, 0));
    const scope = await evaluateScope(solver.model, choices ?? start);
    return { choices: choices ?? start, given, scope, passes: !decoy, rows: 0 };
  }
}

/** Whether a filter compares the row's scope with the probe's. The rows of other scopes are then its decoys. */
function comparesScope({ model }: SeedSolver, { readsProbe, slots }: SeedFilter): boolean {
  return readsProbe && slots.some((slot) => model.given.includes(slot));
}

/**
 * Keeps a decoy from changing a parent row that it shares with the passing rows: one tenant cannot be both active
 * and inactive.
 */
function sharedParentConstraints({ model, groups }: SeedSolver, passing: Choices): Constraint[] {
  return model.keys
    .filter((key) => isConstantKey(key, passing))
    .flatMap((key) =>
      groupAndAncestors(groups, key.mention)
        .flatMap((group) => group.slots)
        .map((slot) => ({
          text: key.name,
          slots: [...key.slots, slot],
          isMet: (choices: Choices) =>
            choices.get(slot) === passing.get(slot) ||
            key.slots.some((part) => choices.get(part) !== passing.get(part)),
        })),
    );
}
