import type { Format } from '../report/format.js';
import { bullets, codeBlock } from '../report/markdown-syntax.js';
import { findingItem } from '../report/markdown.js';
import { Terminal, type TextOptions } from '../report/terminal.js';
import { asJson, list, shellWord } from '../words.js';
import type { InitReport } from './init.js';

/** What init found and wrote, and what to run next. */
export function formatSummary(report: InitReport, format: Format, options: TextOptions): string {
  if (format === 'json') return asJson(report);
  const { findings, files, vectorColumns, queries } = report;
  const [config = ''] = files;
  const done = [
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...queries.map(({ name, sql }) => `Query ${name}: ${sql}`),
    `Wrote ${list(files)}.`,
  ];
  const next = `Check the lines of ${config} that are marked "guess"${findings.some(({ rule }) => !rule.endsWith('-guessed')) ? ' or "To do"' : ''}, then run:`;
  const flag = config === 'advisor.yaml' ? '' : ` --config ${shellWord(config)}`;
  const commands = `advisor lint${flag}\nadvisor evaluate${flag}`;

  const terminal = new Terminal(options);
  const sections =
    format === 'markdown'
      ? [...findings.map((each) => findingItem(each)), bullets([...done, next]), codeBlock('sh', commands)]
      : [
          ...findings.map((finding) => terminal.finding(finding, finding.query)),
          done.map((line) => terminal.paragraph(line)).join('\n'),
          `${terminal.paragraph(next)}\n${terminal.code(commands)}`,
        ];
  return `${sections.join('\n\n')}\n`;
}
