import { Command } from 'commander';
import { VERSION } from '../../core/index.js';
import { checkCommand } from './check.js';
import { evaluateCommand } from './evaluate.js';
import { generateCommand } from './generate.js';
import { withHelp } from './help.js';
import { initCommand } from './init.js';
import { lintCommand } from './lint.js';
import { replayCommand } from './replay.js';
import { reportCommand } from './report.js';
import { suggestCommand } from './suggest.js';

/** In the order of the help. Each has its examples in examples.ts. */
const COMMANDS = [
  initCommand,
  lintCommand,
  evaluateCommand,
  suggestCommand,
  generateCommand,
  checkCommand,
  reportCommand,
  replayCommand,
];

/** The command line. Where commander would exit, it throws a `CommanderError`. */
export function createProgram(interruption: AbortSignal): Command {
  const program = new Command('advisor')
    .description(
      'Measures filtered pgvector queries, and recommends the change that makes them return the right rows.',
    )
    .version(VERSION);
  for (const command of COMMANDS) program.addCommand(command(interruption));
  for (const command of [program, ...program.commands]) withHelp(command).exitOverride();
  return program;
}
