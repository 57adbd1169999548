import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { detectLayout } from '../../src/project/migrations.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { anyEngine, placeOf, planIn, withSchema } from '../support/schema.js';

const START = 'CREATE EXTENSION vector; CREATE TABLE steps (at serial, name text);';
const step = (name) => `INSERT INTO steps (name) VALUES ('${name}');`;
const CONCURRENT = 'CREATE INDEX CONCURRENTLY ON steps (name);';
const NEVER = 'DROP TABLE steps;';
/** Postgres accepts LOCK only inside a transaction, so it shows that there is one. */
const LOCK = 'LOCK steps;';

const under = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));

/** Each project records the steps a, b and c, if it is applied as its own runner would apply it. */
const PROJECTS = [
  [
    'sql',
    {
      '1_start.sql': START,
      '2_a.sql': `${LOCK} ${step('a')}\n-- Rollback:\n-- ${NEVER}`,
      '2_a_down.sql': NEVER,
      '9_scale_down.SQL': `\uFEFF${step('b')}\r\n${CONCURRENT}`,
      '10_c.sql': `-- Rollback:\n-- ${NEVER}\nBEGIN; ${step('c')} COMMIT;`,
      'README.md': 'Not a migration.',
    },
  ],
  [
    'node-pg-migrate',
    {
      '1_start.sql': `-- Up Migration\n${START} ${step('a')}\n-- Down Migration\n${NEVER}`,
      '2_b.sql': LOCK + step('b') + step('c'),
    },
  ],
  [
    'golang-migrate',
    {
      '1_start.up.sql': START + LOCK + step('a'),
      '1_start.down.sql': NEVER,
      '2_index.up.sql': CONCURRENT,
      '9_b.up.pgsql': step('b'),
      '10_c.up.sql': step('c'),
      'embed.go': 'package migrations',
    },
  ],
  [
    'dbmate',
    {
      '01_start.sql': `-- A comment.\n-- migrate:up\n${START} ${LOCK} ${step('a')}\n-- migrate:down\n${NEVER}`,
      '10_b.sql': `-- migrate:up transaction:false\n${CONCURRENT}\n-- migrate:down\n${NEVER}\n-- migrate:up\n${step('b')}\n-- migrate:down`,
      '9_c.sql': `-- migrate:up\n${step('c')}\n-- migrate:down\n`,
    },
  ],
  [
    'goose',
    {
      '1_start.sql': `-- +goose Up\n-- +goose StatementBegin\n${START} SELECT 1\n-- +goose StatementEnd\n${LOCK} ${step('a')}\n-- +goose Down\n${NEVER}`,
      '9_b.sql': `-- +goose NO TRANSACTION\n-- +goose up\n${CONCURRENT} ${step('b')}`,
      '10_c.sql': `-- +goose Up\n-- +goose ENVSUB ON\n${step('${third}${UNSET_IN_TESTS:-}')}\n-- +goose ENVSUB OFF\nSELECT $x$ $y $x$;`,
    },
  ],
  [
    'flyway',
    {
      'V1__old.sql': NEVER,
      'B1_1__baseline.sql': START,
      'V1.1__covered.sql': NEVER,
      'later/V1.10__b.sql': step('b') + CONCURRENT,
      'later/V1.10__b.sql.conf': 'executeInTransaction=false',
      'V1_9__a.sql': LOCK + step('a'),
      'U1_9__a.sql': NEVER,
      'V2__skipped.sql': NEVER,
      'V2__skipped.sql.conf': 'shouldExecute = false',
      'R__c.sql': '-- ${flyway:timestamp} ${flyway:filename}\n' + step('${THIRD}'),
    },
  ],
  [
    'prisma',
    {
      'migration_lock.toml': 'provider = "postgresql"',
      '0_init/migration.sql': START + step('a'),
      '0_init/down.sql': NEVER,
      '20260101_b/migration.sql': step('b'),
      '20260101120000_c/migration.sql': step('c'),
      '20260102_index/migration.sql': CONCURRENT,
    },
  ],
  [
    'drizzle',
    {
      'meta/_journal.json': JSON.stringify({ entries: [{ tag: '0001_x' }, { tag: '0000_y' }] }),
      '0001_x.sql': `${START}--> statement-breakpoint\nSELECT 1\n--> statement-breakpoint\n${LOCK} ${step('a')}`,
      '0000_y.sql': step('b') + step('c'),
      '0002_abandoned.sql': NEVER,
    },
  ],
  [
    'drizzle',
    {
      '20260101000000_x/migration.sql': START + step('a'),
      '20260101000000_x/snapshot.json': '{}',
      '20260102000000_y/migration.sql': step('b') + step('c'),
    },
  ],
];

test.each(PROJECTS)('%s: the up halves apply in order', { tags: 'integration' }, (layout, files) =>
  withSchema(
    anyEngine,
    { migrations: 'db', placeholders: { third: 'c' } },
    under('db', files),
    async ({ plan, column, root }) => {
      expect(plan.migrations.layout.id).toBe(layout);
      expect(await detectLayout(join(root, 'db'))).toBe(layout);
      expect(await column('SELECT name FROM steps ORDER BY at')).toEqual(['a', 'b', 'c']);
    },
  ),
);

describe(
  'a failure has its place in the file, and the fix that suits the runner',
  { tags: 'integration' },
  () => {
    test.each([
      ['1_a.sql', `-- migrate:up\n${START}\n${CONCURRENT}`, '3:1', 'transaction:false'],
      ['1_a.sql', `-- +goose Up\n${START}\n  ${CONCURRENT}`, '3:3', 'NO TRANSACTION'],
      ['1_a.up.sql', `${START}\n${CONCURRENT}`, '2:1', 'file of its own'],
      ['V1__a.sql', "SELECT 'é${flyway:defaultSchema}', nope", '1:36', 'correct the migration'],
      ['1_a.sql', 'SELECT 1;\nSELECT auth.uid()', '2:8', 'schema.supabase'],
    ])('%s: %s', async (name, text, place, help) => {
      const failure = await failureOf(withSchema(anyEngine, { migrations: 'db' }, { [`db/${name}`]: text }));
      expect([placeOf(failure), failure.help]).toEqual([`db/${name}:${place}`, containing(help)]);
    });
  },
);

describe('an unclear folder is refused', () => {
  test.each([
    [
      { '1_a.up.sql': '', '2_b.sql': '-- +goose Up' },
      'db',
      'golang-migrate (1_a.up.sql) and goose (2_b.sql)',
    ],
    [{ 'V1__a.sql': '', '2_b.sql': '' }, 'db/2_b.sql', 'mixes layouts'],
    [{ '1_a.up.sql': '', '2_b.sql': '' }, 'db/2_b.sql', 'would skip'],
    [{ '1_a.up.sql': '', '01_b.up.sql': '' }, 'db/1_a.up.sql', 'same version'],
    [{ '1_a.sql': '-- migrate:up', '2_b.sql': 'SELECT 1' }, 'db/2_b.sql:1:1', 'no up marker'],
    [{ '1_a.sql': '-- +goose Up', '2_b.go': '' }, 'db/2_b.go', 'written in Go'],
    [
      { '1_a.sql': `-- +migrate Up\n-- +migrate Down\n${NEVER}` },
      'db/1_a.sql:2:1',
      'a format that advisor does not know',
    ],
    [{ '1_a.js': 'exports.up = (knex) => knex.raw("")' }, 'db/1_a.js', 'not for node-pg-migrate'],
    [{ '1_a.sql': `${START}\n-- Down\n${NEVER}` }, 'db/1_a.sql:2:1', 'a format that advisor does not know'],
    [{ '1_add.sql': '', '1_rollback.sql': '' }, 'db/1_rollback.sql', 'may be the down migration'],
    [{ '0001_initial.py': '' }, 'db/0001_initial.py', 'not SQL'],
    [{ '2026-01-01_a/up.sql': '' }, 'db/2026-01-01_a/up.sql', 'folder of its own'],
    [{ '1_a.sql': '', 'views.sql': '' }, 'db/views.sql', 'does not start with a number'],
    [{ 'V1__a.sql': '', 'V2_b.sql': '' }, 'db/V2_b.sql', 'would skip'],
    [{ 'meta/_journal.json': '{ "entries": [{ "tag": "0000_a" }] }' }, 'db/meta/_journal.json', 'not there'],
    [{ 'meta/_journal.json': '<<<<<<< HEAD' }, 'db/meta/_journal.json', 'not a Drizzle journal'],
    [{ 'README.md': '' }, 'db', 'no SQL, JS or TS migration'],
  ])('%j', (files, place, cause) =>
    inFolder(under('db', files), async (root) => {
      const failure = await failureOf(planIn(root, { migrations: 'db' }));
      expect([placeOf(failure), failure.message]).toEqual([place, containing(cause)]);
      expect(await detectLayout(join(root, 'db'))).toBeUndefined();
    }),
  );

  test('unless schema.layout settles it', () =>
    inFolder(under('db', { '1_a.up.sql': '', '1_a.down.sql': '', '2_b.sql': '' }), async (root) => {
      const { sources } = await planIn(root, { migrations: 'db', layout: 'sql' });
      expect(sources.map(({ file }) => file)).toEqual(['db/1_a.up.sql', 'db/2_b.sql']);
    }));
});

test('a placeholder without a value is refused, unless placeholders are off', () =>
  inFolder({ 'db/V1__a.sql': "SELECT '${name}'" }, async (root) => {
    expect(placeOf(await failureOf(planIn(root, { migrations: 'db' })))).toBe('db/V1__a.sql:1:9');
    expect((await planIn(root, { migrations: 'db', placeholders: false })).sources).toHaveLength(1);
  }));

test('the parent of a Flyway folder is not taken for one', () =>
  inFolder({ 'db/migration/2026/V1__a.sql': '', 'db/migration/V2__a.sql': '' }, async (root) => {
    expect(await detectLayout(join(root, 'db'))).toBeUndefined();
    expect(await detectLayout(join(root, 'db/migration'))).toBe('flyway');
  }));

test(
  'a migration may import from node-pg-migrate where the project has not installed it',
  { tags: 'integration' },
  async () => {
    const files = {
      'm/1_start.js': `import { PgLiteral } from 'node-pg-migrate';
      export const up = (pgm) => {
        pgm.sql('CREATE EXTENSION vector');
        pgm.createTable('t', { n: { type: 'int', default: new PgLiteral('6 * 7') } });
      };`,
    };
    const inserted = ({ column }) => column('INSERT INTO t DEFAULT VALUES RETURNING n');
    expect(await withSchema(anyEngine, { migrations: 'm' }, files, inserted)).toEqual(['42']);
  },
);

test(
  "Flyway's own placeholders need no value, and its user is the role that migrates",
  { tags: 'integration' },
  () => {
    const sql = `CREATE EXTENSION vector; CREATE TABLE t AS SELECT '\${flyway:user}' AS a, '\${flyway:workingDirectory}' AS b;
    ALTER TABLE t OWNER TO \${flyway:user}; GRANT USAGE ON SCHEMA \${flyway:defaultSchema} TO "\${FLYWAY:USER}";`;
    return withSchema(anyEngine, { migrations: 'm' }, { 'm/V1__a.sql': sql }, async ({ column }) => {
      expect(await column('SELECT a = session_user, b FROM t')).toEqual(['t', '.']);
    });
  },
);
