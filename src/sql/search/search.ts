// Finds the vector search in a statement, and answers questions about its sort, limit and filters.
import type { SortBy } from 'libpg-query';
import { lastOf, uniqueBy, type Position } from '../../core/index.js';
import { splitClauses, whereSpans } from '../syntax/extents.js';
import { aggregatesIn, findNodes, namesOf, parseCondition, type Script } from '../syntax/parse.js';
import { positionAt, textOf, type Source, type Span } from '../syntax/source.js';
import { printTerm } from '../terms/print.js';
import { distancesIn, isBestHit, readRanking, type Ranking } from '../terms/ranking.js';
import type { Conjunct } from '../terms/read-term.js';
import {
  columnsIn,
  compound,
  conjunctsIn,
  equatedBy,
  mapColumns,
  parametersIn,
  sameColumn,
  subterms,
  unknownTerm,
  withoutScalars,
  type ColumnTerm,
  type TableUse,
  type Term,
} from '../terms/term.js';
import { parseSelect, type FindTable, type QueryLevel, type Relation } from './query-level.js';

/** A statement's vector search: the searched column, and the nested SELECTs that lead to its table. */
export interface Search {
  readonly script: Script;
  readonly column: ColumnTerm;
  /** The outermost SELECT comes first, and the last one reads the table itself. */
  readonly steps: Readonly<Steps>;
}

/** One SELECT on the way from a statement's result down to the table that it searches. */
export interface SelectStep {
  readonly level: QueryLevel;
  /** The relation that leads on towards the table, or the table itself in the last step. */
  readonly through: Relation;
  /** The first sort key, if that is a distance. */
  readonly sort?: { readonly node: SortBy; readonly ranking: Ranking };
}

type Steps = [SelectStep, ...SelectStep[]];

/** This prefix tells the CTEs that stand for inlined functions and views from the user's own. */
export const RESULT_PREFIX = 'advisor_result_';

/**
 * Finds one search for each occurrence of a table that is sorted by distance, outermost first. If nothing is
 * sorted by distance, the first use of a distance counts as the search.
 */
export function findSearches(source: Source, findTable: FindTable): Search[] {
  const { script, level } = parseSelect(source, findTable);
  const levels = listLevels(level);
  const searchesWhere = (isWanted: (level: QueryLevel) => unknown) =>
    levels
      .filter(({ level }) => isWanted(level))
      .flatMap(({ level, above }) =>
        // A column of a UNION stands for one of each arm.
        distancesUsedBy(level)
          .slice(0, 1)
          .flatMap(({ stored }) => columnsIn(stored))
          .flatMap((column): Search[] => {
            const below = stepsDownTo(column, level);
            return below ? [{ script, column, steps: [...above, ...below] as Steps }] : [];
          }),
      );

  const sorted = [...searchesWhere(distanceSort), ...searchesWhere((level) => sortsByDistance({ level }))];
  const searches = uniqueBy(sorted, ({ column }) => column.use.node);
  const [first, second, ...rest] = searches;
  const merged = first && second && mergeReranking(first, second);
  if (merged) return [merged, ...rest];
  return searches.length > 0 ? searches : searchesWhere(() => true).slice(0, 1);
}

export function findSearch(source: Source, findTable: FindTable): Search | undefined {
  return findSearches(source, findTable)[0];
}

/** The step that reads the searched table. */
export function tableStep(search: Search): SelectStep {
  return lastOf(search.steps);
}

/** Finds the step whose sort a vector index would serve, and the distance that it uses. */
export function findVectorScan(search: Search): { step: SelectStep; distance: Ranking | undefined } {
  const step = search.steps.findLast(sortsByDistance) ?? tableStep(search);
  const [distance] = [step, ...search.steps].flatMap(({ level }) => distancesUsedBy(level));
  return { step, distance };
}

/** Finds the step whose LIMIT is the first to apply once the rows are sorted by distance. */
export function findLimitStep(search: Search): SelectStep | undefined {
  const sorted = search.steps.findLastIndex(sortsByDistance);
  return search.steps.slice(0, sorted + 1).findLast(({ level }) => level.select.limitCount);
}

/** Whether one LIMIT picks the rows that another then chooses among, as a shortlist for a rerank does. */
export function hasNestedLimits({ steps }: Search): boolean {
  return steps.filter(({ level }) => level.select.limitCount).length > 1;
}

/** Finds the step whose LIMIT says how many rows the whole statement should return. */
export function findResultLimitStep({ steps }: Search): SelectStep | undefined {
  const step = steps.find(({ level }) => {
    const { limitCount, groupClause, distinctClause } = level.select;
    const changesCount = level.relations.length !== 1 || aggregatesIn(level.select).length > 0;
    return Boolean(limitCount ?? groupClause ?? distinctClause) || changesCount;
  });
  return step?.level.select.limitOption === 'LIMIT_OPTION_COUNT' ? step : undefined;
}

/** Whether any of a step's sort keys has a distance anywhere in it. */
export function sortsByDistance({ level }: Pick<SelectStep, 'level'>): boolean {
  return level.sortKeys().some(({ term }) => distancesIn(term).length > 0);
}

/** The position of one of a step's clauses, or of its select list if it has no such clause. */
export function clausePosition(
  { script }: Search,
  { level }: SelectStep,
  name: 'WHERE' | 'ORDER' | 'LIMIT',
): Position {
  const clauses = splitClauses(script, level.select);
  return positionAt(script.source, (clauses[name] ?? clauses.SELECT)?.[0]?.start ?? 0);
}

/** The offset at which to report a missing condition: at or near the WHERE of the table's step. */
export function filterOffset(search: Search): number {
  const { WHERE, ORDER, FROM } = splitClauses(search.script, tableStep(search).level.select);
  return (WHERE ?? ORDER ?? FROM)?.[0]?.start ?? 0;
}

/** The WHERE clause and inner join conditions of the step that reads the table, as one term. */
export function tableFilter(search: Search): Term {
  const { level } = tableStep(search);
  const { whereClause } = level.select;
  const nodes = [...level.joinConditions, ...(whereClause ? [whereClause] : [])];
  return compound('and', '', ...nodes.map((node) => level.term(node)));
}

/** The conditions of one step's WHERE clause, as they are written. */
export function whereConjuncts(
  { script }: Search,
  { level }: Pick<SelectStep, 'level'>,
): (Conjunct & Span)[] {
  return whereSpans(script, level.select).map((span) => {
    const text = textOf(script.source, span);
    return { ...span, text, term: level.term(parseCondition(text)) };
  });
}

/** The WHERE conditions of all steps, except score gaps. Their text uses the table's own column names. */
export function searchConjuncts(search: Search): Conjunct[] {
  return search.steps.flatMap((step) =>
    whereConjuncts(search, step)
      .filter((conjunct) => !isScoreGap(conjunct))
      .map(({ text, term }) => {
        if (step === tableStep(search)) return { text, term };
        // An outer step may know the columns by other names, so its condition is printed from the term.
        const printed = printTerm(withoutScalars(term));
        return printed === undefined ? { text, term: unknownTerm() } : { text: printed, term };
      }),
  );
}

/**
 * A score gap is a condition that compares a row with the best hit, such as
 * `distance < min(distance) OVER () + 0.1`.
 */
export function isScoreGap({ term }: Conjunct): boolean {
  return subterms(term).some(isBestHit);
}

export function hasScoreGap(search: Search): boolean {
  return search.steps.some((step) => whereConjuncts(search, step).some(isScoreGap));
}

/**
 * Finds the conditions that bound the distance of the rows that the scan returns. A threshold bounds it from above, and
 * a cursor, which starts a page after the last one, from below.
 */
export function findDistanceBounds(search: Search): Record<'thresholds' | 'cursors', (Conjunct & Span)[]> {
  const isOnVector = (term: Term) => columnsIn(term).some((each) => sameColumn(each, search.column));
  const keepsNearest = (term: Term): boolean | undefined => {
    if (term.kind !== 'operator' || !/^[<>]=?$/.test(term.name)) return undefined;
    const [side, other] = term.operands.filter(isOnVector);
    if (!side || other) return undefined;
    // A row such as (distance, id) is not read as a ranking, and rises with its first field.
    const rising = readRanking(side)?.rising ?? (side.kind === 'opaque' || undefined);
    return rising === undefined
      ? undefined
      : rising === (term.name.startsWith('<') === (side === term.operands[0]));
  };
  const scanned = search.steps.slice(
    Math.max(0, search.steps.indexOf(findLimitStep(search) ?? search.steps[0])),
  );
  const conjuncts = scanned
    .flatMap((step) => whereConjuncts(search, step))
    .filter((each) => !isScoreGap(each));
  // A constant lower bound only leaves out duplicates of the query.
  const isCursor = (term: Term) =>
    keepsNearest(term) === false &&
    'operands' in term &&
    term.operands.some((each) => !isOnVector(each) && parametersIn(each).length > 0);
  return {
    thresholds: conjuncts.filter(({ term }) => keepsNearest(term)),
    cursors: conjuncts.filter(({ term }) => subterms(term).some(isCursor)),
  };
}

/**
 * Whether the statement deliberately avoids the vector index. It can sort by `distance + 0`, or put an
 * optimization fence (OFFSET, LIMIT or a MATERIALIZED CTE) between the sort and the table.
 */
export function isExactOnPurpose({ steps }: Search): boolean {
  const sorted = steps.findLastIndex((step) => step.sort);
  return steps.slice(sorted).some(({ sort, level, through }, depth) => {
    const isLimited = depth > 0 && (level.select.limitOffset ?? level.select.limitCount) !== undefined;
    const isMaterialized =
      through.cte?.ctematerialized === 'CTEMaterializeAlways' && !isRoutineResult(through);
    return sort?.ranking.plusZero === true || isLimited || isMaterialized;
  });
}

/** Whether a relation is a CTE that stands for an inlined function or view. */
export function isRoutineResult({ cte }: Relation): boolean {
  return cte?.ctename?.startsWith(RESULT_PREFIX) ?? false;
}

/** Whether a step's conditions or sort keys read a column of an enclosing SELECT. */
export function isCorrelated({ level }: Pick<SelectStep, 'level'>): boolean {
  const ownColumns = new Set(
    level.relations.flatMap(({ outputs }) => outputs.flatMap(({ term }) => columnsIn(term))),
  );
  const knowsAllColumns = level.relations.every(({ outputs }) => outputs.length > 0);
  const clauses = [level.select.whereClause, level.select.sortClause];
  const subqueries = findNodes(clauses, 'SubLink').map((link) => link.subselect);
  const inSubqueries = new Set(findNodes(subqueries, 'ColumnRef'));
  return findNodes([clauses, level.joinConditions], 'ColumnRef')
    .filter((reference) => !inSubqueries.has(reference))
    .some((ColumnRef) => {
      const term = level.sortTerm({ ColumnRef });
      const isUnresolved = term.kind === 'opaque' && term.operands.length === 0;
      return (isUnresolved && knowsAllColumns) || columnsIn(term).some((column) => !ownColumns.has(column));
    });
}

/** Finds the result column that carries a column of the searched table, or one that is equated with it. */
export function findOutputName(search: Search, column: ColumnTerm): string | undefined {
  const equals = conjunctsIn(tableFilter(search))
    .map(equatedBy)
    .filter((sides) => sides.some((side) => sameColumn(side, column)))
    .flat();
  const { outputs } = search.steps[0].level;
  const carriesColumn = (term: Term) => {
    const uncast = term.kind === 'cast' && ['text', 'varchar'].includes(term.name) ? term.operands[0] : term;
    return uncast && [column, ...equals].some((each) => sameColumn(uncast, each));
  };
  const isUnique = (name: string) => outputs.filter((each) => each.name === name).length === 1;
  return outputs.find(({ name, term }) => carriesColumn(term) && isUnique(name))?.name;
}

/** Lists every SELECT of a statement, breadth first, with the steps that lead down to it. */
function listLevels(top: QueryLevel): { level: QueryLevel; above: SelectStep[] }[] {
  const levels = [{ level: top, above: [] as SelectStep[] }];
  for (const { level, above } of levels) {
    for (const through of [...level.relations, ...level.subqueries()]) {
      if (!through.level) continue;
      levels.push({ level: through.level, above: [...above, { level, through, sort: distanceSort(level) }] });
    }
  }
  return levels;
}

function stepsDownTo(column: ColumnTerm, level: QueryLevel): Steps | undefined {
  for (const through of level.relations) {
    const below = through.use === column.use ? [] : through.level && stepsDownTo(column, through.level);
    if (below) return [{ level, through, sort: distanceSort(level) }, ...below];
  }
  return undefined;
}

function distanceSort(level: QueryLevel): SelectStep['sort'] {
  const [first] = level.sortKeys();
  const ranking = first && readRanking(first.term);
  return ranking && { node: first.node, ranking };
}

function distancesUsedBy(level: QueryLevel): Ranking[] {
  const keys = level.sortKeys().map(({ term }) => term);
  const outputs = level.outputs.map(({ term }) => term);
  return [...keys, level.term(level.select.whereClause), ...outputs].flatMap(distancesIn);
}

/** Makes one search of a shortlist and the outer SELECT that joins it back to its table to rank it again. */
function mergeReranking(outer: Search, shortlist: Search): Search | undefined {
  const innerUse = shortlist.column.use;
  const outerUse = outer.column.use;
  const { level } = tableStep(outer);
  const isNested = shortlist.steps.some((step) => step.level === level);
  if (innerUse.table !== outerUse.table || !isNested || !findLimitStep(shortlist)) return undefined;

  const isSameRow =
    innerUse.table.key?.every((name) => isJoinedOn(name, level, [innerUse, outerUse])) ?? false;
  const toInner = (term: ColumnTerm): ColumnTerm => ({ ...term, use: innerUse });
  const steps = shortlist.steps.map((step): SelectStep => {
    const { sort } = step;
    if (!sort || !columnsIn(sort.ranking.stored).some(({ use }) => use === outerUse)) return step;
    // If the join is not on the key, the outer sort ranks other rows, and only the shortlist can be scored.
    if (!isSameRow) return { ...step, sort: undefined };
    const stored = mapColumns(sort.ranking.stored, toInner);
    return { ...step, sort: { ...sort, ranking: { ...sort.ranking, stored } } };
  }) as Steps;
  return { ...shortlist, steps, column: isSameRow ? toInner(outer.column) : shortlist.column };
}

function isJoinedOn(name: string, level: QueryLevel, uses: readonly TableUse[]): boolean {
  const { fromClause, whereClause } = level.select;
  if (findNodes(fromClause, 'JoinExpr').some(({ usingClause }) => namesOf(usingClause).includes(name))) {
    return true;
  }
  return [...level.joinConditions, whereClause]
    .flatMap((node) => subterms(level.term(node)))
    .map((term) => equatedBy(term).flatMap(columnsIn))
    .some((sides) =>
      uses.every((use) => sides.some((side) => side.use === use && side.column.name === name)),
    );
}
