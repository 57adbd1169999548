// Applies the schema that captured searches are bound to, and compares one schema with another.
import { ignoreRefusal } from '../../core/index.js';
import {
  applySchema,
  readSessionObjects,
  selectNeeded,
  type Sandbox,
  type SchemaObject,
} from '../../postgres/index.js';
import { listSchemaUses, loadSchemaOnly, type Project } from '../../project/index.js';
import { findApplications } from '../init/applications.js';
import { findSchemasBeside } from '../init/find-schema.js';
import { findRunner } from '../init/runners.js';
import type { DraftingContext } from './draft.js';
import type { CaptureProject } from './project.js';
import type { CapturedSchema } from './update.js';

export type AppliedSchema = Pick<DraftingContext, 'database' | 'schema' | 'project'>;

/** Loads a project that has the config's scripts, around either the given schema or the config's own. */
export async function loadWithSchema(
  project: CaptureProject,
  schema: CapturedSchema | undefined,
): Promise<Project> {
  const { root, config, configError, schemaFile } = project;
  if (!schema) return loadSchemaOnly(root, config, configError);
  const { before, after } = config.schema;
  const own = 'config' in schema ? schema.config : {};
  const loaded = await loadSchemaOnly(root, { ...config, schema: { ...own, before, after } }, configError);
  const scripts = [
    ...loaded.schema.scripts,
    ...('text' in schema ? [{ file: schemaFile, text: schema.text }] : []),
  ];
  return { ...loaded, schema: { ...loaded.schema, scripts } };
}

/** Runs `work` on a database that has a project's schema. `texts` are the statements that will be bound there. */
export function withSchema<T>(
  sandbox: Sandbox,
  project: Project,
  texts: readonly string[],
  work: (applied: AppliedSchema) => Promise<T>,
): Promise<T> {
  return sandbox.empty.withCopy(async (database) => {
    const uses = listSchemaUses(project);
    const schema = await applySchema(database, project.schema, { ...uses, texts: [...uses.texts, ...texts] });
    return work({ database, schema, project });
  });
}

/** Applies a project's schema, and returns what some statements need of it. */
export function readNeeded(
  sandbox: Sandbox,
  project: Project,
  texts: readonly string[],
): Promise<SchemaObject[]> {
  return withSchema(sandbox, project, texts, async ({ database, schema }) => {
    const canLogIn = new Map(schema.logins.map((each) => [each.name, each.canLogIn === true]));
    return selectNeeded(await readSessionObjects(database, { ownRole: database.user, canLogIn }), texts);
  });
}

/** Lists the project's SQL migrations and schema files. Applying one of them runs none of the project's code. */
export async function findSqlSchemas({ root, folder }: CaptureProject): Promise<CapturedSchema[]> {
  const { schemaFiles } = (await findApplications(root)).chosen;
  const files = schemaFiles.filter((file) => !file.startsWith(`${folder}/`));
  const schemas = await findSchemasBeside(await findRunner(root, files), root, files);
  return schemas.filter(({ guess }) => guess === undefined).map(({ value }) => ({ config: value }));
}

/** Returns the first of the project's own schemas that applies, and that `fits` what the statements need. */
export async function findFittingSchema(
  sandbox: Sandbox,
  project: CaptureProject,
  texts: readonly string[],
  fits: (needed: readonly SchemaObject[]) => boolean,
): Promise<CapturedSchema | undefined> {
  for (const schema of await findSqlSchemas(project)) {
    const needed = await loadWithSchema(project, schema)
      .then((loaded) => readNeeded(sandbox, loaded, texts))
      .catch(ignoreRefusal);
    if (needed && fits(needed)) return schema;
  }
  return undefined;
}

/** Names the objects that one list has and the other lacks or defines otherwise. */
export function findDifferingObjects(a: readonly SchemaObject[], b: readonly SchemaObject[]): SchemaObject[] {
  const lackedBy = (others: readonly SchemaObject[]) => {
    const texts = new Set(others.map(({ sql }) => sql));
    return ({ sql }: SchemaObject) => !texts.has(sql);
  };
  return [...a.filter(lackedBy(b)), ...b.filter(lackedBy(a))];
}

/** Adds those of an earlier schema's tables and functions that a later one does not have in any form. */
export function withEarlierObjects(
  later: readonly SchemaObject[],
  earlier: readonly SchemaObject[],
): SchemaObject[] {
  const keys = new Set(later.map(({ key }) => key));
  return [...later, ...earlier.filter(({ key, partOf }) => !keys.has(key) && !keys.has(partOf ?? key))];
}
