// Reads a database's objects from its system catalogs. It needs no privilege on any table, and writes nothing.
import { AdvisorError, list, unique } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import type { Session } from '../session.js';
import { ACCESS_QUERIES, AccessWriter, type AccessRows, type RoleOptions } from './access.js';
import { DEFINITION_QUERIES } from './definitions.js';
import { addTo, listStrings, NameIndex } from './mentions.js';
import { compareObjects, objectKey, type SchemaObject } from './object.js';
import { relationQueries } from './relations.js';
import { FIRST_UNPINNED_OID, type Address, type ObjectRow } from './rows.js';
import { withholdRiskyTriggers } from './triggers.js';

/** Runs one SELECT that has no parameters, and returns its one value as text. */
export type RunSelect = (sql: string) => Promise<string | undefined>;

type Dependency = readonly [from: Address, to: Address, type: string];

interface CatalogRows extends AccessRows {
  readonly objects: readonly (readonly ObjectRow[])[];
  readonly dependencies: readonly Dependency[];
}

/**
 * The first of these decide how Postgres prints names and constants. The others keep the reading fast in a session
 * that an application has tuned for its searches.
 */
const SESSION_SETTINGS = {
  DateStyle: 'ISO',
  IntervalStyle: 'postgres',
  TimeZone: 'UTC',
  bytea_output: 'hex',
  extra_float_digits: '3',
  quote_all_identifiers: 'off',
  standard_conforming_strings: 'on',
  jit: 'off',
  max_parallel_workers_per_gather: '0',
  enable_hashjoin: 'on',
  enable_indexscan: 'on',
  enable_nestloop: 'on',
  enable_seqscan: 'on',
};

/** The schema public is the one object with a built-in OID that belongs to the user. */
const DEPENDENCIES = `
  SELECT coalesce(json_agg(json_build_array(classid::regclass || ':' || objid, refclassid::regclass || ':' || refobjid, deptype)), '[]')
  FROM pg_depend WHERE objid >= ${FIRST_UNPINNED_OID} AND deptype IN ('n', 'a', 'i', 'e')
    AND (refobjid >= ${FIRST_UNPINNED_OID} OR refclassid = 'pg_namespace'::regclass)`;

/**
 * Reads every object that a search could need, in order of kind and name.
 *
 * `run` is called twice, and must use one transaction whose search path is empty. The first call changes settings for
 * that transaction, so the caller rolls it back. The second waits for any table that is locked exclusively and has a
 * definition to print, for as long as `lock_timeout` allows.
 *
 * @throws AdvisorError if the role may not read the system catalogs.
 */
export async function readSchemaObjects(run: RunSelect, options: RoleOptions = {}): Promise<SchemaObject[]> {
  const query = catalogQuery(options);
  const { forbidden } = await readJson<{ forbidden: string[] }>(run, preparationQuery(query));
  if (forbidden.length > 0) {
    throw new AdvisorError(`this role may not read ${list(forbidden)}, so the schema cannot be read`, {
      help: 'connect as a role that may read the system catalogs, or give a pg_dump file as schema.file',
    });
  }
  return toObjects(await readJson<CatalogRows>(run, query), options);
}

/** Reads the objects through a session of advisor's own. */
export function readSessionObjects(session: Session, options?: RoleOptions): Promise<SchemaObject[]> {
  const run = async (text: string) => (await session.queryText({ text })).rows[0]?.[0] ?? undefined;
  return session.inRolledBackTransaction(() => readSchemaObjects(run, options), "SET LOCAL search_path = ''");
}

async function readJson<T>(run: RunSelect, sql: string): Promise<T> {
  const text = await run(sql);
  if (text === undefined) throw new Error('a query of the system catalogs returned no value');
  return JSON.parse(text) as T;
}

/** One statement reads everything, so that it sees one snapshot at any isolation level. */
function catalogQuery({ ownRole }: RoleOptions): string {
  const rows = (query: string) => `(SELECT coalesce(json_agg(found), '[]') FROM (${query}) AS found)`;
  const objects = [...DEFINITION_QUERIES, ...relationQueries(ownRole)].map(rows);
  const access = Object.entries(ACCESS_QUERIES).map(([name, query]) => `'${name}', ${rows(query)}`);
  return `SELECT json_strip_nulls(json_build_object('objects', json_build_array(${objects.join()}),
    ${access.join()}, 'dependencies', (${DEPENDENCIES})))::text`;
}

/** Makes the settings, and lists the catalogs of `query` that the role may not read, since a failure would abort the transaction. */
function preparationQuery(query: string): string {
  const settings = Object.entries(SESSION_SETTINGS).map(
    ([name, value]) => `set_config('${name}', '${value}', true)`,
  );
  const catalogs = unique(query.match(/(?<=(?:FROM|JOIN) )pg_\w+\b(?!\()/g) ?? []).map(literal);
  return `SELECT json_build_object('settings', ARRAY[${settings.join()}], 'forbidden', ARRAY(
    SELECT name FROM unnest(ARRAY[${catalogs.join()}]) AS name WHERE NOT has_table_privilege('pg_catalog.' || name, 'SELECT')))::text`;
}

function toObjects(catalog: CatalogRows, options: RoleOptions): SchemaObject[] {
  const access = new AccessWriter(catalog, options);
  const roles = access.roles();
  const roleNames = new NameIndex(roles.values());
  const rows = new Map(catalog.objects.flat().map((row) => [objectKey(row.kind, row.name), row]));
  const links = new Links(rows, roles, catalog.dependencies);

  const objects = new Map<string, SchemaObject>();
  const owners = [];
  for (const [key, row] of rows) {
    const { kind, name, words, schema, body, isVectorIndex, hasVectorColumn, keyword, owner } = row;
    const unwritable = row.unwritable ?? (row.sql === undefined ? `dropped ${kind}` : undefined);
    const sql = unwritable === undefined ? (row.sql ?? '') : '';
    const [partOf] = links.findKeys(row.partOf === undefined ? [] : [row.partOf]);
    // Postgres records no dependency on a role that is named in a string, as in pg_has_role('admin', 'USAGE').
    const strings = ['policy', 'view', 'function'].includes(kind) ? listStrings(sql) : [];
    const named = strings.flatMap((text) => roleNames.findRole(text)).map((role) => role.key);
    const needs = unique([partOf ?? [], links.findKeys(row.uses ?? []), links.needsOf(key), named].flat());
    const object = withoutUnset({
      ...{ key, kind, name, sql, words, schema, body, isVectorIndex, hasVectorColumn, unwritable, partOf },
      needs: needs.filter((each) => each !== key).sort(),
      alsoPartOf: row.alsoPartOf && links.findKeys(row.alsoPartOf),
      impliedBy: row.impliedBy && links.findKeys(row.impliedBy),
    });
    objects.set(key, object);
    if (keyword && owner && !unwritable) owners.push(...access.owner(object, keyword, owner));
  }

  return [
    ...withholdRiskyTriggers([...objects.values()], rows),
    ...roles.values(),
    ...access.memberships(),
    ...owners,
    ...access.grants((address) => objects.get(links.findKey(address) ?? '')),
    ...access.defaultPrivileges(),
    ...access.settings(),
  ].sort(compareObjects);
}

function withoutUnset(object: SchemaObject): SchemaObject {
  const entries = Object.entries(object).filter(([, value]) => value !== undefined && value !== false);
  return Object.fromEntries(entries) as unknown as SchemaObject;
}

/** Translates pg_depend, which links catalog rows, into links between objects. */
class Links {
  private readonly keys = new Map<Address, string>();
  /** For each row that is made along with another, such as a table's row type or an extension's function, that other. */
  private readonly creators = new Map<Address, Address>();
  private readonly needs = new Map<string, string[]>();

  constructor(
    rows: ReadonlyMap<string, ObjectRow>,
    roles: ReadonlyMap<Address, SchemaObject>,
    dependencies: readonly Dependency[],
  ) {
    for (const [key, { addresses = [] }] of rows) {
      for (const address of addresses) this.keys.set(address, key);
    }
    for (const [address, { key }] of roles) this.keys.set(address, key);
    for (const [from, to, type] of dependencies) {
      if (from !== to && (type === 'e' || (type === 'i' && !this.creators.has(from)))) {
        this.creators.set(from, to);
      }
    }
    for (const [from, to] of dependencies) {
      const [key, needed] = [this.findKey(from), this.findKey(to)];
      if (key === undefined || needed === undefined || key === needed) continue;
      const [kind, neededKind] = [rows.get(key)?.kind, rows.get(needed)?.kind];
      // An extension creates its own members. A sequence comes before its column's table, whose default uses it.
      if (
        (kind === 'extension' && !this.keys.has(from)) ||
        (kind === 'sequence' && neededKind !== 'schema')
      ) {
        continue;
      }
      addTo(this.needs, key, needed);
    }
  }

  /** Returns the key of the object that creates a catalog row. A built-in row has none. */
  findKey(address: Address): string | undefined {
    const creator = this.creators.get(address);
    return this.keys.get(address) ?? (creator === undefined ? undefined : this.findKey(creator));
  }

  findKeys(addresses: readonly Address[]): string[] {
    return unique(addresses.flatMap((address) => this.findKey(address) ?? []));
  }

  needsOf(key: string): readonly string[] {
    return this.needs.get(key) ?? [];
  }
}
