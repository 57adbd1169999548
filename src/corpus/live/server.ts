// A live server's versions and settings decide its plans. The sandbox adopts its planner settings where the config
// sets none, and any difference that remains becomes a caveat.
import { list } from '../../core/index.js';
import {
  ignorePostgresError,
  IS_PLANNER_SETTING,
  loadPgvector,
  readProductionFacts,
  readServerVersions,
  setConfigSql,
  setupSql,
  STORED_SETTINGS,
  storedSettingsInForce,
  type Database,
  type Schema,
  type ServerSetting,
  type ServerVersions,
  type Session,
  type StoredSetting,
} from '../../postgres/index.js';
import type { Project } from '../../project/index.js';
import type { CorpusContext } from '../corpus.js';
import { withSampleSource } from './access.js';

export interface LiveServer extends ServerVersions {
  /** The planner settings as the sampling role sees them, followed by those stored for each role. Later ones win. */
  readonly settings: readonly StoredSetting[];
}

const CURRENT_SETTINGS = 'SELECT name, current_setting(name) AS value FROM pg_settings';

const SETTINGS = `
  WITH planner AS (SELECT name FROM pg_settings WHERE ${IS_PLANNER_SETTING})
  SELECT NULL::name AS role, false AS "isLoginRole", true AS "isServerWide", name, current_setting(name) AS value FROM planner
  UNION ALL SELECT * FROM (${STORED_SETTINGS}) AS stored WHERE role IS NOT NULL AND name IN (TABLE planner)`;

/**
 * Adds to a project the planner settings, versions and table sizes of the live database that its rows or its schema
 * come from. A value under `postgres` wins over the server's. `sampled` is the project whose corpora are used.
 */
export async function withProductionSettings<P extends Project>(
  database: Database,
  project: P,
  schema: Schema,
  sampled: Project = project,
): Promise<P> {
  const corpus = sampled.corpora.find((each) => each.kind === 'database');
  const live = corpus
    ? await withSampleSource(corpus, sampled, database.host.closed, ({ session }) =>
        readProductionFacts(session),
      )
    : schema.production;
  const stated = project.productionVersions;
  const productionVersions = {
    postgres: stated.postgres ?? live?.majorVersion,
    pgvector: stated.pgvector ?? live?.pgvector ?? undefined,
  };
  const caveats = [...project.caveats, ...versionCaveats(productionVersions, schema)];
  if (!live) return { ...project, caveats };

  const own = await database.query<ServerSetting>(CURRENT_SETTINGS);
  const configured = Object.keys(project.plannerSettings).map((name) => name.toLowerCase());
  const adopted: Record<string, string> = {};
  for (const { name, value } of live.settings) {
    const differs = own.some((each) => each.name === name && each.value !== value);
    if (differs && !configured.includes(name) && (await trySetting(database, name, value)) !== undefined) {
      adopted[name] = value;
    }
  }
  const plannerSettings = { ...adopted, ...project.plannerSettings };
  return { ...project, plannerSettings, productionVersions, liveRows: live.tableRows, caveats };
}

/** A version of pgvector that is given as 0.8 matches any 0.8.x. */
function versionCaveats({ postgres, pgvector }: Project['productionVersions'], schema: Schema): string[] {
  const versions = [
    ['Postgres', postgres, schema.catalog.majorVersion],
    ['pgvector', pgvector, schema.pgvector],
  ] as const;
  return versions.flatMap(([name, there, here]) =>
    there === undefined || `${here}.`.startsWith(`${there}.`)
      ? []
      : `Production has ${name} ${there} and the sandbox ${here}, so plans and results may differ. Use --pg-bin or --server with the same version.`,
  );
}

export async function readLiveServer(session: Session): Promise<LiveServer> {
  return { ...(await readServerVersions(session)), settings: await session.query<StoredSetting>(SETTINGS) };
}

/**
 * Returns a caveat for each way in which the sandbox's settings differ from the live server's. `label` is what the caveats call
 * that server.
 */
export async function compareWithLiveServer(
  database: Database,
  live: LiveServer,
  label: string,
  context: CorpusContext,
): Promise<string[]> {
  const caveats = [];
  if (live.pgvector !== null && live.vectorSchema === null) {
    caveats.push(
      `${label} did not show pgvector's settings, since the role has no USAGE on the extension's schema.`,
    );
  }

  const { query, schema } = context;
  const changed = await findDifferingSettings(database, live, context);
  // A setting that a migration stores wins over postgres.settings, so it has to be overridden under the query instead.
  const isStored = (name: string) =>
    storedSettingsInForce(query.login, schema.storedSettings).some((each) => each.name === name);
  for (const stored of [false, true]) {
    const some = changed.filter(({ name }) => isStored(name) === stored);
    if (some.length === 0) continue;
    const line = `settings: { ${some.map(({ name, there }) => `${name}: ${there}`).join(', ')} }`;
    const values = list(some.map(({ name, there, here }) => `${name} = ${there} (here ${here})`));
    const place = stored ? `queries.${query.name}` : 'postgres';
    caveats.push(
      `${label} has ${values}. To measure as it runs, add this under ${place} in the config: ${line}`,
    );
  }
  return caveats;
}

async function findDifferingSettings(
  database: Database,
  live: LiveServer,
  { query, project, schema }: CorpusContext,
) {
  const byApplication = Object.keys(project.queries.find(({ name }) => name === query.name)?.settings ?? {});
  const wanted = new Map(
    storedSettingsInForce(query.login, live.settings).map(({ name, value }) => [name, value]),
  );
  const settings = query.setup.settings.filter(({ value }) => typeof value === 'string');
  await loadPgvector(database, schema.vectorSchema);
  const current = await database.inRolledBackTransaction(
    () => database.query<ServerSetting>(CURRENT_SETTINGS),
    setupSql({ settings }, {}),
  );

  const changed = [];
  for (const { name, value: here } of current) {
    const value = wanted.get(name);
    if (value === undefined || value === here || byApplication.some((each) => each.toLowerCase() === name)) {
      continue;
    }
    // A stored value is kept as it was typed, so 65536 has to become 64MB before it is compared.
    const there = (await trySetting(database, name, value)) ?? value;
    if (there !== here) changed.push({ name, there, here });
  }
  return changed;
}

/**
 * Tries a value in the sandbox, and returns it as Postgres prints it. Returns undefined if the sandbox refuses the
 * value, as another version of Postgres or pgvector may.
 */
async function trySetting(database: Database, name: string, value: string): Promise<string | undefined> {
  const sql = `SELECT ${setConfigSql(name, value)} AS value`;
  const rows = await database.query<{ value: string }>(sql).catch(ignorePostgresError);
  return rows?.[0]?.value;
}
