// The init command: looks through a project, and writes a first config for it.
import { existsSync, lstatSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { AdvisorError, freeName, type Finding, type InitReport } from '../../core/index.js';
import {
  errorIn,
  fileRef,
  findProjectSearches,
  isMadeUp,
  JSON_SCHEMA_FILE,
  listProjectFiles,
  needsImport,
} from '../../project/index.js';
import { numberPlaceholders } from '../../sql/index.js';
import { withSandbox, type RunOptions } from '../run.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { draftFromSchema } from './draft-queries.js';
import {
  formatConfigDraft,
  leftOutProblem,
  withDistinctNames,
  type ConfigDraft,
  type DraftSchema,
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import { findSchemas } from './find-schema.js';
import { exampleStarter, findStatements } from './find-statements.js';

export type InitOptions = RunOptions;

const WRITING = { what: 'the config', help: 'make the folder writable' };
const COMMAND_NOT_RUN = {
  message: 'schema.command is a guess, and has not been run',
  help: 'check that it migrates the database in DATABASE_URL and no other, then delete its "# guess" comment',
};
const MIGRATIONS_NOT_RUN = {
  message: 'schema.migrations is a guess and holds JS or TS, so it has not been run',
  help: 'check that the migrations open no database connection of their own, then delete its "# guess" comment',
};
const NOT_IMPORTED = 'reading this runs its module, which is not imported until you delete this comment';
const NOT_FOUND = {
  message: 'no migrations or schema file with a vector column were found',
  help: 'name them under schema, or write schema.sql with pg_dump --schema-only',
};

/**
 * Writes a config for the project in the config's folder, and any SQL files that it needs. It overwrites nothing.
 *
 * @throws AdvisorError when the config exists, or cannot be written.
 */
export async function init(options: InitOptions = {}): Promise<InitReport> {
  const { config = 'advisor.yaml', onProgress = () => undefined } = options;
  const root = dirname(resolve(config));
  checkWritable(dirname(config), [], WRITING);
  checkIsNew(config);

  onProgress('looking through the project');
  const starters = freeName('advisor', (name) => existsSync(join(root, name)));
  const workspace = { root, files: await listProjectFiles(root), starters, onProgress };
  const drafted = await markImports(await draftConfig(workspace, options), root);
  const draft = await withMissingStatements(drafted, workspace);

  const text = formatConfigDraft(draft, fileRef(root, jsonSchemaPath(root)).file);
  const files = [
    { file: basename(config), text },
    ...[draft.schema, ...draft.queries].flatMap(({ starter }) => starter ?? []),
  ];
  options.signal?.throwIfAborted();
  await writeFileSet(dirname(config), Object.fromEntries(files.map(({ file, text }) => [file, text])), {
    ...WRITING,
    isNew: true,
  });
  return {
    version: 1,
    kind: 'init',
    findings: draft.problems.map(toFinding),
    files: files.map(({ file }) => join(dirname(config), file)),
    vectorColumns: draft.vectorColumns,
    queries: draft.queries.map(({ name, sql }) => ({ name, sql })),
  };
}

/**
 * Drafts the config from the first schema that applies. A command or a JS migration could reach a real database,
 * so init never runs one.
 */
async function draftConfig(workspace: InitWorkspace, options: InitOptions): Promise<ConfigDraft> {
  const schemas = await findSchemas(workspace.root, workspace.files);
  const failures: AdvisorError[] = [];
  const guessed = schemas.find(({ guess }) => guess !== undefined);
  const certain = guessed ? schemas.slice(0, schemas.indexOf(guessed)) : schemas;
  const drafted =
    certain.length > 0 &&
    (await withSandbox(options, async (sandbox) => {
      for (const schema of certain) {
        workspace.onProgress(`applying ${schema.value.migrations ?? schema.value.file ?? ''}`);
        try {
          return await draftFromSchema(sandbox, workspace, schema);
        } catch (error) {
          options.signal?.throwIfAborted();
          if (!(error instanceof AdvisorError)) throw error;
          failures.push(error);
        }
      }
      return undefined;
    }));
  if (drafted) return drafted;

  return draftWithoutSchema(workspace, guessed ?? schemas[0], guessed ? undefined : failures[0]);
}

/** Drafts the config without a schema. Statements are only read, and each run infers their parameters. */
async function draftWithoutSchema(
  workspace: InitWorkspace,
  schema: DraftSchema,
  failure: AdvisorError | undefined,
): Promise<ConfigDraft> {
  const { command, migrations } = schema.value;
  const { message, help, position }: Pick<InitProblem, 'message' | 'help' | 'position'> =
    failure ?? (command ? COMMAND_NOT_RUN : migrations ? MIGRATIONS_NOT_RUN : NOT_FOUND);
  const problems: InitProblem[] = [{ rule: 'schema-not-applied', message, help, position }];
  const queries = [];
  for (const likely of await findStatements(workspace.root, workspace.files, [])) {
    try {
      numberPlaceholders(likely.read());
      queries.push(likely);
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      problems.push(leftOutProblem(likely, error));
    }
  }
  return { schema, vectorColumns: [], queries: withDistinctNames(queries), problems };
}

/** Marks a statement as a guess if reading it would import its module, so that the user must confirm it. */
async function markImports(draft: ConfigDraft, root: string): Promise<ConfigDraft> {
  const queries = [];
  for (const query of draft.queries) {
    const isImported = !query.starter && (await needsImport(root, query.sql));
    // Importing fills in each interpolation, so only the numbered parameters remain.
    const params = Object.entries(query.params ?? {}).filter(([key]) => /^\d+$/.test(key));
    queries.push(isImported ? { ...query, params: Object.fromEntries(params), guess: NOT_IMPORTED } : query);
  }
  return { ...draft, queries };
}

function checkIsNew(config: string): void {
  if (!existsSync(dirname(resolve(config)))) {
    throw errorIn({ file: config }, 'there is no such folder', "name a config file in the project's folder");
  }
  if (lstatSync(config, { throwIfNoEntry: false })) {
    const help = 'edit it, or move it away, or name a new file with --config';
    throw errorIn({ file: config }, 'this file exists, and init overwrites nothing', help);
  }
}

/** The path of the JSON Schema. The copy in node_modules is preferred, as that path is the same on every machine. */
function jsonSchemaPath(root: string): string {
  const own = fileURLToPath(JSON_SCHEMA_FILE);
  const installed = join(root, 'node_modules', 'advisor', basename(own));
  return existsSync(installed) ? installed : own;
}

function toFinding({ rule, query, message, help, position }: InitProblem): Finding {
  return {
    rule,
    severity: 'warning',
    candidate: 'baseline',
    query: query ?? null,
    message,
    help,
    ...position,
  };
}

/** Adds an example if the draft has no query, and a problem for each ORM call and each made-up statement. */
async function withMissingStatements(draft: ConfigDraft, workspace: InitWorkspace): Promise<ConfigDraft> {
  const queries = draft.queries.length > 0 ? draft.queries : [exampleStarter(workspace.starters)];
  const { searches } = await findProjectSearches(workspace.root, workspace.files, []);

  const calls = searches
    .filter(({ kind, rpc }) => kind === 'orm' && !rpc?.isPlain)
    .map(({ file, line, name }): InitProblem => ({
      rule: 'statement-left-out',
      message: `${name ?? 'this search'} is left out: an ORM or a client library builds its SQL`,
      help: 'put the SQL that it sends in a .sql file, and name that under queries',
      position: { file, line },
    }));
  const madeUp = queries
    .filter(({ starter }) => starter && isMadeUp(starter, searches))
    .map(({ name, sql }): InitProblem => ({
      rule: 'statement-guessed',
      query: name,
      message: `${name} is made up, so no command will give a verdict until you replace or confirm it`,
      help: "put the SQL that the application sends in this file, or delete init's comment there if it sends exactly this",
      position: { file: sql },
    }));
  return { ...draft, queries, problems: [...draft.problems, ...calls, ...madeUp] };
}
