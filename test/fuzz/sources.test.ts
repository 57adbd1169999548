import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { lex } from '../../src/project/extract/lex.js';
import { chooseReferenceName, findStatementsNamed } from '../../src/project/extract/names.js';
import { extractStatements } from '../../src/project/extract/statements.js';
import { numberQuery } from '../../src/project/query.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { answerOrError, holds, hostile, soup, textFrom } from './support.js';

const escaped = (special) => (text) => `"${text.replace(special, '\\$&').replaceAll('\n', '\\n')}"`;
const plain = escaped(/["\\]/g);

/** How each language starts a comment, joins strings and quotes any text. */
const LANGUAGES = {
  py: ['#', ' ', plain, (text) => `f${plain(text).replace(/[{}]/g, '$&$&')}`],
  ts: ['//', ' + ', plain, (text) => `\`${text.replace(/[`\\$]/g, '\\$&')}\``],
  go: ['//', ' + ', plain],
  java: ['//', ' + ', plain],
  kt: ['//', ' + ', escaped(/["\\$]/g)],
  rs: ['//', ' + ', plain, (text) => `r###"${text}"###`],
  cs: ['//', ' + ', plain, (text) => `@"${text.replaceAll('"', '""')}"`],
  rb: ['#', ' + ', escaped(/["\\#]/g), (text) => `'${text.replace(/['\\]/g, '\\$&')}'`],
  php: ['//', ' . ', escaped(/["\\$]/g), (text) => `'${text.replace(/['\\]/g, '\\$&')}'`],
};
const CONTENT = [...'"\'`\\{}$%(/*an', '#{', '${', '//', '<<A'];
const PIECES = [
  ...CONTENT,
  ...[
    '"""',
    'f"',
    'r#"',
    '$"',
    '@"',
    '%q(',
    '<<~A\n',
    '<<<A\n',
    '\nA\n',
    '\\0',
    '\\x00',
    '\\u{110000}',
    '\\ud800',
    ')',
    ' + ',
    ' . ',
  ],
  ...[
    'SELECT a FROM t ORDER BY e <=> ',
    '{q}',
    '${q}',
    '%s',
    '.format(',
    'K',
    '\nK = "1"\n',
    'def f():\n  ',
    'advisor_hole_7_',
  ],
];

describe.each(Object.entries(LANGUAGES))('%s', (ending, [comment, plus, ...quoters]) => {
  const file = `a.${ending}`;
  const quoted = fc.tuple(soup(CONTENT, 6), fc.constantFrom(...quoters));
  const programs = fc.tuple(quoted, fc.array(quoted, { maxLength: 3 })).map(([[decoy, quote], middle]) => {
    const pieces = [['SELECT a ', quoters[0]], ...middle, [' here', quoters[0]]];
    const string = pieces.map(([text, write]) => write(text)).join(plus);
    const text = `other = ${quote(decoy)};\n${comment} it's "here\nrecall = ${string};\n`;
    return { text, sql: pieces.map(([piece]) => piece).join('') };
  });

  test('a string is read back, and its positions lead to the file', () =>
    holds(programs, async ({ text, sql }) => {
      const [statement] = findStatementsNamed('recall', extractStatements({ file, text }));
      const { source } = statement.read();
      expect(source.text).toBe(sql);
      expect(textFrom(text, positionAt(source, sql.length - 'here'.length))).toBe('here";\n');
    }));

  const sound = fc.oneof(
    programs.map(({ text }) => text),
    fc
      .constantFrom('"§"', 'f"§"', '`§`', '$"§"', 'format!("§")', '<<~A\n§\nA\n', '"§" + q')
      .map(
        (form) =>
          `K = 5\nrecall = ${form.replace('§', () => "SELECT a FROM t WHERE b = '#{b}' ORDER BY e <=> ${q} LIMIT {K}")}\n`,
      ),
  );

  test('any text gives statements or a clear error', () =>
    holds(hostile(sound, PIECES), async (text) => {
      const source = { file, text };
      expect(lex(source).code).toHaveLength(text.length);
      const statements = extractStatements(source);
      for (const statement of statements) {
        const name = chooseReferenceName(statement, statements);
        if (name !== undefined) expect(findStatementsNamed(name, statements)).toEqual([statement]);
        await answerOrError(source, () => numberQuery(statement.read()));
      }
    }));
});
