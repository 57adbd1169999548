import { availableParallelism, cpus, totalmem } from 'node:os';
import { at, METHOD_PATTERN, VERSION, type Provenance } from '../../core/index.js';
import { setConfigSql, type Database } from '../../postgres/index.js';
import { tryGit, type Project } from '../../project/index.js';

const PLANNER_SETTINGS = `
  SELECT name, current_setting(name) AS value FROM pg_settings
  WHERE category = 'Query Tuning / Planner Cost Constants' AND name !~ '^jit'
    OR category ~ '^Query Tuning' AND setting <> boot_val
    OR name ~ '^${METHOD_PATTERN}[.]'
    OR name = ANY ('{work_mem,shared_buffers,default_statistics_target,max_parallel_workers_per_gather}'::text[] || $1::text[])
  ORDER BY name`;

export type RunFacts = Required<
  Pick<Provenance, 'engine' | 'servers' | 'profile' | 'seed' | 'builds' | 'jobs'>
>;

export async function readProvenance(
  database: Database,
  project: Project,
  run: RunFacts,
): Promise<Provenance> {
  const configured = Object.entries(project.plannerSettings);
  const settings = await database.inRolledBackTransaction(
    () =>
      database.query<{ name: string; value: string }>(PLANNER_SETTINGS, [
        configured.map(([name]) => name.toLowerCase()),
      ]),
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
    plannerSettings: Object.fromEntries(settings.map(({ name, value }) => [name, value])),
    git: await gitState(project.root),
    hardware: {
      cpu: cpus()[0]?.model.trim() ?? 'unknown',
      cores: availableParallelism(),
      memoryBytes: totalmem(),
      platform: `${process.platform} ${process.arch}`,
    },
    inputs: project.inputs,
  };
}

async function gitState(cwd: string): Promise<Provenance['git']> {
  const commit = await tryGit(cwd, 'rev-parse', 'HEAD');
  if (commit === undefined) return null;
  return { commit, dirty: (await tryGit(cwd, 'status', '--porcelain', '--untracked-files=no')) !== '' };
}
