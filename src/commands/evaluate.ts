// The `evaluate` command: its job, which the library exports too, and its command line.
import type { Report } from '../core/index.js';
import {
  checkWaivers,
  judgeAndReport,
  measureCandidates,
  prepareOnServers,
  Runner,
  type CacheOptions,
} from '../measure/index.js';
import { masked } from '../postgres/index.js';
import {
  checkCoverage,
  findCodeIndexCaveats,
  loadProject,
  withoutMigrations,
  withProfile,
  withUncovered,
} from '../project/index.js';
import { runCliCommand, type CliCommand } from './cli/command.js';
import {
  addSharedFlags,
  EFFORT_HELP,
  NO_CACHE_OPTION,
  NO_MIGRATION_OPTION,
  REPORT_FOLDER_OPTION,
  RESUME_OPTION,
  type SharedFlags,
} from './cli/options.js';
import { checkReportFolder, storeReport } from './report.js';
import {
  collectTimings,
  resolveRunOptions,
  withSandboxes,
  type EffortOptions,
  type RunOptions,
} from './run.js';

export interface EvaluateOptions extends RunOptions, EffortOptions, CacheOptions {
  /** The folder of candidate files. Default: `candidates` beside the config file, if it is there. */
  readonly candidates?: string;
  /** With false, only settings and changes to statements are allowed, since they need no migration. Default: true. */
  readonly migration?: boolean;
}

/**
 * Measures the project as it stands and each candidate, and recommends one. It writes no file in the project.
 *
 * @throws AdvisorError when it cannot measure.
 */
export async function evaluate(options: EvaluateOptions = {}): Promise<Report> {
  const started = performance.now();
  const { config, profile, effort, runnerOptions } = resolveRunOptions(options);
  const loaded = withProfile(await loadProject(config, options.candidates), profile);
  const project = options.migration === false ? withoutMigrations(loaded) : loaded;
  checkWaivers(project);
  const uncovered = await checkCoverage(project);

  return withSandboxes(options, async (sandboxes) => {
    runnerOptions.progress('applying the schema');
    const { preparedOnServers, environment } = await prepareOnServers(sandboxes, project, {
      profile,
      ...effort,
    });
    const runner = await Runner.open(preparedOnServers, runnerOptions);
    const measurements = await measureCandidates(runner, environment, options);
    const timings = collectTimings(started, sandboxes);
    const report = await judgeAndReport(runner.prepared, measurements, environment.provenance, timings);
    const unapplied = await findCodeIndexCaveats(project, runner.prepared.schema.catalog);
    return withUncovered({ ...report, caveats: [...unapplied, ...report.caveats] }, uncovered);
  });
}

type EvaluateFlags = SharedFlags &
  CacheOptions & {
    readonly migration?: boolean;
    readonly out?: string;
  };

export const evaluateCommand: CliCommand = {
  name: 'evaluate',
  description: 'measure the baseline and each candidate, and recommend one',
  examples: [
    { purpose: 'Measure the schema as it is, and each fix in a folder', line: 'evaluate candidates/' },
    { purpose: 'Take a quick look, on few rows and one build', line: 'evaluate --profile smoke' },
    {
      purpose: 'Measure on a throwaway server, which is faster',
      line: 'evaluate --server postgres://postgres@localhost/postgres',
    },
  ],
  configure(command, signal) {
    addSharedFlags(command, { effortHelp: EFFORT_HELP })
      .argument(
        '[dir]',
        'the folder of candidate files (default: candidates/ beside the config, if it is there)',
      )
      .option(...NO_MIGRATION_OPTION)
      .option(...NO_CACHE_OPTION)
      .option(...RESUME_OPTION)
      .option(...REPORT_FOLDER_OPTION)
      .action((candidates: string | undefined, flags: EvaluateFlags) =>
        runCliCommand(flags, signal, {
          work: (shared) => {
            checkReportFolder(flags);
            return masked(evaluate)({ ...shared, candidates });
          },
          finish: (report) => storeReport(report, flags),
        }),
      );
  },
};
