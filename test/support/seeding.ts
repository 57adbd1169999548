import { join } from 'node:path';
import { afterAll, beforeAll, expect } from 'vitest';
import { openCorpora } from '../../src/corpus/corpus.js';
import { bindStatement } from '../../src/postgres/query/bind.js';
import { prepareQuery } from '../../src/postgres/query/prepare.js';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';
import { applySchema } from '../../src/postgres/schema/schema.js';
import { loadProject } from '../../src/project/project.js';
import { server } from './engines.js';
import { inFolder, projectFiles } from './project.js';

const IN_SCOPE = 60;
export const WORST = { worst: { kind: 'adversarial', inScope: IN_SCOPE, decoys: 120 } };
export const TYPICAL = { typical: { kind: 'realistic', rows: 200, scopes: 6 } };
export const READER =
  'DO $$ BEGIN CREATE ROLE seed_reader; EXCEPTION WHEN duplicate_object THEN NULL; END $$;';

/** A search of `chunks c`, with some joins and filters. */
export const nearest = (where = 'true', joins = '') =>
  `SELECT c.id FROM chunks c ${joins} WHERE ${where} ORDER BY c.embedding <=> $1 LIMIT 10`;

export const chunks = (columns) =>
  `CREATE TABLE chunks (id bigserial PRIMARY KEY, embedding vector(8), ${columns});`;

/**
 * Seeds projects without measuring them, on a server if there is one. The result seeds each of a
 * project's corpora, and gives `look` the workload and a way to ask the database for one value.
 */
export function useSeeding(engine = { server }) {
  let sandbox;
  beforeAll(async () => (sandbox = await openSandbox({ ...engine, timeoutMs: 60_000 })));
  afterAll(() => sandbox.close());

  return async ({ schema, sql, query, columns, corpora = WORST, files }, look = () => undefined) => {
    const whole = schema.includes('EXTENSION vector') ? schema : `CREATE EXTENSION vector; ${schema}`;
    const all = projectFiles({
      query,
      config: { corpora, columns },
      files: { 'schema.sql': whole, 'recall.sql': sql, ...files },
    });
    await inFolder(all, async (root) => {
      const prepared = await groundworkOf(sandbox, await loadProject(join(root, 'advisor.yaml')));
      for (const corpus of await openCorpora(prepared)) {
        const { database, workloads } = await corpus.build();
        const ask = async (text) => Object.values((await database.query(text))[0])[0];
        await look(workloads[0], ask, corpus.kind, database);
        await database.close();
      }
    });
  };
}

/**
 * The statement itself must let through just the rows in scope, and each of `has` must find a row.
 * Given `scopes`, a realistic corpus is seeded too, and must have that many.
 */
export function expectSeeded(seed, { has = [], scopes, caveats = [], ...project }) {
  return seed({ corpora: { ...WORST, ...(scopes && TYPICAL) }, ...project }, async (workload, ask, kind) => {
    expect(workload.caveats).toEqual(caveats.map((text) => expect.stringContaining(text)));
    if (kind === 'realistic') {
      expect(workload.scopes.total).toBe(scopes);
      return;
    }
    expect(workload.slices[0].probes[0].truth.eligible.size).toBe(IN_SCOPE);
    for (const rows of has) expect(await ask(`SELECT EXISTS (SELECT FROM ${rows})`), rows).toBe(true);
  });
}

function groundworkOf(sandbox, project) {
  return sandbox.empty.withCopy(async (database) => {
    const schema = await applySchema(database, project.schema);
    const query = await prepareQuery(
      database,
      await bindStatement(database, project.queries[0], project, schema),
    );
    return { project, schema, queries: [query], seed: 1, empty: await database.snapshot() };
  });
}
