// The layout of --help and of usage errors.
import { Help, type Command } from 'commander';
import wrapAnsi from 'wrap-ansi';
import { withoutPasswords } from '../../core/index.js';
import { printable } from '../../report/index.js';
import { EXIT_CODE, type HelpExample } from './command.js';
import { detectDisplay } from './output.js';

const PIPE_WIDTH = 80;
const MIN_DESCRIPTION_WIDTH = 40;

const EXIT_CODE_MEANINGS = {
  [EXIT_CODE.yes]: 'it is done, and the answer is yes',
  [EXIT_CODE.no]:
    'the answer is no: audit finds a scope that fails, nothing passes, lint finds an error, a rehearsal fails or check finds a regression',
  [EXIT_CODE.couldNotMeasure]: 'it could not measure, and says why',
};

/** Fits a command's help to the terminal, adds examples and exit codes, and has usage errors point to --help. */
export function addHelp(command: Command, examples: readonly HelpExample[]): Command {
  const name = [command.parent?.name(), command.name()].filter(Boolean).join(' ');
  return command
    .configureHelp({ formatItem, minWidthToWrap: 0 })
    .configureOutput({
      getOutHelpWidth: () => helpWidth(process.stdout),
      getErrHelpWidth: () => helpWidth(process.stderr),
      outputError: (text, write) =>
        write(wrapAnsi(printable(withoutPasswords(text)), detectDisplay(process.stderr).width)),
    })
    .showHelpAfterError(`See ${name} --help.`)
    .addHelpText('after', ({ error }) =>
      formatEpilogue(examples, helpWidth(error ? process.stderr : process.stdout)),
    );
}

function helpWidth(stream: NodeJS.WriteStream): number {
  const { width } = detectDisplay(stream);
  return Number.isFinite(width) ? width : PIPE_WIDTH;
}

/** Formats one flag or argument. If there is no room for two columns, its description goes on the next line. */
function formatItem(term: string, termWidth: number, description: string, help: Help): string {
  const width = help.helpWidth ?? PIPE_WIDTH;
  return width - termWidth - 4 >= MIN_DESCRIPTION_WIDTH
    ? Help.prototype.formatItem.call(help, term, termWidth, description, help)
    : `  ${term}\n${wrapWithPrefix(description, '      ', width)}`;
}

function formatEpilogue(examples: readonly HelpExample[], width: number): string {
  return [
    '',
    'Examples:',
    ...examples.map(({ purpose, line }) => `${wrapWithPrefix(purpose, '  # ', width)}\n  advisor ${line}\n`),
    'Exit codes:',
    ...Object.entries(EXIT_CODE_MEANINGS).map(
      ([code, meaning]) => `  ${code}  ${wrapWithPrefix(meaning, '     ', width).trimStart()}`,
    ),
  ].join('\n');
}

function wrapWithPrefix(text: string, prefix: string, width: number): string {
  return wrapAnsi(text, width - prefix.length).replace(/^/gm, prefix);
}
