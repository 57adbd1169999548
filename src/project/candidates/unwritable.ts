// Finds the statement of a candidate for which `advisor generate` can write no safe migration.
import type { Node } from 'libpg-query';
import { findNodes, type Source } from '../../sql/index.js';
import { isHousekeeping, isPartitioning, type Candidate, type Ddl } from './candidate.js';

export interface UnwritableStatement {
  readonly source: Source;
  readonly cause: string;
  readonly help: string;
}

const MANUAL_HELP = 'make this part by hand, add it to the schema, and evaluate the rest again';

const ALWAYS_SUPPORTED = [
  'CreateExtensionStmt',
  'CreateStatsStmt',
  'CreateFunctionStmt',
  'AlterFunctionStmt',
  'ReindexStmt',
];

/** Finds DDL that cannot run alongside live traffic, or that a down migration could not undo. */
export function findUnwritable({ ddl }: Pick<Candidate, 'ddl'>): UnwritableStatement | undefined {
  // Partitioning is named first, because it explains the statements around it.
  const partitioning = ddl.find(({ node }) => isPartitioning(node));
  if (partitioning) {
    const cause = "partitioning moves the table's rows";
    return { source: partitioning.source, cause, help: MANUAL_HELP };
  }
  const created = findNodes(ddl, 'IndexStmt').map(({ idxname }) => idxname);
  return ddl.flatMap((each) => findObjection(each, created) ?? [])[0];
}

/** `created` has the names of the indexes that the candidate creates. */
function findObjection(
  { source, node, forEach }: Ddl,
  created: readonly (string | undefined)[],
): UnwritableStatement | undefined {
  const refuse = (cause: string, help = MANUAL_HELP) => ({ source, cause, help });
  if ('DoStmt' in node) {
    const help =
      'write its statements out, with -- advisor: for-each above one that is repeated for each tenant';
    return refuse(
      'what a DO block does depends on the rows, and it cannot build an index CONCURRENTLY',
      help,
    );
  }
  if ('DropStmt' in node && /FUNCTION|ROUTINE/.test(node.DropStmt.removeType ?? '')) {
    return refuse('a function that is dropped loses its grants', 'use CREATE OR REPLACE, or a new name');
  }
  if (forEach && !('IndexStmt' in node)) return refuse('only CREATE INDEX can be repeated for each tenant');
  if ('IndexStmt' in node && node.IndexStmt.unique) {
    return refuse('a unique index changes which rows may be written');
  }
  const labelsNewIndex =
    'CommentStmt' in node && created.includes(findNodes(node, 'String').at(-1)?.sval ?? '');
  return isSupported(node) || labelsNewIndex
    ? undefined
    : refuse('only indexes, statistics, functions, extensions and settings can be changed');
}

function isSupported(node: Node): boolean {
  if ('DropStmt' in node) {
    return node.DropStmt.removeType === 'OBJECT_INDEX' && node.DropStmt.behavior !== 'DROP_CASCADE';
  }
  if ('AlterTableStmt' in node) {
    // This matches AT_SetRelOptions and AT_ResetRelOptions.
    const setsOptions = findNodes(node, 'AlterTableCmd').every(({ subtype = '' }) =>
      subtype.endsWith('etRelOptions'),
    );
    return node.AlterTableStmt.objtype === 'OBJECT_INDEX' && setsOptions;
  }
  return isHousekeeping(node) || 'IndexStmt' in node || ALWAYS_SUPPORTED.some((kind) => kind in node);
}
