// Chooses a value for each slot by backtracking search, and explains to the user why a search failed.
import { groupBy, list, unique } from '../../core/index.js';
import { describePostgresError, PostgresError } from '../../postgres/index.js';
import { flattenOverTable, SEARCHED_MENTION } from '../../sql/index.js';
import { columnConfigLine, USE_AN_SQL_CORPUS } from './column-expressions.js';
import { filterConstraint, keyConstraint, tableConstraints, type Constraint } from './constraints.js';
import { groupTables, type TableGroup, type UniqueKey } from './groups.js';
import { collectHints, type ValueHints } from './hints.js';
import { columnsOfMention, tableAt } from './join-graph.js';
import type { Choices, Slot } from './layout.js';
import { configuredExpression, type SeedFilter, type SeedModel } from './model.js';
import { exampleFor, likelyValues, optionsNear } from './options.js';

/** Where a search failed: the deepest slot that it reached, and the constraints that rejected that slot's options. */
interface DeadEnd {
  readonly slot: Slot;
  readonly constraints: readonly Constraint[];
}

const MAX_STEPS = 5000;

/**
 * Solves seeding as a constraint problem. Each slot of the model is a variable, whose options are SQL expressions.
 * The constraints are those of the schema and the statement's filters, and Postgres checks each of them.
 */
export class SeedSolver {
  readonly hintsFor: (slot: Slot) => ValueHints;
  readonly tableConstraints: readonly Constraint[];
  /** The constraints for the filters that must be passed. A filter that the user's values decide has none. */
  readonly filterConstraints: ReadonlyMap<SeedFilter, Constraint>;
  groups: readonly TableGroup[] = [];
  private keyConstraints = new Map<UniqueKey, Constraint>();
  private readonly options = new Map<Slot, readonly string[]>();

  constructor(readonly model: SeedModel) {
    this.hintsFor = collectHints(model);
    // Constraints on imported columns alone are left out, since Postgres checks those on each row as it is loaded.
    this.tableConstraints = tableConstraints(model).filter(
      ({ slots }) => !model.imported || slots.some((slot) => !model.given.includes(slot)),
    );
    const required = model.filters.filter(
      (filter) => filter.kind !== 'outer' && !this.isDecidedByUser(filter),
    );
    this.filterConstraints = new Map(
      required.map((filter) => [filter, filterConstraint(model, filter, 'all')]),
    );
    this.regroup([]);
    // An option may copy a scope's value, so the scopes' slots are chosen first.
    const groupSlots = this.groups.toReversed().flatMap((group) => group.slots);
    const slots = unique([...model.given, ...model.layout.scopeSlots(), ...groupSlots]);
    for (const slot of slots) this.options.set(slot, this.optionsFor(slot));
  }

  get constraints(): Constraint[] {
    // A key with an imported column is left out, since the imported values may be what makes it unique.
    const { imported, given } = this.model;
    const keys = [...this.keyConstraints.values()].filter(
      ({ slots }) => !imported || !slots.some((slot) => given.includes(slot)),
    );
    return [...this.tableConstraints, ...this.filterConstraints.values(), ...keys];
  }

  /**
   * Finds a first row that meets every constraint, with each given slot at one of its `starts`. If a key cannot be
   * made unique, it gives each row of that key's table its own parent, and tries again.
   */
  async solveFirst(
    starts: ReadonlyMap<Slot, readonly string[]>,
    more: readonly Constraint[] = [],
  ): Promise<Choices> {
    const oneToOne: UniqueKey[] = [];
    for (;;) {
      const outcome = await solve(new Map([...this.options, ...starts]), [...this.constraints, ...more]);
      if (isSolved(outcome)) return outcome;
      const untried = [...this.keyConstraints]
        .filter(([key, constraint]) => outcome.constraints.includes(constraint) && !oneToOne.includes(key))
        .map(([key]) => key);
      if (untried.length === 0) throw await explainDeadEnd(this.model, outcome);
      oneToOne.push(...untried);
      this.regroup(oneToOne);
    }
  }

  /** Finds choices that meet the constraints, trying each slot's current value first. Given slots do not change. */
  async solveNear(choices: Choices, constraints: readonly Constraint[]): Promise<Choices | undefined> {
    const options = [...this.options].map(([slot, all]) => {
      const chosen = choices.get(slot) ?? 'NULL';
      return [slot, this.model.given.includes(slot) ? [chosen] : unique([chosen, ...all])] as const;
    });
    const outcome = await solve(new Map(options), constraints);
    return isSolved(outcome) ? outcome : undefined;
  }

  /**
   * Changes the choices to meet as many optional constraints as possible, in order: the remaining keys, the
   * `preferences`, and the filters that are not required.
   */
  async addPreferences(choices: Choices, preferences: readonly Constraint[]): Promise<Choices> {
    const optional = this.model.filters.filter((filter) => !this.filterConstraints.has(filter));
    const all = [
      ...this.keyConstraints.values(),
      ...preferences,
      ...optional.map((each) => filterConstraint(this.model, each, 'all')),
    ];
    let best = choices;
    const met = this.constraints;
    for (const preference of all.filter((each) => !met.includes(each))) {
      const better = await this.solveNear(best, [...met, preference]);
      if (!better) continue;
      best = better;
      met.push(preference);
    }
    return best;
  }

  /** The values to try for a slot, as flat SQL, with the likeliest first. */
  optionsFor(slot: Slot): string[] {
    const { layout, keys } = this.model;
    const { mention } = slot.owner;
    // A table that nothing joins, such as a list of administrators, is left empty if possible. A single row in it could
    // let every searched row through.
    const isUnjoined = keys.some((key) => key.mention === mention && key.parts.length === 0);
    if (slot.kind === 'switch') return isUnjoined ? ['false', 'true'] : ['true', 'false'];
    const expression = configuredExpression(this.model, slot);
    return expression
      ? [flattenOverTable(expression.sql, tableAt(layout.graph, mention), mention)]
      : [...this.optionsFromCopied(slot), ...likelyValues(slot, this.hintsFor(slot))];
  }

  /** Whether the user's own values, imported or under `columns`, decide a filter or a key. */
  isDecidedByUser({ slots }: Pick<SeedFilter, 'slots'>): boolean {
    const { imported, given } = this.model;
    if (imported && slots.some((slot) => given.includes(slot))) return true;
    return slots.every(
      (slot) => configuredExpression(this.model, slot) !== undefined && !given.includes(slot),
    );
  }

  /** Returns options computed from a copied column, since no constant meets `last > first` for every `first`. */
  private optionsFromCopied(slot: Slot): string[] {
    const { copying, given, keys } = this.model;
    if (!copying || given.includes(slot) || keys.some(({ slots }) => slots.includes(slot))) return [];
    const tied = this.tableConstraints.flatMap(({ slots }) => (slots.includes(slot) ? slots : []));
    return given.filter((each) => tied.includes(each)).flatMap((each) => optionsNear(slot, each));
  }

  private regroup(oneToOne: readonly UniqueKey[]): void {
    const { layout, keys, given } = this.model;
    this.groups = groupTables(layout, keys, given, oneToOne);
    // A parent's key that the user decides need not be unique: if it repeats, that parent is inserted once.
    const open = keys.filter(
      (key) => key.slots.length > 0 && (key.mention === SEARCHED_MENTION || !this.isDecidedByUser(key)),
    );
    this.keyConstraints = new Map(
      open.map((key) => {
        const slots = unique([...key.slots, ...layout.slotsIn(key.predicate ?? 'true')]);
        return [key, keyConstraint(this.model, key, this.groups, slots)];
      }),
    );
  }
}

/** Makes the error for a row that passed its trials but failed to insert, naming the column that Postgres blames. */
export function explainRejection(model: SeedModel, cause: string): Error {
  const { layout, keys, refuse } = model;
  const isNamed = (name: string) => cause.split(/["(),] ?/).includes(name);
  const columns = [...layout.graph.mentions]
    .toSorted(([, a], [, b]) => Number(isNamed(b.table.name)) - Number(isNamed(a.table.name)))
    .flatMap(([mention, { table }]) =>
      columnsOfMention(table, mention).flatMap((ref) => layout.slotsAt(ref)),
    );
  const slot =
    keys.find(({ name }) => isNamed(name))?.slots.at(-1) ??
    columns.find(({ column }) => isNamed(column.name));
  const line = slot ? exampleConfigLine(model, slot) : 'columns: { TABLE.COLUMN: "EXPRESSION" }';
  return refuse(cause, helpFor(line));
}

/** Returns an example of a line under the config's `columns` for a slot. */
export function exampleConfigLine({ layout, catalog }: SeedModel, { owner, column }: Slot): string {
  const table = tableAt(layout.graph, owner.mention);
  return columnConfigLine(table, column, exampleFor(column, owner.path), catalog);
}

/**
 * Chooses one option for each slot so that all constraints are met, preferring earlier options. From a dead end it
 * jumps straight back to a slot that had a part in the failure (conflict-directed backjumping).
 */
async function solve(
  options: ReadonlyMap<Slot, readonly string[]>,
  constraints: readonly Constraint[],
): Promise<Choices | DeadEnd> {
  const slots = [...options.keys()];
  const lastSlotOf = (constraint: Constraint) => slots.findLast((slot) => constraint.slots.includes(slot));
  // Each constraint is checked as soon as the last of its slots has a value.
  const due = new Map(groupBy(constraints, lastSlotOf).map((group) => [lastSlotOf(group[0]), group]));
  const choices = new Map<Slot, string>();
  const rejectionsBySlot = new Map<Slot, Set<Constraint>>();
  let steps = slots.length + MAX_STEPS;

  const firstUnmet = async (slot: Slot) => {
    for (const constraint of due.get(slot) ?? []) if (!(await constraint.isMet(choices))) return constraint;
    return undefined;
  };
  /** Assigns the slots from `depth` on. If that fails, it returns the slots that had a part in the failure. */
  const extend = async (depth: number): Promise<readonly Slot[] | 'solved'> => {
    const slot = slots[depth];
    if (!slot) return 'solved';
    const blamed = new Set<Slot>();
    const rejections = rejectionsBySlot.get(slot) ?? new Set();
    rejectionsBySlot.set(slot, rejections);
    for (const option of options.get(slot) ?? []) {
      if (steps-- <= 0) return [];
      choices.set(slot, option);
      const unmet = await firstUnmet(slot);
      if (unmet) rejections.add(unmet);
      const culprits = unmet?.slots ?? (await extend(depth + 1));
      if (culprits === 'solved' || !culprits.includes(slot)) return culprits;
      for (const each of culprits) blamed.add(each);
    }
    return [...blamed];
  };

  const outcome = await extend(0);
  const deepest = [...rejectionsBySlot].at(-1);
  return outcome === 'solved' || !deepest ? choices : { slot: deepest[0], constraints: [...deepest[1]] };
}

function isSolved(outcome: Choices | DeadEnd): outcome is Choices {
  return !('slot' in outcome);
}

/** Makes the error for a failed search. It blames an expression under `columns`, or else asks the user for one. */
async function explainDeadEnd(model: SeedModel, { slot: last, constraints }: DeadEnd): Promise<Error> {
  const { layout, trials, refuse, expressions } = model;
  const slots = [last, ...constraints.flatMap((constraint) => constraint.slots)];
  const slot =
    slots.find((each) => configuredExpression(model, each)) ??
    slots.find(({ kind }) => kind === 'value') ??
    last;
  const table = tableAt(layout.graph, slot.owner.mention);
  const informative = constraints.filter(({ isPlainType }) => !isPlainType);
  const unmet = list(unique((informative.length > 0 ? informative : constraints).map(({ text }) => text)));

  for (const column of table.columns) {
    const entry = expressions.get(column);
    if (!entry) continue;
    const sql = `${flattenOverTable(entry.sql, table, slot.owner.mention)}::${column.sqlType}`;
    const values = await trials.values(sql, [], new Map());
    if (values instanceof PostgresError) {
      return entry.error(describePostgresError(values), `write an SQL expression of type ${column.sqlType}`);
    }
    if (column === slot.column) {
      const help = 'give an expression whose values meet that condition, for every n from 1';
      return entry.error(`its values do not meet ${unmet}`, help);
    }
  }
  return refuse(
    `no value was found for ${table.name}.${slot.column.name} that meets ${unmet}`,
    helpFor(exampleConfigLine(model, slot)),
  );
}

function helpFor(line: string): string {
  return `give the column an SQL expression over the row's number n, as in ${line}; or ${USE_AN_SQL_CORPUS}`;
}
