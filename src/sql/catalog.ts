import { findIndexMethod } from '../core/index.js';
import type { DistanceOperator } from './ranking.js';
import type { ColumnShape, TableShape } from './term.js';

export interface Column extends ColumnShape {
  /** The type as it is written in a cast, modifiers included. */
  readonly sqlType: string;
  /** A vector's dimensions or a varchar's length. */
  readonly width: number | null;
  /** Its own default, or its domain's. An identity column has none. */
  readonly defaultSql: string | null;
  /** The expression that it is always generated as. */
  readonly generated: string | null;
  /** Of its domain and of the domains under that, over VALUE. */
  readonly domainChecks: readonly string[];
}

/** A unique index, or an exclusion constraint, which distinct values also meet. */
export interface UniqueIndex {
  readonly name: string;
  /** Columns and expressions, as SQL. */
  readonly parts: readonly string[];
  readonly predicate: string | null;
  readonly nullsDistinct: boolean;
  /** It cannot be deferred, so ON CONFLICT can go by it. */
  readonly immediate: boolean;
}

export interface ForeignKey {
  readonly columns: readonly string[];
  /** The table that it refers to, and the columns there. */
  readonly parent: number;
  readonly parentColumns: readonly string[];
  /** Its columns must be NULL all together, or not at all. */
  readonly matchFull: boolean;
}

export interface Table extends TableShape {
  readonly oid: number;
  readonly schema: string;
  /** Qualified and quoted. */
  readonly sqlName: string;
  readonly columns: readonly Column[];
  /** The primary key, or else a unique index over columns that are never NULL. */
  readonly key: readonly string[] | null;
  readonly unique: readonly UniqueIndex[];
  readonly checks: readonly string[];
  readonly foreignKeys: readonly ForeignKey[];
  /** The conditions of its policies on reading, whichever roles they bind. */
  readonly policies: readonly string[];
  /** For each partition that holds rows, what it asks of them. Empty if any row has a place. */
  readonly bounds: readonly string[];
  /** Itself and its partitions. */
  readonly partitions: readonly number[];
  /** Those, their TOAST tables, and the indexes of these. */
  readonly storage: readonly number[];
}

export interface Index {
  readonly oid: number;
  readonly name: string;
  readonly sqlName: string;
  /** For a partition's index, these are the partitioned table and its index. */
  readonly table: number;
  readonly root: number;
  /** The partition that it is on, qualified and quoted. */
  readonly partition: string | null;
  readonly method: string;
  readonly definition: string;
  readonly predicate: string | null;
  /** The columns that it is built from or that its predicate reads. */
  readonly columns: readonly string[];
  /** Its first key, with that key's operator class as it would be written, and the operator that it can sort by. */
  readonly expression: string;
  readonly operatorClass: string;
  readonly operator: DistanceOperator | null;
  readonly valid: boolean;
  readonly enforcesConstraint: boolean;
  readonly bytes: number;
}

export interface Catalog {
  /** Of Postgres, such as 18. */
  readonly majorVersion: number;
  readonly tables: readonly Table[];
  readonly indexes: readonly Index[];
  readonly routines: readonly Routine[];
  /** The names of the volatile functions. */
  readonly volatile: readonly string[];
  readonly helpers: readonly HelperFunction[];
  readonly views: readonly { readonly name: string; readonly body: string }[];
}

export function isVectorIndex({ method }: Pick<Index, 'method'>): boolean {
  return findIndexMethod(method) !== undefined;
}

/** Whether an index was declared by itself, and is not a partition's share of another. */
export function isDeclared({ oid, root }: Index): boolean {
  return oid === root;
}

type Defined = Pick<Index, 'definition'> & Partial<Pick<Index, 'partition'>>;

/** The same for two indexes that differ only in their own names, or their table's. */
export function indexKey({ definition, partition }: Defined): string {
  return (partition ?? '') + definition.slice(definition.indexOf(' USING '));
}

export function hasIndex(indexes: readonly Defined[] | undefined, index: Defined): boolean {
  return indexes?.some((each) => indexKey(each) === indexKey(index)) ?? false;
}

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

/** One of the project's own functions, such as a filter or a policy may call. */
export interface HelperFunction {
  readonly schema: string;
  readonly name: string;
  readonly parameters: readonly { readonly name: string | null; readonly sqlType: string }[];
  /** The type that it returns, unless that is a set. */
  readonly sqlType: string | null;
  readonly body: string;
  /** It runs as its owner, whom the caller's policies do not bind. */
  readonly definer: boolean;
  /** Its own search_path, as it was set. */
  readonly searchPath: string | null;
}

/** A function or view that may hold a vector search, or lead to one. */
export interface Routine {
  readonly schema: string;
  readonly name: string;
  /** Its input arguments. */
  readonly arguments: readonly {
    readonly name: string;
    readonly sqlType: string;
    readonly default: string | null;
  }[];
  /** Empty where it returns single values. */
  readonly outputs: readonly string[];
  /** Whether Postgres plans its query as part of the caller's. */
  readonly inlinable: boolean;
  /** It is a function of one value that reads no table, such as a wrapper around a distance. */
  readonly isExpression: boolean;
  readonly language: 'view' | 'sql' | 'plpgsql';
  readonly body: string;
  /** Its SET clauses, as `name=value`. */
  readonly settings: readonly string[];
  readonly runsAsOwner: boolean;
  /** Null for the role that advisor connects as. */
  readonly owner: string | null;
}
