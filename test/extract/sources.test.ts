import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadProject } from '../../src/project/project.js';
import { positionAt } from '../../src/sql/syntax/source.js';
import { containing, failureOf, inFolder, projectFiles } from '../support/project.js';

const load = (reference, text, files = {}, then = (query) => query) =>
  inFolder(
    projectFiles({ query: { sql: reference }, files: { [reference.split('#')[0]]: text, ...files } }),
    async (root) => then((await loadProject(join(root, 'advisor.yaml'))).queries[0], root),
  );
const sqlOf = ({ source }) =>
  source.text
    .replace(/--.*|\s+/g, ' ')
    .replace(/ +/g, ' ')
    .trim();
/** Lets a sample hold backticks and ${...}. */
const code = (strings) => strings.raw[0].replaceAll('´', '`').replaceAll('§', '$');

const SQL = `SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> $1`;

describe('a string is read as its language reads it', () => {
  test.each([
    [
      'a.py',
      code`'''It's a module.'''
# advisor: recall
log("searching")
q = """SELECT "id" FROM t \
  WHERE k = 'a' ORDER BY e <=> %s"""
"""A docstring."""`,
    ],
    [
      'a.py',
      code`recall: Final[str] = text(
    'SELECT "id" FROM t\n'  # it's joined
    r"WHERE k = 'a' " + "ORDER BY e <=> :q"
)`,
    ],
    [
      'a.py',
      code`TABLE = "t"
class Store:
    def recall(
        self, q,
    ) -> list:
        self.run("SELECT 1")
        return self.run(f"""SELECT "id" FROM {TABLE} WHERE k = 'a' ORDER BY e <=> %(q)s""")`,
    ],
    [
      'a.ts',
      code`const tick = /[´']/; // don't
export const recall = { name: 'r', text: ´SELECT "id" FROM t WHERE k = '\x61' ORDER BY e <=> $1´ };`,
    ],
    [
      'a.tsx',
      code`const p = <p>it's</p>;
/** advisor: recall */
run('SELECT "id" FROM t ' +
  'WHERE k = \'a\' ORDER BY e <=> $1');`,
    ],
    [
      'a.go',
      code`var quote = '"'
func (s *Store) recall(ctx context.Context) {
	rows, err := s.db.Query(ctx, ´SELECT "id" FROM t WHERE k = 'a' ´ + "ORDER BY e <=> $1", v)
}`,
    ],
    [
      'a.go',
      code`const find = ´-- name: Recall :many
SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> $1´`,
    ],
    [
      'A.java',
      code`class A {
  public List<Row> recall(float[] v) {
    return jdbc.query("""
        SELECT "id" FROM t\s\
        WHERE k = 'a' ORDER BY e <=> ?""", v);
  }
}`,
    ],
    [
      'a.rb',
      code`def recall(v)
  run(<<~SQL.squish, 'x') # it's below
    SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> :v
  SQL
end`,
    ],
    [
      'a.rb',
      code`recall = %q(SELECT "id" FROM t ) \
  "WHERE k = 'a' ORDER BY e <=> ?"`,
    ],
    [
      'a.rs',
      code`fn other<'a>(x: &'a str) {}
const recall: &str = r#"SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> $1"#;`,
    ],
    [
      'a.rs',
      code`// advisor: recall
sqlx::query("SELECT \"id\" FROM t \
    WHERE k = 'a' ORDER BY e <=> $1")`,
    ],
    ['a.cs', code`const string recall = @"SELECT ""id"" FROM t WHERE k = 'a' ORDER BY e <=> @v";`],
    [
      'a.cs',
      code`var recall = """
  SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> $1
  """;`,
    ],
    [
      'a.php',
      code`<?php $recall = <<<'SQL'
  SELECT "id" FROM t WHERE k = 'a' ORDER BY e <=> :v
  SQL;`,
    ],
    [
      'a.php',
      code`<?php # advisor: recall
run('SELECT "id" FROM t ' . "WHERE k = 'a' ORDER BY e <=> \$1");`,
    ],
    [
      'a.lua',
      code`-- advisor: recall
run("SELECT \"id\" FROM t WHERE k = 'a' ORDER BY e <=> $1")`,
    ],
    [
      'a.sql',
      `-- name: other :one\nSELECT 1\n\n-- name: recall :many\n-- Finds rows.\n${SQL};\n-- name: last!\nDELETE FROM t;`,
    ],
  ])('%s, %#', async (file, text) => {
    expect(sqlOf(await load(`${file}#recall`, text))).toBe(SQL);
  });
});

describe('an interpolated value becomes a named parameter', () => {
  test.each([
    [
      'a.ts',
      code`const recall = (o) => sql´SELECT 1 FROM t WHERE k = §{o.tenant} ORDER BY e <=> §{toSql(embedding)} LIMIT §{k}´`,
      'tenant embedding k',
    ],
    [
      'a.js',
      code`recall = ´SELECT 1 FROM t WHERE k = $1 ORDER BY e <=> '[§{v.join(',')}]' LIMIT §{k}´`,
      '1 v k',
    ],
    [
      'a.py',
      code`recall = f"SELECT 1 FROM t WHERE k = %s ORDER BY e <=> '{embedding}' LIMIT {k:d}"`,
      '1 embedding k',
    ],
    [
      'a.py',
      code`recall = "SELECT 1 FROM t WHERE k = '{t}' ORDER BY e <=> '{}' LIMIT {k}"
run(recall.format(v, t=t, k=k))`,
      't arg2 k',
    ],
    [
      'a.go',
      code`recall := fmt.Sprintf("SELECT 1 FROM t WHERE k = $1 ORDER BY e <=> '%s' LIMIT %d", v, k)`,
      '1 arg1 arg2',
    ],
    [
      'A.java',
      code`String recall = "SELECT 1 FROM t WHERE k = ? ORDER BY e <=> '" + text(v) + "' LIMIT " + k;`,
      '1 v k',
    ],
    [
      'a.rb',
      code`recall = "SELECT 1 FROM t WHERE k = #{quote(t)} ORDER BY e <=> '#{v.to_json}' LIMIT #{k}"`,
      't v k',
    ],
    [
      'a.cs',
      code`var recall = db.T.FromSql($"SELECT 1 FROM t WHERE k = {t} ORDER BY e <=> {v} LIMIT {k}");`,
      't v k',
    ],
    [
      'a.php',
      code`<?php $recall = "SELECT 1 FROM t WHERE k = '$t' ORDER BY e <=> '{$this->v}' LIMIT " . $k;`,
      't v k',
    ],
  ])('%s, %#', async (file, text, keys) => {
    const query = await load(`${file}#recall`, text);
    expect(sqlOf(query)).toBe('SELECT 1 FROM t WHERE k = $1 ORDER BY e <=> $2 LIMIT $3');
    expect(query.placeholders.map(({ key }) => key).join(' ')).toBe(keys);
  });

  test('once for each expression', async () => {
    const query = await load(
      'a.ts#recall',
      code`recall = db.$queryRaw<Row[]>´SELECT e <=> §{v}, §{k * 2}::int ORDER BY e <=> §{v} LIMIT §{k}´`,
    );
    expect(sqlOf(query)).toBe('SELECT e <=> $1, $2::int ORDER BY e <=> $1 LIMIT $3');
  });
});

describe('code that builds SQL is refused at the place where it does', () => {
  test.each([
    ['a.py', code`recall = f"SELECT 1 FROM {table} ORDER BY e <=> %s"`, 1, '{table} stands for a table'],
    [
      'a.py',
      code`recall = f"""SELECT 1 FROM t
WHERE {where} ORDER BY e <=> %s"""`,
      2,
      '{where}',
    ],
    ['a.py', code`recall = f"SELECT 1 FROM t ORDER BY {column} <=> %s"`, 1, '{column}'],
    ['a.py', code`recall = base + " FROM t ORDER BY e <=> %s"`, 1, 'base'],
    ['a.py', code`recall = "SELECT 1 FROM t ORDER BY e <=> %s " + tail()`, 1, 'tail()'],
    [
      'a.py',
      code`def recall(k):
    sql = "SELECT e <=> %s FROM t"
    if k:
        sql += " WHERE k = %s"`,
      4,
      'in steps',
    ],
    [
      'a.js',
      code`/* advisor: recall */ ["SELECT 1 FROM t ORDER BY e <=> $1", "LIMIT 5"].join(" ")`,
      1,
      'in steps',
    ],
    [
      'a.py',
      code`recall = "SELECT e <=> %s FROM t"
run(f"{recall} LIMIT 5")`,
      2,
      'in steps',
    ],
    ['A.java', code`var recall = new StringBuilder("SELECT e <=> ? FROM t");`, 1, 'in steps'],
    [
      'a.go',
      code`recall := fmt.Sprintf("SELECT 1 FROM %s ORDER BY e <=> $1", t)`,
      1,
      '%s stands for a table',
    ],
    [
      'a.ts',
      code`recall = sql´SELECT 1 FROM t WHERE a §{k ? sql´AND k = §{k}´ : sql´´} ORDER BY e <=> §{v}´`,
      1,
      'may build',
    ],
    ['a.ts', code`recall = sql´SELECT 1 FROM t WHERE (§{filter}) ORDER BY e <=> §{v}´`, 1, '{filter}'],
    ['a.ts', code`recall = sql´SELECT 1 FROM t ORDER BY §{items.e} <=> §{v}´`, 1, '{items.e}'],
    [
      'a.ts',
      code`const floor = sql´(SELECT max(x) FROM u)´;
recall = sql´SELECT 1 FROM t WHERE x > §{floor} ORDER BY e <=> §{v}´`,
      2,
      '{floor}',
    ],
  ])('%s, %#', async (file, text, line, cause) => {
    expect(await failureOf(load(`${file}#recall`, text))).toMatchObject({
      file,
      line,
      message: containing(cause),
    });
  });
});

describe('a reference', () => {
  const TWO = 'def search():\n    run("SELECT e <=> %s")\n    run("SELECT e <-> %s")\n';

  test('can be marked at the end of its line', async () => {
    expect(sqlOf(await load('a.py#recall', TWO.replace('")', '")  # advisor: recall')))).toBe(
      'SELECT e <=> $1',
    );
  });

  test('can be a position among the searches', async () => {
    expect(sqlOf(await load('a.py#2', TWO))).toBe('SELECT e <-> $1');
  });

  test.each([
    ['a.py#search', TWO, 'the one on line 2', 'advisor: search'],
    ['a.py#recal', 'recall = "SELECT 1"', 'no SELECT', 'did you mean recall?'],
    ['a.py', 'recall = "SELECT 1"', 'source file', 'a.py#recall'],
  ])('%s is refused', async (reference, text, cause, fix) => {
    expect(await failureOf(load(reference, text))).toMatchObject({
      message: containing(cause),
      help: containing(fix),
    });
  });

  test('keeps positions in the source file', async () => {
    const { source } = await load(
      'a.py#recall',
      code`é = 1
recall = ("SELECT\t%(a)s, "
          f"'{b}', here")`,
    );
    expect(positionAt(source, source.text.indexOf('here'))).toEqual({ file: 'a.py', line: 3, column: 20 });
  });
});

describe('a JS or TS export', () => {
  const RAN = `import { writeFileSync } from 'node:fs';\nwriteFileSync(new URL('ran', import.meta.url), '');\n`;
  const withRan = (text, files) =>
    load('q.ts#recall', RAN + text, files, (query, root) => [sqlOf(query), existsSync(join(root, 'ran'))]);

  test('is not imported when its text settles it', async () => {
    expect(await withRan(`export const recall: string = 'SELECT $1';`)).toEqual(['SELECT $1', false]);
  });

  test('is imported when it does not, and what it leaves running ends', async () => {
    const text = code`import { table } from './names';
setInterval(() => {}, 1000);
export const recall = { text: ´SELECT $1 FROM §{table}´ };`;
    expect(await withRan(text, { 'names.ts': `export const table: string = 't';` })).toEqual([
      'SELECT $1 FROM t',
      true,
    ]);
  });

  test('that cannot be imported says why', async () => {
    const failure = await failureOf(
      withRan(`throw new Error('no DATABASE_URL');\nexport const recall = make();`),
    );
    expect(failure).toMatchObject({ file: 'q.ts', message: containing('no DATABASE_URL') });
  });
});
