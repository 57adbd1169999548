// @module-tag integration
// Capturing again follows the application, and keeps every edit of the user's.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { init, lint } from '../../src/index.js';
import { edit } from '../support/git.js';
import { inFolder } from '../support/project.js';
import { anyEngine } from '../support/schema.js';
import { captureIn, NOTES, read, readCaptured, readWritten, rulesOf, script, SEARCH } from './support.js';

const STATEMENT = 'advisor/captured/queries/notes_by_tenant.sql';
const SCHEMA = 'advisor/captured/schema.sql';
const sending = (sql = SEARCH, setup = '', limit = 5) =>
  script(
    `await db.query(NOTES + ${JSON.stringify(setup)}); await db.query(${JSON.stringify(sql)}, ['a', VECTOR, ${limit}])`,
  );
const WIDER = SEARCH.replace('id', 'id, body');

/** Captures the usual search, makes the edits, and captures again with the config's command. */
const recapture = (edits, inspect, files = {}) =>
  inFolder({ ...sending(), ...files }, async (root) => {
    await captureIn(root);
    edit(root, edits);
    const before = readWritten(root);
    return inspect({ report: await captureIn(root, { command: [] }), ...readCaptured(root), root, before });
  });
const statusesOf = ({ queries }) => queries.map(({ name, status }) => `${name} ${status}`);
const inConfig = (before, after) => ({ 'advisor.yaml': (text) => text.replace(before, after) });

test('the same application changes no file', () =>
  recapture({}, ({ report, root, before }) => {
    expect([report.files, statusesOf(report)]).toEqual([[], ['notes_by_tenant unchanged']]);
    expect(readWritten(root)).toBe(before);
  }));

test("a changed statement keeps its name, and the user's keys, comments and spelling stay", () => {
  const own = "# Ours.\ngenerate:\n  scopes: { tenant: [007, 9007199254740993, '1e3'] } # Keep these.\n";
  const edits = {
    ...sending(WIDER, 'SET hnsw.ef_search = 90', 8),
    ...inConfig(/( +)params:/, '$1fallback: exact # We retry.\n$&'),
  };
  return recapture(
    edits,
    ({ report, queries, root }) => {
      expect(statusesOf(report)).toEqual(['notes_by_tenant updated']);
      expect(queries).toMatchObject([
        { text: WIDER, fallback: 'exact', params: { 3: { value: 8 } }, settings: { 'hnsw.ef_search': 90 } },
      ]);
      expect(read(root, 'advisor.yaml')).toContain('fallback: exact # We retry.');
      expect(read(root, 'advisor.yaml').replace(/\[ | \]/g, (each) => each.trim())).toContain(own);
    },
    { 'advisor.yaml': own },
  );
});

test('a setting that the application no longer makes is taken out', () =>
  recapture(
    sending(),
    ({ queries }) => expect(queries[0].settings).toBeUndefined(),
    sending(SEARCH, 'SET hnsw.ef_search = 90'),
  ));

test("the user's value wins over a new one, and the conflict is reported", () =>
  recapture({ ...inConfig('value: 5', 'value: 50'), ...sending(SEARCH, '', 8) }, ({ report, queries }) => {
    expect(queries).toMatchObject([{ params: { 3: { value: 50 } } }]);
    expect(rulesOf(report)).toEqual(['warning capture-stale']);
  }));

test('a renamed query is followed', () =>
  recapture({ ...inConfig('notes_by_tenant:', 'recall:'), ...sending(WIDER) }, ({ queries }) => {
    expect(queries).toMatchObject([{ name: 'recall', text: WIDER }]);
  }));

test('an edited statement stays, and the changed one is added beside it', () =>
  recapture({ [STATEMENT]: (text) => `-- Ours.\n${text}`, ...sending(WIDER) }, ({ report, queries }) => {
    expect(queries.map(({ text }) => text)).toEqual([`-- Ours.\n${SEARCH}`, WIDER]);
    expect(report.findings).toMatchObject([{ rule: 'capture-stale', file: STATEMENT }]);
  }));

test('an edited schema stays, and is reported once the real one has changed', () =>
  recapture(
    { [SCHEMA]: (text) => `${text}-- Ours.\n`, ...sending(SEARCH, 'CREATE INDEX ON notes (tenant)') },
    ({ report, schema }) => {
      expect(schema).toMatch(/-- Ours.\n$/);
      expect(report.findings).toMatchObject([{ rule: 'capture-stale', file: SCHEMA }]);
    },
  ));

const OTHER =
  'SELECT id, meta, created_at, status FROM notes WHERE body IS NOT NULL ORDER BY embedding <-> $1 LIMIT 3';
const BOTH = script(
  `await db.query(NOTES); await search(db); await db.query(${JSON.stringify(OTHER)}, [VECTOR])`,
);

test('a search that is no longer sent is removed', () =>
  recapture(
    sending(),
    ({ report, queries, root }) => {
      expect([statusesOf(report), queries.length]).toEqual([
        ['notes_by_tenant unchanged', 'notes_search removed'],
        1,
      ]);
      expect(readWritten(root)).not.toContain('notes_search');
    },
    BOTH,
  ));

test('a query that the user has taken out does not come back', () =>
  recapture(
    inConfig(/ {2}notes_search:\n(?: {4}.*\n)+/, ''),
    ({ queries }) => expect(queries.map(({ name }) => name)).toEqual(['notes_by_tenant']),
    BOTH,
  ));

test('a failing command removes nothing', () =>
  recapture(
    script('await db.query(NOTES); await search(db); process.exit(1)'),
    ({ report, queries }) => expect([report.outcome, queries.length]).toEqual(['incomplete', 2]),
    BOTH,
  ));

test.each([
  ['under other settings', sending(SEARCH, 'SET hnsw.ef_search = 10')],
  ['with another LIMIT', sending(SEARCH, '', 200)],
])('a statement that the config reads from the source is not copied, unless it runs %s', (_, changed) => {
  const files = {
    'advisor.yaml':
      'schema: { file: own.sql }\nqueries: { recall: { sql: recall.sql, params: { 3: { value: 5 } } } }\n',
    'own.sql': NOTES,
    'recall.sql': SEARCH,
    'src/tune.js': "export const TUNE = 'SET hnsw.ef_search = 10';",
  };
  return recapture(
    changed,
    ({ before, queries }) => {
      expect(before).not.toContain('captured');
      expect(queries.map(({ name }) => name)).toEqual(['recall', 'notes_by_tenant']);
    },
    files,
  );
});

test("capture completes the config with which init hands over, and covers the code's one search", () => {
  const files = {
    ...sending(),
    'package.json': JSON.stringify({
      scripts: { test: 'node tests/run.cjs' },
      dependencies: { 'drizzle-orm': '*' },
    }),
    'tests/store.test.js': "test('search', () => {});",
    'src/store.js':
      "import { cosineDistance } from 'drizzle-orm';\nexport const find = (q) => db.select().orderBy(cosineDistance(notes.embedding, q));",
  };
  return inFolder(files, async (root) => {
    const options = { ...anyEngine, config: join(root, 'advisor.yaml') };
    expect((await init(options)).next).toEqual([expect.stringMatching(/^advisor capture /)]);
    await expect(captureIn(root, { command: [] })).rejects.toThrow('init guessed this command');
    await captureIn(root);
    expect(read(root, 'advisor.yaml')).not.toMatch(/# guess|To do/);
    expect(await lint(options)).toMatchObject({ uncovered: [], caveats: [] });

    edit(root, { 'src/admin.js': files['src/store.js'] });
    expect((await lint(options)).uncovered).toMatchObject([{ mayBeCaptured: true }, { mayBeCaptured: true }]);
  });
});

test("the user's comment on a value outlasts a new value", () =>
  recapture(
    { ...inConfig('value: 5 }', '$& # The size of a page.'), ...sending(SEARCH, '', 8) },
    ({ root }) => {
      expect(read(root, 'advisor.yaml')).toContain('{ value: 8 } # The size of a page.');
    },
  ));

test.each([
  ['renamed', inConfig('notes_search:', 'ours:')],
  ['commented on', inConfig('  notes_search:', '  # Ask the search team.\n$&')],
])('a query that the user has %s is not removed', (_, edits) =>
  recapture(
    { ...sending(), ...edits },
    ({ report, queries }) =>
      expect([rulesOf(report), queries.length]).toEqual([['warning capture-stale'], 2]),
    BOTH,
  ),
);

test("an edit of the config's command keeps its searches", () =>
  recapture({ ...inConfig('node tests', 'node ./tests'), ...sending(WIDER) }, ({ report }) => {
    expect(statusesOf(report)).toEqual(['notes_by_tenant updated']);
  }));

test.each([
  [30, 'unchanged'],
  [1, 'updated'],
])('a bound of 30 days ago, captured again as %i days ago, is %s', (days, status) => {
  const since = (age) =>
    script(`await db.query(NOTES);
      await db.query(SEARCH.replace('ORDER', 'AND created_at > $4 ORDER'), ['a', VECTOR, 5, new Date(Date.now() - ${age} * 864e5)])`);
  return recapture(
    since(days),
    ({ report }) =>
      expect([statusesOf(report), report.files.length > 0]).toEqual([
        [`notes_by_tenant ${status}`],
        days === 1,
      ]),
    since(30),
  );
});
