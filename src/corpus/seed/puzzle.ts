import { unique } from '../../core/index.js';
import { flatOver, SEARCHED } from '../../sql/index.js';
import { cluesIn } from './clues.js';
import { filterDemand, keyDemand, tableDemands } from './demands.js';
import { explainDeadEnd } from './explain.js';
import type { Filter } from './filters.js';
import { tableAt } from './graph.js';
import { groupsOf, type Group, type Key } from './groups.js';
import type { Choices, Slot } from './layout.js';
import { settledFor, type Model } from './model.js';
import { formsBeside, optionsFor, type Clues } from './options.js';
import { isSolved, solve, type Demand } from './solve.js';

/**
 * Seeding as a constraint problem. Each slot of a model is a variable, and its options are SQL expressions.
 * The demands on them are the schema's constraints and the statement's filters, and Postgres judges each.
 */
export class Puzzle {
  readonly cluesOf: (slot: Slot) => Clues;
  readonly tableDemands: readonly Demand[];
  /** For the filters that it falls to the chosen values to meet. */
  readonly filterDemands: ReadonlyMap<Filter, Demand>;
  groups: readonly Group[] = [];
  private keyDemands = new Map<Key, Demand>();
  private readonly options = new Map<Slot, readonly string[]>();

  constructor(readonly model: Model) {
    this.cluesOf = cluesIn(model);
    // A file answers for its own columns, row by row, as it is loaded.
    this.tableDemands = tableDemands(model).filter(
      ({ slots }) => !model.file || slots.some((slot) => !model.given.includes(slot)),
    );
    const owed = model.filters.filter((filter) => filter.kind !== 'details' && !this.isUsers(filter));
    this.filterDemands = new Map(owed.map((filter) => [filter, filterDemand(model, filter, 'all')]));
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

  get demands(): Demand[] {
    // A file's own values may be what tells its rows apart.
    const { file, given } = this.model;
    const keys = [...this.keyDemands.values()].filter(
      ({ slots }) => !file || !slots.some((slot) => given.includes(slot)),
    );
    return [...this.tableDemands, ...this.filterDemands.values(), ...keys];
  }

  /** A first row that meets every demand, with each given slot at one of its `starts`. */
  async first(starts: ReadonlyMap<Slot, readonly string[]>, more: readonly Demand[] = []): Promise<Choices> {
    const tight: Key[] = [];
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
  async near(choices: Choices, demands: readonly Demand[]): Promise<Choices | undefined> {
    const options = [...this.options].map(([slot, all]) => {
      const chosen = choices.get(slot) ?? 'NULL';
      return [slot, this.model.given.includes(slot) ? [chosen] : unique([chosen, ...all])] as const;
    });
    const outcome = await solve(new Map(options), demands);
    return isSolved(outcome) ? outcome : undefined;
  }

  /** Meets as many more demands as can be met, in order. */
  async granting(choices: Choices, wishes: readonly Demand[]): Promise<Choices> {
    const details = this.model.filters.filter((filter) => !this.filterDemands.has(filter));
    const all = [
      ...this.keyDemands.values(),
      ...wishes,
      ...details.map((each) => filterDemand(this.model, each, 'all')),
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
    const settled = settledFor(this.model, slot);
    return settled
      ? [flatOver(settled.sql, tableAt(layout.graph, mention), mention)]
      : [...this.besideCopied(slot), ...optionsFor(slot, this.cluesOf(slot))];
  }

  /** Whether the user's own values decide a filter. */
  isUsers({ slots }: Pick<Filter, 'slots'>): boolean {
    const { file, given } = this.model;
    if (file && slots.some((slot) => given.includes(slot))) return true;
    return slots.every((slot) => settledFor(this.model, slot) !== undefined && !given.includes(slot));
  }

  /** No constant meets `last > first` for every copied `first`. */
  private besideCopied(slot: Slot): string[] {
    const { copying, given, keys } = this.model;
    if (!copying || given.includes(slot) || keys.some(({ slots }) => slots.includes(slot))) return [];
    const tied = this.tableDemands.flatMap(({ slots }) => (slots.includes(slot) ? slots : []));
    return given.filter((each) => tied.includes(each)).flatMap((each) => formsBeside(slot, each));
  }

  private regroup(tight: readonly Key[]): void {
    const { layout, keys, given } = this.model;
    this.groups = groupsOf(layout, keys, given, tight);
    // Where the user's expression repeats a parent's key, that parent is inserted once.
    const open = keys.filter(
      (key) => key.slots.length > 0 && (key.mention === SEARCHED || !this.isUsers(key)),
    );
    this.keyDemands = new Map(
      open.map((key) => {
        const slots = unique([...key.slots, ...layout.slotsIn(key.predicate ?? 'true')]);
        return [key, keyDemand(this.model, key, this.groups, slots)];
      }),
    );
  }
}
