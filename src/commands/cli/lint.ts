import { setFlagsFromString } from 'node:v8';
import { Command } from 'commander';
import { formatReport, lint } from '../../index.js';
import { runCliCommand } from './action.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

export function lintCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('lint'))
    .description('check that each statement can use its vector index, without seeding any rows')
    .action((options: SharedOptions) =>
      runCliCommand(options, signal, {
        work: lintBriefly,
        render: (report, text) => formatReport(report, options.format, text),
        finish: ({ findings }) =>
          findings.some(({ severity }) => severity === 'error') ? EXIT.no : EXIT.fine,
      }),
    );
}

/** V8 would spend a second optimising the embedded engine, for a run that is over before it gains. */
function lintBriefly(options: Parameters<typeof lint>[0]) {
  setFlagsFromString('--wasm-tiering-budget=100000000');
  return lint(options);
}
