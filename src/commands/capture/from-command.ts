// Captures the searches and the schema of a command, such as the project's tests.
import { AdvisorError, count, list, METHOD_PATTERN, unique } from '../../core/index.js';
import { findWaiver } from '../../measure/index.js';
import {
  printSchema,
  readSessionObjects,
  recordCommand,
  runScript,
  type CommandStart,
  type Recording,
  type Sandbox,
  type SchemaObject,
  type ShellCommand,
} from '../../postgres/index.js';
import { errorIn, isSqlOrSourceFile, listProjectFiles, readMatchingFiles } from '../../project/index.js';
import { fromLoggedSearch } from '../observed/find.js';
import { captureFinding, type CaptureFinding } from './findings.js';
import type { CaptureJob, Observation } from './job.js';
import { commandSource, type CaptureProject } from './project.js';
import { withStableNames } from './random-names.js';
import {
  findDifferingObjects,
  findFittingSchema,
  findSqlSchemas,
  loadWithSchema,
  readNeeded,
  withEarlierObjects,
} from './schema.js';
import { withoutTestSettings } from './test-settings.js';

const UNDEFINED_TABLE = '42P01';
const LACKS_PGVECTOR =
  /type "?(?:\w+\.)?(?:vector|halfvec|sparsevec)"? does not exist|vector type not found|unknown type: \w+\.vector/i;
const EXTENSION = { file: 'CREATE EXTENSION vector', text: 'CREATE EXTENSION IF NOT EXISTS vector;' };
const MIGRATION_FILE = /migrat|alembic/i;
const VECTOR_INDEX = new RegExp(String.raw`using\W{1,9}${METHOD_PATTERN}\b|\b${METHOD_PATTERN}Index\b`, 'i');

/** @throws AdvisorError if the command sends no search. The error says what it did send. */
export async function observeCommand(
  sandbox: Sandbox,
  job: CaptureJob,
  command: ShellCommand,
): Promise<Observation> {
  const { project } = job;
  const { recording: heard, wasPrepared } = await recordWithRetries(sandbox, job, command);
  const named = project.hasOwnSchema || wasPrepared ? heard : withStableNames(heard);
  const { recording, findings: aboutSettings } = await withoutTestSettings(project, named);
  const { contents, failure, refusal, changedTables } = recording;
  if (contents.searches.length === 0) throw explainNoSearch(recording);

  const findings = [
    ...((failure ?? refusal) ? [describeFailure(recording)] : []),
    ...captureFinding.unreadable(contents.skipped.writing, contents.skipped.unreadable),
    ...aboutSettings,
    ...recording.failedSearches.map(captureFinding.failedSearch),
    ...(changedTables.size > 0 ? [captureFinding.changedIndexes([...changedTables])] : []),
  ];
  const searches = contents.searches.map(fromLoggedSearch);
  const observation = {
    source: commandSource(project, command.line),
    isComplete: !failure && !refusal,
    isLive: false,
    searches,
  };
  const texts = contents.searches.map(({ sql }) => sql);
  if (project.hasOwnSchema) {
    return {
      ...observation,
      findings: [...findings, ...(await compareWithConfig(sandbox, project, recording, texts))],
    };
  }

  if (recording.schemaError) throw recording.schemaError;
  // The project's own migrations stay true without another capture, and generate writes beside them.
  const isSame = (needed: readonly SchemaObject[]) =>
    findDifferingObjects(needed, recording.objects).length === 0;
  const own = project.hasSchema ? undefined : await findFittingSchema(sandbox, project, texts, isSame);
  if (own) return { ...observation, schema: own, findings };

  const unapplied =
    recording.hasMigrationHistory || wasPrepared ? [] : await checkMigrationsRan(project, recording);
  const schema = { text: await printCapturedSchema(sandbox, job, recording) };
  return { ...observation, schema, findings: [...findings, ...unapplied] };
}

/**
 * A command starts on an empty database, since most make their own schema, and some install pgvector in a schema of
 * their own. If it fails for lack of its tables or of pgvector, it is run again with them.
 */
async function recordWithRetries(sandbox: Sandbox, job: CaptureJob, command: ShellCommand) {
  const { project, otherSql, progress } = job;
  const { scripts } = (await loadWithSchema(project, { config: {} })).schema;
  const record = (start: Partial<CommandStart>, step: string) => {
    progress(step);
    return recordCommand(sandbox.empty, command, { scripts, otherSql, ...start });
  };
  const lacks = ({ logins, failure, failedSearches, errors, output, contents }: Recording) => {
    const hasFailed = failure !== undefined || failedSearches.length > 0;
    const isStuck = logins > 0 && hasFailed && contents.searches.length === 0;
    return {
      tables: isStuck && errors.some(({ code }) => code === UNDEFINED_TABLE),
      pgvector: isStuck && LACKS_PGVECTOR.test([output, ...errors.map(({ message }) => message)].join()),
    };
  };

  let recording = await record({}, 'running the command');
  const start = lacks(recording).pgvector ? { scripts: [EXTENSION, ...scripts] } : {};
  if (start.scripts) recording = await record(start, 'running the command again, with pgvector installed');
  if (!lacks(recording).tables) return { recording, wasPrepared: false };

  const [found] = project.hasOwnSchema ? [] : await findSqlSchemas(project);
  if (!project.hasOwnSchema && !found) return { recording, wasPrepared: false };
  const { schema } = await loadWithSchema(project, found);
  return {
    recording: await record({ ...start, schema }, "running the command again, on the project's schema"),
    wasPrepared: true,
  };
}

/** The file keeps what other queries of the config need, and leaves out what the scripts under `before` make. */
async function printCapturedSchema(
  sandbox: Sandbox,
  { project, otherSql }: CaptureJob,
  { objects }: Recording,
): Promise<string> {
  const text = project.texts.get(project.schemaFile);
  const earlier =
    text !== undefined && otherSql.length > 0
      ? await readNeeded(sandbox, await loadWithSchema(project, { text }), otherSql)
      : [];
  const { scripts } = (await loadWithSchema(project, { config: {} })).schema;
  const made =
    scripts.length > 0
      ? await sandbox.empty.withCopy(async (database) => {
          for (const script of scripts) await runScript(database, script);
          return readSessionObjects(database, { ownRole: database.user });
        })
      : [];
  return printSchema(
    withEarlierObjects(objects, earlier).filter(({ key }) => !made.some((each) => each.key === key)),
  );
}

async function compareWithConfig(
  sandbox: Sandbox,
  project: CaptureProject,
  { objects, schemaError }: Recording,
  texts: readonly string[],
): Promise<CaptureFinding[]> {
  if (schemaError || findWaiver(project.config.waive, 'schema-differs', null)) return [];
  const configured = await readNeeded(sandbox, await loadWithSchema(project, undefined), texts);
  const differing = findDifferingObjects(configured, objects).filter(({ isVectorIndex }) => isVectorIndex);
  if (differing.length === 0) return [];
  return [
    {
      rule: 'schema-differs',
      severity: 'warning',
      message: `The command's schema and the config's differ in ${list(unique(differing.map(({ name }) => name)))}. advisor measures the config's schema.`,
      help: "if the command's schema is the one in production, take schema out of the config, and capture again",
    },
  ];
}

/**
 * Tests often make their tables from the ORM's models, which lack an index that only a migration builds. A search would
 * then be exact in the sandbox, and pass.
 *
 * @throws AdvisorError if a migration builds a vector index, and the command's schema has none.
 */
async function checkMigrationsRan(
  { root, folder, config }: CaptureProject,
  { objects }: Recording,
): Promise<CaptureFinding[]> {
  if (findWaiver(config.waive, 'schema-differs', null)) return [];
  const isWanted = (file: string) => isSqlOrSourceFile(file) && MIGRATION_FILE.test(file);
  const files = await listProjectFiles(root, { skipped: [`/${folder}/`], isWanted });
  const [migration] = await readMatchingFiles(root, files, VECTOR_INDEX);
  if (!migration) return [];
  const { file } = migration;
  const help =
    "capture a command that migrates first, as in advisor capture -- 'MIGRATE && TEST', or name the migrations under schema. If the command's schema is production's, waive schema-differs";
  if (!objects.some(({ isVectorIndex }) => isVectorIndex)) {
    throw errorIn({ file }, "this migration builds a vector index, and the command's schema has none", help);
  }
  const message = "The command seems not to run the migrations, so its indexes may not be production's.";
  return [{ rule: 'schema-differs', severity: 'warning', message, help, file }];
}

function describeFailure({ failure, refusal, help, output }: Recording): CaptureFinding {
  return {
    rule: 'command-failed',
    severity: 'error',
    message: `The command ${failure ?? 'lost a connection'}, so it may not have sent all of its searches.${refusal ? ` ${refusal.message}.` : ''}`,
    help: refusal?.help ?? help ?? 'fix the command, or capture only the tests that pass',
    output,
  };
}

/** Says how far the command got, and gives the help for the first step that it did not take. */
function explainNoSearch(recording: Recording): AdvisorError {
  const { failure, refusal, refusedLogin, logins, contents, vectorTables, errors, failedSearches, output } =
    recording;
  const searchError = failedSearches.at(-1);
  const error = searchError ?? errors.at(-1);
  const { writing, unreadable } = contents.skipped;
  const seen = [
    logins > 0 &&
      `It connected ${count(logins, 'time')}, and ran ${count(contents.statements, 'statement')}.`,
    vectorTables.size > 0 && `It made a vector column in ${list([...vectorTables].slice(0, 5))}.`,
    ...captureFinding.unreadable(writing, unreadable).map(({ message }) => message),
    error && `${searchError ? 'A search failed' : 'Its last error from Postgres was'}: ${error.message}`,
    refusedLogin && `A login was refused: ${refusedLogin}`,
    refusal && `The sandbox disconnected it: ${refusal.message}`,
    output !== '' && `Its output ends:${output}`,
  ].filter((line) => typeof line === 'string');
  const what = logins > 0 || refusedLogin ? 'sent no vector search' : 'never connected to the sandbox';
  const message = [`the command ${failure ? `${failure}, and ` : ''}${what}`, ...seen].join('\n  ');
  return new AdvisorError(message, { help: refusal?.help ?? recording.help ?? adviseOn(recording) });
}

function adviseOn({ logins, refusedLogin, failure, failedSearches, errors }: Recording): string {
  if (logins === 0 || refusedLogin) {
    return 'make it read DATABASE_URL, or PGHOST, PGPORT and PGPASSWORD, and check that it did not use another database, a container or a mock';
  }
  if (failure === undefined && failedSearches.length === 0) {
    return 'capture the tests that search, or a script that makes one search';
  }
  return errors.some(({ code }) => code === UNDEFINED_TABLE)
    ? "the sandbox starts empty, so have the command migrate first, as in advisor capture -- 'MIGRATE && TEST'"
    : 'check that it works on an empty database, run from the folder of the config';
}
