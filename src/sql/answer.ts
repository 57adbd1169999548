import { clausesOf, selectListOffset } from './clauses.js';
import { Level } from './level.js';
import { findNodes } from './parse.js';
import type { DistanceOperator } from './ranking.js';
import { distanceSort, filterOf, type Search, type Step } from './search.js';
import { errorAt } from './source.js';
import { columnsIn, sameColumn, withoutCasts, type ColumnTerm, type Term } from './term.js';

/** What defines a search's true answer, apart from its filters. */
export interface Answer {
  readonly operator: DistanceOperator;
  readonly vectorParameter: number;
  /** The LIMIT and OFFSET of each step, innermost first. */
  readonly cuts: readonly { readonly limit?: Term; readonly offset?: Term }[];
}

const SIMPLER = 'point advisor at the SELECT that finds the nearest rows, by itself';

/**
 * The truth is the rows that the statement gives without its sorts and limits, ranked by distance.
 * That holds only while each step passes rows through one for one, so any other shape is refused.
 */
export function answerOf(search: Search): Answer {
  const { script, steps, column } = search;
  const refuse = (step: Step, reason: string, help = SIMPLER) => {
    const offset = selectListOffset(step.level.select) ?? 0;
    return errorAt(script.source, offset, `the true answer cannot be established: ${reason}`, help);
  };

  for (const [depth, step] of steps.entries()) {
    const reason = obstacleIn(search, step, steps.slice(depth + 1));
    if (reason) throw refuse(step, reason);
  }
  const elsewhere = findNodes(script.statements, 'SelectStmt').filter(
    (select) => !steps.some(({ level }) => level.select === select),
  );
  if (elsewhere.some((select) => distanceSort(Level.of(select, () => undefined)))) {
    throw refuse(steps[0], 'the statement sorts by more than one distance');
  }

  // The outermost LIMIT decides which rows come back. Any sort above it only reorders them.
  const deciding = Math.max(
    0,
    steps.findIndex((step) => step.level.select.limitCount),
  );
  const step = steps.slice(deciding).find((each) => each.sort);
  if (!step?.sort) throw refuse(steps[0], 'rows are cut by a LIMIT before they are sorted by distance');

  const { ranking, node } = step.sort;
  const query = withoutCasts(ranking.query);
  if (ranking.rising === (node.sortby_dir === 'SORTBY_DESC')) {
    throw refuse(step, 'the statement puts the farthest rows first', 'sort by the distance, ascending');
  }
  if (!sameColumn(withoutCasts(ranking.stored), column)) {
    throw refuse(
      step,
      'the distance is taken from an expression',
      'rank by the distance to the column itself',
    );
  }
  if (query.kind !== 'parameter') {
    throw refuse(step, 'the query vector is not a parameter', 'pass the query vector as $1');
  }
  const cuts = steps.toReversed().map(({ level }) => ({
    limit: level.select.limitCount && level.term(level.select.limitCount),
    offset: level.select.limitOffset && level.term(level.select.limitOffset),
  }));
  return { operator: ranking.operator, vectorParameter: query.number, cuts };
}

/** The name of the result column that carries a column of the searched table, or its equal across a join. */
export function outputNameOf(search: Search, column: ColumnTerm): string | undefined {
  const equals = equalities(filterOf(search))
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

function obstacleIn(
  { script }: Search,
  { level, through, sort }: Step,
  below: readonly Step[],
): string | undefined {
  const { select } = level;
  const clauses = clausesOf(script, select);
  const cutBelow = below.some((step) => step.level.select.limitCount);
  const uses = findNodes(script.statements, 'RangeVar').filter(
    (name) => name.relname === through.cte?.ctename,
  );

  if (select.groupClause ?? select.havingClause ?? select.distinctClause) {
    return 'rows are grouped or made DISTINCT';
  }
  if (findNodes(select.targetList, 'FuncCall').some((call) => call.over)) {
    return 'a window function numbers the rows';
  }
  if (select.limitOption === 'LIMIT_OPTION_WITH_TIES') return 'WITH TIES leaves the number of rows open';
  if ((select.sortClause && !clauses.ORDER) || (select.limitCount && !clauses.LIMIT && !clauses.FETCH)) {
    return 'ORDER BY or LIMIT stands outside the parentheses of its SELECT';
  }
  if (select.limitCount && !sort && (select.sortClause || !below.some((step) => step.sort))) {
    return 'a LIMIT picks rows by something other than their distance';
  }
  if (uses.length > 1 && cutBelow) return `${through.alias} is read more than once`;
  if (cutBelow && below.some(isCorrelated)) return 'the search runs once for each row of another table';
  return undefined;
}

function isCorrelated({ level }: Step): boolean {
  const own = new Set(
    level.relations.flatMap(({ outputs }) => outputs.flatMap(({ term }) => columnsIn(term))),
  );
  const { whereClause } = level.select;
  const references = findNodes([whereClause, level.joinConditions], 'ColumnRef');
  const inSubqueries = new Set(
    findNodes(
      findNodes(whereClause, 'SubLink').map((link) => link.subselect),
      'ColumnRef',
    ),
  );
  return references.some((ColumnRef) => {
    const term = level.term({ ColumnRef });
    const unknown = term.kind === 'opaque' && !inSubqueries.has(ColumnRef);
    return unknown || columnsIn(term).some((column) => !own.has(column));
  });
}

function equalities(term: Term): (readonly Term[])[] {
  if (term.kind === 'and') return term.operands.flatMap(equalities);
  return term.kind === 'operator' && term.name === '=' ? [term.operands] : [];
}
