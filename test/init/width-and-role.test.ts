// @module-tag integration
import { expect, test } from 'vitest';
import { containing } from '../support/project.js';
import { initOn } from './support.js';

const TABLE =
  'CREATE EXTENSION vector; CREATE TABLE notes (id int PRIMARY KEY, owner uuid, embedding vector);';
const near = (column) => `SELECT id FROM notes ORDER BY ${column} <=> $1 LIMIT 5`;

test('a column with no width gets one To do', async () => {
  const { report, text } = await initOn({
    'schema.sql': TABLE,
    'a.sql': near('embedding'),
    'b.sql': near('embedding'),
  });
  const line = 'columns: { notes.embedding: "embedding::vector(1536)" }';
  expect(report.findings).toMatchObject([{ rule: 'width-unknown', help: containing(line) }]);
  expect(text).toContain('# To do: notes.embedding has no fixed width');
  expect(report.advice).toMatch(/^Add the width/);
});

test('a cast in the statement gives the width', async () => {
  const { report } = await initOn({ 'schema.sql': TABLE, 'a.sql': near('embedding::vector(4)') });
  expect(report.findings).toEqual([]);
});

const SUPABASE = `${TABLE.replace('embedding vector', 'embedding vector(4)')}
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (owner = auth.uid());
CREATE FUNCTION match_notes(q vector) RETURNS SETOF int LANGUAGE sql AS $$ ${near('embedding').replace('$1', 'q')} $$;`;
const KEY = 'process.env.SUPABASE_SERVICE_ROLE_KEY';

test.each([
  ['service_role', `const db = createClient(\n  url,\n  ${KEY}\n);`],
  ['service_role', `const key = ${KEY};\nconst db = createClient(url, key);`],
  ['authenticated', `const admin = createClient(url, ${KEY});\nconst db = createClient(url, key);`],
  ['authenticated', `const db = createClient(url, ${KEY}, { global: { headers: { Authorization } } });`],
])("an RPC's role is %s, by its client's key: %#", async (role, client) => {
  const { keys } = await initOn({
    'supabase/migrations/1_notes.sql': SUPABASE,
    'a.ts': `${client}\nawait db.rpc('match_notes', { q });`,
  });
  const { role: guessed, settings } = keys.queries.match_notes;
  expect([guessed, settings === undefined]).toEqual([role, role === 'service_role']);
});

test.each([
  ['params', true],
  ['{ q, who }', false],
])('an argument with a default is a guess unless the code is seen to pass it: %s', async (given, isGuess) => {
  const { text } = await initOn({
    'schema.sql': `${TABLE.replace('embedding vector', 'embedding vector(4)')}
CREATE FUNCTION match_notes(q vector, who uuid DEFAULT NULL) RETURNS SETOF int LANGUAGE sql AS $$
  SELECT id FROM notes WHERE who IS NULL OR owner = who ORDER BY embedding <=> q LIMIT 5 $$;`,
    'a.ts': `await db.rpc('match_notes', ${given});`,
  });
  expect(text).toContain(`who: { scope: owner }${isGuess ? ' # guess: init did not see the code' : '\n'}`);
});
