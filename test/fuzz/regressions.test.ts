// Inputs that were once misread, or crashed a reader.
import { expect, test } from 'vitest';
import { parseCandidate } from '../../src/project/candidates/candidate.js';
import { parseConfig } from '../../src/project/config/read.js';
import { lex } from '../../src/project/extract/lex.js';
import { extractStatements } from '../../src/project/extract/statements.js';
import { readMigrations } from '../../src/project/migrations.js';
import { numberQuery } from '../../src/project/query.js';
import { readPsql } from '../../src/sql/syntax/psql.js';
import { failureOf, inFolder } from '../support/project.js';

const statementIn = (file, text) => numberQuery(extractStatements({ file, text })[0].read());
const scriptOf = (text) => readPsql({ file: 's.sql', text }).statements.map(({ source }) => source.text);

test('a quoted column of a for-each may hold a comma or a quote', () => {
  const text = `-- advisor: for-each "a, ""b", "it's"\nCREATE INDEX ON t (e) WHERE a = :'a, "b' AND b = :'it''s'`;
  expect(parseCandidate('c', { file: 'c.sql', text }, []).ddl[0].forEach.columns).toEqual(['a, "b', "it's"]);
});

test('an error below a rewrite of several lines has its own line', async () => {
  const text = '-- advisor: replaces recall\nSELECT 1\nFROM t;\nDROP INDX i;';
  expect(await failureOf(() => parseCandidate('c', { file: 'c.sql', text }, []))).toMatchObject({
    line: 4,
    column: 6,
  });
});

test('a key of the config that is itself a map is refused', async () => {
  expect(await failureOf(() => parseConfig({ file: 'a.yaml', text: '? <<: ' }))).toMatchObject({ line: 1 });
});

test("a string that opens beside a heredoc's tag moves nothing after it", () => {
  const text = '<<A"a\nb';
  expect(lex({ file: 'a.rb', text }).code).toHaveLength(text.length);
});

test('a word that looks like a stand-in stays as it is', () => {
  expect(statementIn('a.py', 'f"SELECT advisor_hole_7_ = {a}"').source.text).toBe(
    'SELECT advisor_hole_7_ = $1',
  );
});

test('an interpolation may be very long', () => {
  expect(statementIn('a.ts', `sql\`SELECT a = \${${'a'.repeat(80_000)}}\``).source.text).toBe(
    'SELECT a = $1',
  );
});

test('an escape that spells NUL is refused', async () => {
  expect(await failureOf(() => statementIn('a.py', '"SELECT \\x00"'))).toMatchObject({ line: 1, column: 9 });
});

test('psql ends comments and dollar quotes where Postgres does', () => {
  expect(scriptOf('-- a\u2028\\i b\nSELECT $😀$\\i c$😀$')).toEqual(['SELECT $😀$\\i c$😀$']);
});

test("a goose variable is not looked up among an object's methods", async () => {
  const files = { 'm/1_a.sql': '-- +goose Up\n-- +goose ENVSUB ON\nSELECT ${constructor:-1};' };
  const { list } = await inFolder(files, (root) => readMigrations(root, 'm'));
  expect(list[0].up[0].sql.text).toMatch(/SELECT 1;$/);
});
