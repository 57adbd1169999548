// What each format says about an audit. These need no database and no browser.
import stringWidth from 'string-width';
import { describe, expect, test } from 'vitest';
import { formatHtml, formatReport } from '../../src/report/index.js';
import {
  audit,
  COMPARISON,
  failingAudit,
  hostileAudit,
  NO_STATEMENT,
  PROBLEM,
  UNMEASURED,
  manyScopes,
  probeKind,
  scope,
  SEARCH_SQL,
  statement,
} from './audit-fixture.js';

const brief = (report) => formatReport(report, 'text', { width: 80 });
const terminal = (report) => formatReport(report, 'text', { width: 80, verbose: true });
const flat = (text) => text.replace(/\s+/g, ' ');
const said = (report) => flat(terminal(report));
const markdown = (report) => formatReport(report, 'markdown');
const occurrences = (text, part) => text.split(part).length - 1;
const tableRows = (text) =>
  text.split('\n').filter((line) => / (pass|fail\*?|unproven)$/.test(line) && !/^ *and /.test(line));
const pageText = (page) => flat(page.replace(/<style>.*?<\/style>/gs, '').replace(/<[^>]*>/g, ' '));
const recommending = (more) =>
  failingAudit({ recommendation: { ...failingAudit().recommendation, ...more } });

describe('the terminal', () => {
  test('says who is hurt, the fix, what it rests on and what to run next', () => {
    expect(flat(brief(failingAudit()))).toMatch(
      /^222 of 300 scopes .* tenant_id 17, gets 0 of 10 rows tenant_id 18 gets 0 of 10 rows .* more fail, 3 are unproven, 75 pass Why: the filter.* Fix: an iterative scan.*SET LOCAL .* rests on 3,564 read-only searches.*so 10 was assumed.* advisor audit --set hnsw.iterative_scan=strict_order /,
    );
  });

  test('gives the cause of a statement that was not measured, and each scope that is worse', () => {
    const text = flat(brief(failingAudit({ statements: [statement(), UNMEASURED], comparison: COMPARISON })));
    expect(text).toContain('In search_notes: permission denied for table notes help: grant SELECT on notes');
    expect(text).toContain('tenant_id 17 in search_chunks is worse');
  });
});

describe('the terminal, with --verbose', () => {
  test('has the worst ten of 300 scopes, and ends with the summary', () => {
    const text = terminal(failingAudit());
    const lines = text.trimEnd().split('\n');
    expect(Math.max(...lines.map((line) => stringWidth(line)))).toBeLessThanOrEqual(80);
    expect(lines.slice(0, 3).map(flat)).toEqual([
      'search_chunks (from pg_stat_statements, 48,210 calls, on chunks)',
      'tenant_id rows plan returned recall verdict',
      '17 400 index 0 of 10 0.00 fail',
    ]);
    expect(tableRows(text)).toHaveLength(10);
    expect(lines).toContain('and 212 more fail, 3 are unproven, 75 pass');
    expect(flat(text)).toMatch(
      /filter-starvation.*222 of 300 scopes get too few rows or the wrong ones; the worst, tenant_id 17, gets 0 of 10 rows .*3 scopes were not reached.*Fix: an iterative scan/,
    );
  });

  test.each([
    [12, 12],
    [13, 10],
  ])('of %i scopes it shows %i', (total, shown) => {
    const text = terminal(audit({ scopes: manyScopes(0, 0, total) }));
    expect(tableRows(text)).toHaveLength(shown);
    expect(text.includes('and 3 more pass')).toBe(shown < total);
    expect(text).toContain(`All ${total} scopes get enough rows`);
  });

  test('puts failing and unproven scopes before passing ones', () => {
    const scopes = [scope('a', 1), scope('b', null), scope('c', 0.21)];
    expect(tableRows(terminal(failingAudit({ scopes }))).map(flat)).toEqual([
      'c 1,200 index 2.1 of 10 0.21 fail',
      'b 1,200 index - - unproven',
      'a 1,200 index 10 of 10 1.00 pass',
    ]);
  });

  test('keeps a table of UUIDs whole at 80 columns', () => {
    const uuid = '0b9e1c52-7c1d-4f0e-9a57-3d2f6b8e4a11';
    const scopes = [scope(uuid, 0.21, { rows: 1_234_567 }), scope(uuid.replace('0', '1'), null)];
    expect(said(failingAudit({ scopes }))).toContain(`${uuid} 1.2M index 2.1 of 10 0.21 fail`);
  });

  test.each([
    [{}, 'scope rows', 'all rows 1,200', 'The search search_chunks gets 5 of 10 rows'],
    [{ org: 'a', kind: null }, 'org, kind rows', 'a, NULL 1,200', 'for org a, kind NULL gets 5 of 10'],
    [{ org: 'NULL', kind: '' }, 'org, kind rows', "'NULL', '' 1,200", "for org 'NULL', kind '' gets"],
  ])('names the scope %o', (values, ...parts) => {
    const text = said(failingAudit({ scopes: [scope(1, 0.5, { scope: values })] }));
    for (const part of parts) expect(text).toContain(part);
  });

  test('never rounds a short result up, and tells wrong rows from missing ones', () => {
    const short = scope(1, 0.98, { returnedRows: 9.97, trueRows: 10 });
    expect(said(failingAudit({ scopes: [short] }))).toContain('gets 9.9 of 10 rows');
    const wrong = scope(1, 1, { recall: 0.62, verdict: 'fail' });
    expect(said(failingAudit({ scopes: [wrong, scope(2, 1)] }))).toContain(
      '1 of 2 scopes gets too few rows or the wrong ones: tenant_id 1 gets 62% of the nearest rows',
    );
  });

  test('marks only the scopes that fail on far queries alone, and explains the mark once', () => {
    const far = probeKind('far', 0.3);
    const kinds = [
      [probeKind('near', 1), far],
      [probeKind('logged', 1), far],
      [probeKind('near', 0.5), far],
      [far],
    ];
    const text = terminal(failingAudit({ scopes: kinds.map((each, id) => scope(id, 0.3, { kinds: each })) }));
    expect(tableRows(text).map((row) => row.endsWith('*'))).toEqual([true, true, false, false]);
    expect(occurrences(text, 'far from its own rows')).toBe(1);
    expect(terminal(failingAudit())).not.toContain('far from');
  });

  test.each([
    [3, 3],
    [4, 1],
  ])('of %i statements, of which one fails, %i get a table', (length, tables) => {
    const statements = Array.from({ length }, (_, id) =>
      statement({ name: `q${id}`, assumptions: ['k is 10'] }),
    );
    const scopes = statements.map(({ name }, id) => scope(7, id === 0 ? 0 : 1, { query: name }));
    const text = said(failingAudit({ statements, scopes }));
    expect(occurrences(text, 'tenant_id rows plan')).toBe(tables);
    expect(occurrences(text, 'on chunks): 1 scope passes')).toBe(length - tables);
    expect(occurrences(text, 'is 10')).toBe(1);
    expect(text).toContain('tenant_id 7 in q0 gets 0 of 10 rows');
  });

  test('an incomplete audit says what was not judged', () => {
    const scopes = [scope(1, 1, { verdict: 'unproven' }), ...manyScopes(0, 2, 5)];
    const text = said(audit({ outcome: 'incomplete', statements: [statement(), UNMEASURED], scopes }));
    expect(text).toContain(
      'was not measured. Permission denied for table notes. help: grant SELECT on notes',
    );
    expect(text).toContain(
      '3 of 8 scopes could not be judged 2 scopes were not reached and 1 scope needs more searches. A larger --budget reaches more. The audit could not measure search_notes.',
    );
  });

  test('does not advise a larger budget where a problem keeps the scopes unproven', () => {
    const scopes = [scope(1, 0.2, { verdict: 'unproven' })];
    const text = said(
      audit({ outcome: 'incomplete', statements: [statement({ problem: PROBLEM })], scopes }),
    );
    expect(text).toContain('The verdicts for search_chunks are in doubt.');
    expect(text).not.toContain('--budget');
  });

  test('passing scopes do not hide a statement that was not measured', () => {
    const report = audit({ outcome: 'incomplete', statements: [statement(), UNMEASURED] });
    expect(said(report)).toContain('the right ones, but the audit is incomplete');
    expect(said({ ...report, statements: [UNMEASURED], scopes: [] })).toContain(
      'No statement could be measured',
    );
  });

  test('with no statement it shows the indexes, and how to give one', () => {
    expect(said(NO_STATEMENT)).toMatch(
      /chunks_hnsw chunks hnsw valid 2.4 GB 48,000 No vector search was found.*--log FILE/,
    );
    expect(said({ ...NO_STATEMENT, indexes: [] })).toContain('The database has no vector index.');
    expect(said(failingAudit())).not.toContain('chunks_hnsw');
  });

  test('compares with a baseline', () => {
    const text = said(failingAudit({ comparison: COMPARISON }));
    expect(text).toContain(
      '2026-02-28 09:30 UTC, 2 scopes are worse, 220 fail as before and 1 no longer fails.',
    );
    expect(text).toContain(
      'tenant_id 17 exact → index 100% → 20% 1.00 → 0.20 tenant_id 18 (new) index 50% 0.50',
    );
    expect(said(failingAudit({ outcome: 'healthy', comparison: { ...COMPARISON, worse: [] } }))).toContain(
      'No scope is worse than in the earlier audit. 222 of 300 scopes get too few rows',
    );
  });

  test('gives each part of the fix, and says first if it is not proven', () => {
    const application = ['statement', 'fallback'].map((kind) => ({
      ...{ query: 'search_chunks', file: '', kind },
      sql: `SELECT '${kind}'\nFROM chunks`,
    }));
    const index = {
      reason: 'a partial index would do less work',
      command: 'advisor suggest --config a.yaml',
    };
    const text = terminal(recommending({ application, index, proven: false }));
    expect(text).toContain('Likely fix, not proven for every scope:');
    expect(text).toContain("with its own values for $1 and so on:\n    SELECT 'statement'\n    FROM chunks");
    expect(text).toContain(
      "run this exact search,\nwith its own values for $1 and so on:\n    SELECT 'fallback'",
    );
    expect(text).toMatch(/A partial index would do less work.\n {4}advisor suggest --config a.yaml\n/);
  });
});

describe('Markdown', () => {
  test('opens with the conclusion, and folds the rest of the scopes and the details', () => {
    const text = markdown(failingAudit());
    expect(text).toMatch(/^# 222 of 300 scopes/);
    expect(text.match(/^\| \d+ \|/gm)).toHaveLength(300);
    expect(text.split('<details>')[0]).not.toContain('|');
    const folded = text.match(/<details>.*?<\/details>/gs).join();
    for (const part of [SEARCH_SQL, '| ef-search-200 | fail |', '| chunks_hnsw |', 'standby']) {
      expect(folded).toContain(part);
    }
  });

  test('lists the scopes that fit in a comment, and counts the others', () => {
    const text = markdown(failingAudit({ scopes: manyScopes(1200, 0, 300) }));
    expect(text.match(/^\| \d+ \|/gm)).toHaveLength(400);
    expect(text).toContain('And 600 more');
    expect(text).toContain('and 200 more fail, 300 pass');
  });
});

describe('the page', () => {
  test('gives the conclusion and the fix first, and draws each probed scope in both charts', async () => {
    const page = await formatHtml(failingAudit({ comparison: COMPARISON, maskKeyId: 'k' }));
    expect([...page.matchAll(/<(?:header|section) id="(.*?)"/g)].map(([, id]) => id).join(' ')).toBe(
      'decision comparison statement-1 findings candidates indexes assumptions method',
    );
    expect(pageText(page.split('</header>')[0])).toMatch(/222 of 300 scopes.*SET LOCAL hnsw.iterative_scan/);
    expect(occurrences(page, '<title>tenant_id ')).toBe(2 * 297);
    const boxes = page.match(/<g[^>]* class="exact".*?<\/g>/gs);
    expect(boxes.map((group) => occurrences(group, '<path'))).toEqual([60, 60]);
    for (const part of [
      '3 scopes were not probed',
      'The next 250 scopes',
      'standby',
      'role reader',
      '93.5 s of a budget of 120.0 s',
      '--names',
    ]) {
      expect(pageText(page)).toContain(part);
    }
  });

  test('stays small with 20,000 scopes, and still draws the worst and an outlier', async () => {
    const outlier = scope('outlier', 0.5, { rows: 9_000_000 });
    const page = await formatHtml(failingAudit({ scopes: [...manyScopes(15_000, 999, 4000), outlier] }));
    expect(page.length).toBeLessThan(800_000);
    expect(occurrences(page, '<title>tenant_id ')).toBeLessThanOrEqual(1200);
    expect(occurrences(page, '<title>tenant_id 17:')).toBe(2);
    expect(occurrences(page, '<title>tenant_id outlier:')).toBe(2);
    expect(occurrences(page, '✕ fail</span>')).toBe(1000 + 1);
    expect(pageText(page)).toContain('And 14,001 more fail, 999 are unproven, 4,000 pass');
  });

  test.each([
    ['no statement', NO_STATEMENT, 'No vector search was found'],
    ['an unmeasured statement', audit({ statements: [UNMEASURED], scopes: [] }), 'grant SELECT on notes'],
    ['no probed scope', audit({ scopes: manyScopes(0, 2, 0) }), '2 scopes were not probed'],
    ['an empty scope', audit({ scopes: [scope(1, 1, { rows: 0, scope: {} })] }), 'all rows'],
  ])('with %s, no figure is missing or broken', async (_, report, part) => {
    const page = await formatHtml(report);
    expect(pageText(page)).toContain(part);
    expect(page + terminal(report) + markdown(report)).not.toMatch(/NaN|undefined|Infinity|\bnull\b/);
  });
});

describe("a user's text", () => {
  const report = hostileAudit();

  test('cannot command the terminal', () => {
    expect(terminal(report)).toContain('<script>x</script>');
    expect(terminal(report)).not.toMatch(/[^\P{Cc}\n]/u);
  });

  test('cannot become Markdown', () => {
    const prose = markdown(report).replace(/^(`{4,})\w*\n.*?\n\1$/gms, '');
    expect(prose).toContain('\\<script\\>');
    expect(prose).not.toMatch(/<script>|(?<!\\)\[a\]|^# EOF|```/m);
  });

  test('cannot become HTML', async () => {
    const page = await formatHtml(report);
    expect(page).toMatch(/<h1>[^<]*&lt;script&gt;/);
    expect(page).not.toContain('<script');
    expect(occurrences(page, '</svg>')).toBe(2);
  });
});
