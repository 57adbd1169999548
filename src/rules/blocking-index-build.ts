import type { SchemaRule } from './rule.js';
import { buildOf, positionIn } from './schema-position.js';

export const blockingIndexBuild: SchemaRule = ({ schema: { history }, newFiles }) => {
  const isNew = (oid: number) => {
    const step = history.madeIn.get(oid);
    return step?.kind === 'migration' && newFiles.has(step.source?.file ?? '');
  };
  return history.indexes
    .filter(({ oid, table, blocking }) => blocking && isNew(oid) && !isNew(table))
    .map(({ oid, name, tableName }) => ({
      rule: 'blocking-index-build',
      severity: 'error',
      query: null,
      cause: `the build of ${name} blocks writes`,
      message: `This new migration builds ${name} without CONCURRENTLY, and ${tableName} is already in use. Every write to it will wait until the build ends.`,
      help: 'use CREATE INDEX CONCURRENTLY, in a migration that runs outside a transaction',
      ...positionIn(history.madeIn.get(oid), buildOf(name, tableName)),
    }));
};
