import type { ColumnShape, TableShape } from '../sql/term.js';
import type { Database } from './database.js';

export interface Column extends ColumnShape {
  /** The type as it is written in a cast, modifiers included. */
  readonly sqlType: string;
  /** A vector's dimensions or a varchar's length. */
  readonly width: number | null;
  readonly hasDefault: boolean;
  readonly generated: boolean;
}

export interface Table extends TableShape {
  readonly oid: number;
  readonly schema: string;
  /** Qualified and quoted. */
  readonly sqlName: string;
  readonly columns: readonly Column[];
  /** The primary key, or else a unique index over columns that are never NULL. */
  readonly key: readonly string[] | null;
  /** The columns of each unique index. */
  readonly unique: readonly (readonly string[])[];
  readonly checks: readonly string[];
  /** Their names. */
  readonly foreignKeys: readonly string[];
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
  readonly onPartition: boolean;
  readonly method: string;
  readonly definition: string;
  readonly predicate: string | null;
  /** The columns that it is built from or that its predicate reads. */
  readonly columns: readonly string[];
  readonly enforcesConstraint: boolean;
  readonly bytes: number;
}

export interface Catalog {
  readonly tables: readonly Table[];
  readonly indexes: readonly Index[];
}

const USER_SCHEMA = `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

const TABLES = `
  SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    (SELECT coalesce(json_agg(json_build_object(
        'name', a.attname,
        'type', coalesce(element.typname || '[]', base.typname),
        'sqlType', format_type(a.atttypid, a.atttypmod),
        'width', CASE WHEN base.typname IN ('varchar', 'bpchar') THEN nullif(modifier, -1) - 4 ELSE nullif(modifier, -1) END,
        'notNull', a.attnotnull OR t.typnotnull,
        'hasDefault', a.atthasdef OR a.attidentity <> '' OR t.typdefault IS NOT NULL,
        'generated', a.attgenerated <> '',
        'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = base.oid)
      ) ORDER BY a.attnum), '[]')
     FROM pg_attribute a
     JOIN pg_type t ON t.oid = a.atttypid
     JOIN pg_type base ON base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
     LEFT JOIN pg_type element ON element.oid = base.typelem AND base.typcategory = 'A'
     CROSS JOIN greatest(a.atttypmod, t.typtypmod) AS modifier
     WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped) AS columns,
    (SELECT json_agg(a.attname ORDER BY a.attnum)
     FROM pg_index i
     JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1])
     WHERE i.indrelid = c.oid AND i.indisunique AND i.indpred IS NULL AND i.indexprs IS NULL
     GROUP BY i.indexrelid, i.indisprimary HAVING bool_and(a.attnotnull)
     ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1) AS key,
    to_json(ARRAY(SELECT json_agg(a.attname) FROM pg_index i
                  JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey)
                  WHERE i.indrelid = c.oid AND i.indisunique GROUP BY i.indexrelid)) AS unique,
    to_json(ARRAY(SELECT pg_get_expr(conbin, conrelid, true) FROM pg_constraint
                  WHERE conrelid = c.oid AND contype = 'c' ORDER BY oid)) AS checks,
    to_json(ARRAY(SELECT conname FROM pg_constraint
                  WHERE conrelid = c.oid AND contype = 'f' AND conparentid = 0 ORDER BY oid)) AS "foreignKeys",
    tree.partitions,
    ARRAY(SELECT part FROM pg_class p
          LEFT JOIN pg_index toast ON toast.indrelid = p.reltoastrelid
          CROSS JOIN unnest(ARRAY[p.oid, p.reltoastrelid, toast.indexrelid]) AS part
          WHERE p.oid = ANY (tree.partitions) AND part <> 0) AS storage
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT ARRAY(SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) AS partitions) AS tree
  WHERE c.relkind IN ('r', 'p') AND ${USER_SCHEMA}
  ORDER BY c.oid`;

const INDEXES = `
  SELECT c.oid, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    coalesce(pg_partition_root(i.indrelid)::oid, i.indrelid) AS table,
    coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root,
    (SELECT relispartition FROM pg_class WHERE oid = i.indrelid) AS "onPartition",
    am.amname AS method,
    pg_get_indexdef(c.oid) AS definition,
    pg_get_expr(i.indpred, i.indrelid, true) AS predicate,
    to_json(ARRAY(SELECT DISTINCT a.attname FROM pg_depend d
                  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = i.indrelid)) AS columns,
    i.indisunique OR i.indisexclusion AS "enforcesConstraint",
    pg_relation_size(c.oid)::float8 AS bytes
  FROM pg_index i
  JOIN pg_class c ON c.oid = i.indexrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_am am ON am.oid = c.relam
  WHERE ${USER_SCHEMA}
  ORDER BY c.oid`;

/** Indexes can be made inside DO blocks and EXECUTE strings, so only the catalog knows what exists. */
export async function readCatalog(database: Database): Promise<Catalog> {
  return { tables: await database.query<Table>(TABLES), indexes: await database.query<Index>(INDEXES) };
}

export async function readIndexOids(database: Database): Promise<Set<number>> {
  const rows = await database.query<{ oid: number }>('SELECT indexrelid AS oid FROM pg_index');
  return new Set(rows.map(({ oid }) => oid));
}

export function isVectorIndex({ method }: Index): boolean {
  return method === 'hnsw' || method === 'ivfflat';
}

/** Whether an index was declared by itself, and is not a partition's share of another. */
export function isDeclared({ oid, root }: Index): boolean {
  return oid === root;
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
