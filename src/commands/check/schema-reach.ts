// Most migrations touch tables that no search reads. This hashes the part of a schema that one statement can reach, so that
// a change to any other part needs no rows to be seeded.
import { attempt } from '../../core/index.js';
import {
  hashTableRows,
  listVectorTables,
  onPostgresError,
  readSessionObjects,
  selectNeeded,
  type Database,
  type Query,
  type Schema,
  type SchemaObject,
} from '../../postgres/index.js';
import { baseline, hashText, listSchemaUses, type Project } from '../../project/index.js';

const DYNAMIC_SQL = /\bexecute\b/i;

/**
 * Returns a hash for each query, by name, of the objects and rows that it and its corpora can reach. A query has none if
 * that cannot be known, as when a function builds its SQL from strings. `corpora` are those that will be seeded.
 */
export async function readReachHashes(
  database: Database,
  { project, schema, queries }: { project: Project; schema: Schema; queries: readonly Query[] },
  { corpora }: Pick<Project, 'corpora'>,
): Promise<Map<string, string>> {
  const hashes = new Map<string, string>();
  if (queries.length === 0) return hashes;
  const objects = await readSessionObjects(database);
  const { indexes } = schema.catalog;
  // Neither a for-each's threshold nor the emptiness of a table at the time of an index build shows in the catalog.
  const history = [
    schema.perScope.map(({ ddl }) => [ddl.source.text, ddl.forEach]),
    indexes.filter(({ oid }) => schema.builtEmpty.has(oid)).map(({ sqlName }) => sqlName),
    schema.leftOut.map(({ definition }) => definition),
  ];
  for (const query of queries) {
    const { texts, roles } = listSchemaUses({
      ...project,
      corpora,
      schema: { ...project.schema, sources: [] },
      queries: project.queries.filter(({ name }) => name === query.name),
      candidates: [baseline],
    });
    const searched = listVectorTables(query).map(({ sqlName }) => sqlName);
    const reached = attempt(() => selectNeeded(objects, [...texts, ...searched], roles));
    if (!reached || reached.some(hidesWhatItReads) || texts.some((text) => DYNAMIC_SQL.test(text))) continue;
    const rows = await hashRowsOf(database, reached);
    if (rows) hashes.set(query.name, hashText(JSON.stringify([reached, rows, history])));
  }
  return hashes;
}

/** Hashes the rows that migrations have inserted. It returns undefined if a policy or a privilege hides some. */
function hashRowsOf(database: Database, objects: readonly SchemaObject[]): Promise<string[] | undefined> {
  const tables = objects.filter(({ kind }) => kind === 'table' || kind === 'materialized view');
  const hashAll = async () => {
    const hashes = [];
    for (const { name } of tables) hashes.push(await hashTableRows(database, name));
    return hashes;
  };
  return database
    .inRolledBackTransaction(hashAll, 'SET LOCAL row_security = off')
    .catch(onPostgresError(() => undefined));
}

function hidesWhatItReads({ isWithheld, body = '' }: SchemaObject): boolean {
  return isWithheld === true || DYNAMIC_SQL.test(body);
}
