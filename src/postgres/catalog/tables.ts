// Reads tables: their columns, keys, constraints and partitions, their row counts, and a valid value for a column.
import type { Table } from '../../sql/index.js';
import { ignorePostgresError } from '../errors.js';
import type { Database } from '../sandbox/database.js';
import type { Session } from '../session.js';
import { isUnlocked } from './locks.js';

/** A condition on `pg_namespace n` that leaves out the system schemas. */
export const USER_SCHEMA = `n.nspname !~ '^pg_' AND n.nspname <> 'information_schema'`;

/** The columns of the table `c`. `layers` walks from a column's domain down to its base type. */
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

/** `indnullsnotdistinct` is read by way of JSON because Postgres 14 lacks the column. */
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

/** Postgres repeats a foreign key to a partitioned table for each partition. The repeats are left out. */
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
  WHERE c.relkind IN ('r', 'p', 'm') AND ${USER_SCHEMA} AND ${isUnlocked('c.oid')}
  ORDER BY c.oid`;

const UUID = '00000000-0000-4000-8000-000000000001';
/** Most built-in types accept one of these. */
const LIKELY_VALUES = ['1', UUID, '2024-01-01', '{1}', `{${UUID}}`, '192.0.2.1', '{}'];

export function readTables(session: Session, locked: [string]): Promise<Table[]> {
  return session.query<Table>(TABLES, locked);
}

/**
 * Analyzes every table of the schema. A bare ANALYZE would also sample the system catalogs, which takes longer than a
 * small corpus does. Partitions are not listed, because Postgres analyzes them along with their parent.
 */
export async function analyzeTables(database: Database): Promise<void> {
  const tables = await database.query<{ name: string }>(`
    SELECT format('%I.%I', n.nspname, c.relname) AS name FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE ${USER_SCHEMA} AND c.relkind IN ('r', 'p', 'm') AND NOT c.relispartition`);
  await database.query(`ANALYZE ${tables.map(({ name }) => name).join(', ')}`);
}

export async function countRows(session: Session, sqlName: string): Promise<number> {
  const [row] = await session.query<{ rows: number }>(`SELECT count(*)::float8 AS rows FROM ${sqlName}`);
  return row?.rows ?? 0;
}

/**
 * Finds some value of the type of an expression over a table's row, even if the table is empty. Returns null if
 * the type accepts none of the values tried. `setup` is SQL to run before the expression is resolved.
 */
export async function readSampleValue(
  session: Session,
  table: string,
  expression: string,
  setup = '',
): Promise<string | null> {
  // coalesce with NULL gives a domain's base type, whose values need meet no CHECK. WHERE false keeps the planner from
  // evaluating a policy, which may read a setting that is not there.
  const [type] = await session.inRolledBackTransaction(
    () =>
      session.query<{ name: string; label: string | null }>(
        `SELECT format('%s.%I', typnamespace::regnamespace, typname) AS name,
           (SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder LIMIT 1) AS label
         FROM pg_type t WHERE oid = pg_typeof((SELECT coalesce(${expression}, NULL) FROM ${table} WHERE false))`,
      ),
    setup,
  );
  if (!type || type.label !== null) return type?.label ?? null;
  for (const value of type.name.includes('json') ? ['{"key": 1}'] : LIKELY_VALUES) {
    if (await session.query(`SELECT $1::text::${type.name}`, [value]).catch(ignorePostgresError)) {
      return value;
    }
  }
  return null;
}

/** Returns a hash of a table's rows that does not depend on their order. */
export async function hashTableRows(session: Session, sqlName: string): Promise<string> {
  const text = `SELECT md5(string_agg(ROW(t.*)::text, '' ORDER BY ROW(t.*)::text)) FROM ${sqlName} AS t`;
  return (await session.queryText({ text })).rows[0]?.[0] ?? 'empty';
}
