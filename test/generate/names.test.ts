import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { findDestination } from '../../src/commands/generate/destination.js';
import { MIGRATION_FORMATS } from '../../src/commands/generate/formats/formats.js';
import { lastVersionOrDate, versionsAfter } from '../../src/commands/generate/formats/numbering.js';
import { doBlock, inlineSql, oneLineLiteral } from '../../src/commands/generate/sql-text.js';
import { loadWithoutCorpora } from '../../src/project/project.js';
import {
  hashedIndexName,
  indexNamePrefix,
  memberName,
  memberNameSql,
  memberPattern,
  scopeIndexName,
  scopeIndexNameSql,
  scopeSetName,
  withoutScopeLabel,
} from '../../src/sql/index-names.js';
import { onFastestEngine, useDatabase } from '../support/engines.js';
import { failureOf, inFolder, projectFiles, schemaSql } from '../support/project.js';

const NOW = new Date('2026-03-04T05:06:07.089Z');

describe("a migration's number", () => {
  it.each([
    ['1700000000000_a.js', '1772600767089'],
    ['1700000000_a.sql', '1772600767'],
    ['20240101120000123_a.js', '20260304050607089'],
    ['20240101120000_a.sql', '20260304050607'],
    ['2024-01-01-120000_a.sql', '2026-03-04-050607'],
    ['20240101_2fa.sql', '20260304'],
    ['20990101120000_ahead-of-the-clock.sql', '20990101120001'],
    ['0099_2fa.sql', '0100'],
    ['9_a.sql', '10'],
  ])('after %s is %s', (name, version) => {
    expect(versionsAfter(lastVersionOrDate(['0_first.sql', name, 'README.md']), 1, NOW)).toEqual([version]);
  });
});

describe('a migration follows the code around it', () => {
  const NOTHING = { opening: [], builds: [], handover: [], drops: [], closing: [] };
  const written = (schema, files) =>
    inFolder(projectFiles({ config: { schema }, files }), async (root) => {
      const { format, folder, neighbours } = await findDestination(
        await loadWithoutCorpora(`${root}/advisor.yaml`),
        {},
        ['notes'],
      );
      const [file] = format.write({
        words: ['fix'],
        ...{ header: [], declarations: [], summary: [], notes: [], change: { builds: [], drops: [] } },
        up: NOTHING,
        down: NOTHING,
        neighbours,
        now: NOW,
      }).files;
      return `${folder.slice(root.length + 1)}/${file.name}\n${file.text}`;
    });
  const migrations = { migrations: 'db' };

  it.each([
    [
      migrations,
      { 'db/1_a.ts': 'export function up(pgm) {}' },
      /^db\/2_fix\.ts\n[^]*up\(pgm: MigrationBuilder\)/,
    ],
    [migrations, { 'db/1_a.cjs': 'exports.up = () => {}' }, /^db\/2_fix\.cjs\n[^]*exports\.up/],
    [
      migrations,
      {
        'db/1_a.sql': 'SELECT 1',
        'package.json': '{ "type": "module", "dependencies": { "node-pg-migrate": "9" } }',
      },
      /^db\/2_fix\.js\n[^]*export async/,
    ],
    [
      { file: 'schema.sql' },
      { 'package.json': '{ "devDependencies": { "node-pg-migrate": "9" } }' },
      /^migrations\/1772600767089_fix\.js\n[^]*exports\.up/,
    ],
    [{ file: 'schema.sql' }, {}, /^manual-migrations\/\d{14}_fix\.sql/],
    [
      { file: 'schema.sql' },
      { 'migrations/1_a.sql': `-- +goose Up\n${schemaSql()}` },
      /^migrations\/2_fix\.sql\n[^]*\+goose Up/,
    ],
    [
      { file: 'schema.sql' },
      { 'migrations/env.py': '' },
      /^manual-migrations\/\d{14}_fix\.sql\n[^]*ON_ERROR_STOP/,
    ],
    [migrations, { 'db/1_sign_up.sql': 'SELECT 1' }, /^db\/2_fix\.sql/],
    [migrations, { 'db/1_a_up.sql': 'SELECT 1', 'db/1_a_down.sql': 'SELECT 1' }, /^db\/2_fix_up\.sql/],
    [migrations, { 'db/V1__a.sql': 'SELECT 1', 'db/V2.SQL': 'SELECT 1' }, /^db\/V3__fix\.sql/],
    [{ command: 'alembic upgrade head' }, {}, /^manual-migrations\/\d{14}_fix\.sql/],
  ])('%o with %o', async (schema, files, expected) => {
    expect(await written(schema, files)).toMatch(expected);
  });

  const command = { command: 'migrate' };
  const revision = (id, parent) =>
    `revision: str = '${id}'\ndown_revision: Union[str, None] = ${parent}\n# vector`;
  const django = (dependencies, more = '') =>
    `class Migration(migrations.Migration):\n    dependencies = [${dependencies}]\n${more}    # VectorField`;

  it.each([
    [
      "Alembic's random ids, after a merge",
      {
        'db/alembic/versions/aaaaaaaaaaaa_a.py': revision('aaaaaaaaaaaa', 'None'),
        'db/alembic/versions/111111111111_m.py': revision(
          '111111111111',
          `(\n  'aaaaaaaaaaaa',\n  "bbbbbbbbbbbb",\n)`,
        ),
        'db/alembic/versions/bbbbbbbbbbbb_b.py': revision('bbbbbbbbbbbb', 'None'),
      },
      /^db\/alembic\/versions\/([0-9a-f]{12})_fix\.py\n[^]*revision = "\1"\ndown_revision = "111111111111"/,
    ],
    [
      "Alembic's counters",
      { 'alembic/versions/009_a.py': revision('009', 'None') },
      /^alembic\/versions\/010_fix\.py\n[^]*revision = "010"\ndown_revision = "009"/,
    ],
    [
      "Alembic's dated names",
      { 'alembic/versions/2024_01_31_0930-aaaaaaaaaaaa_a.py': revision('aaaaaaaaaaaa', 'None') },
      /^alembic\/versions\/2026_03_04_0506-[0-9a-f]{12}_fix\.py/,
    ],
    [
      'the Django app that has the table, under its own label',
      {
        'users/migrations/0001_initial.py': django(''),
        'kb/migrations/0001_initial.py': django('("auth", "0001_initial")', '    name = "Notes"\n'),
        'kb/migrations/0002_more.py': django(`("auth", "0001_initial"), ('knowledge', '0001_initial')`),
        'kb/migrations/0003_last.py': django('("knowledge", "0002_more")'),
      },
      /^kb\/migrations\/0004_fix\.py\n[^]*dependencies = \[\("knowledge", "0003_last"\)\]/,
    ],
    [
      "Django's squashed migration",
      {
        'kb/migrations/0001_initial.py': django(''),
        'kb/migrations/0001_squashed_0002_b.py': django(
          '',
          '    replaces = [("kb", "0001_initial"), ("kb", "0002_b")]\n',
        ),
        'kb/migrations/0002_b.py': django('("kb", "0001_initial")'),
      },
      /^kb\/migrations\/0003_fix\.py\n[^]*\("kb", "0001_squashed_0002_b"\)/,
    ],
    [
      "Rails's version, under a name that is free",
      {
        'db/migrate/20240101000000_advisor_fix.rb': 'class AdvisorFix < ActiveRecord::Migration[8.0] # notes',
      },
      /^db\/migrate\/20260304050607_advisor_fix_2\.rb\n[^]*class AdvisorFix2 < ActiveRecord::Migration\[8\.0\]/,
    ],
    [
      "TypeORM's switch, where it is in use",
      {
        'src/migration/1700000000000-A.ts':
          'class A implements MigrationInterface {\n  transaction = false; // notes\n}',
      },
      /^src\/migration\/1772600767089-AdvisorFix\.ts\n[^]*transaction = false/,
    ],
    [
      "Knex's TypeScript",
      { 'db/migrations/20240101000000_a.ts': `import { Knex } from 'knex'; // notes` },
      /^db\/migrations\/20260304050607_fix\.ts\n[^]*export const config = \{ transaction: false \}/,
    ],
    [
      "the Knex folder that names the table, with that folder's separator",
      {
        'db/migrations/20240101000000_a.js': 'exports.up = (knex) => knex.raw(`vector`)',
        'ee/migrations/20240101000000-a.js': 'exports.up = (knex) => knex.raw(`notes`)',
      },
      /^ee\/migrations\/20260304050607-fix\.js/,
    ],
    [
      "Kysely's counter of the day, beside a file that lists the migrations",
      {
        'migrations/2026-01-15_2_a.ts': `import { sql } from 'kysely';`,
        'migrations/index.ts': `export * from './2026-01-15_2_a';`,
      },
      /^migrations\/2026-03-04_1_fix\.ts/,
    ],
    [
      "Prisma's folder, wherever it is",
      { 'api/prisma/migrations/0_init/migration.sql': schemaSql() },
      /^api\/prisma\/migrations\/\d{14}_fix\/migration\.sql/,
    ],
  ])('%s', async (_, files, expected) => {
    expect(await written(command, files)).toMatch(expected);
  });

  it.each([
    [
      'Alembic',
      { 'versions/a.py': revision('a', 'None'), 'versions/b.py': revision('b', 'None') },
      'alembic merge',
    ],
    ['Django', { 'kb/migrations/0001_a.py': django(''), 'kb/migrations/0001_b.py': django('') }, '--merge'],
  ])('and is refused where %s has two last migrations', async (_, files, help) => {
    expect((await failureOf(written(command, files))).help).toContain(help);
  });

  it.each([
    ['dbmate', { 'db/9_a.sql': '-- migrate:up\nSELECT 1' }],
    ['Prisma', { 'db/init/migration.sql': 'SELECT 1' }],
  ])('and is refused where %s would sort it first', async (_, files) => {
    expect((await failureOf(written(migrations, files))).message).toContain('the runner sorts by name');
  });
});

it.each(['knex', 'alembic', 'rails'])('%s keeps a line break in a name as it is', (format) => {
  const step = { kind: 'changes', sql: 'ANALYZE "a\nb"' };
  const stages = {
    opening: [step],
    builds: [{ ...step, name: 'GUARD', sql: `${step.sql}, c` }],
    handover: [],
    drops: [],
    closing: [],
  };
  const [{ text }] = MIGRATION_FORMATS[format].write({
    ...{ words: ['fix'], header: [], declarations: [], notes: [], now: NOW },
    ...{ up: stages, down: stages, neighbours: { names: [], files: [] } },
  }).files;
  expect(text.match(/"a\n */g)).toEqual(['"a\n', '"a\n', '"a\n']);
});

onFastestEngine('any text', (engine) => {
  const database = useDatabase(engine, 'SELECT 1');
  const piece = fc.oneof(
    fc.constantFrom("'", '\\', '$$', '$sql$', '$', '\n', '\r', '\u2028', '\x7f', '.', '('),
    fc.string({ unit: 'binary' }),
  );
  const anyText = fc.array(piece).map((pieces) => pieces.join('').replaceAll('\0', ''));
  const holds = (check) => fc.assert(fc.asyncProperty(anyText, check), { seed: 1, numRuns: 150 });

  it('stays itself in a literal, on one line, and inside a DO block', () =>
    holds(async (value) => {
      expect(oneLineLiteral(value)).not.toMatch(/[\n\r\u2028]/);
      await database().query(doBlock(`PERFORM set_config('test.value', ${oneLineLiteral(value)}, false);`));
      const [row] = await database().query(
        `SELECT current_setting('test.value') AS stored, ${inlineSql(value)} AS quoted`,
      );
      expect(row).toEqual({ stored: value, quoted: value });
    }));

  it('gives names that fit, and that Postgres works out the same', () =>
    holds(async (value) => {
      const prefix = indexNamePrefix(hashedIndexName(value, value));
      const name = memberName(prefix, [value, 'b']);
      const [row] = await database().query(
        `SELECT (${memberNameSql('$1::text', ['$2::text', `'b'`])})::name::text AS name, $3 ~ $4 AS matches`,
        [prefix, value, name, memberPattern(prefix)],
      );
      expect(row).toEqual({ name, matches: true });
    }));

  it("gives a scope's index a name that fits, and that Postgres works out the same", () =>
    holds(async (value) => {
      const set = scopeSetName(value, value);
      const name = scopeIndexName(set, [value, 'B']);
      const sql = scopeIndexNameSql(set, ['$1::text', `'B'`], oneLineLiteral);
      expect(await database().query(`SELECT (${sql})::name::text AS name`, [value])).toEqual([{ name }]);
      expect(withoutScopeLabel(set, name)).toBe(memberName(set, [value, 'B']));
    }));
});
