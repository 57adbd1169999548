import { clausePosition, columnsIn, printTerm, tableStep, withConditions } from '../../../sql/index.js';
import type { StatementRule } from '../rule.js';

/** Reports a filter that is applied only after a LIMIT has chosen the nearest rows. */
export const filterAfterLimit: StatementRule = ({ search, restate, fallback, lateFilters: late }) => {
  // The application's own fallback may make up for the lost rows. The exact fallback cannot, as it has the same late filter.
  if (!search || (fallback && !fallback.isExact)) return [];
  const [first] = late;
  if (!first) return [];

  const qualified = tableStep(search).level.relations.length > 1;
  const moved = late.map(({ term }) => {
    const isOwn = columnsIn(term).every(({ use }) => use === search.column.use);
    const sql = isOwn ? printTerm(term, { qualified }) : undefined;
    return sql && term.kind === 'or' ? `(${sql})` : sql;
  });
  const canMove = restate && moved.every((sql) => sql !== undefined);
  const conditions = late.map(({ text }) => restate?.(text) ?? text).join(' AND ');
  const cause = `${conditions} is applied only after a LIMIT has chosen the nearest rows`;
  return {
    rule: 'filter-after-limit',
    severity: 'error',
    cause,
    message: `${cause}. Rows that the filter rejects still count towards that LIMIT, so too few rows come back whatever the index or its settings.`,
    help: restate
      ? 'apply the filter inside the subquery, before its LIMIT'
      : 'pass the value to the function or view, and apply the filter inside it, before its LIMIT',
    fix: canMove ? { statement: restate(withConditions(search, moved)) } : undefined,
    position: clausePosition(search, first.step, 'WHERE'),
  };
};
