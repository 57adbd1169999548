// The method without advisor: a fresh database for each candidate and build, with text inserts into the live index.
import { randomBytes } from 'node:crypto';
import pg from 'pg';
import { generateAdversarial } from '../../dist/corpus/generate/adversarial.js';
import { Random } from '../../dist/corpus/random.js';
import { vectorText } from '../../dist/corpus/vectors/dense.js';
import { parseServerAddress } from '../../dist/postgres/server.js';
import { BTREE, partialSql, RECALL, schemaSql } from './project.js';

const BATCH_ROWS = 100;
const NAMESPACES = ['crowded', 'healthy'];
const EXACT = RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0');

/** The baseline, and the candidates of project.js. */
const CELLS = [
  {},
  { ddl: BTREE },
  { settings: 'SET LOCAL hnsw.ef_search = 200' },
  { settings: 'SET LOCAL hnsw.iterative_scan = strict_order' },
  { settings: 'SET LOCAL hnsw.ef_search = 50', fallback: EXACT },
  {
    ddl: `${NAMESPACES.map((name) => partialSql(`'${name}'`)).join('')} ${BTREE} DROP INDEX memories_hnsw`,
    settings: 'SET LOCAL hnsw.ef_search = 50',
  },
];

/** The time that it takes. Making the rows is not counted, and no truth is worked out, which both favour it. */
export async function byHand(server, corpus, dimensions, builds) {
  const variety = { dimensions, scopes: [{ values: 2, optional: false }], filters: 0 };
  const generated = generateAdversarial(
    { ...corpus, shape: 'cone', angleScale: 1 },
    variety,
    new Random(1, 'by hand'),
  );
  const rows = [...generated.rows].map(({ scope, vector }, n) => [
    NAMESPACES[scope[0]],
    `row ${n}`,
    vectorText(vector),
  ]);
  const probes = generated.slices.flatMap(({ scope, vectors }) =>
    vectors.map((vector) => [vectorText(vector), NAMESPACES[scope[0]]]),
  );

  const started = performance.now();
  for (let build = 1; build <= builds; build++) {
    console.error(`by hand, build ${build} of ${builds}`);
    for (const cell of CELLS) {
      await inDatabase(server, (client) => measure(client, cell, dimensions, rows, probes));
    }
  }
  return { wallMs: performance.now() - started, cells: builds * CELLS.length };
}

async function measure(client, { ddl = '', settings = '', fallback }, dimensions, rows, probes) {
  await client.query(schemaSql(dimensions));
  for (let start = 0; start < rows.length; start += BATCH_ROWS) {
    const batch = rows.slice(start, start + BATCH_ROWS);
    const values = batch.map((_, n) => `($${3 * n + 1}, $${3 * n + 2}, $${3 * n + 3})`);
    await client.query(
      `INSERT INTO memories (namespace, content, embedding) VALUES ${values.join()}`,
      batch.flat(),
    );
  }
  await client.query(`${ddl}; ANALYZE; SET random_page_cost = 1.1`);
  for (const probe of probes) {
    await client.query(`BEGIN; ${settings}`);
    const { rowCount } = await client.query(RECALL, probe);
    if (fallback && rowCount < 50) await client.query(fallback, probe);
    await client.query('ROLLBACK');
  }
}

async function inDatabase(server, work) {
  const database = `advisor_bench_${randomBytes(6).toString('hex')}`;
  const admin = new pg.Client(parseServerAddress(server));
  await admin.connect();
  await admin.query(`CREATE DATABASE ${database}`);
  const client = new pg.Client({ ...parseServerAddress(server), database });
  try {
    await client.connect();
    await work(client);
  } finally {
    await client.end();
    await admin.query(`DROP DATABASE ${database}`);
    await admin.end();
  }
}
