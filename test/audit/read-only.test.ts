// Proves from the server's own log that an audit only reads, whatever its role may do and whatever statements it finds.
// @module-tag integration
import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { audit } from '../../src/index.js';
import { findNodes, parseScript } from '../../src/sql/index.js';
import { advisor } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { containing, inFolder } from '../support/project.js';
import { useEmptyFolder } from './incident.js';
import { CHUNKS, randomVector, SEARCH, sendSearches, STARVED, useAuditServer, verdicts } from './support.js';

const LOGGING = {
  log_statement: 'all',
  log_connections: 'on',
  log_line_prefix: '%m [%p] %q%u@%d %a xid=%x ',
};
/** An entry of an audit's connection. The server indents the further lines of a message. */
const ENTRY = /^.*? \[(\d+)\] \S+ advisor audit xid=(\d+) (\w+): {2}(.*(?:\n\t.*)*)/gm;

const READING_STATEMENTS = [
  'SelectStmt',
  'ExplainStmt',
  'DeclareCursorStmt',
  'FetchStmt',
  'ClosePortalStmt',
  'PrepareStmt',
  'DeallocateStmt',
  'VariableSetStmt',
  'TransactionStmt',
];
const WRITING_NODES = ['InsertStmt', 'UpdateStmt', 'DeleteStmt', 'MergeStmt', 'LockingClause'];
/** This has Postgres check a statement and infer its types. It runs nothing, unless an EXECUTE follows. */
const TYPE_CHECK = 'PREPARE advisor_types';
const BEGIN = 'BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY';

/** Lists the statements that an audit sent, and what is wrong with each that could have written or run without a limit. */
function reviewLog(log) {
  const entries = [...log.matchAll(ENTRY)].map(([, pid, xid, , message]) => ({ pid, xid, message }));
  const statements = entries.flatMap(({ message }) => {
    const [, text] = /^(?:statement|execute [^:]+): (.*)/s.exec(message) ?? [];
    if (text === undefined) return [];
    return parseScript({ file: 'log', text }).statements.map((statement) => {
      return { statement, sql: text.slice(statement.start, statement.end).trim() };
    });
  });

  const objections = entries.filter(({ xid }) => xid !== '0').map(({ message }) => `has an xid: ${message}`);
  /** The timeouts that the open transaction has set. It is undefined between transactions. */
  let timeouts;
  for (const { statement, sql } of statements) {
    const has = (kind) => findNodes(statement, kind).length > 0;
    const object = (reason) => objections.push(`${reason}: ${sql}`);
    const [, timeout, value] = /^SET LOCAL (statement_timeout|lock_timeout) = (.*)/.exec(sql) ?? [];
    if (sql === BEGIN) timeouts = new Set();
    else if (sql === 'ROLLBACK') timeouts = undefined;
    else if (sql === 'DISCARD PLANS') continue;
    else if (!timeouts) object('is outside a read-only transaction');
    else if (timeout && Number(value) > 0) timeouts.add(timeout);
    else if (sql.startsWith(TYPE_CHECK) && timeouts.size === 2) continue;
    else if (!READING_STATEMENTS.some(has) || WRITING_NODES.some(has)) object('is not a read');
    else if (JSON.stringify(statement).includes('"intoClause"') || /^CREATE/i.test(sql)) {
      object('makes a table');
    } else if (has('TransactionStmt') && !/^(?:SAVEPOINT|ROLLBACK TO|RELEASE) /.test(sql)) {
      object('may commit');
    } else if (has('VariableSetStmt') && !sql.startsWith('SET LOCAL ')) object('outlasts its transaction');
    else if (/EXECUTE advisor_types/.test(sql)) object('runs an unchecked statement');
    else if (/statement_timeout|lock_timeout|read_only/.test(sql)) object('lifts a limit');
    else if (!has('VariableSetStmt') && timeouts.size < 2) object('has no timeouts');
  }
  return { sent: statements.map(({ sql }) => sql), objections, pids: new Set(entries.map(({ pid }) => pid)) };
}

useEmptyFolder();

describe.skipIf(!pgBin)('an audit', () => {
  const { server, database } = useAuditServer({ settings: LOGGING });

  /** Audits a database, and checks what the server saw. */
  async function auditWatched(options) {
    const readNextXid = async () =>
      (await server().query('SELECT pg_snapshot_xmax(pg_current_snapshot())::text AS xid'))[0].xid;
    const xid = await readNextXid();
    const start = server().readLog().length;
    const report = await audit({ ...options, names: true });
    const log = server().readLog().slice(start);
    const { sent, objections, pids } = reviewLog(log);

    expect(objections.slice(0, 3)).toEqual([]);
    expect(sent).toContain(BEGIN);
    expect(log.match(/connection authorized: .*/g)).toEqual([containing('application_name=advisor audit')]);
    expect(pids.size).toBe(1);
    expect(await readNextXid()).toBe(xid);
    return { report, sent, log };
  }

  test('is judged by a review of the log that objects to each kind of write', () => {
    const start = `${BEGIN}; SET LOCAL statement_timeout = 1; SET LOCAL lock_timeout = 1`;
    const objectionsTo = (sql) =>
      reviewLog(`now [1] a@b advisor audit xid=0 LOG:  statement: ${sql}`).objections;
    expect(objectionsTo(`${start}; SELECT 1; ROLLBACK`)).toEqual([]);
    for (const sql of [
      'SELECT 1',
      `${BEGIN}; SELECT 1`,
      `${start}; CREATE TEMP TABLE t AS SELECT 1`,
      `${start}; CREATE INDEX ON t (a)`,
      `${start}; SELECT 1 INTO t`,
      `${start}; SELECT FROM t FOR SHARE`,
      `${start}; EXPLAIN ANALYZE DELETE FROM t`,
      `${start}; SET work_mem = 100`,
      `${start}; SET LOCAL lock_timeout = 0`,
      `${start}; COMMIT`,
    ]) {
      expect(objectionsTo(sql), sql).toHaveLength(1);
    }
  });

  test('measures and tunes on one connection, with SELECT on the searched table alone', async () => {
    const live = await database(`${CHUNKS}
      CREATE TABLE salaries (tenant text, amount int);
      CREATE SCHEMA private;
      CREATE TABLE private.faces (id int PRIMARY KEY, embedding vector(8));
      CREATE INDEX ON private.faces USING hnsw (embedding vector_l2_ops);`);
    await sendSearches(live);
    const { report, sent, log } = await auditWatched({ url: live.url() });

    expect(verdicts(report)).toEqual(STARVED);
    expect(report.recommendation.proven).toBe(true);
    expect(sent.some((sql) => sql.includes('hnsw.iterative_scan'))).toBe(true);
    expect(log).not.toContain('permission denied for');
  });

  describe('as a role that may write', () => {
    const NEAREST = 'SELECT id FROM chunks WHERE tenant = $1 ORDER BY embedding <=> $2::vector LIMIT 10';
    /** Each has a word of its own, by which it would be recognised in the log. */
    const WRITES = {
      inserted: `INSERT INTO hits (inserted) ${NEAREST}`,
      updated: `UPDATE hits SET updated = 1 WHERE inserted IN (${NEAREST})`,
      deleted: `DELETE FROM hits WHERE deleted IN (${NEAREST})`,
      in_cte: `WITH near AS (${NEAREST}), noted AS (INSERT INTO hits (in_cte) TABLE near) SELECT * FROM near`,
      after_cte: `WITH near AS (${NEAREST}) INSERT INTO hits (after_cte) TABLE near`,
      copied: NEAREST.replace('FROM', 'INTO TEMP copied FROM'),
      for_update: `${NEAREST.replace('id', 'id, 1 AS for_update')} FOR UPDATE`,
      for_share: `SELECT id AS for_share FROM (${NEAREST} FOR SHARE) AS near`,
    };
    const OTHER_EFFECTS = {
      pg_try_advisory_lock: NEAREST.replace('id', 'id, pg_try_advisory_lock(id)'),
      pg_advisory_xact_lock: NEAREST.replace('id', 'id, pg_catalog."pg_advisory_xact_lock" (id)'),
      claim: NEAREST.replace('ORDER', 'AND claim(id) ORDER'),
      freeze_hits: NEAREST.replace('ORDER', 'AND freeze_hits() ORDER'),
      claimed_search: 'SELECT claimed_search($1, $2)',
      txid_current: NEAREST.replace('id', 'id, txid_current()'),
    };
    const FUNCTIONS = `
      CREATE TABLE hits (inserted bigint, updated int, deleted bigint, in_cte bigint, after_cte bigint);
      CREATE FUNCTION claim(id bigint) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN pg_try_advisory_lock(id); END $$;
      CREATE FUNCTION freeze_hits() RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN LOCK hits; RETURN true; END $$;
      CREATE FUNCTION note(id bigint) RETURNS boolean LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO hits VALUES (id); RETURN true; END $$;
      CREATE FUNCTION noted_search(who text, wanted vector) RETURNS TABLE (id bigint) LANGUAGE plpgsql AS $$
      BEGIN
        PERFORM pg_advisory_xact_lock(1);
        INSERT INTO hits VALUES (0);
        RETURN QUERY SELECT c.id FROM chunks c WHERE c.tenant = who ORDER BY c.embedding <=> wanted LIMIT 10;
      END $$;
      CREATE FUNCTION claimed_search(who text, wanted vector) RETURNS TABLE (id bigint, words text) LANGUAGE plpgsql AS $$
      BEGIN
        PERFORM pg_advisory_lock(1);
        RETURN QUERY SELECT c.id, c.body FROM chunks c WHERE c.tenant = who ORDER BY c.embedding <=> wanted LIMIT 10;
      END $$;
      GRANT ALL ON chunks, hits TO writer;`;

    beforeAll(() => server().query('CREATE ROLE writer LOGIN'));

    /** Has the application send statements, and audits from the server's log of them or from pg_stat_statements. */
    async function auditAfter(statements, source) {
      const live = await database(CHUNKS + FUNCTIONS);
      const start = server().readLog().length;
      await live.asApplication(async (client) => {
        for (const text of statements) await client.query(text, ['acme', randomVector()]);
      }, 'writer');
      // The reader of logs does not know this file's prefix.
      const logged = server()
        .readLog()
        .slice(start)
        .replaceAll(/ \[unknown\] xid=\d+/g, '');
      if (source === 'log') await live.query('DROP EXTENSION pg_stat_statements');
      return inFolder({ 'postgresql.log': logged }, (folder) =>
        auditWatched({
          url: live.url('writer'),
          log: source === 'log' ? join(folder, 'postgresql.log') : undefined,
          // The searches then pass, and no time goes into tuning.
          set: { 'hnsw.iterative_scan': 'strict_order', 'hnsw.ef_search': '100' },
        }),
      );
    }

    const measuredIn = ({ statements }) => statements.filter(({ problem }) => !problem).map(({ sql }) => sql);

    test.each(['log', 'pg_stat_statements'])(
      'runs no statement from its %s that writes, locks or has another effect',
      async (source) => {
        const unsafe = { ...WRITES, ...OTHER_EFFECTS };
        const { report, sent } = await auditAfter([...Object.values(unsafe), SEARCH], source);

        const run = sent.filter((sql) => !sql.startsWith(TYPE_CHECK));
        const words = new RegExp(`\\b(?:${Object.keys(unsafe).join('|')})\\b`);
        expect(run.filter((sql) => words.test(sql)).slice(0, 3)).toEqual([]);
        expect(measuredIn(report)).toEqual([containing('SELECT id, body FROM chunks')]);
        for (const word of Object.keys(OTHER_EFFECTS)) {
          expect(report.statements.find(({ sql }) => sql.includes(word))).toMatchObject({
            source,
            problem: { message: containing('is never run') },
          });
        }
      },
    );

    test('measures the search of a function that also writes, without calling it', async () => {
      const { report, log } = await auditAfter(['SELECT * FROM noted_search($1, $2)'], 'pg_stat_statements');
      expect(measuredIn(report)).toEqual([containing('noted_search')]);
      expect(report.scopes).toHaveLength(4);
      expect(log).not.toContain('cannot execute INSERT');
    });

    test('reports a filter that tries to write, which fails harmlessly', async () => {
      const { report } = await auditAfter(
        [NEAREST.replace('ORDER', 'AND note(id) ORDER')],
        'pg_stat_statements',
      );
      expect(report.outcome).toBe('incomplete');
      expect(report.statements).toMatchObject([
        { problem: { message: containing('read-only transaction') } },
      ]);
    });
  });

  test('puts no vector, row or password in a file or on stderr', async () => {
    // Every vector has the same last element, by which any copy of one is recognised.
    const live = await database(
      CHUNKS.replace("repeat('x', 400)", "repeat('confidential', 33)").replace(
        'array_agg(random() - 0.5) FROM generate_series(1, 8)',
        'array_agg(random() - 0.5) || 0.0314159::float8 FROM generate_series(1, 7)',
      ),
    );
    const start = server().readLog().length;
    const literal = SEARCH.replace('$1', "'acme'").replace('$2', "'[1,0,0,0,0,0,0,0.0314159]'");
    await live.query(literal.replace('ORDER', "AND body <> 'confidential' ORDER"), 'app');
    await live.asApplication((client) => client.query(SEARCH, ['acme', '[0,1,0,0,0,0,0,0.0314159]']));
    const logged = server()
      .readLog()
      .slice(start)
      .replaceAll(/ \[unknown\] xid=\d+/g, '');

    const folders = { 'project/.keep': '', 'tmp/.keep': '', 'home/.keep': '' };
    await inFolder({ ...folders, 'input.log': logged }, async (root) => {
      const home = join(root, 'home');
      const env = {
        TMPDIR: join(root, 'tmp'),
        HOME: home,
        XDG_CONFIG_HOME: home,
        XDG_CACHE_HOME: home,
        ADVISOR_CACHE_DIR: join(root, 'cache'),
      };
      const flags = [
        '--url',
        live.url('reader:hunter2-password'),
        '--log',
        '../input.log',
        '--budget',
        '30s',
      ];
      const { status, stdout, stderr } = await advisor(['audit', ...flags], {
        cwd: join(root, 'project'),
        env,
      });
      expect(status, stderr).toBe(1);

      const written = readdirSync(root, { recursive: true }).filter(
        (name) => statSync(join(root, name)).isFile() && !/\.keep$|^input\.log$/.test(name),
      );
      expect(written).toContainEqual(containing('report.json'));
      expect(written.filter((name) => /^(?:tmp|cache)\//.test(name))).toEqual([]);
      const texts = {
        stderr,
        ...Object.fromEntries(written.map((name) => [name, readFileSync(join(root, name), 'utf8')])),
      };
      for (const [name, text] of Object.entries(texts)) {
        expect(
          text.match(/.{0,60}(?:031415|confidential|hunter2|acme|globex|initech).{0,20}/g),
          name,
        ).toBeNull();
      }
      expect(stdout).toMatch(/acme|globex|initech/);
      expect(stdout).not.toContain('hunter2');
    });
  });
});
