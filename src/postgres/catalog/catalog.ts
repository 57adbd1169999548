import { at } from '../../core/index.js';
import type { Catalog, Index } from '../../sql/index.js';
import { liveValues } from '../mask/boundary.js';
import type { Session } from '../session.js';
import { readHelpers } from './helpers.js';
import { readRoutines, readVolatileNames } from './routines.js';
import { readTables, USER_SCHEMA } from './tables.js';

const INDEXES = `
  SELECT c.oid, c.relname AS name, format('%I.%I', n.nspname, c.relname) AS "sqlName",
    coalesce(pg_partition_root(i.indrelid)::oid, i.indrelid) AS table,
    coalesce(pg_partition_root(c.oid)::oid, c.oid) AS root,
    (SELECT format('%I.%I', n.nspname, relname) FROM pg_class WHERE oid = i.indrelid AND relispartition) AS partition,
    am.amname AS method,
    pg_get_indexdef(c.oid) AS definition,
    pg_get_expr(i.indpred, i.indrelid, true) AS predicate,
    to_json(ARRAY(SELECT DISTINCT a.attname FROM pg_depend d
                  JOIN pg_attribute a ON a.attrelid = d.refobjid AND a.attnum = d.refobjsubid
                  WHERE d.classid = 'pg_class'::regclass AND d.objid = c.oid AND d.refobjid = i.indrelid)) AS columns,
    pg_get_indexdef(c.oid, 1, true) AS expression,
    CASE WHEN pg_opclass_is_visible(class.oid) THEN '' ELSE class.opcnamespace::regnamespace || '.' END || class.opcname AS "operatorClass",
    (SELECT oprname FROM pg_amop JOIN pg_operator o ON o.oid = amopopr
     WHERE amopfamily = class.opcfamily AND amoppurpose = 'o' LIMIT 1) AS operator,
    i.indisvalid AS valid,
    i.indisunique OR i.indisexclusion AS "enforcesConstraint",
    pg_relation_size(c.oid)::float8 AS bytes
  FROM pg_index i
  JOIN pg_class c ON c.oid = i.indexrelid
  JOIN pg_namespace n ON n.oid = c.relnamespace
  JOIN pg_am am ON am.oid = c.relam
  JOIN pg_opclass class ON class.oid = i.indclass[0]
  WHERE ${USER_SCHEMA}
  ORDER BY c.oid`;

const VIEWS = `
  SELECT relname AS name, pg_get_viewdef(c.oid) AS body FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE relkind = 'v' AND ${USER_SCHEMA} ORDER BY c.oid`;

const MAJOR_VERSION = `SELECT current_setting('server_version_num')::int / 10000 AS "majorVersion"`;

/** Indexes can be made inside DO blocks and EXECUTE strings, so only the catalog knows what exists. */
export async function readCatalog(database: Session): Promise<Catalog> {
  const catalog: Catalog = {
    ...at(await database.query<Pick<Catalog, 'majorVersion'>>(MAJOR_VERSION), 0),
    tables: await readTables(database),
    indexes: await database.query<Index>(INDEXES),
    routines: await readRoutines(database),
    volatile: await readVolatileNames(database),
    helpers: await readHelpers(database),
    views: await database.query(VIEWS),
  };
  liveValues()?.noteCatalog(catalog);
  return catalog;
}

export async function readIndexOids(database: Session): Promise<Set<number>> {
  const rows = await database.query<{ oid: number }>('SELECT indexrelid AS oid FROM pg_index');
  return new Set(rows.map(({ oid }) => oid));
}
