import { unique } from '../../core/index.js';
import { flattenOverTable, SEARCHED_MENTION } from '../../sql/index.js';
import { collectHints } from './clues.js';
import { filterConstraint, keyConstraint, tableConstraints } from './demands.js';
import { explainDeadEnd } from './explain.js';
import type { SeedFilter } from './filters.js';
import { tableAt } from './graph.js';
import { groupTables, type TableGroup, type UniqueKey } from './groups.js';
import type { Choices, Slot } from './layout.js';
import { configuredExpression, type SeedModel } from './model.js';
import { optionsFor, optionsNear, type ValueHints } from './options.js';
import { isSolved, solve, type Constraint } from './solve.js';

/**
 * Seeding as a constraint problem. Each slot of a model is a variable, and its options are SQL expressions.
 * The demands on them are the schema's constraints and the statement's filters, and Postgres judges each.
 */
export class SeedSolver {
  readonly cluesOf: (slot: Slot) => ValueHints;
  readonly tableDemands: readonly Constraint[];
  /** For the filters that it falls to the chosen values to meet. */
  readonly filterDemands: ReadonlyMap<SeedFilter, Constraint>;
  groups: readonly TableGroup[] = [];
  private keyDemands = new Map<UniqueKey, Constraint>();
  private readonly options = new Map<Slot, readonly string[]>();

  constructor(readonly model: SeedModel) {
    this.cluesOf = collectHints(model);
    // A file answers for its own columns, row by row, as it is loaded.
    this.tableDemands = tableConstraints(model).filter(
      ({ slots }) => !model.file || slots.some((slot) => !model.given.includes(slot)),
    );
    const owed = model.filters.filter((filter) => filter.kind !== 'details' && !this.isUsers(filter));
    this.filterDemands = new Map(owed.map((filter) => [filter, filterConstraint(model, filter, 'all')]));
    this.regroup([]);
    // An option may repeat a scope, so the scopes' slots are chosen first.
    const inScopes = model.layout.graph.scopes.flatMap((scope) => model.layout.slotsIn(scope));
    const slots = unique([
      ...model.given,
      ...inScopes,
      ...this.groups.toReversed().flatMap((group) => group.slots),
    ]);
    for (const slot of slots) this.options.set(slot, this.optionsOf(slot));
  }

  get demands(): Constraint[] {
    // A file's own values may be what tells its rows apart.
    const { file, given } = this.model;
    const keys = [...this.keyDemands.values()].filter(
      ({ slots }) => !file || !slots.some((slot) => given.includes(slot)),
    );
    return [...this.tableDemands, ...this.filterDemands.values(), ...keys];
  }

  /** A first row that meets every demand, with each given slot at one of its `starts`. */
  async first(
    starts: ReadonlyMap<Slot, readonly string[]>,
    more: readonly Constraint[] = [],
  ): Promise<Choices> {
    const tight: UniqueKey[] = [];
    for (;;) {
      const outcome = await solve(new Map([...this.options, ...starts]), [...this.demands, ...more]);
      if (isSolved(outcome)) return outcome;
      const keys = [...this.keyDemands]
        .filter(([, demand]) => outcome.demands.includes(demand))
        .map(([key]) => key);
      const loose = keys.filter((key) => !tight.includes(key));
      if (loose.length === 0) throw await explainDeadEnd(this.model, outcome);
      tight.push(...loose);
      this.regroup(tight);
    }
  }

  /** The nearest thing to some choices that meets the demands. The given slots keep their values. */
  async near(choices: Choices, demands: readonly Constraint[]): Promise<Choices | undefined> {
    const options = [...this.options].map(([slot, all]) => {
      const chosen = choices.get(slot) ?? 'NULL';
      return [slot, this.model.given.includes(slot) ? [chosen] : unique([chosen, ...all])] as const;
    });
    const outcome = await solve(new Map(options), demands);
    return isSolved(outcome) ? outcome : undefined;
  }

  /** Meets as many more demands as can be met, in order. */
  async granting(choices: Choices, wishes: readonly Constraint[]): Promise<Choices> {
    const details = this.model.filters.filter((filter) => !this.filterDemands.has(filter));
    const all = [
      ...this.keyDemands.values(),
      ...wishes,
      ...details.map((each) => filterConstraint(this.model, each, 'all')),
    ];
    let [best, demands] = [choices, this.demands];
    for (const wish of all.filter((each) => !demands.includes(each))) {
      const better = await this.near(best, [...demands, wish]);
      if (better) [best, demands] = [better, [...demands, wish]];
    }
    return best;
  }

  optionsOf(slot: Slot): string[] {
    const { layout, keys } = this.model;
    const { mention } = slot.home;
    // A table that nothing joins would answer for every row, as a list of administrators does.
    const isLoose = keys.some((key) => key.mention === mention && key.parts.length === 0);
    if (slot.kind === 'switch') return isLoose ? ['false', 'true'] : ['true', 'false'];
    const settled = configuredExpression(this.model, slot);
    return settled
      ? [flattenOverTable(settled.sql, tableAt(layout.graph, mention), mention)]
      : [...this.besideCopied(slot), ...optionsFor(slot, this.cluesOf(slot))];
  }

  /** Whether the user's own values decide a filter. */
  isUsers({ slots }: Pick<SeedFilter, 'slots'>): boolean {
    const { file, given } = this.model;
    if (file && slots.some((slot) => given.includes(slot))) return true;
    return slots.every(
      (slot) => configuredExpression(this.model, slot) !== undefined && !given.includes(slot),
    );
  }

  /** No constant meets `last > first` for every copied `first`. */
  private besideCopied(slot: Slot): string[] {
    const { copying, given, keys } = this.model;
    if (!copying || given.includes(slot) || keys.some(({ slots }) => slots.includes(slot))) return [];
    const tied = this.tableDemands.flatMap(({ slots }) => (slots.includes(slot) ? slots : []));
    return given.filter((each) => tied.includes(each)).flatMap((each) => optionsNear(slot, each));
  }

  private regroup(tight: readonly UniqueKey[]): void {
    const { layout, keys, given } = this.model;
    this.groups = groupTables(layout, keys, given, tight);
    // Where the user's expression repeats a parent's key, that parent is inserted once.
    const open = keys.filter(
      (key) => key.slots.length > 0 && (key.mention === SEARCHED_MENTION || !this.isUsers(key)),
    );
    this.keyDemands = new Map(
      open.map((key) => {
        const slots = unique([...key.slots, ...layout.slotsIn(key.predicate ?? 'true')]);
        return [key, keyConstraint(this.model, key, this.groups, slots)];
      }),
    );
  }
}
