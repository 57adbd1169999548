// Finds what a candidate's DDL changes, by comparing the catalog's definitions before and after it.
import { at, uniqueBy } from '../../../core/index.js';
import {
  hasForEach,
  IS_VECTOR_INDEX,
  rethrowAtSource,
  runStatement,
  USER_SCHEMA,
  type Database,
  type ForEachDdl,
} from '../../../postgres/index.js';
import type { Candidate, Ddl } from '../../../project/index.js';
import {
  applyEdits,
  errorAt,
  findNodes,
  hashedIndexName,
  isVectorIndex,
  tokenize,
  tokensOf,
  type Source,
} from '../../../sql/index.js';
import { qualifiedIndexName, withOneLineLiterals } from '../sql-text.js';
import {
  unsafeStatementError,
  type IndexPerScope,
  type IndexSet,
  type MigrationPlan,
  type PlannedPartition,
  type PlannedTable,
  type ReversibleChange,
  type SingleIndex,
} from './plan.js';

type SchemaChanges = Pick<
  MigrationPlan,
  'builds' | 'drops' | 'additions' | 'removals' | 'replacements' | 'tables'
> & {
  /** Indexes that are rebuilt. Each gets a new name, so that the old one can serve until the new one is ready. */
  readonly renamed: readonly { readonly from: string; readonly to: string }[];
};

const APPLY_HELP = 'it must apply to the schema with no rows in it, where there are no per-scope indexes yet';

interface IndexDefinition {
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
interface ObjectDefinition {
  readonly kind: 'extension' | 'function' | 'statistics';
  readonly name: string;
  readonly definition: string;
  /** For statistics, the table that they are on. */
  readonly table: string | null;
  /** `fingerprint` and `isIndexed` apply only to functions. */
  readonly fingerprint: string;
  readonly isIndexed: boolean;
}

/** Everything in the catalog that a generated migration can change, as Postgres prints it. */
interface CatalogDefinitions {
  readonly indexes: readonly IndexDefinition[];
  readonly objects: readonly ObjectDefinition[];
}

/** Hashes the body and settings of a pg_proc row. The hash ignores white space, and is the same in every Postgres version. */
export const FUNCTION_FINGERPRINT_SQL = `left(encode(sha256(convert_to(regexp_replace(concat(prosrc, proconfig), '[[:space:]]', '', 'g'), 'UTF8')), 'hex'), 12)`;

const PARTITIONS = `
  SELECT json_build_object('schema', nspname, 'name', relname, 'sqlName', relid::text,
    'parent', parentrelid::text, 'isLeaf', isleaf)
  FROM pg_partition_tree(i.indrelid) JOIN pg_class p ON p.oid = relid JOIN pg_namespace s ON s.oid = p.relnamespace
  WHERE level > 0 ORDER BY level, nspname, relname`;

const INDEXES = `
  SELECT n.nspname AS schema, c.relname AS name, i.indrelid::regclass::text AS table,
    CASE WHEN c.relkind = 'I' THEN to_json(ARRAY(${PARTITIONS})) END AS partitions,
    ${IS_VECTOR_INDEX} AS "isVector",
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

/**
 * Runs a candidate's DDL on the empty schema, and reads the result from the catalog. The plan therefore
 * holds the net effect, as Postgres prints it, however the candidate's file is written.
 */
export async function findSchemaChanges(database: Database, { ddl }: Candidate): Promise<SchemaChanges> {
  const before = await readDefinitions(database);
  let after = before;
  const createdBy = new Map<string, Ddl>();
  for (const each of ddl) {
    const statement = hasForEach(each) ? withNullScope(each) : each.source;
    await runStatement(database, statement, each.node).catch(rethrowAtSource(each.source, APPLY_HELP, null));
    const refuse = (cause: string, help: string) => unsafeStatementError(each.source, cause, help);
    const previous = after;
    after = await readDefinitions(database);
    for (const index of indexesMissingFrom(previous, after)) createdBy.set(qualifiedIndexName(index), each);
    if (indexesMissingFrom(after, previous).some(({ isUnique }) => isUnique)) {
      throw refuse('it takes away a unique index', 'name only the indexes that searches use');
    }
    // If an indexed function changes, then for a time some index holds values of one version and is searched with the other.
    const changed = after.objects.find((object) => {
      const old = findObject(before, object);
      return old && old.definition !== object.definition && (old.isIndexed || object.isIndexed);
    });
    if (changed) {
      const help = 'give the new function a name of its own';
      throw refuse(`${changed.name} changes, and an index is built on it`, help);
    }
  }

  const drops = indexesMissingFrom(after, before).map((index) => indexToDrop(index, after));
  const builds: IndexSet[] = [];
  const renamed = [];
  for (const index of indexesMissingFrom(before, after)) {
    const isTaken = before.indexes.some((old) => qualifiedIndexName(old) === qualifiedIndexName(index));
    const set = indexToBuild(index, createdBy.get(qualifiedIndexName(index)), isTaken, drops);
    builds.push(set);
    if (isTaken) renamed.push({ from: index.name, to: set.name });
  }
  const objects = objectChanges(before, after);
  const affected = [...[...builds, ...drops].map(({ table }) => table), ...objects.tables];
  const tables = uniqueBy(affected, ({ sqlName }) => sqlName);
  return { ...objects, builds, drops, removals: [], tables, renamed };
}

/** The indexes of `whole` that `part` lacks, or has with another definition or other files. A partition's attached index is skipped. */
function indexesMissingFrom(part: CatalogDefinitions, whole: CatalogDefinitions): IndexDefinition[] {
  const key = ({ definition, files }: IndexDefinition) => `${files} ${definition}`;
  const kept = new Set(part.indexes.map(key));
  return whole.indexes.filter((index) => !index.isAttached && !kept.has(key(index)));
}

/**
 * Keeps the name that the candidate gave a single index, if that name is free. Any other index is named with a
 * hash of its definition: a name that Postgres picks depends on what else exists, and a taken one is still in use.
 */
function indexToBuild(
  index: IndexDefinition,
  statement: Ddl | undefined,
  isTaken: boolean,
  drops: readonly SingleIndex[],
): IndexSet {
  const one = toSingleIndex(index);
  const isNamed = findNodes(statement?.node, 'IndexStmt').some(({ idxname }) => idxname !== undefined);
  const stem = isNamed || isTaken ? index.name : index.name.replace(/_idx\d*$/, '');
  let name = hashedIndexName(stem, `${stem} ${index.table} ${one.body}`);
  while (drops.some((old) => old.name === name)) name = hashedIndexName(stem, name);
  if (statement && hasForEach(statement)) {
    const template = extractIndexTemplate(one.body, statement);
    return { kind: 'per-scope', schema: one.schema, name, table: one.table, template, ...statement.forEach };
  }
  return isNamed && !isTaken ? one : { ...one, name };
}

function indexToDrop(index: IndexDefinition, after: CatalogDefinitions): SingleIndex {
  const one = toSingleIndex(index);
  if (!isVectorIndex(index)) return one;
  const duplicates = after.indexes.filter(
    (other) => other.table === index.table && toSingleIndex(other).body === one.body,
  );
  return { ...one, retired: { isOnlyCopy: duplicates.length === 0 } };
}

function toSingleIndex(index: IndexDefinition): SingleIndex {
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

function objectChanges(before: CatalogDefinitions, after: CatalogDefinitions) {
  const additions: ReversibleChange[] = [];
  const replacements: ReversibleChange[] = [];
  const tables: PlannedTable[] = [];
  for (const object of after.objects) {
    const old = findObject(before, object);
    if (old?.definition === object.definition) continue;
    const fingerprints = old && [old.fingerprint, object.fingerprint];
    (old ? replacements : additions).push({
      name: `the ${object.kind} ${object.name}`,
      apply: object.definition,
      undo: old ? old.definition : dropStatement(object),
      routine: object.kind === 'function' ? { signature: object.name, fingerprints } : undefined,
    });
    if (object.table !== null) tables.push({ sqlName: object.table });
  }
  return { additions, replacements, tables };
}

function findObject({ objects }: CatalogDefinitions, { kind, name }: ObjectDefinition) {
  return objects.find((object) => object.kind === kind && object.name === name);
}

/** An extension is never dropped, because production may have had it before the migration. */
function dropStatement({ kind, name }: ObjectDefinition): string | undefined {
  if (kind === 'extension') return undefined;
  return `DROP ${kind === 'function' ? 'ROUTINE' : 'STATISTICS'} IF EXISTS ${name}`;
}

/**
 * A for-each statement with NULL in place of the scope's values. Postgres keeps each NULL, with a cast, in the
 * definition that it prints, so that definition can serve as the template for every scope.
 */
function withNullScope({ source, variables }: ForEachDdl): Source {
  const on = tokenize(source).tokens.find(({ keyword }) => keyword === 'ON')?.start ?? 0;
  const edits = variables.map((variable) => {
    if (variable.as === 'literal') return { ...variable, text: ' NULL' };
    // A variable before ON is in the index's name, which `indexToBuild` replaces anyway.
    if (variable.start < on) return { ...variable, text: ' per_scope' };
    const message = "no safe migration can be written where a scope's value names a table or a column";
    throw errorAt(source, variable.start, message, `compare with :'${variable.column}' in the WHERE clause`);
  });
  return { ...source, text: applyEdits(source.text, edits) };
}

/** Splits an index's definition at the NULLs that `withNullScope` put in. */
function extractIndexTemplate(
  body: string,
  { source, variables, forEach }: ForEachDdl,
): IndexPerScope['template'] {
  const tokens = tokensOf(body);
  const nulls = tokens.filter(({ keyword }, index) => keyword === 'NULL' && tokens[index + 1]?.text === '::');
  const values = variables.filter(({ as }) => as === 'literal');
  if (nulls.length !== values.length) {
    const message = "the places of the scope's values cannot be told in Postgres's form of this index";
    throw errorAt(source, 0, message, "compare with each value plainly, as in WHERE column = :'column'");
  }
  const parts = nulls.flatMap(({ start }, index) => [
    body.slice(nulls[index - 1]?.end ?? 0, start),
    forEach.columns.indexOf(at(values, index).column),
  ]);
  return [...parts, body.slice(nulls.at(-1)?.end ?? 0)];
}

/** Reads with an empty search path, so that Postgres prints every name with its schema. */
export function readDefinitions(database: Database): Promise<CatalogDefinitions> {
  return database.inRolledBackTransaction(
    async () => ({
      indexes: await database.query<IndexDefinition>(INDEXES),
      objects: await database.query<ObjectDefinition>(OBJECTS),
    }),
    `SET LOCAL search_path = ''`,
  );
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
