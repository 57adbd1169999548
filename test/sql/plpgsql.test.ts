import { expect, test } from 'vitest';
import { findRoutineUse, inlineCall } from '../../src/sql/routines/inline.js';
import { clausePosition, findSearch, searchConjuncts, tableStep } from '../../src/sql/search/search.js';
import { defineTrueAnswer } from '../../src/sql/search/true-answer.js';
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
  });
  return { search: findSearch(source, findTable), settings };
}

test.each([
  ['a vector among several targets', 'v vector(3); n int', 'SELECT probe, 1 INTO v, n'],
  ['a qualified enum among several targets', 'm app.mood; n int', 'SELECT NULL, 1 INTO STRICT m, n'],
  ['a variable of %TYPE', 't public.notes.tenant%TYPE := owner', 't := lower(t)'],
  ['a field of %ROWTYPE', 'r notes%ROWTYPE', 'r.id := 1; SELECT 1 INTO r.rank'],
  ['a domain in GET DIAGNOSTICS', 'n app.counter', 'GET DIAGNOSTICS n = ROW_COUNT'],
  ['a name that the function qualifies', 'n int', 'near.owner := owner'],
  ['cursors', 'c CURSOR (v vector) FOR SELECT v; d refcursor', 'OPEN c(probe); OPEN near.d FOR SELECT 1'],
  ['an alias of a result column', 'a ALIAS FOR $3', 'a := 1'],
  ['a message of two lines', 'n int', "RAISE NOTICE 'é %\n%', 1, 2"],
  ['an exception handler', 'n int', 'BEGIN n := 1; EXCEPTION WHEN others THEN RETURN; END'],
])('a function is followed past %s', (_, declarations, statements) => {
  const { search } = follow(`DECLARE ${declarations}; BEGIN ${statements}; RETURN QUERY ${NEAREST}; END`);
  expect(defineTrueAnswer(search).operator).toBe('<=>');
  expect(searchConjuncts(search).map(({ text }) => text)).toEqual(['tenant = CAST($2 AS pg_catalog.text)']);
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
