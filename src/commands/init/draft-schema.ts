// Applies a schema in a sandbox, supplies what it takes for granted, and has its statements drafted.
import { AdvisorError } from '../../core/index.js';
import { applySchema, SEARCH_PATH_LACKS_SCHEMA, type Sandbox } from '../../postgres/index.js';
import { configSchema, loadSchemaOnly, type Project } from '../../project/index.js';
import { printName, withoutComments, type Source } from '../../sql/index.js';
import { draftQueries, findVectorColumns } from './draft-queries.js';
import type { ConfigDraft, DraftSchema, InitWorkspace } from './draft.js';
import { lacksRole } from './guess-session.js';

const LACKS_EXTENSION = /type "(?:public\.)?(?:vector|halfvec|sparsevec)" does not exist/;
/** Matches the first schema of a search_path that a statement sets, after any `"$user"`. */
const SEARCH_PATH =
  /\bsearch_path(?:\s*=|\s+TO\b|'\s*,)\s*'?(?:"?\$user["']?\s*,\s*'?)?(?:"([^"]+)"|(\w+))/gi;
/** These schemas belong to Postgres or to a platform, and an empty one could not stand in for them. */
const PLATFORM_SCHEMA = /^(?:pg_.*|public|default|auth|extensions|storage)$/;

const STAND_IN_ROLE = 'advisor_app';
const EXTENSION_SQL =
  '-- The schema counts on pgvector being installed already.\nCREATE EXTENSION IF NOT EXISTS vector;\n';
const ROLE_SQL = `-- The schema has row-level security, but no role that reads under it. This role stands in for the application's.
-- If the application bypasses the policies, as the tables' owner does, give its queries bypassRls: true and no role.
CREATE ROLE ${STAND_IN_ROLE};
ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO ${STAND_IN_ROLE};
ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO ${STAND_IN_ROLE};
`;

/**
 * Drafts the whole config for one possible schema, or gives undefined if that has no vector column. If the schema
 * lacks the extension, a namespace, or a role that can read under its policies, it is applied again after a starter
 * that supplies one.
 *
 * @throws AdvisorError if the schema does not apply.
 */
export async function draftFromSchema(
  sandbox: Sandbox,
  workspace: InitWorkspace,
  draft: DraftSchema,
): Promise<ConfigDraft | undefined> {
  const starterHas = (sql: string) => draft.starter?.text.includes(sql) ?? false;
  const project = await loadEmptyProject(workspace, draft);
  const outcome = await sandbox.empty.withCopy(async (database) => {
    let schema;
    try {
      schema = await applySchema(database, project.schema);
    } catch (error) {
      const missing = error instanceof AdvisorError && sqlToSupply(error, project.schema.sources);
      if (missing && !starterHas(missing)) return missing;
      throw error;
    }
    const columns = findVectorColumns(schema.catalog);
    if (columns.length === 0) return undefined;
    const tables = columns.map(({ table }) => table);
    if (!starterHas(ROLE_SQL) && (await lacksRole(database, tables))) return ROLE_SQL;
    return {
      schema: draft,
      vectorColumns: columns.map(
        ({ table, column }) => `${table.schema}.${table.name}.${column.name} ${column.sqlType}`,
      ),
      ...(await draftQueries({ database, schema, project }, workspace)),
    };
  });
  if (typeof outcome !== 'string') return outcome;
  return draftFromSchema(sandbox, workspace, withBefore(draft, outcome, workspace.starters));
}

/** The SQL that creates what an error says is missing, if the error and the schema's files show what that is. */
function sqlToSupply(error: AdvisorError, sources: readonly Source[]): string | undefined {
  if (LACKS_EXTENSION.test(error.message)) return EXTENSION_SQL;
  const name = SEARCH_PATH_LACKS_SCHEMA.test(error.message)
    ? schemaFirstInPath(error, sources)
    : /^schema "([^"]+)" does not exist/.exec(error.message)?.[1];
  if (name === undefined || PLATFORM_SCHEMA.test(name)) return undefined;
  return `-- The project counts on this schema being there already.\nCREATE SCHEMA IF NOT EXISTS ${printName(name)};\n`;
}

/** The schema in which the last search_path that is set before an error would have objects created. */
function schemaFirstInPath({ position }: AdvisorError, sources: readonly Source[]): string | undefined {
  const failed = sources.findIndex(({ file }) => file === position?.file);
  const before = sources.slice(0, failed + 1).map(({ text }, index) => {
    const lines = withoutComments(text).split('\n');
    return lines.slice(0, index === failed ? position?.line : undefined).join('\n');
  });
  // A function's own SET clause does not change the session's path.
  const statements = before
    .flatMap((text) => text.split(';'))
    .filter((text) => !/\b(?:FUNCTION|PROCEDURE)\s/i.test(text));
  const [, quoted, bare] = [...statements.join(';').matchAll(SEARCH_PATH)].at(-1) ?? [];
  return quoted ?? bare?.toLowerCase();
}

/** Adds SQL to the starter that runs before the schema. The role comes first, so that its default grants apply. */
function withBefore({ value, starter }: DraftSchema, sql: string, folder: string): DraftSchema {
  const file = `${folder}/before.sql`;
  const parts = starter ? [starter.text, sql] : [sql];
  return {
    value: { ...value, before: [file] },
    starter: { file, text: (sql === ROLE_SQL ? parts.reverse() : parts).join('\n') },
  };
}

/** Reads the drafted schema into a project that has no queries yet. */
async function loadEmptyProject({ root }: InitWorkspace, { value, starter }: DraftSchema): Promise<Project> {
  const configError = (_: unknown, message: string, help: string) => new AdvisorError(message, { help });
  const config = configSchema.omit({ queries: true }).parse({ schema: { ...value, before: [] } });
  const { schema, ...project } = await loadSchemaOnly(root, config, configError);
  return {
    ...project,
    schema: { ...schema, scripts: starter ? [starter, ...schema.scripts] : schema.scripts },
  };
}
