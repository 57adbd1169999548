// A check must fail wherever evaluate passes the base and fails the head, even for one scope or by a hair.
// @module-tag integration
import { describe, expect, it } from 'vitest';
import { range } from '../../src/core/collections.js';
import { formatReport } from '../../src/index.js';
import {
  checkChange,
  checkIn,
  CONCURRENT,
  concurrently,
  edit,
  findingFor,
  inConfig,
  inRepository,
  inStatement,
  migration,
  project,
  summaryOf,
} from '../support/git.js';
import { HNSW, ownGraph, partitioned, sharedGraph, tenantProject, WEAK } from '../support/tenants.js';

const sizes = range(30).map((n) => 100 - n);
const SCOPED = inConfig((_, query) => (query.params = { tenant: { scope: 'tenant' } }));
const fallen = ({ slices }) => slices.filter(({ standing }) => standing === 'fell').map(({ name }) => name);

describe('check is red for', () => {
  it('one of 30 tenants that loses its own index, and names that tenant', async () => {
    const schema = [sharedGraph, ...range(30).map((n) => ownGraph(n))].join('\n');
    const report = await checkChange(
      tenantProject({ sizes, schema }),
      concurrently('DROP INDEX CONCURRENTLY notes_t1'),
    );
    expect(summaryOf(report)).toEqual([`starvation ${CONCURRENT}:3`]);
    expect(findingFor(report, 'starvation').message).toContain('for tenant = t1, through notes_hnsw');
    expect(report.corpora).toEqual([{ name: 'own', query: 'recall', scopes: 30, scopesProbed: 30 }]);
    expect(formatReport(report, 'text', { verbose: true }).replace(/\s+/g, ' ')).toContain(
      'Searched 30 of the 30 scopes of own.',
    );
  });

  it('one of 30 partitions whose index is rebuilt badly, which only screening finds', async () => {
    const files = tenantProject({
      sizes: sizes.map((size) => size + 100),
      schema: partitioned(30),
      settings: { 'hnsw.ef_search': 20 },
    });
    const edits = concurrently(
      'DROP INDEX CONCURRENTLY part_1_hnsw',
      `CREATE INDEX CONCURRENTLY ON part_1 ${WEAK}`,
    );
    const report = await checkChange(files, edits, { builds: 3 });
    expect(report.outcome).toBe('fail');
    expect(fallen(report)).not.toEqual([]);
    expect(fallen(report).filter((name) => !name.startsWith('tenant = t1, '))).toEqual([]);
  });

  it('a fill that falls just under its bar', async () => {
    const iterative = { 'hnsw.iterative_scan': 'strict_order' };
    const files = tenantProject({
      sizes: [700, 700, 700],
      schema: sharedGraph,
      settings: iterative,
      config: { bars: { recall: 0.5, fill: 0.999 } },
    });
    const edits = inConfig((_, query) => (query.settings = { enable_sort: 'off', 'hnsw.ef_search': 42 }));
    const report = await checkChange(files, edits, { builds: 3 });
    expect(report.findings[0]).toMatchObject({ rule: 'starvation', severity: 'error' });
    expect(
      Math.min(...report.slices.filter(({ name }) => name.startsWith('large')).map(({ head }) => head.fill)),
    ).toBeGreaterThan(0.95);
  });

  it('a change that serves every tenant of today, and starves a new one', async () => {
    const schema = [sharedGraph, ...range(12).map((n) => ownGraph(n))].join('\n');
    const files = tenantProject({
      sizes: sizes.slice(0, 12),
      schema,
      settings: { 'hnsw.iterative_scan': 'strict_order' },
    });
    const report = await checkChange(
      files,
      inConfig((_, query) => delete query.settings['hnsw.iterative_scan']),
    );
    expect(findingFor(report, 'starvation')).toMatchObject({ severity: 'error' });
    expect(fallen(report)).toEqual([
      'medium scopes, near, as a new scope',
      'medium scopes, far, as a new scope',
    ]);
  });

  it('one failing tenant where there is no base to compare with', async () => {
    const schema = partitioned(30, (n) => (n === 1 ? WEAK : HNSW));
    const files = tenantProject({
      sizes: sizes.map((size) => size + 100),
      schema,
      settings: { 'hnsw.ef_search': 20 },
    });
    const { 'advisor.yaml': config, ...withoutConfig } = files;
    const report = await checkChange(withoutConfig, { 'advisor.yaml': config });
    expect(report.findings.find(({ severity }) => severity === 'error').message).toContain('tenant = t1');
  });

  const twoScopes =
    'SELECT id FROM notes WHERE tenant = :tenant AND kind = :kind ORDER BY (embedding <=> :v) + 0 LIMIT 10';
  it.each([
    ['is dropped beside another', 'tenant = :tenant AND ', '', {}],
    [
      'gives way to a new column',
      'tenant = :tenant',
      'colour = :colour',
      migration('ALTER TABLE notes ADD colour text;'),
    ],
    ['becomes a pattern', 'tenant = :tenant', 'tenant ILIKE :tenant', SCOPED],
    ['also lets one fixed tenant in', 'tenant = :tenant', "(tenant = :tenant OR tenant = 'acme')", SCOPED],
    ['also lets rows of no tenant in', 'tenant = :tenant', '(tenant = :tenant OR tenant IS NULL)', SCOPED],
    ['lists a fixed tenant too', 'tenant = :tenant', "tenant IN (:tenant, 'acme')", SCOPED],
  ])('a tenant filter that %s', async (_, before, after, more) => {
    const files = project({ files: { 'recall.sql': twoScopes } });
    const report = await checkChange(files, { ...more, ...inStatement(before, after) });
    expect(findingFor(report, 'scope-removed')).toMatchObject({ severity: 'error' });
    expect(findingFor(report, 'scope-removed').message).toContain('no longer limited to one tenant');
  });
});

it('sets each tenant against itself when the tenant column is renamed', async () => {
  const files = project({ config: { corpora: { few: { kind: 'realistic', rows: 600, scopes: 8 } } } });
  const edits = { ...migration('ALTER TABLE notes RENAME tenant TO org;'), ...inStatement('tenant', 'org') };
  const report = await checkChange(files, edits);
  expect(summaryOf(report)).toEqual([]);
  expect(report.corpora).toMatchObject([{ scopes: 8, scopesProbed: 8 }]);
});

describe('a corpus file that git ignores', () => {
  const files = { ...tenantProject({ sizes: [60, 60], schema: sharedGraph }), '.gitignore': 'rows.csv\n' };

  it('may have changed, so it is measured', () =>
    inRepository(files, async (root) => {
      const report = await checkIn(root);
      expect(report.outcome).toBe('pass');
      expect(report.slices).not.toEqual([]);
    }));

  it('is no input of a job that does not have it', () =>
    inRepository(files, async (root) => {
      edit(root, { 'rows.csv': null });
      expect((await checkIn(root)).outcome).toBe('unchanged');
    }));
});
