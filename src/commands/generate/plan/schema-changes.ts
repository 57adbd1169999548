// Finds what a candidate's DDL changes, by comparing the catalog's definitions before and after it.
import { at, unique, uniqueBy } from '../../../core/index.js';
import type { PreparedProject } from '../../../corpus/index.js';
import {
  hasForEach,
  loadPgvector,
  rethrowAtSource,
  runStatement,
  useSearchPath,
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
  scopeSetName,
  tokenize,
  tokensOf,
  type Source,
} from '../../../sql/index.js';
import { oneLineLiteral, qualifiedName } from '../sql-text.js';
import {
  readDefinitions,
  toSingleIndex,
  type CatalogDefinitions,
  type IndexDefinition,
  type ObjectDefinition,
} from './definitions.js';
import {
  unsafeStatementError,
  type IndexPerScope,
  type IndexSet,
  type MigrationPlan,
  type PlannedTable,
  type ReversibleChange,
  type SingleIndex,
} from './plan.js';
import { SAFE_TO_STORE } from './settings.js';

type SchemaChanges = Pick<
  MigrationPlan,
  'builds' | 'drops' | 'additions' | 'removals' | 'replacements' | 'tables'
> & {
  /** Indexes that are rebuilt. Each gets a new name, so that the old one can serve until the new one is ready. */
  readonly renamed: readonly { readonly from: string; readonly to: string }[];
};

const APPLY_HELP = 'it must apply to the schema with no rows in it, where there are no per-scope indexes yet';

/**
 * Runs a candidate's DDL on the empty schema, and reads the result from the catalog. The plan therefore
 * holds the net effect, as Postgres prints it, however the candidate's file is written.
 */
export function findSchemaChanges(
  candidate: Candidate,
  { empty, schema, queries }: PreparedProject,
): Promise<SchemaChanges> {
  return empty.withCopy(async (database) => {
    await loadPgvector(database, schema.vectorSchema);
    await useSearchPath(database, at(queries, 0).searchPath);
    return applyAndCompare(database, candidate);
  });
}

async function applyAndCompare(database: Database, { ddl }: Candidate): Promise<SchemaChanges> {
  const before = await readDefinitions(database);
  let after = before;
  const createdBy = new Map<string, Ddl>();
  for (const each of ddl) {
    const statement = hasForEach(each) ? withNullScope(each) : each.source;
    await runStatement(database, statement, each.node).catch(rethrowAtSource(each.source, APPLY_HELP, null));
    const refuse = (cause: string, help: string) =>
      unsafeStatementError({ source: each.source, cause, help });
    const previous = after;
    after = await readDefinitions(database);
    for (const index of indexesMissingFrom(previous, after)) createdBy.set(qualifiedName(index), each);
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
    const isTaken = before.indexes.some((old) => qualifiedName(old) === qualifiedName(index));
    const set = indexToBuild(index, createdBy.get(qualifiedName(index)), isTaken, drops);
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
  const identity = `${stem} ${index.table} ${one.body}`;
  if (statement && hasForEach(statement)) {
    const { schema, table } = one;
    const template = extractIndexTemplate(one.body, statement);
    const name = scopeSetName(stem, identity);
    return { kind: 'per-scope', schema, name, table, template, ...statement.forEach };
  }
  let name = hashedIndexName(stem, identity);
  while (drops.some((old) => old.name === name)) name = hashedIndexName(stem, name);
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
      ...(old && alterSettings(old, object)),
      routine: object.kind === 'function' ? { signature: object.name, fingerprints } : undefined,
    });
    if (object.table !== null) tables.push({ sqlName: object.table });
  }
  return { additions, replacements, tables };
}

/** If a function differs only in its settings, returns the ALTER statements that make and undo that change. */
function alterSettings(old: ObjectDefinition, changed: ObjectDefinition) {
  const withoutSettings = ({ definition }: ObjectDefinition) => {
    const body = definition.search(/^(AS |BEGIN ATOMIC|RETURN )/m);
    return definition.slice(0, body).replace(/^ SET .*\n/gm, '') + definition.slice(body);
  };
  if (old.kind !== 'function' || withoutSettings(old) !== withoutSettings(changed)) return undefined;
  const valuesOf = ({ settings }: ObjectDefinition) =>
    new Map(settings?.map((each) => [each.replace(/=.*/s, ''), each.replace(/.*?=/s, '')]));
  const [before, after] = [valuesOf(old), valuesOf(changed)];
  const names = unique([...after.keys(), ...before.keys()]).filter(
    (name) => before.get(name) !== after.get(name),
  );
  // A list, as in search_path, would need each item quoted. An undone RESET would move the clause to the end.
  if (!names.every((name) => SAFE_TO_STORE.test(name) && after.has(name))) return undefined;
  const alter = (values: ReadonlyMap<string, string>) => {
    const clause = (name: string, value = values.get(name)) =>
      value === undefined ? `RESET ${name}` : `SET ${name} = ${oneLineLiteral(value)}`;
    return [`ALTER FUNCTION ${changed.name}`, ...names.map((name) => clause(name))].join('\n  ');
  };
  return { apply: alter(after), undo: alter(before), onlySettings: true };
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
    const message = "no safe migration can be written where a tenant's value names a table or a column";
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
    const message =
      "advisor cannot find the tenant's values in the definition that Postgres gives for this index";
    throw errorAt(source, 0, message, "compare with each value plainly, as in WHERE column = :'column'");
  }
  const parts = nulls.flatMap(({ start }, index) => [
    body.slice(nulls[index - 1]?.end ?? 0, start),
    forEach.columns.indexOf(at(values, index).column),
  ]);
  return [...parts, body.slice(nulls.at(-1)?.end ?? 0)];
}
