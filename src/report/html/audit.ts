// The sections of an audit's page: the conclusion and the fix first, and then what they rest on.
import { capitalised, count, type AuditedScope, type AuditReport } from '../../core/index.js';
import {
  countVerdicts,
  describeOmitted,
  failsOnlyWhenFar,
  FAR_NOTE,
  MAX_LISTED_SCOPES,
  scopesByStatement,
  scopeTable,
  scopeTableKey,
  VERDICT_COLUMN,
  type StatementScopes,
} from '../audit/scopes.js';
import {
  auditHeadline,
  describeAssumptions,
  describeAuditRun,
  describeComparison,
  describeRecommendation,
  describeStatementRun,
  describeUnjudged,
  fixSteps,
  indexTable,
  NO_INDEXES,
  statementOrigin,
  TRIED_TABLE_KEY,
  triedTable,
  worseTable,
} from '../audit/summary.js';
import { afterAudit } from '../summary/next.js';
import { asSentence, fixSql } from '../summary/parts.js';
import { scopeCharts } from './audit-charts.js';
import { withSymbol } from './charts.js';
import { nextStep } from './decision.js';
import { findingMarkup } from './evidence.js';
import {
  bullets,
  code,
  folded,
  html,
  note,
  paragraph,
  section,
  table,
  type HtmlContent,
  type Markup,
} from './markup.js';

const UNFOLDED_ROWS = 50;

export function auditSections(report: AuditReport): HtmlContent {
  const assumptions = [...describeAssumptions(report), ...report.caveats];
  return [
    conclusionSection(report),
    comparisonSection(report),
    scopesByStatement(report).map((each, index) => statementSection(each, index + 1, report)),
    findingsSection(report),
    candidatesSection(report),
    section('indexes', 'Vector indexes', table(indexTable(report)) ?? paragraph(NO_INDEXES)),
    assumptions.length > 0 && section('assumptions', 'What was assumed', bullets(assumptions)),
    section('method', 'How it was measured', bullets(describeAuditRun(report))),
  ];
}

function conclusionSection(report: AuditReport): Markup {
  const { index } = report.recommendation;
  const recommendation = describeRecommendation(report);
  const unjudged = describeUnjudged(report);
  return html`<header id="decision" class="audit">
    ${note(`advisor audit ${report.id}`)}
    <h1>${auditHeadline(report)}</h1>
    ${report.scopes.length > 1 && note('A scope is usually one tenant.')}
    ${recommendation && html`<p class="lead">${recommendation}</p>`}
    ${fixSteps(report).map(({ text, sql }) => [paragraph(text), code(sql)])}
    ${index && [paragraph(asSentence(index.reason)), index.command && code(index.command)]}
    ${nextStep(afterAudit(report, {}))}
    ${
      unjudged.length > 0 &&
      html`<aside>
        <h3>What was not judged</h3>
        ${unjudged.map(paragraph)}
      </aside>`
    }
  </header>`;
}

function comparisonSection(report: AuditReport): HtmlContent {
  if (!report.comparison) return undefined;
  const { worse } = report.comparison;
  const rest = worse.slice(UNFOLDED_ROWS, MAX_LISTED_SCOPES);
  const omitted = worse.length - MAX_LISTED_SCOPES;
  return section(
    'comparison',
    'Since the earlier audit',
    paragraph(describeComparison(report.comparison)),
    table(worseTable(worse.slice(0, UNFOLDED_ROWS), report)),
    rest.length > 0 && folded(`The next ${count(rest.length, 'scope')}`, table(worseTable(rest, report))),
    omitted > 0 && note(`The other ${count(omitted, 'scope is', 'scopes are')} only in the JSON report.`),
  );
}

function statementSection(
  { statement, scopes, listed }: StatementScopes,
  position: number,
  report: AuditReport,
): Markup {
  const { name, sql, problem } = statement;
  const shown = scopes.slice(0, Math.max(UNFOLDED_ROWS, listed));
  const rest = shown.slice(UNFOLDED_ROWS);
  const omitted = describeOmitted(scopes.slice(shown.length));
  const verdicts = scopes.length > 0 && ` Of its ${count(scopes.length, 'scope')}, ${countVerdicts(scopes)}.`;
  return section(
    `statement-${position}`,
    name,
    paragraph([`${capitalised(statementOrigin(statement))}.`, verdicts]),
    problem &&
      html`<aside>${paragraph(asSentence(problem.message))}${paragraph(`Help: ${problem.help}`)}</aside>`,
    folded('The statement', code(sql.trim()), bullets(describeStatementRun(statement))),
    scopeCharts(scopes, report),
    scopes.length > 0 && note(`The worst scopes come first. ${scopeTableKey(report.bars)}`),
    shown.some((each) => failsOnlyWhenFar(each, report.bars)) && note(FAR_NOTE),
    scopeRows(shown.slice(0, UNFOLDED_ROWS), report),
    rest.length > 0 && folded(`The next ${count(rest.length, 'scope')}`, scopeRows(rest, report)),
    omitted && note(`${capitalised(omitted)}. The JSON report lists them all.`),
  );
}

function scopeRows(scopes: readonly AuditedScope[], { bars }: AuditReport): Markup {
  const { header, rows } = scopeTable(scopes, bars, true);
  const marked = scopes.map(({ verdict }, row) =>
    (rows[row] ?? []).map((cell, column) => (column === VERDICT_COLUMN ? withSymbol(verdict, cell) : cell)),
  );
  return html`<div class="scopes">${table({ header, rows: marked })}</div>`;
}

function findingsSection({ findings }: AuditReport): HtmlContent {
  // Every finding is about the database as it stands, so the statement is named in place of the candidate.
  const items = findings.map((finding) => [
    findingMarkup({ ...finding, candidate: finding.query ?? '' }),
    fixSql(finding) && code(fixSql(finding)),
  ]);
  return items.length > 0 && section('findings', 'Findings', bullets(items));
}

function candidatesSection(report: AuditReport): HtmlContent {
  if (report.candidates.length === 0) return undefined;
  const { header, rows } = triedTable(report);
  const marked = report.candidates.map(({ verdict }, row) =>
    (rows[row] ?? []).map((cell, column) => (header[column] === 'verdict' ? withSymbol(verdict) : cell)),
  );
  return section('candidates', 'Candidates tried', table({ header, rows: marked }), note(TRIED_TABLE_KEY));
}
