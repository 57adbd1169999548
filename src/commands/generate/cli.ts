// The command line of `advisor generate`.
import { shellFlags, shellWord } from '../../core/index.js';
import { masked } from '../../postgres/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, type SharedFlags } from '../cli/options.js';
import { FORMAT_IDS } from './formats/formats.js';
import { generate, type GenerateOptions } from './generate.js';

export const generateCommand: CliCommand = {
  name: 'generate',
  description: 'write the recommended fix as a migration, after testing it on a throwaway Postgres',
  examples: [
    { purpose: "Write the migration for the newest report's recommendation", line: 'generate' },
    { purpose: 'Print the migration for another candidate', line: 'generate partial-hnsw --dry-run' },
    {
      purpose: "Index production's large tenants. Run it again as tenants grow or leave",
      line: 'generate --url "$ADVISOR_AUDIT_URL"',
    },
    { purpose: 'Print a fix that needs no migration', line: 'generate --no-migration' },
    {
      purpose: 'Write a script for psql into a folder of its own',
      line: 'generate --as psql --out changes/',
    },
  ],
  configure(command, signal) {
    const effortHelp = { profile: "the report's", builds: "the report's", seed: "the report's" };
    addSharedFlags(command, { effortHelp })
      .argument('[candidate]', 'another candidate of that report, by its name or its file')
      .option('--report <file>', 'the report.json to read (default: the newest under reports/)')
      .option(
        '--as <format>',
        `the migration tool to write for: ${FORMAT_IDS.join(', ')} (default: the project's)`,
      )
      .option('--out <dir>', "where to write (default: the project's migrations)")
      .option('--url <url>', "a live database from which to read today's tenants and indexes (read-only)")
      .option('--store', 'store the settings for the role or the database, in place of SET LOCAL')
      .option('--no-migration', 'take the best fix that the application can make alone')
      .option('--drop-old', "drop the old indexes, now that the application's change has shipped")
      .option('--dry-run', 'test the migration and print it, but write nothing')
      .option('--force', 'accept a candidate that did not pass')
      .action((candidate: string | undefined, flags: SharedFlags & GenerateOptions) =>
        runCliCommand({ ...flags, candidate }, signal, {
          work: masked(generate),
          invocation: () => ({ again: repeatFlags({ ...flags, candidate }) }),
          finish: ({ outcome }) => (outcome === 'failed' ? EXIT_CODE.no : EXIT_CODE.yes),
        }),
      );
  },
};

/** The arguments that write what a dry run printed. The address of `--url` may hold a password, so it is not repeated. */
function repeatFlags({
  candidate,
  report,
  as,
  out,
  url,
  store,
  migration,
  dropOld,
  force,
}: GenerateOptions): string[] {
  const switches = { store, 'no-migration': migration === false, 'drop-old': dropOld, force };
  return [
    ...(candidate === undefined ? [] : [shellWord(candidate)]),
    ...shellFlags({ report: typeof report === 'string' ? report : undefined, as, out }),
    ...(url === undefined ? [] : ['--url "$ADVISOR_AUDIT_URL"']),
    ...Object.entries(switches).flatMap(([name, isOn]) => (isOn ? `--${name}` : [])),
  ];
}
