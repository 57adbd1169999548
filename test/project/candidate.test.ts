import { expect, test } from 'vitest';
import { classifyChanges, parseCandidate } from '../../src/project/candidates/candidate.js';
import { containing, failureOf } from '../support/project.js';

const read = (text) =>
  parseCandidate('c', { file: 'c.sql', text }, [
    { name: 'recall', role: 'app', settings: { Work_Mem: '8MB' }, placeholders: [] },
  ]);
const partial = (value) => `CREATE INDEX ON t USING hnsw (v vector_l2_ops) WHERE tenant = ${value};`;

test('a file can hold any mix of changes', () => {
  const candidate = read(`BEGIN;
    -- Advisor: FOR-EACH tenant, "Kind" min-rows = 1000
    CREATE INDEX ON t (id) WHERE tenant = :'tenant' AND "Kind" = :'Kind' AND note <> ':''x''';
    SET LOCAL hnsw.EF_SEARCH = 50;
    ALTER ROLE app SET hnsw.iterative_scan TO 'relaxed_order';
    /* advisor: fallback exact */
    -- advisor: replaces recall
    SELECT 'é;', 1;
    COMMIT`);
  expect(candidate).toMatchObject({
    ddl: [
      {
        forEach: { columns: ['tenant', 'Kind'], minRows: 1000 },
        variables: [{ column: 'tenant' }, { column: 'Kind' }],
      },
    ],
    settings: [
      { name: 'hnsw.ef_search', value: '50' },
      { name: 'hnsw.iterative_scan', value: 'relaxed_order' },
    ],
    fallback: true,
  });
  expect(candidate.replacements.get('recall')).toMatchObject({
    text: "SELECT 'é;', 1",
    origin: { line: 8, column: 5 },
  });
});

test.each([
  ['SET hnsw.ef_search = 50', ['setting']],
  ["SET maintenance_work_mem = '1GB'; REINDEX INDEX i; RESET maintenance_work_mem", ['index']],
  ['VACUUM FULL t', ['index']],
  ['-- advisor: fallback exact', ['statement']],
  [`${partial("'a'")} ANALYZE t;`, ['index']],
  [partial("'a'") + partial("'b'"), ['per-scope-index']],
  [`-- advisor: for-each tenant\n${partial(":'tenant'")} DROP INDEX old;`, ['index', 'per-scope-index']],
  ['CREATE TABLE u (id int) PARTITION BY HASH (id)', ['partition']],
])('%s changes %j', (text, changes) => {
  expect(classifyChanges(read(text))).toEqual(changes);
});

test.each([
  ['-- only a comment', 1, 'changes nothing', 'add DDL'],
  ['\nCREATE INDX ON t (a);', 2, 'syntax error at or near "INDX"', 'correct the SQL'],
  ['-- advisor: foreach tenant', 1, 'no directive "foreach"', 'did you mean for-each?'],
  ['-- advisor: for-each tenant min-rows=lots\nSELECT 1', 1, 'cannot be read', 'min-rows=N'],
  ['-- advisor: for-each tenant max-scopes=0\nSELECT 1', 1, 'cannot be read', 'max-scopes=N'],
  ['-- advisor: only recal\nSET a.b = 1', 1, 'no query named recal', 'did you mean recall?'],
  ['-- advisor: only recall\nCREATE INDEX ON t (a)', 1, 'not above a SET', 'SET LOCAL'],
  ['-- advisor: fallback', 1, 'cannot be read', 'fallback exact'],
  ['SET a.b = 1;\n-- advisor: for-each tenant', 2, 'no statement of its own', 'just before one statement'],
  [`\n${partial(":'tenant'")}`, 2, 'nothing gives a value to tenant', 'for-each tenant'],
  [`-- advisor: for-each tenant\n${partial("'a'")}`, 2, 'the same for each tenant', ":'tenant'"],
  ['-- advisor: replaces recal\nSELECT 1', 1, 'no query named recal', 'did you mean recall?'],
  ['SELECT 1', 1, 'does not say which query it replaces', 'replaces recall'],
  ['ALTER DATABASE d SET work_mem = 99', 1, 'would do nothing', 'SET LOCAL'],
  ['ALTER ROLE other SET hnsw.ef_search = 99', 1, 'would do nothing', 'SET LOCAL'],
  ['RESET hnsw.ef_search', 1, 'given no value', 'SET LOCAL'],
  ['ALTER SYSTEM SET hnsw.ef_search = 99', 1, 'the whole server', 'SET LOCAL'],
  ['DROP DATABASE production', 1, 'the whole server', 'one database'],
])('%j is refused', async (text, line, cause, fix) => {
  expect(await failureOf(() => read(text))).toMatchObject({
    file: 'c.sql',
    line,
    message: containing(cause),
    help: containing(fix),
  });
});
