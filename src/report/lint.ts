import { count, joinSections, list, type Finding, type LintReport } from '../core/index.js';
import { codeBlock, escapeMarkdown, markdownList } from './markdown-syntax.js';
import { findingItem } from './markdown.js';
import { Terminal, type TextOptions } from './terminal.js';

const NEXT = 'Whether enough rows come back depends on the data: advisor evaluate measures that.';

export function renderLintText(report: LintReport, options: TextOptions): string {
  const terminal = new Terminal(options);
  return joinSections([
    ...report.findings.flatMap((finding) => [
      terminal.finding(finding, finding.query),
      terminal.code(fixSql(finding)),
    ]),
    ...report.caveats.map((caveat) => terminal.caveat(caveat)),
    report.queries.map((query) => terminal.paragraph(standingOf(query))).join('\n'),
    `${terminal.styled('bold', tally(report))}\n${terminal.styled('dim', NEXT)}`,
  ]);
}

export function renderLintMarkdown(report: LintReport): string {
  return joinSections([
    `# ${tally(report)}`,
    ...report.findings.flatMap((finding) => [
      findingItem(finding),
      fixSql(finding) && codeBlock('sql', fixSql(finding)),
    ]),
    '## Statements',
    markdownList([...report.queries.map(standingOf), ...report.caveats]),
    escapeMarkdown(NEXT),
  ]);
}

/** A fix that is only a setting is already spelt out in the help. */
export function fixSql({ fix, waived }: Finding): string {
  return waived === undefined ? (fix?.statement ?? fix?.migration ?? '') : '';
}

function standingOf({ name, indexes, exactOnPurpose }: LintReport['queries'][number]): string {
  if (exactOnPurpose) return `${name} is an exact search on purpose.`;
  if (indexes.length > 3) {
    return `${name} can use ${count(indexes.length, 'vector index', 'vector indexes')}.`;
  }
  return indexes.length > 0
    ? `${name} can use ${list(indexes)}.`
    : `${name} has no vector index that it can use, so it is an exact search.`;
}

function tally({ findings }: LintReport): string {
  const counts = (['error', 'warning', 'note'] as const).flatMap((severity) => {
    const { length } = findings.filter((finding) => finding.severity === severity);
    return length > 0 ? count(length, severity) : [];
  });
  return counts.join(', ') || 'No findings';
}
