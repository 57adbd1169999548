// A live server's configuration decides its plans, so the sandbox takes it over where the config is silent.
import {
  PostgresError,
  SERVER_SETTINGS,
  setConfigSql,
  type Database,
  type Schema,
  type ServerSetting,
} from '../../postgres/index.js';
import type { Project } from '../../project/index.js';
import { withSampleSource } from './connection.js';
import { readServerVersions } from './server.js';

/**
 * The project, with the planner settings of the server that its rows or its schema come from. They are
 * weaker than `postgres.settings`. `sampled` is the project whose corpora are used.
 */
export async function withProductionSettings<P extends Project>(
  database: Database,
  project: P,
  schema: Schema,
  sampled: Project = project,
): Promise<P> {
  const corpus = sampled.corpora.find((each) => each.kind === 'database');
  const live = corpus
    ? await withSampleSource(corpus, { project: sampled, signal: database.host.closed }, async (source) => {
        await readServerVersions(source);
        return source.query<ServerSetting>(SERVER_SETTINGS);
      })
    : schema.serverSettings;
  if (live.length === 0) return project;

  const own = await database.query<ServerSetting>(
    'SELECT name, current_setting(name) AS value FROM pg_settings',
  );
  const configured = Object.keys(project.plannerSettings).map((name) => name.toLowerCase());
  const adopted: Record<string, string> = {};
  for (const { name, value } of live) {
    const differs = own.some((each) => each.name === name && each.value !== value);
    if (differs && !configured.includes(name) && (await accepts(database, name, value))) {
      adopted[name] = value;
    }
  }
  return { ...project, plannerSettings: { ...adopted, ...project.plannerSettings } };
}

/** Another version of Postgres or pgvector may allow other values. */
async function accepts(database: Database, name: string, value: string): Promise<boolean> {
  try {
    await database.query(`SELECT ${setConfigSql(name, value)}`);
    return true;
  } catch (error) {
    if (error instanceof PostgresError) return false;
    throw error;
  }
}
