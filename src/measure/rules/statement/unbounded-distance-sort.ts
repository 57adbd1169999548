import type { FuncCall } from 'libpg-query';
import { findIndexMethod, scansIteratively } from '../../../core/index.js';
import {
  clausePosition,
  findLimitStep,
  findNodes,
  findVectorScan,
  lastNameOf,
  positionAt,
  RANK_FUNCTIONS,
  type Search,
} from '../../../sql/index.js';
import { usableIndexes } from '../../review/review.js';
import type { StatementRule } from '../rule.js';

/** These window functions need to know how many rows there are. */
const COUNTING_FUNCTIONS = ['percent_rank', 'cume_dist', 'ntile'];
/** These need only the rows so far, even in a window that has no order. */
const STREAMING_FUNCTIONS = [...RANK_FUNCTIONS, 'lag', 'lead', 'first_value'];
/** The bit of a window's `frameOptions` for UNBOUNDED FOLLOWING. */
const ENDS_UNBOUNDED = 0x100;

/** Reports a sort by distance that no LIMIT ends. An index scan that does not iterate would silently cut it short. */
export const unboundedDistanceSort: StatementRule = (review) => {
  const { search, settings, rowsWanted } = review;
  const [index] = usableIndexes(review);
  if (!search || !index) return [];
  const method = findIndexMethod(index.method);
  const ends = `a scan of ${index.index} ends ${method?.width.scanEnds ?? 'early'}`;
  const finding = { rule: 'unbounded-distance-sort', severity: 'warning' } as const;

  const window = findWholeWindow(search);
  if (window) {
    const cause = `the window function ${lastNameOf(window.funcname)}() reads every row before the LIMIT applies`;
    return {
      ...finding,
      cause,
      message: `Postgres will compute the distance of every matching row: ${cause}. If it takes the index instead, the function sees only the rows of that scan, and ${ends}.`,
      help: 'count the rows in a statement of its own, or apply the window outside the LIMIT',
      position: positionAt(search.script.source, window.location ?? 0),
    };
  }
  if (!settings || rowsWanted !== Infinity || (method && scansIteratively(method, settings))) return [];
  const cause = `the statement has no LIMIT, and ${ends}`;
  return {
    ...finding,
    cause,
    message: `The result is cut short whenever the planner picks the index: ${cause}.`,
    help: 'add a LIMIT, or sort by (distance) + 0 if every row is wanted',
    position: clausePosition(search, findVectorScan(search).step, 'ORDER'),
  };
};

/** Finds a window function under the LIMIT that cannot give its first value before it has seen the last row. */
function findWholeWindow(search: Search): FuncCall | undefined {
  const limitStep = findLimitStep(search);
  const selects = limitStep
    ? search.steps.slice(search.steps.indexOf(limitStep)).map(({ level }) => level.select)
    : [];
  return selects
    .flatMap(({ targetList }) => findNodes(targetList, 'FuncCall'))
    .find(({ funcname, over }) => {
      const name = lastNameOf(funcname);
      if (!over || over.name || STREAMING_FUNCTIONS.includes(name)) return false;
      return (
        COUNTING_FUNCTIONS.includes(name) ||
        !over.orderClause ||
        ((over.frameOptions ?? 0) & ENDS_UNBOUNDED) > 0
      );
    });
}
