// Recognises statements that affect the whole server, and not only the database that they run in.
import type { Node } from 'libpg-query';
import { nodeKind } from './syntax/parse.js';

const SERVER_STATEMENT =
  /^(AlterSystem|Createdb|Dropdb|AlterDatabase|(Create|Drop)TableSpace|AlterTableSpaceOptions|(Create|Alter|Drop)Subscription)Stmt$/;
const ROLE_STATEMENT = /^((Create|Alter|Drop|Grant)Role|(Drop|Reassign)Owned)Stmt$/;
const SHARED_OBJECT = /^OBJECT_(DATABASE|ROLE|TABLESPACE|PARAMETER_ACL)$/;

/** Whether a statement changes something that all databases share. For a role, only a rename counts. */
export function changesSharedObject(node: Node): boolean {
  if ('RenameStmt' in node) return SHARED_OBJECT.test(node.RenameStmt.renameType ?? '');
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_TABLESPACE';
  if ('GrantStmt' in node) return /^OBJECT_(TABLESPACE|PARAMETER_ACL)$/.test(node.GrantStmt.objtype ?? '');
  return SERVER_STATEMENT.test(nodeKind(node));
}

/** Whether a statement's effect would remain after the database that it runs in is dropped. */
export function isServerWide(node: Node): boolean {
  return changesSharedObject(node) || ROLE_STATEMENT.test(nodeKind(node));
}

/** Whether a statement is a COMMENT or SECURITY LABEL on a shared object, such as a database or a role. */
export function labelsSharedObject(node: Node): boolean {
  if ('CommentStmt' in node) return SHARED_OBJECT.test(node.CommentStmt.objtype ?? '');
  return 'SecLabelStmt' in node && SHARED_OBJECT.test(node.SecLabelStmt.objtype ?? '');
}

/** The roles, except built-in ones, that a statement names as owner or grantee, in a policy or in SET ROLE. */
export function rolesNamedIn(node: Node): string[] {
  const names: string[] = [];
  const setsRole =
    'VariableSetStmt' in node && /^(role|session_authorization)$/.test(node.VariableSetStmt.name ?? '');
  JSON.stringify(node, (key, value: unknown) => {
    if (typeof value === 'string' && key === (setsRole ? 'sval' : 'rolename')) names.push(value);
    return value;
  });
  return names.filter((name) => name !== 'none' && !name.startsWith('pg_'));
}
