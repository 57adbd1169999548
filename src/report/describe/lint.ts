// Describes the report of `advisor lint`.
import { count, list, type Finding, type LintReport } from '../../core/index.js';
import { doc, type DocumentForm, type ReportDocument } from '../document.js';

const NEXT_STEP = 'Whether enough rows come back depends on the data: advisor evaluate measures that.';

export function describeLintReport(report: LintReport, { isLong }: DocumentForm): ReportDocument {
  const { findings, caveats, queries } = report;
  return {
    conclusion: doc.group(
      doc.heading(1, countBySeverity(findings)),
      doc.paragraph(NEXT_STEP, { style: 'dim' }),
    ),
    body: [
      findings.map((finding) => [doc.findings([finding]), doc.code('sql', fixSql(finding))]),
      isLong ? doc.heading(2, 'Statements') : doc.caveats(caveats),
      doc.list([...queries.map(describeUsableIndexes), ...(isLong ? caveats : [])]),
    ],
  };
}

/** The SQL that fixes a finding, or '' if there is none to show. A fix that is only a setting is already in the help. */
export function fixSql({ fix, waived }: Finding): string {
  return waived === undefined ? (fix?.statement ?? fix?.migration ?? '') : '';
}

function describeUsableIndexes(query: LintReport['queries'][number]): string {
  const { name, indexes, exactOnPurpose, indexUseUnknown } = query;
  if (exactOnPurpose) return `${name} is an exact search on purpose.`;
  if (indexes.length === 0 && indexUseUnknown) {
    return `${name} could not be checked: its plan does not show whether it can use a vector index.`;
  }
  if (indexes.length === 0) return `${name} has no vector index that it can use, so it is an exact search.`;
  return `${name} can use ${indexes.length > 3 ? count(indexes.length, 'vector index', 'vector indexes') : list(indexes)}.`;
}

function countBySeverity(findings: readonly Finding[]): string {
  const counts = (['error', 'warning', 'note'] as const).flatMap((severity) => {
    const { length } = findings.filter((finding) => finding.severity === severity);
    return length > 0 ? count(length, severity) : [];
  });
  return counts.join(', ') || 'No findings';
}
