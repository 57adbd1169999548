import { count, groupBy, list } from '../../../core/index.js';
import { exactPartitionComment } from '../../../project/index.js';
import type { LostIndex } from '../../review/lost-indexes.js';
import type { StatementReview } from '../../review/review.js';
import { locateInSchemaFile, type StatementFinding, type StatementRule } from '../rule.js';
import { createIndexSql, FULL_SORT } from './unusable-indexes.js';

const MAX_NAMED = 5;
const NEW_INDEX_HELP = 'create an index that fits the column as it now is';

/** Reports a vector index that the schema meant a statement to have, and that its table or some partitions lack. */
export const indexDropped: StatementRule = (review) => [
  ...review.lostIndexes.flatMap((lost) => tableFinding(review, lost)),
  ...partitionFindings(review),
];

function tableFinding(review: StatementReview, lost: LostIndex): StatementFinding | [] {
  const { restoration, words } = lost;
  const description = describeLoss(lost, review.query);
  if (!description) return [];
  return {
    rule: 'index-dropped',
    severity: 'error',
    ...description,
    message: `${description.cause}. Nothing fails, but ${FULL_SORT}.`,
    fix: restoration ? { migration: createIndexSql(review, restoration) } : undefined,
    position: locateInSchemaFile(lost, words),
  };
}

function describeLoss(lost: LostIndex, query: string): Pick<StatementFinding, 'cause' | 'help'> | undefined {
  const { name, restoration } = lost;
  const file = lost.source?.file ?? 'a migration';
  switch (lost.how) {
    case 'dropped':
      return {
        cause: `${file} drops ${name}, the last vector index that ${query} could use`,
        help: restoration
          ? 'take the drop out of the migration, or create the index again in a new one'
          : NEW_INDEX_HELP,
      };
    case 'left-behind':
      return {
        cause: `${name} followed a rename to ${lost.holder}, and the table or column that now has the old name has no vector index for ${query}`,
        help: `${NEW_INDEX_HELP}, under a new name: IF NOT EXISTS skips one that is named ${name}`,
      };
    case 'replaced':
      return {
        cause: `${file} drops ${name} with ${lost.holder}, and the column that ${query} searches has no vector index`,
        help: `${NEW_INDEX_HELP}; if an exact search is meant, sort on the distance + 0`,
      };
    case 'not-built':
      return {
        cause: `${file} is meant to build ${name || 'a vector index'} for ${query}, but ${lost.isNameTaken ? 'another index has that name' : 'that statement does not take effect'}`,
        help: lost.isNameTaken
          ? 'create the index under a name of its own'
          : 'run the statement outside any IF or exception handler, to see why it is skipped or fails',
      };
    case 'other-column':
      // index-expression-mismatch reports this case.
      return undefined;
  }
}

/** Returns one finding for each file that left partitions without an index. */
function partitionFindings({ query, unindexedPartitions }: StatementReview): StatementFinding[] {
  return groupBy(unindexedPartitions, ({ source, dropped }) => JSON.stringify([source?.file, !dropped])).map(
    (group): StatementFinding => {
      const [{ name, dropped, source }] = group;
      const more = group.length > MAX_NAMED ? [count(group.length - MAX_NAMED, 'more partition')] : [];
      const names = list([...group.slice(0, MAX_NAMED).map((each) => each.name), ...more]);
      const cause = dropped
        ? `${source?.file ?? 'a migration'} leaves ${names} without a vector index that ${query} can use`
        : `${query} has no vector index on ${names}, as it has on other partitions`;
      return {
        rule: 'index-dropped',
        severity: 'error',
        cause,
        message: `${cause}. Nothing fails, but Postgres will compute the distance of every matching row there.`,
        help: `create the index on ${names}; if an exact search is meant, write -- ${exactPartitionComment(name)} in a file of the schema`,
        fix: {
          migration: group.map(({ restoration }) => `CREATE INDEX CONCURRENTLY ${restoration};`).join('\n'),
        },
        position: locateInSchemaFile({ source }, dropped ? [dropped, /drop\s*index/, name] : [name]),
      };
    },
  );
}
