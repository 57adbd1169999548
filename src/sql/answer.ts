import { selectListOffset } from './clauses.js';
import { findObstacle, runsRepeatedly } from './obstacles.js';
import { printTerm } from './print.js';
import type { DistanceOperator } from './ranking.js';
import { isScoreGap, tableFilter, whereConjuncts, type Search, type SelectStep } from './search.js';
import { errorAt } from './source.js';
import {
  columnsIn,
  conjunctsIn,
  equatedBy,
  parametersIn,
  sameColumn,
  withoutScalars,
  type ColumnTerm,
  type Term,
} from './term.js';

/** The distance that a search's true answer is ranked by. */
export interface ResultShape {
  readonly operator: DistanceOperator;
  /** The schema that the operator is written with. */
  readonly schema: string | undefined;
  /** SQL over the table's row. */
  readonly storedSql: string;
  /** SQL over the parameters. */
  readonly querySql: string;
}

const SIMPLER = 'point advisor at the SELECT that finds the nearest rows, by itself';

/** Refuses, with the reason, a search whose true answer cannot be established. */
export function defineTrueAnswer(
  search: Search,
  isVector: (parameter: number) => boolean = () => true,
): ResultShape {
  const { script, steps, column } = search;
  const refuse = (step: SelectStep, reason: string, help = SIMPLER) => {
    const offset = selectListOffset(step.level.select) ?? 0;
    return errorAt(script.source, offset, `the true answer cannot be established: ${reason}`, help);
  };

  if (runsRepeatedly(search)) throw refuse(steps[0], 'the search runs once for each row of another table');
  const obstacle = findObstacle(search);
  if (obstacle) throw refuse(obstacle.step, obstacle.reason);

  // The outermost LIMIT decides which rows come back. Any sort above it only reorders them.
  const deciding = steps.findIndex(({ level }) => level.select.limitCount);
  const step = steps.slice(Math.max(0, deciding)).find((each) => each.sort);
  if (!step?.sort) {
    throw refuse(steps[0], 'no sort puts the nearest rows first', 'make the distance the first sort key');
  }

  const { operator, schema, stored, query, rising } = step.sort.ranking;
  if (rising === (step.sort.node.sortby_dir === 'SORTBY_DESC')) {
    throw refuse(step, 'the statement puts the farthest rows first', 'sort by the distance, ascending');
  }
  const [storedSql, querySql] = [printTerm(stored), printTerm(withoutScalars(query))];
  if (
    !storedSql ||
    parametersIn(stored).length > 0 ||
    !columnsIn(stored).every((each) => sameColumn(each, column))
  ) {
    throw refuse(
      step,
      'the distance depends on more of the row than one vector',
      'rank by the distance to one column',
    );
  }
  if (!querySql || !parametersIn(query).some(isVector) || columnsIn(query).length > 0) {
    throw refuse(step, 'the query vector is not a parameter', 'pass the query vector as $1');
  }
  return { operator, schema, storedSql, querySql };
}

export function hasScoreGap(search: Search): boolean {
  return search.steps.some((step) => whereConjuncts(search, step).some(isScoreGap));
}

/** The name of the result column that carries a column of the searched table, or its equal across a join. */
export function findOutputName(search: Search, column: ColumnTerm): string | undefined {
  const equals = conjunctsIn(tableFilter(search))
    .map(equatedBy)
    .filter((sides) => sides.some((side) => sameColumn(side, column)))
    .flat();
  const { outputs } = search.steps[0].level;
  const carries = (term: Term) => {
    const bare = term.kind === 'cast' && ['text', 'varchar'].includes(term.name) ? term.operands[0] : term;
    return bare && [column, ...equals].some((each) => sameColumn(bare, each));
  };
  return outputs.find(
    ({ name, term }) => carries(term) && outputs.filter((each) => each.name === name).length === 1,
  )?.name;
}
