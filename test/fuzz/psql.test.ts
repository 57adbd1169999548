import fc from 'fast-check';
import { expect, test } from 'vitest';
import { tokenize } from '../../src/sql/syntax/parse.js';
import { readPsql } from '../../src/sql/syntax/psql.js';
import { RoughScanner } from '../../src/sql/syntax/rough-scan.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { answerOrError, expectInside, holds, hostile, soup, textFrom } from './support.js';

const QUOTING = `' '' " $$ $a$ $é$ $😀$ $1 E' e \\' -- /* */ ; \\gexec \\. a 1 1. 1e ( ) , U& x`.split(' ');
const inside = soup(QUOTING, 5);
const constants = fc.oneof(
  inside.map((text) => `'${text.replaceAll("'", "''")}'`),
  inside.map((text) => `E'${text.replace(/['\\]/g, '\\$&')}'`),
  inside.map((text) => `$tag$${text} $tag$`),
  inside.map((text) => `1 AS "a${text.replaceAll('"', '""')}"`),
);
const rows = fc.array(inside.map((text) => `r${text.replaceAll('\n', '')}\n`)).map((lines) => lines.join(''));

/** Each part of a script as it is written, with the statement that it holds. */
const parts = fc.oneof(
  constants.map((value) => [`SELECT ${value};`, { text: `SELECT ${value}`, yields: false }]),
  constants.map((value) => [`SELECT ${value} \\gexec\n`, { text: `SELECT ${value}`, yields: true }]),
  rows.map((data) => [
    `COPY t FROM stdin;\n${data}\\.\n`,
    { text: 'COPY t FROM stdin', rows: data, yields: false },
  ]),
  inside.map((text) => [`-- ${text.replaceAll('\n', '')}\n`]),
  inside.map((text) => [`/* /* ${text.replace(/[/*]/g, '')} */ ' */`]),
  inside.map((text) => [`\\echo ${text.replaceAll('\n', '')}\n`]),
);
const scripts = fc.array(parts, { maxLength: 6 });
const written = (script) => script.map(([text]) => text).join('');

test('a script is read back statement by statement', () =>
  holds(scripts, async (script) => {
    const text = written(script);
    const { statements } = readPsql({ file: 's.sql', text });
    expect(statements.map(({ source, rows, yields }) => ({ text: source.text, rows, yields }))).toEqual(
      script.flatMap(([, statement]) => statement ?? []),
    );
    for (const { source } of statements) {
      expect(textFrom(text, positionAt(source, 0)).startsWith(source.text)).toBe(true);
    }
  }));

test("semicolons and backslashes are found where Postgres's scanner finds them", () =>
  holds(soup(QUOTING), async (text) => {
    const scanned = await answerOrError({ file: 's.sql', text }, tokenize);
    // Postgres joins strings that only a line end divides. psql, which reads by lines, does not.
    if (!scanned || /'\s*(--.*\s*)*\n\s*'/s.test(text)) return;
    const lexemes = new RoughScanner(text);
    const found = [];
    for (let lexeme; (lexeme = lexemes.next());) found.push(lexeme);
    const marks = (spans) => spans.map(({ start }) => start).filter((start) => ';\\'.includes(text[start]));
    expect(marks(found)).toEqual(marks(scanned.tokens));
  }));

const PIECES = [...QUOTING, 'SELECT 1', 'COPY t FROM stdin;', '\\c a\n', '\\c b\n', '\\i x\n', '\n\\.\n'];

test('any text gives statements or a clear error', () =>
  holds(hostile(scripts.map(written), PIECES), async (text) => {
    const file = { file: 's.sql', text };
    const { statements = [] } = (await answerOrError(file, readPsql)) ?? {};
    for (const { source } of statements) expectInside(file, positionAt(source, source.text.length));
  }));
