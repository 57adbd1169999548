// The scopes of an audit: their order, their names and their table. Every format of the audit's report shares these.
import {
  count,
  formatInteger,
  formatScore,
  describeScore,
  groupBy,
  meetsBar,
  type AuditCause,
  type AuditedScope,
  type AuditedStatement,
  type AuditReport,
  type AuditVerdict,
  type ProbeKindScores,
} from '../../core/index.js';
import type { TextTable } from '../document.js';
import { rowsOutOf } from '../summary/parts.js';

export const AUDIT_VERDICTS = ['fail', 'unproven', 'pass'] as const;

/** The most scopes that a long report lists, so that it stays small on a database with many tenants. */
export const MAX_LISTED_SCOPES = 1000;

/** Follows the verdict of a scope that fails only on queries which are far from its own rows. */
export const FAR_MARK = '*';
export const FAR_NOTE = `${FAR_MARK} This scope falls short only for queries that are far from its own rows.`;

export const CAUSES: Record<AuditCause, string> = {
  filter: 'the filter discards what the index finds',
  'dead-rows': 'deleted rows crowd out live ones',
  'scan-too-short': 'the scan is shorter than the LIMIT',
  budget: 'the iterative scan stops at its limit',
  statement: 'even an exact search is short',
  inexact: 'the rows are not the nearest',
};

type Bars = AuditReport['bars'];

export interface StatementScopes {
  readonly statement: AuditedStatement;
  /** The failing scopes, then the unproven ones, then the rest. Each group has its worst first. */
  readonly scopes: readonly AuditedScope[];
  /** How many of them are among the `MAX_LISTED_SCOPES` worst of the whole audit. */
  readonly listed: number;
}

export function scopesByStatement({ statements, scopes }: AuditReport): StatementScopes[] {
  const ranked = AUDIT_VERDICTS.flatMap((verdict) => withVerdict(scopes, verdict));
  const byName = (some: readonly AuditedScope[]) =>
    new Map(groupBy(some, ({ query }) => query).map((group) => [group[0].query, group]));
  const [all, worst] = [byName(ranked), byName(ranked.slice(0, MAX_LISTED_SCOPES))];
  return statements.map((statement) => ({
    statement,
    scopes: all.get(statement.name) ?? [],
    listed: worst.get(statement.name)?.length ?? 0,
  }));
}

export function withVerdict(scopes: readonly AuditedScope[], wanted: AuditVerdict): AuditedScope[] {
  return scopes.filter(({ verdict }) => verdict === wanted);
}

export function isMeasured({ table }: AuditedStatement): boolean {
  return table !== undefined;
}

export function isHealthy({ statement, scopes }: StatementScopes): boolean {
  return isMeasured(statement) && !statement.problem && scopes.every(({ verdict }) => verdict === 'pass');
}

/** Names a scope in a sentence, such as "tenant_id 17". */
export function scopeName({ scope }: Pick<AuditedScope, 'scope'>): string {
  const columns = Object.entries(scope).map(([column, value]) => `${column} ${formatValue(value)}`);
  return columns.join(', ') || 'all rows';
}

/** Text is quoted only where it would otherwise be invisible, or be taken for NULL or for two values. */
function formatValue(value: string | null): string {
  if (value === null) return 'NULL';
  return /^$|^NULL$|^['\s]|\s$|, /.test(value) ? `'${value.replaceAll("'", "''")}'` : value;
}

export function returnedRows({ returnedRows: returned, trueRows }: AuditedScope): string {
  return returned === null || trueRows === null ? '-' : rowsOutOf(returned, trueRows);
}

/** Says how a failing scope falls short, such as "gets 2 of 10 rows". */
export function describeScopeResult(scope: AuditedScope, bars: Bars): string {
  return scope.fill !== null && !meetsBar(scope.fill, bars.fill)
    ? `gets ${returnedRows(scope)} rows`
    : `gets ${describeScore('recall', scope.recall ?? 0)}`;
}

export function failsOnlyWhenFar({ verdict, kinds }: AuditedScope, bars: Bars): boolean {
  const meetsBars = ({ recall, fill }: ProbeKindScores) =>
    meetsBar(recall.mean, bars.recall) && meetsBar(fill.mean, bars.fill);
  const probed = kinds.filter(({ probes }) => probes > 0);
  const own = probed.filter(({ kind }) => kind !== 'far');
  return verdict === 'fail' && own.length > 0 && own.every(meetsBars) && !probed.every(meetsBars);
}

export const VERDICT_COLUMN = 5;

/** The ranked table of one statement's scopes. The long form adds the probes, and the cause if any scope has one. */
export function scopeTable(scopes: readonly AuditedScope[], bars: Bars, isLong: boolean): TextTable {
  const columns = Object.keys(scopes[0]?.scope ?? {});
  const names = scopes.map(
    ({ scope }) => columns.map((column) => formatValue(scope[column] ?? null)).join(', ') || 'all rows',
  );
  // Beside a UUID, the table fits 80 columns only if the sizes are written as "123K".
  const isTight = !isLong && names.some(({ length }) => length > 32);
  const hasCauses = isLong && scopes.some(({ cause }) => cause);
  return {
    header: [
      ...[columns.join(', ') || 'scope', 'rows', 'plan', 'returned', 'recall', 'verdict'],
      ...(isLong ? ['searches'] : []),
      ...(hasCauses ? ['why'] : []),
    ],
    rows: scopes.map((each, index) => [
      names[index] ?? '',
      isTight && each.rows >= 100_000
        ? each.rows.toLocaleString('en-US', { notation: 'compact' })
        : formatInteger(each.rows),
      each.plan ?? '-',
      returnedRows(each),
      each.recall === null ? '-' : formatScore(each.recall),
      each.verdict + (failsOnlyWhenFar(each, bars) ? FAR_MARK : ''),
      ...(isLong ? [formatInteger(each.probes)] : []),
      ...(hasCauses ? [each.cause ? CAUSES[each.cause] : ''] : []),
    ]),
  };
}

/** Says how to read the table. */
export function scopeTableKey({ k, recall, fill }: Bars): string {
  const percent = Number((100 * fill).toPrecision(10));
  return `A scope is the rows that one search may see. Recall is the share of the ${k} nearest rows found. A pass needs a recall of ${recall}, and ${percent}% of the rows returned.`;
}

/** Counts the scopes that a table leaves out, such as "and 212 more fail, 3 are unproven, 75 pass". */
export function describeOmitted(omitted: readonly AuditedScope[]): string | undefined {
  return omitted.length === 0 ? undefined : `and ${countVerdicts(omitted).replace(' ', ' more ')}`;
}

/** Writes "222 fail, 3 are unproven, 75 pass", leaving out the verdicts that no scope has. */
export function countVerdicts(scopes: readonly AuditedScope[]): string {
  const verbs = {
    fail: ['fails', 'fail'],
    unproven: ['is unproven', 'are unproven'],
    pass: ['passes', 'pass'],
  } as const;
  const parts = AUDIT_VERDICTS.flatMap((verdict) => {
    const { length } = withVerdict(scopes, verdict);
    const [one, several] = verbs[verdict];
    return length > 0 ? count(length, one, several) : [];
  });
  return parts.join(', ');
}
