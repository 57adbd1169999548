import {
  BASELINE,
  count,
  integer,
  joinSections,
  percent,
  unique,
  type CandidateReport,
  type CorpusReport,
  type Finding,
  type Report,
} from '../core/index.js';
import {
  CANDIDATE_COLUMNS,
  CANDIDATE_TABLE_KEY,
  describeBars,
  oneLine,
  PRICE_COLUMNS,
  PRICE_TABLE_KEY,
  recommendationHeadline,
  recommendedSql,
} from './figures.js';
import { Terminal, type TextOptions } from './terminal.js';

const STYLES = {
  pass: 'green',
  flaky: 'yellow',
  ineligible: 'yellow',
  fail: 'red',
  invalid: 'red',
} as const;

/** The terminal's summary. Findings about candidates that lost are left to the full report. `more` goes before the recommendation. */
export function renderText(report: Report, options: TextOptions, more: readonly string[] = []): string {
  const { recommendation, candidates, findings, corpora, provenance } = report;
  const terminal = new Terminal(options);

  const shown = findings.filter(
    ({ candidate, rule }) =>
      [BASELINE, recommendation.candidate].includes(candidate) || rule === 'invalid-candidate',
  );

  const hasSeveral = unique(corpora.map(({ query }) => query)).length > 1;
  const ownerOf = ({ candidate, query }: Finding) =>
    hasSeveral && query ? `${candidate}, ${query}` : candidate;

  const losers = candidates.filter(({ name }) => name !== recommendation.candidate && candidates.length > 1);
  // What a candidate costs matters only once it works. The full report has them all.
  const priced = candidates.filter(
    ({ name, verdict, price }) =>
      price && (name === BASELINE || verdict === 'pass' || verdict === 'ineligible'),
  );
  const measuredOn = corpora.map(describeCorpus);
  const setup = `Bars: ${describeBars(report)}. ${count(provenance.builds, 'build')} of ${unique(measuredOn).join(', ')}, ${provenance.engine}.`;

  return joinSections([
    ...shown.map((finding) => terminal.finding(finding, ownerOf(finding))),
    ...report.caveats.map((caveat) => terminal.caveat(caveat)),
    `${table(report, terminal)}\n${terminal.styled('dim', `${CANDIDATE_TABLE_KEY} ${setup}`)}`,
    priced.length > 1 && `${priceTable(priced, terminal)}\n${terminal.styled('dim', PRICE_TABLE_KEY)}`,
    losers.map(({ name, reason }) => terminal.item(`${name}: ${reason}`)).join('\n'),
    ...more,
    `${terminal.styled('bold', recommendationHeadline(report))}\n${terminal.paragraph(`${recommendation.reason}.`, '  ')}`,
    terminal.code(recommendedSql(report) ?? ''),
  ]);
}

/** A bulk build without dead tuples goes without saying, and a script says itself what it does. */
function describeCorpus(corpus: CorpusReport): string {
  const { name, kind, rows, dimensions, build, churn, scopes, scopesProbed } = corpus;
  const traits = [
    `${integer(rows)} x ${integer(dimensions)}`,
    ...(scopes > 1 && kind !== 'adversarial'
      ? [`${integer(scopesProbed)} of ${count(scopes, 'scope')} probed`]
      : []),
    ...(build === 'incremental' && kind !== 'sql' ? ['built by inserts'] : []),
    ...(churn ? [`${percent(churn)} dead tuples`] : []),
  ];
  return `${name} (${traits.join(', ')})`;
}

function table({ candidates }: Report, terminal: Terminal): string {
  return terminal.table(
    ['candidate', 'verdict', ...CANDIDATE_COLUMNS.map(({ title }) => title)],
    candidates.map((candidate) => [
      oneLine(candidate.name),
      terminal.paint(STYLES[candidate.verdict], candidate.verdict),
      ...CANDIDATE_COLUMNS.map(({ of }) => of(candidate)),
    ]),
    ['left', 'left', ...CANDIDATE_COLUMNS.map(() => 'right' as const)],
  );
}

function priceTable(candidates: readonly CandidateReport[], terminal: Terminal): string {
  return terminal.table(
    ['price', ...PRICE_COLUMNS.map(({ title }) => title)],
    candidates.map((candidate) => [oneLine(candidate.name), ...PRICE_COLUMNS.map(({ of }) => of(candidate))]),
    ['left', ...PRICE_COLUMNS.map(() => 'right' as const)],
  );
}
