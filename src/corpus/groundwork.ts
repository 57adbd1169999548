import type { Project } from '../project/project.js';
import { bindStatement } from '../query/bind.js';
import { prepareQuery } from '../query/prepare.js';
import type { Query } from '../query/query.js';
import type { Database, Snapshot } from '../sandbox/database.js';
import { applySchema, type Schema } from '../sandbox/schema.js';

/** What every corpus starts from. */
export interface Groundwork {
  readonly project: Project;
  readonly schema: Schema;
  /** The schema with no rows. */
  readonly empty: Snapshot;
  readonly queries: readonly Query[];
  readonly seed: number;
  /** Aborted when the run is to stop. */
  readonly signal?: AbortSignal;
  /** For each query, predicates whose values are to be the largest generated scopes. */
  readonly leadingPredicates?: ReadonlyMap<string, readonly string[]>;
}

/** Applies the schema to an empty database, and checks each statement against it. */
export async function layGroundwork(database: Database, project: Project, seed: number): Promise<Groundwork> {
  const schema = await applySchema(database, project.schema);
  const queries = [];
  for (const query of project.queries) {
    queries.push(await prepareQuery(database, await bindStatement(database, query, project, schema)));
  }
  return { project, schema, queries, seed, empty: await database.snapshot() };
}
