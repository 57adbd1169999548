// Builds reports of `advisor audit` for the renderers' tests, with no database.
import type { AuditedScope, AuditedStatement, AuditReport, ProbeKind } from '../../src/core/index.js';

export const SEARCH_SQL = 'SELECT id FROM chunks WHERE tenant_id = $1 ORDER BY embedding <=> $2 LIMIT 10';

export function statement(more: Partial<AuditedStatement> = {}): AuditedStatement {
  return {
    name: 'search_chunks',
    sql: SEARCH_SQL,
    source: 'pg_stat_statements',
    calls: 48_210,
    assumptions: [],
    table: 'chunks',
    truth: 'ranked',
    role: 'app',
    settings: { 'hnsw.ef_search': '40' },
    ...more,
  };
}

export function probeKind(kind: ProbeKind, score: number) {
  const range = { mean: score, low: score, high: score };
  return { kind, probes: 6, recall: range, fill: range };
}

/** A scope whose recall and fill are both `score`. With a score of null, it was not probed. */
export function scope(tenant: unknown, score: number | null, more: Partial<AuditedScope> = {}): AuditedScope {
  const verdict = score === null ? 'unproven' : score < 0.99 ? 'fail' : 'pass';
  return {
    query: 'search_chunks',
    scope: { tenant_id: tenant === null ? null : String(tenant) },
    rows: 1200,
    plan: 'index',
    probes: score === null ? 0 : 12,
    recall: score,
    fill: score,
    returnedRows: score === null ? null : 10 * score,
    trueRows: score === null ? null : 10,
    verdict,
    kinds: score === null ? [] : [probeKind('near', score), probeKind('far', score)],
    ...(verdict === 'fail' && { cause: 'filter' }),
    ...more,
  };
}

/** Scopes with the worst first, which is tenant 17. The failing ones are of middling size, as they are in practice. */
export function manyScopes(failing: number, unprobed: number, passing: number): AuditedScope[] {
  let tenant = 17;
  const make = (length: number, each: (share: number, noise: number) => AuditedScope) =>
    Array.from({ length }, (_, index) => each(index / length, (index * 0.618) % 1));
  return [
    ...make(failing, (share, noise) =>
      scope(tenant++, 0.95 * share ** 2, { rows: Math.round(400 * 40 ** (0.8 * share + 0.2 * noise)) }),
    ),
    ...make(unprobed, () => scope(tenant++, null)),
    ...make(passing, (share, noise) =>
      share < 0.2
        ? scope(tenant++, 1, { rows: Math.round(20_000 * 8 ** noise), recall: 0.92 + 0.3 * share })
        : scope(tenant++, 1, { rows: Math.round(8 * 45 ** noise), plan: 'exact' }),
    ),
  ];
}

/** A healthy audit of one statement with three scopes. */
export function audit(more: Partial<AuditReport> = {}): AuditReport {
  return {
    version: 1,
    kind: 'audit',
    id: '20260301-a1b2c3',
    createdAt: '2026-03-01T09:30:00.000Z',
    outcome: 'healthy',
    evidence: 'production',
    judgedRows: 1_400_000,
    server: { postgres: '17.4', pgvector: '0.8.0', vectorSchema: 'public', role: 'reader', isStandby: true },
    bars: { k: 10, recall: 0.9, fill: 0.99, planMargin: 2 },
    statements: [statement()],
    scopes: manyScopes(0, 0, 3),
    candidates: [],
    recommendation: {
      ...{ candidate: 'baseline', changes: [], settings: {}, fallback: false, proven: true },
      ...{ reason: 'nothing needs to change', application: [], stored: [] },
    },
    indexes: [
      { index: 'chunks_hnsw', table: 'chunks', method: 'hnsw', bytes: 2.4e9, valid: true, scans: 48_000 },
    ],
    findings: [],
    caveats: [],
    timings: { budgetMs: 120_000, wallMs: 93_500, postgresMs: 41_000 },
    ...more,
  };
}

/** An audit in which 222 of 300 scopes fail, with a setting that fixes them. */
export function failingAudit(more: Partial<AuditReport> = {}): AuditReport {
  const settings = { 'hnsw.iterative_scan': 'strict_order' };
  const tried = { changes: ['setting'], fallback: false } as const;
  return audit({
    outcome: 'unhealthy',
    statements: [statement({ assumptions: ['pg_stat_statements hides the LIMIT, so 10 was assumed'] })],
    scopes: manyScopes(222, 3, 75),
    candidates: [
      {
        ...{ ...tried, name: 'ef-search-200', settings: { 'hnsw.ef_search': '200' }, verdict: 'fail' },
        ...{ reason: 'the worst scope still gets 1 of 10 rows', recall: 0.1, fill: 0.1 },
        ...{ work: 2100, meanMs: 4.2, scopesPassed: 140 },
      },
      {
        ...{ ...tried, name: 'iterative-scan', settings, verdict: 'pass', reason: 'every scope passes' },
        ...{ recall: 0.94, fill: 1, work: 5400, meanMs: 11.5, scopesPassed: 300 },
      },
    ],
    recommendation: {
      ...{ candidate: 'iterative-scan', changes: ['setting'], settings, fallback: false, proven: true },
      reason: 'an iterative scan gives every scope its rows',
      application: [
        {
          query: 'search_chunks',
          file: '',
          kind: 'setting',
          sql: 'SET LOCAL hnsw.iterative_scan = strict_order;',
        },
      ],
      stored: [],
    },
    findings: [
      {
        ...{ rule: 'filter-starvation', severity: 'error', candidate: 'baseline', query: 'search_chunks' },
        message: 'The index finds 40 rows, and the filter on tenant_id then discards most.',
        help: 'let the scan go on until it has enough rows',
      },
    ],
    ...more,
  });
}

export const PROBLEM = { message: 'permission denied for table notes', help: 'grant SELECT on notes' };
export const UNMEASURED = statement({ name: 'search_notes', table: undefined, problem: PROBLEM });
export const NO_STATEMENT = audit({ outcome: 'incomplete', statements: [], scopes: [], judgedRows: 0 });
export const COMPARISON = {
  ...{ id: 'earlier', createdAt: '2026-02-28T09:30:00.000Z', stillFailing: 220, mended: 1 },
  worse: [
    { ...scope(17, 0.2), before: scope(17, 1, { plan: 'exact' }) },
    { ...scope(18, 0.5), before: null },
  ],
};

export const HOSTILE = '</title></svg><script>x</script>|[a](b)"} 1\n# EOF\\\u001b[2J```';

/** An audit in which every text that a user controls holds `HOSTILE`. */
export function hostileAudit(): AuditReport {
  /** The fields whose values are the tool's own words. */
  const OURS = /^(kind|outcome|verdict|severity|source|plan|cause|truth|createdAt|\d+)$/;
  const spoil = (key, value) => (typeof value === 'string' && !OURS.test(key) ? value + HOSTILE : value);
  const plain = failingAudit({
    statements: [statement({ assumptions: [HOSTILE] }), UNMEASURED],
    scopes: [scope(17, 0), scope(18, 1, { scope: { [HOSTILE]: '1' } })].reverse(),
    comparison: COMPARISON,
    caveats: [HOSTILE],
  });
  return JSON.parse(JSON.stringify(plain), spoil);
}
