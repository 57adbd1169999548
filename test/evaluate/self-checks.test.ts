import { describe, expect, test } from 'vitest';
import { checkTable } from '../../src/measure/probe/self-checks.js';
import { onEachEngine, useDatabase } from '../support/engines.js';
import { containing, failureOf, insertRows, RECALL, run, schemaSql } from '../support/project.js';

const withSchema = (more, recall = RECALL) => ({
  files: { 'schema.sql': schemaSql() + more, 'recall.sql': recall },
});
const FORCED = { settings: { enable_sort: 'off' } };

/** For each check, a project with a fault that would otherwise give a wrong number. */
const PLANTED = [
  [
    'row-count',
    'was given 400 rows by the tiny corpus, and holds 200 rows',
    withSchema(`CREATE RULE drop_half AS ON INSERT TO notes WHERE NEW.id % 2 = 0 DO INSTEAD NOTHING;`),
  ],
  [
    'statistics',
    'no statistics for notes',
    withSchema(
      `ALTER TABLE notes ${['id', 'tenant', 'content', 'embedding'].map((name) => `ALTER ${name} SET STATISTICS 0`)}`,
    ),
  ],
  [
    'settings',
    'hnsw.ef_search was set to 99, and reads back as 7',
    {
      query: { settings: { 'hnsw.ef_search': 99 } },
      ...withSchema('', RECALL.replace('content', "set_config('hnsw.ef_search', '7', true)")),
    },
  ],
  [
    'plan-rows',
    'under EXPLAIN ANALYZE',
    withSchema(
      '',
      RECALL.replace('WHERE', "WHERE current_query() NOT LIKE 'EXPLAIN%' AND").replace(
        /ORDER BY .*/,
        'ORDER BY (embedding <=> $1) + 0',
      ),
    ),
  ],
  [
    'scan-counter',
    'the plan names notes_hnsw, and its scan counter did not move',
    { query: FORCED, config: { postgres: { settings: { track_counts: 'off' } } } },
  ],
  [
    'distances',
    'where advisor computes',
    {
      query: { settings: { search_path: 'shadow, public' } },
      ...withSchema(
        'CREATE SCHEMA shadow; CREATE OPERATOR shadow.<=> (LEFTARG = vector, RIGHTARG = vector, FUNCTION = l2_distance);',
      ),
    },
  ],
  [
    'true-answers',
    'no row to find in the tiny test rows for a tenant',
    withSchema('', RECALL.replace('WHERE', 'WHERE false AND')),
  ],
];

onEachEngine('self-checks', (engine) => {
  test.each(PLANTED)('%s fires when its fault is planted', async (check, cause, project) => {
    const { message } = await failureOf(run(engine, project));
    expect(message).toContain(`self-check ${check} failed`);
    expect(message).toContain(cause);
  });

  describe('on a table that changed after ANALYZE', () => {
    const database = useDatabase(engine, `${schemaSql()} ${insertRows(50, 'g')} ANALYZE notes;`);
    const query = { table: { schema: 'public', name: 'notes', sqlName: 'public.notes', key: ['id'] } };

    test('statistics fires once they are stale', async () => {
      await checkTable(database(), { query, rows: 50 }, 'recall.sql');
      await database().query(insertRows(50, 'g'));
      expect(await failureOf(checkTable(database(), { query, rows: 100 }, 'recall.sql'))).toMatchObject({
        message: containing('takes notes to hold 50 rows, and it holds 100'),
      });
    });
  });
});
