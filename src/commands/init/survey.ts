// Applies a schema, and drafts the config of each statement that searches it.
import { AdvisorError, VECTOR_TYPES } from '../../core/index.js';
import { applySchema, type Sandbox } from '../../postgres/index.js';
import { configSchema, readSchemaPlan, schemaConfig, type Project } from '../../project/index.js';
import { DISTANCE_PATTERN, isVectorIndex, type Catalog } from '../../sql/index.js';
import { draftQuery, UNKNOWN, type DraftSite } from './draft-query.js';
import {
  leftOutProblem,
  withDistinctNames,
  type ConfigDraft,
  type DraftQuery,
  type DraftSchema,
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import { findStatements, routineCallPattern, type LikelySearch } from './find-statements.js';
import { lacksRole } from './role.js';
import { BEFORE_SQL, callStarter, searchStarter, withBefore } from './starters.js';

const LACKS_EXTENSION = /type "(?:public\.)?(?:vector|halfvec|sparsevec)" does not exist/;

/** @throws AdvisorError if the schema does not apply, or has no vector column. */
export async function draftFromSchema(
  sandbox: Sandbox,
  workspace: InitWorkspace,
  draft: DraftSchema,
): Promise<ConfigDraft> {
  const again = (sql: string) => draftFromSchema(sandbox, workspace, withBefore(draft, sql, workspace));
  const has = (sql: string) => draft.starter?.text.includes(sql) ?? false;
  const project = await projectOf(workspace, draft);
  try {
    const result = await sandbox.empty.withCopy(async (database) => {
      const schema = await applySchema(database, project.schema);
      const columns = vectorColumnsOf(schema.catalog);
      if (columns.length === 0) {
        throw project.configError(
          [],
          'the schema applied, but no table in it has a vector column',
          'name the schema that has one',
        );
      }
      const tables = columns.map(({ table }) => table);
      if (!has(BEFORE_SQL.role) && (await lacksRole(database, tables))) return undefined;
      return {
        schema: draft,
        vectorColumns: columns.map(
          ({ table, column }) => `${table.schema}.${table.name}.${column.name} ${column.sqlType}`,
        ),
        ...(await draftQueries({ database, schema, project }, workspace)),
      };
    });
    return result ?? (await again(BEFORE_SQL.role));
  } catch (error) {
    if (error instanceof AdvisorError && LACKS_EXTENSION.test(error.message) && !has(BEFORE_SQL.extension)) {
      return again(BEFORE_SQL.extension);
    }
    throw error;
  }
}

async function draftQueries(
  site: DraftSite,
  workspace: InitWorkspace,
): Promise<Pick<ConfigDraft, 'queries' | 'problems'>> {
  const { catalog } = site.schema;
  const [queries, problems, used]: [DraftQuery[], InitProblem[], LikelySearch[]] = [[], [], []];
  const add = async (likely: LikelySearch) => {
    workspace.onProgress(`checking ${likely.sql}`);
    try {
      queries.push(await draftQuery(site, likely));
      used.push(likely);
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      problems.push(leftOutProblem(likely, error));
    }
  };

  const functions = catalog.routines.filter(
    ({ language, body }) =>
      language !== 'view' && DISTANCE_PATTERN.test(body) && /\bORDER\s+BY\b/i.test(body),
  );
  const applied = site.project.schema.sources.map(({ file }) => file);
  const files = workspace.files.filter((file) => !applied.includes(file));
  for (const likely of await findStatements(workspace.root, files, functions)) await add(likely);

  for (const routine of functions.filter(
    (each) => !used.some(({ text }) => routineCallPattern(each).test(text)),
  )) {
    await add(callStarter(routine, workspace));
  }
  for (const { table, column } of queries.length > 0 ? [] : vectorColumnsOf(catalog)) {
    await add(searchStarter(table, column, catalog, workspace));
  }
  const named = withDistinctNames(queries);
  return {
    queries: named,
    problems: [...problems, ...named.flatMap(unknownIn)],
  };
}

function unknownIn({ name, params = {} }: DraftQuery): InitProblem[] {
  return Object.keys(params)
    .filter((key) => params[key]?.guess === UNKNOWN)
    .map((key) => ({
      rule: 'value-guessed',
      query: name,
      message: `${UNKNOWN} as parameter ${key} of ${name}`,
      help: 'give it a typical value under params',
    }));
}

/** A bit column counts only with a vector index: most hold flags. */
function vectorColumnsOf({ tables, indexes }: Catalog) {
  return tables.flatMap((table) => {
    const indexed = indexes
      .filter((index) => isVectorIndex(index) && index.table === table.oid)
      .flatMap(({ columns }) => columns);
    return table.columns
      .filter(({ name, type }) => VECTOR_TYPES.includes(type) || (type === 'bit' && indexed.includes(name)))
      .map((column) => ({ table, column }));
  });
}

async function projectOf({ root }: InitWorkspace, { value, starter }: DraftSchema): Promise<Project> {
  const configError = (_: unknown, message: string, help: string) => new AdvisorError(message, { help });
  const plan = await readSchemaPlan(root, schemaConfig.parse({ ...value, before: [] }), configError);
  return {
    root,
    schema: { ...plan, scripts: starter ? [starter, ...plan.scripts] : plan.scripts },
    queries: [],
    corpora: [],
    columns: {},
    candidates: [],
    realScopes: {},
    plannerSettings: {},
    bars: configSchema.shape.bars.parse(undefined),
    allow: [],
    caps: {},
    traffic: configSchema.shape.traffic.parse(undefined),
    productionRows: undefined,
    waivers: [],
    caveats: [],
    inputs: {},
    configError,
  };
}
