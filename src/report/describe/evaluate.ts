// The details of an evaluation. Plans, and the slices of the candidates that lost, are only in the page and the JSON.
import {
  BASELINE,
  count,
  formatInteger,
  formatPercent,
  unique,
  type CorpusReport,
  type Finding,
  type Report,
} from '../../core/index.js';
import { doc, type DocumentBlock, type DocumentContent, type DocumentForm } from '../document.js';
import {
  AT_SIZE_TABLE_KEY,
  atSizeTable,
  CANDIDATE_TABLE_KEY,
  candidateTable,
  corpusTable,
  describeBars,
  PRICE_TABLE_KEY,
  priceTable,
  provenanceLines,
  SLICE_KEY,
  sliceTable,
} from '../figures.js';

const VERDICT_STYLES = {
  pass: 'green',
  unproven: 'yellow',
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
): DocumentContent {
  const tables = [candidatesSection(report, form), atSizeSection(report, form), priceSection(report, form)];
  if (!form.isLong) return [mainFindings(report, form), tables, losersReasons(report), additions];
  const { candidates, recommendation, caveats, limits } = report;
  const compared = candidates.filter(({ name }) => name === BASELINE || name === recommendation.candidate);
  return [
    doc.details('Findings', mainFindings(report, form)),
    doc.details('Candidates', tables),
    doc.details('Each kind of search', [
      doc.paragraph(SLICE_KEY),
      compared.map(({ name, verdict, slices }) => [
        doc.heading(2, `${name}: ${verdict}`),
        doc.table(sliceTable(slices)),
      ]),
    ]),
    additions,
    doc.details('What this run cannot show', doc.list([...caveats, ...limits])),
    doc.details('How it was measured', [doc.list(provenanceLines(report)), doc.table(corpusTable(report))]),
    doc.paragraph('report.html and report.json have the plans, and every figure of each candidate.', {
      isSmall: true,
    }),
  ];
}

/** The findings about the baseline and the winner, and those that say why a candidate is invalid. */
function mainFindings(
  { findings, recommendation, corpora }: Report,
  { isLong }: DocumentForm,
): DocumentBlock {
  const hasSeveralQueries = unique(corpora.map(({ query }) => query)).length > 1;
  const isShown = ({ candidate, rule }: Finding) =>
    candidate === BASELINE || candidate === recommendation.candidate || rule === 'invalid-candidate';
  const label = ({ candidate, query }: Finding) =>
    hasSeveralQueries && query ? `${candidate}, ${query}` : candidate;
  const labelled = (each: Finding) =>
    isLong ? { ...each, message: `(${label(each)}) ${each.message}` } : { ...each, label: label(each) };
  return doc.findings(findings.filter(isShown).map(labelled));
}

function candidatesSection(report: Report, { isLong }: DocumentForm): DocumentBlock {
  const { builds, engine } = report.provenance;
  const key = `${CANDIDATE_TABLE_KEY} A pass needs ${describeBars(report)}.`;
  const setup = `${count(builds, 'build')} of ${unique(report.corpora.map(describeCorpus)).join(', ')}, ${engine}.`;
  const table = candidateTable(report, { hasReasons: isLong });
  return doc.group(
    doc.table({ ...table, firstFigureColumn: 2, highlight: { column: 1, styles: VERDICT_STYLES } }),
    doc.paragraph(isLong ? key : `${key} ${setup}`, { style: 'dim' }),
    isLong && doc.paragraph(report.rule),
  );
}

function atSizeSection(report: Report, { isLong }: DocumentForm): DocumentContent {
  const table = atSizeTable(report);
  if (table.rows.length === 0) return [];
  return doc.group(
    isLong && doc.heading(2, 'At the size judged'),
    doc.table({ ...table, firstFigureColumn: 1 }),
    doc.paragraph(AT_SIZE_TABLE_KEY, { style: 'dim' }),
  );
}

/** Names only what is unusual. The default is a bulk build with no dead tuples, and a SQL script does its own loading. */
function describeCorpus(corpus: CorpusReport): string {
  const { name, kind, rows, dimensions, build, churn, scopes, scopesProbed } = corpus;
  const traits = [
    `${formatInteger(rows)} x ${formatInteger(dimensions)}`,
    scopes > 1 &&
      kind !== 'adversarial' &&
      `${formatInteger(scopesProbed)} of ${count(scopes, 'scope')} searched`,
    build === 'incremental' && kind !== 'sql' && 'built by inserts',
    churn && `${formatPercent(churn)} dead tuples`,
  ];
  return `${name} (${traits.filter(Boolean).join(', ')})`;
}

/** The short form compares the baseline's price only with those of the candidates that meet the bars. */
function priceSection({ candidates }: Report, { isLong }: DocumentForm): DocumentContent {
  const compared = candidates.filter(
    ({ name, verdict }) => name === BASELINE || ['pass', 'unproven', 'ineligible'].includes(verdict),
  );
  const prices = isLong ? priceTable(candidates) : priceTable(compared, 'price');
  if (prices.rows.length < (isLong ? 1 : 2)) return [];
  return doc.group(
    isLong && doc.heading(2, 'The price'),
    doc.table({ ...prices, firstFigureColumn: 1 }),
    doc.paragraph(PRICE_TABLE_KEY, { style: 'dim' }),
  );
}

function losersReasons({ candidates, recommendation }: Report): DocumentContent {
  const losers = candidates.filter(({ name }) => name !== recommendation.candidate);
  return candidates.length > 1 && doc.list(losers.map(({ name, reason }) => `${name}: ${reason}`));
}
