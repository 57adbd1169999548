import { expect, test } from 'vitest';
import { onEachEngine, onFastestEngine } from '../support/engines.js';
import { candidateOf, containing, findingsOf, run, sliceOf } from '../support/project.js';

const SCHEMA = `CREATE EXTENSION vector;
CREATE TABLE notes (id bigserial PRIMARY KEY, tenant text NOT NULL, content text NOT NULL, embedding vector(64));
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);`;
const NEAREST = 'SELECT id, content, embedding <=> $1 AS d FROM notes WHERE tenant = $2 ORDER BY d LIMIT 10';
const EXACT = { exact: 'SET LOCAL enable_indexscan = off;' };
const BITS = 'binary_quantize(embedding)::bit(64)';

const sqlFunction = (body, clauses = '') =>
  `CREATE FUNCTION near(probe vector, owner text, wanted int DEFAULT 10) RETURNS TABLE (note bigint, score float8) ${clauses} ${body};`;
const BODY =
  'SELECT id, 1 - (embedding <=> probe) FROM notes WHERE tenant = owner ORDER BY embedding <=> probe LIMIT wanted';
const calling = (schema) => ({ schema: SCHEMA + schema, sql: 'SELECT * FROM near($1, owner => $2)' });

const inPlpgsql = (body) => calling(sqlFunction(`AS $$ BEGIN ${body}; END $$`, 'LANGUAGE plpgsql'));

const SHAPES = {
  'a select list without the key': { sql: NEAREST.replace('id, ', '') },
  'a table without a key': {
    schema: SCHEMA.replace(' PRIMARY KEY', ''),
    sql: `SELECT content FROM (${NEAREST}) s`,
  },
  'a page past an OFFSET': { sql: `${NEAREST} OFFSET 5` },
  'a normalised query vector from a CTE': {
    sql: 'WITH q AS (SELECT l2_normalize($1::vector) AS v) SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> (SELECT v FROM q) LIMIT 10',
  },
  'a score gap in a subquery': {
    sql: `WITH s AS (${NEAREST}) SELECT id FROM s WHERE d <= (SELECT min(d) FROM s) + 0.015`,
    cut: true,
  },
  'a score gap in a window': {
    sql: `SELECT id FROM (SELECT id, 1 - d AS score, max(1 - d) OVER () AS best FROM (${NEAREST}) s) t WHERE score >= best - 0.015`,
    cut: true,
  },
  'a score gap in a join': {
    sql: `WITH s AS (${NEAREST}), top AS (SELECT max(1 - d) AS best FROM s) SELECT id FROM top, s WHERE 1 - d >= 0.98 * best`,
    cut: true,
  },
  'a quantised shortlist': {
    schema: `${SCHEMA} DROP INDEX notes_hnsw; CREATE INDEX notes_hnsw ON notes USING hnsw ((${BITS}) bit_hamming_ops);`,
    sql: `SELECT id FROM (SELECT * FROM notes WHERE tenant = $2 ORDER BY ${BITS} <~> binary_quantize($1::vector) LIMIT 40) s
      ORDER BY embedding <=> $1 LIMIT 10`,
    lossy: true,
  },
  'a shortlist that is joined back to its table': {
    schema: `${SCHEMA} DROP INDEX notes_hnsw; CREATE INDEX notes_hnsw ON notes USING hnsw ((${BITS}) bit_hamming_ops);`,
    sql: `WITH s AS (SELECT id FROM notes WHERE tenant = $2 ORDER BY ${BITS} <~> binary_quantize($1::vector) LIMIT 40)
      SELECT n.id FROM s JOIN notes n ON n.id = s.id ORDER BY n.embedding <=> $1 LIMIT 10`,
    lossy: true,
  },
  'a LATERAL search for one row': {
    schema: `${SCHEMA} CREATE TABLE owners (name text PRIMARY KEY, slug text UNIQUE NOT NULL); ALTER TABLE notes ADD FOREIGN KEY (tenant) REFERENCES owners;`,
    sql: `SELECT s.id FROM owners o, LATERAL (${NEAREST.replace('$2', 'o.name')}) s WHERE o.slug = $2`,
  },
  'a function around the distance': {
    schema: `${SCHEMA} CREATE FUNCTION gap(a vector, b vector) RETURNS float8 RETURN a <=> b;`,
    sql: 'SELECT id, gap(embedding, $1) FROM notes WHERE tenant = $2 ORDER BY gap(embedding, $1) LIMIT 10',
  },
  'a function that returns JSON': {
    schema: `${SCHEMA} CREATE FUNCTION near(probe vector, owner text) RETURNS json LANGUAGE plpgsql AS $$
      DECLARE found_rows json; BEGIN SELECT json_agg(s) INTO found_rows FROM (${BODY.replace('wanted', '10')}) s; RETURN found_rows; END $$;`,
    sql: 'SELECT near($1, $2)',
    caveat: 'also checked apart from the rest',
  },
  'a function with branches': inPlpgsql(`IF wanted > 99 THEN wanted := 99; END IF;
    IF owner IS NULL THEN RETURN QUERY ${BODY.replace('tenant = owner', 'true')}; RETURN; END IF; RETURN QUERY ${BODY}`),
  'a function with a loop': inPlpgsql(
    `DECLARE r record; BEGIN FOR r IN ${BODY} LOOP note := r.id; score := 0; RETURN NEXT; END LOOP; END`,
  ),
  'a function that formats its SQL': inPlpgsql(
    `RETURN QUERY EXECUTE format('SELECT id, 0::float8 FROM %I WHERE tenant = %L ', 'notes', owner) || 'ORDER BY embedding <=> $1 LIMIT ' || wanted USING probe`,
  ),
  'rank fusion by a join': {
    sql: `WITH words AS (SELECT id, row_number() OVER (ORDER BY id) AS place FROM notes WHERE tenant = $2 AND content <> $3 LIMIT 20),
      meaning AS (SELECT id, row_number() OVER (ORDER BY embedding <=> $1) AS place FROM notes WHERE tenant = $2 ORDER BY place LIMIT 10)
      SELECT coalesce(w.id, m.id), coalesce(1.0 / (60 + w.place), 0) + coalesce(1.0 / (60 + m.place), 0) AS score
      FROM words w FULL JOIN meaning m ON m.id = w.id ORDER BY score DESC LIMIT 10`,
    caveat: 'also checked apart from the rest',
  },
  'rank fusion by a union': {
    sql: `SELECT id, sum(1.0 / (60 + place)) FROM (
        (SELECT id, rank() OVER (ORDER BY embedding <=> $1) AS place FROM notes WHERE tenant = $2 LIMIT 10)
        UNION ALL (SELECT id, id FROM notes WHERE tenant = $2 LIMIT 20)) s GROUP BY id ORDER BY 2 DESC LIMIT 10`,
    caveat: 'also checked apart from the rest',
  },
  'a view': {
    schema: `${SCHEMA} CREATE VIEW visible AS SELECT content, tenant, embedding FROM notes;`,
    sql: 'SELECT content FROM visible WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
  },
  'a SQL function that is inlined': calling(sqlFunction(`AS $$ ${BODY} $$`, 'LANGUAGE sql STABLE')),
  'a SQL function with BEGIN ATOMIC': calling(sqlFunction(`BEGIN ATOMIC ${BODY}; END`, 'SECURITY DEFINER')),
  'a function that leaves the LIMIT to its caller': {
    schema: SCHEMA + sqlFunction(`AS $$ ${BODY.replace(' LIMIT wanted', '')} $$`, 'LANGUAGE sql VOLATILE'),
    sql: 'SELECT score FROM near($1, $2) LIMIT 10',
  },
  'a PL/pgSQL function with EXECUTE': calling(
    sqlFunction(
      `AS $$ BEGIN RETURN QUERY EXECUTE 'SELECT id, 0::float8 FROM notes WHERE tenant = $1 ORDER BY embedding <=> $2 LIMIT 10' USING owner, probe; END $$`,
      'LANGUAGE plpgsql',
    ),
  ),
};

const PLPGSQL = calling(
  sqlFunction(
    `AS $$ DECLARE most CONSTANT int := least(wanted, 99); asked vector;
     BEGIN
       IF owner IS NULL THEN RAISE EXCEPTION 'no owner'; END IF;
       asked := probe;
       RETURN QUERY ${BODY.replaceAll('probe', 'asked').replace('wanted', 'most')};
     END $$`,
    "LANGUAGE plpgsql SET search_path = 'public'",
  ),
);

const typed = (type, operator, method, opclass) => ({
  schema: SCHEMA.replace('vector(64)', type).replace(
    'hnsw (embedding vector_cosine_ops)',
    `${method} (embedding ${opclass}_ops)`,
  ),
  sql: NEAREST.replace('<=>', operator),
});
const TYPES = {
  'halfvec by inner product': typed('halfvec(64)', '<#>', 'hnsw', 'halfvec_ip'),
  'vector by L1': typed('vector(64)', '<+>', 'hnsw', 'vector_l1'),
  'bit by Hamming': typed('bit(256)', '<~>', 'hnsw', 'bit_hamming'),
  'bit by Jaccard': typed('bit(256)', '<%>', 'hnsw', 'bit_jaccard'),
  'sparsevec by L2': typed('sparsevec(250000)', '<->', 'hnsw', 'sparsevec_l2'),
};

function measure(engine, { schema = SCHEMA, sql, query, corpus }, candidates = EXACT) {
  const tiny = corpus ?? { kind: 'adversarial', inScope: 200, decoys: 400 };
  return run(engine, {
    files: { 'schema.sql': schema, 'recall.sql': sql },
    query,
    candidates,
    config: { corpora: { tiny } },
  });
}

/** Every decoy is nearer than any row in scope, so in every build the index starves and an exact search does not. */
async function expectStarvation(engine, shape) {
  const report = await measure(engine, shape);
  const [{ chosen, forced }] = sliceOf(report, 'baseline', 'crowded scope').builds;
  expect((forced ?? chosen).fill).toBeLessThan(0.5);
  expect((forced ?? chosen).scannedRows).toBeGreaterThan(0);
  expect(findingsOf(report, 'baseline').map(({ rule }) => rule)).toEqual([
    expect.stringMatching(/starvation$/),
  ]);

  const [exact] = sliceOf(report, 'exact', 'crowded scope').builds;
  expect(exact.chosen).toMatchObject({ fill: 1, leaks: 0, ...(shape.lossy ? {} : { recall: 1 }) });
  expect(exact.chosen.trueRows < 10).toBe(shape.cut === true);
  if (shape.caveat) expect(report.caveats).toContainEqual(containing(shape.caveat));
  return report;
}

onFastestEngine('starvation is seen through', (engine) => {
  test.each(Object.entries({ ...SHAPES, ...TYPES }))('%s', (_, shape) => expectStarvation(engine, shape));

  test.each(Object.entries(TYPES))('probes are drawn from the rows of %s', async (_, shape) => {
    const report = await measure(engine, { ...shape, corpus: { kind: 'realistic', rows: 120, scopes: 1 } });
    expect(candidateOf(report, 'exact')).toMatchObject({ fill: 1, recall: 1 });
  });

  test('a prepared statement is judged under its generic plan too', async () => {
    const schema = `${SCHEMA} CREATE INDEX own ON notes USING hnsw (embedding vector_cosine_ops) WHERE tenant = 'a';`;
    const report = await measure(
      engine,
      { schema, sql: NEAREST, query: { prepared: true, settings: { enable_sort: 'off' } } },
      { custom: 'SET LOCAL plan_cache_mode = force_custom_plan;' },
    );
    const planned = (slice) => sliceOf(report, 'baseline', slice);
    expect(planned('crowded scope')).toMatchObject({ fill: 1, plans: [{ vectorIndexes: ['own'] }] });
    expect(planned('crowded scope, generic plan')).toMatchObject({
      fill: 0,
      plans: [{ vectorIndexes: ['notes_hnsw'] }],
    });
    expect(candidateOf(report, 'custom').slices.map(({ name }) => name)).toEqual([
      'crowded scope',
      'healthy scope',
      'crowded scope, as a new scope',
    ]);
  });

  test('a query vector that no probe can choose is measured as the one search that it is', async () => {
    const schema = `${SCHEMA} CREATE FUNCTION embed(text) RETURNS vector STABLE RETURN array_fill(1, ARRAY[64]);`;
    const query = { params: { 1: { value: 'cats' } } };
    const report = await measure(engine, { schema, sql: NEAREST.replace('$1', 'embed($1)'), query });
    expect(report.caveats).toContainEqual(containing('the query vector is not a parameter'));
    expect(sliceOf(report, 'exact', 'crowded scope').builds[0].chosen).toMatchObject({
      probes: 1,
      recall: 1,
    });
  });

  test('a candidate cannot move the rows of a table without a key unnoticed', async () => {
    const report = await measure(engine, SHAPES['a table without a key'], { moved: 'VACUUM FULL notes;' });
    expect(candidateOf(report, 'moved')).toMatchObject({
      verdict: 'invalid',
      reason: containing('have moved'),
    });
  });

  test.each([
    ['two queries', `RETURN QUERY ${BODY}; RETURN QUERY ${BODY}`, 'more than one query'],
    ['a branch on the scope', `IF owner <> 'a' THEN RETURN QUERY ${BODY}; END IF`, 'which query it runs'],
    [
      'a variable set in a loop',
      `LOOP wanted := wanted - 1; EXIT; END LOOP; RETURN QUERY ${BODY}`,
      'the value of wanted',
    ],
    [
      'text pasted into its SQL',
      `RETURN QUERY EXECUTE '${BODY.replaceAll('probe', '$1').replace('wanted', '10').replace('owner', "''' || owner || '''")}' USING probe`,
      'together at run time',
    ],
    ['rows of its own', `RETURN QUERY ${BODY}; RETURN NEXT`, 'RETURN NEXT'],
    ['an INOUT parameter for its limit', `CALL halve(wanted); RETURN QUERY ${BODY}`, 'the value of wanted'],
  ])('a function with %s, by its exact plan', async (_, body, reason) => {
    const shape = inPlpgsql(body);
    const schema = `${shape.schema}; CREATE PROCEDURE halve(INOUT n int) LANGUAGE sql AS 'SELECT n / 2';`;
    const report = await measure(engine, { ...shape, schema, query: { params: { 2: { scope: 'tenant' } } } });
    expect(report.caveats).toContainEqual(containing(reason));
    expect(candidateOf(report, 'baseline').fillIfFlipped).toBeLessThan(0.5);
    expect(candidateOf(report, 'exact')).toMatchObject({ verdict: 'pass', fill: 1, recall: 1 });
  });

  test('deleted rows are told apart from a filter', async () => {
    const seed = `INSERT INTO notes (tenant, content, embedding)
      SELECT 'a', '', (SELECT array_agg(random()) FROM generate_series(1, 64) WHERE g > 0) FROM generate_series(1, 500) AS g;
      DELETE FROM notes WHERE id % 25 > 0;`;
    const report = await run(engine, {
      files: {
        'schema.sql': SCHEMA,
        'recall.sql': NEAREST.replace('WHERE tenant = $2', ''),
        'seed.sql': seed,
      },
      config: { corpora: { own: { kind: 'sql', file: 'seed.sql' } } },
    });
    expect(findingsOf(report, 'baseline')).toMatchObject([{ message: containing('deleted rows took up') }]);
  });
});

onEachEngine('a PL/pgSQL function', (engine) => {
  test('its plan is seen and forced, and its generic plan is measured unasked', async () => {
    const report = await expectStarvation(engine, PLPGSQL);
    expect(sliceOf(report, 'baseline', 'crowded scope, generic plan').builds).toHaveLength(1);
  });
});
