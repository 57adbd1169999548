// The details of `advisor audit`. The short form shows each statement's worst scopes.
import { count, type AuditedScope, type AuditedStatement, type AuditReport } from '../../core/index.js';
import {
  describeOmitted,
  failsOnlyWhenFar,
  FAR_MARK,
  FAR_NOTE,
  isHealthy,
  isMeasured,
  MAX_LISTED_SCOPES,
  scopesByStatement,
  scopeTable,
  scopeTableKey,
  VERDICT_COLUMN,
  type StatementScopes,
} from '../audit/scopes.js';
import {
  describeAssumptions,
  describeAuditRun,
  describeComparison,
  describeStatementRun,
  indexTable,
  NO_INDEXES,
  statementOrigin,
  TRIED_TABLE_KEY,
  triedTable,
  worseTable,
} from '../audit/summary.js';
import { doc, type DocumentContent, type DocumentForm } from '../document.js';
import { asSentence, fixSql } from '../summary/parts.js';

/** A table of up to `MAX_WHOLE_ROWS` rows is shown whole. A longer one is cut to `SHOWN_ROWS`. */
const SHOWN_ROWS = 10;
const MAX_WHOLE_ROWS = 12;
/** With more statements than this, the terminal gives each healthy one a single line. */
const MAX_TABLED_STATEMENTS = 3;

const VERDICT_STYLES = {
  pass: 'green',
  unproven: 'yellow',
  fail: 'red',
  [`fail${FAR_MARK}`]: 'red',
} as const;

export function describeAuditReport(report: AuditReport, form: DocumentForm): DocumentContent {
  return form.isLong ? longBody(report) : shortBody(report);
}

function shortBody(report: AuditReport): DocumentContent {
  const all = scopesByStatement(report);
  const brief = all.length > MAX_TABLED_STATEMENTS ? all.filter(isHealthy) : [];
  const tabled = all.filter((each) => !brief.includes(each) && isMeasured(each.statement));
  const lastWithScopes = tabled.findLast(({ scopes }) => scopes.length > 0);
  return [
    all.length === 0 && indexes(report),
    doc.list(brief.map(describeHealthy)),
    tabled.map((each) =>
      doc.group(
        doc.heading(2, statementTitle(each.statement)),
        scopeRows(each.scopes, shownRows(each.scopes), report, { isLong: false }),
        each === lastWithScopes && doc.paragraph(scopeTableKey(report.bars), { style: 'dim' }),
      ),
    ),
    report.statements.map(problem),
    doc.findings(report.findings.map((each) => (all.length === 1 ? { ...each, label: '' } : each))),
    comparison(report, shownRows(report.comparison?.worse ?? [])),
  ];
}

function longBody(report: AuditReport): DocumentContent {
  const { findings, candidates, caveats, scopes, bars } = report;
  const assumptions = [...describeAssumptions(report), ...caveats];
  return [
    doc.details('Since the earlier audit', comparison(report, MAX_LISTED_SCOPES)),
    doc.details('Each statement and its scopes', [
      scopes.length > 0 && doc.paragraph(scopeTableKey(bars), { isSmall: true }),
      scopesByStatement(report).map((each) => statementSection(each, report)),
    ]),
    doc.details(
      'Findings',
      findings.map((finding) => {
        const { query, message } = finding;
        const named = query && report.statements.length > 1 ? `In ${query}: ${message}` : message;
        return [doc.findings([{ ...finding, message: named }]), doc.code('sql', fixSql(finding))];
      }),
    ),
    doc.details('What was assumed', doc.list(assumptions)),
    candidates.length > 0 &&
      doc.details('Candidates tried', [doc.table(triedTable(report)), doc.paragraph(TRIED_TABLE_KEY)]),
    doc.details('Vector indexes', indexes(report)),
    doc.details('How it was measured', doc.list(describeAuditRun(report))),
  ];
}

function statementSection(
  { statement, scopes, listed }: StatementScopes,
  report: AuditReport,
): DocumentContent {
  return [
    doc.heading(2, statementTitle(statement)),
    problem(statement),
    doc.code('sql', statement.sql.trim()),
    doc.list(describeStatementRun(statement)),
    isMeasured(statement) && scopeRows(scopes, Math.max(listed, shownRows(scopes)), report, { isLong: true }),
  ];
}

function shownRows({ length }: readonly unknown[]): number {
  return length <= MAX_WHOLE_ROWS ? length : SHOWN_ROWS;
}

function statementTitle(statement: AuditedStatement): string {
  return `${statement.name} (${statementOrigin(statement)})`;
}

function describeHealthy({ statement, scopes: { length } }: StatementScopes): string {
  const passes = length === 0 ? 'it has no scopes' : count(length, 'scope passes', 'scopes pass');
  return `${statementTitle(statement)}: ${passes}`;
}

/** The table of the first `limit` scopes, and a count of the rest. */
function scopeRows(
  scopes: readonly AuditedScope[],
  limit: number,
  { bars }: AuditReport,
  { isLong }: DocumentForm,
): DocumentContent {
  if (scopes.length === 0) return doc.paragraph('No scope was found for this statement.');
  const shown = scopes.slice(0, limit);
  const omitted = describeOmitted(scopes.slice(limit));
  return [
    doc.table({
      ...scopeTable(shown, bars, isLong),
      firstFigureColumn: 1,
      highlight: { column: VERDICT_COLUMN, styles: VERDICT_STYLES },
    }),
    omitted !== undefined && doc.paragraph(omitted),
    shown.some((each) => failsOnlyWhenFar(each, bars)) && doc.paragraph(FAR_NOTE, { style: 'dim' }),
  ];
}

function problem(statement: AuditedStatement): DocumentContent {
  if (!statement.problem) return undefined;
  const { name, problem } = statement;
  const title = isMeasured(statement)
    ? `The verdicts for ${name} are in doubt.`
    : `${statementTitle(statement)} was not measured.`;
  return doc.group(
    doc.paragraph(title, { style: 'yellow' }),
    doc.paragraph(asSentence(problem.message), { isIndented: true }),
    doc.paragraph(`help: ${problem.help}`, { isIndented: true }),
  );
}

function comparison(report: AuditReport, limit: number): DocumentContent {
  if (!report.comparison) return undefined;
  const { worse } = report.comparison;
  return doc.group(
    doc.paragraph(describeComparison(report.comparison), { style: 'bold' }),
    doc.table({ ...worseTable(worse.slice(0, limit), report), firstFigureColumn: 1 }),
    worse.length > limit && doc.paragraph(`and ${count(worse.length - limit, 'more is', 'more are')} worse`),
  );
}

function indexes(report: AuditReport): DocumentContent {
  if (report.indexes.length === 0) return doc.paragraph(NO_INDEXES);
  const highlight = { column: 3, styles: { INVALID: 'red' } } as const;
  return doc.table({ ...indexTable(report), firstFigureColumn: 4, highlight });
}
