import { Command } from 'commander';
import { evaluate, formatReport } from '../index.js';
import { perform } from './action.js';
import { withSharedOptions, type SharedOptions } from './options.js';
import { REPORT_FOLDER_OPTION, storeReport } from './store.js';

export function evaluateCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('evaluate'), { builds: '3', seed: '1' })
    .description('measure the baseline and each candidate, and recommend one')
    .argument(
      '[dir]',
      'the folder of candidate files (default: candidates/ beside the config, if it is there)',
    )
    .option(...REPORT_FOLDER_OPTION)
    .action((candidates: string | undefined, options: SharedOptions & { out?: string }) => {
      const { format, builds, jobs, seed } = options;
      return perform(options, signal, {
        work: (shared) => evaluate({ ...shared, candidates, builds, jobs, seed }),
        render: (report, text) => formatReport(report, format, text),
        finish: (report) => storeReport(report, options),
      });
    });
}
