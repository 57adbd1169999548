// Finds real column values for the numbered scopes of a generated corpus.
import { at, unique } from '../../core/index.js';
import { PostgresError, type Query } from '../../postgres/index.js';
import {
  flatName,
  flattenOverTable,
  isNumericType,
  literal,
  parametersIn,
  ROW_NUMBER_COLUMN,
  SEARCHED_MENTION,
  subterms,
  tableFilter,
} from '../../sql/index.js';
import type { GeneratorSpec, ScopeNumbers } from '../generate/generate.js';
import { evaluateScope, filterConstraint, type Constraint } from './constraints.js';
import { groupAndAncestors } from './groups.js';
import { constantsComparedWith } from './hints.js';
import type { Choices, Slot } from './layout.js';
import { configuredExpression } from './model.js';
import { scopeExpressions } from './options.js';
import type { SeedSolver } from './solver.js';

/** How generated rows are put in scopes. */
export interface ScopePlan {
  /** The choices for a row that passes every filter in the first scope, and if possible in no other scope. */
  readonly passing: Choices;
  /** The slots that decide the scopes, in the same order as `columns`. */
  readonly slots: readonly Slot[];
  readonly columns: GeneratorSpec['scopes'];
  /** Returns the value of each of the model's given slots, for a generated scope. */
  valuesOf(numbers: ScopeNumbers): (string | null)[];
}

/** A series of values to try for a scope's slot. */
interface ValueSeries {
  /** Whether the values come from an expression. Such a series is abandoned after several rejections in a row. */
  readonly isComputed: boolean;
  values(count: number): Promise<readonly string[]>;
}

const MAX_REJECTIONS = 3;

/** Plans the scopes. `sizes` says how many values are wanted for the main scope column, and for each other one. */
export async function planScopes(
  solver: SeedSolver,
  predicates: readonly string[],
  sizes: { main: number; other: number },
): Promise<ScopePlan> {
  const { model } = solver;
  const { query, layout, given } = model;
  const optional = (slot: Slot) => isOptional(query, (name) => layout.slotsNamed(name).includes(slot));
  const slots = given.toSorted((a, b) => Number(optional(a)) - Number(optional(b)));
  const series = slots.map((slot) => seriesFor(solver, slot, predicates));
  const starts = new Map<Slot, string[]>();
  for (const [index, slot] of slots.entries()) starts.set(slot, await firstValues(at(series, index)));
  const first = await solver.solveFirst(starts, notNullConstraints(solver));

  // One slot can decide another, as a project decides its tenant. It then needs a different value for each combination
  // of their numbers, so those numbers are read as the digits of an index into its values.
  const sizeOf = (slot: Slot) => (slot === slots[0] ? sizes.main : sizes.other);
  const digitsOf = (slot: Slot) => [slot, ...decidedBy(solver, slot)];
  const baseOf = (digit: Slot, slot: Slot) => sizeOf(digit) + Number(digit !== slot && optional(digit));
  const values: string[][] = [];
  for (const [index, slot] of slots.entries()) {
    const wanted = digitsOf(slot).reduce((product, digit) => product * baseOf(digit, slot), 1);
    values.push(await findScopeValues(solver, slot, at(series, index), first, wanted));
  }
  const valueOf = (slot: Slot, numbers: ScopeNumbers) => {
    const numberOf = (digit: Slot) => numbers[slots.indexOf(digit)] ?? null;
    const index = digitsOf(slot).reduceRight(
      (sum, digit) => sum * baseOf(digit, slot) + (numberOf(digit) ?? sizeOf(digit)),
      0,
    );
    const own = at(values, slots.indexOf(slot));
    return numberOf(slot) === null ? null : at(own, index % own.length);
  };

  // Rows should fail the filter in other scopes. Under `tenant = $2 OR is_public`, that means a row that is not public.
  const preferences: Constraint[] = [];
  for (const [index, slot] of slots.entries()) {
    const other = at(values, index)[1];
    if (other === undefined) continue;
    const probe = await evaluateScope(model, new Map([...first, [slot, literal(other)]]));
    const filters = model.filters.filter((filter) => filter.readsProbe && filter.slots.includes(slot));
    preferences.push(...filters.map((filter) => filterConstraint(model, filter, 'none', probe)));
  }

  return {
    passing: await solver.addPreferences(first, preferences),
    slots,
    columns: slots.map((slot, index) => ({
      values: Math.min(sizeOf(slot), at(values, index).length),
      optional: optional(slot),
    })),
    valuesOf: (numbers) => given.map((slot) => valueOf(slot, numbers)),
  };
}

/** Requires each scope to have a value. */
function notNullConstraints({ model: { layout, query, trials } }: SeedSolver): Constraint[] {
  return layout.graph.scopes.map((scope, index) => {
    const slots = layout.slotsIn(scope);
    return {
      text: `the scope ${at(query.scopes, index).label}`,
      slots,
      isMet: async (choices) => (await trials.test(`${scope} IS NOT NULL`, slots, choices)) === 'all',
    };
  });
}

/** Finds the other given slots whose values follow from this slot, because it is the key of a row that holds them. */
function decidedBy({ model: { keys, given }, groups }: SeedSolver, slot: Slot): Slot[] {
  const ancestors = keys
    .filter((key) => key.mention !== SEARCHED_MENTION && key.slots.length === 1 && key.slots[0] === slot)
    .flatMap(({ mention }) => groupAndAncestors(groups, mention));
  return given.filter((other) => other !== slot && ancestors.some((group) => group.slots.includes(other)));
}

/**
 * Lists the series to try for a slot, best first. Values that partial indexes name come first, so that the largest
 * scopes are ones which those indexes serve. Then comes a value for each partition.
 */
function seriesFor(solver: SeedSolver, slot: Slot, predicates: readonly string[]): ValueSeries[] {
  const { layout, trials, query } = solver.model;
  const hints = solver.hintsFor(slot);
  const listed = (values: readonly string[]): ValueSeries => ({
    isComputed: false,
    values: () =>
      Promise.resolve(slot.owner.path.length > 0 ? values.map((value) => JSON.stringify(value)) : values),
  });
  const computed = (expression: string): ValueSeries => ({
    isComputed: true,
    async values(count) {
      // Here `n` counts the scopes from 1, whatever rows the table already has.
      const sql = `(${expression.replaceAll(flatName(slot.owner.mention, ROW_NUMBER_COLUMN), 'trial.n')})::${slot.sqlType}`;
      const values = await trials.values(sql, [], new Map(), count);
      if (!(values instanceof PostgresError)) return unique(values.filter((value) => value !== null));
      return count > 1 ? this.values(count >> 1) : [];
    },
  });
  if (configuredExpression(solver.model, slot)) return solver.optionsFor(slot).map(computed);

  const indexed = predicates.flatMap((sql) =>
    constantsComparedWith(slot, flattenOverTable(sql, query.table, SEARCHED_MENTION), ['='], layout),
  );
  const { partitionValues } = hints;
  const inTurn = `(ARRAY[${partitionValues.map(literal).join(', ')}]::${slot.sqlType}[])[1 + trial.n % ${partitionValues.length}]`;
  const beyond = isNumericType(slot.column.type)
    ? `${inTurn} + trial.n / ${partitionValues.length} + 1`
    : `${inTurn} || '-' || trial.n`;
  return [
    listed([...indexed, ...partitionValues, ...(hints.isLookup ? hints.existing : [])]),
    ...(partitionValues.length > 0 ? [computed(beyond)] : []),
    ...scopeExpressions(slot, hints).map(computed),
    listed([...hints.constants, ...hints.existing]),
  ];
}

/** Returns the first values of each series, as options for the first row. */
async function firstValues(series: readonly ValueSeries[]): Promise<string[]> {
  const values = [];
  for (const each of series) values.push(...(await each.values(1)));
  return unique(values).map(literal);
}

/** Finds up to `wanted` values for a slot. Each gives a different scope, and each is allowed in a row like `first`. */
async function findScopeValues(
  solver: SeedSolver,
  slot: Slot,
  series: readonly ValueSeries[],
  first: Choices,
  wanted: number,
) {
  const { model } = solver;
  const [own] = (await model.trials.values(first.get(slot) ?? 'NULL', [], first)) as string[];
  const byScope = new Map([[JSON.stringify(await evaluateScope(model, first)), own ?? '']]);

  for (const each of series) {
    let rejections = 0;
    for (const value of byScope.size < wanted ? await each.values(wanted) : []) {
      const choices = await solver.solveNear(new Map([...first, [slot, literal(value)]]), solver.constraints);
      const probe = choices && (await evaluateScope(model, choices));
      const isValid = probe && !Object.values(probe).includes(null);
      if (isValid && !byScope.has(JSON.stringify(probe))) byScope.set(JSON.stringify(probe), value);
      rejections = isValid ? 0 : rejections + 1;
      if (byScope.size === wanted || (each.isComputed && rejections === MAX_REJECTIONS)) break;
    }
  }
  return [...byScope.values()];
}

/** Whether NULL turns off the statement's filter on a column, as in `$3 IS NULL OR scope = $3`. */
function isOptional({ search, parameters }: Query, isColumn: (name: string) => boolean): boolean {
  const testedForNull = subterms(tableFilter(search)).flatMap((term) =>
    term.kind === 'is' && term.name === 'null' ? parametersIn(term) : [],
  );
  return testedForNull.some((number) => {
    const parameter = parameters[number - 1];
    const column = parameter?.kind === 'scope' ? parameter.scope.column : undefined;
    return column !== undefined && !column.notNull && isColumn(column.name);
  });
}
