import { list, type InitReport } from '../../core/index.js';
import { doc, type ReportDocument } from '../document.js';

/** Describes what `advisor init` found and wrote, and what to run next. */
export function describeInitReport(report: InitReport): ReportDocument {
  const { findings, files, vectorColumns, queries, advice, next } = report;
  const found = [
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...queries.map(({ name, sql }) => `Query ${name}: ${sql}`),
  ];
  const ending = doc.group(doc.paragraph(advice), next.length > 0 && doc.code('sh', next.join('\n')));
  return { body: [doc.findings(findings), doc.list([...found, `Wrote ${list(files)}.`]), ending] };
}
