// Whether a candidate asks for the original's rows is proved from the SQL and the schema, with no rows at all.
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { withSandbox } from '../../src/commands/run.js';
import { prepareProject } from '../../src/corpus/prepare.js';
import { lint } from '../../src/index.js';
import { readSubject } from '../../src/measure/probe/subject.js';
import { findFilterChanges } from '../../src/measure/review/filter-changes.js';
import { applyCandidate } from '../../src/measure/runner/build.js';
import { loadProject } from '../../src/project/project.js';
import { onFastestEngine } from '../support/engines.js';
import { HNSW, lintFiles, lintOf, NEAREST } from '../support/lint.js';
import {
  candidateOf,
  containing,
  failureOf,
  findingsOf,
  inFolder,
  projectFiles,
  RECALL,
  run,
} from '../support/project.js';

const SCHEMA = `CREATE EXTENSION vector;
  CREATE TABLE docs (id int PRIMARY KEY, tenant text NOT NULL, live bool);
  CREATE TABLE tags (doc int, tag text);
  CREATE TABLE notes (id int PRIMARY KEY, doc int, tenant text NOT NULL, status varchar(9), rank int, meta jsonb,
    created date, embedding vector(3), other vector(3));
  CREATE VIEW live_docs AS SELECT id FROM docs WHERE live;
  CREATE VIEW active AS SELECT * FROM notes WHERE status = 'active';
  CREATE FUNCTION is_live(n int) RETURNS bool LANGUAGE sql STABLE AS 'SELECT n IN (SELECT id FROM live_docs)';`;

const search = (from, order = 'embedding <=> $1') => `SELECT n.id FROM ${from} ORDER BY ${order} LIMIT 10`;
const where = (condition, order) => search(`notes n WHERE ${condition}`, order);
const replaces = (sql) => `-- advisor: replaces recall\n${sql}`;
const OWN = "tenant = $2 AND status = 'active'";

onFastestEngine('a candidate', (engine) => {
  /** `expected` holds the candidates that keep, narrow or widen the rows. A SELECT is a rewrite, and the rest is DDL. */
  async function expectRows({ sql, schema = '', query }, expected) {
    const cases = Object.entries(expected).flatMap(([rows, texts]) => texts.map((text) => ({ text, rows })));
    const files = projectFiles({
      query,
      candidates: Object.fromEntries(
        cases.map(({ text }, index) => [`c${index}`, /^(SELECT|WITH)/.test(text) ? replaces(text) : text]),
      ),
      files: { 'schema.sql': SCHEMA + schema, 'recall.sql': sql },
    });
    const found = await inFolder(files, async (root) => {
      const project = await loadProject(join(root, 'advisor.yaml'));
      return withSandbox(engine, (sandbox) =>
        sandbox.empty.withCopy(async (database) => {
          const { schema, queries } = await prepareProject(database, project, 1);
          const rowsOf = async (candidate, on) => {
            const { catalog } = await applyCandidate(on, candidate, queries[0], schema.vectorSchema);
            const site = { database: on, catalog, candidate, files: project.schema.sources };
            const [change] = findFilterChanges(await readSubject(site, queries[0], {}));
            return !change ? 'same' : change.lost.length > 0 ? 'wider' : 'narrower';
          };
          const empty = await database.snapshot();
          const results = [];
          for (const [index, { text }] of cases.entries()) {
            const candidate = project.candidates.find(({ name }) => name === `c${index}`);
            results.push({ text, rows: await empty.withCopy((copy) => rowsOf(candidate, copy)) });
          }
          return results;
        }),
      );
    });
    expect(found).toEqual(cases);
  }

  test('keeps the rows of one table only with equivalent conditions', () =>
    expectRows(
      { sql: where(OWN) },
      {
        same: [
          where("'active' = n.status AND $2::text = tenant", '(embedding <=> $1) + 0'),
          where("tenant = $2 AND status IN ('active') AND embedding IS NOT NULL AND id IS NOT NULL"),
          search(`(SELECT * FROM notes WHERE ${OWN} OFFSET 0) n`),
          search('active n WHERE tenant = $2'),
          `WITH s AS MATERIALIZED (SELECT id, embedding <=> $1 AS d FROM notes WHERE ${OWN} ORDER BY d LIMIT 10) SELECT id FROM s ORDER BY d + 0`,
          search(
            `(SELECT * FROM notes WHERE ${OWN} ORDER BY binary_quantize(embedding)::bit(3) <~> binary_quantize($1) LIMIT 40) n`,
          ),
          search(`(${where(OWN, 'other <=> $1')}) s JOIN notes n USING (id)`),
          where(`id IN (${where(OWN)})`),
          search(
            `(SELECT *, rank() OVER (ORDER BY embedding <=> $1) AS r FROM notes WHERE ${OWN} LIMIT 40) n`,
          ),
          search(
            `(SELECT * FROM (SELECT * FROM notes WHERE ${OWN} ORDER BY 1 - (embedding <=> $1) DESC) s LIMIT 40) n`,
          ),
          'DROP VIEW active; ALTER TABLE notes ALTER status TYPE text USING status::text, ALTER rank TYPE numeric;',
          'DELETE FROM tags; UPDATE notes SET rank = 0;',
          '-- advisor: fallback exact',
        ],
        narrower: [
          search(`(SELECT * FROM notes WHERE ${OWN} ORDER BY created DESC LIMIT 9999) n`),
          search(
            `(SELECT * FROM notes WHERE ${OWN} ORDER BY (embedding <=> $1) IS NULL, created LIMIT 9999) n`,
          ),
          search(`(SELECT * FROM notes WHERE ${OWN} ORDER BY embedding <=> $1 DESC LIMIT 9999) n`),
          search(
            `(SELECT *, CASE WHEN rank > 0 THEN embedding <=> $1 END AS d FROM notes WHERE ${OWN} LIMIT 9999) n`,
          ),
          "DELETE FROM notes WHERE created < '2001-01-01';",
          'TRUNCATE notes;',
          where(`${OWN} AND created > current_date - 1`),
          where(`${OWN} AND other IS NOT NULL`),
          where(`${OWN} AND embedding <=> $1 < 0.9`),
          where(`${OWN} AND EXISTS (SELECT FROM tags WHERE tags.doc = n.doc)`),
          search("notes n JOIN docs d ON d.id = n.doc WHERE n.tenant = $2 AND status = 'active'"),
        ],
        wider: [
          search('notes n'),
          where('tenant = $2'),
          'DROP VIEW active; ALTER TABLE notes ALTER status TYPE char(9);',
          'DROP VIEW active; ALTER TABLE notes ALTER tenant TYPE text COLLATE "POSIX";',
          'DROP VIEW active; ALTER TABLE notes ALTER tenant TYPE text USING lower(tenant);',
          "UPDATE notes SET status = 'active';",
          where("(tenant = $2 OR rank = 0) AND status = 'active'"),
          where("tenant ILIKE $2 AND status = 'active'"),
          where("tenant = $2::varchar(3) AND status = 'active'"),
          search(`notes n, notes m WHERE m.tenant = $2 AND n.status = 'active'`, 'n.embedding <=> $1'),
          search(`(SELECT * FROM notes WHERE ${OWN} UNION ALL SELECT * FROM notes WHERE rank = 0) n`),
        ],
      },
    ));

  test("cannot put the config's value in the place of a parameter, or drop a floor", () => {
    const filters =
      "($2::text IS NULL OR status = $2) AND meta ->> 'kind' = 'a' AND 1 - (embedding <=> $1) > 0.2";
    return expectRows(
      { sql: where(filters), query: { params: { 2: { value: null } } } },
      {
        same: [
          where(filters.replace('($2::text IS NULL OR status = $2)', '(status = $2 OR $2 IS NULL)')),
          `ALTER TABLE notes ADD kind text GENERATED ALWAYS AS (meta ->> 'kind') STORED;\n${replaces(where(filters.replace("meta ->> 'kind'", 'kind')))}`,
        ],
        narrower: [where(filters.replace('0.2', '0.3'))],
        wider: [
          where(filters.replace(/^.*? AND/, '')),
          where(filters.replace('0.2', '0.1')),
          `ALTER TABLE notes ADD kind text DEFAULT 'a';\n${replaces(where(filters.replace("meta ->> 'kind'", 'kind')))}`,
        ],
      },
    );
  });

  test('may restate a truth test, and a floor on similarity as a bound on distance', () => {
    const sql = (test, floor = '1 - (embedding <=> $1) > 0.2') =>
      where(`tenant = $2 AND ${test} AND ${floor}`);
    return expectRows(
      {
        schema: 'ALTER TABLE notes ADD gone bool NOT NULL, ADD old bool;',
        sql: sql('gone = false AND NOT old'),
      },
      {
        same: [
          sql('gone IS FALSE AND old IS FALSE'),
          sql('gone IS NOT TRUE AND NOT old', 'embedding <=> $1 < 0.8'),
        ],
        narrower: [sql('NOT gone AND NOT old', 'embedding <=> $1 < 0.7')],
        wider: [sql('NOT gone AND old IS NOT TRUE'), sql('NOT gone AND NOT old', 'embedding <=> $1 < 0.9')],
      },
    );
  });

  test('keeps the conditions of joins and subqueries', () => {
    const tagged = "EXISTS (SELECT FROM tags t WHERE t.doc = n.doc AND tag = 'a')";
    const unbanned = "NOT EXISTS (SELECT 1 FROM tags b WHERE b.doc = n.doc AND b.tag = 'banned')";
    const joined = (on = 'd.tenant = $2', rest = `${tagged} AND ${unbanned}`, join = 'JOIN') =>
      search(`notes n ${join} docs d ON d.id = n.doc AND ${on} WHERE ${rest}`);
    return expectRows(
      { sql: joined(), query: { params: { 2: { scope: 'tenant' } } } },
      {
        same: [
          where(`doc IN (SELECT id FROM docs WHERE tenant = $2) AND ${tagged} AND ${unbanned}`),
          where(`doc = ANY (ARRAY(SELECT id FROM docs WHERE tenant = $2)) AND ${unbanned} AND ${tagged}`),
          joined(
            undefined,
            `d.id IN (SELECT doc FROM tags WHERE tag = 'a') AND NOT EXISTS (SELECT FROM tags WHERE tag = 'banned' AND n.doc = doc)`,
          ),
          '-- advisor: fallback exact',
        ],
        narrower: [joined('d.tenant = $2 AND d.live')],
        wider: [
          joined('true'),
          joined('n.tenant = $2'),
          joined(undefined, undefined, 'LEFT JOIN'),
          joined(undefined, tagged),
          joined(undefined, `${tagged} AND ${unbanned.replace("'banned'", "'hidden'")}`),
          joined("d.tenant = $2 JOIN tags t ON t.doc = n.doc AND tag = 'a'", unbanned),
        ],
      },
    );
  });

  test('keeps an outer join, wherever it stands', () => {
    const details = 'LEFT JOIN docs d ON d.id = n.doc AND d.tenant = $2';
    const sql = search(`notes n ${details} WHERE n.tenant = $2 AND d.live IS NOT FALSE`);
    return expectRows(
      { sql },
      {
        same: [
          search(`(SELECT * FROM notes WHERE tenant = $2 OFFSET 0) n ${details} WHERE d.live IS NOT FALSE`),
        ],
        wider: [sql.replace(' AND d.tenant = $2', ''), sql.replace(' AND d.live IS NOT FALSE', '')],
      },
    );
  });

  test('keeps both arms of a fusion', () => {
    const fused = (semantic = 'tenant = $2', keyword = 'tenant = $2', order = 'embedding <=> $1') => `WITH
      semantic AS (SELECT id, rank() OVER (ORDER BY ${order}) AS place FROM notes WHERE ${semantic} ORDER BY ${order} LIMIT 20),
      keyword AS (SELECT id, rank AS place FROM notes WHERE ${keyword} ORDER BY rank LIMIT 20)
      SELECT coalesce(s.id, k.id) AS id FROM semantic s FULL JOIN keyword k ON s.id = k.id
      ORDER BY coalesce(1.0 / s.place, 0) + coalesce(1.0 / k.place, 0) DESC LIMIT 10`;
    return expectRows(
      { sql: fused() },
      {
        same: [
          fused('tenant = $2 AND embedding IS NOT NULL', '$2 = tenant', '(embedding <=> $1) + 0'),
          '-- advisor: fallback exact',
        ],
        narrower: [fused('tenant = $2 AND rank > 0')],
        wider: [fused('true'), fused(undefined, 'true')],
      },
    );
  });

  test('keeps the rows when it replaces a function', () => {
    const near = (condition, clause = '', order = 'embedding <=> q') =>
      `CREATE OR REPLACE FUNCTION near(q vector, t text) RETURNS SETOF notes LANGUAGE sql STABLE ${clause}
       AS $$ SELECT * FROM notes WHERE ${condition} ORDER BY ${order} LIMIT 10 $$;`;
    const own = 'tenant = t AND is_live(doc)';
    return expectRows(
      { schema: near(own), sql: 'SELECT id FROM near($1, $2)' },
      {
        same: [
          near(own, 'SET hnsw.ef_search = 99', '(embedding <=> q) + 0'),
          where('tenant = $2 AND is_live(doc)'),
          'ALTER FUNCTION is_live PARALLEL SAFE COST 1;',
          '-- advisor: fallback exact',
        ],
        narrower: [near(`${own} AND rank > 0`), 'DELETE FROM docs;'],
        wider: [
          near('is_live(doc)'),
          'CREATE OR REPLACE FUNCTION is_live(n int) RETURNS bool RETURN true;',
          'CREATE OR REPLACE VIEW live_docs AS SELECT id FROM docs;',
          'UPDATE docs SET live = true;',
        ],
      },
    );
  });

  test("keeps a function's branches that the config's values do not take", () => {
    const near = (filtered, order = 'embedding <=> q', test = 's IS NULL') =>
      `CREATE OR REPLACE FUNCTION near(q vector, t text, s text) RETURNS SETOF notes LANGUAGE plpgsql AS $$ BEGIN
       IF ${test} THEN RETURN QUERY SELECT * FROM notes WHERE tenant = t ORDER BY ${order} LIMIT 10;
       ELSE RETURN QUERY SELECT * FROM notes WHERE ${filtered} ORDER BY ${order} LIMIT 10; END IF; END $$;`;
    const own = 'tenant = t AND status = s';
    return expectRows(
      {
        schema: near(own),
        sql: 'SELECT id FROM near($1, $2, $3)',
        query: { params: { 3: { value: null } } },
      },
      {
        same: [near(own, '(embedding <=> q) + 0')],
        narrower: [near(`${own} AND rank > 0`)],
        wider: [near('status = s'), near(own, undefined, 'true'), where('tenant = $2')],
      },
    );
  });

  test('keeps the rows when it replaces a view', () => {
    const view = (condition) => `CREATE OR REPLACE VIEW active AS SELECT * FROM notes WHERE ${condition};`;
    return expectRows(
      { sql: search('active n WHERE tenant = $2') },
      {
        same: [view("status = 'active' AND embedding IS NOT NULL"), where(OWN)],
        narrower: [view("status = 'active' AND rank > 0")],
        wider: [view("status IN ('active', 'draft')")],
      },
    );
  });

  test('keeps the policies, and the role and settings that they go by', () => {
    const own = "tenant = current_setting('app.tenant')";
    return expectRows(
      {
        schema: `CREATE ROLE rows_reader; GRANT SELECT ON notes TO rows_reader;
          ALTER TABLE notes ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON notes USING (${own});`,
        sql: search('notes n'),
        query: { role: 'rows_reader', settings: { 'app.tenant': { scope: 'tenant' } } },
      },
      {
        same: [
          where(own),
          "ALTER POLICY own ON notes USING (tenant = (SELECT current_setting('app.tenant')));",
        ],
        narrower: ['CREATE POLICY recent ON notes AS RESTRICTIVE USING (rank > 0);'],
        wider: [
          'CREATE POLICY shared ON notes USING (rank = 0);',
          'ALTER TABLE notes DISABLE ROW LEVEL SECURITY;',
          'ALTER TABLE notes OWNER TO rows_reader;',
          "-- advisor: only recall\nSET LOCAL app.tenant = 'acme';",
          `CREATE FUNCTION near(q vector) RETURNS SETOF notes LANGUAGE sql SECURITY DEFINER
           AS 'SELECT * FROM notes ORDER BY embedding <=> q LIMIT 10';\n${replaces('SELECT id FROM near($1)')}`,
        ],
      },
    );
  });

  test('passes with a narrower filter only under a waiver, and never with a wider one', async () => {
    const exact = RECALL.replace('embedding <=> $1', '(embedding <=> $1) + 0');
    const report = await run(engine, {
      config: { waive: [{ rule: 'filter-narrowed', reason: 'Empty notes are never wanted.' }] },
      candidates: {
        narrower: replaces(exact.replace('WHERE', "WHERE content <> '' AND")),
        wider: replaces(exact.replace('tenant = $2', "(tenant = $2 OR content = 'public')")),
      },
    });
    expect(candidateOf(report, 'narrower').verdict).toBe('pass');
    expect(candidateOf(report, 'wider')).toMatchObject({ verdict: 'fail', recall: 1 });
    expect(findingsOf(report, 'wider')).toMatchObject([
      {
        rule: 'filter-widened',
        file: 'candidates/wider.sql',
        line: 4,
        message: containing('keep tenant = $2'),
      },
    ]);
    const config = { waive: [{ rule: 'filter-widened', reason: 'x' }] };
    expect((await failureOf(lintOf(engine, { config }))).message).toContain('can never be waived');
  });

  test.each([
    ['tenant = $2', 'fallback-widened', 'note'],
    ['live AND tenant >= $2', 'filter-widened', 'error'],
  ])(
    "lint, under a waiver, finds that the application's own fallback on %s is %s",
    async (kept, rule, severity) => {
      const filtered = (condition) => NEAREST.replace('ORDER', `WHERE ${condition} ORDER`);
      const files = {
        ...lintFiles({
          sql: filtered('tenant = $2 AND live'),
          migrations: [HNSW],
          query: { fallback: 'all.sql' },
          config: { waive: [{ rule: 'fallback-widened', reason: 'Any note is better than none.' }] },
        }),
        'all.sql': filtered(kept),
      };
      const { findings } = await inFolder(files, (root) =>
        lint({ ...engine, config: join(root, 'advisor.yaml') }),
      );
      expect(findings).toMatchObject([{ rule, severity, file: 'all.sql' }]);
    },
  );
});
