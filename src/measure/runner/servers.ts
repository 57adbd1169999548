// Prepares a project on each server of a run, records what the run is made on, and checks that the servers are alike.
import { availableParallelism, cpus, totalmem } from 'node:os';
import { AdvisorError, at, list, METHOD_PATTERN, VERSION, type Provenance } from '../../core/index.js';
import { prepareProject, type PreparedProject } from '../../corpus/index.js';
import { loadPgvector, setConfigSql, type Database, type Sandbox } from '../../postgres/index.js';
import { tryGit, type Project } from '../../project/index.js';
import { readSchemaHash } from './input-hash.js';

/** What a build's results depend on, apart from the project's files. */
export interface RunEnvironment {
  readonly provenance: Provenance;
  /** A hash of the schema as it stands in the database. */
  readonly schemaHash: string;
}

type RunFacts = Required<Pick<Provenance, 'engine' | 'servers' | 'profile' | 'seed' | 'builds' | 'jobs'>>;

/** The settings that a report lists. `$1` names those that the config sets. */
const PLANNER_SETTINGS = `
  SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE category = 'Query Tuning / Planner Cost Constants' AND name !~ '^jit'
    OR category ~ '^Query Tuning' AND setting <> boot_val
    OR name ~ '^${METHOD_PATTERN}[.]'
    OR name = ANY ('{work_mem,default_statistics_target,max_parallel_workers_per_gather}'::text[] || $1::text[])
  ORDER BY name`;

/** @throws AdvisorError if two servers could give different answers. */
export async function prepareOnServers(
  sandboxes: readonly Sandbox[],
  project: Project,
  run: Omit<RunFacts, 'engine' | 'servers'>,
): Promise<{ preparedOnServers: PreparedProject[]; environment: RunEnvironment }> {
  const servers = [];
  // The servers are prepared one at a time, because two URLs may lead to one cluster, and so to one set of roles.
  for (const [index, { empty, engine }] of sandboxes.entries()) {
    const server = await empty
      .withCopy(async (database) => {
        const prepared = await prepareProject(database, project, run.seed);
        await loadPgvector(database, prepared.schema.vectorSchema);
        const facts = { engine, servers: sandboxes.length, ...run };
        const provenance = await readProvenance(database, prepared.project, facts);
        return { prepared, provenance, schemaHash: await readSchemaHash(database, prepared) };
      })
      .catch(rethrowWithServer(index, sandboxes));
    servers.push(server);
    checkServersAlike(at(servers, 0).provenance, server.provenance, index + 1);
  }
  const { provenance, schemaHash } = at(servers, 0);
  return {
    preparedOnServers: servers.map(({ prepared }) => prepared),
    environment: { provenance, schemaHash },
  };
}

/** Returns the versions and settings of a server that can change a plan or an answer. */
export function serverTraits({ versions, plannerSettings }: Provenance): Record<string, string> {
  return {
    // The version number may be followed by the packager's name for its build, which is dropped.
    Postgres: versions.postgres.replace(/ .*/, ''),
    pgvector: versions.pgvector,
    ...plannerSettings,
  };
}

export function checkServersAlike(first: Provenance, other: Provenance, otherNumber: number): void {
  const expected = serverTraits(first);
  const found = serverTraits(other);
  const names = Object.keys({ ...expected, ...found }).filter((name) => expected[name] !== found[name]);
  if (names.length === 0) return;
  const differences = names.map(
    (name) => `${name} (${expected[name] ?? 'the default'} against ${found[name] ?? 'the default'})`,
  );
  const cause = `servers 1 and ${otherNumber} differ in ${list(differences)}, so their builds cannot be compared`;
  const help =
    names.includes('Postgres') || names.includes('pgvector')
      ? 'use servers with the same versions'
      : "put production's values under postgres.settings, which then holds on every server";
  throw new AdvisorError(cause, { help });
}

/** Returns a handler that adds to an error which of several servers it came from. It gives a number, as a URL may hold a password. */
export function rethrowWithServer(index: number, { length }: readonly unknown[]): (error: unknown) => never {
  return (error) => {
    if (length < 2 || !(error instanceof AdvisorError)) throw error;
    throw new AdvisorError(`on server ${index + 1} of ${length}: ${error.message}`, error);
  };
}

async function readProvenance(database: Database, project: Project, run: RunFacts): Promise<Provenance> {
  const configured = Object.entries(project.plannerSettings);
  const names = configured.map(([name]) => name.toLowerCase());
  const settings = await database.inRolledBackTransaction(
    () => database.query<{ name: string; value: string }>(PLANNER_SETTINGS, [names]),
    `SELECT ${configured.map(([name, value]) => setConfigSql(name, value)).join(', ')}`,
  );
  const versions = await database.query<{ postgres: string; pgvector: string }>(
    `SELECT current_setting('server_version') AS postgres, extversion AS pgvector FROM pg_extension WHERE extname = 'vector'`,
  );
  return {
    ...run,
    // The config is the first file that is read.
    config: Object.keys(project.inputs)[0],
    versions: { advisor: VERSION, node: process.versions.node, ...at(versions, 0) },
    production: project.productionVersions,
    plannerSettings: Object.fromEntries(settings.map(({ name, value }) => [name, value])),
    git: await readGitState(project.root),
    hardware: {
      cpu: cpus()[0]?.model.trim() ?? 'unknown',
      cores: availableParallelism(),
      memoryBytes: totalmem(),
      platform: `${process.platform} ${process.arch}`,
    },
    inputs: project.inputs,
  };
}

async function readGitState(cwd: string): Promise<Provenance['git']> {
  const commit = await tryGit(cwd, 'rev-parse', 'HEAD');
  if (commit === undefined) return null;
  return { commit, dirty: (await tryGit(cwd, 'status', '--porcelain', '--untracked-files=no')) !== '' };
}
