// Interrupts generated migrations at random moments while a writer inserts, and checks each rerun.
//
//   node bench/crash.js --pg-bin DIR [--runs 200] [--seed 1]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { isDeepStrictEqual } from 'node:util';
import pg from 'pg';
import { Random } from '../dist/corpus/random.js';
import { evaluate, generate, writeReport } from '../dist/index.js';
import { startCluster } from '../dist/postgres/sandbox/cluster.js';
import { flags, inProject, printTable } from './support.js';

const RUNNER = fileURLToPath(
  new URL('../node_modules/node-pg-migrate/bin/node-pg-migrate.js', import.meta.url),
);
const ROWS = 600;
const MIGRATION = `SELECT pid FROM pg_stat_activity WHERE application_name = 'migration' AND backend_type = 'client backend'`;

const HNSW = 'ON notes USING hnsw (embedding vector_cosine_ops)';
const TABLE = 'CREATE TABLE notes (id bigserial PRIMARY KEY, tenant text NOT NULL, embedding vector(32))';
const PARTITIONED = `${TABLE} PARTITION BY HASH (id);
  CREATE TABLE notes_0 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 0);
  CREATE TABLE notes_1 PARTITION OF notes FOR VALUES WITH (MODULUS 2, REMAINDER 1)`;
const SWAP = `CREATE INDEX notes_wide ${HNSW} WITH (m = 24); DROP INDEX notes_hnsw; ALTER DATABASE app SET hnsw.iterative_scan = strict_order;`;
const PER_SCOPE = `-- advisor: for-each tenant min-rows=100
  CREATE INDEX ${HNSW} WHERE tenant = :'tenant'; CREATE INDEX notes_tenant ON notes (tenant); DROP INDEX notes_hnsw;`;

const SCENARIOS = [
  { name: 'index swap', table: TABLE, candidate: SWAP, as: 'node-pg-migrate' },
  { name: 'per-scope indexes', table: TABLE, candidate: PER_SCOPE, as: 'node-pg-migrate' },
  { name: 'partitioned swap', table: PARTITIONED, candidate: SWAP, as: 'node-pg-migrate' },
  { name: 'index swap, plain SQL', table: TABLE, candidate: SWAP, as: 'sql' },
];

const INTERRUPTIONS = {
  SIGKILL: (runner) => runner.kill('SIGKILL'),
  cancel: (_, admin) => signal(admin, 'pg_cancel_backend'),
  terminate: (_, admin) => signal(admin, 'pg_terminate_backend'),
};

const insert = (rows) => `INSERT INTO notes (tenant, embedding)
  SELECT 'real-' || floor(random() * 3), (SELECT array_agg(random() - 0.5) FROM generate_series(1, 32) WHERE g > 0)::vector
  FROM generate_series(1, ${rows}) AS g RETURNING id`;

/** Every index with its state, and every stored setting. */
const CATALOG = `SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid, indisready, indislive, relispartition)
  FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relname LIKE 'notes%' OR relname LIKE 'advisor%'
  UNION ALL SELECT setconfig::text FROM pg_db_role_setting JOIN pg_database ON oid = setdatabase WHERE datname = current_database()
  ORDER BY 1`;

const cluster = await startCluster(flags['pg-bin'] ?? '.');
const urlOf = (database) =>
  `postgres://postgres@/${database}?host=${encodeURIComponent(cluster.address.host)}`;
const admin = await connect('postgres');
try {
  const random = new Random(Number(flags.seed), 'crash');
  const results = [];
  for (const scenario of SCENARIOS) {
    results.push(await crash(scenario, Number(flags.runs ?? 200) / SCENARIOS.length, random));
  }
  printTable(
    [
      'migration',
      ...Object.keys(INTERRUPTIONS),
      'during or after the drop',
      'left an INVALID index',
      'rerun told to wait',
      'wrong after the rerun',
    ],
    results.map(({ name, hits, late, invalid, refused, faults }) => [
      name,
      ...Object.values(hits),
      late,
      invalid,
      refused,
      faults.length,
    ]),
  );
  for (const fault of results.flatMap(({ faults }) => faults)) {
    console.error(fault);
    process.exitCode = 1;
  }
} finally {
  await admin.end();
  await cluster.stop();
}

function crash({ name, table, candidate, as }, runs, random) {
  const schema = `CREATE EXTENSION vector; ${table}; CREATE INDEX notes_hnsw ${HNSW};`;
  const files = {
    'advisor.yaml': `schema: { file: schema.sql }\nqueries: { recall: { sql: recall.sql } }\nbars: { recall: 0.5 }
corpora: { tiny: { kind: adversarial, inScope: 200, decoys: 200 } }`,
    'schema.sql': schema,
    'recall.sql': 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
    'candidates/fix.sql': candidate,
  };
  return inProject(files, async (root) => {
    const options = { config: join(root, 'advisor.yaml'), server: urlOf('postgres'), builds: 1 };
    await writeReport(await evaluate(options), join(root, 'reports/run'));
    const [file] = (await generate({ ...options, candidate: 'fix', as, out: join(root, 'out') })).files;
    const command =
      as === 'sql'
        ? [join(flags['pg-bin'], 'psql'), ['-X', '-v', 'ON_ERROR_STOP=1', '-f', file, urlOf('production')]]
        : [process.execPath, [RUNNER, 'up', '-m', join(root, 'out')]];
    await seed(schema);

    // One run that is left alone shows what is intended, and how long there is to interrupt.
    const intended = await attempt(command);
    const tally = {
      name,
      hits: { SIGKILL: 0, cancel: 0, terminate: 0 },
      late: 0,
      invalid: 0,
      refused: 0,
      faults: [...intended.faults],
    };
    for (let run = 0; run < runs;) {
      const kind = Object.keys(INTERRUPTIONS)[run % 3];
      // The builds take nearly all the time, so a quarter of the moments are drawn from what follows them.
      const isLate = random.fraction() < 0.25;
      const afterMs = random.fraction() * (isLate ? 40 : intended.elapsedMs);
      const outcome = await attempt(command, { kind, isLate, afterMs });
      if (!isDeepStrictEqual(outcome.catalog, intended.catalog)) {
        outcome.faults.push(`the catalog is\n${outcome.catalog.join('\n')}`);
      }
      tally.faults.push(...outcome.faults.map((fault) => `${name}, ${kind}: ${fault}`));
      // One that came too late, or fell between two statements, does not count.
      if (!outcome.wasInterrupted) continue;
      tally.hits[kind]++;
      tally.late += Number(outcome.isLate);
      tally.invalid += Number(outcome.leftInvalid);
      tally.refused += Number(outcome.wasRefused);
      console.error(`${name}: ${++run} of ${runs}`);
    }
    return tally;
  });
}

async function seed(schema) {
  await admin.query('DROP DATABASE IF EXISTS seeded');
  await admin.query('CREATE DATABASE seeded');
  const client = await connect('seeded');
  await client.query(`${schema} ${insert(ROWS)}; ANALYZE`);
  await client.end();
}

async function attempt(command, interruption) {
  await admin.query('CREATE DATABASE production TEMPLATE seeded');
  const [client, writer] = [await connect('production'), await startWriter()];
  const first = start(command);
  const awaited = interruption?.isLate ? `${MIGRATION} AND query ~ '^DROP INDEX.*notes_hnsw'` : MIGRATION;
  while ((await column(admin, awaited)).length === 0 && first.runner.exitCode === null) await sleep(2);
  const began = performance.now();
  if (interruption) {
    await Promise.race([sleep(interruption.afterMs), first.ended]);
    await INTERRUPTIONS[interruption.kind](first.runner, admin);
  }
  const wasInterrupted = !(await first.ended).succeeded;
  const elapsedMs = performance.now() - began;
  const isLate =
    (
      await column(
        client,
        `SELECT 1 FROM pg_index WHERE indexrelid = to_regclass('notes_hnsw') AND indisvalid`,
      )
    ).length === 0;
  const leftInvalid = (await column(client, 'SELECT 1 FROM pg_index WHERE NOT indisvalid')).length > 0;

  // At once, as a deployment that retries would. It may only be told that the first is still running.
  let rerun = await start(command).ended;
  const wasRefused = /still running|already running/.test(rerun.errors);
  if (wasRefused) {
    while ((await column(admin, MIGRATION)).length > 0) await sleep(10);
    rerun = await start(command).ended;
  }
  const faults = [
    ...(rerun.succeeded ? [] : [`the rerun failed: ${rerun.errors}`]),
    ...(await checkRows(client, await writer.stop())),
  ];
  const catalog = await column(client, CATALOG);
  await client.end();
  await admin.query('DROP DATABASE production WITH (FORCE)');
  return { wasInterrupted, elapsedMs, isLate, leftInvalid, wasRefused, faults, catalog };
}

function start([program, args]) {
  const env = { ...process.env, DATABASE_URL: urlOf('production'), PGAPPNAME: 'migration' };
  const runner = spawn(program, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  let errors = '';
  runner.stderr.on('data', (chunk) => (errors += chunk));
  return { runner, ended: once(runner, 'close').then(([code]) => ({ succeeded: code === 0, errors })) };
}

/** Inserts without pause, in transactions long enough to make each phase of a build or a drop wait. */
async function startWriter() {
  const client = await connect('production');
  const [ids, errors] = [[], []];
  let isStopped = false;
  const write = async () => {
    await client.query('BEGIN');
    const [id] = await column(client, insert(1));
    await sleep(15);
    await client.query('COMMIT');
    ids.push(id);
  };
  const done = (async () => {
    while (!isStopped && errors.length === 0) {
      await write().catch(({ message }) => errors.push(`an insert failed: ${message}`));
    }
    await client.end();
    return { ids, errors };
  })();
  return {
    stop() {
      isStopped = true;
      return done;
    },
  };
}

/** Each committed row must be in the table, and each index must have as many entries as it has rows to cover. */
async function checkRows(client, { ids, errors }) {
  const faults = [...errors];
  const [rows, written] = await column(
    client,
    'SELECT count(*)::int, count(*) FILTER (WHERE id = ANY ($1))::int FROM notes',
    [ids],
  );
  if (rows !== ROWS + ids.length || written !== ids.length) {
    faults.push(`${rows} rows of ${ROWS + ids.length}`);
  }

  // With dead rows to remove, VACUUM counts the entries of every index. A search could miss one by chance.
  await client.query(`BEGIN; ${insert(20)}; ROLLBACK`);
  await client.query('VACUUM (INDEX_CLEANUP ON) notes');
  const indexes =
    await client.query(`SELECT relname, reltuples, indrelid::regclass AS table, pg_get_expr(indpred, indrelid) AS predicate
    FROM pg_index JOIN pg_class ON oid = indexrelid WHERE relname LIKE 'notes%' AND relkind = 'i'`);
  for (const { relname, reltuples, table, predicate } of indexes.rows) {
    const [covered] = await column(client, `SELECT count(*)::int FROM ${table} WHERE ${predicate ?? 'true'}`);
    if (reltuples !== covered) faults.push(`${relname} has ${reltuples} entries for ${covered} rows`);
  }
  return faults;
}

function signal(client, how) {
  return client.query(`SELECT ${how}(pid) FROM (${MIGRATION}) AS migration`);
}

async function connect(database) {
  const client = new pg.Client(urlOf(database));
  await client.connect();
  return client;
}

async function column(client, text, values) {
  return (await client.query({ text, values, rowMode: 'array' })).rows.flat();
}
