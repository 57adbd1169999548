import { expect, test } from 'vitest';
import { findRoutineUse, inlineCall } from '../../src/sql/routines/inline.js';
import { clausePosition, findSearch, searchConjuncts, tableStep } from '../../src/sql/search/search.js';
import { findAnswerDistance } from '../../src/sql/search/true-answer.js';
import { parseScript } from '../../src/sql/syntax/parse.js';
import { findTable } from '../support/tables.js';

const NEAREST = 'SELECT id FROM notes WHERE tenant = owner ORDER BY embedding <=> probe LIMIT 10';
const KNOWN = [{ type: 'vector' }, { type: 'text' }];

/** Inlines a call of a function whose body starts at line 3, column 5 of its file, and finds the search. */
function follow(text, outputs = ['id']) {
  const routine = {
    schema: 'public',
    name: 'near',
    language: 'plpgsql',
    body: text,
    arguments: [
      { name: 'probe', sqlType: 'extensions.vector', default: null },
      { name: 'owner', sqlType: 'pg_catalog.text', default: null },
    ],
    outputs,
  };
  const script = parseScript({ file: 'q.sql', text: 'SELECT * FROM near($1, $2)' });
  const use = findRoutineUse(script, [routine], ['public'], KNOWN);
  const body = { file: 'schema.sql', text, origin: { line: 3, column: 5 } };
  const { source, settings } = inlineCall(script, use, {
    routine,
    body,
    known: KNOWN,
    findTable,
    volatile: [],
    outProcedures: ['pick'],
  });
  return { search: findSearch(source, findTable), settings };
}

test.each([
  ['a vector among several targets', 'v vector(3); n int', 'SELECT probe, 1 INTO v, n'],
  ['a qualified enum among several targets', 'm app.mood; n int', 'SELECT NULL, 1 INTO STRICT m, n'],
  ['a variable of %TYPE', 't public.notes.tenant%TYPE := owner', 't := lower(t)'],
  ['a field of %ROWTYPE', 'r notes%ROWTYPE', 'r.id := 1; SELECT 1 INTO r.rank'],
  ['a domain in GET DIAGNOSTICS', 'n app.counter', 'GET DIAGNOSTICS n = ROW_COUNT'],
  ['a name that the function qualifies', 'n int', 'near.found := true'],
  ['cursors', 'c CURSOR (v vector) FOR SELECT v; d refcursor', 'OPEN c(probe); OPEN near.d FOR SELECT 1'],
  ['an alias of a result column', 'a ALIAS FOR $3', 'a := 1'],
  ['a cursor whose query has an =', 'c CURSOR FOR SELECT 1 FROM notes WHERE rank = 1 ORDER BY id', 'NULL'],
  ['a RETURNING into another variable', 'n int', 'INSERT INTO log VALUES (owner) RETURNING id INTO n'],
  ['a field that is named like an argument', 'r record', "r.owner := 'a'"],
  ['a procedure without OUT parameters', 'n int', 'CALL app.log(owner)'],
  ['an expression passed to a procedure', 'n int', 'CALL pick(lower(owner), n)'],
  ['a counter that is named like a column', 'n int', 'FOR id IN 1..2 LOOP END LOOP'],
  ['a message of two lines', 'n int', "RAISE NOTICE 'é %\n%', 1, 2"],
  ['an exception handler', 'n int', 'BEGIN n := 1; EXCEPTION WHEN others THEN RETURN; END'],
])('a function is followed past %s', (_, declarations, statements) => {
  const { search } = follow(`DECLARE ${declarations}; BEGIN ${statements}; RETURN QUERY ${NEAREST}; END`);
  expect(findAnswerDistance(search).operator).toBe('<=>');
  expect(searchConjuncts(search).map(({ text }) => text)).toEqual(['tenant = CAST($2 AS pg_catalog.text)']);
});

test.each([
  "INSERT INTO log VALUES ('a') RETURNING tenant INTO owner",
  "UPDATE log SET tenant = 'a' RETURNING id, tenant INTO STRICT n, owner",
  'DELETE FROM log RETURNING tenant INTO owner',
  'MERGE INTO log USING notes ON true WHEN MATCHED THEN DELETE RETURNING log.tenant INTO owner',
  "WITH made AS (INSERT INTO log VALUES ('a') RETURNING tenant) SELECT tenant INTO owner FROM made",
  "WITH one AS (SELECT 1) UPDATE log SET tenant = 'a' RETURNING tenant INTO owner",
  "SELECT 'a' INTO near.owner",
  "SELECT 1, 'a' INTO n, near.owner",
  "EXECUTE 'SELECT 1' INTO owner USING n, probe",
  'FETCH c INTO owner',
  'GET DIAGNOSTICS owner = PG_CONTEXT',
  'GET CURRENT DIAGNOSTICS n := ROW_COUNT, near.owner := PG_CONTEXT',
  "FOREACH owner IN ARRAY '{a}'::text[] LOOP END LOOP",
  '<<each>> FOREACH n, owner IN ARRAY pairs() LOOP END LOOP',
  "FOR near.owner IN SELECT 'a' LOOP END LOOP",
  "FOR $2 IN SELECT 'a' LOOP END LOOP",
  "near.owner := 'a'",
  "owner[1] := 'a'",
  "owner.field := 'a'",
  "$2 := 'a'",
  "DECLARE a ALIAS FOR $2; BEGIN a := 'a'; END",
  'CALL app.pick(1, owner)',
  'CALL pick(chosen => owner)',
  "BEGIN PERFORM risky(); EXCEPTION WHEN others THEN owner := 'a'; END",
  "<<early>> BEGIN EXIT early WHEN risky(); owner := 'a'; END",
  "DECLARE owner text := 'a'; BEGIN END",
  "FOR i IN 1..2 LOOP IF n = 1 THEN owner := 'a'; END IF; n := 1; END LOOP",
])('a variable is unknown after %s', (statement) => {
  const body = `DECLARE n int := 0; c refcursor; BEGIN ${statement}; RETURN QUERY ${NEAREST}; END`;
  expect(() => follow(body)).toThrow('the value of owner depends on how it runs');
});

test.each([
  ['its label', "<<top>> DECLARE t text := 'a'; BEGIN top.t := 'b';", 't'],
  ['its name, and read by number', "BEGIN owner := 'b';", '$2'],
])('a variable is unknown once it is set by %s', (_, opening, name) => {
  const body = `${opening} RETURN QUERY ${NEAREST.replace('owner', () => name)}; END`;
  expect(() => follow(body)).toThrow(`the value of ${name} depends`);
});

test('a loop over rows is followed past an unknown value, unless it returns that value', () => {
  const loop = (statements) =>
    follow(`DECLARE r record; n int; BEGIN FOR r IN ${NEAREST} LOOP ${statements}; END LOOP; END`);
  const logging = 'INSERT INTO log VALUES (1) RETURNING id INTO n';
  expect(loop(`${logging}; id := r.id; RETURN NEXT`).search).toBeDefined();
  expect(loop('r.rank := 0; RETURN NEXT r').search).toBeDefined();
  expect(() => loop(`${logging}; id := n; RETURN NEXT`)).toThrow('rows of its own');
});

test.each([
  ['text COLLATE "C" NOT NULL', '(CAST(CAST($2 AS pg_catalog.text) AS text) COLLATE "C")'],
  ['notes.tenant%TYPE COLLATE app.loose', '((CAST($2 AS pg_catalog.text)) COLLATE app.loose)'],
])('a variable of %s keeps its collation', (type, value) => {
  const { search } = follow(
    `DECLARE t ${type} := owner; BEGIN RETURN QUERY ${NEAREST.replace('owner', 't')}; END`,
  );
  expect(searchConjuncts(search).map(({ text }) => text)).toEqual([`tenant = ${value}`]);
});

test('a function with OUT parameters may end with a bare RETURN', () => {
  const body = `BEGIN ${NEAREST.replace('FROM', 'INTO id FROM')}; RETURN; END`;
  expect(() => follow(body)).toThrow('no query was found');
});

test('a function that returns a very wide row is followed', () => {
  const outputs = Array.from({ length: 200 }, (_, index) => `c${index}`);
  const { search } = follow(
    `BEGIN FOR c0 IN ${NEAREST} LOOP c199 := 1; RETURN NEXT; END LOOP; END;`,
    outputs,
  );
  expect(search.column.column.name).toBe('embedding');
});

test('a clause keeps its line and column, even if the same query stands earlier on its line', () => {
  const line = `  /* é */ IF owner IS NULL THEN RETURN QUERY ${NEAREST}; ELSE RETURN QUERY ${NEAREST}; END IF;`;
  const { search } = follow(`#variable_conflict use_column\nBEGIN RAISE NOTICE 'a\nb';\n${line}\nEND`);
  expect(clausePosition(search, tableStep(search), 'ORDER')).toEqual({
    file: 'schema.sql',
    line: 6,
    column: line.lastIndexOf('ORDER') + 1,
  });
});

test('the SQL of an EXECUTE is reported at its expression', () => {
  const sql = NEAREST.replace('owner', '$2').replace('probe', '$1');
  const { search, settings } = follow(`DECLARE query text := '${sql}';
BEGIN SET LOCAL hnsw.ef_search = 200;
return query execute query using probe, owner; END`);
  expect(clausePosition(search, tableStep(search), 'ORDER')).toEqual({
    file: 'schema.sql',
    line: 5,
    column: 22,
  });
  expect([...settings]).toEqual([['hnsw.ef_search', '200']]);
});

test('a body that does not parse is refused with the reason', () => {
  expect(() => follow('BEGIN RETURN QUERY SELECT FROM FROM; END')).toThrow(
    'near cannot be followed: syntax error',
  );
});
