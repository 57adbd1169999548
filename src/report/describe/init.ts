import { list, shellWord, type InitReport } from '../../core/index.js';
import type { DocumentContent, ReportDocument } from '../document.js';

/** Describes what `advisor init` found and wrote, and what to run next. */
export function describeInitReport({ findings, files, vectorColumns, queries }: InitReport): ReportDocument {
  const [config = ''] = files;
  const found = [
    ...vectorColumns.map((column) => `Vector column: ${column}`),
    ...queries.map(({ name, sql }) => `Query ${name}: ${sql}`),
  ];
  const marks = findings.some(({ rule }) => !rule.endsWith('-guessed')) ? '"guess" or "To do"' : '"guess"';
  const flag = config === 'advisor.yaml' ? '' : ` --config ${shellWord(config)}`;
  const next: DocumentContent = [
    { type: 'paragraph', text: `Check the lines of ${config} that are marked ${marks}, then run:` },
    { type: 'code', language: 'sh', text: `advisor lint${flag}\nadvisor evaluate${flag}` },
  ];
  return {
    body: [
      { type: 'findings', findings },
      { type: 'list', items: [...found, `Wrote ${list(files)}.`] },
      { type: 'group', content: next },
    ],
  };
}
