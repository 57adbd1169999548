import { createIndex, FULL_SORT } from './lost-index.js';
import type { StatementRule } from './rule.js';
import { positionIn } from './schema-position.js';

export const indexDropped: StatementRule = (review) => {
  const { query, dropped, position } = review;
  if (!dropped) return [];
  const { name, droppedIn, restoration, columns } = dropped;
  const cause = `${droppedIn.source?.file ?? 'a migration'} drops ${name}, the last vector index that ${query} could use`;
  return [
    {
      rule: 'index-dropped',
      severity: 'error',
      query,
      cause,
      message: `${cause}. Nothing fails, but ${FULL_SORT}.`,
      help: restoration
        ? 'take the drop out of the migration, or create the index again in a new one'
        : 'create an index that fits the column as it now is',
      fix: restoration ? { migration: createIndex(review, restoration) } : undefined,
      ...(positionIn(droppedIn, [name, ...columns.map((column) => column.name)]) ?? position),
    },
  ];
};
