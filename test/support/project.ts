import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { expect } from 'vitest';
import { stringify } from 'yaml';
import { AdvisorError, evaluate, formatHtml } from '../../src/index.js';
import { objectionsTo } from './reports.js';

export const schemaSql = (dimensions = 32) => `CREATE EXTENSION vector;
CREATE TABLE notes (
  id bigserial PRIMARY KEY,
  tenant text NOT NULL,
  content text NOT NULL,
  embedding vector(${dimensions})
);
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops) WHERE embedding IS NOT NULL;
`;

export const RECALL = `SELECT id, content
FROM notes
WHERE tenant = $2 AND embedding IS NOT NULL
ORDER BY embedding <=> $1
LIMIT 50`;

export const TINY = { tiny: { kind: 'adversarial', inScope: 200, decoys: 200 } };

/** SQL that inserts random rows. `tenant` is an expression over the row's number g. */
export const insertRows = (rows, tenant) => `INSERT INTO notes (tenant, content, embedding)
  SELECT ${tenant}, repeat(md5(g::text), 10), (SELECT array_agg(random() - 0.5) FROM generate_series(1, 32) WHERE g > 0)::vector
  FROM generate_series(1, ${rows}) AS g;`;

/** Generated rows are judged at their own size, so that a test of something else does not rest on a projection. */
function judgedAsSeeded({ corpora = TINY }) {
  const sizes = Object.values(corpora ?? {}).map(({ kind, rows, inScope, decoys }) =>
    kind === 'realistic' ? rows : inScope + decoys,
  );
  return sizes.length > 0 && sizes.every((size) => size > 0) ? { productionRows: Math.min(...sizes) } : {};
}

/** The files of a small project, with any of them and any top-level config key replaced. */
export function projectFiles({ config = {}, query = {}, candidates = {}, files = {} } = {}) {
  return {
    'advisor.yaml': stringify({
      schema: { file: 'schema.sql' },
      queries: { recall: { sql: 'recall.sql', ...query } },
      corpora: TINY,
      ...config,
      ...('productionRows' in config ? {} : judgedAsSeeded(config)),
    }),
    'schema.sql': schemaSql(),
    'recall.sql': RECALL,
    ...Object.fromEntries(Object.entries(candidates).map(([name, sql]) => [`candidates/${name}.sql`, sql])),
    ...files,
  };
}

export function makeFolder(files) {
  const root = mkdtempSync(join(tmpdir(), 'advisor-test-'));
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

export async function inFolder(files, work) {
  const root = makeFolder(files);
  try {
    return await work(root);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

/** Every report that a test makes must also fit the published schema, and be drawn without a gap. */
export async function run(options, project) {
  const report = await inFolder(projectFiles(project), (root) =>
    evaluate({ builds: 1, jobs: 1, ...options, config: join(root, 'advisor.yaml') }),
  );
  await expectPresentable(report);
  return report;
}

export async function expectPresentable(report) {
  expect(objectionsTo(report)).toEqual([]);
  expect((await formatHtml(report)).match(/.{0,80}(?:NaN|undefined|Infinity)[%",)<].{0,80}/)).toBeNull();
}

/** The error that some work must fail with, as plain data. */
export async function failureOf(work) {
  let error;
  try {
    await (typeof work === 'function' ? work() : work);
  } catch (thrown) {
    error = thrown;
  }
  expect(error).toBeInstanceOf(AdvisorError);
  return { message: error.message, help: error.help, ...error.position };
}

export const candidateOf = (report, name) => report.candidates.find((each) => each.name === name);
export const sliceOf = (report, name, slice) =>
  candidateOf(report, name).slices.find((each) => each.name === slice);
export const findingsOf = (report, name) => report.findings.filter((each) => each.candidate === name);
export const findingOf = (report, name, rule) => findingsOf(report, name).find((each) => each.rule === rule);
export const containing = (text) => expect.stringContaining(text);
