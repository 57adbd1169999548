// One object of a schema, with the SQL that creates it and its links to other objects.

/** The kinds of object, in the order in which they are printed wherever their dependencies allow it. */
export const KINDS = [
  'role',
  'membership',
  'schema',
  'schema owner',
  'schema grant',
  'extension',
  'collation',
  'text search dictionary',
  'text search configuration',
  'type',
  'domain constraint',
  'function',
  'aggregate',
  'operator',
  'cast',
  'sequence',
  'table',
  // A parent has all of its children before it gets a default, a constraint or an index, so that no child is given a
  // copy under a name that Postgres chose.
  'partition',
  'view',
  'materialized view',
  'default',
  'constraint',
  'index',
  // A foreign key can use a partitioned index only once every partition's index is attached to it.
  'index partition',
  'foreign key',
  'statistics',
  'trigger',
  'rule',
  'row security',
  'policy',
  'owner',
  // A sequence can belong to a column only if it has the table's owner.
  'sequence column',
  'grant',
  // Revoking a privilege on a table revokes it on the columns too.
  'column grant',
  // These come after every object, so that they apply only to what later scripts create.
  'default privileges',
  // A sandbox stores both kinds of setting for its own database, where the stronger must come last.
  'server setting',
  'setting',
  'other',
] as const;

export type ObjectKind = (typeof KINDS)[number];

/** The name that the printed SQL gives the database. A sandbox replaces it with its own. */
export const DATABASE_NAME = 'app';

/** This is plain data, so it survives JSON. Every link is a key, and may name an object that a list lacks. */
export interface SchemaObject {
  /** The kind and the name. It holds no OID, so it is the same in every database that has the object. */
  readonly key: string;
  readonly kind: ObjectKind;
  /** The qualified and quoted name, such as `public.notes`, or `mine on public.notes` for a policy. */
  readonly name: string;
  /** One or more statements, each with its semicolon. */
  readonly sql: string;
  /** The objects that must exist before this one is created. */
  readonly needs: readonly string[];
  /** The object that this one comes with, such as an index's table or a partition's parent. */
  readonly partOf?: string;
  /** Further objects that this one comes with, such as a table's second parent. */
  readonly alsoPartOf?: readonly string[];
  /** No statement names this object, so it is selected once all of these are. An empty list means always. */
  readonly impliedBy?: readonly string[];
  /** The names by which SQL refers to this object or to an extension's members. A function's ends in `(`. */
  readonly words?: readonly string[];
  /** The unquoted name of the schema that may qualify `words`. */
  readonly schema?: string;
  /** A function's body, if it is a string. Postgres does not record what such a body refers to. */
  readonly body?: string;
  /** Whether this is an index that can order rows by a vector distance. */
  readonly isVectorIndex?: boolean;
  /** Whether this is a table or a materialized view with a column of one of pgvector's types. */
  readonly hasVectorColumn?: boolean;
  /** Whether this is a role that can log in. */
  readonly canLogIn?: boolean;
  /** The name of a stored setting that is selected only with a policy that reads it. */
  readonly policySetting?: string;
  /** What this object is, such as `foreign table`, if advisor cannot write it. `sql` is then empty. */
  readonly unwritable?: string;
  /** Whether this is a trigger or a rule that may hold a secret or call out. `sql` is then a comment that says so. */
  readonly isWithheld?: boolean;
}

export function objectKey(kind: ObjectKind, name: string): string {
  return `${kind} ${name}`;
}

/** Orders by kind and then by name. It compares code units, so no locale can change the order. */
export function compareObjects(a: SchemaObject, b: SchemaObject): number {
  return KINDS.indexOf(a.kind) - KINDS.indexOf(b.kind) || Number(a.key > b.key) - Number(a.key < b.key);
}
