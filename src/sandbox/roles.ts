// Roles belong to the whole server. So a role is made only if it is missing, can never log in, and is
// marked as advisor's. No other role is ever changed, and none is dropped.
import type { Node, RoleSpec } from 'libpg-query';
import { AdvisorError } from '../errors.js';
import { findNodes } from '../sql/parse.js';
import { identifier, literal } from '../sql/quote.js';
import { positionAt, type Source } from '../sql/source.js';
import type { Database } from './database.js';
import { block, NOTHING, unlessDone, USE_A_PRIVATE_SERVER } from './plpgsql.js';

import { PostgresError } from './protocol.js';

const MARK = 'Made by advisor. It can be dropped when no run is under way.';

/** A condition on a row of pg_roles. */
export const IS_OURS = `shobj_description(pg_roles.oid, 'pg_authid') IS NOT DISTINCT FROM ${literal(MARK)}`;

/** The attributes that decide what a role may see. */
const DEFAULTS = { superuser: false, bypassrls: false, inherit: true };
type Attributes = typeof DEFAULTS;

interface Wanted {
  readonly attributes: Partial<Attributes>;
  /** The statement that last spoke of them. A stand-in has none. */
  readonly source?: Source;
}

const ROLES = `
  SELECT rolname AS name, rolsuper AS superuser, rolbypassrls AS bypassrls, rolinherit AS inherit,
    ${IS_OURS} AS "isOurs",
    EXISTS (SELECT FROM pg_auth_members WHERE member = pg_roles.oid) AS "isMember",
    EXISTS (SELECT FROM pg_shdepend s JOIN pg_database d ON d.oid = s.dbid
            WHERE s.refobjid = pg_roles.oid AND d.datname <> current_database()) AS "isInUse"
  FROM pg_roles WHERE rolname = ANY ($1) AND rolname <> session_user`;

type Found = Attributes & { name: string; isOurs: boolean; isMember: boolean; isInUse: boolean };

/** What a schema asks of its roles. Each method returns the SQL to run in the place of the user's. */
export class Roles {
  private readonly wanted = new Map<string, Wanted>();

  create(name: string, options: readonly Node[], source: Source): string {
    const attributes = { ...DEFAULTS, ...attributesIn(options) };
    this.wanted.set(name, { attributes, source });
    return createIfMissing(name, attributes);
  }

  /** The change waits for `settle`, so that a run never takes a role back through its history. */
  alter({ rolename }: RoleSpec, options: readonly Node[], source: Source): string {
    const changed = attributesIn(options);
    if (rolename !== undefined && Object.keys(changed).length > 0) {
      this.wanted.set(rolename, {
        attributes: { ...this.wanted.get(rolename)?.attributes, ...changed },
        source,
      });
    }
    return NOTHING;
  }

  /** For a role that the schema uses and does not describe. */
  standIn(name: string): string {
    if (!this.wanted.has(name)) this.wanted.set(name, { attributes: DEFAULTS });
    return createIfMissing(name, DEFAULTS);
  }

  /** Gives each role the attributes that the schema ended with, or refuses to measure as another role. */
  async settle(database: Database): Promise<void> {
    if (this.wanted.size === 0) return;
    for (const found of await database.query<Found>(ROLES, [[...this.wanted.keys()]])) {
      const { attributes, source } = this.wanted.get(found.name) ?? {};
      const wanted = { ...found, ...attributes };
      if (keywordsOf(wanted) === keywordsOf(found)) continue;

      if (!database.host.isShared || (found.isOurs && !found.isInUse)) {
        await alterRole(database, found, wanted);
      } else if ((source || found.isOurs) && seesOtherRows(found, wanted)) {
        const message = `the server's role ${found.name} is ${keywordsOf(found)}, and the schema's is ${keywordsOf(wanted)}`;
        const why = found.isOurs ? 'another database is using it' : 'advisor did not make it';
        throw new AdvisorError(`${message}. It stays so, because ${why}`, {
          position: source && positionAt(source, 0),
          help: USE_A_PRIVATE_SERVER,
        });
      }
    }
  }
}

function createIfMissing(name: string, attributes: Attributes): string {
  const role = identifier(name);
  const create = `CREATE ROLE ${role} ${keywordsOf(attributes)}; COMMENT ON ROLE ${role} IS ${literal(MARK)};
    IF current_setting('is_superuser') = 'off' THEN GRANT ${role} TO SESSION_USER; END IF;`;
  const exists = `EXISTS (SELECT FROM pg_roles WHERE rolname = ${literal(name)})`;
  return block(`IF NOT ${exists} THEN ${unlessDone(create)} END IF;`);
}

/** Only a superuser may so much as mention SUPERUSER here, so nothing is named that stays the same. */
async function alterRole(database: Database, found: Found, wanted: Attributes): Promise<void> {
  const present = keywordsOf(found).split(' ');
  const changes = keywordsOf(wanted)
    .split(' ')
    .filter((keyword) => !present.includes(keyword));
  await database
    .query(`ALTER ROLE ${identifier(found.name)} ${changes.join(' ')}`)
    .catch((error: unknown) => {
      if (!(error instanceof PostgresError)) throw error;
      throw new AdvisorError(`the role ${found.name} cannot be made ${changes.join(' ')}: ${error.message}`, {
        help: USE_A_PRIVATE_SERVER,
      });
    });
}

function seesOtherRows(found: Found, wanted: Attributes): boolean {
  const bypasses = ({ superuser, bypassrls }: Attributes) => superuser || bypassrls;
  return bypasses(found) !== bypasses(wanted) || (found.isMember && found.inherit !== wanted.inherit);
}

function attributesIn(options: readonly Node[]): Partial<Attributes> {
  return Object.fromEntries(
    findNodes(options, 'DefElem').flatMap(({ defname = '', arg }) =>
      defname in DEFAULTS && arg && 'Boolean' in arg ? [[defname, arg.Boolean.boolval === true]] : [],
    ),
  );
}

function keywordsOf({ superuser, bypassrls, inherit }: Attributes): string {
  return Object.entries({ SUPERUSER: superuser, BYPASSRLS: bypassrls, INHERIT: inherit })
    .map(([keyword, on]) => (on ? keyword : `NO${keyword}`))
    .join(' ');
}
