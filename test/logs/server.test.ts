// @module-tag integration
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execFileSync } from 'node:child_process';
import { chownSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import pg from 'pg';
import { expect, onTestFinished, test } from 'vitest';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { readLogs } from '../../src/project/index.js';
import { quote, isWanted } from './support.js';
import { pgBin } from '../support/engines.js';

const SETTINGS = `listen_addresses='' fsync=off logging_collector=on log_destination=stderr,csvlog,jsonlog
  log_filename=pg.log log_connections=on log_disconnections=on`.split(/\s+/);

const SCHEMA = `CREATE EXTENSION vector; CREATE ROLE reader;
  CREATE TABLE docs AS SELECT i AS id, (i % 3)::bigint AS tenant, ('k' || i % 4)::varchar AS kind, ARRAY[i % 5] AS tags,
    date '2025-01-01' + i AS day, jsonb_build_object('a', i % 2) AS meta, md5(i::text)::uuid AS key,
    ARRAY[sin(i), cos(i), i / 50.0]::vector(3) AS e FROM generate_series(1, 50) i;
  GRANT SELECT ON docs TO reader`;

const NEAREST = `ORDER BY e <-> '[1,0,0.5]' LIMIT 5`;
const INLINED = [
  `SELECT id FROM docs WHERE '2025-01-05' IN (day, day + 1) OR day = ANY(ARRAY['2025-01-09', day - 1]) ${NEAREST}`,
  `SELECT id, 1 - (e <=> '[1,0,1]') AS score FROM docs WHERE tenant = 1 ORDER BY e <=> '[1,0,1]' LIMIT 5`,
  `SELECT id FROM docs WHERE kind IN ('k1', E'k\\x32', 'a"b') AND id NOT IN (1, 2) ${NEAREST}`,
  `SELECT id FROM docs WHERE id IN (1, 2.0, 3000000000) OR id = 4.5 OR 1 = 0 OR 7 IN (id, tenant) ${NEAREST}`,
  `SELECT id FROM docs WHERE day > date '2025-01-20' - interval '1 day' AND meta ->> 'a' = $$1$$ ${NEAREST}`,
  `SELECT id FROM docs WHERE meta @> '{"a": 1}' ORDER BY e <-> ARRAY[0.1, -0.2, 1]::vector(3) LIMIT 5`,
  `SELECT id FROM docs WHERE tags && ARRAY[1, 2] AND tenant = ANY(ARRAY[0, 1]) AND kind = ANY(ARRAY['k1']) ${NEAREST}`,
  `SELECT jsonb_build_object('id', id, 'x', 'y'), concat(kind, '!'), 'z' AS z FROM docs WHERE 'a' IS NOT NULL ${NEAREST}`,
  `SELECT id FROM docs WHERE (tenant, kind) IN ((1, 'k1'), (2, 'k2')) AND kind <> N'k22' ${NEAREST}`,
  `SELECT id FROM docs WHERE key IN ('c4ca4238-a0b9-2382-0dcc-509a6f75849b'::uuid) ${NEAREST}`,
  `SELECT id FROM docs WHERE to_tsvector('simple', kind) @@ plainto_tsquery('simple', 'k1') ${NEAREST}`,
  `SELECT kind || '!', min(e <-> vector '[1,1,1]') FROM docs GROUP BY kind || '!' ORDER BY 2`,
];
/** These need pgvector 0.7. */
const QUANTIZED = [
  `SELECT id FROM docs ORDER BY binary_quantize(e)::bit(3) <~> B'101', id LIMIT 5`,
  `SELECT id, e <-> '[0.1234567,0,1]'::vector AS d FROM docs ORDER BY e::halfvec <-> '[0.1234567,0,1]'::halfvec LIMIT 5`,
  `SELECT e::halfvec <-> '[0.1234567,0,1]'::halfvec AS h, e <-> '[0.1234567,0,1]' AS d FROM docs ORDER BY id LIMIT 5`,
];
const BOUND = 'SELECT id FROM docs\n\tWHERE kind <> $1 AND $2::text IS NULL\nORDER BY e <=> $3 LIMIT 3';
const VALUES = ['it\'s, "é"\r\n\t$2 = NULL', null, '[1,2,3]'];
const PREPARED = 'SELECT id FROM docs WHERE tenant = $1 ORDER BY e <=> $2 LIMIT 4';

/** Starts a server of its own, since the logging collector cannot be turned on in one that is running. */
function startServer() {
  const home = mkdtempSync(join(tmpdir(), 'logs-test-'));
  if (CLUSTER_USER) chownSync(home, CLUSTER_USER.uid, CLUSTER_USER.gid);
  const options = { ...CLUSTER_USER, cwd: home, env: { LC_ALL: 'C' }, stdio: 'ignore' };
  const run = (program, ...args) => execFileSync(join(pgBin, program), ['-D', 'data', ...args], options);
  run('initdb', '-U', 'postgres', '--auth=trust', '--encoding=UTF8', '--no-sync');
  run(
    'pg_ctl',
    'start',
    '-o',
    `-p 5432 -k '${home}' ${SETTINGS.map((setting) => `-c ${setting}`).join(' ')}`,
  );
  onTestFinished(() => {
    run('pg_ctl', 'stop', '-m', 'fast');
    rmSync(home, { recursive: true, maxRetries: 5 });
  });
  return home;
}

async function withClient(host, options, work) {
  const client = new pg.Client({
    host,
    port: 5432,
    user: 'postgres',
    database: 'postgres',
    ssl: false,
    options,
  });
  await client.connect();
  return work(client).finally(() => client.end());
}

async function runApplication(client, inlined) {
  for (const sql of inlined) await client.query(`${sql} /* traceparent='00-ab' */;`);
  await client.query('SET hnsw.ef_search = 80');
  await client.query('SET enable_sort = maybe').catch(() => undefined);
  await client.query('BEGIN');
  await client.query("SELECT set_config('role', $1, true), set_config($2, $3, true)", [
    'reader',
    'app.tenant',
    '2',
  ]);
  await client.query({ name: 'search', text: BOUND, values: VALUES });
  await client.query({ name: 'search', text: BOUND, values: ['', null, 'no vector'] }).catch(() => undefined);
  await client.query('COMMIT');
  await client.query(`SELECT e <=> '[1]' FROM docs`).catch(() => undefined);
  await client.query(`PREPARE p(bigint, vector) AS ${PREPARED}`);
  await client.query(`SET LOCAL enable_seqscan = off; EXECUTE p(1, '[3,2,1]')`);
}

test.skipIf(!pgBin)(
  'a server’s three logs give the same searches, which return the rows of the originals',
  async () => {
    const home = startServer();
    const results = await withClient(home, '', (client) =>
      client.query(`${SCHEMA}; SELECT to_regtype('halfvec') AS halfvec`),
    );
    const inlined = [...INLINED, ...(results.at(-1).rows[0].halfvec ? QUANTIZED : [])];
    const application = (client) => runApplication(client, inlined);
    await withClient(home, '-c log_statement=all', application);
    await withClient(home, '-c log_min_duration_statement=0 -c log_error_verbosity=verbose', application);
    await withClient(home, '-c log_statement=all -c log_parameter_max_length=4', async (client) => {
      await client.query('SELECT $1::vector <=> $2', ['[1.5]', '[1]']);
      await client.query("SELECT 'the end'");
    });

    const files = ['pg.log', 'pg.csv', 'pg.json'].map((name) => join(home, 'data/log', name));
    for (const file of files) {
      await expect.poll(() => readFile(file, 'utf8'), { timeout: 30_000 }).toContain('the end');
    }
    const logs = await Promise.all(files.map((file) => readLogs([file], { isWanted, database: 'postgres' })));
    const [plain, ...others] = logs.map((log) => ({
      ...log,
      searches: log.searches.map((each) => ({ ...each, position: 0 })),
    }));
    expect(others).toEqual([plain, plain]);
    expect(plain).toMatchObject({ skipped: { writing: 0, unreadable: 0 }, isPartial: false });

    const twice = (values, settings) =>
      Array(2).fill({ values, settings: { 'hnsw.ef_search': '80', ...settings } });
    expect(plain.searches.slice(inlined.length)).toMatchObject([
      {
        sql: BOUND,
        user: 'postgres',
        role: 'reader',
        prepared: true,
        samples: twice(VALUES, { 'app.tenant': '2' }),
      },
      {
        sql: PREPARED,
        role: undefined,
        types: ['bigint', 'vector'],
        samples: twice(['1', '[3,2,1]'], { enable_seqscan: 'off' }),
      },
      { prepared: false, samples: [{ values: [undefined, '[1]'] }] },
    ]);

    await withClient(home, '', async (client) => {
      for (const [index, original] of inlined.entries()) {
        const { sql, types, samples, calls } = plain.searches[index];
        await client.query(`PREPARE lifted${index}(${types.map((type) => type ?? 'unknown')}) AS ${sql}`);
        const { rows } = await client.query(`EXECUTE lifted${index}(${samples[0].values.map(quote)})`);
        expect(rows, sql).not.toEqual([]);
        expect({ rows, calls }, sql).toEqual({ rows: (await client.query(original)).rows, calls: 2 });
      }
    });
  },
);
