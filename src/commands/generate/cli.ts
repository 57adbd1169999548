// The command line of `advisor generate`.
import { masked } from '../../postgres/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, type SharedFlags } from '../cli/options.js';
import { FORMAT_IDS } from './formats/formats.js';
import { generate } from './generate.js';

export const generateCommand: CliCommand = {
  name: 'generate',
  description: "write the production migration for the newest report's recommendation, after rehearsing it",
  examples: [
    { purpose: "Write the migration for the newest report's recommendation", line: 'generate' },
    { purpose: 'Print the migration for another candidate', line: 'generate partial-hnsw --dry-run' },
    {
      purpose: 'Write a script for psql into a folder of its own',
      line: 'generate --as psql --out changes/',
    },
  ],
  configure(command, signal) {
    const effortHelp = { profile: "the report's", builds: "the report's", seed: "the report's" };
    addSharedFlags(command, { effortHelp })
      .argument('[candidate]', 'another candidate of that report, by its name or its file')
      .option('--report <file>', 'the report.json to go by (default: the newest under reports/)')
      .option('--as <format>', `the runner to write for: ${FORMAT_IDS.join(', ')} (default: the project's)`)
      .option('--out <dir>', "where to write (default: the project's migrations)")
      .option('--dry-run', 'rehearse and print it, but write nothing')
      .option('--force', 'accept a candidate that did not pass')
      .action((candidate: string | undefined, flags: SharedFlags) =>
        runCliCommand({ ...flags, candidate }, signal, {
          work: masked(generate),
          finish: ({ outcome }) => (outcome === 'failed' ? EXIT_CODE.no : EXIT_CODE.yes),
        }),
      );
  },
};
