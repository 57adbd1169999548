#!/usr/bin/env node
import { setFlagsFromString } from 'node:v8';
import { Console } from 'node:console';
import { Command, CommanderError } from 'commander';
import { withoutPasswords } from '../errors.js';
import { VERSION } from '../version.js';
import { checkCommand } from './check.js';
import { evaluateCommand } from './evaluate.js';
import { EXIT } from './exit-code.js';
import { generateCommand } from './generate.js';
import { initCommand } from './init.js';
import { watchForInterruption } from './interruption.js';
import { lintCommand } from './lint.js';
import { suggestCommand } from './suggest.js';

// Left alone, V8 lets its heap grow to four times what is in use, which at a million rows is near 1 GB.
setFlagsFromString('--heap-growing-percent=60');

// Migrations are the user's code, and what they log must not land in the middle of the result.
globalThis.console = new Console(process.stderr);
// A reader such as head may close the pipe before the result ends.
process.stdout.on('error', (error: NodeJS.ErrnoException) => {
  if (error.code !== 'EPIPE') throw error;
});

const interruption = watchForInterruption();
const program = new Command('advisor')
  .description(
    'Measures filtered pgvector queries, and recommends the change that makes them return the right rows.',
  )
  .version(VERSION)
  .configureOutput({ outputError: (text, write) => write(withoutPasswords(text)) })
  .exitOverride();
for (const command of [
  initCommand,
  lintCommand,
  evaluateCommand,
  suggestCommand,
  generateCommand,
  checkCommand,
]) {
  program.addCommand(command(interruption).copyInheritedSettings(program));
}

try {
  await program.parseAsync();
} catch (error) {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? EXIT.fine : EXIT.couldNotMeasure;
}
