// @module-tag integration
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { migratedProject, useEvaluated } from '../support/production.js';
import { containing, failureOf, schemaSql } from '../support/project.js';

const near = (
  condition,
) => `CREATE OR REPLACE FUNCTION near(q vector, t text) RETURNS SETOF notes LANGUAGE sql STABLE
  AS $$ SELECT * FROM notes WHERE ${condition} ORDER BY (embedding <=> q) + 0 LIMIT 20 $$;`;

const project = useEvaluated(
  migratedProject({
    schema: schemaSql() + near('tenant = t'),
    files: { 'recall.sql': 'SELECT id, content FROM near($1, $2)' },
    candidates: {
      same: near('t = tenant AND embedding IS NOT NULL'),
      wider: near("tenant = t OR content = 'public'"),
      narrower: near("tenant = t AND content <> 'hidden'"),
    },
  }),
);

it('a replaced function is written if it keeps the rows', async () => {
  expect((await project.generate({ candidate: 'same' })).outcome).toBe('written');
});

it.each([
  ['wider', 'is not proved to keep tenant = $2'],
  ['narrower', "asks for content <> 'hidden'"],
])('a %s function is refused, even with --force or a report that passed it', async (candidate, cause) => {
  const refusal = { message: containing(cause), file: `candidates/${candidate}.sql` };
  expect(await failureOf(project.generate({ candidate, force: true }))).toMatchObject(refusal);

  const reports = join(project.root, 'reports');
  const path = join(reports, readdirSync(reports)[0], 'report.json');
  const report = JSON.parse(readFileSync(path, 'utf8'));
  const candidates = report.candidates.map((each) => ({ ...each, verdict: 'pass' }));
  writeFileSync(path, JSON.stringify({ ...report, candidates, findings: [] }));
  expect(await failureOf(project.generate({ candidate }))).toMatchObject(refusal);
});
