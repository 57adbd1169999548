import { asJson, list, shellWord, type InitReport } from '../../core/index.js';
import {
  codeBlock,
  findingItem,
  markdownList,
  Terminal,
  type ReportFormat,
  type TextOptions,
} from '../../report/index.js';

/** What init found and wrote, and what to run next. */
export function formatSummary(report: InitReport, format: ReportFormat, options: TextOptions): string {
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
      ? [
          ...findings.map((each) => findingItem(each)),
          markdownList([...done, next]),
          codeBlock('sh', commands),
        ]
      : [
          ...findings.map((finding) => terminal.finding(finding, finding.query)),
          done.map((line) => terminal.paragraph(line)).join('\n'),
          `${terminal.paragraph(next)}\n${terminal.code(commands)}`,
        ];
  return `${sections.join('\n\n')}\n`;
}
