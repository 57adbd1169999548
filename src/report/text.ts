import Table from 'cli-table3';
import kleur from 'kleur';
import wrapAnsi from 'wrap-ansi';
import { unique } from '../collections.js';
import { formatPosition } from '../errors.js';
import { BASELINE } from '../project/candidate.js';
import { count, integer } from '../words.js';
import { CANDIDATE_COLUMNS, COLUMN_KEY, describeBars, headline, oneLine, recommendedSql } from './figures.js';
import type { Finding, Report } from './report.js';

export interface TextOptions {
  readonly width: number;
  readonly colour: boolean;
}

type Paint = (style: 'bold' | 'dim' | 'green' | 'yellow' | 'red', text: string) => string;

const STYLES = {
  pass: 'green',
  flaky: 'yellow',
  ineligible: 'yellow',
  fail: 'red',
  invalid: 'red',
  error: 'red',
  warning: 'yellow',
  note: 'dim',
} as const;
const BORDERS = [
  'top',
  'top-mid',
  'top-left',
  'top-right',
  'bottom',
  'bottom-mid',
  'bottom-left',
  'bottom-right',
  'left',
  'left-mid',
  'mid',
  'mid-mid',
  'right',
  'right-mid',
];

/** The terminal's summary. Findings about candidates that lost are left to the full report. */
export function renderText(report: Report, { width, colour }: TextOptions): string {
  const { recommendation, candidates, findings, corpora, provenance } = report;
  const paint: Paint = (style, text) => (colour ? kleur[style](text) : text);
  const paragraph = (text: string, indent = '') =>
    wrapAnsi(oneLine(text), width - indent.length).replace(/^/gm, indent);

  const shown = findings.filter(
    ({ candidate, rule }) =>
      [BASELINE, recommendation.candidate].includes(candidate) || rule === 'invalid-candidate',
  );
  const describe = ({ severity, rule, candidate, message, help, ...position }: Finding) =>
    [
      [
        paint(STYLES[severity], severity),
        paint('bold', rule),
        oneLine(formatPosition(position)),
        paint('dim', `(${oneLine(candidate)})`),
      ].join('  '),
      paragraph(message, '  '),
      paragraph(`help: ${help}`, '  '),
    ].join('\n');

  const losers = candidates.filter(({ name }) => name !== recommendation.candidate && candidates.length > 1);
  const measuredOn = corpora.map(
    ({ name, rows, dimensions }) => `${name} (${integer(rows)} x ${integer(dimensions)})`,
  );
  const setup = `Bars: ${describeBars(report)}. ${count(provenance.builds, 'build')} of ${unique(measuredOn).join(', ')}, ${provenance.engine}.`;

  return `${[
    ...shown.map(describe),
    ...report.caveats.map((caveat) => `${paint('yellow', 'caveat')}\n${paragraph(caveat, '  ')}`),
    `${table(report, paint)}\n${paint('dim', paragraph(`${COLUMN_KEY} ${setup}`))}`,
    losers.map(({ name, reason }) => paragraph(`${name}: ${reason}`, '  ').trimStart()).join('\n'),
    `${paint('bold', oneLine(headline(report)))}\n${paragraph(`${recommendation.reason}.`, '  ')}`,
    recommendedSql(report)
      ?.replace(/[^\P{Cc}\n\t]/gu, ' ')
      .replace(/^(?=.)/gm, '    '),
  ]
    .filter((section) => section)
    .join('\n\n')}\n`;
}

function table({ candidates }: Report, paint: Paint): string {
  const grid = new Table({
    head: ['candidate', 'verdict', ...CANDIDATE_COLUMNS.map(({ title }) => title)].map((title) =>
      paint('bold', title),
    ),
    colAligns: ['left', 'left', ...CANDIDATE_COLUMNS.map(() => 'right' as const)],
    chars: { ...Object.fromEntries(BORDERS.map((name) => [name, ''])), middle: '  ' },
    style: { head: [], border: [], 'padding-left': 0, 'padding-right': 0 },
  });
  for (const candidate of candidates) {
    grid.push([
      oneLine(candidate.name),
      paint(STYLES[candidate.verdict], candidate.verdict),
      ...CANDIDATE_COLUMNS.map(({ of }) => of(candidate)),
    ]);
  }
  return grid.toString();
}
