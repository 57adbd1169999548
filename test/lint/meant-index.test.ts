// A search with no vector index counts as exact on purpose only if nothing in the schema shows that it was meant to have one.
import { expect, test } from 'vitest';
import { runnableText } from '../../src/sql/syntax/rough-scan.js';
import { onFastestEngine } from '../support/engines.js';
import { fixed, HNSW, lintOf, NEAREST } from '../support/lint.js';
import { containing } from '../support/project.js';

const SWAP = 'ALTER TABLE notes RENAME embedding TO retired; ALTER TABLE notes ADD embedding vector(8)';
const IF_NOT_EXISTS = HNSW.replace('INDEX', 'INDEX IF NOT EXISTS');
const partition = (name, bound = `FOR VALUES IN ('${name}')`) =>
  `CREATE TABLE notes_${name} PARTITION OF notes ${bound}`;
const index = (name) => `CREATE INDEX ${name}_hnsw ON notes_${name} USING hnsw (embedding vector_cosine_ops)`;
const where = (condition) => NEAREST.replace('ORDER', `WHERE ${condition} ORDER`);
const byTenant = (names, ...migrations) => ({
  tables: `CREATE EXTENSION vector;
    CREATE TABLE notes (id bigint, tenant text, embedding vector(8)) PARTITION BY LIST (tenant);
    ${names.map((name) => partition(name)).join('; ')}`,
  migrations,
  sql: where('tenant = $2'),
});
const BY_DATE = {
  tables: `CREATE EXTENSION vector;
    CREATE TABLE notes (id bigint, tenant text, day date, embedding vector(8)) PARTITION BY RANGE (day);
    ${partition('old', "FOR VALUES FROM (MINVALUE) TO ('2001-01-01')")};
    ${partition('new', "FOR VALUES FROM ('2001-01-01') TO (MAXVALUE)")}`,
  migrations: [index('new')],
};

/** The project, what the finding says, and the number of the migration that it points at. */
const LOST = {
  'a column that is swapped': [{ migrations: [HNSW, SWAP] }, 'notes_hnsw followed a rename to retired', 3],
  'a column that is swapped, whose old index is then dropped': [
    { migrations: [HNSW, SWAP, 'DROP INDEX notes_hnsw'] },
    'drops notes_hnsw',
    4,
  ],
  'a table that is swapped': [
    { migrations: [HNSW, 'ALTER TABLE notes RENAME TO notes_old; CREATE TABLE notes (LIKE notes_old)'] },
    'notes_hnsw followed a rename to notes_old',
    3,
  ],
  'a column that gives way to one of another name': [
    {
      migrations: [HNSW, 'ALTER TABLE notes ADD next vector(16); ALTER TABLE notes DROP COLUMN embedding'],
      sql: NEAREST.replace('embedding', 'next'),
    },
    'notes_hnsw with the column embedding',
    3,
  ],
  'a table that gives way to one of another name': [
    {
      migrations: [HNSW, 'CREATE TABLE memos (LIKE notes); DROP TABLE notes'],
      sql: NEAREST.replace('notes', 'memos'),
    },
    'notes_hnsw with the table notes',
    3,
  ],
  'a build by format() whose error is caught': [
    {
      migrations: [
        `DO $$ BEGIN PERFORM 1 / 0; EXECUTE format('${HNSW.replace('ON notes', 'ON %I')}', 'notes'); EXCEPTION WHEN OTHERS THEN NULL; END $$`,
      ],
    },
    'does not take effect',
    2,
  ],
  'a DEFAULT partition that each search sorts': [
    { ...byTenant(['a'], index('a'), partition('rest', 'DEFAULT')), sql: NEAREST },
    'on notes_rest,',
    3,
  ],
  'a swap within one file': [
    { migrations: [`${HNSW}; ${SWAP}; ${IF_NOT_EXISTS}`] },
    'another index has that name',
    2,
  ],
  'a name that another index has': [
    { migrations: ['CREATE INDEX notes_hnsw ON owners (tenant)', IF_NOT_EXISTS] },
    'another index has that name',
    3,
  ],
  'a build that is never reached': [
    { migrations: [`DO $$ BEGIN PERFORM 1 / 0; EXECUTE '${HNSW}'; EXCEPTION WHEN OTHERS THEN NULL; END $$`] },
    'does not take effect',
    2,
  ],
  'a partition whose index is dropped': [
    byTenant(['a', 'b'], index('a'), index('b'), 'DROP INDEX b_hnsw'),
    'leaves notes_b without',
    4,
  ],
  'partitions that all lose their indexes': [
    byTenant(['a', 'b'], `${index('a')}; ${index('b')}`, 'DROP INDEX a_hnsw, b_hnsw'),
    'leaves notes_a and notes_b without',
    3,
  ],
  'a partition that comes after indexed ones': [
    byTenant(['a'], index('a'), partition('b')),
    'on notes_b,',
    3,
  ],
  'the one partition of three that was forgotten': [
    byTenant(['a', 'b', 'c'], index('a'), index('c')),
    'on notes_b,',
    1,
  ],
  'a partition that each search sorts': [{ ...BY_DATE, sql: where('tenant = $2') }, 'on notes_old,', 1],
};

const MEANT = {
  'a swapped column with a new index': { migrations: [HNSW, SWAP, HNSW.replace('notes_hnsw', 'next_hnsw')] },
  'a swapped column that is searched with + 0': {
    migrations: [HNSW, SWAP],
    sql: NEAREST.replace('BY d', 'BY (embedding <=> $1) + 0'),
  },
  'an index in a comment': { migrations: [`-- ${HNSW};\n/* ${HNSW}; */ SELECT 1`] },
  'an index in COMMENT ON': { migrations: [`COMMENT ON TABLE notes IS 'It''s small; later run ${HNSW}'`] },
  'a dropped table that another one replaced': {
    migrations: [
      `CREATE TABLE a (LIKE notes); ${HNSW.replaceAll('notes', 'a')}`,
      `CREATE TABLE b (LIKE a); ${HNSW.replaceAll('notes', 'b')}; DROP TABLE a`,
    ],
  },
  'an index on a table of the same name in another schema': {
    migrations: [
      `CREATE SCHEMA other; SET search_path = other, public; CREATE TABLE notes (embedding vector(8)); ${HNSW}`,
    ],
  },
  'a measured drop, after an older index was replaced': {
    migrations: [
      HNSW.replace('notes_hnsw', 'first'),
      `DROP INDEX first; ${HNSW}`,
      '-- advisor: measured without notes_hnsw\nDROP INDEX notes_hnsw',
    ],
  },
  'a DEFAULT partition': byTenant(['a', 'b'], index('a'), index('b'), partition('rest', 'DEFAULT')),
  'small tenants beside a large one': byTenant(['a', 'b', 'c'], index('a')),
  'a partition that is said to be exact': byTenant(
    ['a'],
    index('a'),
    `-- advisor: exact search on notes_b\n${partition('b')}`,
  ),
  'a partition that the filter rules out': { ...BY_DATE, sql: where('day > CURRENT_DATE - 30') },
};

test.each([
  ['1.py', `pass  # op.execute("${HNSW}")`, false],
  ['1.rb', `# don't ${HNSW}`, false],
  ['1.js', `// ${HNSW}`, false],
  ['1.py', `op.execute("SELECT '#'; ${HNSW}")`, true],
  ['1.sql', `SELECT 1 # 2, '--'; ${HNSW}`, true],
  ['1.sql', `DO $$ BEGIN RAISE NOTICE 'run ${HNSW}'; END $$`, false],
])('whether %s runs the statement in %s', (file, text, runs) => {
  expect(runnableText({ file, text }).includes(HNSW)).toBe(runs);
});

onFastestEngine('an index that was meant', (engine) => {
  test.each(Object.entries(LOST))(
    'is missed after %s, and the fix restores it',
    async (_, [project, says, step]) => {
      const { findings } = await lintOf(engine, project);
      expect(findings).toMatchObject([
        {
          rule: 'index-dropped',
          severity: 'error',
          message: containing(says),
          file: `migrations/00${step}_step.sql`,
        },
      ]);
      const mended = await lintOf(engine, fixed(project, findings[0].fix));
      expect(mended.findings).toEqual([]);
      expect(mended.queries[0].indexes).not.toEqual([]);
    },
  );

  test.each(Object.entries(MEANT))('is not missed for %s', async (_, project) => {
    expect((await lintOf(engine, project)).findings).toEqual([]);
  });

  test.each([
    ['notes_embedding_idx', 'error'],
    ['notes_retired_idx', 'warning'],
  ])('may be %s, on a column that nothing searches', async (name, severity) => {
    const migrations = [
      `ALTER TABLE notes ADD retired vector(8); CREATE INDEX ${name} ON notes USING hnsw (retired vector_cosine_ops)`,
    ];
    expect((await lintOf(engine, { migrations })).findings).toMatchObject([
      { rule: 'index-expression-mismatch', severity, message: containing(`${name} is on retired`) },
    ]);
  });
});
