// The summary of `advisor check` in a terminal.
import { count, formatInteger, type CheckReport } from '../../core/index.js';
import { checkHeadline, describeBase } from '../describe/check.js';
import { doc, type DocumentContent } from '../document.js';
import { EVIDENCE_NAMES } from '../figures.js';
import { heightOfCode, type Room } from '../screen.js';
import { caveatsInBrief } from './caveats.js';
import { afterCheck, ending, type Invocation } from './next.js';
import { countOtherFindings, findingsInBrief, nameSome } from './parts.js';

export function summariseCheck(report: CheckReport, room: Room, invocation: Invocation): DocumentContent {
  const { outcome, findings, caveats, queries, corpora, statements = [] } = report;
  const added = findings.filter(({ existing }) => !existing);
  const existing = findings.filter(({ existing }) => existing);
  const labelled = queries.length > 1 ? added : added.map((each) => ({ ...each, label: '' }));
  const changed = nameSome(statements.map(({ query }) => query));
  const rules = nameSome([...new Set(existing.map(({ rule }) => rule))]);
  return [
    doc.group(
      doc.heading(1, checkHeadline(report), outcome === 'fail' ? 'red' : 'green'),
      changed !== '' &&
        doc.paragraph(`The application now sends other SQL as ${changed}.`, { isIndented: true }),
      existing.length > 0 &&
        doc.paragraph(`What was wrong before this change is still wrong: ${rules}.`, { isIndented: true }),
      room.isVerbose && countOtherFindings(added, { isIndented: true }),
    ),
    !room.isVerbose && findingsInBrief(labelled, room, { showsFixes: true }),
    !room.isVerbose && describeSentSql(statements[0], room),
    doc.group(
      doc.paragraph(describeBase(report) + describeRows(report)),
      caveatsInBrief(caveats, [...queries, ...corpora.map(({ name }) => name)], room),
    ),
    ending(
      afterCheck(report, invocation),
      room,
      outcome !== 'unchanged' && 'every finding, and the figures before and after',
    ),
  ];
}

/** Shows both versions of a captured statement if there is room, since the change to the code may not show the SQL. */
function describeSentSql(
  statement: NonNullable<CheckReport['statements']>[number] | undefined,
  room: Room,
): DocumentContent {
  if (!statement) return undefined;
  const sql = `-- In the base\n${statement.base}\n-- With this change\n${statement.head}`;
  return heightOfCode(sql) <= room.codeLines && doc.code('sql', sql);
}

function describeRows({ slices, evidence, judgedRows }: CheckReport): string {
  if (slices.length === 0) return '';
  const builds = count(Math.max(...slices.map((each) => each.builds)), 'index build');
  const rows = evidence ? ` on ${EVIDENCE_NAMES[evidence]}` : '';
  const size = judgedRows === undefined ? '' : `, judged for a table of ${formatInteger(judgedRows)} rows`;
  return ` This rests on ${builds}${rows}${size}.`;
}
