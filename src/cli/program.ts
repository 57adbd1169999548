// The `advisor` program and its list of commands.
import { Command } from 'commander';
import { auditCommand } from '../commands/audit/cli.js';
import { captureCommand } from '../commands/capture/cli.js';
import { checkCommand } from '../commands/check/cli.js';
import type { CliCommand } from '../commands/cli/command.js';
import { addHelp } from '../commands/cli/help.js';
import { evaluateCommand } from '../commands/evaluate.js';
import { generateCommand } from '../commands/generate/cli.js';
import { initCommand } from '../commands/init/cli.js';
import { lintCommand } from '../commands/lint.js';
import { replayCommand } from '../commands/replay.js';
import { reportCommand } from '../commands/report.js';
import { suggestCommand } from '../commands/suggest/cli.js';
import { VERSION } from '../core/index.js';

/** Every command, in the order in which the help lists them. */
export const COMMANDS: readonly CliCommand[] = [
  auditCommand,
  initCommand,
  captureCommand,
  lintCommand,
  evaluateCommand,
  suggestCommand,
  generateCommand,
  checkCommand,
  reportCommand,
  replayCommand,
];

/** Builds the parser. After --help or a usage error it throws a `CommanderError`, and does not exit. */
export function createProgram(interruption: AbortSignal): Command {
  const program = new Command('advisor')
    .description(
      'Measures filtered pgvector queries, and recommends the change that makes them return the right rows.',
    )
    .version(VERSION);
  for (const definition of COMMANDS) {
    const command = new Command(definition.name).description(definition.description);
    program.addCommand(command);
    definition.configure(command, interruption);
    addHelp(command, definition.examples).exitOverride();
  }
  const firstExamples = COMMANDS.flatMap(({ examples }) => examples.slice(0, 1));
  return addHelp(program, firstExamples).exitOverride();
}
