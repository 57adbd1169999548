import type { Node } from 'libpg-query';
import type { Candidate } from '../../project/candidate.js';
import { findNodes } from '../../sql/parse.js';
import { errorAt } from '../../sql/source.js';

const BY_HAND = 'make this part by hand, add it to the schema, and evaluate the rest again';
const ANY_FORM = [
  'CreateExtensionStmt',
  'CreateStatsStmt',
  'CreateFunctionStmt',
  'AlterFunctionStmt',
  'ReindexStmt',
];

/** Refuses what cannot be done beside live traffic, or cannot be undone. */
export function checkSupported({ ddl }: Candidate): void {
  for (const { source, node, forEach } of ddl) {
    const refuse = (cause: string, help = BY_HAND) =>
      errorAt(source, 0, `no safe migration can be written for this statement: ${cause}`, help);
    if ('DoStmt' in node) {
      const help =
        'write its statements out, with -- advisor: for-each above one that is repeated for each scope';
      throw refuse('what a DO block does depends on the rows, and none of it can be concurrent', help);
    }
    if (forEach && !('IndexStmt' in node)) throw refuse('only CREATE INDEX can be repeated for each scope');
    if ('IndexStmt' in node && node.IndexStmt.unique) {
      throw refuse('a unique index changes which rows may be written');
    }
    if (!isSupported(node)) {
      throw refuse('only indexes, statistics, functions, extensions and settings can be changed');
    }
  }
}

function isSupported(node: Node): boolean {
  if ('DropStmt' in node) {
    return node.DropStmt.removeType === 'OBJECT_INDEX' && node.DropStmt.behavior !== 'DROP_CASCADE';
  }
  if ('AlterTableStmt' in node) {
    const setsOptions = findNodes(node, 'AlterTableCmd').every(({ subtype = '' }) =>
      subtype.endsWith('etRelOptions'),
    );
    return node.AlterTableStmt.objtype === 'OBJECT_INDEX' && setsOptions;
  }
  if ('VacuumStmt' in node) return !findNodes(node, 'DefElem').some(({ defname }) => defname === 'full');
  if ('CommentStmt' in node) return node.CommentStmt.objtype === 'OBJECT_INDEX';
  return 'IndexStmt' in node || ANY_FORM.some((kind) => kind in node);
}
