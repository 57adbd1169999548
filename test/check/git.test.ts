// What check asks of git, and what it leaves as it was.
// @module-tag integration
import { mkdirSync, readdirSync, readFileSync, statSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { describe, expect, it } from 'vitest';
import { advisor, ROOT } from '../support/cli.js';
import {
  checkChange,
  checkIn,
  commit,
  edit,
  git,
  inConfig,
  inRepository,
  inStatement,
  migration,
  NEXT,
  ONE_GRAPH,
  project,
  startRepository,
  summaryOf,
} from '../support/git.js';
import { FIRST, runProgram, succeeded } from '../support/production.js';
import { containing, failureOf, inFolder, projectFiles, RECALL } from '../support/project.js';

const HEALTHY = project({ query: { fallback: 'exact' } });
const DROP = migration('DROP INDEX notes_hnsw;');
const within = (folder, files) =>
  Object.fromEntries(Object.entries(files).map(([name, text]) => [`${folder}/${name}`, text]));

/** Starting Postgres from a folder that is not there would fail. */
const withoutPostgres = (files, edits) => checkChange(files, edits, {}, { pgBin: 'nowhere' });

describe('nothing is run', () => {
  const inCode = projectFiles({
    query: { sql: 'store.py#RECALL' },
    files: { 'store.py': `RECALL = """${RECALL}"""\n` },
  });
  it.each([
    ['for no change', HEALTHY, {}],
    ['for other files', HEALTHY, { 'README.md': 'Hello', 'candidates/new.sql': 'SELECT 1' }],
    ['for a comment in the config', HEALTHY, { 'advisor.yaml': (text) => `# Hello\n${text}` }],
    ['for other line ends', HEALTHY, { 'recall.sql': (text) => `\uFEFF${text.replaceAll('\n', '\r\n')}` }],
    ["for the rest of the statement's source file", inCode, { 'store.py': (text) => `import os\n${text}` }],
    [
      'beside a JS migration that imports only its runner',
      {
        ...HEALTHY,
        'migrations/1700000000001_a.js':
          "/** @type {import('node-pg-migrate').MigrationBuilder} */\nexport const up = () => {};",
      },
      { 'README.md': 'Hello' },
    ],
  ])('%s', async (_, files, edits) => {
    expect(await withoutPostgres(files, edits)).toMatchObject({
      outcome: 'unchanged',
      findings: [],
      slices: [],
    });
  });
});

describe('a change is seen', () => {
  const helped = {
    ...HEALTHY,
    '.gitignore': 'node_modules\n',
    'node_modules/noop/index.js': 'module.exports = (sql) => sql;',
    'lib/sql.js': "export const SQL = 'SELECT 1';",
    'migrations/1700000000001_a.js':
      "import noop from 'noop';\nimport { SQL } from '../lib/sql.js';\nexport const up = (pgm) => pgm.sql(noop(SQL));",
  };

  it('in a file that a migration imports, and the base finds what is installed', async () => {
    const report = await checkChange(helped, { 'lib/sql.js': "export const SQL = 'DROP INDEX notes_hnsw';" });
    expect(report).toMatchObject({
      outcome: 'fail',
      base: { compared: true },
      findings: [{ rule: 'index-dropped' }, {}],
    });
  });

  it('in a module that the statement is put together from', async () => {
    const files = project({
      query: { sql: 'store.js#RECALL', fallback: 'exact' },
      files: {
        'filter.js': "export const FILTER = 'tenant = $2 AND embedding IS NOT NULL';",
        'store.js':
          "import { FILTER } from './filter.js';\nexport const RECALL = `SELECT id FROM notes WHERE ${FILTER} ORDER BY embedding <=> $1 LIMIT 20`;",
      },
    });
    const report = await checkChange(files, { 'filter.js': "export const FILTER = 'tenant = $2';" });
    expect(report.findings[0]).toMatchObject({
      rule: 'predicate-not-restated',
      severity: 'error',
      file: 'store.js',
    });
  });

  it('in a deleted migration', async () => {
    const [table, index] = ONE_GRAPH.split(/(?=CREATE INDEX)/);
    const report = await checkChange(
      { ...project({ schema: table }), ...migration(index) },
      { [NEXT]: null },
    );
    expect(report.findings.slice(0, 1)).toMatchObject([
      { rule: 'index-dropped', severity: 'error', file: NEXT },
    ]);
  });

  it('in a submodule', () =>
    inRepository({ 'schema.sql': ONE_GRAPH }, (library) =>
      inFolder(projectFiles({ config: { schema: { file: 'db/schema.sql' } } }), async (root) => {
        git(root, 'init', '--initial-branch', 'main');
        git(root, 'submodule', 'add', library, 'db');
        commit(root);
        edit(root, { 'db/schema.sql': (text) => text.replace(/CREATE INDEX.*/, '') });
        expect(summaryOf(await checkIn(root))).toEqual(['index-dropped db/schema.sql:9']);
      }),
    ));
});

describe('the base', () => {
  it('is found where the whole project has moved from', () =>
    inRepository(project(), async (top) => {
      mkdirSync(join(top, 'db'));
      git(top, 'mv', 'advisor.yaml', 'migrations', 'recall.sql', 'db');
      const root = join(top, 'db');
      expect((await checkIn(root)).outcome).toBe('unchanged');
      edit(root, migration('CREATE INDEX ON notes (kind);'));
      const report = await checkIn(root);
      expect(summaryOf(report)).toEqual([`blocking-index-build ${NEXT}:2`]);
      expect(summaryOf(report, 'note')).toEqual(['starvation recall.sql:3']);
    }));

  it("is found from a hook's environment", () =>
    inRepository(within('db', project()), async (cwd) => {
      const env = { GIT_DIR: join(cwd, '.git'), GIT_INDEX_FILE: '.git/index' };
      const { stdout } = await advisor(['check', '--base', 'main', '--config', 'db/advisor.yaml'], {
        cwd,
        env,
      });
      expect(stdout).toContain('no input has changed');
    }));

  it("runs its command on a copy of what is installed, and a command's blocking build is a warning", () => {
    const files = projectFiles({
      config: { schema: { command: 'node migrate.cjs' } },
      query: { fallback: 'exact' },
      files: {
        '.gitignore': 'node_modules\n',
        'node_modules/installed.txt': '',
        'schema.sql': ONE_GRAPH,
        'migrate.cjs': `const fs = require('node:fs');
          const client = new (require(${JSON.stringify(join(ROOT, 'node_modules/pg'))}).Client)(process.env.DATABASE_URL);
          if (!fs.existsSync('head')) fs.rmSync('node_modules/installed.txt');
          client.connect().then(() => client.query(fs.readFileSync('schema.sql', 'utf8'))).then(() => client.end());`,
      },
    });
    return inRepository(files, async (root) => {
      edit(root, { head: '', 'schema.sql': (text) => `${text}CREATE INDEX notes_kind ON notes (kind);` });
      expect(await checkIn(root)).toMatchObject({
        outcome: 'pass',
        base: { compared: true },
        findings: [
          { rule: 'blocking-index-build', severity: 'warning', message: containing('notes_kind is new') },
        ],
      });
      expect(readdirSync(join(root, 'node_modules'))).toEqual(['installed.txt']);
    });
  });

  it('is where the branches parted, and not what has been merged since', () =>
    inRepository(HEALTHY, async (root) => {
      const parted = git(root, 'rev-parse', 'HEAD');
      git(root, 'switch', 'main');
      edit(root, DROP);
      commit(root);
      git(root, 'switch', 'change');
      expect(await checkIn(root)).toMatchObject({
        outcome: 'unchanged',
        base: { ref: 'main', commit: parted },
      });
    }));

  it('is read without touching the tree, the index or anything else in .git', () =>
    inRepository(within('my app', HEALTHY), async (top) => {
      const root = join(top, 'my app');
      edit(root, migration('CREATE INDEX ON notes (kind);'));
      commit(top);
      edit(root, inStatement('id,', 'id, kind,'));
      git(top, 'add', '--all');
      edit(root, { ...inStatement('kind,', 'kind, tenant,'), 'untracked.txt': 'Hello' });
      // A stale entry is what tempts git to write the index.
      utimesSync(join(root, FIRST), 1, 1);
      const everything = () =>
        readdirSync(top, { recursive: true }).map((name) => {
          const status = statSync(join(top, name));
          return [name, status.mtimeMs, status.isFile() && readFileSync(join(top, name), 'base64')];
        });

      const before = everything();
      const report = await checkIn(root);
      expect(everything()).toEqual(before);
      expect(summaryOf(report)).toEqual([`blocking-index-build ${NEXT}:2`]);
      expect(report.config).toBe('my app/advisor.yaml');
      expect(report.command).toMatch(
        /^advisor check --base \w{40} --config 'my app\/advisor.yaml' --builds 1$/,
      );
    }));

  it('may have no config, and then the head is judged alone', async () => {
    const { 'advisor.yaml': config, ...rest } = project();
    const report = await checkChange(rest, {
      'advisor.yaml': config,
      ...migration('CREATE INDEX ON notes (kind);'),
    });
    expect(report).toMatchObject({ outcome: 'fail', base: { compared: false } });
    expect(report.caveats[0]).toContain('The base has no advisor.yaml, so the head was judged alone');
    expect(summaryOf(report)).toEqual([`blocking-index-build ${NEXT}:2`, 'starvation recall.sql:3']);
    expect((await checkChange(rest, { 'advisor.yaml': HEALTHY['advisor.yaml'] })).outcome).toBe('pass');
  });

  it('may be broken, which a healthy head mends', async () => {
    const report = await checkChange(
      { ...HEALTHY, ...migration('ALTER TABLE nots ADD x int;') },
      { [NEXT]: null },
    );
    expect(report).toMatchObject({ outcome: 'pass', base: { compared: false } });
    expect(report.caveats).toContainEqual(containing('relation "nots" does not exist'));
  });

  it('may be broken, and then cannot say whether a fault is new', async () => {
    const broken = { ...project(), ...migration('ALTER TABLE nots ADD x int;') };
    expect((await failureOf(checkChange(broken, { [NEXT]: null }))).message).toMatch(
      /^recall has the error starvation, but advisor cannot tell whether it is new.*"nots"/,
    );
  });
});

describe('check cannot measure', () => {
  it('a broken migration', async () => {
    expect(
      await failureOf(checkChange(HEALTHY, migration('SELECT 1;\nALTER TABLE nots ADD x int;'))),
    ).toMatchObject({
      message: 'relation "nots" does not exist',
      file: NEXT,
      line: 3,
    });
  });

  it('a broken corpus', async () => {
    const edits = {
      'seed.sql': 'SELECT 1',
      ...inConfig((config) => (config.corpora.own = { kind: 'sql', file: 'seed.sql' })),
    };
    expect((await failureOf(checkChange(HEALTHY, edits))).message).toBe('the script left public.notes empty');
  });

  it('outside a repository', () =>
    inFolder(HEALTHY, async (root) => {
      expect((await failureOf(checkIn(root))).help).toContain('in a clone of the repository');
    }));

  it.each(['mian', '--all', ''])('against "%s", which is no ref', (base) =>
    inRepository(HEALTHY, async (root) => {
      expect(await failureOf(checkIn(root, { base }))).toMatchObject({
        message: containing('git knows no commit'),
        help: containing('git branch'),
      });
    }),
  );

  it.each([
    ['a shallow clone of one branch', ['--depth', '1'], 'this clone is shallow'],
    [
      'a shallow clone of every branch',
      ['--depth', '1', '--no-single-branch'],
      'history ends before the commit that HEAD and origin/main have in common',
    ],
    ['a whole clone of one branch', ['--single-branch'], 'git knows no commit origin/main'],
  ])('in %s, until the command that it gives is run', (_, flags, message) =>
    inFolder(within('origin', HEALTHY), async (folder) => {
      const [origin, root] = [join(folder, 'origin'), join(folder, 'clone')];
      startRepository(origin);
      commit(origin);
      git(folder, 'clone', ...flags, pathToFileURL(origin).href, root);

      const failure = await failureOf(checkIn(root, { base: 'origin/main' }));
      expect(failure.message).toContain(message);
      succeeded(await runProgram('sh', ['-c', /^run ([^;]+)/.exec(failure.help)[1]], { cwd: root }));
      expect((await checkIn(root, { base: 'origin/main' })).outcome).toBe('unchanged');
      expect((await failureOf(checkIn(root, { base: 'main' }))).help).toBe('use --base origin/main');
    }),
  );
});
