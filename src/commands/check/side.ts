import { AdvisorError, SandboxError } from '../../core/index.js';
import { allowBuildMemory, withProductionSettings } from '../../corpus/index.js';
import { inspectStatements, type Inspection } from '../../measure/index.js';
import {
  applySchema,
  prepareQuery,
  type Database,
  type Query,
  type Sandbox,
  type Schema,
  type Snapshot,
} from '../../postgres/index.js';
import type { ConfiguredProject } from '../../project/index.js';

/** The base or the head, with its schema applied and its statements reviewed. */
export interface Side extends Inspection {
  readonly project: ConfiguredProject;
  readonly schema: Schema;
  /** The schema with no rows. */
  readonly empty: Snapshot;
  /** Each query ready to be measured, or why it cannot be. */
  readonly prepared: ReadonlyMap<string, Query | AdvisorError>;
}

/** `head` is the project whose corpora both sides are measured on. */
export function openSide(sandbox: Sandbox, project: ConfiguredProject, head = project): Promise<Side> {
  return sandbox.empty.withCopy(async (database) => {
    const schema = await applySchema(database, project.schema);
    const reviewed = await review(database, project, schema, head);
    await allowBuildMemory(database, project);
    return { ...reviewed, empty: await database.snapshot() };
  });
}

/** For a project with the same schema. Its statements are bound to that very database, so both can share builds. */
export function openBeside(
  { schema, empty, project: head }: Side,
  project: ConfiguredProject,
): Promise<Side> {
  return empty.withCopy(async (database) => ({ ...(await review(database, project, schema, head)), empty }));
}

/** Turns a failure that the project is to blame for into a value. Any other is thrown again. */
export function catchProjectError(error: unknown): AdvisorError {
  if (error instanceof AdvisorError && !(error instanceof SandboxError)) return error;
  throw error;
}

async function review(database: Database, given: ConfiguredProject, schema: Schema, head: ConfiguredProject) {
  const project = await withProductionSettings(database, given, schema, head);
  const inspection = await inspectStatements(database, project, schema);
  const prepared = new Map<string, Query | AdvisorError>();
  for (const query of inspection.queries) {
    prepared.set(query.name, await prepareQuery(database, query).catch(catchProjectError));
  }
  return { ...inspection, project, schema, prepared };
}
