import { uniqueBy } from '../core/index.js';
import type { FindTable, QueryLevel } from './level.js';
import { findNodes, namesOf } from './parse.js';
import { readRanking } from './ranking.js';
import {
  findLimitStep,
  mentionedDistances,
  parseSelect,
  sortsByDistance,
  tableStep,
  type Search,
  type SelectStep,
} from './search.js';
import type { Source } from './source.js';
import { columnsIn, equatedBy, mapTerm, subterms, type ColumnTerm, type TableUse } from './term.js';

/**
 * One search for each mention of a table that is sorted by distance, those nearest to the result
 * first. Where there is no such sort, the first use of a distance counts.
 */
export function findSearches(source: Source, findTable: FindTable): Search[] {
  const { script, level } = parseSelect(source, findTable);
  const routes = routesFrom(level);
  const searchesOf = (isWanted: (level: QueryLevel) => unknown) =>
    routes
      .filter((route) => isWanted(route.level))
      .flatMap(({ level, steps }): Search[] => {
        const [column] = mentionedDistances(level).flatMap(({ stored }) => columnsIn(stored));
        const below = column && stepsTo(column, level);
        return below
          ? [{ script, column, steps: [...steps, ...below] as [SelectStep, ...SelectStep[]] }]
          : [];
      });

  const sorted = [...searchesOf(distanceSort), ...searchesOf((level) => sortsByDistance({ level }))];
  const searches = uniqueBy(sorted, ({ column }) => column.use.node);
  const [first, second, ...rest] = searches;
  const joined = first && second && rejoined(first, second);
  if (joined) return [joined, ...rest];
  return searches.length > 0 ? searches : searchesOf(() => true).slice(0, 1);
}

export function findSearch(source: Source, findTable: FindTable): Search | undefined {
  return findSearches(source, findTable)[0];
}

/** A shortlist that is joined back to its table by the key, and ranked again there, is one search. */
function rejoined(outer: Search, shortlist: Search): Search | undefined {
  const [own, twin] = [shortlist.column.use, outer.column.use];
  const { level } = tableStep(outer);
  const join = shortlist.steps.find((step) => step.level === level);
  if (own.table !== twin.table || !join || !findLimitStep(shortlist)) return undefined;

  const isSameRow = own.table.key?.every((name) => isJoinedOn(name, level, [own, twin])) ?? false;
  const toOwn = (term: ColumnTerm): ColumnTerm => ({ ...term, use: own });
  const steps = shortlist.steps.map((step): SelectStep => {
    const { sort } = step;
    if (!sort || !columnsIn(sort.ranking.stored).some(({ use }) => use === twin)) return step;
    const stored = mapTerm(sort.ranking.stored, (term) => (term.kind === 'column' ? toOwn(term) : undefined));
    // Without the key, the shortlist can still be scored by itself.
    return { ...step, sort: isSameRow ? { ...sort, ranking: { ...sort.ranking, stored } } : undefined };
  }) as [SelectStep, ...SelectStep[]];
  return { ...shortlist, steps, column: isSameRow ? toOwn(outer.column) : shortlist.column };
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

/** Every SELECT of a statement with the steps that lead to it, the shallowest first. */
function routesFrom(top: QueryLevel): { level: QueryLevel; steps: SelectStep[] }[] {
  const routes = [{ level: top, steps: [] as SelectStep[] }];
  for (const { level, steps } of routes) {
    for (const through of [...level.relations, ...level.subqueries()]) {
      if (through.level) {
        routes.push({
          level: through.level,
          steps: [...steps, { level, through, sort: distanceSort(level) }],
        });
      }
    }
  }
  return routes;
}

function stepsTo(column: ColumnTerm, level: QueryLevel): [SelectStep, ...SelectStep[]] | undefined {
  for (const through of level.relations) {
    const below = through.use === column.use ? [] : through.level && stepsTo(column, through.level);
    if (below) return [{ level, through, sort: distanceSort(level) }, ...below];
  }
  return undefined;
}

function distanceSort(level: QueryLevel): SelectStep['sort'] {
  const [first] = level.sortKeys();
  const ranking = first && readRanking(first.term);
  return ranking && { node: first.node, ranking };
}
