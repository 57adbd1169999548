// The steps that come before any corpus: applying the schema, and binding each statement to it.
import {
  applySchema,
  bindStatement,
  prepareQuery,
  setConfigSql,
  type Database,
  type Query,
  type Schema,
  type Snapshot,
} from '../postgres/index.js';
import { listSchemaUses, type Project } from '../project/index.js';
import { withProductionSettings } from './live/server.js';

/** A project whose schema has been applied and whose statements have been bound. Every corpus starts from one. */
export interface PreparedProject {
  readonly project: Project;
  readonly schema: Schema;
  /** A snapshot of the database after the migrations, before any corpus is loaded. */
  readonly empty: Snapshot;
  readonly queries: readonly Query[];
  readonly seed: number;
  /** By query name: index predicates whose constants should become the largest generated scopes. */
  readonly leadingPredicates?: ReadonlyMap<string, readonly string[]>;
}

const BUILD_MEMORY = 'maintenance_work_mem';

/** Applies the schema to an empty database, and checks each statement against it. */
export async function prepareProject(
  database: Database,
  given: Project,
  seed: number,
): Promise<PreparedProject> {
  const schema = await applySchema(database, given.schema, listSchemaUses(given));
  const project = await withProductionSettings(database, given, schema);
  const queries = [];
  for (const query of project.queries) {
    queries.push(await prepareQuery(database, await bindStatement(database, query, project, schema)));
  }
  await allowBuildMemory(database, project);
  return { project, schema, queries, seed, empty: await database.snapshot() };
}

/**
 * Lets index builds use the config's `maintenance_work_mem`, if it sets one. Postgres converts the value to bytes.
 * An invalid value needs no handling here, because binding a statement has already checked the settings.
 */
export async function allowBuildMemory(database: Database, { plannerSettings }: Project): Promise<void> {
  const given = Object.entries(plannerSettings).find(([name]) => name.toLowerCase() === BUILD_MEMORY);
  if (!given) return;
  const [row] = await database.inRolledBackTransaction(
    () =>
      database.query<{ bytes: number }>(
        'SELECT 1024 * setting::float8 AS bytes FROM pg_settings WHERE name = $1',
        [BUILD_MEMORY],
      ),
    `SELECT ${setConfigSql(...given)}`,
  );
  database.host.raiseLimits({ buildMemoryBytes: row?.bytes });
}
