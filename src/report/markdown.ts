import { formatPosition } from '../errors.js';
import { capitalised, joinSections } from '../words.js';
import { adviceOf, COLUMN_KEY, describeBars, headline, PRICE_KEY, recommendedSql } from './figures.js';
import { bullets, codeBlock, escape, folded, table } from './markdown-syntax.js';
import type { CandidateReport, Finding, IndexUse, Report } from './report.js';
import {
  candidateGrid,
  corpusGrid,
  planTitle,
  priceGrid,
  provenanceLines,
  sliceGrid,
  type Grid,
} from './tables.js';

/** `more` goes after the summary, and before the detail. */
export function renderMarkdown(report: Report, more: readonly string[] = []): string {
  const sql = recommendedSql(report);
  const prices = grid(priceGrid(report));
  return joinSections([
    `# ${escape(headline(report))}`,
    `Why: ${escape(report.recommendation.reason)}.`,
    sql && codeBlock('sql', sql),
    '## Candidates',
    grid(candidateGrid(report)),
    escape(`${COLUMN_KEY} Bars: ${describeBars(report)}.`),
    report.rule,
    ...(prices ? ['## The price', prices, escape(PRICE_KEY)] : []),
    ...more,
    '## What this run cannot show',
    bullets([...report.caveats, ...report.limits]),
    ...report.candidates.flatMap((candidate) =>
      candidateSections(
        candidate,
        report.findings.filter((each) => each.candidate === candidate.name),
      ),
    ),
    '## Self-checks',
    'Every figure above has passed these.',
    bullets(report.selfChecks.map(({ description }) => description)),
    ...provenanceSections(report),
  ]);
}

function grid({ header, rows }: Grid): string {
  return rows.length > 0 ? table(header, rows) : '';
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
    `## ${escape(name)}: ${verdict}`,
    sql ? codeBlock('sql', sql.trim()) : '',
    findings.map(findingItem).join('\n'),
    grid(sliceGrid(slices)),
    partial.length > 0
      ? table(
          ['partial index', 'predicate', 'query', 'implied', 'planner can use it', 'missing'],
          partial.map(indexRow),
        )
      : '',
    plans.length > 0 ? folded('Plans', codeBlock('text', plans.join('\n\n'))) : '',
  ];
}

export function findingItem({ severity, rule, message, help, waived, ...position }: Finding): string {
  const place = position.file ? ` (${escape(formatPosition(position))})` : '';
  const advice = capitalised(adviceOf({ help, waived }));
  return `- **${severity} ${rule}**${place}: ${escape(message.replace(/\.?$/, '.'))} ${escape(advice)}`;
}

function indexRow({ index, predicate, query, implied, planner, missing }: IndexUse): string[] {
  return [index, predicate ?? '', query, implied ?? '-', planner ?? 'unknown', missing.join(' AND ') || '-'];
}

function provenanceSections(report: Report): string[] {
  const { plannerSettings, inputs } = report.provenance;
  return [
    '## Provenance',
    bullets(provenanceLines(report)),
    grid(corpusGrid(report)),
    folded('Planner settings', table(['setting', 'value'], Object.entries(plannerSettings))),
    folded('Inputs', table(['file', 'SHA-256'], Object.entries(inputs))),
  ];
}
