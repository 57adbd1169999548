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
import {
  doc,
  type DocumentBlock,
  type DocumentContent,
  type DocumentForm,
  type ReportDocument,
} from '../document.js';
import {
  AT_SIZE_TABLE_KEY,
  atSizeTable,
  CANDIDATE_TABLE_KEY,
  candidateTable,
  corpusTable,
  describeBars,
  planTitle,
  PRICE_TABLE_KEY,
  priceTable,
  provenanceLines,
  recommendationHeadline,
  recommendationNotes,
  recommendedSql,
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
): ReportDocument {
  const { isLong } = form;
  const { recommendation, candidates, caveats, limits, selfChecks } = report;
  const headline = doc.group(
    doc.heading(1, recommendationHeadline(report)),
    doc.paragraph(`${isLong ? 'Why: ' : ''}${recommendation.reason}.`, { isIndented: true }),
    recommendationNotes(report).map((text) => doc.paragraph(text, { isIndented: true })),
  );
  return {
    conclusion: [headline, doc.code('sql', recommendedSql(report))],
    body: [
      !isLong && [mainFindings(report), doc.caveats(caveats)],
      candidatesSection(report, form),
      atSizeSection(report, form),
      priceSection(report, form),
      !isLong && losersReasons(report),
      additions,
      isLong && [
        doc.heading(2, 'What this run cannot show'),
        doc.list([...caveats, ...limits]),
        candidates.map((candidate) => candidateSection(candidate, report)),
        doc.heading(2, 'Self-checks'),
        doc.paragraph('Every figure above has passed these.'),
        doc.list(selfChecks.map(({ description }) => description)),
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
  return doc.findings(findings.filter(isShown).map((each) => ({ ...each, label: label(each) })));
}

function candidatesSection(report: Report, { isLong }: DocumentForm): DocumentBlock {
  const { builds, engine } = report.provenance;
  const key = `${CANDIDATE_TABLE_KEY} Bars: ${describeBars(report)}.`;
  const setup = `${count(builds, 'build')} of ${unique(report.corpora.map(describeCorpus)).join(', ')}, ${engine}.`;
  const table = candidateTable(report, { hasReasons: isLong });
  return doc.group(
    isLong && doc.heading(2, 'Candidates'),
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
      `${formatInteger(scopesProbed)} of ${count(scopes, 'scope')} probed`,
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

function candidateSection(candidate: CandidateReport, { findings }: Report): DocumentContent {
  const { name, verdict, sql, slices, indexes } = candidate;
  const plans = slices.flatMap((slice) =>
    slice.plans.map((plan) => `-- ${planTitle(slice, plan)}\n${plan.text}`),
  );
  return [
    doc.heading(2, `${name}: ${verdict}`),
    doc.code('sql', sql?.trim() ?? ''),
    doc.findings(findings.filter((each) => each.candidate === name)),
    doc.table(sliceTable(slices)),
    doc.table({
      header: ['partial index', 'predicate', 'query', 'implied', 'planner can use it', 'missing'],
      rows: indexes.filter(({ predicate }) => predicate).map(partialIndexRow),
    }),
    doc.details('Plans', doc.code('text', plans.join('\n\n'))),
  ];
}

function partialIndexRow({ index, predicate, query, implied, planner, missing }: IndexUse): string[] {
  return [index, predicate ?? '', query, implied ?? '-', planner ?? 'unknown', missing.join(' AND ') || '-'];
}

function provenanceSection(report: Report): DocumentContent {
  const { plannerSettings, inputs } = report.provenance;
  return [
    doc.heading(2, 'Provenance'),
    doc.list(provenanceLines(report)),
    doc.table(corpusTable(report)),
    doc.details(
      'Planner settings',
      doc.table({ header: ['setting', 'value'], rows: Object.entries(plannerSettings) }),
    ),
    doc.details('Inputs', doc.table({ header: ['file', 'SHA-256'], rows: Object.entries(inputs) })),
  ];
}
