import type { SchemaRule, StatementRule } from '../rule.js';

const CONSEQUENCE = 'It may still slow down writes, but no statement can use it';

/** Reports each INVALID index on a statement's table. */
export const invalidIndex: StatementRule = ({ invalid, partitioned }) =>
  invalid.map(({ name, sqlName, definition }) => ({
    rule: 'invalid-index',
    severity: 'error',
    cause: `${name} is INVALID`,
    message: `${name} is INVALID, as ${partitioned ? 'some partition has no index attached to it' : 'its build did not finish'}. ${CONSEQUENCE}.`,
    help: partitioned
      ? 'build the index on each partition, and attach each with ALTER INDEX ... ATTACH PARTITION'
      : 'drop it and build it again',
    fix: { migration: `DROP INDEX ${sqlName};\n${definition.replace(' ON ONLY ', ' ON ')};` },
  }));

/**
 * Reports the INVALID indexes of a live database. The sandbox's copy of its schema leaves them out, so no review
 * sees them.
 */
export const invalidLiveIndex: SchemaRule = ({ schema }) =>
  schema.leftOut.map(({ name, tableName }) => ({
    rule: 'invalid-index',
    severity: 'error',
    query: null,
    cause: `${name} is INVALID`,
    message: `${name} on ${tableName} is INVALID in the live database: its build did not finish, or is still running. ${CONSEQUENCE}.`,
    help: 'unless it is still being built, run REINDEX INDEX CONCURRENTLY on it; CREATE INDEX IF NOT EXISTS would leave it as it is',
  }));
