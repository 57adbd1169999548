import type { CommonTableExpr, SelectStmt } from 'libpg-query';
import { selectSpan, throughParentheses } from './clauses.js';
import { findSearch } from './find-search.js';
import type { FindTable, QueryLevel } from './level.js';
import { findObstacle, isCorrelated } from './obstacles.js';
import { findNodes, spanOf, tokensWithin, type Script } from './parse.js';
import type { Search } from './search.js';
import { editSource, textOf } from './source.js';

/** The part of a statement that finds the nearest rows, as a statement of its own. */
export interface Channel {
  readonly search: Search;
  /** The SELECT of the whole statement that it was taken from. */
  readonly select: SelectStmt;
  /** What happens to its rows afterwards. */
  readonly reason: string;
}

/**
 * Rank fusion, grouping and re-scoring all hide a search that came back short. Where they work on
 * rows that a LIMIT has already picked by distance, those rows can be scored by themselves.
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
  const ctes = neededBy(top.level).map((cte) => definitionOf(script, cte));
  const recursive = script.tokens.some(({ keyword }) => keyword === 'RECURSIVE') ? 'RECURSIVE ' : '';
  const source = editSource(script.source, [
    {
      start: 0,
      end: start,
      text: ctes.length > 0 ? `WITH ${recursive}${ctes.join(', ')} SELECT * FROM (` : '',
    },
    { start: end, end: script.source.text.length, text: ctes.length > 0 ? ') AS channel' : '' },
  ]);
  const search = findSearch(source, findTable);
  return search && { search, select: top.level.select, reason: obstacle.reason };
}

/** The CTEs from outside a SELECT that it reads, directly or through each other. */
function neededBy({ select, inherited }: QueryLevel): CommonTableExpr[] {
  return inherited.reduceRight<CommonTableExpr[]>((needed, cte) => {
    const names = findNodes([select, needed], 'RangeVar').map(({ relname }) => relname);
    return names.includes(cte.ctename) ? [cte, ...needed] : needed;
  }, []);
}

function definitionOf(script: Script, { location = 0 }: CommonTableExpr): string {
  const as = tokensWithin(script.tokens, { start: location, end: Infinity }).find(
    ({ keyword }) => keyword === 'AS',
  );
  return textOf(script.source, spanOf(throughParentheses(script, location, as?.end)));
}
