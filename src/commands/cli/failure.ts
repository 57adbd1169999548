import stringWidth from 'string-width';
import wrapAnsi from 'wrap-ansi';
import { AdvisorError, asJson, formatPosition, messageOf } from '../../core/index.js';
import { clipToWidth, oneLine, printable, Terminal, type TextOptions } from '../../report/index.js';
import { detectDisplay } from './display.js';

const MAX_EXCERPT = 160;
const EXCERPT_INDENT = '    ';

/** Says on stderr why nothing could be measured. A script that asked for JSON still gets one object. */
export function printFailure(thrown: unknown, format: string): void {
  const error = asFailure(thrown);
  const stack = process.env.ADVISOR_DEBUG && thrown instanceof Error ? thrown.stack : undefined;
  process.stderr.write(formatFailureText(error, detectDisplay(process.stderr)));
  if (stack) process.stderr.write(`${printable(stack)}\n`);
  if (format === 'json') process.stdout.write(formatFailureJson(error));
}

export function asFailure(thrown: unknown): AdvisorError {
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
      ? [`${label}  ${oneLine(formatPosition(position))}`, `  ${hanging(cause, width)}`]
      : [hanging(`${label}  ${cause}`, width)]),
    ...excerptOf(error, Math.min(MAX_EXCERPT, width - EXCERPT_INDENT.length)),
    `  ${hanging(`help: ${printable(help)}`, width)}`,
  ];
  return `${lines.join('\n')}\n`;
}

/** Text with lines of its own is SQL or another program's output, and is left as it is. */
function hanging(text: string, width: number): string {
  return text.includes('\n') ? text : wrapAnsi(text, width - 2).replaceAll('\n', '\n  ');
}

/** As much of the line at fault as fits, with a caret under the place. */
function excerptOf({ excerpt, position }: AdvisorError, width: number): string[] {
  if (!excerpt?.trim()) return [];
  const line = excerpt.replace(/\p{Cc}/gu, ' ');
  const offset = (position?.column ?? 1) - 1;
  const start = stringWidth(line) < width ? 0 : Math.max(0, offset - Math.floor((width - 1) / 2));
  const caret = `${' '.repeat(stringWidth(line.slice(start, offset).padEnd(offset - start)))}^`;
  return [clipToWidth(line.slice(start), width), ...(position?.column === undefined ? [] : [caret])].map(
    (text) => EXCERPT_INDENT + text,
  );
}
