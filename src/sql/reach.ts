// How far a statement reaches past the database that it runs in.
import type { Node } from 'libpg-query';

const OUTSIDE =
  /^(AlterSystem|Createdb|Dropdb|AlterDatabase|(Create|Drop)TableSpace|AlterTableSpaceOptions|(Create|Alter|Drop)Subscription)Stmt$/;
const ON_ROLES = /^((Create|Alter|Drop|Grant)Role|(Drop|Reassign)Owned)Stmt$/;
const SHARED_OBJECT = /^OBJECT_(DATABASE|ROLE|TABLESPACE|PARAMETER_ACL)$/;

/** Whether a statement changes something that all of a server's databases share, other than a role. */
export function changesSharedObject(node: Node): boolean {
  if ('RenameStmt' in node) return SHARED_OBJECT.test(node.RenameStmt.renameType ?? '');
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_TABLESPACE';
  if ('GrantStmt' in node) return /^OBJECT_(TABLESPACE|PARAMETER_ACL)$/.test(node.GrantStmt.objtype ?? '');
  return Object.keys(node).some((kind) => OUTSIDE.test(kind));
}

/** Whether a statement's effect would outlive the database that it runs in. */
export function isServerWide(node: Node): boolean {
  return changesSharedObject(node) || Object.keys(node).some((kind) => ON_ROLES.test(kind));
}

/** Whether a statement only labels a database, a role or the like. */
export function labelsSharedObject(node: Node): boolean {
  if ('CommentStmt' in node) return SHARED_OBJECT.test(node.CommentStmt.objtype ?? '');
  return 'SecLabelStmt' in node && SHARED_OBJECT.test(node.SecLabelStmt.objtype ?? '');
}

/** The roles that a statement names: as owner, as grantee, in a policy or to act as. */
export function rolesNamedIn(node: Node): string[] {
  const names: string[] = [];
  const acts =
    'VariableSetStmt' in node && /^(role|session_authorization)$/.test(node.VariableSetStmt.name ?? '');
  JSON.stringify(node, (key, value: unknown) => {
    if (typeof value === 'string' && key === (acts ? 'sval' : 'rolename')) names.push(value);
    return value;
  });
  return names.filter((name) => name !== 'none' && !name.startsWith('pg_'));
}
