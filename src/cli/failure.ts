import kleur from 'kleur';
import { AdvisorError, formatPosition, messageOf } from '../errors.js';
import { oneLine } from '../report/figures.js';

const MAX_EXCERPT = 160;

/** Says on stderr why nothing could be measured. A script that asked for JSON still gets one object. */
export function printFailure(thrown: unknown, format: string): void {
  const error = asFailure(thrown);
  const { message, help, position } = error;
  const label = process.stderr.isTTY ? kleur.red('error') : 'error';
  const lines = [
    position ? `${label}  ${oneLine(formatPosition(position))}\n  ${message}` : `${label}  ${message}`,
    ...excerptOf(error),
    `  help: ${help}`,
    ...(process.env.ADVISOR_DEBUG && thrown instanceof Error ? [thrown.stack] : []),
  ];
  process.stderr.write(`${lines.join('\n')}\n`);
  if (format === 'json') process.stdout.write(failureJson(error));
}

export function asFailure(thrown: unknown): AdvisorError {
  if (thrown instanceof AdvisorError) return thrown;
  return new AdvisorError(`unexpected failure: ${messageOf(thrown)}`, {
    help: 'this is a fault in advisor; ADVISOR_DEBUG=1 shows where',
  });
}

export function failureJson({ message, help, position }: AdvisorError): string {
  return `${JSON.stringify({ version: 1, findings: [], error: { message, help, ...position } }, null, 2)}\n`;
}

/** The line at fault, with a caret under the place. */
function excerptOf({ excerpt, position }: AdvisorError): string[] {
  if (!excerpt?.trim()) return [];
  const offset = (position?.column ?? 1) - 1;
  const start = Math.max(0, offset - MAX_EXCERPT / 2);
  const line = `    ${excerpt.slice(start, start + MAX_EXCERPT).replace(/\p{Cc}/gu, ' ')}`;
  return position?.column === undefined ? [line] : [line, `    ${' '.repeat(offset - start)}^`];
}
