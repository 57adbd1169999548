import type { Table } from '../../sql/index.js';
import type { Session } from '../session.js';

export const USER_SCHEMA = `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

const COLUMNS = `
  SELECT coalesce(json_agg(json_build_object(
      'name', a.attname,
      'type', coalesce(element.typname || '[]', base.typname),
      'sqlType', format_type(a.atttypid, a.atttypmod),
      'width', nullif(layers.modifier, -1) - CASE WHEN base.typname IN ('varchar', 'bpchar') THEN 4 ELSE 0 END,
      'collation', a.attcollation::regcollation::text,
      'notNull', a.attnotnull OR layers.required,
      'defaultSql', CASE WHEN a.attgenerated = '' THEN coalesce(pg_get_expr(d.adbin, d.adrelid), layers.defaults[1]) END,
      'generated', CASE WHEN a.attgenerated <> '' THEN pg_get_expr(d.adbin, d.adrelid) END,
      'domainChecks', ARRAY(SELECT pg_get_expr(conbin, 0) FROM pg_constraint
                            WHERE contypid = ANY (layers.types) AND contype = 'c' ORDER BY oid),
      'labels', (SELECT json_agg(enumlabel ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid IN (base.oid, element.oid))
    ) ORDER BY a.attnum), '[]')
  FROM pg_attribute a
  LEFT JOIN pg_attrdef d ON d.adrelid = a.attrelid AND d.adnum = a.attnum
  CROSS JOIN LATERAL (
    WITH RECURSIVE layer AS (
      SELECT 0 AS depth, t.* FROM pg_type t WHERE t.oid = a.atttypid
      UNION ALL SELECT depth + 1, t.* FROM layer JOIN pg_type t ON t.oid = layer.typbasetype)
    SELECT array_agg(oid ORDER BY depth DESC) AS types, bool_or(typnotnull) AS required,
      greatest(a.atttypmod, max(typtypmod)) AS modifier, array_agg(typdefault ORDER BY depth) AS defaults
    FROM layer) AS layers
  JOIN pg_type base ON base.oid = layers.types[1]
  LEFT JOIN pg_type element ON element.oid = base.typelem AND base.typcategory = 'A'
  WHERE a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped`;

/** indnullsnotdistinct is read by way of JSON because Postgres 14 lacks it. */
const UNIQUE_INDEXES = `
  SELECT json_build_object(
      'name', (SELECT relname FROM pg_class WHERE oid = i.indexrelid),
      'parts', ARRAY(SELECT pg_get_indexdef(i.indexrelid, part, true) FROM generate_series(1, i.indnkeyatts) AS part),
      'predicate', pg_get_expr(i.indpred, i.indrelid),
      'nullsDistinct', NOT to_jsonb(i) @> '{"indnullsnotdistinct": true}',
      'immediate', i.indimmediate)
  FROM pg_index i WHERE i.indrelid = c.oid AND (i.indisunique OR i.indisexclusion)
  ORDER BY i.indisprimary DESC, i.indexrelid`;

const columnNames = (table: string, numbers: string) => `ARRAY(
  SELECT attname FROM unnest(${numbers}) WITH ORDINALITY AS part (number, place)
  JOIN pg_attribute ON attrelid = ${table} AND attnum = number ORDER BY place)`;

/** A key to a partitioned table is listed again for each of its partitions. */
const FOREIGN_KEYS = `
  SELECT json_build_object(
      'columns', ${columnNames('k.conrelid', 'k.conkey')},
      'parent', k.confrelid::int8,
      'parentColumns', ${columnNames('k.confrelid', 'k.confkey')},
      'matchFull', k.confmatchtype = 'f')
  FROM pg_constraint k
  WHERE k.conrelid = c.oid AND k.contype = 'f'
    AND NOT EXISTS (SELECT FROM pg_constraint whole WHERE whole.oid = k.conparentid AND whole.conrelid = c.oid)
  ORDER BY k.oid`;

const TABLES = `
  SELECT c.oid, n.nspname AS schema, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    (${COLUMNS}) AS columns,
    (SELECT json_agg(a.attname ORDER BY a.attnum)
     FROM pg_index i
     JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = ANY (i.indkey[:i.indnkeyatts - 1])
     WHERE i.indrelid = c.oid AND i.indisunique AND i.indpred IS NULL AND i.indexprs IS NULL
     GROUP BY i.indexrelid, i.indisprimary HAVING bool_and(a.attnotnull)
     ORDER BY i.indisprimary DESC, i.indexrelid LIMIT 1) AS key,
    to_json(ARRAY(${UNIQUE_INDEXES})) AS unique,
    to_json(ARRAY(SELECT pg_get_expr(conbin, conrelid, true) FROM pg_constraint
                  WHERE conrelid = c.oid AND contype = 'c' ORDER BY oid)) AS checks,
    to_json(ARRAY(${FOREIGN_KEYS})) AS "foreignKeys",
    to_json(ARRAY(SELECT pg_get_expr(polqual, polrelid, true) FROM pg_policy
                  WHERE polrelid = c.oid AND polcmd IN ('r', '*') AND polqual IS NOT NULL ORDER BY oid)) AS policies,
    to_json(ARRAY(SELECT bound FROM pg_partition_tree(c.oid), pg_get_partition_constraintdef(relid) AS bound
                  WHERE isleaf AND bound IS NOT NULL ORDER BY relid)) AS bounds,
    tree.partitions,
    ARRAY(SELECT part FROM pg_class p
          LEFT JOIN pg_index toast ON toast.indrelid = p.reltoastrelid
          CROSS JOIN unnest(ARRAY[p.oid, p.reltoastrelid, toast.indexrelid]) AS part
          WHERE p.oid = ANY (tree.partitions) AND part <> 0) AS storage
  FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace,
    LATERAL (SELECT ARRAY(SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) AS partitions) AS tree
  WHERE c.relkind IN ('r', 'p', 'm') AND ${USER_SCHEMA}
  ORDER BY c.oid`;

export function readTables(database: Session): Promise<Table[]> {
  return database.query<Table>(TABLES);
}
