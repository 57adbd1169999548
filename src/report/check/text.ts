import { joinSections, type CheckReport, type Finding } from '../../core/index.js';
import { oneLine } from '../figures.js';
import { fixSql } from '../lint.js';
import { Terminal, type TextOptions } from '../terminal.js';
import { CHECK_COLUMN_KEY, checkHeadline, describeBase, tableOf } from './wording.js';

/** What is new comes last, beside the verdict, where the eye lands. */
export function renderCheckText(report: CheckReport, options: TextOptions): string {
  const { findings, slices, caveats, outcome } = report;
  const terminal = new Terminal(options);
  const shown = (finding: Finding) =>
    finding.existing
      ? [terminal.finding(finding, [finding.query ?? [], 'in the base too'].flat().join(', '))]
      : [terminal.finding(finding, finding.query), terminal.code(fixSql(finding))];

  const [header = [], ...rows] = tableOf(slices, ' > ');
  const grid = terminal.table(
    header,
    rows.map((row) => row.map((cell) => (cell === 'fell' ? terminal.paint('red', cell) : oneLine(cell)))),
    header.map(() => 'left'),
  );
  return joinSections([
    ...findings.filter(({ existing }) => existing).flatMap(shown),
    ...caveats.map((caveat) => terminal.caveat(caveat)),
    slices.length > 0 && `${grid}\n${terminal.styled('dim', CHECK_COLUMN_KEY)}`,
    ...findings.filter(({ existing }) => !existing).flatMap(shown),
    `${terminal.styled(outcome === 'fail' ? 'red' : 'green', checkHeadline(report))}\n${terminal.paragraph(describeBase(report), '  ')}`,
  ]);
}
