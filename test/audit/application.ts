// An application whose searches an audit has to find, and plain SQL to check the audit's verdicts with.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { Tuner } from '../../src/commands/audit/tuning/tuner.js';
import { audit } from '../../src/index.js';
import { RANDOM_VECTOR, randomVector } from './support.js';

export const NEAREST = 'ORDER BY embedding <=> $2::vector LIMIT 10';
export const OF_TENANT = 'SELECT id FROM chunks WHERE tenant = $1';
/** The exact form of `SEARCH`, as advisor writes it. */
export const EXACT = `SELECT id, body FROM (SELECT * FROM chunks WHERE tenant = $1 OFFSET 0) AS chunks ${NEAREST}`;
export const TENANT = "coalesce((ARRAY['acme', 'globex', 'initech'])[g % 50 + 1], 'whale')";
export const HNSW = 'CREATE INDEX ON chunks USING hnsw (embedding vector_cosine_ops)';
export const GRANT = 'GRANT SELECT ON ALL TABLES IN SCHEMA public TO app, reader; ANALYZE';

/** The tenants of `CHUNKS`, with the other columns that applications filter on. A chunk's tenant is also its document's. */
export const RICH_CHUNKS = `
  CREATE TABLE documents (id int PRIMARY KEY, tenant text NOT NULL);
  INSERT INTO documents SELECT g, ${TENANT} FROM generate_series(0, 499) AS g;
  CREATE TABLE chunks (
    id bigserial PRIMARY KEY, document int NOT NULL REFERENCES documents, tenant text NOT NULL, status text NOT NULL,
    deleted bool NOT NULL, language text NOT NULL, created timestamptz NOT NULL, metadata jsonb NOT NULL,
    body text NOT NULL, embedding vector(8) NOT NULL);
  INSERT INTO chunks (document, tenant, status, deleted, language, created, metadata, body, embedding)
  SELECT g % 500, ${TENANT}, CASE g % 17 WHEN 0 THEN 'draft' ELSE 'live' END, g % 19 = 0,
    CASE g % 23 WHEN 0 THEN 'fr' ELSE 'en' END, now() - g * interval '1 minute',
    jsonb_build_object('tenant', ${TENANT}, 'page', g % 7), repeat('x', 400), ${RANDOM_VECTOR}
  FROM generate_series(1, 6000) AS g;
  ${HNSW}; ${GRANT};`;

/** Writes files to a folder that is removed when the test ends, and returns the path of the first. */
export function writeFiles(files) {
  const folder = mkdtempSync(join(tmpdir(), 'advisor-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  for (const [name, text] of Object.entries<string>(files)) writeFileSync(join(folder, name), text);
  return join(folder, Object.keys(files)[0]);
}

/** Sends one statement with a tenant and a new vector as its first two parameters. */
export function searching(text, { tenants = ['whale', 'acme', 'whale'], values = [] } = {}) {
  return async (client) => {
    for (const tenant of tenants) await client.query(text, [tenant, randomVector(), ...values]);
  };
}

/** Runs the application with pg_stat_statements emptied first, and returns a log that holds only what it did. */
export async function record(server, live, work, user = 'app') {
  await live.query(
    `SELECT pg_stat_statements_reset(); ALTER ROLE ${user} SET log_min_duration_statement = 0`,
  );
  const before = server.readLog().length;
  await live.asApplication(work, user);
  await live.query(`ALTER ROLE ${user} RESET log_min_duration_statement`);
  return writeFiles({ 'postgres.log': server.readLog().slice(before) });
}

/** Audits without the search for a fix, so that it ends once the verdicts are in, and has time to spare on a slow machine. */
export async function quickAudit(live, options = {}) {
  const tuning = vi.spyOn(Tuner.prototype, 'run').mockResolvedValue(undefined);
  try {
    return await audit({ url: live.url(), names: true, config: false, budgetSeconds: 60, ...options });
  } finally {
    tuning.mockRestore();
  }
}

/** Expects a report to have one statement, with these fields and no problem. */
export function expectMeasured({ statements }, fields = {}) {
  expect(statements).toMatchObject([fields]);
  expect(statements[0].problem).toBeUndefined();
}

/**
 * Measures a statement's mean recall by plain SQL, against the same statement without index scans. `values` gives its
 * parameters for a query vector.
 */
export async function plainRecall(live, text, values, { user = 'app', setup = '' } = {}) {
  return live.asApplication(async (client) => {
    await client.query(setup);
    const vectors = Array.from({ length: 20 }, randomVector);
    const runAll = async () => {
      const results = [];
      for (const vector of vectors) results.push((await client.query(text, values(vector))).rows);
      return results.map((rows) => rows.map((row) => JSON.stringify(row)));
    };
    const found = await runAll();
    await client.query('SET enable_indexscan = off; DISCARD PLANS');
    const exact = await runAll();
    const hits = exact.flatMap((rows, index) => rows.filter((row) => found[index].includes(row)));
    return hits.length / exact.flat().length;
  }, user);
}
