import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readCatalog } from '../../src/postgres/catalog/catalog.js';
import { provePredicate } from '../../src/sql/proof/implication.js';
import { findSearch, tableFilter } from '../../src/sql/search/search.js';
import { readConjuncts } from '../../src/sql/terms/read-term.js';
import { constant } from '../../src/sql/terms/term.js';
import { onEachEngine, useDatabase } from '../support/engines.js';

const RUNS = Number(process.env.PROPERTY_RUNS ?? 600);
const SEED = Number(process.env.PROPERTY_SEED ?? 20_240_101);

const SETUP = `
  CREATE EXTENSION vector;
  CREATE TYPE mood AS ENUM ('low', 'mid', 'high');
  CREATE TABLE t (
    n int, big bigint NOT NULL, price numeric, ratio real, word text, code varchar(9), mood mood,
    flag boolean, at timestamptz, meta jsonb, v vector(2)
  );
  SET enable_sort = off`;

/** Each subject with its type and literals. The sets are small, so that two conditions often meet. */
const SUBJECTS = [
  ['n', 'int4', ['-1', '1', '2', '3', '2.5', "'2'", '2::bigint']],
  ['n::bigint', 'int8', ['1', '2']],
  ['n + 1', 'int4', ['1', '2']],
  ['big', 'int8', ['1', '2', '9007199254740992', '9007199254740993']],
  ['price', 'numeric', ['1', '1.0', '1.5', '2', '1.5::float8']],
  ['ratio', 'float4', ['0.1', "'0.1'", '0.5', '1']],
  ['word', 'text', ["'a'", "'b'", "'B'", "'a'::varchar"]],
  ['lower(word)', 'text', ["'a'", "'b'"]],
  ['code', 'varchar', ["'a'", "'b'", "'b'::text"]],
  ['mood', 'mood', ["'low'", "'mid'", "'high'"]],
  ['flag', 'bool', ['true', 'false']],
  ['at', 'timestamptz', ["'2024-01-01'", "'2024-01-01 01:00+02'", "'2024-06-01'", "date '2024-06-01'"]],
  ["meta ->> 'k'", 'text', ["'a'", "'b'"]],
];

const operator = fc.constantFrom('=', '=', '<>', '<', '<=', '>', '>=');

function atoms([subject, type, literals], parameter) {
  const value = fc.constantFrom(...literals, ...(parameter?.subject === subject ? ['$2', '$2'] : []));
  const values = fc.array(value, { minLength: 1, maxLength: 3 }).map((items) => items.join(', '));
  return fc.oneof(
    { weight: 4, arbitrary: fc.tuple(operator, value).map(([op, right]) => `${subject} ${op} ${right}`) },
    fc.tuple(operator, value).map(([op, left]) => `${left} ${op} (${subject})`),
    fc.tuple(fc.constantFrom('IN', 'IN', 'NOT IN'), values).map(([op, list]) => `${subject} ${op} (${list})`),
    values.map((list) => `${subject} = ANY (ARRAY[${list}]::${type}[])`),
    fc.tuple(value, value).map(([low, high]) => `${subject} BETWEEN ${low} AND ${high}`),
    fc.constantFrom(`${subject} IS NULL`, `${subject} IS NOT NULL`, `${subject} IS NOT NULL`),
    fc.constantFrom(
      ...(type === 'bool' ? ['flag', 'flag IS TRUE', 'flag IS NOT FALSE'] : [`${subject} IS NOT NULL`]),
    ),
  );
}

function conditions(subjects, parameter) {
  const atom = fc.oneof(...subjects.map((subject) => atoms(subject, parameter)));
  const combine = (part) =>
    fc.oneof(
      { weight: 3, arbitrary: part },
      { weight: 2, arbitrary: fc.tuple(part, part).map(([a, b]) => `(${a} AND ${b})`) },
      { weight: 2, arbitrary: fc.tuple(part, part).map(([a, b]) => `(${a} OR ${b})`) },
      part.map((a) => `NOT (${a})`),
    );
  return combine(combine(atom));
}

const scenario = fc
  .uniqueArray(fc.constantFrom(...SUBJECTS), { minLength: 1, maxLength: 2 })
  .chain((subjects) => {
    const [subject, type, literals] = subjects[0];
    const parameter = { subject, type, value: literals[1].replaceAll("'", '') };
    return fc
      .tuple(conditions(subjects), conditions(subjects, parameter), fc.constantFrom('', '', 'AND', 'OR'))
      .map(([predicate, filter, join]) => ({
        predicate,
        filter: join ? `(${predicate}) ${join} ${filter}` : filter,
        parameter,
      }));
  });

onEachEngine('the prover against the planner', (engine) => {
  const database = useDatabase(engine, SETUP);

  /** Whether the plan uses the index. A filter that the planner sees to be impossible needs none. */
  async function plannerProves(mode, value) {
    await database().query(`SET LOCAL plan_cache_mode = ${mode}`);
    const plan = JSON.stringify(await database().query(`EXPLAIN EXECUTE probe ('[1,1]', '${value}')`));
    return plan.includes('partial_index')
      ? 'yes'
      : plan.includes('One-Time Filter: false')
        ? 'vacuous'
        : 'no';
  }

  test('it never claims a proof that the planner does not make, and finds nearly all that it does', async () => {
    const [table] = (await readCatalog(database())).tables;
    const tally = { planner: 0, both: 0, customOnly: 0, refused: 0 };

    const agrees = ({ predicate, filter, parameter }) =>
      database().inRolledBackTransaction(async () => {
        try {
          await database().query(
            `CREATE INDEX partial_index ON t USING hnsw (v vector_l2_ops) WHERE ${predicate}`,
          );
        } catch (error) {
          // Comparing a timestamp with a date depends on the time zone, which no index may.
          fc.pre(error.code !== '42P17');
          throw error;
        }
        const [{ stored }] = await database().query(
          `SELECT pg_get_expr(indpred, indrelid, true) AS stored FROM pg_index WHERE indexrelid = 'partial_index'::regclass`,
        );
        const text = `SELECT * FROM t AS aliased WHERE ${filter.replace(/\b(n|word|meta)\b/g, 'aliased.$1')} ORDER BY v <-> $1 LIMIT 5`;
        const search = findSearch({ file: 'q.sql', text }, () => table);
        const fixed = new Map([[2, constant(parameter.value, parameter.type)]]);
        const { implied } = provePredicate(tableFilter(search), readConjuncts(stored, search.column.use), {
          fixed,
          free: new Map(),
        });

        await database().query(`DEALLOCATE ALL; PREPARE probe (vector, ${parameter.type}) AS ${text}`);
        const custom = await plannerProves('force_custom_plan', parameter.value);
        const generic = await plannerProves('force_generic_plan', parameter.value);
        if (implied === 'always') expect(generic).not.toBe('no');
        if (implied === 'custom-plan') expect(custom).not.toBe('no');

        tally.planner += Number(custom === 'yes');
        tally.both += Number(custom === 'yes' && implied !== 'never');
        tally.customOnly += Number(custom === 'yes' && implied === 'custom-plan');
        tally.refused += Number(custom === 'no');
      });

    await fc.assert(fc.asyncProperty(scenario, agrees), { seed: SEED, numRuns: RUNS });
    if (process.env.PROPERTY_RUNS) console.log(tally);
    expect(tally.planner).toBeGreaterThan(RUNS / 5);
    expect(tally.refused).toBeGreaterThan(RUNS / 5);
    expect(tally.customOnly).toBeGreaterThan(0);
    // The prover does not order text, which takes a collation.
    expect(tally.both / tally.planner).toBeGreaterThan(0.9);
  });
});
