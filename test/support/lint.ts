import { join } from 'node:path';
import { lint } from '../../src/index.js';
import { inFolder, projectFiles } from './project.js';

export const TABLES = `CREATE EXTENSION vector;
CREATE TABLE owners (id bigint PRIMARY KEY, tenant text NOT NULL, live bool);
CREATE TABLE notes (id bigint PRIMARY KEY, tenant text NOT NULL, live bool, embedding vector(8));
`;
export const HNSW = 'CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops)';
export const NEAREST = 'SELECT id, tenant, embedding <=> $1 AS d FROM notes ORDER BY d LIMIT 10';

/** A project of one statement. Each item of `migrations` is a file, after the one that makes the tables. */
export function lintFiles({ sql = NEAREST, migrations = [HNSW], tables = TABLES, query, config } = {}) {
  const files = [tables, ...migrations].map((text, index) => [
    `migrations/00${index + 1}_step.sql`,
    `${text};`,
  ]);
  return projectFiles({
    config: { schema: { migrations: 'migrations' }, ...config },
    query,
    files: { 'recall.sql': sql, ...Object.fromEntries(files) },
  });
}

export function lintOf(engine, project) {
  return inFolder(lintFiles(project), (root) => lint({ ...engine, config: join(root, 'advisor.yaml') }));
}

/** The project with a finding's fix applied. */
export function fixed(project, { statement, migration, settings }) {
  return {
    ...project,
    sql: statement ?? project.sql,
    migrations: [...(project.migrations ?? [HNSW]), migration ?? []].flat(),
    query: { ...project.query, settings: { ...project.query?.settings, ...settings } },
  };
}
