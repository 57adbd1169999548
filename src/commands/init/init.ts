// The init command: looks through a project, and writes a first config for it.
import { existsSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { AdvisorError, freeName, list, unique, type Finding, type InitReport } from '../../core/index.js';
import type { Sandbox } from '../../postgres/index.js';
import { isMadeUp, isSelect, needsImport, type FoundSearch } from '../../project/index.js';
import { numberPlaceholders, parseScript } from '../../sql/index.js';
import { withSandbox, type RunOptions } from '../run.js';
import { checkWritable, writeFileSet } from '../write-files.js';
import { findApplications } from './applications.js';
import { draftFromSchema } from './draft-schema.js';
import {
  entryValues,
  formatConfigDraft,
  leftOutProblem,
  withDistinctNames,
  type ConfigDraft,
  type DraftSchema,
  type InitProblem,
  type InitWorkspace,
} from './draft.js';
import { findSchemas } from './find-schema.js';
import { findStatements, type LikelySearch } from './find-statements.js';
import { initFromDatabase } from './from-database.js';
import { checkIsNew, editorHint, WRITING } from './new-config.js';
import { chooseNextStep, otherApplicationProblem } from './next-step.js';

export interface InitOptions extends RunOptions {
  /** A live database to start from, in place of the project's files. `true` stands for `$ADVISOR_AUDIT_URL`. */
  readonly url?: string | true;
  /** With `url`, Postgres logs from which to read the statements. */
  readonly log?: string | readonly string[];
}

type SchemaProblem = Pick<InitProblem, 'message' | 'help' | 'position'>;

const COMMAND_NOT_RUN = {
  message: 'schema.command is a guess, and has not been run',
  help: 'check that it migrates the database in DATABASE_URL and no other, then delete its "# guess" comment',
};
const MIGRATIONS_NOT_RUN = {
  message: 'schema.migrations is a guess and holds JS or TS, so it has not been run',
  help: 'check that the migrations open no database connection of their own, then delete its "# guess" comment',
};
const NOT_IMPORTED =
  'advisor must import this module to read the statement, and will not until you delete this comment';
const NOT_FOUND = {
  message: 'no migrations or schema file with a vector column were found',
  help: 'record the schema and the searches with advisor capture, or name both in the config',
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
  if (options.url !== undefined) return initFromDatabase(config, options);
  if (options.log !== undefined) {
    throw new AdvisorError('init reads a log only together with --url', {
      help: 'run advisor capture --log FILE',
    });
  }

  onProgress('looking through the project');
  const starters = freeName('advisor', (name) => existsSync(join(root, name)));
  const repository = await findApplications(root);
  const { files: own, searches } = repository.chosen;
  const workspace = { root, files: own, searches, starters, onProgress };
  const schemas = await findSchemas(root, repository);
  const drafted = await markImports(await draftConfig(workspace, schemas, options), root);

  const missed = findMissedSearches(drafted, workspace);
  const problems = [
    ...drafted.problems,
    ...callProblems(drafted, missed, workspace),
    ...repository.others.map((other) => otherApplicationProblem(other, config)),
  ];
  const situation = { root, config, repository, schemas, draft: { ...drafted, problems }, missed };
  const { capture, advice, next } = await chooseNextStep(situation);
  const draft = { ...situation.draft, capture };

  const text = formatConfigDraft(draft, editorHint(root));
  const files = [
    { file: basename(config), text },
    ...[draft.schema, ...draft.queries].flatMap((each) => each?.starter ?? []),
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
    advice,
    next,
  };
}

/**
 * Drafts the config from the first schema on which a statement works, or else from the first that applies. A command
 * or a JS migration could reach a real database, so init never runs one.
 */
async function draftConfig(
  workspace: InitWorkspace,
  schemas: readonly DraftSchema[],
  options: InitOptions,
): Promise<ConfigDraft> {
  const guessed = schemas.find(({ guess }) => guess !== undefined);
  const certain = guessed ? schemas.slice(0, schemas.indexOf(guessed)) : schemas;
  const drafts: ConfigDraft[] = [];
  const failures: { schema: DraftSchema; reason: SchemaProblem }[] = [];
  const tryEach = async (sandbox: Sandbox) => {
    for (const schema of certain) {
      workspace.onProgress(`applying ${schemaPath(schema.value)}`);
      try {
        const draft = await draftFromSchema(sandbox, workspace, schema);
        if (draft) drafts.push(draft);
        if (draft?.queries.length) return;
      } catch (error) {
        options.signal?.throwIfAborted();
        if (!(error instanceof AdvisorError)) throw error;
        failures.push({ schema, reason: error });
      }
    }
  };
  if (certain.length > 0) await withSandbox(options, tryEach);
  const drafted = drafts.find(({ queries }) => queries.length > 0) ?? drafts[0];
  if (drafted?.schema) {
    // The schema is only a guess if no statement confirms it among several, or if it may be a stale copy of
    // migrations that failed.
    const rivals = certain.filter(
      ({ value }) => schemaPath(value) !== schemaPath(drafted.schema?.value ?? {}),
    );
    const failed = failures.find(({ schema }) => schema.value.migrations);
    const isCopy = failed !== undefined && drafted.schema.value.file !== undefined;
    if (!isCopy && (drafted.queries.length > 0 || rivals.length === 0)) return drafted;
    const guess = `this schema works, but the project also has ${list(rivals.map(({ value }) => schemaPath(value)))}`;
    const problems = isCopy ? [notAppliedProblem(failed.reason), ...drafted.problems] : drafted.problems;
    return { ...drafted, schema: { ...drafted.schema, guess }, problems };
  }

  const notRun = guessed && {
    schema: guessed,
    reason: guessed.value.command ? COMMAND_NOT_RUN : MIGRATIONS_NOT_RUN,
  };
  return draftWithoutSandbox(workspace, notRun ?? failures[0] ?? { reason: NOT_FOUND });
}

/**
 * Drafts the config where no schema has been applied. Statements are only read, and each run infers their parameters.
 * A schema that has not been seen to apply is written only together with a statement.
 */
async function draftWithoutSandbox(
  workspace: InitWorkspace,
  { schema, reason }: { readonly schema?: DraftSchema; readonly reason: SchemaProblem },
): Promise<ConfigDraft> {
  const problems: InitProblem[] = [];
  const queries = [];
  const files = unique(workspace.searches.map(({ file }) => file));
  for (const likely of await findStatements(workspace.root, files, [])) {
    try {
      checkIsWhole(likely);
      if (!schema) throw new AdvisorError('there is no schema to try it on', { help: NOT_FOUND.help });
      queries.push(likely);
    } catch (error) {
      if (!(error instanceof AdvisorError)) throw error;
      problems.push(leftOutProblem(likely, error));
    }
  }
  const notApplied = notAppliedProblem(reason);
  if (queries.length > 0) {
    return {
      schema,
      vectorColumns: [],
      queries: withDistinctNames(queries),
      problems: [notApplied, ...problems],
    };
  }
  // capture records the schema, so only one that failed needs the user's attention.
  return {
    vectorColumns: [],
    queries,
    problems: reason instanceof AdvisorError ? [notApplied, ...problems] : problems,
  };
}

function schemaPath({ migrations, file }: DraftSchema['value']): string {
  return migrations ?? file ?? '';
}

function notAppliedProblem({ message, help, position }: SchemaProblem): InitProblem {
  return { rule: 'schema-not-applied', message, help, position };
}

/** @throws AdvisorError unless the source holds the text of a whole SELECT that Postgres can parse. */
function checkIsWhole(likely: LikelySearch): void {
  parseScript(numberPlaceholders(likely.read()).source);
  if (isSelect({ roughText: likely.text })) return;
  throw new AdvisorError('this is not a SELECT', {
    help: 'record the SQL that is sent with advisor capture',
  });
}

/** Marks a statement as a guess if reading it would import its module, so that the user must confirm it. */
async function markImports(draft: ConfigDraft, root: string): Promise<ConfigDraft> {
  const queries = [];
  for (const query of draft.queries) {
    const isImported = !query.starter && (await needsImport(root, query.sql, entryValues(query.interpolate)));
    // Importing fills in each interpolation, so only the numbered parameters remain.
    const params = Object.entries(query.params ?? {}).filter(([key]) => /^\d+$/.test(key));
    queries.push(isImported ? { ...query, params: Object.fromEntries(params), guess: NOT_IMPORTED } : query);
  }
  return { ...draft, queries };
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

/** The application's searches that no query stands for. A made-up call stands for none. */
function findMissedSearches({ queries }: ConfigDraft, { searches }: InitWorkspace): FoundSearch[] {
  const isDrafted = (search: FoundSearch) =>
    queries.some(({ starter, position }) =>
      starter
        ? !isMadeUp(starter, [search])
        : position?.file === search.file && position.line === search.line,
    );
  return searches.filter((search) => !isDrafted(search));
}

/** A problem for each call whose SQL a library builds, and for each call of a function that init made up. */
function callProblems(
  { queries }: ConfigDraft,
  missed: readonly FoundSearch[],
  { searches }: InitWorkspace,
): InitProblem[] {
  const calls = missed
    .filter(({ kind }) => kind === 'orm')
    .map(({ file, line, name, usesHttp }): InitProblem => ({
      rule: 'statement-left-out',
      message: `${name ?? 'this search'} is left out: ${usesHttp ? 'an HTTP API' : 'an ORM or a library'} builds its SQL`,
      help: `record the SQL that is sent with advisor capture${usesHttp ? ' --log FILE' : ''}`,
      position: { file, line },
    }));
  const madeUp = queries
    .filter(({ starter }) => starter && isMadeUp(starter, searches))
    .map(({ name, sql }): InitProblem => ({
      rule: 'statement-guessed',
      query: name,
      message: `init made up ${name}, so no command will give a verdict until you replace or confirm it`,
      help: "put the SQL that the application sends in this file, or delete init's comment there if it sends exactly this",
      position: { file: sql },
    }));
  return [...calls, ...madeUp];
}
