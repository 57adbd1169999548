// The `ranked` true answer of a search is the rows that its statement gives without sorts and limits, ranked by exact
// distance. That definition holds only if each step passes rows through one for one. This file checks that,
// and extracts the part that can still be scored from a statement that does more.
import type { CommonTableExpr, SelectStmt } from 'libpg-query';
import { selectSpan, splitClauses, throughParentheses, tokenText } from '../syntax/extents.js';
import { aggregatesIn, findNodes, type Script } from '../syntax/parse.js';
import { editSource } from '../syntax/source.js';
import { identifier, printTerm } from '../terms/print.js';
import { isBestHit, type DistanceOperator } from '../terms/ranking.js';
import {
  columnsIn,
  equatedBy,
  isWindow,
  parametersIn,
  sameColumn,
  subterms,
  withoutScalars,
  type TableUse,
} from '../terms/term.js';
import type { FindTable, QueryLevel, Relation } from './query-level.js';
import { findSearch, isCorrelated, whereConjuncts, type Search, type SelectStep } from './search.js';

/** The distance that a search's true answer is ranked by. */
export interface AnswerDistance {
  readonly operator: DistanceOperator;
  /** The schema that the operator is written with. */
  readonly schema: string | undefined;
  /** The stored vector, as SQL over the table's row. */
  readonly storedSql: string;
  /** The query vector, as SQL over the parameters. */
  readonly querySql: string;
}

/** A statement's vector channel: the inner SELECT that finds the nearest rows, as a statement of its own. */
export interface Channel {
  readonly search: Search;
  /** That SELECT in the parse tree of the whole statement. */
  readonly select: SelectStmt;
}

/** Returns the distance that ranks the true answer, or else the reason why no distance does. */
export function findAnswerDistance(
  search: Search,
  isVector: (parameter: number) => boolean = () => true,
): AnswerDistance | string {
  const { steps, column } = search;
  if (runsRepeatedly(search)) return 'the search runs once for each of several rows';
  const obstacle = findObstacle(search);
  if (obstacle) return obstacle.reason;

  // The outermost LIMIT decides which rows come back. Any sort above it only reorders them.
  const limited = steps.findIndex(({ level }) => level.select.limitCount);
  const sort = steps.slice(Math.max(0, limited)).find((each) => each.sort)?.sort;
  if (!sort) return 'no sort puts the nearest rows first';
  const { operator, schema, stored, query, rising } = sort.ranking;
  if (rising === (sort.node.sortby_dir === 'SORTBY_DESC')) {
    return 'the statement puts the farthest rows first';
  }

  const storedSql = printTerm(stored);
  const readsOtherColumns = columnsIn(stored).some((each) => !sameColumn(each, column));
  if (!storedSql || parametersIn(stored).length > 0 || readsOtherColumns) {
    return 'the distance depends on more of the row than one vector';
  }
  const querySql = printTerm(withoutScalars(query));
  if (!querySql || !parametersIn(query).some(isVector) || columnsIn(query).length > 0) {
    return 'the query vector is not a parameter';
  }
  return { operator, schema, storedSql, querySql };
}

/**
 * Extracts the channel of a statement that fuses, groups or re-scores rows which a LIMIT has already picked
 * by distance. Those later steps would hide a search that came back short, so the channel is scored as
 * well as the result.
 */
export function extractChannel(whole: Search, findTable: FindTable): Channel | undefined {
  const { script, steps } = whole;
  const obstacle = findObstacle(whole);
  const below = obstacle ? steps.slice(steps.indexOf(obstacle.step) + 1) : [];
  const [top] = below;
  if (!obstacle || !top || below.some(isCorrelated)) return undefined;
  if (!below.some(({ level }) => level.select.limitCount) || !below.some(({ sort }) => sort)) {
    return undefined;
  }

  const { start, end } = selectSpan(script, top.level.select);
  const ctes = neededCtes(top.level).map((cte) => cteText(script, cte));
  const recursive = script.tokens.some(({ keyword }) => keyword === 'RECURSIVE') ? 'RECURSIVE ' : '';
  const opening = ctes.length > 0 ? `WITH ${recursive}${ctes.join(', ')} SELECT * FROM (` : '';
  const source = editSource(script.source, [
    { start: 0, end: start, text: opening },
    { start: end, end: script.source.text.length, text: opening ? ') AS channel' : '' },
  ]);
  const search = findSearch(source, findTable);
  return search && { search, select: top.level.select };
}

/** Finds the innermost step that does not pass rows through one for one, and says why. */
function findObstacle(search: Search): { step: SelectStep; reason: string } | undefined {
  for (const [depth, step] of [...search.steps.entries()].reverse()) {
    const reason = describeObstacle(search, step, search.steps.slice(depth + 1));
    if (reason) return { step, reason };
  }
  return undefined;
}

function describeObstacle(
  search: Search,
  step: SelectStep,
  below: readonly SelectStep[],
): string | undefined {
  const { level, through, sort } = step;
  const { select } = level;
  const clauses = splitClauses(search.script, select);
  const filters = [
    ...whereConjuncts(search, step).map(({ term }) => term),
    ...level.joinConditions.map((node) => level.term(node)),
  ];

  if (select.larg) return 'rows are merged with those of another SELECT';
  if (!level.relations.includes(through)) return 'the search is a subquery inside an expression';
  if (through.optional && below.length > 0) return 'an outer join adds other rows';
  if (select.groupClause ?? select.havingClause ?? select.distinctClause ?? aggregatesIn(select)[0]) {
    return 'rows are grouped or made DISTINCT';
  }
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
  if (below.some((each) => each.level.select.limitCount) && isCteReadAgain(search, step, bestHits.length)) {
    return `${through.alias} is read more than once`;
  }
  return undefined;
}

/**
 * Whether something else reads a step's CTE, and so would be affected when the CTE's LIMIT is removed. A
 * score gap does not count, because the best of the nearest rows is also the best of all rows.
 */
function isCteReadAgain({ script }: Search, { through: { cte } }: SelectStep, bestHits: number): boolean {
  const countReads = (tree: unknown) =>
    findNodes(tree, 'RangeVar').filter(({ relname }) => relname === cte?.ctename).length;
  const bestHitReaders = findNodes(script.statements, 'SelectStmt').filter(
    (select) => countReads(select) === 1 && takesOnlyBestRow(select),
  );
  return countReads(script.statements) - 1 > Math.min(bestHits, bestHitReaders.length);
}

function takesOnlyBestRow(select: SelectStmt): boolean {
  if (select.whereClause ?? select.groupClause ?? select.limitOffset) return false;
  const aggregates = aggregatesIn(select);
  return aggregates.length > 0
    ? aggregates.every((name) => name === 'min' || name === 'max')
    : select.limitCount !== undefined;
}

/** Whether a LATERAL search may run for several outer rows, and so give several answers. */
function runsRepeatedly(search: Search): boolean {
  const limited = search.steps.findLastIndex(({ level }) => level.select.limitCount);
  const above = search.steps.slice(0, Math.max(0, limited));
  return search.steps.slice(1).some(isCorrelated) && !above.every((step) => hasOneOuterRow(search, step));
}

/**
 * Whether each relation before a step's `through` is a constant row, or a table with a unique key fixed by
 * WHERE.
 */
function hasOneOuterRow(search: Search, step: SelectStep): boolean {
  const fixed = whereConjuncts(search, step)
    .flatMap(({ term }) => (columnsIn(term).length === 1 ? equatedBy(term) : []))
    .filter((term) => term.kind === 'column');
  // Postgres prints a key's columns with or without quotes, by rules that differ from those of `printName`.
  const isFixed = (use: TableUse, part: string) =>
    fixed.some((each) => each.use === use && [each.column.name, identifier(each.column.name)].includes(part));
  const isOneRow = ({ use, level }: Relation) =>
    level?.isConstant() ??
    use?.table.unique?.some(
      ({ parts, predicate }) => !predicate && parts.every((part) => isFixed(use, part)),
    );
  const position = step.level.relations.indexOf(step.through);
  return position >= 0 && step.level.relations.slice(0, position).every(isOneRow);
}

/** The CTEs from outside a SELECT that it reads, directly or through each other. */
function neededCtes({ select, outerCtes }: QueryLevel): CommonTableExpr[] {
  const needed: CommonTableExpr[] = [];
  for (const cte of outerCtes.toReversed()) {
    if (findNodes([select, needed], 'RangeVar').some(({ relname }) => relname === cte.ctename)) {
      needed.unshift(cte);
    }
  }
  return needed;
}

function cteText(script: Script, { location = 0 }: CommonTableExpr): string {
  const as = script.tokens.find(({ start, keyword }) => start >= location && keyword === 'AS');
  return tokenText(script.source, throughParentheses(script, location, as?.end));
}
