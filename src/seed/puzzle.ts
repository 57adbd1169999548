import { unique } from '../collections.js';
import { flatOver, SEARCHED } from '../joins/flat.js';
import { causeOf } from '../sandbox/blame.js';
import { PostgresError } from '../sandbox/protocol.js';
import { list } from '../words.js';
import { cluesIn } from './clues.js';
import { filterDemand, keyDemand, tableDemands } from './demands.js';
import { exampleFor } from './filler.js';
import type { Filter } from './filters.js';
import { tableAt } from './graph.js';
import { groupsOf, type Group, type Key } from './groups.js';
import type { Choices, Slot } from './layout.js';
import type { Model } from './model.js';
import { optionsFor, type Clues } from './options.js';
import { columnsLine, USE_AN_SQL_CORPUS } from './settled.js';
import { isSolved, solve, type DeadEnd, type Demand } from './solve.js';

/** The slots of a model, the options for each, and the demands on them. */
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
    const slots = unique([...model.given, ...this.groups.toReversed().flatMap((group) => group.slots)]);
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
      if (loose.length === 0) throw await this.explain(outcome);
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
    const settled = this.settledFor(slot);
    return settled
      ? [flatOver(settled.sql, tableAt(layout.graph, mention), mention)]
      : optionsFor(slot, this.cluesOf(slot));
  }

  settledFor({ kind, column }: Slot) {
    return kind === 'value' ? this.model.settled.get(column) : undefined;
  }

  /** Whether the user's own values decide a filter. */
  isUsers({ slots }: Pick<Filter, 'slots'>): boolean {
    const { file, given } = this.model;
    if (file && slots.some((slot) => given.includes(slot))) return true;
    return slots.every((slot) => this.settledFor(slot) !== undefined && !given.includes(slot));
  }

  /** The line of config that would settle a slot. */
  lineFor({ home, column }: Slot): string {
    const { layout, catalog } = this.model;
    return columnsLine(tableAt(layout.graph, home.mention), column, exampleFor(column, home.path), catalog);
  }

  /** The same for the column that one of Postgres's errors is about. */
  lineAbout(error: string): string {
    const isNamed = (name: string) => new RegExp(`["(]${name.replace(/\W/g, '\\$&')}[",)]`).test(error);
    const inKey = this.model.keys.find(({ name }) => isNamed(name))?.slots.at(-1);
    const slot =
      inKey ?? [...this.options.keys()].find(({ kind, column }) => kind === 'value' && isNamed(column.name));
    return slot ? this.lineFor(slot) : 'columns: { TABLE.COLUMN: "EXPRESSION" }';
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

  private async explain({ slot: last, demands }: DeadEnd): Promise<Error> {
    const { layout, trials, refuse, settled } = this.model;
    const slots = [last, ...demands.flatMap((demand) => demand.slots)];
    const slot =
      slots.find((each) => this.settledFor(each)) ?? slots.find(({ kind }) => kind === 'value') ?? last;
    const table = tableAt(layout.graph, slot.home.mention);
    const obstacles = demands.filter(({ text }) => demands.length === 1 || !/^the type [^,]*$/.test(text));
    const unmet = list(unique((obstacles.length > 0 ? obstacles : demands).map(({ text }) => text)));

    for (const [column, { sql, error }] of settled) {
      if (!table.columns.includes(column)) continue;
      const flat = `${flatOver(sql, table, slot.home.mention)}::${column.sqlType}`;
      const isDerived = layout.slotsIn(flat).includes(last);
      if (column !== slot.column && !isDerived) continue;
      const values = await trials.values(flat, [], new Map(), 100);
      if (values instanceof PostgresError) {
        return error(causeOf(values), `write an SQL expression of type ${column.sqlType}`);
      }
      if (!isDerived) {
        return error(
          `its values do not meet ${unmet}`,
          'give an expression whose values do, for every n from 1',
        );
      }
    }
    return refuse(
      `no value was found for ${table.name}.${slot.column.name} that meets ${unmet}`,
      `settle it with an SQL expression over the row's number n, such as ${this.lineFor(slot)}; or ${USE_AN_SQL_CORPUS}`,
    );
  }
}
