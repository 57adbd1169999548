import type { AlterRoleSetStmt, Node } from 'libpg-query';
import { findNodes, readConstant } from '../../sql/index.js';

const CAN_LOG_IN = /\(SELECT rolcanlogin FROM pg_roles WHERE rolname = '((?:[^']|'')*)'\)/g;

/** The values that ALTER ROLE ... SET gave one setting of one role. */
export interface DeclaredValues {
  /** From a statement without IN DATABASE. */
  serverWide?: string;
  inDatabase?: string;
}

/**
 * What a schema says about its roles that the sandbox's catalog cannot show. The sandbox creates
 * every role without LOGIN, and confines every ALTER ROLE ... SET to its own database.
 */
export class DeclaredRoles {
  readonly canLogIn = new Map<string, boolean>();
  /** By role, and then by setting. */
  readonly settings = new Map<string, Map<string, DeclaredValues>>();

  /** Takes each statement as the user wrote it. */
  record(node: Node): void {
    if ('CreateRoleStmt' in node) {
      const { role = '', stmt_type, options } = node.CreateRoleStmt;
      this.canLogIn.set(role, loginOption(options) ?? stmt_type === 'ROLESTMT_USER');
    } else if ('AlterRoleStmt' in node) {
      const { role, options } = node.AlterRoleStmt;
      const canLogIn = loginOption(options);
      if (role?.rolename && canLogIn !== undefined) this.canLogIn.set(role.rolename, canLogIn);
    } else if ('AlterRoleSetStmt' in node) {
      this.recordSetting(node.AlterRoleSetStmt);
    }
  }

  /**
   * A migration from `advisor generate` asks whether a role can log in, to choose where a setting goes.
   * This gives it the schema's answer, so that it takes the same branch here as in production.
   */
  withDeclaredLogins(sql: string): string {
    return sql.replace(CAN_LOG_IN, (test, name: string) =>
      this.canLogIn.get(name.replaceAll("''", "'")) ? 'true' : test,
    );
  }

  /** An undefined value stands for RESET. */
  recordValue(role: string, name: string, level: keyof DeclaredValues, value: string | undefined): void {
    const own = this.settings.get(role) ?? new Map<string, DeclaredValues>();
    this.settings.set(role, own.set(name, { ...own.get(name), [level]: value }));
  }

  private recordSetting({ role, database, setstmt = {} }: AlterRoleSetStmt): void {
    if (!role?.rolename) return;
    const known = this.settings.get(role.rolename)?.keys() ?? [];
    const constants = findNodes(setstmt.args, 'A_Const').map((each) => readConstant(each).value);
    const value = setstmt.kind === 'VAR_SET_VALUE' ? constants.join(', ') : undefined;
    const names = setstmt.kind === 'VAR_RESET_ALL' ? [...known] : [setstmt.name?.toLowerCase() ?? ''];
    for (const name of names) {
      this.recordValue(role.rolename, name, database === undefined ? 'serverWide' : 'inDatabase', value);
    }
  }
}

function loginOption(options: readonly Node[] | undefined): boolean | undefined {
  const arg = findNodes(options, 'DefElem').find(({ defname }) => defname === 'canlogin')?.arg;
  return arg && 'Boolean' in arg ? arg.Boolean.boolval === true : undefined;
}
