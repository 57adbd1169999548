import { uniqueBy } from '../../../core/index.js';
import { hasForEach, rethrowAtSource, runStatement, type Database } from '../../../postgres/index.js';
import type { Candidate, Ddl } from '../../../project/index.js';
import { findNodes, hashedIndexName, isVectorIndex, tokensOf } from '../../../sql/index.js';
import { qualifiedIndexName, withOneLineLiterals } from '../sql-text.js';
import {
  readDefinitions,
  type CatalogDefinitions,
  type IndexDefinition,
  type ObjectDefinition,
} from './definitions.js';
import type { IndexSet, MigrationPlan, PlannedTable, ReversibleChange, SingleIndex } from './plan.js';
import { unsafeStatementError } from './supported.js';
import { extractIndexTemplate, withNullScope } from './template.js';

export type SchemaChanges = Pick<
  MigrationPlan,
  'builds' | 'drops' | 'additions' | 'removals' | 'replacements' | 'tables'
> & {
  /** Indexes that are built again, and so get another name. */
  readonly renamed: readonly { readonly from: string; readonly to: string }[];
};

const HELP = 'it must apply to the schema with no rows in it, where there are no per-scope indexes yet';

/**
 * Runs a candidate's DDL on the empty schema, and reads what it did from the catalog. So the plan has
 * the net effect, in Postgres's own words, however the file is written.
 */
export async function findSchemaChanges(database: Database, { ddl }: Candidate): Promise<SchemaChanges> {
  const before = await readDefinitions(database);
  let after = before;
  const makers = new Map<string, Ddl>();
  for (const each of ddl) {
    const statement = hasForEach(each) ? withNullScope(each) : each.source;
    await runStatement(database, statement, each.node).catch(rethrowAtSource(each.source, HELP, null));
    const previous = after;
    after = await readDefinitions(database);
    for (const index of missingFrom(previous, after)) makers.set(qualifiedIndexName(index), each);
    if (missingFrom(after, previous).some(({ isUnique }) => isUnique)) {
      throw unsafeStatementError(
        each.source,
        'it takes away a unique index',
        'name only the indexes that searches use',
      );
    }
    // Whichever came first, some index would hold the values of another function than the one it is searched with.
    const changed = after.objects.find((object) => {
      const old = formerOf(object, before);
      return old && old.definition !== object.definition && (old.isIndexed || object.isIndexed);
    });
    if (changed) {
      throw unsafeStatementError(
        each.source,
        `${changed.name} changes, and an index is built on it`,
        'give the new function a name of its own',
      );
    }
  }

  const drops = missingFrom(after, before).map((index) => toDrop(index, after));
  const built = missingFrom(before, after).map((index) => {
    const isTaken = before.indexes.some((old) => qualifiedIndexName(old) === qualifiedIndexName(index));
    return { index, isTaken, set: setFor(index, makers.get(qualifiedIndexName(index)), isTaken, drops) };
  });
  const builds = built.map(({ set }) => set);
  const objects = objectChanges(before, after);
  const tables = [...[...builds, ...drops].map(({ table }) => table), ...objects.tables];
  return {
    ...objects,
    builds,
    drops,
    removals: [],
    tables: uniqueBy(tables, ({ sqlName }) => sqlName),
    renamed: built.flatMap(({ index, isTaken, set }) => (isTaken ? { from: index.name, to: set.name } : [])),
  };
}

/** The declared indexes of `whole` that `part` does not have as they are. */
function missingFrom(part: CatalogDefinitions, whole: CatalogDefinitions): IndexDefinition[] {
  const keyOf = ({ definition, files }: IndexDefinition) => `${files} ${definition}`;
  const kept = new Set(part.indexes.map(keyOf));
  return whole.indexes.filter((index) => !index.isAttached && !kept.has(keyOf(index)));
}

/**
 * A name that Postgres chose depends on what else exists, and one that is taken is needed until the
 * old index goes. Both give way to a name that follows from the definition.
 */
function setFor(
  index: IndexDefinition,
  maker: Ddl | undefined,
  isTaken: boolean,
  drops: readonly SingleIndex[],
): IndexSet {
  const one = oneIndex(index);
  const isNamed = findNodes(maker?.node, 'IndexStmt').some(({ idxname }) => idxname !== undefined);
  const stem = isNamed || isTaken ? index.name : index.name.replace(/_idx\d*$/, '');
  let name = hashedIndexName(stem, `${stem} ${index.table} ${one.body}`);
  while (drops.some((old) => old.name === name)) name = hashedIndexName(stem, name);
  if (maker && hasForEach(maker)) {
    const { schema, table, body } = one;
    return {
      kind: 'per-scope',
      schema,
      name,
      table,
      template: extractIndexTemplate(body, maker),
      ...maker.forEach,
    };
  }
  return isNamed && !isTaken ? one : { ...one, name };
}

function toDrop(index: IndexDefinition, after: CatalogDefinitions): SingleIndex {
  const one = oneIndex(index);
  if (!isVectorIndex(index)) return one;
  const twins = after.indexes.filter(
    (other) => other.table === index.table && oneIndex(other).body === one.body,
  );
  return { ...one, retired: { isSole: twins.length === 0 } };
}

function oneIndex({ schema, name, table, partitions, definition, comment }: IndexDefinition): SingleIndex {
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
  const [additions, replacements]: [ReversibleChange[], ReversibleChange[]] = [[], []];
  const tables: PlannedTable[] = [];
  for (const object of after.objects) {
    const old = formerOf(object, before);
    if (old?.definition === object.definition) continue;
    const fingerprints = old && [old.fingerprint, object.fingerprint];
    (old ? replacements : additions).push({
      name: `the ${object.kind} ${object.name}`,
      apply: object.definition,
      undo: old ? old.definition : removalOf(object),
      routine: object.kind === 'function' ? { signature: object.name, fingerprints } : undefined,
    });
    if (object.table !== null) tables.push({ sqlName: object.table });
  }
  return { additions, replacements, tables };
}

function formerOf(object: ObjectDefinition, before: CatalogDefinitions): ObjectDefinition | undefined {
  return before.objects.find(({ kind, name }) => kind === object.kind && name === object.name);
}

/** An extension stays, since production may have had it already. */
function removalOf({ kind, name }: ObjectDefinition): string | undefined {
  if (kind === 'extension') return undefined;
  return `DROP ${kind === 'function' ? 'ROUTINE' : 'STATISTICS'} IF EXISTS ${name}`;
}
