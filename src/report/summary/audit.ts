// The summary of `advisor audit`: who is hurt, the fix, what was measured, and what to run next.
import { count, list, sum, unique, type AuditedStatement, type AuditReport } from '../../core/index.js';
import {
  CAUSES,
  describeOmitted,
  describeScopeResult,
  failsOnlyWhenFar,
  isMeasured,
  scopeName,
  withVerdict,
} from '../audit/scopes.js';
import {
  auditHeadline,
  describeAssumptions,
  describeComparison,
  describeRecommendation,
  describeUnjudged,
  fixSteps,
} from '../audit/summary.js';
import { doc, type DocumentContent } from '../document.js';
import type { Room } from '../screen.js';
import { truncate } from '../shorten.js';
import { caveatsInBrief } from './caveats.js';
import { afterAudit, ending, type Invocation } from './next.js';
import { asSentence, countOtherFindings, findingsInBrief, listInBrief, nameSome } from './parts.js';

const SQL_START = 110;
const OUTCOME_STYLES = { healthy: 'green', incomplete: 'yellow', unhealthy: 'red' } as const;

export function summariseAudit(report: AuditReport, room: Room, invocation: Invocation): DocumentContent {
  const { outcome, statements, scopes, findings, caveats, recommendation } = report;
  const isFailing = scopes.some(({ verdict }) => verdict === 'fail');
  // An audit's errors are its failing scopes, which the first lines describe.
  const lesser = findings.filter(({ severity }) => !isFailing || severity !== 'error');
  const step = afterAudit(report, invocation);
  const { index } = recommendation;
  const isIndexNext = step.command.startsWith('advisor suggest');
  const indexAdvice = index && asSentence(index.reason);
  const names = statements.map(({ name }) => name);
  return [
    doc.group(
      doc.heading(1, auditHeadline(report), OUTCOME_STYLES[outcome]),
      describeHurt(report, room),
      describeUnjudged(report).map((text) => doc.paragraph(text, { isIndented: true })),
      (isFailing || room.isVerbose) && countOtherFindings(lesser, { isIndented: true }),
    ),
    !room.isVerbose && [describeProblems(report, room), !isFailing && findingsInBrief(findings, room)],
    doc.group(doc.paragraph(describeRecommendation(report), { style: isFailing ? 'bold' : undefined })),
    fixSteps(report).map(({ text, sql }) =>
      doc.overflow(doc.group(doc.paragraph(text), doc.code('sql', sql))),
    ),
    doc.group(
      indexAdvice !== undefined && [
        doc.paragraph(indexAdvice),
        !isIndexNext && doc.code('sh', index?.command ?? ''),
      ],
      scopes.length > 0 && doc.paragraph(describeBasis(report)),
      caveatsInBrief([...describeAssumptions(report), ...caveats], names, room),
    ),
    ending(step, room, 'a table for each statement, and every finding'),
  ];
}

/** The headline names the worst scope. This lists the next ones, or with a baseline those that have become worse. */
function describeHurt(report: AuditReport, room: Room): DocumentContent {
  const { scopes, statements, comparison, bars, findings } = report;
  const rules = unique(findings.filter(({ severity }) => severity === 'error').map(({ rule }) => rule));
  const failing = withVerdict(scopes, 'fail');
  const where = (query: string) => (statements.length > 1 ? ` in ${query}` : '');
  const causes = unique(failing.flatMap(({ cause }) => (cause ? CAUSES[cause] : [])));
  const isOnlyFar = failing.length > 0 && failing.every((each) => failsOnlyWhenFar(each, bars));
  const why = [
    causes.length > 0 && `Why: ${list(causes)}.`,
    failing.length > 0 && rules.length > 0 && `(${rules.length > 1 ? 'Rules' : 'Rule'}: ${nameSome(rules)}.)`,
    isOnlyFar && "It happens only when the query is unlike the tenant's own rows.",
  ].filter(Boolean);
  const shown = failing.slice(0, 1 + room.items);
  const isShown = new Set(shown);
  const omitted = failing.length > 0 && describeOmitted(scopes.filter((each) => !isShown.has(each)));
  const lines = shown
    .slice(1)
    .map((each) => `${scopeName(each)}${where(each.query)} ${describeScopeResult(each, bars)}`);
  const worse = (comparison?.worse ?? []).map(
    (each) => `${scopeName(each)}${where(each.query)} ${each.before ? 'is worse' : 'is new, and fails'}`,
  );
  return [
    comparison
      ? [
          doc.paragraph(describeComparison(comparison), { isIndented: true }),
          listInBrief(worse, Math.max(1, room.items)),
        ]
      : lines.length > 0 && doc.list(omitted ? [...lines, omitted] : lines, { isIndented: true }),
    why.length > 0 && doc.paragraph(why.join(' '), { isIndented: true }),
    room.codeLines > 0 && identifyStatement(statements.find(({ name }) => name === failing[0]?.query)),
  ];
}

/** A statement that was found on the server has a name that advisor made up, so the start of its SQL is shown. */
function identifyStatement(statement: AuditedStatement | undefined): DocumentContent {
  if (!statement || statement.source === 'config') return undefined;
  const sql = truncate(statement.sql.trim().replace(/\s+/g, ' '), SQL_START);
  return doc.paragraph(`${statement.name} is: ${sql}`, { isIndented: true });
}

function describeProblems({ statements }: AuditReport, room: Room): DocumentContent {
  const all = statements.flatMap(({ name, problem }) => (problem ? { name, ...problem } : []));
  const omitted = all.length - room.findings;
  return doc.group(
    all
      .slice(0, room.findings)
      .map(({ name, message, help }) => [
        doc.paragraph(`In ${name}: ${message}`, { style: 'yellow' }),
        doc.paragraph(`help: ${help}`, { isIndented: true }),
      ]),
    omitted > 0 &&
      doc.paragraph(`${count(omitted, 'more statement has', 'more statements have')} a problem.`),
  );
}

function describeBasis({ scopes, statements, judgedRows }: AuditReport): string {
  const searches = count(sum(scopes.map(({ probes }) => probes)), 'read-only search', 'read-only searches');
  const measured = statements.filter(isMeasured);
  const tables = nameSome(unique(measured.flatMap(({ table }) => table ?? [])));
  const columns = unique(scopes.map(({ scope }) => list(Object.keys(scope))).filter(Boolean));
  const scope =
    columns.length > 0 ? ` A scope is the rows of one ${columns.slice(0, 3).join(', or one ')}.` : '';
  return `This rests on ${searches} of ${tables} (${count(judgedRows, 'live row')}), each compared with its exact answer.${scope}`;
}
