import { Command } from 'commander';
import { init } from '../../index.js';
import { formatSummary } from '../init/summary.js';
import { runCliCommand } from './action.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

export function initCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('init'))
    .description("write a starting config from the project's migrations and statements")
    .action((options: SharedOptions) =>
      runCliCommand(options, signal, {
        work: init,
        render: (report, text) => formatSummary(report, options.format, text),
        finish: () => EXIT.fine,
      }),
    );
}
