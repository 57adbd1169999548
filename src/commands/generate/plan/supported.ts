import type { Node } from 'libpg-query';
import type { AdvisorError } from '../../../core/index.js';
import { isHousekeeping, type Candidate } from '../../../project/index.js';
import { errorAt, findNodes, type Source } from '../../../sql/index.js';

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
  const created = findNodes(ddl, 'IndexStmt').map(({ idxname }) => idxname);
  for (const { source, node, forEach } of ddl) {
    if ('DoStmt' in node) {
      const help =
        'write its statements out, with -- advisor: for-each above one that is repeated for each scope';
      throw unsafeStatementError(
        source,
        'what a DO block does depends on the rows, and none of it can be concurrent',
        help,
      );
    }
    if ('DropStmt' in node && /FUNCTION|ROUTINE/.test(node.DropStmt.removeType ?? '')) {
      throw unsafeStatementError(
        source,
        'a function that is dropped loses its grants',
        'use CREATE OR REPLACE, or a new name',
      );
    }
    if (forEach && !('IndexStmt' in node)) {
      throw unsafeStatementError(source, 'only CREATE INDEX can be repeated for each scope');
    }
    if ('IndexStmt' in node && node.IndexStmt.unique) {
      throw unsafeStatementError(source, 'a unique index changes which rows may be written');
    }
    const labelsNewIndex =
      'CommentStmt' in node && created.includes(findNodes(node, 'String').at(-1)?.sval ?? '');
    if (!isSupported(node) && !labelsNewIndex) {
      throw unsafeStatementError(
        source,
        'only indexes, statistics, functions, extensions and settings can be changed',
      );
    }
  }
}

export function unsafeStatementError(statement: Source, cause: string, help = BY_HAND): AdvisorError {
  return errorAt(statement, 0, `no safe migration can be written for this statement: ${cause}`, help);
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
  return isHousekeeping(node) || 'IndexStmt' in node || ANY_FORM.some((kind) => kind in node);
}
