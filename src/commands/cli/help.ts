import { Help, type Command } from 'commander';
import wrapAnsi from 'wrap-ansi';
import { withoutPasswords } from '../../core/index.js';
import { printable } from '../../report/index.js';
import { detectDisplay } from './display.js';
import { EXAMPLES } from './examples.js';
import { EXIT } from './exit-code.js';

const PIPE_WIDTH = 80;
const MIN_DESCRIPTION_WIDTH = 40;

const EXIT_CODES = [
  [EXIT.fine, 'it is done, and the answer is yes'],
  [
    EXIT.no,
    'the answer is no: nothing passes, lint finds an error, a rehearsal fails or check finds a regression',
  ],
  [EXIT.couldNotMeasure, 'it could not measure, and says why'],
] as const;

/** Gives a command help that has examples and fits the terminal, and usage errors that point to it. */
export function withHelp(command: Command): Command {
  const name = [command.parent?.name(), command.name()].filter(Boolean).join(' ');
  return command
    .configureHelp({ formatItem, minWidthToWrap: 0 })
    .configureOutput({
      getOutHelpWidth: () => widthOf(process.stdout),
      getErrHelpWidth: () => widthOf(process.stderr),
      outputError: (text, write) =>
        write(wrapAnsi(printable(withoutPasswords(text)), detectDisplay(process.stderr).width)),
    })
    .showHelpAfterError(`See ${name} --help.`)
    .addHelpText('after', ({ error }) => epilogue(command, widthOf(error ? process.stderr : process.stdout)));
}

function widthOf(stream: NodeJS.WriteStream): number {
  const { width } = detectDisplay(stream);
  return Number.isFinite(width) ? width : PIPE_WIDTH;
}

/** Where there is no room for two columns, a description goes under its term. */
function formatItem(term: string, termWidth: number, description: string, help: Help): string {
  const width = help.helpWidth ?? PIPE_WIDTH;
  return width - termWidth - 4 >= MIN_DESCRIPTION_WIDTH
    ? Help.prototype.formatItem.call(help, term, termWidth, description, help)
    : `  ${term}\n${wrapped(description, '      ', width)}`;
}

function epilogue(command: Command, width: number): string {
  const examples = command.parent
    ? (EXAMPLES[command.name()] ?? [])
    : command.commands.flatMap((each) => EXAMPLES[each.name()]?.[0] ?? []);
  return [
    '',
    'Examples:',
    ...examples.map(({ purpose, line }) => `${wrapped(purpose, '  # ', width)}\n  advisor ${line}\n`),
    'Exit codes:',
    ...EXIT_CODES.map(([code, meaning]) => `  ${code}  ${wrapped(meaning, '     ', width).trimStart()}`),
  ].join('\n');
}

function wrapped(text: string, prefix: string, width: number): string {
  return wrapAnsi(text, width - prefix.length).replace(/^/gm, prefix);
}
