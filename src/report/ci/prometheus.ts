// Renders an audit in Prometheus's text exposition format, for node_exporter's textfile collector.
// That collector rejects a whole file if a sample has a timestamp, or if a label is not escaped.
import { groupBy, uniqueBy, type AuditedScope, type AuditReport } from '../../core/index.js';
import {
  AUDIT_VERDICTS,
  isMeasured,
  MAX_LISTED_SCOPES,
  scopesByStatement,
  withVerdict,
} from '../audit/scopes.js';

type Labels = Readonly<Record<string, string>>;

/** A sample whose value is null is left out. */
type Sample = readonly [labels: Labels, value: number | boolean | null];

export function renderPrometheus(report: AuditReport): string {
  const { outcome, createdAt, timings, statements, findings, indexes, comparison } = report;
  const byStatement = scopesByStatement(report);
  const worstScopes = byStatement.flatMap(({ scopes }) =>
    scopes.slice(0, MAX_LISTED_SCOPES).map((scope) => ({
      labels: { query: scope.query, scope: scopeLabel(scope) },
      scope,
    })),
  );
  const forScopes = (value: (scope: AuditedScope) => Sample[1]) =>
    worstScopes.map(({ labels, scope }): Sample => [labels, value(scope)]);
  return [
    gauge('healthy', '1 if the audit is healthy, and 0 if it is unhealthy or incomplete.', [
      [{}, outcome === 'healthy'],
    ]),
    gauge('complete', '1 if a statement was found, and every statement and scope was judged.', [
      [{}, isComplete(report)],
    ]),
    gauge('timestamp_seconds', 'When the audit ran, in seconds since the Unix epoch.', [
      [{}, Date.parse(createdAt) / 1000],
    ]),
    gauge('duration_seconds', 'How long the audit took.', [[{}, timings.wallMs / 1000]]),
    gauge(
      'scopes',
      'How many scopes of the statement have the verdict.',
      byStatement.flatMap(({ statement, scopes }) =>
        AUDIT_VERDICTS.map((verdict): Sample => [
          { query: statement.name, verdict },
          withVerdict(scopes, verdict).length,
        ]),
      ),
    ),
    gauge(
      'statement_measured',
      '1 if the statement could be measured, and 0 if not.',
      statements.map((statement) => [{ query: statement.name }, isMeasured(statement)]),
    ),
    gauge(
      'scope_recall',
      'The share of the truly nearest rows that a search of the scope found, from 0 to 1.',
      forScopes(({ recall }) => recall),
    ),
    gauge(
      'scope_fill',
      'The rows that a search of the scope returned, as a share of those it should have, from 0 to 1.',
      forScopes(({ fill }) => fill),
    ),
    gauge(
      'scope_rows',
      'How many rows the scope has.',
      forScopes(({ rows }) => rows),
    ),
    gauge(
      'scope_uses_index',
      '1 if Postgres searches the scope through a vector index, and 0 if it sorts it exactly.',
      forScopes(({ plan }) => (plan === null ? null : plan === 'index')),
    ),
    gauge(
      'findings',
      'How many findings of the rule and severity the audit made.',
      groupBy(findings, ({ rule, severity }) => `${severity} ${rule}`).map((group) => [
        { rule: group[0].rule, severity: group[0].severity },
        group.length,
      ]),
    ),
    gauge(
      'index_valid',
      '1 if the vector index is valid, and 0 if Postgres marks it INVALID.',
      indexes.map(({ index, table, valid }) => [{ index, table }, valid]),
    ),
    gauge(
      'index_bytes',
      'The size of the vector index.',
      indexes.map(({ index, table, bytes }) => [{ index, table }, bytes]),
    ),
    gauge('worse_scopes', 'How many scopes are worse than in the baseline report.', [
      [{}, comparison?.worse.length ?? null],
    ]),
  ].join('');
}

/** The outcome alone cannot tell this, because an unhealthy audit may be incomplete too. */
function isComplete({ outcome, statements, scopes }: AuditReport): boolean {
  return (
    outcome !== 'incomplete' &&
    statements.length > 0 &&
    statements.every((statement) => isMeasured(statement) && !statement.problem) &&
    scopes.every(({ verdict }) => verdict !== 'unproven')
  );
}

/** Writes `tenant_id=17,kind=NULL`. Any text that could be misread is quoted, so two scopes never share a label. */
function scopeLabel({ scope }: AuditedScope): string {
  const word = (text: string) =>
    /^[\p{L}\p{N}_.:@/+-]+$/u.test(text) && text !== 'NULL' ? text : JSON.stringify(text);
  const columns = Object.entries(scope).map(
    ([column, value]) => `${word(column)}=${value === null ? 'NULL' : word(value)}`,
  );
  return columns.join(',') || 'all rows';
}

/** A gauge with no samples is left out. The format forbids a repeated series, so only the first of them is kept. */
function gauge(suffix: string, help: string, samples: readonly Sample[]): string {
  const name = `advisor_audit_${suffix}`;
  const known = samples.flatMap(([labels, value]) =>
    value === null ? [] : { series: name + formatLabels(labels), value: Number(value) },
  );
  if (known.length === 0) return '';
  const lines = uniqueBy(known, ({ series }) => series).map(({ series, value }) => `${series} ${value}\n`);
  return `# HELP ${name} ${help}\n# TYPE ${name} gauge\n${lines.join('')}`;
}

/** The format has escapes for a backslash, a double quote and a line feed, and for nothing else. */
function formatLabels(labels: Labels): string {
  const pairs = Object.entries(labels).map(
    ([name, value]) => `${name}="${value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n')}"`,
  );
  return pairs.length === 0 ? '' : `{${pairs.join(',')}}`;
}
