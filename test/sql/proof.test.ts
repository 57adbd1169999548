import { expect, test } from 'vitest';
import { provePredicate } from '../../src/sql/proof/implication.js';
import { filterOffset, tableFilter } from '../../src/sql/search/search.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { readConjuncts } from '../../src/sql/terms/read-term.js';
import { constant } from '../../src/sql/terms/term.js';
import { searchIn } from '../support/tables.js';

/** $2 varies by probe, and $3 is always 5. Predicates are written as Postgres prints them. */
function proofOf(from, predicate, postgresVersion) {
  const search = searchIn(`SELECT 1 FROM ${from} ORDER BY embedding <=> $1 LIMIT 10`);
  const parameters = { free: new Map([[2, 'text']]), fixed: new Map([[3, constant('5', 'int4')]]) };
  return provePredicate(
    tableFilter(search),
    readConjuncts(predicate, search.column.use),
    parameters,
    postgresVersion,
  );
}

test.each([
  ["n.status = 'a' AND n.live", "live AND status::text = 'a'::text", 'always'],
  ["'a' = tenant", "tenant = ANY (ARRAY['a'::text, 'b'::text])", 'always'],
  ["tenant IN ('a', 'b')", "tenant <> 'c'::text", 'always'],
  ["tenant IN ('a', 'c')", "tenant = ANY (ARRAY['a'::text, 'b'::text])", 'never'],
  ['rank BETWEEN 5 AND 9', 'rank > 0 AND rank <= 9', 'always'],
  ['rank > 1', 'rank >= 2', 'never'],
  ['NOT (rank < 3 OR live = false)', 'rank >= 3 AND live', 'always'],
  ['rank = 1 OR rank = 2', 'rank < 3', 'always'],
  ['rank = 1 OR live', 'rank < 3', 'never'],
  ['1 - (embedding <=> $1) > 0.5', 'embedding IS NOT NULL', 'always'],
  ['true', 'embedding IS NOT NULL', 'never'],
  ["coalesce(tenant, '') = 'a'", 'tenant IS NOT NULL', 'never'],
  ["meta->>'kind' = 'faq'", "(meta ->> 'kind'::text) = 'faq'::text", 'always'],
  ["removed_at > '2024-06-01'", "removed_at >= '2024-01-01 00:00:00+00'::timestamp with time zone", 'always'],
  ["tenant = 'a'", "tenant = 'A'::text", 'never'],
  ['tenant = $2', "tenant = 'it''s'::text", 'custom-plan'],
  ['tenant = $2', 'tenant IS NOT NULL', 'always'],
  ['($2::text IS NULL OR tenant = $2)', "tenant = 'a'::text", 'custom-plan'],
  ['rank > $3', 'rank > 4', 'custom-plan'],
  ['rank > $3', 'rank > 6', 'never'],
])('WHERE %s implies %s: %s', (filter, predicate, implied) => {
  expect(proofOf(`notes AS n WHERE ${filter}`, predicate).implied).toBe(implied);
});

test("a condition on another table's column of the same name proves nothing", () => {
  const join = 'notes n JOIN owners o ON o.id = n.id';
  expect(proofOf(`${join} WHERE o.tenant = 'a'`, "tenant = 'a'::text").implied).toBe('never');
  expect(proofOf(`${join} AND n.tenant = 'a'`, "tenant = 'a'::text").implied).toBe('always');
});

test('only the conditions that do not follow are named', () => {
  const predicate = "status::text = 'live'::text AND removed_at IS NULL AND (live OR rank > 0)";
  expect(proofOf("notes WHERE status = 'live'", predicate)).toMatchObject({
    missing: ['removed_at IS NULL', 'live OR rank > 0'],
    otherScope: false,
  });
});

test('a custom-plan proof says which value it needs', () => {
  const { bindings, missing } = proofOf('notes WHERE tenant = $2 AND live', "tenant = 'acme'::text AND live");
  expect(bindings.get(2).value).toBe('acme');
  expect(missing).toEqual(["tenant = 'acme'::text"]);
});

test("an index for another value is another scope's", () => {
  expect(proofOf("notes WHERE tenant = 'a'", "tenant = 'b'::text").otherScope).toBe(true);
});

test('IS NOT NULL on a NOT NULL column is lost even when restated', () => {
  expect(proofOf('notes WHERE id IS NOT NULL', 'id IS NOT NULL')).toMatchObject({
    implied: 'never',
    redundant: true,
  });
});

test('the position of the filter counts characters, not bytes', () => {
  const search = searchIn("-- naïve 🙂\nSELECT 'é', id FROM notes WHERE live ORDER BY embedding <=> $1");
  expect(positionAt(search.script.source, filterOffset(search))).toEqual({
    file: 'q.sql',
    line: 2,
    column: 27,
  });
});

test.each([
  [16, { implied: 'always', redundant: false }],
  [17, { implied: 'never', redundant: true }],
])('on Postgres %i, IS NOT NULL restated for a NOT NULL column gives %o', (version, proof) => {
  expect(proofOf('notes WHERE id IS NOT NULL', 'id IS NOT NULL', version)).toMatchObject(proof);
});
