// The command line of `advisor init`.
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, type SharedFlags } from '../cli/options.js';
import { init } from './init.js';

export const initCommand: CliCommand = {
  name: 'init',
  description: "write a starting config from the project's migrations and statements",
  examples: [
    { purpose: 'Write a first advisor.yaml for the project in this folder', line: 'init' },
    { purpose: 'Do that for one service of a monorepo', line: 'init --config services/api/advisor.yaml' },
  ],
  configure(command, signal) {
    addSharedFlags(command).action((flags: SharedFlags) =>
      runCliCommand(flags, signal, {
        work: init,
        finish: () => EXIT_CODE.yes,
      }),
    );
  },
};
