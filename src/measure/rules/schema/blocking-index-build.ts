import { escapeRegExp } from '../../../core/index.js';
import type { SchemaStep } from '../../../postgres/index.js';
import { isVectorIndex } from '../../../sql/index.js';
import { locateInSchemaFile, type FindingDraft, type SchemaRule } from '../rule.js';

const WRITES_WAIT = 'Every write to it will wait until the build ends.';

/** Reports a new migration that builds or rebuilds an index on an existing table in a way that blocks writes. */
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
      message: `This new migration builds ${name} without CONCURRENTLY, and ${tableName} is already in use. ${WRITES_WAIT}`,
      help: 'use CREATE INDEX CONCURRENTLY, in a migration that runs outside a transaction',
      position: locateInSchemaFile(history.madeIn.get(oid), indexBuildPatterns(name, tableName)),
    }));
  const rebuilt = history.rebuilds.flatMap(({ index, step, withItsTable }): FindingDraft | [] => {
    const { name, tableName } = index;
    if (!isNew(step) || !inUse.includes(index)) return [];
    if (!withItsTable) {
      return {
        ...common(name),
        message: `This new migration rebuilds ${name} without CONCURRENTLY, and ${tableName} is already in use. ${WRITES_WAIT}`,
        help: 'use REINDEX CONCURRENTLY, in a migration that runs outside a transaction',
        position: locateInSchemaFile(step, ['reindex', name]),
      };
    }
    // A table rewrite cannot be done concurrently. It is reported only for a vector index, which makes it take far longer.
    if (!isVectorIndex(index)) return [];
    return {
      ...common(name),
      severity: 'warning',
      message: `This new migration rewrites ${tableName}, and with it rebuilds ${name}. Reads and writes will wait until that ends.`,
      help: 'add a column with no volatile default, fill it in batches, and then switch to it',
      position: locateInSchemaFile(step, [/\btype\b/, /\b(default|generated|cluster|vacuum)\b/, tableName]),
    };
  });
  return [...built, ...rebuilt];
};

/**
 * Returns patterns, most specific first, that find the statement which builds an index, and not one that drops it
 * or builds another.
 */
function indexBuildPatterns(index: string, table: string): (string | RegExp)[] {
  const word = (text: string) => String.raw`"?${escapeRegExp(text)}(?![\w$])`;
  const [name, on] = [word(index), word(table)];
  const create = String.raw`create\s+(unique\s+)?index\s+(if\s+not\s+exists\s+)?`;
  const patterns = [
    `${create}${name}`,
    String.raw`${create}on\s+(only\s+)?(\S+\.)?${on}`,
    `(create|add)_?index\\W+${on}`,
  ];
  return [...patterns.map((pattern) => new RegExp(pattern, 'i')), index, 'index', table];
}
