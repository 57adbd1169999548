// Roles belong to the whole server. So a role is made only if it is missing, can never log in, and is
// marked as advisor's. On a shared server no other role is changed, and none is dropped.
import { identifier, literal } from '../sql/quote.js';
import type { Source } from '../sql/source.js';
import { DeclaredRoles } from './declared-roles.js';
import { block, NOTHING, unlessDone } from './plpgsql.js';

const MARK = 'Made by advisor. It can be dropped when no run is under way.';

/** A condition on a row of pg_roles. */
export const IS_OURS = `shobj_description(pg_roles.oid, 'pg_authid') IS NOT DISTINCT FROM ${literal(MARK)}`;

/** The attributes that decide what a role may see. */
export const DEFAULT_ATTRIBUTES = { superuser: false, bypassrls: false, inherit: true };
export type Attributes = typeof DEFAULT_ATTRIBUTES;

export interface WantedRole {
  readonly attributes: Partial<Attributes>;
  /** The statement that last spoke of them. A stand-in has none. */
  readonly source?: Source;
}

/** What a schema asks of its roles. The methods return the SQL to run in the place of the user's. */
export class Roles {
  /** On a shared server, changes wait for `settleRoles`, so that no run takes a role back through its history. */
  readonly wanted = new Map<string, WantedRole>();
  readonly memberships: { readonly group: string; readonly member: string }[] = [];
  readonly declared = new DeclaredRoles();

  constructor(readonly isShared: boolean) {}

  create(name: string, given: Partial<Attributes>, source: Source): string {
    const attributes = { ...DEFAULT_ATTRIBUTES, ...given };
    return block(`${createIfMissing(name, attributes)} ${this.alter(name, attributes, source)};`);
  }

  alter(name: string, changed: Partial<Attributes>, source: Source): string {
    if (Object.keys(changed).length === 0) return NOTHING;
    if (this.isShared) {
      this.wanted.set(name, { attributes: { ...this.wanted.get(name)?.attributes, ...changed }, source });
      return NOTHING;
    }
    const alter = `ALTER ROLE ${identifier(name)} ${keywordsOf(changed)};`;
    return block(`IF session_user <> ${literal(name)} THEN ${alter} END IF;`);
  }

  /** For a role that the schema uses and does not describe. */
  standIn(name: string): string {
    if (this.isShared && !this.wanted.has(name)) this.wanted.set(name, { attributes: DEFAULT_ATTRIBUTES });
    return block(createIfMissing(name, DEFAULT_ATTRIBUTES));
  }
}

export function keywordsOf(attributes: Partial<Attributes>): string {
  return Object.entries(attributes)
    .map(([name, on]) => `${on ? '' : 'NO'}${name.toUpperCase()}`)
    .join(' ');
}

function createIfMissing(name: string, attributes: Attributes): string {
  const role = identifier(name);
  // Without being a member, only a superuser could act as the role or give it a table.
  const create = `CREATE ROLE ${role} ${keywordsOf(attributes)}; COMMENT ON ROLE ${role} IS ${literal(MARK)};
    IF current_setting('is_superuser') = 'off' THEN GRANT ${role} TO SESSION_USER; END IF;`;
  return `IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ${literal(name)}) THEN ${unlessDone(create)} END IF;`;
}
