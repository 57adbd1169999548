import { availableParallelism } from 'node:os';
import { corporaOf, type Groundwork } from './corpus/corpus.js';
import { measure } from './measure/schedule.js';
import { loadProject, type Project } from './project/project.js';
import { bindStatement } from './query/bind.js';
import { prepareQuery } from './query/prepare.js';
import { assembleReport } from './report/assemble.js';
import { readProvenance } from './report/provenance.js';
import type { Provenance, Report } from './report/report.js';
import { checkWaivers } from './rules/waivers.js';
import { wholeNumber, withSandbox, type RunOptions } from './run.js';
import type { Sandbox } from './sandbox/sandbox.js';
import { applySchema } from './sandbox/schema.js';

export interface EvaluateOptions extends RunOptions {
  /** The folder of candidate files. Default: `candidates` beside the config file, if it is there. */
  readonly candidates?: string;
  /** Fresh index builds for each corpus. Default: 3. */
  readonly builds?: number;
  /** Builds to run side by side. Default: one for each core, up to 4. */
  readonly jobs?: number;
  /** Fixes the rows and the probes. Index builds stay random. Default: 1. */
  readonly seed?: number;
}

/**
 * Measures the project as it stands and each candidate, and recommends one. It writes no files.
 *
 * @throws AdvisorError when it cannot measure.
 */
export async function evaluate(options: EvaluateOptions = {}): Promise<Report> {
  const started = performance.now();
  const { config = 'advisor.yaml', onProgress: progress = () => undefined } = options;
  const builds = wholeNumber('builds', options.builds ?? 3, 1, 1000);
  const jobs = wholeNumber('jobs', options.jobs ?? Math.min(4, availableParallelism()), 1, 64);
  const seed = wholeNumber('seed', options.seed ?? 1, 0, Number.MAX_SAFE_INTEGER);
  const project = await loadProject(config, options.candidates);
  checkWaivers(project);

  return withSandbox(options, async (sandbox) => {
    progress('applying the schema');
    const { groundwork, provenance } = await prepare(sandbox, project, {
      engine: sandbox.engine,
      seed,
      builds,
      jobs,
    });
    const measurements = await measure(groundwork, await corporaOf(groundwork), { builds, jobs, progress });
    const timings = {
      wallMs: Math.round(performance.now() - started),
      postgresMs: Math.round(sandbox.postgresMs()),
    };
    return assembleReport(groundwork, measurements, provenance, timings);
  });
}

function prepare(
  sandbox: Sandbox,
  project: Project,
  run: Pick<Provenance, 'engine' | 'seed' | 'builds' | 'jobs'>,
) {
  return sandbox.empty.withCopy(async (database) => {
    const schema = await applySchema(database, project.schema);
    const queries = [];
    for (const query of project.queries) {
      queries.push(await prepareQuery(database, await bindStatement(database, query, project, schema)));
    }
    const provenance = await readProvenance(database, project, run);
    const groundwork: Groundwork = {
      project,
      schema,
      queries,
      seed: run.seed,
      empty: await database.snapshot(),
    };
    return { groundwork, provenance };
  });
}
