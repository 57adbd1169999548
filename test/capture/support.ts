// Small projects for capture to run: the applications in test/apps, and scripts that a test writes itself.
import { cpSync, existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, dirname, join, relative } from 'node:path';
import { parse } from 'yaml';
import { capture } from '../../src/index.js';
import { ROOT } from '../support/cli.js';
import { inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';

const APPS = join(ROOT, 'test/apps');
const PYTHON = process.env.ADVISOR_TEST_PYTHON;

/** Whether an application's libraries are missing. In CI they never count as missing, so no test is skipped there. */
export const lacksLibraries = ({ language }) =>
  !process.env.CI && !(language === 'python' ? PYTHON : existsSync(join(APPS, 'node_modules')));

export const appEnvironment = (form) => ({
  FORM: form,
  PATH: [...(PYTHON ? [dirname(PYTHON)] : []), process.env.PATH].join(delimiter),
});

export const inApp = (name, work) =>
  inFolder({ '.gitignore': 'node_modules\nreports\n' }, (root) => {
    cpSync(join(APPS, name), root, { recursive: true });
    symlinkSync(join(APPS, 'node_modules'), join(root, 'node_modules'), 'junction');
    return work(root);
  });

export const NOTES = `CREATE EXTENSION IF NOT EXISTS vector;
  CREATE TABLE notes (id serial PRIMARY KEY, tenant text NOT NULL, status text, body text, meta jsonb,
    created_at timestamptz, embedding vector(3));
  CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);`;
export const SEARCH = 'SELECT id FROM notes WHERE tenant = $1 ORDER BY embedding <=> $2 LIMIT $3';
export const VECTOR = '[0.125,0.375,0.625]';
export const COMMAND = ['node', 'tests/run.cjs'];

/** Makes the command's script. `db` is a connection, and `search` sends the usual search on one. */
export const script = (body) => ({
  'tests/run.cjs': `const assert = require('node:assert');
    const { Client, Pool } = require(${JSON.stringify(createRequire(import.meta.url).resolve('pg'))});
    const [NOTES, SEARCH, VECTOR] = ${JSON.stringify([NOTES, SEARCH, VECTOR])};
    const connect = async (options) => { const client = new Client(options); await client.connect(); return client; };
    const search = (client, tenant = 'acme', limit = 5) => client.query(SEARCH, [tenant, VECTOR, limit]);
    (async () => { const db = await connect(process.env.DATABASE_URL); ${body}; process.exit(); })();`,
});

export const captureIn = (root, options = {}) =>
  capture({ ...anyEngine, config: join(root, 'advisor.yaml'), command: COMMAND, ...options });

export const read = (root, file) => readFileSync(join(root, file), 'utf8');

/** The config, with each query's statement under `text`, and the captured schema. */
export function readCaptured(root) {
  const config = parse(read(root, 'advisor.yaml'));
  const queries = Object.entries(config.queries ?? {}).map(([name, query]) => ({
    name,
    ...query,
    text: read(root, query.sql.replace(/#.*/, '')).trim(),
  }));
  return { config, queries, schema: config.schema.file && read(root, config.schema.file) };
}

/** Everything that advisor has written in a project, as one text. */
export function readWritten(root) {
  return readdirSync(root, { recursive: true, withFileTypes: true })
    .map((entry) => ({ entry, file: relative(root, join(entry.parentPath ?? entry.path, entry.name)) }))
    .filter(({ entry, file }) => entry.isFile() && file.startsWith('advisor'))
    .map(({ file }) => `${file}\n${read(root, file)}`)
    .sort()
    .join('\n');
}

/** Captures a script once, and returns the report with what was written. */
export function captureScript(body, { files = {}, ...options } = {}, engine = anyEngine) {
  return inFolder({ ...script(body), ...files }, async (root) => {
    const report = await capture({
      ...engine,
      config: join(root, 'advisor.yaml'),
      command: COMMAND,
      ...options,
    });
    return { report, ...readCaptured(root), written: readWritten(root) };
  });
}

export const rulesOf = ({ findings }) => findings.map(({ severity, rule }) => `${severity} ${rule}`);
