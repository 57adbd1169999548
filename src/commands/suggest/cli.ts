// The command line of `advisor suggest`.
import { dirname, join } from 'node:path';
import type { CacheOptions } from '../../measure/index.js';
import { masked } from '../../postgres/index.js';
import { runCliCommand, type CliCommand } from '../cli/command.js';
import {
  addSharedFlags,
  EFFORT_HELP,
  NO_CACHE_OPTION,
  NO_MIGRATION_OPTION,
  parseSeconds,
  REPORT_FOLDER_OPTION,
  RESUME_OPTION,
  type SharedFlags,
} from '../cli/options.js';
import { checkReportFolder, storeReport } from '../report.js';
import { suggest } from './suggest.js';

type SuggestFlags = SharedFlags &
  CacheOptions & {
    readonly migration?: boolean;
    readonly out?: string;
    readonly budget?: number;
  };

export const suggestCommand: CliCommand = {
  name: 'suggest',
  description: 'search for the best fix, say how long it will hold, and write it as a candidate file',
  examples: [
    { purpose: 'Search for a fix, and write it to candidates/suggested/', line: 'suggest' },
    { purpose: 'Search for up to ten minutes, which may find a cheaper fix', line: 'suggest --budget 10m' },
    { purpose: 'Search for a fix that needs no migration', line: 'suggest --no-migration' },
  ],
  configure(command, signal) {
    addSharedFlags(command, { effortHelp: EFFORT_HELP })
      .argument(
        '[dir]',
        'where to write the candidate files (default: candidates/suggested/ beside the config)',
      )
      .option(
        '--budget <time>',
        'the longest that the run may take, as 90, 90s, 5m or 1h (default: about a minute, or more for a large table)',
        parseSeconds,
      )
      .option(...NO_MIGRATION_OPTION)
      .option(...NO_CACHE_OPTION)
      .option(...RESUME_OPTION)
      .option(...REPORT_FOLDER_OPTION)
      .action((candidates: string | undefined, flags: SuggestFlags) =>
        runCliCommand(flags, signal, {
          work: (shared) => {
            checkReportFolder(flags);
            return masked(suggest)({ ...shared, candidates, budgetSeconds: flags.budget });
          },
          finish: (report) => {
            const candidateFiles = report.files.map((file) => join(dirname(flags.config), file));
            return storeReport(report, flags, candidateFiles);
          },
        }),
      );
  },
};
