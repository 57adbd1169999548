// What an audit's report says in words, and its smaller tables. The terminal, Markdown and the page share these.
import {
  BASELINE,
  capitalised,
  count,
  formatBytes,
  formatDuration,
  formatInteger,
  formatScore,
  groupBy,
  hundredths,
  list,
  unique,
  type AuditComparison,
  type AuditedScope,
  type AuditedStatement,
  type AuditReport,
  type WorseScope,
} from '../../core/index.js';
import type { TextTable } from '../document.js';
import { asSentence, withFullStop } from '../summary/parts.js';
import { describeScopeResult, isMeasured, scopeName, withVerdict } from './scopes.js';

const SOURCES = { config: 'the config', log: 'the log', pg_stat_statements: 'pg_stat_statements' };
const MAX_NAMED_STATEMENTS = 3;

/** Says what is wrong and for whom, or that nothing is. */
export function auditHeadline(report: AuditReport): string {
  const { statements, scopes, comparison, outcome } = report;
  if (statements.length === 0) return 'No vector search was found, so nothing was measured';
  const failing = withVerdict(scopes, 'fail');
  if (failing[0]) {
    const failures = describeFailures(failing[0], failing.length, report);
    if (!comparison) return capitalised(failures);
    const { length } = comparison.worse;
    const change = length === 0 ? 'No scope is' : count(length, 'scope is', 'scopes are');
    return `${change} worse than in the earlier audit. ${capitalised(failures)}`;
  }
  if (!statements.some(isMeasured)) return 'No statement could be measured';
  if (scopes.length === 0) return 'No scope was found, so nothing was measured';
  const { length: passing } = withVerdict(scopes, 'pass');
  if (passing < scopes.length) {
    const unproven = `${formatInteger(scopes.length - passing)} of ${count(scopes.length, 'scope')}`;
    return `No scope was seen to fail, but ${unproven} could not be judged`;
  }
  const passes =
    passing === 1
      ? 'The search gets enough rows, and the right ones'
      : `All ${formatInteger(passing)} scopes get enough rows, and the right ones`;
  if (outcome === 'healthy') return passes;
  return `${passes}, but the audit ${outcome === 'incomplete' ? 'is incomplete' : 'found a problem'}`;
}

function describeFailures(worst: AuditedScope, failing: number, report: AuditReport): string {
  const { scopes, statements, bars } = report;
  const gets = describeScopeResult(worst, bars);
  const hasScope = Object.keys(worst.scope).length > 0;
  const where = statements.length > 1 ? ` in ${worst.query}` : '';
  const name = hasScope ? scopeName(worst) + where : worst.query;
  if (scopes.length === 1) return `the search ${hasScope ? 'for ' : ''}${name} ${gets}`;
  const share = `${formatInteger(failing)} of ${count(scopes.length, 'scope')}`;
  return failing === 1
    ? `${share} gets too few rows or the wrong ones: ${name} ${gets}`
    : `${share} get too few rows or the wrong ones; the worst, ${name}, ${gets}`;
}

/** Says what the audit did not judge, and how to get that judged. */
export function describeUnjudged({ statements, scopes }: AuditReport): string[] {
  if (statements.length === 0) {
    return [
      'Give the audit a Postgres log with --log FILE, or run it again once pg_stat_statements has recorded a search.',
    ];
  }
  // More time does not settle the scopes of a statement that has a problem.
  const withProblem = new Set(statements.filter(({ problem }) => problem).map(({ name }) => name));
  const unproven = withVerdict(scopes, 'unproven').filter(({ query }) => !withProblem.has(query));
  const unreached = unproven.filter(({ probes }) => probes === 0).length;
  const undecided = unproven.length - unreached;
  const gaps = [
    ...(unreached > 0 ? [`${count(unreached, 'scope was', 'scopes were')} not reached`] : []),
    ...(undecided > 0 ? [`${count(undecided, 'scope needs', 'scopes need')} more searches`] : []),
  ];
  const unmeasured = statements.filter((each) => !isMeasured(each)).map(({ name }) => name);
  const doubted = statements.filter((each) => isMeasured(each) && each.problem).map(({ name }) => name);
  return [
    gaps.length > 0 && `${list(gaps)}. A larger --budget reaches more.`,
    unmeasured.length > 0 && `The audit could not measure ${nameStatements(unmeasured)}.`,
    doubted.length > 0 && `The verdicts for ${nameStatements(doubted)} are in doubt.`,
  ].filter((text) => text !== false);
}

/** The recommendation's reason. It says first if the fix is not proven. */
export function describeRecommendation({ recommendation }: AuditReport): string {
  const { candidate, proven, reason } = recommendation;
  if (candidate === null || candidate === BASELINE) return asSentence(reason);
  return `${proven ? 'Fix' : 'Likely fix, not proven for every scope'}: ${withFullStop(reason)}`;
}

/** The changes to make in the application. Statements that need the same SQL share one step. */
export function fixSteps({ recommendation, statements }: AuditReport): { text: string; sql: string }[] {
  const configured = new Set(statements.filter(({ source }) => source === 'config').map(({ name }) => name));
  return groupBy(recommendation.application, ({ kind, sql }) => `${kind} ${sql}`).map((changes) => {
    const [{ kind, sql }] = changes;
    const where = nameStatements(
      changes.map(({ query, file }) => (file && configured.has(query) ? `${query} (${file})` : query)),
      Infinity,
    );
    const isAsWritten = changes.every(({ query }) => configured.has(query));
    const values = isAsWritten ? '' : ', with its own values for $1 and so on';
    const texts = {
      setting: `Run this before ${where}, in the same transaction:`,
      statement: `Replace ${where} with this${values}:`,
      fallback: `When ${where} returns fewer rows than its LIMIT, run this exact search${values}:`,
    };
    return { text: texts[kind], sql: sql.trim() };
  });
}

/** Says where a statement was found and what it reads, such as "from the log, 1,200 calls, on chunks". */
export function statementOrigin({ source, calls, table }: AuditedStatement): string {
  const parts = [`from ${SOURCES[source]}`, calls !== null && count(calls, 'call'), table && `on ${table}`];
  return parts.filter(Boolean).join(', ');
}

/** Gives each assumption once. If it does not hold for every statement, it names those that it holds for. */
export function describeAssumptions({ statements }: AuditReport): string[] {
  const all = statements.flatMap(({ name, assumptions }) => assumptions.map((text) => ({ name, text })));
  return groupBy(all, ({ text }) => text).map((group) => {
    const names = unique(group.map(({ name }) => name));
    const [{ text }] = group;
    return names.length === statements.length
      ? asSentence(text)
      : `In ${nameStatements(names)}: ${withFullStop(text)}`;
  });
}

export function describeComparison({ createdAt, worse, stillFailing, mended }: AuditComparison): string {
  const changes = [
    worse.length === 0 ? 'no scope is worse' : count(worse.length, 'scope is worse', 'scopes are worse'),
    ...(stillFailing > 0 ? [count(stillFailing, 'fails as before', 'fail as before')] : []),
    ...(mended > 0 ? [count(mended, 'no longer fails', 'no longer fail')] : []),
  ];
  return `Since the audit of ${formatTime(createdAt)}, ${list(changes)}.`;
}

/** Shows each scope's figures before and after. */
export function worseTable(worse: readonly WorseScope[], { statements }: AuditReport): TextTable {
  const cells = ({ plan, fill, recall }: Pick<WorseScope, 'plan' | 'fill' | 'recall'>) => [
    plan ?? '-',
    fill === null ? '-' : `${hundredths(fill)}%`,
    recall === null ? '-' : formatScore(recall),
  ];
  return {
    header: ['scope', 'plan', 'rows returned', 'recall'],
    rows: worse.map((each) => {
      const before = each.before && cells(each.before);
      const name = scopeName(each) + (statements.length > 1 ? ` in ${each.query}` : '');
      const figures = cells(each).map((now, column) =>
        before && before[column] !== now ? `${before[column] ?? '-'} → ${now}` : now,
      );
      return [before ? name : `${name} (new)`, ...figures];
    }),
  };
}

export const TRIED_TABLE_KEY =
  'Each change was tried on the live index, and none needs a build. Recall and fill (the share of the rows that came back) are those of the worst scope. Work and time are the means of one search.';

export function triedTable({ candidates }: AuditReport): TextTable {
  return {
    header: ['candidate', 'verdict', 'recall', 'fill', 'work', 'time', 'scopes passed', 'why'],
    rows: candidates.map((each) => [
      each.name,
      each.verdict,
      formatScore(each.recall),
      formatScore(each.fill),
      each.work === null ? '-' : formatInteger(each.work),
      each.meanMs === null ? '-' : formatDuration(each.meanMs),
      formatInteger(each.scopesPassed),
      each.reason,
    ]),
  };
}

export const NO_INDEXES = 'The database has no vector index.';

export function indexTable({ indexes }: AuditReport): TextTable {
  return {
    header: ['index', 'table', 'method', 'state', 'size', 'scans'],
    rows: indexes.map(({ index, table, method, valid, bytes, scans }) => [
      index,
      table,
      method,
      valid ? 'valid' : 'INVALID',
      formatBytes(bytes),
      formatInteger(scans),
    ]),
  };
}

/** Says how a statement was run, and where its right answers came from. */
export function describeStatementRun({ role, settings = {}, truth }: AuditedStatement): string[] {
  const inForce = Object.entries(settings).map(([name, value]) => `${name} = ${value}`);
  return [
    role !== undefined && `It ran as the role ${role}.`,
    inForce.length > 0 && `It ran with ${list(inForce)}.`,
    truth === 'ranked' && 'Its right answers came from ranking all of the rows that its filter lets through.',
    truth === 'exact-plan' && 'Its right answers came from running it again with no vector index.',
  ].filter((text) => text !== false);
}

/** Says how the audit was measured. */
export function describeAuditRun({
  id,
  createdAt,
  server,
  timings,
  scopes,
  ...report
}: AuditReport): string[] {
  const probes = scopes.reduce((total, each) => total + each.probes, 0);
  return [
    `Audit ${id} ran on ${formatTime(createdAt)}, in read-only transactions as the role ${server.role}.`,
    `The server is a ${server.isStandby ? 'standby' : 'primary'} with Postgres ${server.postgres} and pgvector ${server.pgvector}.`,
    report.judgedRows > 0 && `The largest table that is searched has ${count(report.judgedRows, 'row')}.`,
    `The audit took ${formatDuration(timings.wallMs)} of a budget of ${formatDuration(timings.budgetMs)}, and waited ${formatDuration(timings.postgresMs)} for Postgres.`,
    probes > 0 &&
      `The verdicts rest on ${count(probes, 'search', 'searches')}, each compared with its exact answer.`,
    report.maskKeyId !== undefined &&
      'Values from the database are replaced with stand-ins here. Run the audit with --names to keep the real ones.',
  ].filter((text) => text !== false);
}

function nameStatements(names: readonly string[], most = MAX_NAMED_STATEMENTS): string {
  if (names.length <= most) return list(names);
  return list([...names.slice(0, most - 1), count(names.length - most + 1, 'other statement')]);
}

function formatTime(iso: string): string {
  return iso.replace(/^([\d-]+)T(\d\d:\d\d)[\d:.]*Z$/, '$1 $2 UTC');
}
