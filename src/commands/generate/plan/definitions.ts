// Reads the definitions of everything that a generated migration can change, as Postgres prints them.
import { IS_VECTOR_INDEX, USER_SCHEMA, type Session } from '../../../postgres/index.js';
import { tokensOf } from '../../../sql/index.js';
import { withOneLineLiterals } from '../sql-text.js';
import type { PlannedPartition, SingleIndex } from './plan.js';

export interface IndexDefinition {
  readonly schema: string;
  readonly name: string;
  readonly table: string;
  readonly partitions: readonly PlannedPartition[] | null;
  readonly isVector: boolean;
  readonly definition: string;
  readonly comment: string | null;
  readonly isUnique: boolean;
  /** Whether this is a partition's index, attached to a partitioned index. */
  readonly isAttached: boolean;
  readonly isValid: boolean;
  /** The index's file nodes, which change when it is rebuilt. */
  readonly files: string;
}

/** An object other than an index that a migration can create. */
export interface ObjectDefinition {
  readonly kind: 'extension' | 'function' | 'statistics';
  readonly name: string;
  readonly definition: string;
  /** For statistics, the table that they are on. */
  readonly table: string | null;
  /** The last three apply only to functions. `settings` holds each SET clause as `name=value`. */
  readonly settings: readonly string[] | null;
  readonly fingerprint: string;
  readonly isIndexed: boolean;
}

/** Everything in the catalog that a generated migration can change, as Postgres prints it. */
export interface CatalogDefinitions {
  readonly indexes: readonly IndexDefinition[];
  readonly objects: readonly ObjectDefinition[];
}

/** Hashes the body and settings of a pg_proc row. The hash ignores white space, and is the same in every Postgres version. */
export const FUNCTION_FINGERPRINT_SQL = `left(encode(sha256(convert_to(regexp_replace(concat(prosrc, proconfig), '[[:space:]]', '', 'g'), 'UTF8')), 'hex'), 12)`;

/** Makes Postgres print every name with its schema, and every value in a form that any database reads the same. */
export const PORTABLE_OUTPUT = `SET LOCAL search_path = ''; SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = postgres; SET LOCAL TimeZone = UTC`;

/** Selects the partitions of a table as a JSON array. It needs an empty search path. */
export const partitionsSql = (table: string) => `to_json(ARRAY(
  SELECT json_build_object('schema', nspname, 'name', relname, 'sqlName', relid::text,
    'parent', parentrelid::text, 'isLeaf', isleaf)
  FROM pg_partition_tree(${table}) JOIN pg_class p ON p.oid = relid JOIN pg_namespace s ON s.oid = p.relnamespace
  WHERE level > 0 ORDER BY level, nspname, relname))`;

const INDEXES = `
  SELECT n.nspname AS schema, c.relname AS name, i.indrelid::regclass::text AS table,
    CASE WHEN c.relkind = 'I' THEN ${partitionsSql('i.indrelid')} END AS partitions,
    ${IS_VECTOR_INDEX} AS "isVector",
    pg_get_indexdef(c.oid) AS definition, obj_description(c.oid, 'pg_class') AS comment,
    i.indisunique OR i.indisexclusion AS "isUnique", c.relispartition AS "isAttached", i.indisvalid AS "isValid",
    ARRAY(SELECT pg_relation_filenode(c.oid) UNION SELECT pg_relation_filenode(relid) FROM pg_partition_tree(c.oid)
          ORDER BY 1)::text AS files
  FROM pg_index i JOIN pg_class c ON c.oid = i.indexrelid JOIN pg_namespace n ON n.oid = c.relnamespace
  WHERE ${USER_SCHEMA} ORDER BY c.oid`;

const OBJECTS = `
  SELECT 'extension' AS kind, quote_ident(extname) AS name, NULL AS table, oid, NULL::text[] AS settings, '' AS fingerprint, false AS "isIndexed",
    format('CREATE EXTENSION IF NOT EXISTS %I WITH SCHEMA %s', extname, extnamespace::regnamespace) AS definition
  FROM pg_extension
  UNION ALL
  SELECT 'function', p.oid::regprocedure::text, NULL, p.oid, proconfig, ${FUNCTION_FINGERPRINT_SQL},
    EXISTS (SELECT FROM pg_depend JOIN pg_index ON indexrelid = objid
            WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_proc'::regclass AND refobjid = p.oid),
    rtrim(pg_get_functiondef(p.oid), E'\\n')
  FROM pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
  WHERE ${USER_SCHEMA} AND prokind <> 'a'
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e')
  UNION ALL
  SELECT 'statistics', format('%s.%I', stxnamespace::regnamespace, stxname), stxrelid::regclass::text, oid, NULL, '', false,
    regexp_replace(pg_get_statisticsobjdef(oid), '^CREATE STATISTICS', '\\& IF NOT EXISTS')
  FROM pg_statistic_ext
  ORDER BY oid`;

export function readDefinitions(database: Session): Promise<CatalogDefinitions> {
  return database.inRolledBackTransaction(
    async () => ({
      indexes: await database.query<IndexDefinition>(INDEXES),
      objects: await database.query<ObjectDefinition>(OBJECTS),
    }),
    PORTABLE_OUTPUT,
  );
}

export function readIndexDefinitions(session: Session): Promise<IndexDefinition[]> {
  return session.inRolledBackTransaction(() => session.query(INDEXES), PORTABLE_OUTPUT);
}

/** One line for each definition, for comparing catalogs. It leaves out extensions, and the names of partitions' indexes. */
export function describeDefinitions({ indexes, objects }: CatalogDefinitions): string[] {
  return [
    ...indexes.map(
      ({ definition, table, isAttached, isValid }) =>
        (isAttached ? `a share of an index on ${table}` : definition) + (isValid ? '' : ' INVALID'),
    ),
    ...objects.filter(({ kind }) => kind !== 'extension').map(({ definition }) => definition),
  ];
}

export function toSingleIndex(index: IndexDefinition): SingleIndex {
  const { schema, name, table, partitions, definition, comment } = index;
  const using = tokensOf(definition).find(({ keyword }) => keyword === 'USING');
  return {
    kind: 'one',
    schema,
    name,
    table: { sqlName: table, partitions: partitions ?? undefined },
    body: withOneLineLiterals(definition.slice(using?.start)),
    comment: comment ?? undefined,
  };
}
