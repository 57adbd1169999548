import { beforeAll, describe, expect, test } from 'vitest';
import { onFastestEngine } from '../support/engines.js';
import {
  candidateOf,
  containing,
  findingOf,
  findingsOf,
  insertRows,
  RECALL,
  run,
  sliceOf,
} from '../support/project.js';

const HNSW = 'ON notes USING hnsw (embedding vector_cosine_ops)';
const EXACT = RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0');
const replaces = (sql) => `-- advisor: replaces recall\n${sql}`;

/** For each broken candidate: its SQL, the line at fault, the cause and the fix. */
const INVALID = {
  'misspelt-name': [
    'SET LOCAL hnsw.ef_serch = 99;',
    1,
    'no setting hnsw.ef_serch',
    'did you mean hnsw.ef_search?',
  ],
  'misspelt-prefix': [
    '\nSET LOCAL hsnw.ef_search = 99;',
    2,
    'no setting hsnw.ef_search',
    'did you mean hnsw.ef_search?',
  ],
  'out-of-range': ['SET LOCAL hnsw.ef_search = 5000;', 1, 'outside the valid range', 'a value'],
  'skipped-create': [
    `CREATE INDEX IF NOT EXISTS notes_hnsw ${HNSW} WITH (m = 32);`,
    1,
    'did nothing',
    'not taken',
  ],
  'skipped-drop': ['DROP INDEX IF EXISTS notes_hsnw;', 1, 'did nothing', 'check the name'],
  'fails-halfway': [
    'DROP INDEX notes_hnsw;\nCREATE INDEX ON notes (nope);',
    2,
    'column "nope" does not exist',
    'correct the statement',
  ],
  unparsable: ['CREATE INDEX ON;', 1, 'syntax error', 'correct the SQL'],
  unrestated: [
    `CREATE INDEX live ${HNSW} WHERE id > 0 AND embedding IS NOT NULL;`,
    1,
    'none implies id > 0',
    'restate',
  ],
  'wrong-operator': [
    'CREATE INDEX l2 ON notes USING hnsw (embedding vector_l2_ops);',
    1,
    'no statement can use l2',
    'operator',
  ],
  'unrelated-btree': ['CREATE INDEX idle ON notes (content);', 1, 'no statement can use idle', 'filters on'],
  'no-scope': [
    `-- advisor: for-each tenant min-rows=9999\nCREATE INDEX ${HNSW} WHERE tenant = :'tenant';`,
    2,
    'no scope of 9,999 rows',
    'min-rows',
  ],
  'deletes-rows': ['DELETE FROM notes WHERE id < 10;', undefined, 'self-check row-count', 'which rows'],
  'drops-column': [
    replaces(RECALL.replace(', content', '')),
    2,
    'does not return content',
    'same select list',
  ],
  'no-limit': [replaces('SELECT id, content FROM notes WHERE tenant = $2'), 2, 'returned 200 rows', 'LIMIT'],
  'drops-key': [replaces(RECALL.replace('id, ', '')), 2, 'does not return id', 'same select list'],
  'wrong-column': [
    replaces(RECALL.replace('tenant =', 'tenat =')),
    4,
    'column "tenat" does not exist',
    'notes.tenant',
  ],
  baseline: ['SET LOCAL hnsw.ef_search = 99;', undefined, 'is taken', 'rename'],
};

onFastestEngine('candidates', (engine) => {
  describe('broken ones among sound ones', () => {
    let report;
    beforeAll(async () => {
      const broken = Object.entries(INVALID).map(([name, [sql]]) => [name, sql]);
      const sound = {
        'a-drops-index': 'DROP INDEX notes_hnsw;',
        'z-btree': 'DROP INDEX IF EXISTS by_tenant; CREATE INDEX CONCURRENTLY by_tenant ON notes (tenant);',
        exact: replaces(EXACT),
        leaks: replaces(EXACT.replace('tenant = $2', 'true')),
        narrower: replaces(EXACT.replace('WHERE', "WHERE content <> '' AND")),
        'do-block': `DO $$ BEGIN FOR n IN 1..2 LOOP
          EXECUTE format('CREATE INDEX ${HNSW} WHERE tenant = %L', 'tenant-' || n);
        END LOOP; END $$;`,
        'hides-in-function': `CREATE FUNCTION nearest(vector, text) RETURNS TABLE (id bigint, content text)
          LANGUAGE plpgsql AS $$
          #variable_conflict use_column
          BEGIN RETURN QUERY EXECUTE upper('') || '${EXACT.replaceAll('\n', ' ')}' USING $1, $2; END $$;
          ${replaces('SELECT * FROM nearest($1, $2)')}`,
        'lower-limit': replaces(EXACT.replace('50', '25')),
        'other-distance': replaces(EXACT.replace('(embedding <=> $1) + 0', 'id')),
        'loses-predicate': replaces(RECALL.replace('AND embedding IS NOT NULL', '')),
      };
      report = await run(engine, {
        config: { allow: ['setting', 'statement'] },
        candidates: { ...Object.fromEntries(broken), ...sound },
      });
    });

    test.each(Object.entries(INVALID))('%s is invalid', (stem, [, line, cause, fix]) => {
      const name = stem === 'baseline' ? 'baseline.sql' : stem;
      expect(candidateOf(report, name)).toMatchObject({
        verdict: 'invalid',
        recall: null,
        fill: null,
        slices: [],
      });
      const finding = findingOf(report, name, 'invalid-candidate');
      expect(finding).toMatchObject({
        file: `candidates/${stem}.sql`,
        message: containing(cause),
        help: containing(fix),
      });
      expect(finding.line).toBe(line);
    });

    test('the others still run, and allow decides among them', () => {
      expect(candidateOf(report, 'a-drops-index')).toMatchObject({
        verdict: 'ineligible',
        fill: 1,
        recall: 1,
      });
      expect(report.recommendation).toMatchObject({ candidate: 'exact', changes: ['statement'] });
      expect(candidateOf(report, 'do-block').changes).toContain('per-scope-index');
    });

    test("none sees another's changes", () => {
      expect(candidateOf(report, 'z-btree').indexes.map(({ index }) => index)).toEqual([
        'notes_hnsw',
        'by_tenant',
      ]);
      expect(candidateOf(report, 'z-btree').verdict).toBe('fail');
    });

    test("a rewritten statement is judged against the baseline's truth", () => {
      expect(findingsOf(report, 'leaks')[0]).toMatchObject({
        rule: 'scope-leak',
        file: 'candidates/leaks.sql',
      });
      expect(sliceOf(report, 'leaks', 'crowded scope').builds[0].chosen).toMatchObject({
        leaks: 200,
        fill: 0,
      });
      expect(candidateOf(report, 'lower-limit')).toMatchObject({
        verdict: 'fail',
        fill: 0.5,
        recall: 1,
        reason: containing('even without the vector index'),
      });
      expect(findingsOf(report, 'other-distance').map(({ rule }) => rule)).toEqual(['low-recall']);
    });

    test('a stricter filter fails, though this corpus loses no row to it', () => {
      expect(findingsOf(report, 'narrower')).toMatchObject([
        { rule: 'filter-narrowed', severity: 'error', message: containing("content <> ''") },
      ]);
      expect(findingsOf(report, 'exact')).toEqual([]);
    });

    test('a search in a function that cannot be followed fails, as its filter is not proved', () => {
      expect(candidateOf(report, 'hides-in-function')).toMatchObject({ verdict: 'fail', fill: 1, recall: 1 });
      expect(findingOf(report, 'hides-in-function', 'filter-widened')).toMatchObject({ severity: 'error' });
    });

    test('losing the predicate fails, though it raises recall', () => {
      expect(candidateOf(report, 'loses-predicate')).toMatchObject({
        verdict: 'fail',
        recall: 1,
        indexes: [
          { index: 'notes_hnsw', implied: 'never', planner: 'never', missing: ['embedding IS NOT NULL'] },
        ],
      });
      expect(findingsOf(report, 'loses-predicate')).toMatchObject([
        {
          rule: 'predicate-not-restated',
          severity: 'error',
          line: 4,
          column: 1,
          help: containing('add AND embedding IS NOT NULL'),
        },
      ]);
      expect(candidateOf(report, 'baseline').indexes).toMatchObject([
        { implied: 'always', planner: 'always', missing: [] },
      ]);
    });
  });

  test('for-each makes an index for each scope of its size, whatever the scope is called', async () => {
    const names = ["o'brien", 'back\\slash', "x'); DROP TABLE notes; --", '日本語'];
    const tenant = `CASE WHEN g > 400 THEN 'tiny' ELSE (ARRAY[${names.map((name) => `$q$${name}$q$`)}])[1 + g % 4] END`;
    const report = await run(engine, {
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
      files: { 'seed.sql': insertRows(403, tenant) },
      candidates: {
        partial: `-- advisor: for-each tenant min-rows=100
          CREATE INDEX ${HNSW} WHERE tenant = :'tenant' AND embedding IS NOT NULL;
          DROP INDEX notes_hnsw;
          SET LOCAL hnsw.ef_search = 100;`,
      },
    });
    const { verdict, changes, indexes } = candidateOf(report, 'partial');
    expect({ verdict, changes }).toEqual({
      verdict: 'pass',
      changes: ['setting', 'index', 'per-scope-index'],
    });
    expect(indexes.map(({ missing }) => missing[0]).sort()).toEqual(
      names.map((name) => `tenant = '${name.replaceAll("'", "''")}'::text`).sort(),
    );
    for (const index of indexes) {
      expect(index).toMatchObject({ implied: 'custom-plan', planner: 'custom-plan' });
    }
    expect(findingsOf(report, 'partial')).toMatchObject([
      { rule: 'predicate-needs-custom-plan', severity: 'note' },
    ]);
  });

  test('a candidate can partition the table by scope', async () => {
    const report = await run(engine, {
      config: { corpora: { typical: { kind: 'realistic', rows: 600, scopes: 6 } } },
      candidates: {
        partitioned: `
          ALTER TABLE notes RENAME TO old;
          CREATE TABLE notes (LIKE old) PARTITION BY LIST (tenant);
          -- advisor: for-each tenant
          CREATE TABLE :"tenant" PARTITION OF notes FOR VALUES IN (:'tenant');
          INSERT INTO notes SELECT * FROM old;
          CREATE INDEX ON "tenant-2" USING hnsw (embedding vector_cosine_ops);
          SET LOCAL hnsw.ef_search = 200;`,
      },
    });
    expect(candidateOf(report, 'partitioned')).toMatchObject({
      verdict: 'pass',
      fill: 1,
      changes: ['setting', 'index', 'partition'],
    });
  });

  test('a generated corpus takes its scope names from the indexes that name them', async () => {
    const report = await run(engine, {
      query: { settings: { enable_sort: 'off' } },
      candidates: { acme: `CREATE INDEX acme ${HNSW} WHERE tenant = 'acme'; DROP INDEX notes_hnsw;` },
    });
    expect(sliceOf(report, 'acme', 'crowded scope').plans).toMatchObject([
      { scope: 'tenant = acme', vectorIndexes: ['acme'], rows: 40 },
    ]);
  });

  test('one that never returns is ended, and those that shared its copy still run', async () => {
    const timeoutSeconds = engine.server ? 4 : 20;
    const report = await run(
      { ...engine, timeoutSeconds },
      {
        candidates: {
          'a-endless': replaces(EXACT.replace('WHERE', 'WHERE pg_sleep(3600) IS NOT NULL AND')),
          exact: replaces(EXACT),
        },
      },
    );
    expect(candidateOf(report, 'a-endless')).toMatchObject({
      verdict: 'invalid',
      reason: containing(`past the limit of ${timeoutSeconds} s`),
    });
    expect(report.recommendation.candidate).toBe('exact');
  });
});
