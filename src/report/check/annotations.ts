import type { Position } from '../../errors.js';
import { inPlainText, pathOf, type AnyCheck } from './wording.js';

/** GitHub's workflow commands, which put each error and warning on its line of a pull request. */
export function renderAnnotations(check: AnyCheck): string {
  const command = (level: string, title: string, { file, line, column }: Partial<Position>, text: string) => {
    const properties = Object.entries({
      file: file && pathOf(check, file),
      line,
      col: column,
      title,
    }).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${encoded(String(value), /[%\r\n:,]/g)}`,
    );
    return `::${level} ${properties.join(',')}::${encoded(text, /[%\r\n]/g)}\n`;
  };
  if (check.outcome === 'error') {
    const { message, help, position = {} } = check.error;
    return command('error', 'advisor could not measure', position, `${message}\nhelp: ${help}`);
  }
  return check.findings
    .filter(({ severity }) => severity !== 'note')
    .map((finding) => command(finding.severity, finding.rule, finding, inPlainText(finding)))
    .join('');
}

function encoded(text: string, special: RegExp): string {
  return text.replace(special, encodeURIComponent);
}
