// A database's tables, indexes, functions and views as plain data. src/postgres/ reads them from the server.
import type { DistanceOperator } from './terms/ranking.js';
import type { ColumnShape, TableShape } from './terms/term.js';

export interface Catalog {
  /** The major version of Postgres, such as 18. */
  readonly majorVersion: number;
  readonly tables: readonly Table[];
  readonly indexes: readonly Index[];
  readonly routines: readonly Routine[];
  /** The names of the volatile functions. */
  readonly volatile: readonly string[];
  /** The names of the procedures that have an OUT or INOUT parameter. */
  readonly outProcedures: readonly string[];
  readonly helpers: readonly HelperFunction[];
  readonly views: readonly { readonly schema: string; readonly name: string; readonly body: string }[];
}

export interface Table extends TableShape {
  readonly oid: number;
  readonly schema: string;
  /** The name, schema-qualified and quoted. */
  readonly sqlName: string;
  readonly columns: readonly Column[];
  /** The columns of the primary key, or else of a unique index whose columns are all NOT NULL. */
  readonly key: readonly string[] | null;
  readonly unique: readonly UniqueIndex[];
  readonly checks: readonly string[];
  readonly foreignKeys: readonly ForeignKey[];
  /** The USING conditions of all policies that apply to SELECT, for any role. */
  readonly policies: readonly string[];
  /** The constraint of each leaf partition. It is empty if every possible row fits in some partition. */
  readonly bounds: readonly string[];
  /** The OIDs of the table and of its partitions. */
  readonly partitions: readonly number[];
  /** The OIDs in `partitions`, plus those of their TOAST tables and of the TOAST tables' indexes. */
  readonly storage: readonly number[];
}

export interface Column extends ColumnShape {
  /** The type as it is written in a cast, modifiers included. */
  readonly sqlType: string;
  /** A vector's dimensions or a varchar's length. */
  readonly width: number | null;
  /** The column's default, or else its domain's. It is null for an identity column. */
  readonly defaultSql: string | null;
  /** The expression of GENERATED ALWAYS AS. */
  readonly generated: string | null;
  /** The CHECK conditions of the column's domain and of its base domains. They call the column VALUE. */
  readonly domainChecks: readonly string[];
}

/** A unique index. An exclusion constraint is treated as one, since distinct values satisfy it too. */
interface UniqueIndex {
  readonly name: string;
  /** The key columns and expressions, as SQL. */
  readonly parts: readonly string[];
  readonly predicate: string | null;
  readonly nullsDistinct: boolean;
  /** True if it is not deferrable, which ON CONFLICT requires. */
  readonly immediate: boolean;
}

export interface ForeignKey {
  readonly columns: readonly string[];
  /** The OID of the referenced table. */
  readonly parent: number;
  readonly parentColumns: readonly string[];
  /** True for MATCH FULL: either all of the columns are NULL, or none is. */
  readonly matchFull: boolean;
}

export interface Index {
  readonly oid: number;
  readonly name: string;
  readonly sqlName: string;
  /** The OID of the table. For an index on a partition, it is that of the partitioned table. */
  readonly table: number;
  /** The OID of the partitioned index that this one is attached to, or else its own. */
  readonly root: number;
  /** The partition that the index is on, schema-qualified and quoted. */
  readonly partition: string | null;
  readonly method: string;
  readonly definition: string;
  readonly predicate: string | null;
  /** The columns that its keys or its predicate read. */
  readonly columns: readonly string[];
  /** The first key, as SQL. `operatorClass` and `operator` describe this key. */
  readonly expression: string;
  readonly operatorClass: string;
  /** The distance operator that the index can sort by. */
  readonly operator: DistanceOperator | null;
  /** Whether it sorts vectors by distance. Whatever its method, such an index is taken to be approximate. */
  readonly isVector: boolean;
  readonly valid: boolean;
  readonly enforcesConstraint: boolean;
  readonly bytes: number;
  /** How many rows it holds, by the statistics. */
  readonly rows: number;
  /** The size of the table or partition that it is on, without the values that are stored out of line. */
  readonly tableBytes: number;
}

/** One of the project's own functions, which a filter or a policy may call. */
export interface HelperFunction {
  readonly schema: string;
  readonly name: string;
  readonly parameters: readonly { readonly name: string | null; readonly sqlType: string }[];
  /** The return type, or null if the function returns a set. */
  readonly sqlType: string | null;
  readonly body: string;
  /** True for SECURITY DEFINER: the function runs as its owner, so the caller's policies do not apply. */
  readonly definer: boolean;
  /** The value of its `SET search_path` clause. */
  readonly searchPath: string | null;
}

/** A function or view that may contain a vector search, or call something that does. */
export interface Routine {
  readonly schema: string;
  readonly name: string;
  /** The input arguments. */
  readonly arguments: readonly {
    readonly name: string;
    readonly sqlType: string;
    readonly default: string | null;
  }[];
  /** The names of the result columns. It is empty for a function that returns scalars, and for a view. */
  readonly outputs: readonly string[];
  /** Whether Postgres plans the routine's query as part of the caller's. */
  readonly inlinable: boolean;
  /** True for a function that returns one value and reads no table, such as a wrapper around a distance. */
  readonly isExpression: boolean;
  readonly language: 'view' | 'sql' | 'plpgsql';
  readonly body: string;
  /** The SET clauses, each as `name=value`. */
  readonly settings: readonly string[];
  readonly runsAsOwner: boolean;
  /** The owner, or null if that is the role that advisor connects as. */
  readonly owner: string | null;
}

type IndexDefinition = Pick<Index, 'definition'> & Partial<Pick<Index, 'partition'>>;

export function isVectorIndex({ isVector }: Pick<Index, 'isVector'>): boolean {
  return isVector;
}

/** Whether an index stands by itself, as opposed to being attached to a partitioned index. */
export function isDeclared({ oid, root }: Index): boolean {
  return oid === root;
}

/** A key that is equal for two indexes that differ only in their own names or in their table's. */
export function indexKey({ definition, partition }: IndexDefinition): string {
  return (partition ?? '') + definition.slice(definition.indexOf(' USING '));
}

export function hasIndex(indexes: readonly IndexDefinition[] | undefined, index: IndexDefinition): boolean {
  return indexes?.some((each) => indexKey(each) === indexKey(index)) ?? false;
}

/** Looks a table up in the given schema, or else along the search path. */
export function findTable(
  catalog: Catalog,
  searchPath: readonly string[],
  schema: string | undefined,
  name: string,
) {
  return (schema === undefined ? searchPath : [schema])
    .map((each) => catalog.tables.find((table) => table.schema === each && table.name === name))
    .find((table) => table !== undefined);
}

export function tableFinder(catalog: Catalog, searchPath: readonly string[]) {
  return (schema: string | undefined, name: string) => findTable(catalog, searchPath, schema, name);
}

/** Splits a value of `search_path` into schema names, unquoting and lower-casing them as Postgres does. */
export function parseSearchPath(searchPath: string | null | undefined): string[] {
  return [...(searchPath ?? '').matchAll(/"((?:[^"]|"")+)"(?!")|[^\s,"]+/g)].map(
    ([word, quoted]) => quoted?.replaceAll('""', '"') ?? word.toLowerCase(),
  );
}
