// Captures the searches of a server's log. Their schema is the config's, the project's, or the one that the log builds.
import { AdvisorError, count, ignoreRefusal, list } from '../../core/index.js';
import {
  maySearch,
  printSchema,
  readSessionObjects,
  runScript,
  selectNeeded,
  type Sandbox,
  type SchemaObject,
} from '../../postgres/index.js';
import { readLogs, type LogContents } from '../../project/index.js';
import { fromLoggedSearch } from '../observed/find.js';
import { mergeSources } from '../observed/merge.js';
import { findSeenSettings } from '../observed/stat-statements.js';
import { captureFinding, MAY_LACK_SETTINGS } from './findings.js';
import type { CaptureJob, Observation } from './job.js';
import { LOG } from './project.js';
import { findFittingSchema, loadWithSchema, withSchema } from './schema.js';
import type { CapturedSchema } from './update.js';

/** @throws AdvisorError if the logs have no search, or nothing shows the schema. */
export async function observeLogs(
  sandbox: Sandbox,
  job: CaptureJob,
  files: readonly string[],
  chosen: string | undefined,
): Promise<Observation> {
  const { project, progress, signal } = job;
  let database = chosen;
  const read = async (routines: readonly string[], keepsDefinitions = false) => {
    progress('reading the log');
    const isWanted = (sql: string) => maySearch(sql, routines);
    const log = await readLogs(files, { isWanted, keepsDefinitions, database, signal });
    if (log.databases.length <= 1) return log;
    throw new AdvisorError(`the log has searches of several databases: ${list(log.databases.slice(0, 10))}`, {
      help: "name the application's database with --database",
    });
  };

  let schema: CapturedSchema | undefined;
  if (!project.hasSchema) {
    // The DDL of the server's other databases must not be taken for this one's.
    database ??= (await read([])).databases[0];
    const first = await read([], true);
    const texts = first.searches.map(({ sql }) => sql);
    const fits = (needed: readonly SchemaObject[]) =>
      texts.length === 0 || needed.some((each) => each.hasVectorColumn);
    schema =
      (await findFittingSchema(sandbox, project, texts, fits)) ?? (await replayDefinitions(sandbox, first));
  }
  // The schema names the functions that hold a search, so the log is read for calls of those too.
  const loaded = await loadWithSchema(project, schema);
  const log = await read(
    await withSchema(sandbox, loaded, [], (applied) =>
      Promise.resolve(applied.schema.catalog.routines.map(({ name }) => name)),
    ),
  );
  if (log.searches.length === 0) throw noSearchError(log);

  const searches = log.searches.map((search) => {
    // A SET for a whole session may be older than the log.
    const unknown = log.sessionSettings.flatMap(({ user, name }) => (user === search.user ? name : []));
    return {
      ...fromLoggedSearch(search),
      seen: { ...findSeenSettings({ searches: [], settings: [] }, search), unknown },
    };
  });
  const findings = [
    ...captureFinding.unreadable(log.skipped.writing, log.skipped.unreadable),
    ...(log.isPartial ? [captureFinding.slowStatementsOnly()] : []),
  ];
  return {
    source: LOG,
    isComplete: false,
    isLive: true,
    guess: log.isPartial ? MAY_LACK_SETTINGS : undefined,
    searches: mergeSources([], searches, []),
    schema,
    findings,
  };
}

/** Runs the log's DDL up to its last search. A statement that fails is passed over, as it may be about other tables. */
function replayDefinitions(sandbox: Sandbox, log: LogContents): Promise<CapturedSchema> {
  const { definitions, searches } = log;
  if (searches.length === 0) throw noSearchError(log);
  return sandbox.empty.withCopy(async (database) => {
    const run = (text: string) =>
      runScript(database, { file: 'the log', text, generated: true }, { lacksRoles: true }).catch(
        async (error: unknown) => {
          ignoreRefusal(error);
          await database.query('ROLLBACK');
        },
      );
    if (!definitions.some((text) => /\bCREATE\s+EXTENSION\b[^;]*\bvector\b/i.test(text))) {
      await run('CREATE EXTENSION vector');
    }
    for (const text of definitions) await run(text);
    const roles = searches.flatMap(({ user, role }) => [user ?? [], role ?? []].flat());
    const objects = selectNeeded(
      await readSessionObjects(database, { ownRole: database.user }),
      searches.map(({ sql }) => sql),
      roles,
    );
    if (!objects.some(({ hasVectorColumn }) => hasVectorColumn)) {
      throw new AdvisorError(
        'the log has searches, but advisor does not know the schema that they run against',
        {
          help: 'name it under schema in the config, or take it from the database with advisor init --url URL --log FILE',
        },
      );
    }
    const mayBeOlder = definitions.some((text) =>
      /\bCREATE\s+TABLE\s+IF\s+NOT\s+EXISTS\b[^;]*(?:vector|vec)\b/i.test(text),
    );
    const guess = 'the log makes the table only if it is missing, so production may have other indexes';
    return { text: printSchema(objects), guess: mayBeOlder ? guess : undefined };
  });
}

function noSearchError({ statements, skipped }: LogContents): AdvisorError {
  const others = captureFinding
    .unreadable(skipped.writing, skipped.unreadable)
    .map(({ message }) => `\n  ${message}`);
  return new AdvisorError(
    `the log has ${count(statements, 'statement')}, and no vector search${others.join('')}`,
    {
      help: 'record one with log_min_duration_statement = 0 while the application searches. If it calls a function, name the schema in the config',
    },
  );
}
