// The command line of `advisor capture`.
import { shellFlags, shellWord, withoutPasswords } from '../../core/index.js';
import { masked } from '../../postgres/index.js';
import { EXIT_CODE, runCliCommand, type CliCommand } from '../cli/command.js';
import { addSharedFlags, LOG_OPTION, type SharedFlags } from '../cli/options.js';
import { capture, type CaptureOptions } from './capture.js';

export const captureCommand: CliCommand = {
  name: 'capture',
  description: 'record the searches that your tests send, or that a log holds, in the config',
  examples: [
    {
      purpose: 'Run the tests against a throwaway Postgres, and record their searches',
      line: 'capture -- npm test',
    },
    { purpose: 'Migrate first, if the tests do not', line: "capture -- 'alembic upgrade head && pytest'" },
    { purpose: "Read the searches from a server's log", line: 'capture --log postgresql.log' },
  ],
  configure(command, signal) {
    const help = { timeout: 'the longest that the command may run (default: 600)' };
    command
      .argument('[command...]', 'what to run, after --; default: capture in the config')
      .option(...LOG_OPTION)
      .option('--database <name>', 'the database whose searches to read, if the log has several');
    addSharedFlags(command, { help }).action((words: string[], flags: SharedFlags & CaptureOptions) =>
      runCliCommand(flags, signal, {
        work: (options) => masked(capture)({ ...options, command: words }),
        invocation: () => ({
          again: [
            ...[flags.log ?? []].flat().flatMap((log) => shellFlags({ log })),
            ...shellFlags({ database: flags.database }),
            ...(words.length > 0 ? ['--', ...words.map((word) => shellWord(withoutPasswords(word)))] : []),
          ],
        }),
        finish: ({ outcome }) => (outcome === 'captured' ? EXIT_CODE.yes : EXIT_CODE.couldNotMeasure),
      }),
    );
  },
};
