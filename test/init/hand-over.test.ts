import { readdirSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { lint } from '../../src/index.js';
import { advisor } from '../support/cli.js';
import { containing, failureOf, inFolder, RECALL, schemaSql } from '../support/project.js';
import { initOn } from './support.js';

const PYTHON = { 'app/store.py': 'import pgvector\nselect(Note).order_by(Note.embedding.l2_distance(q))' };
const CONNECTS = 'from app.store import near\npsycopg.connect(os.environ["DATABASE_URL"])\n';
const PYTEST = { ...PYTHON, 'tests/test_store.py': `${CONNECTS}def test_near(): pass` };
const JS = { 'store.ts': "knex('notes').orderByRaw('embedding <-> ?', [q]);" };
const JS_TESTS = { ...JS, 'store.test.ts': "import './store';\nnew Pool();\ntest('near', near);" };
const scripts = (all, rest) => ({ 'package.json': JSON.stringify({ scripts: all, ...rest }) });
const FRAGMENT = 'order("embedding <-> ?")';
const ALEMBIC = {
  'app/db/env.py': 'from alembic import context',
  'app/db/versions/a1_notes.py': "down_revision = None\nop.add_column('notes', Column('e', Vector(3)))",
};
const DJANGO = { ...PYTHON, 'manage.py': 'import django' };
const RAILS = { Gemfile: "gem 'rails'", 'bin/rails': '', 'app/note.rb': FRAGMENT };
const JAVA = { 'src/main/A.java': FRAGMENT, 'src/test/ATest.java': '@SpringBootTest @Test void near() {}' };

describe('with no statement to read, init names the tests of the stack', () => {
  test.each([
    ['npm test', { ...JS_TESTS, ...scripts({ test: 'jest' }) }],
    ['pnpm test', { ...JS_TESTS, ...scripts({ test: 'jest' }), 'pnpm-lock.yaml': '' }],
    ['yarn test', { ...JS_TESTS, ...scripts({ test: 'jest' }, { packageManager: 'yarn@4.0.0' }) }],
    ['bun run test', { ...JS_TESTS, ...scripts({ test: 'jest' }), 'bun.lock': '' }],
    [
      'npm run test:integration',
      { ...JS_TESTS, ...scripts({ test: 'jest', 'test:integration': 'jest db' }) },
    ],
    [
      'npx --no -- node-pg-migrate up --migrations-dir ./db && npm test',
      {
        ...JS_TESTS,
        ...scripts({ test: 'jest' }, { dependencies: { 'node-pg-migrate': '9' } }),
        'db/1_a.cjs': "exports.up = (pgm) => pgm.createExtension('vector');",
      },
    ],
    ['pytest', PYTEST],
    [
      'pytest',
      {
        ...PYTHON,
        'app/requirements.txt': '',
        'tests/test_a.py': `${CONNECTS}def test_a(): pass`,
      },
    ],
    ['uv run pytest', { ...PYTEST, 'uv.lock': '' }],
    ['poetry run pytest', { ...PYTEST, 'pyproject.toml': '[tool.poetry]\npytest = "*"' }],
    ['alembic upgrade head && pytest', { ...PYTEST, ...ALEMBIC, 'alembic.ini': 'script_location = app/db' }],
    [
      'python manage.py test',
      { ...DJANGO, 'app/tests.py': 'from . import store\nclass A(TestCase):\n  def test_a(self): pass' },
    ],
    ['bin/rails test', { ...RAILS, 'test/note_test.rb': 'test "near" do Note.near end' }],
    [
      'bundle exec rspec',
      { ...RAILS, Gemfile: "gem 'rails'\ngem 'rspec-rails'", 'spec/note_spec.rb': 'RSpec.describe Note' },
    ],
    [
      'go test -count=1 ./...',
      {
        'go.mod': 'module a',
        'a.go': `func Near() {\n\t${FRAGMENT}\n}`,
        'a_test.go': 'func TestNear() { Near(os.Getenv("DATABASE_URL")) }',
      },
    ],
    ['cargo test', { 'Cargo.toml': '[package]', 'src/lib.rs': `${FRAGMENT};\n#[sqlx::test]\nfn near() {}` }],
    [
      'mix test',
      {
        'mix.exs': ':ecto_sql',
        'lib/notes.ex': FRAGMENT,
        'test/a_test.exs': 'test "near" do Notes.near() end',
      },
    ],
    ['./mvnw test', { ...JAVA, 'pom.xml': '<project/>', mvnw: '' }],
    ['gradle cleanTest test', { ...JAVA, 'build.gradle': 'plugins {}' }],
    [
      'cd ./Api.Tests && dotnet test ./Api.Tests.csproj',
      {
        'Api/Api.csproj': '<Project/>',
        'Api/Store.cs': FRAGMENT,
        'Api.Tests/Api.Tests.csproj': '<ProjectReference Include="..\\Api\\Api.csproj" />',
        'Api.Tests/Near.cs': '[Fact] void Near() { new Store(new NpgsqlConnection()); }',
      },
    ],
  ])('%s', async (command, files) => {
    const { keys, next, report } = await initOn(files);
    expect(keys).toEqual({ capture: command });
    expect(next).toEqual([`advisor capture -- ${command.includes('&&') ? `'${command}'` : command}`]);
    expect(report.files).toHaveLength(1);
  });

  test('after Alembic, even without an alembic.ini', async () => {
    const { keys } = await initOn({ ...PYTEST, ...ALEMBIC });
    expect(keys.capture).toMatch(/^python -c ".*command\.upgrade\(c, 'head'\)" \.\/app\/db && pytest$/);
  });

  test('for a library that searches out of sight', async () => {
    const { keys, report } = await initOn({
      ...PYTEST,
      'app/store.py': 'store = PGVectorStore.from_params()',
    });
    expect([keys, report.advice]).toEqual([{ capture: 'pytest' }, containing('app/store.py shows')]);
  });
});

test.each([
  ['COMMAND', PYTHON],
  [
    'COMMAND',
    {
      ...scripts({ test: 'jest' }),
      'lint.test.ts': "import './build-web'; test('a')",
      'web/package.json': '{}',
      'web/a.ts': JS['store.ts'],
    },
  ],
  ['COMMAND', { ...JS, ...scripts({ test: 'jest' }) }],
  ['COMMAND', { ...JS_TESTS, ...scripts({ test: 'echo "Error: no test specified" && exit 1' }) }],
  ['python manage.py migrate && COMMAND', { ...DJANGO, 'app/tests.py': '# Create your tests here.' }],
])('without tests it asks for a script: %s, %#', async (command, files) => {
  const { keys, report } = await initOn(files);
  expect([keys, report.advice]).toEqual([{ capture: command }, containing('a script that makes one search')]);
});

test('the output ends with the one command, and other commands exit 2 and repeat it', () =>
  inFolder({ ...PYTEST, ...ALEMBIC, 'alembic.ini': 'script_location = app/db' }, async (cwd) => {
    const command = "advisor capture -- 'alembic upgrade head && pytest'";
    const { status, stdout } = await advisor(['init'], { cwd });
    expect([status, stdout.trimEnd().split('\n').at(-1).trim()]).toEqual([0, command]);
    expect(stdout).not.toMatch(/advisor (?:lint|evaluate)/);
    expect(readdirSync(cwd)).not.toContain('advisor');
    const refused = await advisor(['lint', '--format', 'json'], { cwd });
    expect([refused.status, JSON.parse(refused.stdout).error.help]).toEqual([2, containing(command)]);
  }));

test('a search through an HTTP API needs a log or a live database', async () => {
  const files = {
    ...scripts({ test: 'jest' }),
    'a.test.ts': "test('near', near);",
    'a.ts': "await supabase.rpc('match_docs', { query_embedding });",
  };
  const { keys, next, report, after } = await initOn(files, { then: (options) => failureOf(lint(options)) });
  expect([keys, next]).toEqual([{}, ['advisor capture --log FILE']]);
  expect(report.advice).toContain('--url URL');
  expect(after.help).toContain('advisor capture --log FILE');
});

test.each([
  ['no vectors', { 'a.py': 'run("SELECT 1")' }],
  ["another database's distance", { 'a.py': 'run("SELECT id FROM t ORDER BY cosine_distance(a, b)")' }],
  ['pgvector in a comment', { 'a.py': '# Perhaps use pgvector one day.' }],
])('a project with %s is told that it has no search', async (_, files) => {
  const { keys, next, report } = await initOn({ ...files, 'tests/test_a.py': 'def test_a(): pass' });
  expect([keys, next, report.findings]).toEqual([{}, [], []]);
  expect(report.advice).toContain('no pgvector search');
});

test('a statement without a schema is not enough', async () => {
  const { keys } = await initOn({ ...PYTEST, 'app/store.py': `run("""${RECALL}""")` });
  expect(keys).toEqual({ capture: 'pytest' });
});

describe('with a schema that applies', { tags: 'integration' }, () => {
  const SCHEMA = { 'db/schema.sql': schemaSql(4) };

  test('init keeps it, and makes up no search', async () => {
    const { keys, text, report } = await initOn({ ...PYTEST, ...SCHEMA });
    expect(keys).toEqual({ schema: { file: 'db/schema.sql' }, capture: 'pytest' });
    expect(text.match(/^\s*\w+(?=:.*# guess:)/gm)).toEqual(['capture']);
    expect(report.files).toHaveLength(1);
  });

  test('it is a guess if there is another, and no statement to tell them apart', async () => {
    const { text } = await initOn({ ...PYTEST, ...SCHEMA, 'docker/init.sql': schemaSql(4) });
    expect(text).toMatch(/file: db\/schema\.sql # guess: .*docker\/init\.sql/);
  });

  test('it is a guess if it may be a copy of migrations that fail', async () => {
    const files = {
      ...SCHEMA,
      'migrations/1_a.sql': `${schemaSql(4)} SELECT nothing();`,
      'recall.sql': RECALL,
    };
    const { text, report } = await initOn(files);
    expect(text).toMatch(/file: db\/schema\.sql # guess/);
    expect(report.findings).toMatchObject([{ rule: 'schema-not-applied', file: 'migrations/1_a.sql' }]);
  });

  test('capture adds the searches that the statements leave out', async () => {
    const { keys, next } = await initOn({ ...PYTEST, ...SCHEMA, 'recall.sql': RECALL });
    expect(Object.keys(keys)).toEqual(['schema', 'queries']);
    expect(next).toEqual(['advisor capture -- pytest', 'advisor lint', 'advisor evaluate']);
  });

  test('nothing is left to capture if every search was read', async () => {
    const { next } = await initOn({
      ...SCHEMA,
      'recall.sql': `-- The search.\n${RECALL}`,
      'a.py': `run("""\n${RECALL}""")`,
    });
    expect(next).toEqual(['advisor lint', 'advisor evaluate']);
  });
});
