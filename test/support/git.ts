// Real repositories, with a project on main and a change to it in the working tree.
import { execFileSync } from 'node:child_process';
import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { parse, stringify } from 'yaml';
import { check } from '../../src/index.js';
import { migratedProject } from './production.js';
import { inFolder } from './project.js';
import { anyEngine } from './schema.js';

const SETTINGS = [
  'user.name=test',
  'user.email=test@example.invalid',
  'commit.gpgsign=false',
  'protocol.file.allow=always',
];

export const git = (cwd, ...words) =>
  execFileSync('git', [...SETTINGS.flatMap((each) => ['-c', each]), ...words], {
    cwd,
    encoding: 'utf8',
    stdio: 'pipe',
  }).trim();

export function commit(root) {
  git(root, 'add', '--all');
  git(root, 'commit', '--allow-empty', '--message', 'A change');
}

export function startRepository(root) {
  git(root, 'init', '--initial-branch', 'main');
  commit(root);
  git(root, 'switch', '--create', 'change');
}

/** Each edit is a file's new text, a function of its old text, or null to delete it. */
export function edit(root, edits) {
  for (const [name, change] of Object.entries(edits)) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (change === null) rmSync(path);
    else writeFileSync(path, typeof change === 'function' ? change(readFileSync(path, 'utf8')) : change);
  }
}

export const inRepository = (files, work) =>
  inFolder(files, (root) => {
    startRepository(root);
    return work(root);
  });

export const checkIn = (root, options = {}, engine = anyEngine) =>
  check({ ...engine, base: 'main', config: join(root, 'advisor.yaml'), builds: 1, jobs: 1, ...options });

export const checkChange = (files, edits, options, engine) =>
  inRepository(files, (root) => {
    edit(root, edits);
    return checkIn(root, options, engine);
  });

export const NEXT = 'migrations/1700000000001_next.sql';
export const migration = (sql) => ({ [NEXT]: `-- Up Migration\n${sql}\n` });
export const COLUMN = migration('ALTER TABLE notes ADD COLUMN pinned boolean NOT NULL DEFAULT false;');

/** Runs each statement outside a transaction. The first stands on line 3. */
export const CONCURRENT = 'migrations/1700000000001_next.js';
export const concurrently = (...statements) => ({
  [CONCURRENT]: `export function up(pgm) {\n  pgm.noTransaction();\n${statements.map((sql) => `  pgm.sql(${JSON.stringify(sql)});\n`).join('')}}\n`,
});

export const inStatement = (before, after) => ({ 'recall.sql': (text) => text.replace(before, after) });

export const inConfig = (change) => ({
  'advisor.yaml': (text) => {
    const config = parse(text);
    change(config, config.queries.recall);
    return stringify(config);
  },
});

const TABLE = `CREATE EXTENSION vector;
CREATE TABLE notes (
  id bigserial PRIMARY KEY,
  tenant text NOT NULL,
  kind text NOT NULL DEFAULT 'note',
  content text NOT NULL,
  embedding vector(32)
);`;
const graph = (name, where) =>
  `CREATE INDEX ${name} ON notes USING hnsw (embedding vector_cosine_ops) WHERE ${where};`;
export const ONE_GRAPH = `${TABLE}\n${graph('notes_hnsw', 'embedding IS NOT NULL')}\n`;
export const OWN_GRAPHS = `${TABLE}\n${graph('notes_a', "tenant = 'a'")}\n${graph('notes_b', "tenant = 'b'")}\n`;

/** The index is taken whatever it costs, so that no test rests on an estimate. */
export const project = ({ schema = ONE_GRAPH, query, ...rest } = {}) =>
  migratedProject({ schema, query: { settings: { enable_sort: 'off' }, ...query }, ...rest });

export const summaryOf = ({ findings }, severity = 'error') =>
  findings
    .filter((each) => each.severity === severity)
    .map(({ rule, file, line }) => `${rule} ${file}:${line}`);
export const findingFor = ({ findings }, rule) => findings.find((each) => each.rule === rule);
