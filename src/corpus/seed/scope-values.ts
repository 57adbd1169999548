import { unique } from '../../core/index.js';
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
import { valuesComparedWith } from './clues.js';
import { evaluateScope } from './demands.js';
import type { Choices, Slot } from './layout.js';
import { configuredExpression } from './model.js';
import { scopeExpressions } from './options.js';
import type { SeedSolver } from './puzzle.js';

/** Values that a slot might give a scope. A `made` series is given up once a few in a row are refused. */
interface Series {
  readonly made: boolean;
  values(count: number): Promise<readonly string[]>;
}

const PATIENCE = 3;

/**
 * The series for a slot, best first. Values that partial indexes name lead, so that the largest
 * scopes are ones which those indexes serve. Then comes one for each partition.
 */
export function seriesFor(puzzle: SeedSolver, slot: Slot, predicates: readonly string[]): Series[] {
  const { layout, trials, query } = puzzle.model;
  const clues = puzzle.cluesOf(slot);
  const listed = (values: readonly string[]): Series => ({
    made: false,
    values: () =>
      Promise.resolve(slot.home.path.length > 0 ? values.map((value) => JSON.stringify(value)) : values),
  });
  const made = (form: string): Series => ({
    made: true,
    async values(count) {
      // The form's own n counts from 1, whatever rows the table has.
      const sql = `(${form.replaceAll(flatName(slot.home.mention, ROW_NUMBER_COLUMN), 'trial.n')})::${slot.sqlType}`;
      const values = await trials.values(sql, [], new Map(), count);
      if (!(values instanceof PostgresError)) return unique(values.filter((value) => value !== null));
      return count > 1 ? this.values(count >> 1) : [];
    },
  });
  if (configuredExpression(puzzle.model, slot)) return puzzle.optionsOf(slot).map(made);

  const indexed = predicates.flatMap((sql) =>
    valuesComparedWith(slot, flattenOverTable(sql, query.table, SEARCHED_MENTION), ['='], layout),
  );
  const { landings } = clues;
  const inTurn = `(ARRAY[${landings.map(literal).join(', ')}]::${slot.sqlType}[])[1 + trial.n % ${landings.length}]`;
  const beyond = isNumericType(slot.column.type)
    ? `${inTurn} + trial.n / ${landings.length} + 1`
    : `${inTurn} || '-' || trial.n`;
  return [
    listed([...indexed, ...landings, ...(clues.isLookup ? clues.existing : [])]),
    ...(landings.length > 0 ? [made(beyond)] : []),
    ...scopeExpressions(slot, clues).map(made),
    listed([...clues.words, ...clues.existing]),
  ];
}

/** The first values of each series, as options for a first row. */
export async function startsOf(series: readonly Series[]): Promise<string[]> {
  const values = [];
  for (const each of series) values.push(...(await each.values(1)));
  return unique(values).map(literal);
}

/** Up to `wanted` values for a slot, each in a scope of its own and each allowed in a row like `first`. */
export async function scopeValues(
  puzzle: SeedSolver,
  slot: Slot,
  series: readonly Series[],
  first: Choices,
  wanted: number,
) {
  const { model } = puzzle;
  const [own] = (await model.trials.values(first.get(slot) ?? 'NULL', [], first)) as string[];
  const byScope = new Map([[JSON.stringify(await evaluateScope(model, first)), own ?? '']]);

  for (const each of series) {
    let refused = 0;
    for (const value of byScope.size < wanted ? await each.values(wanted) : []) {
      const choices = await puzzle.near(new Map([...first, [slot, literal(value)]]), puzzle.demands);
      const probe = choices && (await evaluateScope(model, choices));
      const isValid = probe && !Object.values(probe).includes(null);
      if (isValid && !byScope.has(JSON.stringify(probe))) byScope.set(JSON.stringify(probe), value);
      refused = isValid ? 0 : refused + 1;
      if (byScope.size === wanted || (each.made && refused === PATIENCE)) break;
    }
  }
  return [...byScope.values()];
}

/** Whether the statement turns a column's filter off for NULL, as in `$3 IS NULL OR scope = $3`. */
export function isOptional({ search, parameters }: Query, isIt: (name: string) => boolean): boolean {
  const testedForNull = subterms(tableFilter(search)).flatMap((term) =>
    term.kind === 'is' && term.name === 'null' ? parametersIn(term) : [],
  );
  return testedForNull.some((number) => {
    const parameter = parameters[number - 1];
    const column = parameter?.kind === 'scope' ? parameter.scope.column : undefined;
    return column !== undefined && !column.notNull && isIt(column.name);
  });
}
