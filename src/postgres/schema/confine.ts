import type { Node } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  applyEdits,
  changesSharedObject,
  identifier,
  labelsSharedObject,
  tokenize,
  type Source,
} from '../../sql/index.js';
import type { Database } from '../sandbox/database.js';
import { confineBlock, confineProcedure } from './do-block.js';
import type { MissingExtensions } from './missing-extensions.js';
import { block, NOTHING, raise } from './plpgsql.js';
import { confineRoles } from './role-statements.js';
import type { SchemaRoles } from './roles.js';

/** What is remembered from one statement to the next. */
export interface ScriptContext {
  readonly roles: SchemaRoles;
  /** Only a schema may go without an extension. A candidate or a seed script that asks for one needs it. */
  readonly extensions?: MissingExtensions;
}

const REFUSAL = block(
  raise(
    'this statement reaches outside its own database',
    'advisor writes only to databases that it made, so leave this statement out',
  ),
);

/**
 * The SQL to run for one of the user's statements, so that it applies to the sandbox and can be repeated.
 * What this cannot read, such as dynamic SQL, is stopped on a shared server by the guard.
 */
export function confineStatement(
  source: Source,
  node: Node,
  database: Database,
  context: ScriptContext,
): string {
  const { roles, extensions } = context;
  roles.declared.record(node);
  const { name } = database;
  if ('CreatedbStmt' in node && node.CreatedbStmt.dbname === name) return NOTHING;
  if (changesSharedObject(node)) return REFUSAL;
  if (labelsSharedObject(node) || extensions?.leavesOut(node)) return NOTHING;
  if (resetsAuthorization(node)) return database.resetAuthorization;
  if ('DoStmt' in node) {
    const confineInner = (inner: Source, innerNode: Node) =>
      confineStatement(inner, innerNode, database, context);
    return roles.declared.withDeclaredLogins(confineBlock(source, node.DoStmt, confineInner, roles.isShared));
  }
  if (roles.isShared && 'CreateFunctionStmt' in node && node.CreateFunctionStmt.is_procedure) {
    return confineProcedure(source, node.CreateFunctionStmt);
  }
  if ('AlterRoleSetStmt' in node) return inDatabase(source, name);
  if (namesDatabase(node)) return withDatabase(source, name);
  return confineRoles(source, node, roles) ?? source.text;
}

function resetsAuthorization(node: Node): boolean {
  if (!('VariableSetStmt' in node)) return false;
  return node.VariableSetStmt.name === 'session_authorization' && !node.VariableSetStmt.args;
}

function namesDatabase(node: Node): boolean {
  if ('GrantStmt' in node) return node.GrantStmt.objtype === 'OBJECT_DATABASE';
  if ('AlterOwnerStmt' in node) return node.AlterOwnerStmt.objectType === 'OBJECT_DATABASE';
  return 'AlterDatabaseSetStmt' in node;
}

/** Replaces the names that follow DATABASE. */
function withDatabase(source: Source, name: string): string {
  const { tokens } = tokenize(source);
  const first = tokens.findIndex(({ keyword }) => keyword === 'DATABASE') + 1;
  let last = first;
  while (tokens[last + 1]?.text === ',') last += 2;
  const { start } = at(tokens, first);
  return applyEdits(source.text, [{ start, end: at(tokens, last).end, text: identifier(name) }]);
}

/** Makes an ALTER ROLE ... SET hold in this database alone. */
function inDatabase(source: Source, name: string): string {
  const { tokens } = tokenize(source);
  if (tokens[3]?.keyword === 'IN') return withDatabase(source, name);
  const { end } = at(tokens, 2);
  return applyEdits(source.text, [{ start: end, end, text: ` IN DATABASE ${identifier(name)}` }]);
}
