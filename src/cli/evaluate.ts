import { dirname, join } from 'node:path';
import { Command } from 'commander';
import { evaluate, formatReport, writeReport } from '../index.js';
import { perform } from './action.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

export function evaluateCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('evaluate'), { builds: '3', seed: '1' })
    .description('measure the baseline and each candidate, and recommend one')
    .argument(
      '[dir]',
      'the folder of candidate files (default: candidates/ beside the config, if it is there)',
    )
    .option('--out <dir>', 'where to write the report (default: reports/<run>/ beside the config)')
    .action((candidates: string | undefined, options: SharedOptions & { out?: string }) => {
      const { config, format, builds, jobs, seed, out } = options;
      return perform(options, signal, {
        work: (shared) => evaluate({ ...shared, candidates, builds, jobs, seed }),
        render: (report, text) => formatReport(report, format, text),
        finish: async (report) => {
          const files = await writeReport(report, out ?? join(dirname(config), 'reports', report.id));
          process.stderr.write(`\nWrote ${files.join(' and ')}\n`);
          if (report.recommendation.changes.length > 0) {
            process.stderr.write(
              `For the migration, run advisor generate${out ? ' with that as its --report' : ''}.\n`,
            );
          }
          return report.recommendation.candidate === null ? EXIT.no : EXIT.fine;
        },
      });
    });
}
