// The command line of `advisor init`.
import { masked } from '../../postgres/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, LOG_OPTION, type SharedFlags } from '../cli/options.js';
import { URL_VARIABLE } from '../observed/connect.js';
import { init } from './init.js';

export const initCommand: CliCommand = {
  name: 'init',
  description: "write a starting config from the project's files, or from a live database",
  examples: [
    { purpose: 'Write a first advisor.yaml for the project in this folder', line: 'init' },
    { purpose: 'Do that for one service of a monorepo', line: 'init --config services/api/advisor.yaml' },
    { purpose: 'Start from a live database', line: 'init --url postgres://reader@db.example.com/app' },
  ],
  configure(command, signal) {
    command
      .option('--url [url]', `start from this live database, which is only read (default: $${URL_VARIABLE})`)
      .option(...LOG_OPTION);
    addSharedFlags(command).action((flags: SharedFlags) =>
      runCliCommand(flags, signal, {
        work: masked(init),
        finish: () => EXIT_CODE.yes,
      }),
    );
  },
};
