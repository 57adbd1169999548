// The command line of an audit, watching with --baseline, and the commands that go on from its report.
// @module-tag integration
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { advisor } from '../support/cli.js';
import { pgBin, server as sandbox } from '../support/engines.js';
import { psql, succeeded } from '../support/production.js';
import { inFolder } from '../support/project.js';
import {
  CHUNKS,
  HEALTHY,
  RANDOM_VECTOR,
  SEARCH,
  sendSearches,
  STARVED,
  useAuditServer,
  verdicts,
} from './support.js';

const TENANTS = /acme|globex|initech|whale/;
const KEY = { ADVISOR_MASK_KEY: 'k'.repeat(32) };

describe.skipIf(!pgBin)('advisor audit', () => {
  const { database } = useAuditServer();
  const auditJson = async (live, cwd, ...args) => {
    const result = await advisor(['audit', '--url', live.url(), '--format', 'json', ...args], {
      cwd,
      env: KEY,
    });
    return { ...result, report: JSON.parse(result.stdout) };
  };

  test('names tenants on stdout alone, and its report renders again', () =>
    inFolder({}, async (cwd) => {
      const live = await database();
      await sendSearches(live);
      const { status, stdout, stderr } = await advisor(['audit'], {
        cwd,
        env: { ADVISOR_AUDIT_URL: live.url() },
      });
      expect(status).toBe(1);
      expect(stdout).toMatch(/tenant\s+(acme|globex|initech),?\s+gets\s+[\d.]+\s+of\s+10\s+rows/);
      expect(stdout).toContain('3 of 4 scopes get too few rows');
      expect(stderr).not.toMatch(TENANTS);

      const folder = join(cwd, 'reports', readdirSync(join(cwd, 'reports'))[0]);
      for (const name of ['report.json', 'report.md', 'report.html']) {
        const text = readFileSync(join(folder, name), 'utf8');
        expect(text).toContain('masked-');
        expect(text).not.toMatch(TENANTS);
      }
      const again = await advisor(['report', folder], { cwd });
      expect(again.stdout).toContain('3 of 4 scopes get too few rows');
    }));

  test('exits 2 with no URL, with no statement, and on bad flags', () =>
    inFolder({}, async (cwd) => {
      const live = await database();
      const unnamed = await advisor(['audit'], {
        cwd,
        env: { DATABASE_URL: live.url(), ADVISOR_AUDIT_URL: '' },
      });
      expect(unnamed).toMatchObject({ status: 2, stderr: expect.stringContaining('no database was named') });

      const { status, stdout } = await advisor(['audit', '--url', live.url()], { cwd });
      expect(status).toBe(2);
      expect(stdout).toMatch(/^No vector search was found[^]*advisor audit .*--log/);

      for (const [flags, message] of [
        [['--set', 'hnsw.ef_serch=100'], 'did you mean hnsw.ef_search?'],
        [['--set', 'statement_timeout=0'], 'not a setting of the planner'],
        [['--role', 'nobody_here'], 'there is no role nobody_here'],
        [['--log', 'missing.log'], 'missing.log'],
        [['--baseline', 'missing.json'], 'missing.json'],
      ]) {
        const refused = await advisor(['audit', '--url', live.url(), ...flags], { cwd });
        expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining(message) });
      }
    }));

  test('with --baseline fails only on what is worse, and prints metrics', () =>
    inFolder({}, async (cwd) => {
      const live = await database();
      await sendSearches(live);
      expect(verdicts((await auditJson(live, cwd, '--out', 'before')).report)).toEqual(STARVED);
      const same = await auditJson(live, cwd, '--baseline', 'before');
      expect(same).toMatchObject({
        status: 0,
        report: { comparison: { worse: [], stillFailing: 3 }, candidates: [] },
      });

      const otherKey = { ADVISOR_MASK_KEY: 'o'.repeat(32) };
      const unmatched = await advisor(['audit', '--url', live.url(), '--baseline', 'before'], {
        cwd,
        env: otherKey,
      });
      expect(unmatched).toMatchObject({ status: 2, stderr: expect.stringContaining('another key') });

      // A new tenant arrives, and most of the largest one's rows go to another.
      await live.query(`UPDATE chunks SET tenant = 'hooli' WHERE tenant = 'whale' AND id % 20 > 0;
        INSERT INTO chunks (tenant, body, embedding) SELECT 'umbrella', '', ${RANDOM_VECTOR} FROM generate_series(1, 120) AS g`);
      await live.query('VACUUM ANALYZE chunks');
      const { status, report } = await auditJson(live, cwd, '--baseline', 'before');
      expect(status).toBe(1);
      const worse = report.comparison.worse.map(({ scope, before }) => [scope.tenant, before?.verdict]);
      expect(worse.sort()).toEqual([
        ['umbrella', undefined],
        ['whale', 'pass'],
      ]);

      const metrics = await advisor(['audit', '--url', live.url(), '--format', 'prometheus'], { cwd });
      expect(metrics.stdout).toMatch(/^advisor_audit_healthy 0$/m);
      expect(metrics.stdout).toMatch(/^advisor_audit_scope_recall\{.*tenant=umbrella.*\} 0/m);
    }));

  test('gives generate a fix that, once applied, makes the next audit pass', async () => {
    const live = await database();
    const config = `{ schema: { database: { urlEnv: URL } }, allow: [setting], queries: { search: { sql: search.sql, role: app } } }`;
    await inFolder({ 'advisor.yaml': config, 'search.sql': SEARCH }, async (cwd) => {
      const asApplication = { url: () => live.url('app') };
      const first = await auditJson(asApplication, cwd);
      expect(first).toMatchObject({ status: 1, stderr: expect.stringContaining('advisor generate') });

      const generated = await advisor(['generate', '--as', 'psql', '--format', 'json', '--server', sandbox], {
        cwd,
      });
      const { outcome, files, migration, proven } = JSON.parse(generated.stdout);
      expect({ outcome, proven }).toEqual({ outcome: 'written', proven: true });
      expect(migration[0].text).toMatch(/6,000 rows in production/);
      succeeded(await psql(live.url('postgres'), join(cwd, files[0])));

      const second = await auditJson(asApplication, cwd);
      expect(verdicts(second.report)).toEqual(HEALTHY);
      expect(second.status).toBe(0);
    });
  });

  test('writes a config on which suggest goes on, where an index would do much better', () =>
    inFolder({}, async (cwd) => {
      const filler = `INSERT INTO chunks (tenant, body, embedding) SELECT 'whale', repeat('x', 400), NULL FROM generate_series(1, 100000)`;
      const live = await database(`${CHUNKS} ALTER TABLE chunks ALTER embedding DROP NOT NULL;
        UPDATE chunks SET tenant = 'tenant-' || id % 300; ${filler}; GRANT pg_read_all_data TO reader`);
      await live.query('VACUUM ANALYZE chunks');
      await sendSearches(live);
      const { report } = await auditJson(live, cwd, '--out', 'found', '--budget', '30s');
      expect(report.recommendation.index.command).toBe('advisor suggest --config found/advisor.yaml');
      expect(readFileSync(join(cwd, 'found/advisor.yaml'), 'utf8')).not.toContain('tenant-');

      const args = ['lint', '--config', 'found/advisor.yaml', '--pg-bin', pgBin];
      const linted = await advisor(args, { cwd, env: { ADVISOR_AUDIT_URL: live.url() } });
      expect(linted).toMatchObject({ status: 0, stdout: expect.stringContaining('can use chunks_hnsw') });
    }));
});
