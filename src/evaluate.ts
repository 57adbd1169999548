import { corporaOf } from './corpus/corpus.js';
import { layGroundwork } from './corpus/groundwork.js';
import { measure } from './measure/schedule.js';
import { loadProject } from './project/project.js';
import { loadPgvector } from './query/session.js';
import { assembleReport } from './report/assemble.js';
import { notRankedFor } from './report/limits.js';
import { readProvenance } from './report/provenance.js';
import type { Report } from './report/report.js';
import { checkWaivers } from './rules/waivers.js';
import { effortOf, withSandbox, type RunOptions } from './run.js';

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
  const { builds, jobs, seed } = effortOf(options, { builds: 3, seed: 1 });
  const project = await loadProject(config, options.candidates);
  checkWaivers(project);

  return withSandbox(options, async (sandbox) => {
    progress('applying the schema');
    const { groundwork, provenance } = await sandbox.empty.withCopy(async (database) => {
      const groundwork = await layGroundwork(database, project, seed);
      await loadPgvector(database, groundwork.schema.vectorSchema);
      const run = { engine: sandbox.engine, seed, builds, jobs };
      return { groundwork, provenance: await readProvenance(database, project, run) };
    });
    const measurements = await measure(groundwork, await corporaOf(groundwork), { builds, jobs, progress });
    const timings = {
      wallMs: Math.round(performance.now() - started),
      postgresMs: Math.round(sandbox.postgresMs()),
    };
    const report = await assembleReport(groundwork, measurements, provenance, timings);
    return { ...report, caveats: [...report.caveats, ...notRankedFor(project)] };
  });
}
