import type { Node } from 'libpg-query';
import type { TransactionMode } from '../../project/index.js';
import type { PsqlStatement } from '../../sql/index.js';

/** Whether a runner with this rule would open a transaction for these statements. */
export function needsTransaction(rule: TransactionMode, statements: readonly PsqlStatement[]): boolean {
  if (rule === 'implicit') return statements.length > 1;
  return rule === 'always' || (rule === 'if-possible' && !statements.some(forbidsTransaction));
}

function forbidsTransaction({ node, yields }: PsqlStatement): boolean {
  // What \gexec will run is not known yet.
  if (yields) return true;
  if (isConcurrent(node)) return true;
  if ('DoStmt' in node) return /\b(COMMIT|ROLLBACK)\s*;/i.test(JSON.stringify(node));
  // A new value of an enum cannot be used in the transaction that added it.
  return ['ReindexStmt', 'VacuumStmt', 'CallStmt', 'AlterEnumStmt', 'TransactionStmt'].some(
    (kind) => kind in node,
  );
}

export function isConcurrent(node: Node): boolean {
  if ('IndexStmt' in node) return node.IndexStmt.concurrent === true;
  if ('DropStmt' in node) return node.DropStmt.concurrent === true;
  return 'AlterTableStmt' in node && JSON.stringify(node).includes('"concurrent":true');
}
