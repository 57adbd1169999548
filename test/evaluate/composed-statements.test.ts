// Composes statements from the shapes that advisor takes, and holds what it says of each against plain SQL.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readStoredRows } from '../../src/corpus/probes/stored-rows.js';
import { ExactPlanTruth } from '../../src/corpus/truth/exact-plan.js';
import { ExactRunner } from '../../src/corpus/truth/exact-runner.js';
import { mean } from '../../src/core/statistics.js';
import { onFastestEngine, useDatabase } from '../support/engines.js';
import { candidateOf, run } from '../support/project.js';
import { useSeeding } from '../support/seeding.js';
import { projectOf, ROWS, SCHEMA, SCRIPT } from '../support/shapes.js';

const OPTIONS = {
  seed: Number(process.env.PROPERTY_SEED ?? 19),
  numRuns: Number(process.env.PROPERTY_RUNS ?? 12),
  endOnFailure: true,
};

const VECTORS = { parameter: '$1', row: '(SELECT embedding FROM notes WHERE id = $1)' };
const FILTERS = {
  none: 'WHERE true',
  tenant: 'WHERE n.tenant = $2',
  view: 'JOIN live_docs d ON d.id = n.doc_id WHERE n.tenant = $2',
  repeats: 'JOIN tags t ON t.note_id = n.id WHERE n.tenant = $2',
};
const OUTER = {
  plain: (search) => search,
  resorted: (search) => `SELECT id FROM (${search}) s ORDER BY d + 0`,
  ties: (search) => search.replace('LIMIT 10', 'FETCH FIRST 10 ROWS WITH TIES'),
  union: (search) => `(${search}) UNION ALL (${search.replace('ORDER', "AND n.kind = 'idea' ORDER")})`,
  distinct: (search) => `SELECT DISTINCT doc_id FROM (${search}) s`,
  grouped: (search) => `SELECT id, count(*), min(d) FROM (${search}) s GROUP BY id ORDER BY 3 LIMIT 5`,
  numbered: (search) =>
    `SELECT id FROM (SELECT id, row_number() OVER (ORDER BY d) AS place FROM (${search}) s) t WHERE place <= 8`,
  blended: (search) => `SELECT id FROM (${search}) s ORDER BY d + doc_id / 1000.0 LIMIT 8`,
  lateral: (search) =>
    `SELECT g, id FROM generate_series(1, 2) g, LATERAL (${search.replace('ORDER', 'AND n.id <> g ORDER')}) s`,
};

function compose({ vector, filter, outer, isInFunction }) {
  const distance = `n.embedding <=> ${VECTORS[vector]}`;
  const sql = OUTER[outer](
    `SELECT n.id, n.doc_id, ${distance} AS d FROM notes n ${FILTERS[filter]} ORDER BY ${distance} LIMIT 10`,
  );
  const hasScope = filter !== 'none';
  const query = { params: hasScope ? { 2: { scope: 'tenant' } } : {} };
  if (!isInFunction || vector === 'row') return { sql, query, hasScope };
  // The loop keeps advisor from following the function, and PL/pgSQL caches the plan of its query.
  const schema = `CREATE FUNCTION near(vector${hasScope ? ', text' : ''}) RETURNS SETOF json LANGUAGE plpgsql AS $$
    DECLARE r record; BEGIN FOR r IN ${sql} LOOP IF r IS NOT NULL THEN RETURN NEXT to_json(r); END IF; END LOOP; END $$;`;
  return { schema, sql: `SELECT * FROM near($1${hasScope ? ', $2' : ''})`, query, hasScope };
}

const parts = (choices) =>
  fc.record(
    Object.fromEntries(
      Object.entries(choices).map(([name, values]) => [name, fc.noBias(fc.constantFrom(...values))]),
    ),
  );

onFastestEngine('a composed statement', (engine) => {
  const indexed = useDatabase(engine, SCHEMA + ROWS);
  const plain = useDatabase(engine, `${SCHEMA + ROWS} DROP INDEX notes_hnsw, titles_hnsw, mails_hnsw`);
  const seed = useSeeding(engine);

  /** Counts the rows of twenty searches, each with a row's vector or key, and its tenant. */
  async function countRows(database, { schema = '', sql, hasScope }, vector, settings) {
    const sources = await database.query(
      'SELECT id, embedding::text, tenant FROM notes WHERE id <= 20 ORDER BY id',
    );
    const setup = Object.entries(settings).map(([name, value]) => `SET LOCAL ${name} = ${value};`);
    return database.inRolledBackTransaction(
      async () => {
        const counts = [];
        for (const { id, embedding, tenant } of sources) {
          counts.push(
            (await database.query(sql, [vector === 'row' ? id : embedding, ...(hasScope ? [tenant] : [])]))
              .length,
          );
        }
        return counts;
      },
      schema + setup.join(' '),
    );
  }

  test('gets the verdict that plain SQL gives on a copy without the vector index', async () => {
    const choices = {
      vector: Object.keys(VECTORS),
      filter: Object.keys(FILTERS),
      outer: Object.keys(OUTER),
      isInFunction: [false, false, true],
      width: [40, 1000],
    };
    const property = fc.asyncProperty(parts(choices), async (chosen) => {
      const shape = compose(chosen);
      const settings = { enable_sort: 'off', 'hnsw.ef_search': String(chosen.width) };
      const found = await countRows(indexed(), shape, chosen.vector, settings);
      const wanted = await countRows(plain(), shape, chosen.vector, {});
      const fill = mean(found.map((rows, index) => Math.min(1, rows / wanted[index])));

      const config = { ...SCRIPT, bars: { recall: 0.5, fill: 0.9 } };
      const report = await run(engine, projectOf({ ...shape, query: { ...shape.query, settings } }, config));
      // The two graphs differ, but each statement lies far to one side of the bar in every build.
      expect(Math.abs(fill - 0.9)).toBeGreaterThan(0.05);
      expect(candidateOf(report, 'baseline').verdict).toBe(fill > 0.9 ? 'pass' : 'fail');
    });
    await fc.assert(property, OPTIONS);
  });

  test('has the same true answer from both sources, wherever both apply', async () => {
    const choices = {
      vector: ['parameter'],
      filter: ['none', 'tenant', 'view'],
      outer: ['plain', 'resorted'],
      isInFunction: [false],
    };
    const property = fc.asyncProperty(parts(choices), (chosen) => {
      const { sql, query } = compose(chosen);
      return seed(
        { schema: SCHEMA, sql, query, ...SCRIPT, files: { 'seed.sql': ROWS } },
        async (workload, _ask, _kind, database) => {
          const stored = await readStoredRows(database, workload.query, 'public');
          const runner = new ExactRunner(database, workload.query);
          const exactPlan = new ExactPlanTruth(runner, {
            corpus: 'own',
            query: workload.query,
            k: 10,
            vectorSchema: 'public',
            stored,
          });
          for (const probe of workload.slices.flatMap(({ probes }) => probes.slice(0, 10))) {
            const { ranked, exact } = (await exactPlan.addAnswer(probe)).truth;
            const result = await runner.run(sql, probe, workload.query.setup);
            expect(exact.rows).toBe(ranked.rows);
            expect(new Set(exact.identify(result))).toEqual(exact.answer);
            expect(new Set(result.rows.map(([id]) => id))).toEqual(ranked.answer);
          }
          stored.close();
        },
      );
    });
    await fc.assert(property, { ...OPTIONS, numRuns: Math.ceil(OPTIONS.numRuns / 3) });
  });
});
