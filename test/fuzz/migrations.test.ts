import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readMigrations } from '../../src/project/migrations.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { inFolder } from '../support/project.js';
import { answerOrError, expectInside, holds, hostile, textFrom } from './support.js';

const VALUES = { placeholders: { name: 'filled' } };
const PIECES = [
  ...['Up', 'Down', 'NO TRANSACTION', 'StatementEnd', 'ENVSUB ON', 'ENVSUB OFF'].map(
    (word) => `\n-- +goose ${word}\n`,
  ),
  ...['\n-- migrate:up\n', '\n-- migrate:down\n', ' transaction:false', '\n-- Up Migration\n', '\n-- down\n'],
  ...[
    '${name}',
    '${other}',
    '${a:-b}',
    '${a?b}',
    '$constructor',
    '${__proto__}',
    '${',
    '}',
    '$$',
    '--',
    '/*',
    '*/',
    'a;',
  ],
];

const statements = (word) =>
  fc.array(fc.constantFrom(`SELECT '${word} é😀';\n`, `-- ${word}\n`, `SELECT '${word} \${name}';\n`, '\n'), {
    maxLength: 4,
  });
const halves = fc
  .tuple(statements('up'), statements('down'))
  .map((both) => both.map((lines) => lines.join('')));

/** The name of a file, how its halves are written, and whether placeholders are filled in. */
const LAYOUTS = {
  goose: ['1_a.sql', (up, down) => `-- +goose Up\n-- +goose ENVSUB ON\n${up}-- +goose Down\n${down}`, true],
  dbmate: ['1_a.sql', (up, down) => `-- migrate:up\n${up}-- migrate:down\n${down}`, false],
  flyway: ['V1__a.sql', (up) => up, true],
  sql: ['1_a.sql', (up) => up, false],
};

const sectionsOf = (name, content) =>
  inFolder({ [`m/${name}`]: content }, async (root) => {
    const { layout, list } = await readMigrations(root, 'm', VALUES);
    return { layout: layout.id, sections: list.flatMap(({ up }) => up.map(({ sql }) => sql)) };
  });

const SAVED = [
  (text) => text,
  (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}`,
  (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r')}`, 'utf16le'),
];

test.each(Object.entries(LAYOUTS))(
  '%s: just the up half is read, however it is saved',
  (id, [name, write, fills]) =>
    holds(halves, fc.constantFrom(...SAVED), async ([up, down], save) => {
      const text = write(`${up}SELECT here;\n`, down);
      const { layout, sections } = await sectionsOf(name, save(text));
      const [sql] = sections;
      expect([layout, sections.length]).toEqual([id, 1]);
      expect(sql.text.replace(/^-- (\+goose|migrate:).*\n/gm, '')).toBe(
        `${fills ? up.replaceAll('${name}', 'filled') : up}SELECT here;\n`,
      );
      expect(textFrom(text, positionAt(sql, sql.text.indexOf('here')))).toMatch(/^here/);
    }),
);

test.each(Object.entries(LAYOUTS))('%s: any text gives sections or a clear error', (id, [name, write]) => {
  const sound = halves.map((both) => write(...both));
  return holds(hostile(sound, PIECES), async (content) => {
    const file = { file: `m/${name}`, text: content };
    const read = () =>
      inFolder({ [file.file]: content }, (root) => readMigrations(root, 'm', { ...VALUES, layout: id }));
    for (const { sql } of (await answerOrError(file, read))?.list[0].up ?? []) {
      expect(sql.text).not.toMatch(/native code|\[object/);
      expectInside(file, positionAt(sql, sql.text.length));
    }
  });
});
