// Queries that write tables, views and sequences, and everything that belongs to a table.
import { VECTOR_TYPES } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { IS_VECTOR_INDEX } from '../catalog/catalog.js';
import {
  address,
  collateClause,
  FIRST_UNPINNED_OID,
  IS_USERS_RELATION,
  namedColumns,
  optionList,
  qualifiedName,
  schemaName,
  standsAlone,
} from './rows.js';

const RELATION = 'c.oid::regclass::text';
const RELATION_ADDRESS = address('pg_class', 'c.oid');
const RELATION_COLUMNS = namedColumns('pg_class', 'c', 'rel');
const IS_COLUMN = 'a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped';

const partColumns = (name: string) =>
  `format('%I on %s', ${name}, ${RELATION}) AS name, ${RELATION_ADDRESS} AS "partOf"`;

const HAS_VECTOR_COLUMN = `EXISTS (SELECT FROM pg_attribute a WHERE ${IS_COLUMN} AND a.atttypid = ANY (ARRAY(
  WITH RECURSIVE vectors (oid) AS (
    SELECT oid FROM pg_type WHERE typname IN (${VECTOR_TYPES.map(literal).join()}) AND typtype = 'b'
    UNION SELECT t.oid FROM pg_type t JOIN vectors ON t.typbasetype = vectors.oid)
  TABLE vectors)))`;

/** Writes the options of the sequence `s` that differ from those of a plain ascending one. */
const SEQUENCE_OPTIONS = `concat(
  ' INCREMENT ' || nullif(s.seqincrement, 1),
  CASE WHEN s.seqincrement < 0 OR s.seqmin <> 1 THEN ' MINVALUE ' || s.seqmin END,
  CASE WHEN s.seqincrement < 0 OR s.seqmax <> CASE s.seqtypid WHEN 'int2'::regtype THEN 32767
    WHEN 'int4'::regtype THEN 2147483647 ELSE 9223372036854775807 END THEN ' MAXVALUE ' || s.seqmax END,
  CASE WHEN s.seqincrement < 0 OR s.seqstart <> s.seqmin THEN ' START ' || s.seqstart END,
  ' CACHE ' || nullif(s.seqcache, 1), CASE WHEN s.seqcycle THEN ' CYCLE' END)`;

const UNLOGGED = `CASE c.relpersistence WHEN 'u' THEN 'UNLOGGED ' END`;

const SEQUENCES = `
  SELECT 'sequence' AS kind, 'SEQUENCE' AS keyword, ${RELATION_COLUMNS},
    concat('CREATE ', ${UNLOGGED}, 'SEQUENCE ', ${RELATION}, ' AS ' || nullif(format_type(s.seqtypid, NULL), 'bigint'),
      ${SEQUENCE_OPTIONS}, ';') AS sql
  FROM pg_sequence s JOIN pg_class c ON c.oid = s.seqrelid WHERE ${IS_USERS_RELATION}`;

const SEQUENCE_COLUMNS = `
  SELECT 'sequence column' AS kind, s.oid::regclass::text AS name, ${RELATION_ADDRESS} AS "partOf",
    ARRAY[${address('pg_class', 's.oid')}] AS uses,
    format('ALTER SEQUENCE %s OWNED BY %s.%I;', s.oid::regclass, ${RELATION}, a.attname) AS sql
  FROM pg_class s JOIN pg_depend d ON d.classid = 'pg_class'::regclass AND d.objid = s.oid AND d.deptype = 'a'
  JOIN pg_class c ON d.refclassid = 'pg_class'::regclass AND c.oid = d.refobjid
  JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.refobjsubid
  WHERE s.relkind = 'S' AND ${IS_USERS_RELATION}`;

/**
 * Whether the default `d` of the column `a` needs a statement of its own. A user's function may itself need the
 * table, a view has no column list, and a child would inherit a default that it may not have.
 */
const IS_SEPARATE_DEFAULT = `(a.attgenerated = '' AND (c.relkind = 'v'
  OR NOT c.relispartition AND EXISTS (SELECT FROM pg_inherits WHERE inhrelid = c.oid)
  OR c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
  OR EXISTS (SELECT FROM pg_depend called WHERE called.classid = 'pg_attrdef'::regclass AND called.objid = d.oid
    AND called.refclassid = 'pg_proc'::regclass AND ${standsAlone('pg_proc', 'called.refobjid')})))`;

/** Postgres 18 can mark NOT NULL as NOT VALID or NO INHERIT. Such a one is written as a constraint. */
const IS_NOT_NULL = `(a.attnotnull AND NOT EXISTS (SELECT FROM pg_constraint
  WHERE conrelid = c.oid AND contype = 'n' AND conkey[1] = a.attnum AND (connoinherit OR NOT convalidated)))`;

/** From Postgres 17 on, a partition's column is marked as an identity too, but only the parent has the sequence. */
const IDENTITY = `CASE WHEN a.attidentity <> '' THEN (
  SELECT format(' GENERATED %s AS IDENTITY (SEQUENCE NAME %s%s)',
    CASE a.attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, s.seqrelid::regclass, ${SEQUENCE_OPTIONS})
  FROM pg_depend JOIN pg_sequence s ON classid = 'pg_class'::regclass AND objid = s.seqrelid
  WHERE refclassid = 'pg_class'::regclass AND refobjid = c.oid AND refobjsubid = a.attnum AND deptype = 'i') END`;

const COLUMN_DEFINITION = `concat(
  quote_ident(a.attname), ' ', format_type(a.atttypid, a.atttypmod), ${collateClause('a.attcollation', 'a.atttypid')},
  CASE WHEN a.atthasdef THEN (
    SELECT CASE a.attgenerated WHEN '' THEN ' DEFAULT ' || pg_get_expr(d.adbin, c.oid)
      ELSE format(' GENERATED ALWAYS AS (%s) %s', pg_get_expr(d.adbin, c.oid),
        CASE a.attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END
    FROM pg_attrdef d WHERE d.adrelid = c.oid AND d.adnum = a.attnum AND NOT ${IS_SEPARATE_DEFAULT}) END,
  ${IDENTITY}, CASE WHEN ${IS_NOT_NULL} THEN ' NOT NULL' END)`;

/** A partition is created with all of its columns and then attached, since its columns may be in another order. */
const IS_LISTED = '(a.attislocal OR c.relispartition)';

/** The embedded engine gives every column a further option of its own, which servers do not know. */
const COLUMN_OPTIONS = `ARRAY(SELECT own FROM unnest(a.attoptions) AS own WHERE own ~ '^n_distinct')`;

/** Writes what a column's definition cannot say. Each statement starts a new line. */
const COLUMN_CHANGES = `(
  SELECT string_agg(format(E'\\nALTER TABLE ONLY %s ALTER COLUMN %I SET %s;', ${RELATION}, a.attname, change), '' ORDER BY a.attnum, change COLLATE "C")
  FROM pg_attribute a, unnest(ARRAY[
    CASE WHEN NOT ${IS_LISTED} AND ${IS_NOT_NULL} AND NOT EXISTS (
      SELECT FROM pg_inherits JOIN pg_attribute parent ON parent.attrelid = inhparent AND parent.attname = a.attname
      WHERE inhrelid = c.oid AND parent.attnotnull) THEN 'NOT NULL' END,
    'STATISTICS ' || nullif(a.attstattarget, -1),
    'STORAGE ' || CASE nullif(a.attstorage, (SELECT typstorage FROM pg_type WHERE oid = a.atttypid))
      WHEN 'p' THEN 'PLAIN' WHEN 'e' THEN 'EXTERNAL' WHEN 'm' THEN 'MAIN' WHEN 'x' THEN 'EXTENDED' END,
    'COMPRESSION ' || CASE a.attcompression WHEN 'p' THEN 'pglz' WHEN 'l' THEN 'lz4' END,
    '(' || ${optionList(COLUMN_OPTIONS)} || ')']) AS change
  WHERE ${IS_COLUMN} AND change IS NOT NULL)`;

const ACCESS_METHOD = `(SELECT ' USING ' || quote_ident(amname) FROM pg_am WHERE oid = c.relam AND oid >= ${FIRST_UNPINNED_OID})`;

/** Sandboxes turn autovacuum off, so that option would say where the schema was read, and nothing about a search. */
const STORAGE_OPTIONS = `' WITH (' || ${optionList(`ARRAY(
  SELECT own FROM unnest(c.reloptions) AS own WHERE own !~ '^autovacuum_enabled='
  UNION ALL SELECT 'toast.' || unnest(reloptions) FROM pg_class WHERE oid = c.reltoastrelid)`)} || ')'`;

const TABLES = `
  SELECT 'table' AS kind, 'TABLE' AS keyword, ${RELATION} AS name, ARRAY[c.relname] AS words,
    ${schemaName('c.relnamespace')} AS schema, c.relowner::regrole::text AS owner,
    ${RELATION_ADDRESS} || ARRAY(
      SELECT ${address('pg_attrdef', 'd.oid')} FROM pg_attrdef d JOIN pg_attribute a ON a.attrelid = d.adrelid AND a.attnum = d.adnum
      WHERE d.adrelid = c.oid AND NOT ${IS_SEPARATE_DEFAULT}) AS addresses,
    parents.addresses[1] AS "partOf", nullif(parents.addresses[2:], '{}') AS "alsoPartOf", ${HAS_VECTOR_COLUMN} AS "hasVectorColumn",
    concat('CREATE ', ${UNLOGGED}, 'TABLE ', ${RELATION}, ' (',
      (SELECT string_agg(E'\\n  ' || ${COLUMN_DEFINITION}, ',' ORDER BY a.attnum) || E'\\n'
       FROM pg_attribute a WHERE ${IS_COLUMN} AND ${IS_LISTED}), ')',
      CASE WHEN NOT c.relispartition THEN ' INHERITS (' || parents.names || ')' END,
      CASE c.relkind WHEN 'p' THEN ' PARTITION BY ' || pg_get_partkeydef(c.oid) END,
      ${ACCESS_METHOD}, ${STORAGE_OPTIONS}, ';', ${COLUMN_CHANGES}) AS sql
  FROM pg_class c, LATERAL (
    SELECT array_agg(${address('pg_class', 'inhparent')} ORDER BY inhseqno) AS addresses,
      string_agg(inhparent::regclass::text, ', ' ORDER BY inhseqno) AS names
    FROM pg_inherits WHERE inhrelid = c.oid) AS parents
  WHERE c.relkind IN ('r', 'p') AND ${IS_USERS_RELATION}`;

const FOREIGN_TABLES = `
  SELECT 'table' AS kind, ${RELATION_COLUMNS}, 'foreign table' AS unwritable,
    ARRAY(SELECT ${address('pg_class', 'inhparent')} FROM pg_inherits WHERE inhrelid = c.oid) AS "alsoPartOf"
  FROM pg_class c WHERE c.relkind = 'f' AND ${IS_USERS_RELATION}`;

const PARTITIONS = `
  SELECT 'partition' AS kind, ${RELATION} AS name, ${RELATION_ADDRESS} AS "partOf",
    format('ALTER TABLE ONLY %s ATTACH PARTITION %s ', inhparent::regclass, ${RELATION}) || pg_get_expr(c.relpartbound, c.oid) || ';' AS sql
  FROM pg_class c JOIN pg_inherits ON inhrelid = c.oid
  WHERE c.relispartition AND c.relkind IN ('r', 'p') AND ${IS_USERS_RELATION}`;

const VIEWS = `
  SELECT lower(keyword) AS kind, keyword, ${RELATION_COLUMNS}, c.relkind = 'm' AND ${HAS_VECTOR_COLUMN} AS "hasVectorColumn",
    concat('CREATE ', keyword, ' ', ${RELATION}, ${ACCESS_METHOD}, ${STORAGE_OPTIONS}, E' AS\\n') || rtrim(pg_get_viewdef(c.oid), ';')
      || concat(CASE c.relkind WHEN 'm' THEN E'\\n  WITH NO DATA' END, ';', CASE c.relkind WHEN 'm' THEN ${COLUMN_CHANGES} END) AS sql
  FROM pg_class c, LATERAL (SELECT CASE c.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END AS keyword) AS named
  WHERE c.relkind IN ('v', 'm') AND ${IS_USERS_RELATION}`;

const DEFAULTS = `
  SELECT 'default' AS kind, ${partColumns('a.attname')}, ARRAY[${address('pg_attrdef', 'd.oid')}] AS addresses,
    format('ALTER TABLE ONLY %s ALTER COLUMN %I SET DEFAULT ', ${RELATION}, a.attname) || pg_get_expr(d.adbin, c.oid) || ';' AS sql
  FROM pg_attrdef d JOIN pg_class c ON c.oid = d.adrelid JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum = d.adnum
  WHERE c.relkind <> 'f' AND ${IS_USERS_RELATION} AND ${IS_SEPARATE_DEFAULT}`;

/**
 * A check or a foreign key is added to a parent together with its children. A constraint with an index is added to
 * each table by itself, so that the index keeps its name.
 */
const CONSTRAINTS = `
  SELECT CASE k.contype WHEN 'f' THEN 'foreign key' ELSE 'constraint' END AS kind, ${partColumns('k.conname')},
    ARRAY[${address('pg_constraint', 'k.oid')}] AS addresses,
    CASE WHEN k.coninhcount > 0 AND NOT has_index THEN ARRAY(
      SELECT ${address('pg_constraint', 'parent.oid')} FROM pg_inherits JOIN pg_constraint parent ON parent.conrelid = inhparent
      WHERE inhrelid = c.oid AND parent.conname = k.conname) END AS uses,
    format('ALTER TABLE %s%s ADD CONSTRAINT %I ', CASE WHEN has_index THEN 'ONLY ' END, ${RELATION}, k.conname)
      || pg_get_constraintdef(k.oid) || concat(';', CASE WHEN k.contype IN ('p', 'u') THEN (
        SELECT format(E'\\nALTER INDEX %s SET (', i.oid::regclass) || ${optionList('i.reloptions')} || ');'
        FROM pg_class i WHERE i.oid = k.conindid AND i.relkind = 'i') END) AS sql
  FROM pg_constraint k JOIN pg_class c ON c.oid = k.conrelid, LATERAL (SELECT k.contype IN ('p', 'u', 'x') AS has_index) AS facts
  WHERE c.relkind <> 'f' AND ${IS_USERS_RELATION} AND (has_index OR k.conislocal AND k.conparentid = 0
    AND (k.contype IN ('c', 'f') OR k.contype = 'n' AND (k.connoinherit OR NOT k.convalidated)))`;

/** A partitioned index is INVALID while a partition lacks its own. It is kept, since the others are attached to it. */
const IS_USABLE_INDEX = `(i.indisvalid OR c.relkind = 'p')`;

const INDEXES = `
  SELECT 'index' AS kind, x.oid::regclass::text AS name, ARRAY[x.relname] AS words, ${schemaName('x.relnamespace')} AS schema,
    ARRAY[${address('pg_class', 'x.oid')}] AS addresses, ${RELATION_ADDRESS} AS "partOf", ${IS_VECTOR_INDEX} AS "isVectorIndex",
    pg_get_indexdef(x.oid) || concat(';', (
      SELECT string_agg(format(E'\\nALTER INDEX %s ALTER COLUMN %s SET STATISTICS %s;', x.oid::regclass, attnum, attstattarget), '' ORDER BY attnum)
      FROM pg_attribute WHERE attrelid = x.oid AND attstattarget >= 0)) AS sql
  FROM pg_index i JOIN pg_class x ON x.oid = i.indexrelid JOIN pg_class c ON c.oid = i.indrelid
  WHERE ${IS_USABLE_INDEX} AND ${IS_USERS_RELATION} AND ${standsAlone('pg_class', 'x.oid')}`;

const INDEX_PARTITIONS = `
  SELECT 'index partition' AS kind, inhrelid::regclass::text AS name, ${address('pg_class', 'inhrelid')} AS "partOf",
    ARRAY[${address('pg_class', 'inhparent')}] AS uses,
    format('ALTER INDEX %s ATTACH PARTITION %s;', inhparent::regclass, inhrelid::regclass) AS sql
  FROM pg_inherits JOIN pg_index i ON i.indexrelid = inhrelid JOIN pg_class c ON c.oid = i.indrelid
  WHERE ${IS_USABLE_INDEX} AND ${IS_USERS_RELATION}`;

const STATISTICS = `
  SELECT 'statistics' AS kind, 'STATISTICS' AS keyword, ${namedColumns('pg_statistic_ext', 's', 'stx')}, ${RELATION_ADDRESS} AS "partOf",
    pg_get_statisticsobjdef(s.oid) || concat(';', E'\\nALTER STATISTICS ' || ${qualifiedName('s.stxnamespace', 's.stxname')}
      || ' SET STATISTICS ' || nullif(s.stxstattarget, -1) || ';') AS sql
  FROM pg_statistic_ext s JOIN pg_class c ON c.oid = s.stxrelid
  WHERE ${IS_USERS_RELATION} AND NOT pg_is_other_temp_schema(s.stxnamespace) AND s.stxnamespace <> pg_my_temp_schema()`;

const firingChange = (
  state: string,
  keyword: string,
  name: string,
) => `concat(';', E'\\nALTER TABLE ' || ${RELATION}
  || CASE ${state} WHEN 'D' THEN ' DISABLE' WHEN 'R' THEN ' ENABLE REPLICA' WHEN 'A' THEN ' ENABLE ALWAYS' END
  || ' ${keyword} ' || quote_ident(${name}) || ';')`;

/** Each of a trigger's arguments ends in a zero byte, which `encode` writes as \\000. */
const TRIGGERS = `
  SELECT 'trigger' AS kind, ${partColumns('t.tgname')}, ARRAY[${address('pg_trigger', 't.oid')}] AS addresses,
    pg_get_triggerdef(t.oid) || ${firingChange('t.tgenabled', 'TRIGGER', 't.tgname')} AS sql,
    EXISTS (SELECT FROM string_to_table(encode(t.tgargs, 'escape'), '\\000') AS argument WHERE argument <> ''
      AND NOT EXISTS (SELECT FROM pg_attribute a WHERE ${IS_COLUMN} AND a.attname = argument)
      AND NOT EXISTS (SELECT FROM pg_ts_config WHERE argument = ${qualifiedName('cfgnamespace', 'cfgname')})) AS "hasOpaqueArgument",
    CASE WHEN t.tgnargs > 0 THEN ARRAY(SELECT ${address('pg_ts_config', 'oid')} FROM pg_ts_config
      WHERE strpos(encode(t.tgargs, 'escape'), ${qualifiedName('cfgnamespace', 'cfgname')}) > 0) END AS uses
  FROM pg_trigger t JOIN pg_class c ON c.oid = t.tgrelid
  WHERE NOT t.tgisinternal AND t.tgparentid = 0 AND ${IS_USERS_RELATION}`;

const RULES = `
  SELECT 'rule' AS kind, ${partColumns('r.rulename')}, ARRAY[${address('pg_rewrite', 'r.oid')}] AS addresses,
    rtrim(pg_get_ruledef(r.oid), ';') || ${firingChange('r.ev_enabled', 'RULE', 'r.rulename')} AS sql
  FROM pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class WHERE r.ev_type <> '1' AND ${IS_USERS_RELATION}`;

const ROW_SECURITY = `
  SELECT 'row security' AS kind, ${RELATION} AS name, ${RELATION_ADDRESS} AS "partOf",
    format('ALTER TABLE %s %s;', ${RELATION}, concat_ws(', ', CASE WHEN c.relrowsecurity THEN 'ENABLE ROW LEVEL SECURITY' END,
      CASE WHEN c.relforcerowsecurity THEN 'FORCE ROW LEVEL SECURITY' END)) AS sql
  FROM pg_class c WHERE (c.relrowsecurity OR c.relforcerowsecurity) AND ${IS_USERS_RELATION}`;

const policies = (ownRole: string | undefined) => `
  SELECT 'policy' AS kind, ${partColumns('p.polname')}, ARRAY[${address('pg_policy', 'p.oid')}] AS addresses,
    ARRAY(SELECT ${address('pg_authid', 'role')} FROM unnest(p.polroles) AS role) AS uses,
    concat(format('CREATE POLICY %I ON %s', p.polname, ${RELATION}), CASE WHEN NOT p.polpermissive THEN ' AS RESTRICTIVE' END,
      ' FOR ' || CASE p.polcmd WHEN 'r' THEN 'SELECT' WHEN 'a' THEN 'INSERT' WHEN 'w' THEN 'UPDATE' WHEN 'd' THEN 'DELETE' END,
      ' TO ' || (SELECT string_agg(name, ', ' ORDER BY name COLLATE "C") FROM (
        SELECT CASE WHEN rolname = ${literal(ownRole ?? null)} THEN 'CURRENT_USER' ELSE quote_ident(rolname) END AS name
        FROM pg_roles WHERE oid = ANY (p.polroles)) AS roles))
      || CASE WHEN p.polqual IS NULL THEN '' ELSE E'\\n  USING (' || pg_get_expr(p.polqual, c.oid) || ')' END
      || CASE WHEN p.polwithcheck IS NULL THEN '' ELSE E'\\n  WITH CHECK (' || pg_get_expr(p.polwithcheck, c.oid) || ')' END || ';' AS sql
  FROM pg_policy p JOIN pg_class c ON c.oid = p.polrelid WHERE ${IS_USERS_RELATION}`;

/** Each query selects `ObjectRow`s. */
export function relationQueries(ownRole: string | undefined): string[] {
  return [
    SEQUENCES,
    SEQUENCE_COLUMNS,
    TABLES,
    FOREIGN_TABLES,
    PARTITIONS,
    VIEWS,
    DEFAULTS,
    CONSTRAINTS,
    INDEXES,
    INDEX_PARTITIONS,
    STATISTICS,
    TRIGGERS,
    RULES,
    ROW_SECURITY,
    policies(ownRole),
  ];
}
