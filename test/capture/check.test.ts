// @module-tag integration
// With capture in the config, check measures what each side of a pull request sends.
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { formatReport } from '../../src/index.js';
import { checkIn, commit, edit, findingFor, git, startRepository, summaryOf } from '../support/git.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { captureIn, inApp, lacksLibraries, read, script, SEARCH } from './support.js';

afterEach(() => vi.unstubAllEnvs());

const SMOKE = { profile: 'smoke' };
const errorsOf = (report) => summaryOf(report).map((each) => each.split(' ')[0]);

test.skipIf(lacksLibraries({ language: 'node' }))(
  'a Drizzle call that now sorts by 1 - distance fails, with both statements',
  () =>
    inApp('drizzle', async (root) => {
      await captureIn(root, { command: 'node search.test.js' });
      startRepository(root);
      edit(root, {
        'store.js': (text) =>
          text
            .replace('cosineDistance, eq', 'cosineDistance, desc, eq')
            .replace('.orderBy(distance)', '.orderBy(desc(sql`1 - (${distance})`))'),
      });
      const report = await checkIn(root, SMOKE);
      expect([report.outcome, errorsOf(report)]).toEqual(['fail', ['order-not-indexable']]);
      expect(findingFor(report, 'capture-stale').message).toContain('has changed articles_by_org_id');
      for (const format of ['text', 'markdown']) {
        expect(formatReport(report, format, { verbose: true })).toMatch(
          /In the base\n.*order by "articles"."embedding" <=> \$3 limit[^]*With this change\n.*order by 1 - \(/,
        );
      }
      expect(git(root, 'status', '--porcelain')).toBe('M store.js');
    }),
);

const app = (setup = '', sql = SEARCH, values = ['a', '[1,2,3,4,5,6,7,8]', 5]) =>
  script(
    `await db.query(NOTES.replace('(3)', '(8)') + ${JSON.stringify(setup)}); await db.query(${JSON.stringify(sql)}, ${JSON.stringify(values)})`,
  );
const SMALL =
  'capture: node tests/run.cjs\nproductionRows: 400\ncorpora: { tiny: { kind: adversarial, inScope: 200, decoys: 200 } }\n';
const ITERATIVE = 'SET enable_sort = off; SET hnsw.iterative_scan = strict_order; SET hnsw.ef_search = 1000;';

const checkCaptured = (base, head, { isSaved = true } = {}) =>
  inFolder({ ...base, 'advisor.yaml': SMALL }, async (root) => {
    if (isSaved) await captureIn(root);
    startRepository(root);
    edit(root, head);
    return checkIn(root);
  });

test('a setting that the code no longer makes fails, even if nothing captured was ever saved', async () => {
  const report = await checkCaptured(app(ITERATIVE), app('SET enable_sort = off'), { isSaved: false });
  expect(report.outcome).toBe('fail');
  expect(report.findings[0].message).toContain('no longer sets hnsw.');
});

test('an index that the code no longer builds fails', async () => {
  const report = await checkCaptured(app(ITERATIVE), app(`${ITERATIVE} DROP INDEX notes_hnsw`));
  expect(errorsOf(report)).toEqual(['index-dropped']);
  expect(findingFor(report, 'capture-stale').message).toContain('creates a different schema');
});

test('a search that is rewritten beyond recognition is still paired, so that its lost filter fails', async () => {
  const columns = 'id tenant status body meta created_at'.split(' ').map((name) => `"notes"."${name}"`);
  const sql = `select ${columns.join()} from "notes" order by "notes"."embedding" <=> $1 limit $2`;
  const report = await checkCaptured(app(ITERATIVE), app(ITERATIVE, sql, ['[1,2,3,4,5,6,7,8]', 5]));
  expect(errorsOf(report)).toContain('scope-removed');
  expect(report.statements).toMatchObject([{ base: SEARCH, head: sql }]);
});

test("a value of the user's does not hide what the change does to it", async () => {
  const files = { ...app('SET enable_sort = off; SET hnsw.ef_search = 900'), 'advisor.yaml': SMALL };
  await inFolder(files, async (root) => {
    await captureIn(root);
    edit(root, { 'advisor.yaml': (text) => text.replace('900', '1000') });
    startRepository(root);
    edit(root, app('SET enable_sort = off; SET hnsw.ef_search = 2'));
    expect(errorsOf(await checkIn(root))).toContain('limit-exceeds-ef-search');
  });
});

test.each([
  ['config', 'advisor.yaml', app('SET enable_sort = off')],
  [
    'statement',
    'advisor/captured/queries/notes_by_tenant.sql',
    app(ITERATIVE, SEARCH.replace(/embedding <=> \$2/, '1 - ($&) DESC')),
  ],
])('an old %s that is kept beside a new record does not hide the change', (_, file, head) =>
  inFolder({ ...app(ITERATIVE), 'advisor.yaml': SMALL }, async (root) => {
    await captureIn(root);
    startRepository(root);
    edit(root, head);
    await captureIn(root);
    git(root, 'checkout', file);
    expect((await checkIn(root)).outcome).toBe('fail');
  }),
);

test('a search that can no longer be measured is no pass', async () => {
  const both = (ending) =>
    script(`await db.query(NOTES); await db.query(SEARCH + '${ending}', ['a', VECTOR, 5]);
    await db.query('SELECT id FROM notes ORDER BY embedding <=> $1 LIMIT 3', [VECTOR])`);
  expect((await failureOf(checkCaptured(both(''), both(' FOR SHARE')))).message).toContain(
    'notes_by_tenant is no longer captured',
  );
});

test('a change that leaves the searches alone passes without measuring', async () => {
  expect(await checkCaptured(app(), { 'README.md': 'Hello' })).toMatchObject({
    outcome: 'unchanged',
    findings: [],
  });
});

test('stale files are reported, and a fault that the base sends too is not blamed on the change', () =>
  inFolder({ ...app(ITERATIVE), 'advisor.yaml': SMALL }, async (root) => {
    await captureIn(root);
    edit(root, app('SET enable_sort = off'));
    startRepository(root);
    edit(root, { 'README.md': 'Hello' });
    commit(root);
    const saved = read(root, 'advisor.yaml');
    expect(await checkIn(root)).toMatchObject({
      outcome: 'pass',
      findings: [{ rule: 'capture-stale', severity: 'warning' }],
    });
    expect(read(root, 'advisor.yaml')).toBe(saved);
  }));

test('a command that fails is no pass', async () => {
  const failing = script('await db.query(NOTES); await search(db); process.exit(1)');
  expect((await failureOf(checkCaptured(app(), failing))).message).toContain('exited with status 1');
});

test('a command that init only guessed is never run', () =>
  inFolder({ 'advisor.yaml': 'capture: touch ran # guess: it runs the tests\n' }, async (root) => {
    startRepository(root);
    expect(await failureOf(checkIn(root))).toMatchObject({
      message: containing('init guessed this command'),
    });
    expect(git(root, 'status', '--porcelain')).toBe('');
  }));

test.skipIf(lacksLibraries({ language: 'python' }))(
  "the base's tests import the base's code, even if the head's is installed",
  () => {
    const files = {
      'advisor.yaml': SMALL.replace(
        'node tests/run.cjs',
        `'"${process.env.ADVISOR_TEST_PYTHON}" tests/run.py'`,
      ),
      '.gitignore': '__pycache__\n',
      'pyproject.toml': '',
      'src/store.py': "ORDER = 'embedding <=> %s'",
      'tests/run.py': `import psycopg, store
db = psycopg.connect(autocommit=True)
db.execute("CREATE EXTENSION vector; CREATE TABLE notes (id int PRIMARY KEY, embedding vector(2)); CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops)")
db.execute(f"SELECT id FROM notes ORDER BY {store.ORDER} LIMIT 5", ["[1,2]"])`,
    };
    return inFolder(files, async (root) => {
      startRepository(root);
      vi.stubEnv('PYTHONPATH', join(root, 'src'));
      edit(root, { 'src/store.py': "ORDER = '1 - (embedding <=> %s) DESC'" });
      expect(errorsOf(await checkIn(root))).toEqual(['order-not-indexable']);
    });
  },
);
