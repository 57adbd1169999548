import { dirname, join } from 'node:path';
import { Command } from 'commander';
import kleur from 'kleur';
import { evaluate, formatReport, writeReport } from '../index.js';
import { EXIT } from './exit-code.js';
import { printFailure } from './failure.js';
import { serverUrl, withSharedOptions, type SharedOptions } from './options.js';
import { startProgress } from './progress.js';

const MAX_WIDTH = 100;

export function evaluateCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('evaluate'))
    .description('measure the baseline and each candidate, and recommend one')
    .argument(
      '[dir]',
      'the folder of candidate files (default: candidates/ beside the config, if it is there)',
    )
    .option('--out <dir>', 'where to write the report (default: reports/<run>/ beside the config)')
    .action(async (candidates: string | undefined, options: SharedOptions & { out?: string }) => {
      const { config, format, pgBin, builds, jobs, seed, timeout, out } = options;
      const progress = startProgress();
      let printed = false;
      try {
        const server = serverUrl(options);
        const report = await evaluate({
          config,
          candidates,
          server,
          pgBin,
          builds,
          jobs,
          seed,
          timeoutSeconds: timeout,
          signal,
          onProgress: progress.show,
        }).finally(progress.clear);

        // Printed first, so that a folder which cannot be written to loses nothing.
        const width = Math.min(MAX_WIDTH, process.stdout.columns || MAX_WIDTH);
        process.stdout.write(formatReport(report, format, { width, colour: kleur.enabled }));
        printed = true;
        const files = await writeReport(report, out ?? join(dirname(config), 'reports', report.id));
        process.stderr.write(`\nWrote ${files.join(' and ')}\n`);
        process.exitCode = report.recommendation.candidate === null ? EXIT.no : EXIT.fine;
      } catch (error) {
        if (signal.aborted) return;
        printFailure(error, printed ? 'text' : format);
        process.exitCode = EXIT.couldNotMeasure;
      }
    });
}
