import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Random } from '../../src/corpus/random.js';
import { replay } from '../../src/commands/replay.js';
import { sampleOf, useLive, VECTOR } from '../sampling/live.js';
import { onEachEngine, onFastestEngine, pgBin, server } from '../support/engines.js';
import { checkChange } from '../support/git.js';
import {
  candidateOf,
  containing,
  failureOf,
  findingOf,
  findingsOf,
  inFolder,
  projectFiles,
  run,
} from '../support/project.js';
import { projectOf, ROWS, SCHEMA, SCRIPT, SHAPES } from '../support/shapes.js';
import { suggestFor, winnerOf } from '../support/suggest.js';

const WIDE = { wide: 'SET LOCAL hnsw.iterative_scan = strict_order; SET LOCAL hnsw.ef_search = 1000;' };
const GENERATED = { corpora: { typical: { kind: 'realistic', rows: 400, scopes: 6 } } };
const rulesOf = (report, name) => findingsOf(report, name).map(({ rule }) => rule);

/** In every build, a scan of 40 rows has too few of a small tenant, and one that covers the table has them all. */
async function expectStarvation(engine, shape, config, files) {
  const report = await run(engine, projectOf(shape, config, { candidates: WIDE, files }));
  expect(report.queries).toMatchObject([{ truth: 'exact-plan' }]);
  expect(report.caveats).toContainEqual(containing('(exact-plan), because'));
  expect(candidateOf(report, 'baseline').verdict).toBe('fail');
  expect(rulesOf(report, 'baseline')).toContain('starvation');
  expect(candidateOf(report, 'wide').fill).toBeGreaterThan(0.95);
  expect(candidateOf(report, 'wide').recall).toBeGreaterThan(0.9);
  return report;
}

const FROM_OTHER_TABLES = [
  'more like this, by a subquery',
  'a query vector from another table',
  'searches of two tables',
  'a fusion of two columns',
  'a function that cannot be followed',
];

onFastestEngine('the exact plan shows starvation', (engine) => {
  test.each(Object.entries(SHAPES))('on generated rows, of %s', async (name, shape) => {
    const report = await expectStarvation(engine, shape, GENERATED);
    // Rows that were made without knowing a function's filters prove nothing about them.
    if (name.startsWith('a function')) {
      expect(candidateOf(report, 'wide')).toMatchObject({
        verdict: 'unproven',
        reason: containing('cannot test the filters'),
      });
    }
  });

  test.each(FROM_OTHER_TABLES)("on a file's rows, of %s", (name) => {
    const random = new Random(1, 'rows');
    const lines = Array.from({ length: 400 }, (_, row) => `t${row % 12},"[${random.normals(8).join()}]"`);
    const corpora = { own: { kind: 'file', path: 'rows.csv' } };
    return expectStarvation(
      engine,
      SHAPES[name],
      { corpora },
      { 'rows.csv': `tenant,embedding\n${lines.join('\n')}` },
    );
  });

  test('of a join that repeats rows', () =>
    expectStarvation(
      engine,
      {
        sql: 'SELECT n.id, tag FROM notes n JOIN tags ON note_id = n.id WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
      },
      SCRIPT,
    ));

  test('of a second search, although the first is exact', () => {
    const sql = SHAPES['searches of two tables'].sql
      .replace('ORDER BY embedding <=> $1', 'ORDER BY (embedding <=> $1) + 0')
      .replace(/ORDER BY d .*/, '');
    return expectStarvation(engine, { sql }, GENERATED);
  });
});

describe.skipIf(!pgBin)('the exact plan shows starvation on a sample', { tags: 'integration' }, () => {
  const live = useLive();

  test.each(FROM_OTHER_TABLES)('of %s', async (name) => {
    await live(SCHEMA + (SHAPES[name].schema ?? '') + ROWS);
    const report = await expectStarvation({ server }, SHAPES[name], { corpora: sampleOf({ rows: 1000 }) });
    expect(JSON.stringify(report)).not.toMatch(/zebra/);
  });
});

onEachEngine('a function that cannot be followed', (engine) => {
  test('does not keep its cached plan on the index for the true answer', async () => {
    const shape = SHAPES['a function that cannot be followed'];
    const query = { ...shape.query, settings: { plan_cache_mode: 'force_generic_plan' } };
    const report = await expectStarvation(engine, { ...shape, query }, SCRIPT);
    expect(candidateOf(report, 'wide').verdict).toBe('pass');
    for (const { builds } of candidateOf(report, 'baseline').slices) {
      expect(builds[0].chosen.trueRows).toBe(10);
    }
  });
});

onFastestEngine('the exact plan', (engine) => {
  const LIKE_THIS =
    'SELECT id FROM notes WHERE id <> $1 ORDER BY embedding <=> (SELECT embedding FROM notes WHERE id = $1) LIMIT 10';
  const everyRow = { settings: { 'hnsw.ef_search': '1000', 'hnsw.iterative_scan': 'strict_order' } };

  test('takes any of several tied rows for a hit', async () => {
    const seed = `${ROWS} UPDATE notes n SET embedding = m.embedding FROM notes m WHERE m.id = 1 + n.id % 150; REINDEX TABLE notes;`;
    const report = await run(
      engine,
      projectOf({ sql: LIKE_THIS, query: everyRow }, SCRIPT, { files: { 'seed.sql': seed } }),
    );
    expect(candidateOf(report, 'baseline').recall).toBeGreaterThan(0.97);
  });

  test.each(['NULL', "'[0,0,0,0,0,0,0,0]'"])(
    'does not ask an index for rows whose vector is %s',
    async (vector) => {
      const seed = `${ROWS} UPDATE notes SET embedding = ${vector} WHERE id > 100; REINDEX TABLE notes;`;
      const shape = { ...SHAPES['more like this, by a subquery'], query: everyRow };
      const report = await run(engine, projectOf(shape, SCRIPT, { files: { 'seed.sql': seed } }));
      expect(candidateOf(report, 'baseline')).toMatchObject({ verdict: 'pass', fill: 1 });
    },
  );

  const NEAR = 'SELECT id, kind FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT';
  test.each([
    [
      'a vote on which all neighbours may agree',
      `SELECT kind, count(*) FROM (${NEAR} 3) s GROUP BY kind ORDER BY 2 DESC LIMIT 2`,
    ],
    [
      'any rows of a UNION that is not sorted',
      `(${NEAR} 10) UNION (${NEAR.replace('embedding', 'title_embedding')} 10) LIMIT 10`,
    ],
    ['a search that is packed into one array', `SELECT array_agg(id) FROM (${NEAR} 10) s`],
  ])('passes %s', async (_, sql) => {
    const report = await run(engine, projectOf({ sql, query: everyRow }, { ...SCRIPT, bars: {} }));
    expect(candidateOf(report, 'baseline').verdict).toBe('pass');
  });

  test('fails a starved search of which only a mean comes back', async () => {
    const sql = `SELECT 'mean', avg(id) FROM (${SHAPES['more like this, by a subquery'].sql}) s`;
    expect(candidateOf(await run(engine, projectOf({ sql }, SCRIPT)), 'baseline').verdict).toBe('fail');
  });

  test('refuses a statement whose rows differ between runs, but not one that shows the time', async () => {
    const { sql } = SHAPES['two searches of one table'];
    const measure = (text) => run(engine, projectOf({ sql: text, query: everyRow }, SCRIPT));
    expect(
      (await failureOf(measure(`SELECT * FROM (${sql}) s ORDER BY random() LIMIT 3`))).message,
    ).toContain('not repeatable');
    expect(
      candidateOf(await measure(`SELECT id, clock_timestamp() FROM (${sql}) s`), 'baseline').verdict,
    ).toBe('pass');
  });

  test.each([
    'SELECT id FROM notes WHERE tenant = $2 ORDER BY (embedding <=> $1) * (1 + doc_id % 3) LIMIT 10',
    'SELECT id FROM docs d ORDER BY (SELECT min(embedding <=> $1) FROM notes WHERE doc_id = d.id) LIMIT 10',
  ])('measures a search that no index can serve, and says why it cannot: %s', async (sql) => {
    const report = await run(engine, projectOf({ sql }, GENERATED));
    expect(candidateOf(report, 'baseline')).toMatchObject({ recall: 1, fill: 1 });
    expect(rulesOf(report, 'baseline')).toEqual(['order-not-indexable']);
  });

  test('sees that the search inside a function cannot use the index', async () => {
    const shape = SHAPES['a function that cannot be followed'];
    const report = await run(
      engine,
      projectOf(
        { ...shape, schema: shape.schema.replaceAll('<=> probe LIMIT', '<=> probe DESC LIMIT') },
        SCRIPT,
      ),
    );
    expect(rulesOf(report, 'baseline')).toEqual(['order-not-indexable']);
  });

  test.each([
    'two searches of one table',
    'searches of two tables',
    'a view over two tables',
    'a fusion of two columns',
    'a query vector from another table',
  ])('an exact fallback mends %s', async (name) => {
    const candidates = { second: '-- advisor: fallback exact' };
    const report = await run(engine, projectOf(SHAPES[name], SCRIPT, { candidates }));
    expect(rulesOf(report, 'second').filter((rule) => /filter|invalid/.test(rule))).toEqual([]);
    expect(candidateOf(report, 'second').fill).toBe(1);
  });

  test('suggest finds a setting for a function that it cannot rewrite', async () => {
    const { config, ...project } = projectOf(SHAPES['a function that cannot be followed'], SCRIPT);
    const winner = winnerOf(await suggestFor({ ...project, config }));
    expect(winner).toMatchObject({ verdict: 'pass', changes: ['setting'] });
  });
});

onFastestEngine('a fused search', (engine) => {
  const near =
    'SELECT id, doc_id, row_number() OVER (ORDER BY embedding <=> $1) AS place FROM notes ORDER BY place LIMIT 20';

  test('that has no filter keeps its fill in a larger table, although a sort reads all of its scan', async () => {
    const sql = `SELECT id, sum(1.0 / place) FROM (${near}) s GROUP BY id ORDER BY 2 DESC LIMIT 10`;
    const report = await run(engine, projectOf({ sql }, { ...GENERATED, productionRows: 100_000 }));
    expect(candidateOf(report, 'baseline').atSize.fill.low).toBe(1);
  });

  test('gets generated rows in a table that it joins afterwards, with no foreign key', async () => {
    const schema = 'ALTER TABLE notes DROP CONSTRAINT notes_doc_id_fkey;';
    const sql = `SELECT d.id FROM ((${near}) UNION (${near})) s JOIN docs d ON d.id = s.doc_id`;
    const report = await run(engine, projectOf({ schema, sql }, GENERATED));
    expect(candidateOf(report, 'baseline').slices[0].builds[0].chosen.trueRows).toBeGreaterThan(5);
  });
});

onFastestEngine('a filter behind a joined view', (engine) => {
  test('gets generated rows that fail it', async () => {
    const sql =
      'SELECT n.id FROM notes n JOIN live_docs d ON d.id = n.doc_id ORDER BY embedding <=> $1 LIMIT 10';
    const report = await run(engine, projectOf({ sql }, {}));
    expect(report.queries).toMatchObject([{ truth: 'ranked' }]);
    expect(candidateOf(report, 'baseline').fill).toBeLessThan(0.5);
  });
});

onFastestEngine('a shortlist that is grouped', (engine) => {
  const sql = `SELECT doc_id, min(d) AS d FROM (SELECT doc_id, embedding <=> $1 AS d FROM notes ORDER BY d LIMIT 20) s
    GROUP BY doc_id ORDER BY 2 LIMIT 10`;
  const seed = `INSERT INTO docs SELECT generate_series(1, 100);
    INSERT INTO notes (doc_id, tenant, kind, embedding)
    WITH centres AS MATERIALIZED (SELECT g AS doc, ${VECTOR} AS v FROM generate_series(1, 100) g)
    SELECT doc, 'a', 'idea', v + ${VECTOR.replace('random() - 0.5', 'random() / 10')} FROM centres, LATERAL generate_series(doc, doc + 7) g;`;

  test('starves on generated chunks that lie together', async () => {
    const report = await run(engine, projectOf({ sql }, {}));
    expect(findingOf(report, 'baseline', 'starvation').message).toContain('the inner LIMIT leaves only');
  });

  test('is given a size by suggest', async () => {
    const report = await suggestFor(projectOf({ sql }, SCRIPT, { files: { 'seed.sql': seed } }));
    expect(candidateOf(report, 'baseline').fill).toBeLessThan(0.6);
    const { verdict, sql: written } = winnerOf(report);
    expect(verdict).toBe('pass');
    expect(written).toMatch(/LIMIT (ALL|[7-9]\d|\d{3})\b/);
  });
});

onEachEngine('an index of another method', (engine) => {
  const schema = `DROP INDEX notes_hnsw;
    CREATE ACCESS METHOD other TYPE INDEX HANDLER hnswhandler;
    CREATE OPERATOR CLASS other_ops FOR TYPE vector USING other AS
      OPERATOR 1 <-> (vector, vector) FOR ORDER BY float_ops, FUNCTION 1 vector_l2_squared_distance(vector, vector);
    CREATE INDEX notes_other ON notes USING other (embedding other_ops);`;
  const sql = 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <-> $1 LIMIT 10';

  test('is measured as approximate, with the settings that it is given', async () => {
    // The second method reads pgvector's settings, and stands for one that has its own.
    const candidates = { wide: `${WIDE.wide} SET LOCAL other.probes = 9;` };
    const report = await run(engine, projectOf({ schema, sql }, GENERATED, { candidates }));
    expect(findingOf(report, 'baseline', 'starvation')).toMatchObject({
      message: containing('through notes_other'),
      help: containing('the settings of other'),
    });
    expect(candidateOf(report, 'wide').fill).toBeGreaterThan(0.95);
  });
});

onFastestEngine('the other commands', (engine) => {
  test.each([
    'more like this, by a subquery',
    'searches of two tables',
    'a function that cannot be followed',
  ])('check sees a wide scan taken away from %s, and replay runs its probe', async (name) => {
    const filesWith = (settings) =>
      projectFiles(projectOf({ ...SHAPES[name], query: { ...SHAPES[name].query, settings } }, GENERATED));
    const head = filesWith({});
    const { findings } = await checkChange(filesWith({ 'hnsw.ef_search': '1000' }), head, {}, engine);
    expect(findings.filter(({ severity }) => severity === 'error').map(({ rule }) => rule)).toContain(
      'starvation',
    );

    const probe = await inFolder(head, (root) => replay({ ...engine, config: join(root, 'advisor.yaml') }));
    expect(probe.trueRows).toBeGreaterThanOrEqual(10);
    expect(probe.passes[0].sql).not.toContain('NULL');
  });
});
