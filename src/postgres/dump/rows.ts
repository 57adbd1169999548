// The shape of the rows that describe objects, and the pieces of SQL that their queries share.
import { USER_SCHEMA } from '../catalog/tables.js';
import type { SchemaObject } from './object.js';

/** An object's catalog and OID, such as `pg_class:16402`. */
export type Address = string;

type CopiedField =
  'kind' | 'name' | 'words' | 'schema' | 'body' | 'isVectorIndex' | 'hasVectorColumn' | 'unwritable';

/** An object as a query describes it. Its links are addresses, and its null fields are left out. */
export interface ObjectRow extends Pick<SchemaObject, CopiedField> {
  /** The catalog rows that `sql` creates. Their dependencies in pg_depend are the object's. */
  readonly addresses?: readonly Address[];
  /** This is missing if the object was dropped while it was being read. */
  readonly sql?: string;
  /** Dependencies that pg_depend does not list under `addresses`. */
  readonly uses?: readonly Address[];
  readonly partOf?: Address;
  readonly alsoPartOf?: readonly Address[];
  readonly impliedBy?: readonly Address[];
  /** The quoted name of the role that owns the object. */
  readonly owner?: string;
  /** How ALTER names this kind of object, such as `MATERIALIZED VIEW`. */
  readonly keyword?: string;
  /** Whether a trigger has an argument that names neither a column nor a text search configuration. */
  readonly hasOpaqueArgument?: boolean;
  /** A function's language. */
  readonly language?: string;
}

/** Objects below this OID are built in. The embedded engine gives users' objects OIDs below the usual 16384. */
export const FIRST_UNPINNED_OID = 12_000;

export function address(catalog: string, oid: string): string {
  return `('${catalog}:' || ${oid})`;
}

export function schemaName(namespace: string): string {
  return `(SELECT nspname FROM pg_namespace WHERE oid = ${namespace})`;
}

export function qualifiedName(namespace: string, name: string): string {
  return `format('%s.%I', ${namespace}::regnamespace, ${name})`;
}

/** A condition that holds for an object which is not a member of an extension, nor made along with another object. */
export function standsAlone(catalog: string, oid: string): string {
  return `NOT EXISTS (SELECT FROM pg_depend
    WHERE classid = '${catalog}'::regclass AND objid = ${oid} AND objsubid = 0 AND deptype IN ('e', 'i'))`;
}

/** A condition that holds for a user's own object. Temporary schemas start with `pg_`, so theirs are left out. */
export function isUsers(catalog: string, oid: string, namespace: string): string {
  return `${namespace} IN (SELECT oid FROM pg_namespace n WHERE ${USER_SCHEMA}) AND ${standsAlone(catalog, oid)}`;
}

export const IS_USERS_RELATION = isUsers('pg_class', 'c.oid', 'c.relnamespace');

/** The columns of an object that has a name in a schema. `prefix` is that of the catalog's columns, such as `typ`. */
export function namedColumns(catalog: string, alias: string, prefix: string): string {
  const column = `${alias}.${prefix}`;
  return `${qualifiedName(`${column}namespace`, `${column}name`)} AS name, ARRAY[${column}name] AS words,
    ${schemaName(`${column}namespace`)} AS schema, ${column}owner::regrole::text AS owner,
    ARRAY[${address(catalog, `${alias}.oid`)}] AS addresses`;
}

/** Writes an array of `name=value` options as a list for WITH or SET. It is null if the array is empty. */
export function optionList(options: string): string {
  return `(SELECT string_agg(format('%s = %L', split_part(option, '=', 1), substr(option, strpos(option, '=') + 1)), ', ')
    FROM unnest(${options}) AS option)`;
}

/** Writes a COLLATE clause. It is null if the collation is the one that the type has anyway. */
export function collateClause(collation: string, type: string): string {
  return `CASE WHEN ${collation} NOT IN (0, (SELECT typcollation FROM pg_type WHERE oid = ${type}))
    THEN ' COLLATE ' || ${collation}::regcollation::text END`;
}
