// The gauges of an audit, in Prometheus's text exposition format.
import { describe, expect, test } from 'vitest';
import { AUDIT_FORMATS, formatReport } from '../../src/report/index.js';
import { storedReport } from '../support/reports.js';
import {
  audit,
  COMPARISON,
  failingAudit,
  HOSTILE,
  hostileAudit,
  manyScopes,
  NO_STATEMENT,
  scope,
  statement,
  UNMEASURED,
} from './audit-fixture.js';

/** Reads the exposition format strictly. It returns each sample's name, decoded labels and value. */
function parseMetrics(text) {
  expect(text.at(-1)).toBe('\n');
  const label = String.raw`([a-z]+)="((?:[^"\\\n]|\\[\\"n])*)"`;
  const sample = new RegExp(
    String.raw`^(?<name>\w+)(?:\{(?<labels>${label}(?:,${label})*)\})? (?<value>[\d.e+-]+)$`,
  );
  const decode = (value) => value.replace(/\\(.)/g, (_, letter) => (letter === 'n' ? '\n' : letter));
  return text
    .split(/(?<=^|\n)# HELP /)
    .slice(1)
    .flatMap((family) => {
      const [help, type, ...lines] = family.slice(0, -1).split('\n');
      const [name] = help.split(' ');
      expect(type).toBe(`# TYPE ${name} gauge`);
      expect(new Set(lines.map((line) => line.replace(/ \S+$/, ''))).size).toBe(lines.length);
      return lines.map((line) => {
        const { groups } = sample.exec(line);
        expect(groups.name).toBe(name);
        const pairs = [...(groups.labels ?? '').matchAll(new RegExp(label, 'g'))];
        const labels = Object.fromEntries(pairs.map(([, key, value]) => [key, decode(value)]));
        return { name: name.replace('advisor_audit_', ''), labels, value: Number(groups.value) };
      });
    });
}

const samples = (report, wanted) =>
  parseMetrics(formatReport(report, 'prometheus')).filter(({ name }) => name === wanted);
const values = (report, wanted) => samples(report, wanted).map(({ value }) => value);

describe('Prometheus', () => {
  test('is a format of the audit alone', () => {
    expect(AUDIT_FORMATS).toEqual(['text', 'json', 'markdown', 'html', 'prometheus']);
    expect(() => formatReport(storedReport('evaluate'), 'prometheus')).toThrow('Only an audit');
  });

  test('gives every gauge in base units, and leaves out the figures that are not known', () => {
    const scopes = [scope(17, 0.25), scope(18, null, { plan: null })];
    const report = failingAudit({ statements: [statement(), UNMEASURED], scopes, comparison: COMPARISON });
    const lines = formatReport(report, 'prometheus').replace(/^#.*\n|^advisor_audit_/gm, '');
    expect(lines.trimEnd().split('\n')).toEqual([
      'healthy 0',
      'complete 0',
      'timestamp_seconds 1772357400',
      'duration_seconds 93.5',
      'scopes{query="search_chunks",verdict="fail"} 1',
      'scopes{query="search_chunks",verdict="unproven"} 1',
      'scopes{query="search_chunks",verdict="pass"} 0',
      'scopes{query="search_notes",verdict="fail"} 0',
      'scopes{query="search_notes",verdict="unproven"} 0',
      'scopes{query="search_notes",verdict="pass"} 0',
      'statement_measured{query="search_chunks"} 1',
      'statement_measured{query="search_notes"} 0',
      'scope_recall{query="search_chunks",scope="tenant_id=17"} 0.25',
      'scope_fill{query="search_chunks",scope="tenant_id=17"} 0.25',
      'scope_rows{query="search_chunks",scope="tenant_id=17"} 1200',
      'scope_rows{query="search_chunks",scope="tenant_id=18"} 1200',
      'scope_uses_index{query="search_chunks",scope="tenant_id=17"} 1',
      'findings{rule="filter-starvation",severity="error"} 1',
      'index_valid{index="chunks_hnsw",table="chunks"} 1',
      'index_bytes{index="chunks_hnsw",table="chunks"} 2400000000',
      'worse_scopes 2',
    ]);
    expect(values(audit(), 'worse_scopes')).toEqual([]);
  });

  test.each([
    ['healthy', audit(), 1, 1],
    ['failing', failingAudit({ scopes: manyScopes(2, 0, 2) }), 0, 1],
    ['failing and unfinished', failingAudit(), 0, 0],
    ['empty', NO_STATEMENT, 0, 0],
  ])('tells health from completeness in an audit that is %s', (_, report, ...expected) => {
    expect([...values(report, 'healthy'), ...values(report, 'complete')]).toEqual(expected);
  });

  test('has series for only the 1,000 worst scopes, but counts them all', () => {
    const report = failingAudit({ scopes: manyScopes(1100, 0, 100) });
    expect(values(report, 'scope_recall')).toEqual(report.scopes.slice(0, 1000).map(({ recall }) => recall));
    expect(values(report, 'scopes')).toEqual([1100, 0, 100]);
  });

  test('gives scopes that look alike their own series', () => {
    const texts = [null, 'NULL', '"NULL"', '', ' ', 'x,b=y', 'x', 'a\nb', 'a\\nb', 'a b', '\ud800', '\ud801'];
    const scopes = texts.flatMap((a) => texts.map((b) => scope(0, 1, { scope: { a, b } })));
    const labels = samples(audit({ scopes }), 'scope_rows').map(({ labels }) => labels.scope);
    expect(new Set(labels.map((each) => Buffer.from(each).toString())).size).toBe(scopes.length);
    expect(labels.slice(0, 2)).toEqual(['a=NULL,b=NULL', 'a=NULL,b="NULL"']);
  });

  test("a user's text cannot become a metric, and reads back as it was", () => {
    const report = hostileAudit();
    expect(samples(report, 'statement_measured')[0].labels).toEqual({ query: `search_chunks${HOSTILE}` });
    expect(samples(report, 'index_valid')[0].labels.index).toBe(`chunks_hnsw${HOSTILE}`);
    expect(values(report, 'scope_fill')).toEqual([0, 1]);
  });
});
