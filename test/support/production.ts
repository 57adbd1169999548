// A database that stands for production, and the programs that migrate it.
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll } from 'vitest';
import { evaluate, generate, writeReport } from '../../src/index.js';
import { ROOT } from './cli.js';
import { pgBin, server } from './engines.js';
import { makeFolder, projectFiles, RECALL, schemaSql } from './project.js';
import { anyEngine, connect } from './schema.js';

export const FIRST = 'migrations/1700000000000_notes.sql';

export const PER_SCOPE = `-- advisor: for-each tenant min-rows=100
CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = :'tenant' AND embedding IS NOT NULL;
CREATE INDEX notes_tenant ON notes (tenant);
DROP INDEX notes_hnsw;`;

export const ITERATIVE = 'SET LOCAL hnsw.iterative_scan = strict_order;';
/** The same setting, for a migration to store. */
export const STORED = 'ALTER DATABASE app SET hnsw.iterative_scan = strict_order;';

/** It needs no scopes, so every format can hold it. */
export const SWAP = `CREATE INDEX notes_wide ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 24) WHERE embedding IS NOT NULL;
DROP INDEX notes_hnsw;
${STORED}`;

/** A starving project under node-pg-migrate. Its bar for recall is one that no build can miss by chance. */
export function migratedProject({ schema = schemaSql(), config = {}, files = {}, ...rest } = {}) {
  const all = projectFiles({
    ...rest,
    config: { schema: { migrations: 'migrations' }, bars: { recall: 0.5 }, ...config },
    files: {
      'recall.sql': RECALL.replace('LIMIT 50', 'LIMIT 20'),
      [FIRST]: `-- Up Migration\n${schema}`,
      ...files,
    },
  });
  return Object.fromEntries(
    Object.entries(all).filter(([name, text]) => name !== 'schema.sql' && text !== undefined),
  );
}

/** A report's limit on per-scope indexes comes from timings, so `safeScopes` takes its place. */
export async function evaluateIn(root, engine = anyEngine, safeScopes = 100) {
  const report = await evaluate({ ...engine, config: join(root, 'advisor.yaml'), builds: 1, jobs: 1 });
  for (const { price } of report.candidates) if (price?.safeScopes) price.safeScopes.scopes = safeScopes;
  await writeReport(report, join(root, 'reports', report.id));
  return report;
}

export const generateIn = (root, options = {}, engine = anyEngine) =>
  generate({ ...engine, config: join(root, 'advisor.yaml'), jobs: 1, ...options });

/** One evaluated project for the tests of a group. `generate` writes outside it, so that its report stays fresh. */
export function useEvaluated(files) {
  const project = {
    root: '',
    async generate(options) {
      const out = mkdtempSync(join(project.root, 'out-'));
      return { out, ...(await generateIn(project.root, { out, ...options })) };
    },
  };
  beforeAll(async () => {
    project.root = makeFolder(files);
    await evaluateIn(project.root);
  });
  afterAll(() => rmSync(project.root, { recursive: true, force: true }));
  return project;
}

export async function withProduction(setup, work) {
  const name = `production_${randomBytes(6).toString('hex')}`;
  const admin = await connect(server);
  await admin.query(`CREATE DATABASE ${name}`);
  const url = server.replace('/postgres?', `/${name}?`);
  const client = await connect(url);
  const column = async (text, values) => (await client.query({ text, values, rowMode: 'array' })).rows.flat();
  try {
    await client.query(setup);
    return await work({
      url,
      client,
      column,
      indexes: () => column(INDEXES),
      settings: () => column(SETTINGS),
    });
  } finally {
    await client.end();
    await admin.query(`DROP DATABASE ${name} WITH (FORCE)`);
    await admin.end();
  }
}

const INDEXES = `SELECT relname || CASE WHEN indisvalid THEN '' ELSE ' INVALID' END FROM pg_index JOIN pg_class ON oid = indexrelid
  WHERE relnamespace = 'public'::regnamespace AND NOT indisunique AND NOT relispartition ORDER BY 1`;

const SETTINGS = `SELECT concat_ws(' ', nullif(setrole, 0)::regrole, setting) FROM pg_db_role_setting, unnest(setconfig) AS setting
  WHERE setdatabase = (SELECT oid FROM pg_database WHERE datname = current_database()) ORDER BY 1`;

/** The scope of each partial graph, found by asking Postgres which rows its predicate takes. */
export async function indexedScopes({ column }, table = 'notes', scope = 'tenant') {
  const predicates = await column(
    `SELECT pg_get_expr(indpred, indrelid) FROM pg_index WHERE indisvalid AND indpred IS NOT NULL`,
  );
  const scopes = [];
  for (const predicate of predicates) {
    scopes.push(...(await column(`SELECT DISTINCT ${scope} FROM ${table} WHERE ${predicate}`)));
  }
  return scopes.sort();
}

/** Tenants whose names would break out of a literal, a comment or a file in some language or runner. */
export const AWKWARD = [
  `O'Brien "and" sons`,
  '`; throw new Error("injected"); `',
  '${process.exit(1)} ${flyway:user} #{exit 1} #$0 {x}',
  'one\n-- migrate:down\n-- +goose Down\n\\q\r\n  two;--> statement-breakpoint',
  'Ελλάδα 日本語 🦉\u2028',
  'x'.repeat(200),
  `${'x'.repeat(199)}y`,
  '$$ $sql$ $_1$ 100% %1$L %s %(a)s {a} */ ? :name """',
  'C:\\new\\',
  '',
];

/** Runs a program to its end, whatever its exit code. */
export function runProgram(file, args, options = {}) {
  return new Promise((resolve) => {
    execFile(file, args, { ...options, env: { ...process.env, ...options.env } }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.code ?? 1) : 0, stdout, output: stdout + stderr }),
    );
  });
}

export const nodePgMigrate = (url, folder, ...args) =>
  runProgram(
    process.execPath,
    [join(ROOT, 'node_modules/node-pg-migrate/bin/node-pg-migrate.js'), ...args, '-m', folder],
    {
      env: { DATABASE_URL: url },
    },
  );

export const psql = (url, file) =>
  runProgram(join(pgBin, 'psql'), ['-X', '-v', 'ON_ERROR_STOP=1', '-f', file, url]);

/** Fails with what the program said. */
export function succeeded({ status, output }) {
  if (status !== 0) throw new Error(`exit code ${status}:\n${output}`);
}

/** What squawk finds in some SQL files, other than what they waive. */
export async function squawk(files) {
  const program = join(ROOT, 'node_modules/.bin/squawk');
  const { stdout, output } = await runProgram(program, [
    '--reporter',
    'json',
    '--pg-version',
    '18.0',
    ...files,
  ]);
  if (!stdout.startsWith('[')) throw new Error(output);
  return JSON.parse(stdout).map(
    ({ file, line, rule_name, message }) => `${file}:${line + 1} ${rule_name}: ${message}`,
  );
}
