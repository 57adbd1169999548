import {
  capitalised,
  formatPosition,
  joinSections,
  type CandidateReport,
  type Finding,
  type IndexUse,
  type Report,
} from '../core/index.js';
import {
  CANDIDATE_TABLE_KEY,
  describeBars,
  findingAdvice,
  PRICE_TABLE_KEY,
  recommendationHeadline,
  recommendedSql,
} from './figures.js';
import {
  codeBlock,
  escapeMarkdown,
  markdownDetails,
  markdownList,
  markdownTable,
} from './markdown-syntax.js';
import {
  candidateTable,
  corpusTable,
  planTitle,
  priceTable,
  provenanceLines,
  sliceTable,
  type TextTable,
} from './tables.js';

/** `more` goes after the summary, and before the detail. */
export function renderMarkdown(report: Report, more: readonly string[] = []): string {
  const sql = recommendedSql(report);
  const prices = grid(priceTable(report));
  return joinSections([
    `# ${escapeMarkdown(recommendationHeadline(report))}`,
    `Why: ${escapeMarkdown(report.recommendation.reason)}.`,
    sql && codeBlock('sql', sql),
    '## Candidates',
    grid(candidateTable(report)),
    escapeMarkdown(`${CANDIDATE_TABLE_KEY} Bars: ${describeBars(report)}.`),
    report.rule,
    ...(prices ? ['## The price', prices, escapeMarkdown(PRICE_TABLE_KEY)] : []),
    ...more,
    '## What this run cannot show',
    markdownList([...report.caveats, ...report.limits]),
    ...report.candidates.flatMap((candidate) =>
      candidateSections(
        candidate,
        report.findings.filter((each) => each.candidate === candidate.name),
      ),
    ),
    '## Self-checks',
    'Every figure above has passed these.',
    markdownList(report.selfChecks.map(({ description }) => description)),
    ...provenanceSections(report),
  ]);
}

function grid({ header, rows }: TextTable): string {
  return rows.length > 0 ? markdownTable(header, rows) : '';
}

function candidateSections(
  { name, verdict, sql, slices, indexes }: CandidateReport,
  findings: readonly Finding[],
): string[] {
  const partial = indexes.filter(({ predicate }) => predicate);
  const plans = slices.flatMap((slice) =>
    slice.plans.map((plan) => `-- ${planTitle(slice, plan)}\n${plan.text}`),
  );
  return [
    `## ${escapeMarkdown(name)}: ${verdict}`,
    sql ? codeBlock('sql', sql.trim()) : '',
    findings.map(findingItem).join('\n'),
    grid(sliceTable(slices)),
    partial.length > 0
      ? markdownTable(
          ['partial index', 'predicate', 'query', 'implied', 'planner can use it', 'missing'],
          partial.map(indexRow),
        )
      : '',
    plans.length > 0 ? markdownDetails('Plans', codeBlock('text', plans.join('\n\n'))) : '',
  ];
}

export function findingItem({ severity, rule, message, help, waived, ...position }: Finding): string {
  const place = position.file ? ` (${escapeMarkdown(formatPosition(position))})` : '';
  const advice = capitalised(findingAdvice({ help, waived }));
  return `- **${severity} ${rule}**${place}: ${escapeMarkdown(message.replace(/\.?$/, '.'))} ${escapeMarkdown(advice)}`;
}

function indexRow({ index, predicate, query, implied, planner, missing }: IndexUse): string[] {
  return [index, predicate ?? '', query, implied ?? '-', planner ?? 'unknown', missing.join(' AND ') || '-'];
}

function provenanceSections(report: Report): string[] {
  const { plannerSettings, inputs } = report.provenance;
  return [
    '## Provenance',
    markdownList(provenanceLines(report)),
    grid(corpusTable(report)),
    markdownDetails('Planner settings', markdownTable(['setting', 'value'], Object.entries(plannerSettings))),
    markdownDetails('Inputs', markdownTable(['file', 'SHA-256'], Object.entries(inputs))),
  ];
}
