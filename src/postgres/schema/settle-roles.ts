import { AdvisorError } from '../../core/index.js';
import { identifier, positionAt } from '../../sql/index.js';
import { ALLOW_ROLE_CLEANUP, BLOCK_ROLE_CLEANUP, IS_ADVISOR_ROLE } from '../cleanup/shared-server.js';
import { PostgresError } from '../protocol.js';
import type { Database } from '../sandbox/database.js';
import { block, unlessDone, USE_A_PRIVATE_SERVER } from './plpgsql.js';
import { ALL_DATA, keywordsOf, pinRole, SchemaRoles, withoutSuperuser, type Attributes } from './roles.js';

interface FoundRole {
  readonly name: string;
  readonly attributes: Attributes;
  readonly isOurs: boolean;
  readonly isInUse: boolean;
  /** Those of its groups that give it rights in this database. */
  readonly groups: readonly string[];
}

const FOUND_ROLES = `
  WITH used AS (SELECT refobjid AS role, datname = current_database() AS here, classid = 'pg_default_acl'::regclass AS is_default
                FROM pg_shdepend JOIN pg_database d ON d.oid = dbid)
  SELECT rolname AS name, ${IS_ADVISOR_ROLE} AS "isOurs",
    json_build_object('superuser', rolsuper, 'bypassrls', rolbypassrls, 'inherit', rolinherit) AS attributes,
    oid IN (SELECT role FROM used WHERE NOT here) AS "isInUse",
    ARRAY(SELECT pg_get_userbyid(roleid)::text FROM pg_auth_members
          WHERE member = pg_roles.oid AND roleid IN (SELECT role FROM used WHERE here AND NOT is_default)) AS groups
  FROM pg_roles WHERE rolname = ANY ($1) AND rolname <> session_user`;

/** Call it before the user's scripts, and `finishRoleChanges` after them. In between, no other run drops a role. */
export async function beginRoleChanges(database: Database): Promise<SchemaRoles> {
  const { isShared } = database.host;
  if (isShared) await database.query(BLOCK_ROLE_CLEANUP);
  return new SchemaRoles(isShared);
}

/** Makes each role on a shared server what the schema ended with, or refuses to measure as another role. */
export async function finishRoleChanges(database: Database, roles: SchemaRoles): Promise<void> {
  if (!roles.isShared) return;
  await applyWanted(database, roles);
  await database.query(ALLOW_ROLE_CLEANUP);
}

async function applyWanted(database: Database, { wanted, memberships }: SchemaRoles): Promise<void> {
  if (wanted.size === 0) return;
  // A script may have ended as one of these roles.
  await database.resetSession();
  for (const found of await database.query<FoundRole>(FOUND_ROLES, [[...wanted.keys()]])) {
    const { name, isOurs } = found;
    const { attributes = {}, source } = wanted.get(name) ?? {};
    const refuse = (message: string, help = USE_A_PRIVATE_SERVER) =>
      new AdvisorError(`the server's role ${name} ${message}`, {
        position: source && positionAt(source, 0),
        help,
      });

    const stale = found.groups.find(
      (each) => !memberships.some(({ group, member }) => group === each && member === name),
    );
    if (isOurs && stale) {
      const help = `REVOKE ${identifier(stale)} FROM ${identifier(name)} there, or ${USE_A_PRIVATE_SERVER}`;
      throw refuse(`is a member of ${stale}, which no plain statement of this schema makes it`, help);
    }

    const alter = (sql: string, aim: string) =>
      // Without the flush, the guard would count this change against the next transaction.
      database
        .send({ text: `${sql}; SELECT pg_stat_force_next_flush()`, isUnchecked: true })
        .catch((error: unknown) => {
          throw error instanceof PostgresError ? refuse(`cannot be made ${aim}: ${error.message}`) : error;
        });
    if (isOurs) await database.query(pinRole(name));
    if (isOurs && attributes.superuser) {
      await alter(
        block(unlessDone(`GRANT ${ALL_DATA.join()} TO ${identifier(name)};`)),
        'to read every table',
      );
    }

    const changes = changesFrom(found.attributes, isOurs ? withoutSuperuser(attributes) : attributes);
    if (changes && isOurs && !found.isInUse) {
      await alter(`ALTER ROLE ${identifier(name)} ${changes}`, changes);
    } else if ((source ?? isOurs) && seesOtherRows(found, attributes)) {
      const why = isOurs ? 'another database is using it' : 'advisor did not make it';
      throw refuse(`would have to become ${changes}, but ${why}`);
    }
  }
}

/** Only a superuser may so much as mention SUPERUSER, so nothing is named that stays the same. */
function changesFrom(present: Attributes, wanted: Partial<Attributes>): string {
  const changed = Object.entries(wanted).filter(([name, on]) => present[name as keyof Attributes] !== on);
  return keywordsOf(Object.fromEntries(changed));
}

function seesOtherRows({ attributes: present, groups }: FoundRole, changes: Partial<Attributes>): boolean {
  const wanted = { ...present, ...changes };
  const bypasses = ({ superuser, bypassrls }: Attributes) => superuser || bypassrls;
  return bypasses(present) !== bypasses(wanted) || (groups.length > 0 && present.inherit !== wanted.inherit);
}
