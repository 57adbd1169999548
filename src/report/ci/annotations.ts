import type { Position } from '../../core/index.js';
import { findingAsPlainText, repositoryPath, type AnyCheck } from '../describe/check.js';

/** The GitHub Actions commands that show each error and warning at its line in a pull request. */
export function renderAnnotations(check: AnyCheck): string {
  const annotation = (
    level: string,
    title: string,
    { file, line, column }: Partial<Position>,
    text: string,
  ) => workflowCommand(level, { file: file && repositoryPath(check, file), line, col: column, title }, text);
  if (check.outcome === 'error') {
    const { message, help, position = {} } = check.error;
    return annotation('error', 'advisor could not measure', position, `${message}\nhelp: ${help}`);
  }
  return check.findings
    .filter(({ severity }) => severity !== 'note')
    .map((finding) => annotation(finding.severity, finding.rule, finding, findingAsPlainText(check, finding)))
    .join('');
}

/** One line that the GitHub Actions runner reads as a command, such as `::error file=a.sql::text`. */
export function workflowCommand(
  name: string,
  properties: Record<string, string | number | undefined>,
  text: string,
): string {
  const written = Object.entries(properties).flatMap(([key, value]) =>
    value === undefined ? [] : `${key}=${String(value).replace(/[%\r\n:,]/g, encodeURIComponent)}`,
  );
  return `::${name} ${written.join(',')}::${text.replace(/[%\r\n]/g, encodeURIComponent)}\n`;
}
