// The `advisor` program and its list of commands.
import { Command } from 'commander';
import type { CliCommand } from '../commands/cli/command.js';
import { addHelp } from '../commands/cli/help.js';
import { VERSION } from '../core/index.js';

/** Every command, in the order in which the help lists them. Each is loaded on demand, so that a run loads no other's code. */
const COMMANDS: Readonly<Record<string, () => Promise<CliCommand>>> = {
  audit: async () => (await import('../commands/audit/cli.js')).auditCommand,
  init: async () => (await import('../commands/init/cli.js')).initCommand,
  capture: async () => (await import('../commands/capture/cli.js')).captureCommand,
  lint: async () => (await import('../commands/lint.js')).lintCommand,
  evaluate: async () => (await import('../commands/evaluate.js')).evaluateCommand,
  suggest: async () => (await import('../commands/suggest/cli.js')).suggestCommand,
  generate: async () => (await import('../commands/generate/cli.js')).generateCommand,
  check: async () => (await import('../commands/check/cli.js')).checkCommand,
  report: async () => (await import('../commands/report.js')).reportCommand,
  replay: async () => (await import('../commands/replay.js')).replayCommand,
};

/** Loads the command of this name. If there is none, it loads all of them, for the help or for a usage error. */
export function loadCommands(name?: string): Promise<CliCommand[]> {
  const all = Object.entries(COMMANDS);
  const named = all.filter(([each]) => each === name);
  return Promise.all((named.length > 0 ? named : all).map(([, load]) => load()));
}

/** Builds the parser. After --help or a usage error it throws a `CommanderError`, and does not exit. */
export function createProgram(commands: readonly CliCommand[], interruption: AbortSignal): Command {
  const program = new Command('advisor')
    .description(
      'Measures filtered pgvector queries, and recommends the change that makes them return the right rows.',
    )
    .version(VERSION);
  for (const definition of commands) {
    const command = new Command(definition.name).description(definition.description);
    program.addCommand(command);
    definition.configure(command, interruption);
    addHelp(command, definition.examples).exitOverride();
  }
  const firstExamples = commands.flatMap(({ examples }) => examples.slice(0, 1));
  return addHelp(program, firstExamples).exitOverride();
}
