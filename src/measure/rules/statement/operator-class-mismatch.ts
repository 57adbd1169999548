import { PROPOSED_METHOD } from '../../../core/index.js';
import { OPERATOR_CLASS_NAMES, type Table } from '../../../sql/index.js';
import type { StatementRule } from '../rule.js';
import { createIndexSql, findUnusableIndexes, FULL_SORT } from './unusable-indexes.js';

/** Reports a vector index whose operator class is for another distance than the one that the statement sorts by. */
export const operatorClassMismatch: StatementRule = (review) => {
  const unusable = findUnusableIndexes(review);
  const index = unusable?.onExpression[0];
  if (!unusable || !index) return [];
  const { search, distance, onExpression } = unusable;
  if (onExpression.some(({ operator }) => operator === distance.operator)) return [];

  const { operatorClass, expression } = index;
  const predicate = index.implied === 'never' ? null : index.predicate;
  const needed = operatorClass.replace(/[a-z\d]+_ops$/, `${OPERATOR_CLASS_NAMES[distance.operator]}_ops`);
  const key = /^(\w+|"[^"]+")$/.test(expression) ? expression : `(${expression})`;
  const table = (search.column.use.table as Table).sqlName;
  const migration = createIndexSql(
    review,
    `ON ${table} USING ${PROPOSED_METHOD.name} (${key} ${needed})${predicate ? ` WHERE ${predicate}` : ''}`,
  );
  const cause = `${index.index} is built with ${operatorClass}, for ${index.operator ?? 'another operator'}, and this statement sorts by ${distance.operator}`;
  return {
    rule: 'operator-class-mismatch',
    severity: unusable.severity,
    cause,
    message: `${cause}. ${FULL_SORT}.`,
    help: `build the index with ${needed}; another operator in the statement would change its ranking`,
    fix: { migration },
    position: unusable.position,
  };
};
