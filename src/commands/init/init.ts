import { existsSync, lstatSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { AdvisorError, freeName, type Finding } from '../../core/index.js';
import { fileRef, JSON_SCHEMA_FILE, listProjectFiles, needsImport } from '../../project/index.js';
import { numberPlaceholders } from '../../sql/index.js';
import { withSandbox, type RunOptions } from '../run.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { formatConfigDraft } from './config-text.js';
import {
  leftOutProblem,
  withDistinctNames,
  type ConfigDraft,
  type DraftSchema,
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import { findSchemas } from './find-schema.js';
import { findStatements } from './find-statements.js';
import { withMissingStatements } from './missing-statements.js';
import { draftFromSchema } from './survey.js';

export type InitOptions = RunOptions;

export interface InitReport {
  readonly version: 1;
  readonly kind: 'init';
  /** What is left to do. */
  readonly findings: readonly Finding[];
  /** The paths that were written, the config first. */
  readonly files: readonly string[];
  readonly vectorColumns: readonly string[];
  readonly queries: readonly { readonly name: string; readonly sql: string }[];
}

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
 * Writes a config for the project around it, and any SQL files that the config needs. It overwrites nothing.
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
  const drafted = await markImports(await draftOf(workspace, options), root);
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
    findings: draft.problems.map(findingOf),
    files: files.map(({ file }) => join(dirname(config), file)),
    vectorColumns: draft.vectorColumns,
    queries: draft.queries.map(({ name, sql }) => ({ name, sql })),
  };
}

/** The first schema that applies decides. A command or a JS migration may reach a real database, so it is never run. */
async function draftOf(workspace: InitWorkspace, options: InitOptions): Promise<ConfigDraft> {
  const schemas = await findSchemas(workspace.root, workspace.files);
  const failures: AdvisorError[] = [];
  const guessed = schemas.find(({ guess }) => guess !== undefined);
  const certain = guessed ? schemas.slice(0, schemas.indexOf(guessed)) : schemas;
  const surveyed =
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
  if (surveyed) return surveyed;

  return unchecked(workspace, guessed ?? schemas[0], guessed ? undefined : failures[0]);
}

/** Without a schema, statements are only read. Their parameters are inferred on each run. */
async function unchecked(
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
  const position = { file: config };
  if (!existsSync(dirname(resolve(config)))) {
    throw new AdvisorError('there is no such folder', {
      position,
      help: "name a config file in the project's folder",
    });
  }
  if (lstatSync(config, { throwIfNoEntry: false })) {
    const help = 'edit it, or move it away, or name a new file with --config';
    throw new AdvisorError('this file exists, and init overwrites nothing', { position, help });
  }
}

/** Through node_modules where it can be, since that path holds on every machine. */
function jsonSchemaPath(root: string): string {
  const own = fileURLToPath(JSON_SCHEMA_FILE);
  const installed = join(root, 'node_modules', 'advisor', basename(own));
  return existsSync(installed) ? installed : own;
}

function findingOf({ rule, query, message, help, position }: InitProblem): Finding {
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
