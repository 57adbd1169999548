import { Command } from 'commander';
import { formatReport, lint } from '../index.js';
import { perform } from './action.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

export function lintCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('lint'))
    .description('check that each statement can use its vector index, without seeding any rows')
    .action((options: SharedOptions) =>
      perform(options, signal, {
        work: lint,
        render: (report, text) => formatReport(report, options.format, text),
        finish: ({ findings }) =>
          findings.some(({ severity }) => severity === 'error') ? EXIT.no : EXIT.fine,
      }),
    );
}
