import { Command } from 'commander';
import { formatReport, generate, type GenerateOptions } from '../../index.js';
import { FORMAT_IDS } from '../generate/formats/format.js';
import { runCliCommand } from './action.js';
import { EXIT } from './exit-code.js';
import { withSharedOptions, type SharedOptions } from './options.js';

type Own = Pick<GenerateOptions, 'report' | 'as' | 'out' | 'dryRun' | 'force'>;

export function generateCommand(signal: AbortSignal): Command {
  return withSharedOptions(new Command('generate'), {
    profile: "the report's",
    builds: "the report's",
    seed: "the report's",
  })
    .description("write the production migration for the newest report's recommendation, after rehearsing it")
    .argument('[candidate]', 'another candidate of that report, by its name or its file')
    .option('--report <file>', 'the report.json to go by (default: the newest under reports/)')
    .option('--as <format>', `the runner to write for: ${FORMAT_IDS.join(', ')} (default: the project's)`)
    .option('--out <dir>', "where to write (default: the project's migrations)")
    .option('--dry-run', 'rehearse and print it, but write nothing')
    .option('--force', 'accept a candidate that did not pass')
    .action((candidate: string | undefined, options: SharedOptions & Own) => {
      const { format, report, as, out, dryRun, force } = options;
      return runCliCommand(options, signal, {
        work: (shared) => generate({ ...shared, candidate, report, as, out, dryRun, force }),
        render: (result, text) => formatReport(result, format, text),
        finish: ({ outcome }) => (outcome === 'failed' ? EXIT.no : EXIT.fine),
      });
    });
}
