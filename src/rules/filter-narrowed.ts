import type { StatementRule } from './rule.js';

/** A corpus can only show lost rows that it has, so a stricter filter may measure as perfect. */
export const filterNarrowed: StatementRule = ({ query, position, addedConditions }) => {
  if (addedConditions.length === 0) return [];
  const cause = `the rewritten statement asks for ${addedConditions.join(' AND ')}, which ${query} does not`;
  return [
    {
      rule: 'filter-narrowed',
      severity: 'warning',
      query,
      cause,
      message: `Rows may be lost: ${cause}. The figures show that only where the corpus has such rows.`,
      help: 'keep the original filter, unless the application should no longer find those rows',
      ...position,
    },
  ];
};
