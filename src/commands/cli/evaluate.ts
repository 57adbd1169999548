import { Command } from 'commander';
import { evaluate, formatReport } from '../../index.js';
import { runCliCommand } from './action.js';
import { DEFAULT_EFFORT, RESUME_OPTION, withSharedOptions, type SharedOptions } from './options.js';
import { checkReportFolder, REPORT_FOLDER_OPTION, storeReport } from './store.js';

export function evaluateCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('evaluate'), DEFAULT_EFFORT)
    .description('measure the baseline and each candidate, and recommend one')
    .argument(
      '[dir]',
      'the folder of candidate files (default: candidates/ beside the config, if it is there)',
    )
    .option(...RESUME_OPTION)
    .option(...REPORT_FOLDER_OPTION)
    .action((candidates: string | undefined, options: SharedOptions & { resume?: boolean; out?: string }) => {
      const { format, resume } = options;
      return runCliCommand(options, signal, {
        work: (shared) => {
          checkReportFolder(options);
          return evaluate({ ...shared, candidates, resume });
        },
        render: (report, text) => formatReport(report, format, text),
        finish: (report) => storeReport(report, options),
      });
    });
}
