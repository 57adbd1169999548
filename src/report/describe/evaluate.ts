// Describes the report of `advisor evaluate`. The short form leaves out slices, plans and provenance.
import {
  BASELINE,
  count,
  formatInteger,
  formatPercent,
  unique,
  type CandidateReport,
  type CorpusReport,
  type Finding,
  type IndexUse,
  type Report,
} from '../../core/index.js';
import type { DocumentBlock, DocumentContent, DocumentForm, ReportDocument } from '../document.js';
import {
  CANDIDATE_TABLE_KEY,
  candidateTable,
  corpusTable,
  describeBars,
  planTitle,
  PRICE_TABLE_KEY,
  priceTable,
  provenanceLines,
  recommendationHeadline,
  recommendedSql,
  sliceTable,
} from '../figures.js';

const VERDICT_STYLES = {
  pass: 'green',
  flaky: 'yellow',
  ineligible: 'yellow',
  fail: 'red',
  invalid: 'red',
} as const;

/** `additions` are the sections that `suggest` adds after the tables of candidates. */
export function describeEvaluateReport(
  report: Report,
  form: DocumentForm,
  additions: DocumentContent = [],
): ReportDocument {
  const { isLong } = form;
  const { recommendation, candidates, caveats, limits, selfChecks } = report;
  const headline: DocumentContent = [
    { type: 'heading', level: 1, text: recommendationHeadline(report) },
    { type: 'paragraph', text: `${isLong ? 'Why: ' : ''}${recommendation.reason}.`, isIndented: true },
  ];
  return {
    conclusion: [
      { type: 'group', content: headline },
      { type: 'code', language: 'sql', text: recommendedSql(report) },
    ],
    body: [
      !isLong && [mainFindings(report), { type: 'caveats', items: caveats }],
      candidatesSection(report, form),
      priceSection(report, form),
      !isLong && losersReasons(report),
      additions,
      isLong && [
        { type: 'heading', level: 2, text: 'What this run cannot show' },
        { type: 'list', items: [...caveats, ...limits] },
        candidates.map((candidate) => candidateSection(candidate, report)),
        { type: 'heading', level: 2, text: 'Self-checks' },
        { type: 'paragraph', text: 'Every figure above has passed these.' },
        { type: 'list', items: selfChecks.map(({ description }) => description) },
        provenanceSection(report),
      ],
    ],
  };
}

/** The findings about the baseline and the winner, and those that say why a candidate is invalid. */
function mainFindings({ findings, recommendation, corpora }: Report): DocumentBlock {
  const hasSeveralQueries = unique(corpora.map(({ query }) => query)).length > 1;
  const isShown = ({ candidate, rule }: Finding) =>
    candidate === BASELINE || candidate === recommendation.candidate || rule === 'invalid-candidate';
  const label = ({ candidate, query }: Finding) =>
    hasSeveralQueries && query ? `${candidate}, ${query}` : candidate;
  return {
    type: 'findings',
    findings: findings.filter(isShown).map((each) => ({ ...each, label: label(each) })),
  };
}

function candidatesSection(report: Report, { isLong }: DocumentForm): DocumentBlock {
  const { builds, engine } = report.provenance;
  const key = `${CANDIDATE_TABLE_KEY} Bars: ${describeBars(report)}.`;
  const setup = `${count(builds, 'build')} of ${unique(report.corpora.map(describeCorpus)).join(', ')}, ${engine}.`;
  return {
    type: 'group',
    content: [
      isLong && { type: 'heading', level: 2, text: 'Candidates' },
      {
        type: 'table',
        ...candidateTable(report, { hasReasons: isLong }),
        firstFigureColumn: 2,
        highlight: { column: 1, styles: VERDICT_STYLES },
      },
      { type: 'paragraph', text: isLong ? key : `${key} ${setup}`, style: 'dim' },
      isLong && { type: 'paragraph', text: report.rule },
    ],
  };
}

/** Names only what is unusual. The default is a bulk build with no dead tuples, and a SQL script does its own loading. */
function describeCorpus(corpus: CorpusReport): string {
  const { name, kind, rows, dimensions, build, churn, scopes, scopesProbed } = corpus;
  const traits = [
    `${formatInteger(rows)} x ${formatInteger(dimensions)}`,
    scopes > 1 &&
      kind !== 'adversarial' &&
      `${formatInteger(scopesProbed)} of ${count(scopes, 'scope')} probed`,
    build === 'incremental' && kind !== 'sql' && 'built by inserts',
    churn && `${formatPercent(churn)} dead tuples`,
  ];
  return `${name} (${traits.filter(Boolean).join(', ')})`;
}

/** The short form compares the baseline's price only with those of the candidates that meet the bars. */
function priceSection({ candidates }: Report, { isLong }: DocumentForm): DocumentContent {
  const compared = candidates.filter(
    ({ name, verdict }) => name === BASELINE || verdict === 'pass' || verdict === 'ineligible',
  );
  const prices = isLong ? priceTable(candidates) : priceTable(compared, 'price');
  if (prices.rows.length < (isLong ? 1 : 2)) return [];
  return {
    type: 'group',
    content: [
      isLong && { type: 'heading', level: 2, text: 'The price' },
      { type: 'table', ...prices, firstFigureColumn: 1 },
      { type: 'paragraph', text: PRICE_TABLE_KEY, style: 'dim' },
    ],
  };
}

function losersReasons({ candidates, recommendation }: Report): DocumentContent {
  const losers = candidates.filter(({ name }) => name !== recommendation.candidate);
  return (
    candidates.length > 1 && { type: 'list', items: losers.map(({ name, reason }) => `${name}: ${reason}`) }
  );
}

function candidateSection(candidate: CandidateReport, { findings }: Report): DocumentContent {
  const { name, verdict, sql, slices, indexes } = candidate;
  const plans = slices.flatMap((slice) =>
    slice.plans.map((plan) => `-- ${planTitle(slice, plan)}\n${plan.text}`),
  );
  return [
    { type: 'heading', level: 2, text: `${name}: ${verdict}` },
    { type: 'code', language: 'sql', text: sql?.trim() ?? '' },
    { type: 'findings', findings: findings.filter((each) => each.candidate === name) },
    { type: 'table', ...sliceTable(slices) },
    {
      type: 'table',
      header: ['partial index', 'predicate', 'query', 'implied', 'planner can use it', 'missing'],
      rows: indexes.filter(({ predicate }) => predicate).map(partialIndexRow),
    },
    {
      type: 'details',
      title: 'Plans',
      content: { type: 'code', language: 'text', text: plans.join('\n\n') },
    },
  ];
}

function partialIndexRow({ index, predicate, query, implied, planner, missing }: IndexUse): string[] {
  return [index, predicate ?? '', query, implied ?? '-', planner ?? 'unknown', missing.join(' AND ') || '-'];
}

function provenanceSection(report: Report): DocumentContent {
  const { plannerSettings, inputs } = report.provenance;
  const foldedTable = (title: string, header: string[], values: Record<string, string>): DocumentBlock => ({
    type: 'details',
    title,
    content: { type: 'table', header, rows: Object.entries(values) },
  });
  return [
    { type: 'heading', level: 2, text: 'Provenance' },
    { type: 'list', items: provenanceLines(report) },
    { type: 'table', ...corpusTable(report) },
    foldedTable('Planner settings', ['setting', 'value'], plannerSettings),
    foldedTable('Inputs', ['file', 'SHA-256'], inputs),
  ];
}
