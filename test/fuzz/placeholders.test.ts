import fc from 'fast-check';
import { expect, test } from 'vitest';
import { numberQuery } from '../../src/project/query.js';
import { findNodes, parseScript } from '../../src/sql/syntax/parse.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { answerOrError, holds, hostile, textFrom } from './support.js';

const STYLES = [
  (n) => `$${n}`,
  (n) => `?${n}`,
  (n) => `:p${n}`,
  (n) => `@p${n}`,
  (n) => `%(p${n})s`,
  (n) => `\${p${n}}`,
  (n) => `sqlc.arg(p${n})`,
  () => '%s',
  () => '?',
];
/** Each § is a placeholder. The rest only look like one. */
const TERMS = [
  ...['§', 'a=§', 'e<=>§', '§::int', 'f(§, §)', 'ARRAY[§]', 'a BETWEEN § AND §', 'f(x => §)', '-§', '§||§'],
  ...['CASE WHEN § THEN § ELSE § END', 'a LIKE §', 'm ? §', "'é😀' < §", '(SELECT § LIMIT §)', 'a =\n§'],
  ...[
    "':a ? $9 @b'",
    '"?"',
    '$$ :a $$',
    'a[1:n]',
    'a::text',
    'm ?| b',
    'a /* :a ? */',
    'a -- $9\n',
    "E'\\' ?'",
  ],
];
const PIECES =
  `SELECT FROM IN NOT LIMIT ARRAY a e ( ) [ ] , ; ' " $$ -- /* */ : :: :a ? ?? ?1 \\? % %% %s %(a)s @ @a $ $0 $1 $2 $99999999999 \${a} <=> = '[1,2]' '[3.5]' ::vector`
    .split(' ')
    .flatMap((piece) => [piece, `${piece} `]);

const filled = (terms, write) => {
  let n = 0;
  return `SELECT ${terms.join(', ').replaceAll('§', () => write(++n))}, here`;
};
const terms = fc.array(fc.constantFrom(...TERMS), { minLength: 1, maxLength: 6 });
const styles = fc.constantFrom(...STYLES);
const statements = fc.tuple(terms, styles).map((chosen) => filled(...chosen));

test('every style gives the same statement, whose positions lead back to the file', () =>
  holds(terms, styles, async (chosen, style) => {
    const text = filled(chosen, style);
    const { source } = numberQuery({ source: { file: 'q.sql', text } });
    expect(source.text).toBe(filled(chosen, STYLES[0]));
    expect(textFrom(text, positionAt(source, source.text.lastIndexOf('here')))).toBe('here');
  }));

test('any text gives a statement with just the parameters that are listed, or a clear error', () =>
  holds(hostile(statements, PIECES), async (text) => {
    const answer = await answerOrError({ file: 'q.sql', text }, (source) => numberQuery({ source }));
    if (!answer) return;
    const used = findNodes(parseScript(answer.source).statements, 'ParamRef').map(({ number }) => number);
    expect(new Set(used)).toEqual(new Set(answer.placeholders.map((_, index) => index + 1)));
  }));
