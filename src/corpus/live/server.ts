// How the live server is set up, and where the sandbox differs.
import { at, list } from '../../core/index.js';
import {
  IS_PLANNER_SETTING,
  loadPgvector,
  PostgresError,
  setConfigSql,
  setupSql,
  STORED_SETTINGS,
  storedSettingsInForce,
  type Database,
  type StoredSetting,
} from '../../postgres/index.js';
import type { CorpusContext } from '../generate.js';
import type { SampleSource } from './connection.js';

interface Versions {
  readonly majorVersion: number;
  readonly pgvector: string | null;
  /** Quoted. Null if the role may not use it. */
  readonly vectorSchema: string | null;
}

export interface LiveServer extends Versions {
  /** As the sampling role has them, and then as they are stored for each role, weakest first. */
  readonly settings: readonly StoredSetting[];
}

const VERSIONS = `
  SELECT current_setting('server_version_num')::int / 10000 AS "majorVersion", extversion AS pgvector,
    CASE WHEN has_schema_privilege(extnamespace, 'USAGE') THEN extnamespace::regnamespace::text END AS "vectorSchema"
  FROM (SELECT) AS one LEFT JOIN pg_extension ON extname = 'vector'`;

const SETTINGS = `
  WITH planner AS (SELECT name FROM pg_settings WHERE ${IS_PLANNER_SETTING})
  SELECT NULL::name AS role, false AS "isLoginRole", true AS "isServerWide", name, current_setting(name) AS value FROM planner
  UNION ALL SELECT * FROM (${STORED_SETTINGS}) AS stored WHERE role IS NOT NULL AND name IN (TABLE planner)`;

/** It also loads pgvector, whose settings are not listed until then. */
export async function readServerVersions(live: SampleSource): Promise<Versions> {
  const versions = at(await live.query<Versions>(VERSIONS), 0);
  if (versions.vectorSchema !== null) await live.query(`SELECT '[1]'::${versions.vectorSchema}.vector`);
  return versions;
}

export async function readLiveServer(live: SampleSource): Promise<LiveServer> {
  return { ...(await readServerVersions(live)), settings: await live.query<StoredSetting>(SETTINGS) };
}

/** `lead` is what caveats call the live database. */
export async function compareWithLiveServer(
  database: Database,
  live: LiveServer,
  lead: string,
  context: CorpusContext,
): Promise<string[]> {
  const own = at(await database.query<Versions>(VERSIONS), 0);
  const versions = [
    ['Postgres', live.majorVersion, own.majorVersion],
    ['pgvector', live.pgvector ?? 'none', own.pgvector ?? 'none'],
  ] as const;
  const caveats = versions
    .filter(([, there, here]) => there !== here)
    .map(
      ([name, there, here]) =>
        `${lead} has ${name} ${there} and the sandbox ${here}, so plans and results may differ. Use --pg-bin or --server with the same version.`,
    );
  if (live.pgvector !== null && live.vectorSchema === null) {
    caveats.push(
      `${lead} did not show pgvector's settings, since the role has no USAGE on the extension's schema.`,
    );
  }

  const { query, schema } = context;
  const changed = await changedSettings(database, live, context);
  // What a migration stores is stronger than postgres.settings.
  const isStored = (name: string) =>
    storedSettingsInForce(query.login, schema.storedSettings).some((each) => each.name === name);
  for (const stored of [false, true]) {
    const some = changed.filter(({ name }) => isStored(name) === stored);
    if (some.length === 0) continue;
    const line = `settings: { ${some.map(({ name, there }) => `${name}: ${there}`).join(', ')} }`;
    const values = list(some.map(({ name, there, here }) => `${name} = ${there} (here ${here})`));
    const place = stored ? `queries.${query.name}` : 'postgres';
    caveats.push(
      `${lead} has ${values}. To measure as it runs, add this under ${place} in the config: ${line}`,
    );
  }
  return caveats;
}

async function changedSettings(
  database: Database,
  live: LiveServer,
  { query, project, schema }: CorpusContext,
) {
  const byApplication = Object.keys(project.queries.find(({ name }) => name === query.name)?.settings ?? {});
  const wanted = new Map(
    storedSettingsInForce(query.login, live.settings).map(({ name, value }) => [name, value]),
  );
  const settings = query.session.settings.filter(({ value }) => typeof value === 'string');
  await loadPgvector(database, schema.vectorSchema);
  const current = await database.inRolledBackTransaction(
    () =>
      database.query<{ name: string; here: string }>(
        'SELECT name, current_setting(name) AS here FROM pg_settings',
      ),
    setupSql({ settings }, {}),
  );

  const changed = [];
  for (const { name, here } of current) {
    const value = wanted.get(name);
    if (value === undefined || value === here || byApplication.some((each) => each.toLowerCase() === name)) {
      continue;
    }
    const there = await spelt(database, name, value);
    if (there !== here) changed.push({ name, there, here });
  }
  return changed;
}

/** A stored value is kept as it was typed, and 65536 is 64MB. */
async function spelt(database: Database, name: string, value: string): Promise<string> {
  try {
    return at(await database.query<{ value: string }>(`SELECT ${setConfigSql(name, value)} AS value`), 0)
      .value;
  } catch (error) {
    if (error instanceof PostgresError) return value;
    throw error;
  }
}
