// Roles belong to the whole server. So a role is made only if it is missing, can never log in, and is
// marked as advisor's. On a shared server it is never a superuser, and the last run to use it drops it.
import { identifier, literal, type Source } from '../../sql/index.js';
import { IS_ADVISOR_ROLE, ROLE_COMMENT } from '../cleanup/shared-server.js';
import { DeclaredRoles } from './declared-roles.js';
import { block, NOTHING, unlessDone } from './plpgsql.js';

/** The attributes that decide what a role may see. */
export const DEFAULT_ATTRIBUTES = { superuser: false, bypassrls: false, inherit: true };
export type Attributes = typeof DEFAULT_ATTRIBUTES;

/** With BYPASSRLS, these groups let a role see and write the rows that a superuser can. */
export const ALL_DATA = ['pg_read_all_data', 'pg_write_all_data'];

export interface WantedRole {
  readonly attributes: Partial<Attributes>;
  /** The statement that last spoke of them. A stand-in has none. */
  readonly source?: Source;
}

/** What a schema asks of its roles. The methods return the SQL to run in the place of the user's. */
export class SchemaRoles {
  /** On a shared server, changes wait for `settleRoles`, so that no run takes a role back through its history. */
  readonly wanted = new Map<string, WantedRole>();
  readonly memberships: { readonly group: string; readonly member: string }[] = [];
  readonly declared = new DeclaredRoles();

  constructor(readonly isShared: boolean) {}

  create(name: string, given: Partial<Attributes>, source: Source): string {
    const attributes = { ...DEFAULT_ATTRIBUTES, ...given };
    const create = createIfMissing(name, this.isShared ? withoutSuperuser(attributes) : attributes);
    return block(`${create} ${this.alter(name, attributes, source)};`);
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

export function withoutSuperuser(attributes: Partial<Attributes>): Partial<Attributes> {
  return attributes.superuser ? { superuser: false, bypassrls: true, inherit: true } : attributes;
}

/**
 * Makes this database and its copies depend on a role, so that Postgres lets nobody drop the role while
 * they exist. The grant itself gives nothing, since everyone may use a type.
 */
export function pinRole(name: string): string {
  return `ALTER DEFAULT PRIVILEGES GRANT USAGE ON TYPES TO ${identifier(name)}`;
}

/** Turns a role that the open transaction made, in a way that advisor could not rewrite, into one of advisor's. */
export function adoptRole(name: string): string {
  const role = identifier(name);
  // Only a role that has an attribute may mention it.
  const removals = ['createdb', 'createrole', 'replication'].map(
    (attribute) => `IF made.rol${attribute} THEN ALTER ROLE ${role} NO${attribute}; END IF;`,
  );
  return `DO ${literal(`DECLARE made record; BEGIN
    SELECT *, ${IS_ADVISOR_ROLE} AS is_ours INTO made FROM pg_catalog.pg_roles WHERE rolname = ${literal(name)};
    IF NOT made.is_ours THEN
      ALTER ROLE ${role} NOLOGIN PASSWORD NULL; COMMENT ON ROLE ${role} IS ${literal(ROLE_COMMENT)};
    END IF;
    IF made.rolsuper THEN
      ALTER ROLE ${role} ${keywordsOf(withoutSuperuser({ superuser: true }))}; GRANT ${ALL_DATA.join()} TO ${role};
    END IF;
    ${removals.join('\n')}
    ${pinRole(name)};
  END`)}`;
}

function createIfMissing(name: string, attributes: Partial<Attributes>): string {
  const role = identifier(name);
  // Without being a member, only a superuser could act as the role or give it a table.
  const create = `CREATE ROLE ${role} ${keywordsOf(attributes)}; COMMENT ON ROLE ${role} IS ${literal(ROLE_COMMENT)};
    IF current_setting('is_superuser') = 'off' THEN GRANT ${role} TO SESSION_USER; END IF;`;
  return `IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = ${literal(name)}) THEN ${unlessDone(create)} END IF;`;
}
