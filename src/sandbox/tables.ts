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

export const USER_SCHEMA = `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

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

export function readTables(database: Database): Promise<Table[]> {
  return database.query<Table>(TABLES);
}
