import type { SchemaStep } from '../../postgres/index.js';
import { isVectorIndex } from '../../sql/index.js';
import type { FindingDraft, SchemaRule } from './rule.js';
import { indexBuildPatterns, locateInSchemaFile } from './schema-position.js';

const ALL_WAIT = 'Every write to it will wait until the build ends.';

export const blockingIndexBuild: SchemaRule = ({ schema: { history }, newFiles }) => {
  const isNew = (step: SchemaStep | undefined) =>
    step?.kind === 'migration' && newFiles.has(step.source?.file ?? '');
  const inUse = history.indexes.filter(({ table }) => !isNew(history.madeIn.get(table)));
  const common = (name: string) =>
    ({
      rule: 'blocking-index-build',
      severity: 'error',
      query: null,
      cause: `the build of ${name} blocks writes`,
    }) as const;

  const built = inUse
    .filter(({ oid, blocking }) => blocking && isNew(history.madeIn.get(oid)))
    .map(({ oid, name, tableName }): FindingDraft => ({
      ...common(name),
      message: `This new migration builds ${name} without CONCURRENTLY, and ${tableName} is already in use. ${ALL_WAIT}`,
      help: 'use CREATE INDEX CONCURRENTLY, in a migration that runs outside a transaction',
      ...locateInSchemaFile(history.madeIn.get(oid), indexBuildPatterns(name, tableName)),
    }));
  const rebuilt = history.rebuilds.flatMap(({ index, step, withItsTable }): FindingDraft | [] => {
    const { name, tableName } = index;
    if (!isNew(step) || !inUse.includes(index)) return [];
    if (!withItsTable) {
      return {
        ...common(name),
        message: `This new migration rebuilds ${name} without CONCURRENTLY, and ${tableName} is already in use. ${ALL_WAIT}`,
        help: 'use REINDEX CONCURRENTLY, in a migration that runs outside a transaction',
        ...locateInSchemaFile(step, ['reindex', name]),
      };
    }
    // A rewrite has no concurrent form to advise. What is worth saying is that a graph makes it far longer.
    if (!isVectorIndex(index)) return [];
    return {
      ...common(name),
      severity: 'warning',
      message: `This new migration rewrites ${tableName}, and with it rebuilds ${name}. Reads and writes will wait until that ends.`,
      help: 'add a column with no volatile default, fill it in batches, and then switch to it',
      ...locateInSchemaFile(step, [/\btype\b/, /\b(default|generated|cluster|vacuum)\b/, tableName]),
    };
  });
  return [...built, ...rebuilt];
};
