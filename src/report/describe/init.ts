import { list, shellWord, type InitReport } from '../../core/index.js';
import { doc, type ReportDocument } from '../document.js';

/** Describes what `advisor init` found and wrote, and what to run next. */
export function describeInitReport({ findings, files, vectorColumns, queries }: InitReport): ReportDocument {
  const [config = ''] = files;
  const found = [
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...queries.map(({ name, sql }) => `Query ${name}: ${sql}`),
  ];
  const marks = findings.some(({ rule }) => !rule.endsWith('-guessed')) ? '"guess" or "To do"' : '"guess"';
  const flag = config === 'advisor.yaml' ? '' : ` --config ${shellWord(config)}`;
  const next = doc.group(
    doc.paragraph(`Check the lines of ${config} that are marked ${marks}, then run:`),
    doc.code('sh', `advisor lint${flag}\nadvisor evaluate${flag}`),
  );
  return { body: [doc.findings(findings), doc.list([...found, `Wrote ${list(files)}.`]), next] };
}
