// The truth is the rows that a statement gives without its sorts and limits, ranked by distance.
// That holds only while each step passes rows through one for one.
import type { SelectStmt } from 'libpg-query';
import { splitClauses } from './clauses.js';
import type { Relation } from './level.js';
import { isAggregate, lastNameOf } from './nodes.js';
import { findNodes } from './parse.js';
import { identifier } from './quote.js';
import { isBestHit } from './ranking.js';
import { whereConjuncts, type Search, type SelectStep } from './search.js';
import { columnsIn, equatedBy, isWindow, subterms } from './term.js';

/** The innermost step that does not pass rows through, and why. */
export function findObstacle(search: Search): { step: SelectStep; reason: string } | undefined {
  for (const [depth, step] of [...search.steps.entries()].reverse()) {
    const reason = reasonIn(search, step, search.steps.slice(depth + 1));
    if (reason) return { step, reason };
  }
  return undefined;
}

/** Whether a LATERAL search may run for several rows of what stands before it, and so give several answers. */
export function runsRepeatedly(search: Search): boolean {
  const cut = search.steps.findLastIndex(({ level }) => level.select.limitCount);
  const above = search.steps.slice(0, Math.max(0, cut));
  if (above.length === 0 || !search.steps.slice(1).some(isCorrelated)) return false;
  return !above.every((step) => {
    const pinned = whereConjuncts(search, step)
      .flatMap(({ term }) => (columnsIn(term).length === 1 ? equatedBy(term) : []))
      .filter((term) => term.kind === 'column');
    const isOneRow = ({ use, level }: Relation) =>
      level?.isConstant() ??
      use?.table.unique?.some(
        ({ parts, predicate }) =>
          !predicate &&
          parts.every((part) =>
            pinned.some((each) => each.use === use && isPrintedAs(part, each.column.name)),
          ),
      );
    const { relations } = step.level;
    return (
      relations.slice(0, relations.indexOf(step.through)).every(isOneRow) && relations.includes(step.through)
    );
  });
}

/** Postgres leaves most keywords bare, so `printName` does not give its spelling. */
function isPrintedAs(sql: string, name: string): boolean {
  return sql === name || sql === identifier(name);
}

/** Whether a step reads a column of some row outside it. */
export function isCorrelated({ level }: Pick<SelectStep, 'level'>): boolean {
  const own = new Set(
    level.relations.flatMap(({ outputs }) => outputs.flatMap(({ term }) => columnsIn(term))),
  );
  const { whereClause, sortClause } = level.select;
  const inSubqueries = new Set(
    findNodes(
      findNodes([whereClause, sortClause], 'SubLink').map((link) => link.subselect),
      'ColumnRef',
    ),
  );
  return findNodes([whereClause, sortClause, level.joinConditions], 'ColumnRef')
    .filter((reference) => !inSubqueries.has(reference))
    .some((ColumnRef) => {
      const term = level.sortTerm({ ColumnRef });
      const isUnknown =
        term.kind === 'opaque' &&
        term.operands.length === 0 &&
        level.relations.every(({ outputs }) => outputs.length > 0);
      return isUnknown || columnsIn(term).some((column) => !own.has(column));
    });
}

function reasonIn(search: Search, step: SelectStep, below: readonly SelectStep[]): string | undefined {
  const { level, through, sort } = step;
  const { select } = level;
  const clauses = splitClauses(search.script, select);
  const cutBelow = below.some((each) => each.level.select.limitCount);
  const where = whereConjuncts(search, step);

  if (select.larg) return 'rows are merged with those of another SELECT';
  if (!level.relations.includes(through)) return 'the search is a subquery inside an expression';
  if (through.optional && below.length > 0) return 'an outer join adds other rows';
  if (select.groupClause ?? select.havingClause ?? select.distinctClause ?? aggregatesIn(select)[0]) {
    return 'rows are grouped or made DISTINCT';
  }
  const filters = [...where.map(({ term }) => term), ...level.joinConditions.map((node) => level.term(node))];
  if (filters.flatMap(subterms).some((term) => isWindow(term) && !isBestHit(term))) {
    return 'a filter reads a window function';
  }
  if (select.limitOption === 'LIMIT_OPTION_WITH_TIES') return 'WITH TIES leaves the number of rows open';
  if ((select.sortClause && !clauses.ORDER) || (select.limitCount && !clauses.LIMIT && !clauses.FETCH)) {
    return 'ORDER BY or LIMIT stands outside the parentheses of its SELECT';
  }
  if (select.limitCount && !sort && (select.sortClause || !below.some((each) => each.sort))) {
    return 'a LIMIT picks rows by something other than their distance';
  }
  const bestHits = search.steps
    .flatMap((each) => whereConjuncts(search, each))
    .flatMap(({ term }) => subterms(term).filter(isBestHit));
  if (bestHits.length > 0 && below.some((each) => each.level.select.limitOffset)) {
    return 'a score gap is taken past an OFFSET';
  }
  if (cutBelow && isReadAgain(search, step, bestHits.length)) {
    return `${through.alias} is read more than once`;
  }
  return undefined;
}

/**
 * Whether something else reads a step's CTE, and so would see the LIMIT in it lifted. A score gap
 * may: the best of the nearest rows is the best of all rows.
 */
function isReadAgain({ script }: Search, { through: { cte } }: SelectStep, bestHits: number): boolean {
  const usesIn = (tree: unknown) =>
    findNodes(tree, 'RangeVar').filter(({ relname }) => relname === cte?.ctename).length;
  const bestReaders = findNodes(script.statements, 'SelectStmt').filter(
    (select) => usesIn(select) === 1 && takesBest(select),
  );
  return usesIn(script.statements) - 1 > Math.min(bestHits, bestReaders.length);
}

function takesBest(select: SelectStmt): boolean {
  const aggregates = aggregatesIn(select);
  if (select.whereClause ?? select.groupClause ?? select.limitOffset) return false;
  return aggregates.length > 0
    ? aggregates.every((name) => name === 'min' || name === 'max')
    : select.limitCount !== undefined;
}

export function aggregatesIn({ targetList }: SelectStmt): string[] {
  const inSubqueries = new Set(findNodes(findNodes(targetList, 'SubLink'), 'FuncCall'));
  return findNodes(targetList, 'FuncCall')
    .filter((call) => !call.over && !inSubqueries.has(call) && isAggregate(call))
    .map(({ funcname }) => lastNameOf(funcname));
}
