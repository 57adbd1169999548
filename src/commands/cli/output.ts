// What the command line prints when it fails, and how any output is fitted to the stream that shows it.
import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { AdvisorError, asJson, formatPosition, messageOf } from '../../core/index.js';
import { clipToWidth, oneLine, printable, Terminal, type TextOptions } from '../../report/index.js';

const MIN_WIDTH = 20;
const MAX_PROSE_WIDTH = 100;
const MAX_EXCERPT_WIDTH = 160;
const EXCERPT_INDENT = '    ';

type Stream = Partial<Pick<NodeJS.WriteStream, 'isTTY' | 'columns'>>;

interface Display extends TextOptions {
  /** Whether the stream is a terminal that understands escape codes. */
  readonly isInteractive: boolean;
}

/** Finds a stream's width and whether to colour it. A pipe or a file has no limit on width, unless COLUMNS sets one. */
export function detectDisplay({ isTTY = false, columns }: Stream, env = process.env): Display {
  const isInteractive = isTTY && env.TERM !== 'dumb';
  const requestedWidth = /^\d+$/.test(env.COLUMNS ?? '') ? Number(env.COLUMNS) : undefined;
  const width = Math.max(MIN_WIDTH, requestedWidth || columns || (isTTY ? 80 : Infinity));
  return {
    width,
    proseWidth: Math.min(width, MAX_PROSE_WIDTH),
    colour: colourFromEnvironment(env) ?? isInteractive,
    isInteractive,
  };
}

/** Returns undefined if no variable says whether to use colour. An empty variable counts as unset. */
function colourFromEnvironment(env: NodeJS.ProcessEnv): boolean | undefined {
  const { NO_COLOR, NODE_DISABLE_COLORS, FORCE_COLOR } = env;
  if (NO_COLOR || NODE_DISABLE_COLORS) return false;
  return FORCE_COLOR ? !['0', 'false'].includes(FORCE_COLOR) : undefined;
}

/** Prints an error on stderr. With `--format json` it also goes to stdout, so that a script still gets one object. */
export function printFailure(thrown: unknown, format: string): void {
  const error = toAdvisorError(thrown);
  const stack = process.env.ADVISOR_DEBUG && thrown instanceof Error ? thrown.stack : undefined;
  process.stderr.write(formatFailureText(error, detectDisplay(process.stderr)));
  if (stack) process.stderr.write(`${printable(stack)}\n`);
  if (format === 'json') process.stdout.write(formatFailureJson(error));
}

/** Anything thrown that is not an AdvisorError is a bug in advisor, and is described as one. */
export function toAdvisorError(thrown: unknown): AdvisorError {
  if (thrown instanceof AdvisorError) return thrown;
  return new AdvisorError(`unexpected failure: ${messageOf(thrown)}`, {
    help: 'this is a fault in advisor; ADVISOR_DEBUG=1 shows where',
  });
}

export function formatFailureJson({ message, help, position }: AdvisorError): string {
  return asJson({ version: 1, findings: [], error: { message, help, ...position } });
}

export function formatFailureText(error: AdvisorError, { width, colour }: TextOptions): string {
  const { message, help, position } = error;
  const label = new Terminal({ width, colour }).paint('red', 'error');
  const cause = printable(message);
  const lines = [
    ...(position
      ? [`${label}  ${oneLine(formatPosition(position))}`, `  ${wrapWithIndent(cause, width)}`]
      : [wrapWithIndent(`${label}  ${cause}`, width)]),
    ...formatExcerpt(error, Math.min(MAX_EXCERPT_WIDTH, width - EXCERPT_INDENT.length)),
    `  ${wrapWithIndent(`help: ${printable(help)}`, width)}`,
  ];
  return `${lines.join('\n')}\n`;
}

/** Wraps and indents a message. Text that has line breaks is SQL or another program's output, and stays as it is. */
function wrapWithIndent(text: string, width: number): string {
  return text.includes('\n') ? text : wrapAnsi(text, width - 2).replaceAll('\n', '\n  ');
}

/** Shows as much of the faulty source line as fits, with a caret under the error's column. */
function formatExcerpt({ excerpt, position }: AdvisorError, width: number): string[] {
  if (!excerpt?.trim()) return [];
  const line = excerpt.replace(/\p{Cc}/gu, ' ');
  const offset = (position?.column ?? 1) - 1;
  const start = stringWidth(line) < width ? 0 : Math.max(0, offset - Math.floor((width - 1) / 2));
  const shown = EXCERPT_INDENT + clipToWidth(line.slice(start), width);
  if (position?.column === undefined) return [shown];
  const caretColumn = stringWidth(line.slice(start, offset).padEnd(offset - start));
  return [shown, `${EXCERPT_INDENT}${' '.repeat(caretColumn)}^`];
}
