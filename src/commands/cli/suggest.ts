import { dirname, join } from 'node:path';
import { Command, InvalidArgumentError } from 'commander';
import { formatReport, suggest } from '../../index.js';
import { runCliCommand } from './action.js';
import { DEFAULT_EFFORT, RESUME_OPTION, withSharedOptions, type SharedOptions } from './options.js';
import { checkReportFolder, REPORT_FOLDER_OPTION, storeReport } from './store.js';

type Options = SharedOptions & { readonly resume?: boolean; readonly out?: string; readonly budget?: number };

const UNITS: Partial<Record<string, number>> = { '': 1, s: 1, m: 60, min: 60, h: 3600 };

export function suggestCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('suggest'), DEFAULT_EFFORT)
    .description('search for the best fix, say how long it will hold, and write it as a candidate file')
    .argument(
      '[dir]',
      'where to write the candidate files (default: candidates/suggested/ beside the config)',
    )
    .option(
      '--budget <time>',
      'the longest that the run may take, as 90, 90s, 5m or 1h (default: no limit)',
      seconds,
    )
    .option(...RESUME_OPTION)
    .option(...REPORT_FOLDER_OPTION)
    .action((candidates: string | undefined, options: Options) => {
      const { config, format, resume, budget: budgetSeconds } = options;
      return runCliCommand(options, signal, {
        work: (shared) => {
          checkReportFolder(options);
          return suggest({ ...shared, candidates, resume, budgetSeconds });
        },
        render: (report, text) => formatReport(report, format, text),
        finish: (report) =>
          storeReport(
            report,
            options,
            report.files.map((file) => join(dirname(config), file)),
          ),
      });
    });
}

function seconds(text: string): number {
  const [, amount, unit = ''] = /^(\d+(?:\.\d+)?) ?([a-z]*)$/.exec(text.toLowerCase()) ?? [];
  const total = Number(amount) * (UNITS[unit] ?? NaN);
  if (Number.isNaN(total)) throw new InvalidArgumentError('Give a time such as 90s, 5m or 1h.');
  return Math.ceil(total);
}
