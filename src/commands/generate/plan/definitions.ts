// All that a migration of ours can change, as Postgres itself writes it.
import { USER_SCHEMA, type Database } from '../../../postgres/index.js';
import type { PlannedPartition } from './plan.js';

export interface IndexDefinition {
  readonly schema: string;
  readonly name: string;
  readonly table: string;
  readonly partitions: readonly PlannedPartition[] | null;
  readonly method: string;
  readonly definition: string;
  readonly comment: string | null;
  readonly isUnique: boolean;
  /** It is one partition's share of another index. */
  readonly isAttached: boolean;
  readonly isValid: boolean;
  /** It changes when the index is built again. */
  readonly files: string;
}

/** Something that one statement makes and another removes. */
export interface ObjectDefinition {
  readonly kind: 'extension' | 'function' | 'statistics';
  readonly name: string;
  readonly definition: string;
  /** The table that statistics are on. */
  readonly table: string | null;
  /** These two are a function's. */
  readonly fingerprint: string;
  readonly isIndexed: boolean;
}

export interface CatalogDefinitions {
  readonly indexes: readonly IndexDefinition[];
  readonly objects: readonly ObjectDefinition[];
}

/** Of a row of pg_proc. It is the same in every version of Postgres, and whatever the file's line ends were. */
export const FUNCTION_FINGERPRINT_SQL = `left(encode(sha256(convert_to(regexp_replace(concat(prosrc, proconfig), '[[:space:]]', '', 'g'), 'UTF8')), 'hex'), 12)`;

const PARTITIONS = `
  SELECT json_build_object('schema', nspname, 'name', relname, 'sqlName', relid::text,
    'parent', parentrelid::text, 'isLeaf', isleaf)
  FROM pg_partition_tree(i.indrelid) JOIN pg_class p ON p.oid = relid JOIN pg_namespace s ON s.oid = p.relnamespace
  WHERE level > 0 ORDER BY level, nspname, relname`;

const INDEXES = `
  SELECT n.nspname AS schema, c.relname AS name, i.indrelid::regclass::text AS table,
    CASE WHEN c.relkind = 'I' THEN to_json(ARRAY(${PARTITIONS})) END AS partitions,
    (SELECT amname FROM pg_am WHERE oid = c.relam) AS method,
    pg_get_indexdef(c.oid) AS definition, obj_description(c.oid, 'pg_class') AS comment,
    i.indisunique OR i.indisexclusion AS "isUnique", c.relispartition AS "isAttached", i.indisvalid AS "isValid",
    ARRAY(SELECT pg_relation_filenode(c.oid) UNION SELECT pg_relation_filenode(relid) FROM pg_partition_tree(c.oid)
          ORDER BY 1)::text AS files
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE ${USER_SCHEMA} ORDER BY c.oid`;

const OBJECTS = `
  SELECT 'extension' AS kind, quote_ident(extname) AS name, NULL AS table, oid, '' AS fingerprint, false AS "isIndexed",
    format('CREATE EXTENSION IF NOT EXISTS %I WITH SCHEMA %s', extname, extnamespace::regnamespace) AS definition
  FROM pg_extension
  UNION ALL
  SELECT 'function', p.oid::regprocedure::text, NULL, p.oid, ${FUNCTION_FINGERPRINT_SQL},
    EXISTS (SELECT FROM pg_depend JOIN pg_index ON indexrelid = objid
            WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_proc'::regclass AND refobjid = p.oid),
    rtrim(pg_get_functiondef(p.oid), E'\\n')
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
  WHERE ${USER_SCHEMA} AND prokind <> 'a'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  UNION ALL
  SELECT 'statistics', format('%s.%I', stxnamespace::regnamespace, stxname), stxrelid::regclass::text, oid, '', false,
    regexp_replace(pg_get_statisticsobjdef(oid), '^CREATE STATISTICS', '\\& IF NOT EXISTS')
  FROM pg_statistic_ext
  ORDER BY oid`;

/** With no search path, Postgres qualifies every name that it prints. */
export function readDefinitions(database: Database): Promise<CatalogDefinitions> {
  return database.inRolledBackTransaction(
    async () => ({
      indexes: await database.query<IndexDefinition>(INDEXES),
      objects: await database.query<ObjectDefinition>(OBJECTS),
    }),
    `SET LOCAL search_path = ''`,
  );
}

/** One line for each thing, equal for equal catalogs. A partition's share of an index may go by any name. */
export function describeDefinitions({ indexes, objects }: CatalogDefinitions): string[] {
  return [
    ...indexes.map(
      ({ definition, table, isAttached, isValid }) =>
        (isAttached ? `a share of an index on ${table}` : definition) + (isValid ? '' : ' INVALID'),
    ),
    ...objects.filter(({ kind }) => kind !== 'extension').map(({ definition }) => definition),
  ];
}
