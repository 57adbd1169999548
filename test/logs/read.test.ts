import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { afterAll, describe, expect, test } from 'vitest';
import { LOG_BOUNDS, MEGABYTE, range } from '../../src/core/index.js';
import { readLogs } from '../../src/project/index.js';
import { isWanted, parameters, PRINTERS, readLog } from './support.js';

const SEARCH = 'SELECT id FROM docs\nORDER BY e <=> $1 LIMIT 5';
const INLINED = SEARCH.replace('$1', "'[1,2]'");
const call = (values, more = {}) => ({
  message: `execute <unnamed>: ${SEARCH}`,
  detail: parameters(values),
  ...more,
});
const failure = (statement) => ({ severity: 'ERROR', message: 'it failed', statement });
const read = (entries, options) => readLog(PRINTERS.stderr(entries), options);

const folder = mkdtempSync(join(tmpdir(), 'logs-test-'));
afterAll(() => rmSync(folder, { recursive: true }));
function save(name, content) {
  writeFileSync(join(folder, name), content);
  return join(folder, name);
}

describe('formats', () => {
  const ENTRIES = [{ pid: 8, message: 'statement: SET hnsw.ef_search = 9' }, 'SET a.b = 1', call(["x\n'y"])];
  const ONE_CALL = { sql: SEARCH, calls: 1, samples: [{ values: ["x\n'y"], settings: { 'a.b': '1' } }] };
  const expectOneCall = ({ searches }) => expect(searches).toEqual([expect.objectContaining(ONE_CALL)]);

  test.each([
    ['2025-03-01 10:00:00.123 UTC [%p] ', undefined],
    ['2025-03-01 10:00:00 UTC:10.0.0.1(5432):app@shop:[%p]:', 'app'],
    ['2025-03-01 10:00:00 UTC [%p]: [3-1] user=app,db=shop,app=web,client=::1 ', 'app'],
    ['2025-03-01 10:00:00 +03 [%p-1] sa@corp.iam@shop ', 'sa@corp.iam'],
    ['2025-03-01 10:00:00 UTC-67c2da20.%p-', undefined],
    ['2025-03-01 10:00:00 UTC %p ', undefined],
  ])('the prefix %s', async (prefix, user) => {
    const log = await readLog(
      PRINTERS.stderr(ENTRIES, ({ pid }) => prefix.replace('%p', pid)),
      { database: 'shop' },
    );
    expectOneCall(log);
    expect(log.searches[0]).toMatchObject({ user, position: { file: 'pg.log', line: 3 } });
  });

  test('an empty prefix', async () =>
    expectOneCall(await readLog(PRINTERS.stderr(ENTRIES.slice(1), () => ''))));

  test.each([
    ['db-1  | ', '\t'],
    ['2025-03-01T10:00:00.123456789Z ', '\t'],
    ['Mar  1 10:00:00 host postgres[1]: ', ' '.repeat(8)],
    ['Mar 01 10:00:00 host postgres[1]: ', ''],
    ['2025-03-01T10:00:00+00:00 host postgres[1]: [4-2] ', '#011'],
  ])('lines that start with %s', async (start, indent) => {
    expectOneCall(
      await readLog(
        PRINTERS.stderr(ENTRIES)
          .replaceAll('\t', indent)
          .replace(/^(?=.)/gm, start),
      ),
    );
  });

  test('csvlog of Postgres 13', async () =>
    expectOneCall(await readLog(PRINTERS.csvlog(ENTRIES, ',"client backend"'))));

  describe.each(Object.entries(PRINTERS))('%s', (name, print) => {
    const text = print(ENTRIES);
    test.each(
      Object.entries({
        gzip: gzipSync(text),
        'gzip with no trailer': gzipSync(text).subarray(0, -8),
        'CRLF and a BOM': `\uFEFF${text.replaceAll('\n', '\r\n')}`,
        'UTF-16': Buffer.from(`\uFEFF${text}`, 'utf16le'),
        'leading NULs': '\0'.repeat(100_000) + text,
        'invalid UTF-8': Buffer.from(print(["SELECT '\xff'"]) + text, 'latin1'),
        'a cut start': print([call(['z'], { pid: 9 })]).replace(/^[^]*?FROM/, '') + text,
        'a cut end': text + print([call(['z'])]).replace(/ \$1[^]*/, ''),
      }),
    )('%s', async (_, content) => expectOneCall(await readLogs([save(name, content)], { isWanted })));

    test('an entry over the limit is counted', async () => {
      const huge = call(['1'.repeat((LOG_BOUNDS.entryMegabytes + 1) * MEGABYTE)]);
      const log = await readLogs([save(name, print([huge]) + text)], { isWanted });
      expectOneCall(log);
      expect(log.skipped).toEqual({ writing: 0, unreadable: 1 });
    });
  });

  test('a session carries over to the next file', async () => {
    const files = [
      save('1', PRINTERS.stderr(ENTRIES.slice(0, 2))),
      save('2', PRINTERS.stderr(ENTRIES.slice(2))),
    ];
    const log = await readLogs(files, { isWanted });
    expectOneCall(log);
    expect(log.searches[0].position).toEqual({ file: files[1], line: 1 });
  });
});

describe('sessions', () => {
  test.each([
    [['SET a.b = 1', 'BEGIN', 'SET LOCAL a.b = 2'], { 'a.b': '2' }],
    [['SET SESSION a.b = 1', 'BEGIN', 'SET LOCAL a.b = 2', 'END'], { 'a.b': '1' }],
    [['SET LOCAL a.b = 1'], {}],
    [['SET LOCAL a.b = 1; SELECT 1'], {}],
    [['BEGIN', 'SET a.b = 1', 'ABORT'], {}],
    [['BEGIN', 'SET a.b = 1', failure('SELEC'), 'COMMIT'], {}],
    [['SET a.b = 1', 'SET a.b = 2', failure('SET a.b = 2')], { 'a.b': '1' }],
    [['BEGIN', 'SET a.b = 1', 'SAVEPOINT s', 'SET a.b = 2', 'ROLLBACK TO s', 'COMMIT'], { 'a.b': '1' }],
    [['SET a.b = 1; SET a.c = 1', 'RESET a.b', 'SET a.c TO DEFAULT'], {}],
    [
      ['/* tag */ SET "A.b" = on', 'SET search_path = "$user", public'],
      { 'a.b': 'on', search_path: '"$user", public' },
    ],
    [['SET ROLE r', 'SET a.b = 1', 'RESET ALL'], {}, 'r'],
    [['SET ROLE r', 'SET a.b = 1', 'DISCARD ALL'], {}],
    [['SET ROLE r', 'SET ROLE NONE'], {}],
    [['SET a.b = 1', { message: 'disconnection: session time: 0:00:01' }], {}],
    [[{ message: 'statement: SET a.b = 1', user: 'other' }], {}],
    [[{ message: "execute <unnamed>: SELECT set_config('a.b', $1, false)" }], { 'a.b': undefined }],
    [
      [
        'BEGIN',
        {
          message: "execute 0: select set_config('role', $1, true), set_config($2, $3, $4)",
          detail: parameters(['r', 'a.b', '{}', 't']),
        },
      ],
      { 'a.b': '{}' },
      'r',
    ],
  ])('%j', async (entries, settings, role = undefined) => {
    const [search] = (await read([...entries, INLINED])).searches;
    expect(search.samples).toStrictEqual([{ values: ['[1,2]'], settings }]);
    expect(search.role).toBe(role);
  });
});

describe('calls', () => {
  test('a call counts once, and a failed one does not count', async () => {
    const stages = ['parse s', 'bind s', 'execute s/p', 'execute fetch from s/p'];
    const timed = stages.map((stage) => call(['[1]'], { message: `duration: 20.5 ms  ${stage}: ${SEARCH}` }));
    const log = await read([...timed, failure(SEARCH), call(['bad']), failure(SEARCH)]);
    expect(log.searches).toMatchObject([{ calls: 1, prepared: true, samples: [{ values: ['[1]'] }] }]);
  });

  test('hidden and truncated values are undefined', async () => {
    const { searches } = await read([call(['[0.1,0...']), call([], { detail: undefined }), call([null])]);
    expect(searches[0].samples.map(({ values }) => values)).toEqual([[undefined], [undefined], [null]]);
  });

  test('EXECUTE is a call of what was prepared, even before the log began', async () => {
    const prepare = `PREPARE p(vector(2)) AS ${SEARCH}`;
    const late = { pid: 8, message: 'statement: EXECUTE p(ARRAY[3, 4])', detail: `prepare: ${prepare};` };
    const { searches } = await read([prepare, "EXECUTE p('[1,2]'::vector)", late]);
    const samples = [{ values: ['[1,2]'] }, { values: ['[3,4]'] }];
    expect(searches).toMatchObject([{ sql: SEARCH, prepared: true, types: ['vector(2)'], samples }]);
  });

  test('only the planner’s settings split a search', async () => {
    const other = 'select id from docs order by e<=>$1 limit 5 /* id=1 */;';
    const entries = [
      INLINED,
      'SET app.t = 1; SET statement_timeout = 5',
      other,
      'SET hnsw.ef_search = 9',
      INLINED,
    ];
    expect((await read(entries)).searches.map(({ calls }) => calls)).toEqual([2, 1]);
  });

  test('a parameter gets a type that holds the numbers of every call', async () => {
    const { searches } = await read(
      ['1', '1.5, 2', '3000000000'].map((list) => `SELECT e <=> $1 WHERE a IN (${list})`),
    );
    expect(searches).toMatchObject([{ calls: 3, types: [undefined, 'numeric[]'] }]);
  });

  test('long inlined vectors keep their values', async () => {
    const [a, b] = [0.25, -0.5].map((number) => Array(40).fill(number));
    const sql = (x, y) =>
      `SELECT e <=> '[${x}]', e <-> ARRAY[${y.join(', ')}]::vector ORDER BY e <=> '[${x}]'`;
    const { searches } = await read([sql(a, b), sql(b, a)]);
    expect(searches[0].samples.map(({ values }) => values)).toEqual([
      [`[${a}]`, `{${b}}`],
      [`[${b}]`, `{${a}}`],
    ]);
  });

  test('writes and broken statements are counted', async () => {
    const writes = [
      `${SEARCH} FOR SHARE`,
      'SELECT e <=> $1 INTO t',
      'DELETE FROM t WHERE e <=> $1 < 1',
      `WITH d AS (DELETE FROM t) ${SEARCH}`,
    ];
    const log = await read([...writes, "SELECT e <=> '[1", 'SELECT 1; SELECT (']);
    expect(log).toMatchObject({ searches: [], statements: 7, skipped: { writing: 4, unreadable: 1 } });
  });

  test('advisor’s own statements and other databases are left out', async () => {
    const entries = [
      `${SEARCH} /* advisor_probe */`,
      call(['1'], { application: 'advisor audit' }),
      call(['1'], { database: 'other' }),
    ];
    expect(await readLog(PRINTERS.jsonlog(entries), { database: 'shop' })).toMatchObject({
      searches: [],
      statements: 0,
    });
  });

  test.each([
    [['duration: 90.1 ms  statement: COMMIT', 'statement: CREATE TABLE t ()'], true],
    [['duration: 1.1 ms  statement: BEGIN'], false],
    [['duration: 0.1 ms  statement: SELECT 1'], false],
  ])('with %j, isPartial is %s', async (messages, isPartial) => {
    const entries = [`duration: 50.0 ms  statement: ${INLINED}`, ...messages].map((message) => ({ message }));
    expect(await read(entries)).toMatchObject({ isPartial });
  });
});

describe('bounds', () => {
  test('a sample is bounded, repeatable and drawn from the whole log', async () => {
    const entries = range(6000).map((index) => call([String(index)]));
    const { searches } = await read(entries);
    expect(searches[0].samples).toHaveLength(LOG_BOUNDS.samples);
    expect(searches[0].samples.filter(({ values }) => values[0] >= 3000).length / 2000).toBeCloseTo(0.5, 1);
    expect((await read(entries)).searches).toEqual(searches);
  });

  test('large values thin their own sample', async () => {
    const { searches } = await read([...Array(50).fill(call(['1'.repeat(MEGABYTE)])), 'SELECT a <=> b']);
    expect(searches[0].samples.length).toBeLessThan(LOG_BOUNDS.sampleMegabytes);
    expect(searches[1].samples).toHaveLength(1);
  });

  test('a frequent search is found after many rare ones', async () => {
    const log = await read([...range(1100).map((index) => `SELECT a <=> b${index}`), INLINED, INLINED]);
    expect(log.searches).toHaveLength(LOG_BOUNDS.searches);
    expect([log.searches[0].calls, log.omittedCalls]).toEqual([2, 101]);
  });
});

describe('bad input', () => {
  test.each([
    [() => join(folder, 'missing'), 'no such file'],
    [() => folder, 'this is a folder'],
    [() => save('empty', ''), 'is empty'],
    [() => save('notes', 'secret\n'), 'no Postgres log entry'],
    [() => save('binary', Buffer.from([1, 0, 2, 200])), 'not a text file'],
    [() => save('damaged', Buffer.from('1f8b0800000000000003ffffffff', 'hex')), 'gzip file is damaged'],
  ])('%# is refused', async (make, cause) => {
    const file = make();
    const expected = {
      name: 'AdvisorError',
      message: expect.stringContaining(cause),
      position: { file },
      excerpt: undefined,
    };
    await expect(readLogs([file], { isWanted })).rejects.toMatchObject(expected);
  });

  test('a log with no statements is no error', async () => {
    expect(await read([{ message: 'checkpoint starting: time' }])).toMatchObject({
      statements: 0,
      isPartial: false,
    });
  });

  test('a signal stops the reading', async () => {
    const signal = AbortSignal.abort(new Error('stopped'));
    await expect(readLogs([save('log', PRINTERS.stderr([INLINED]))], { isWanted, signal })).rejects.toThrow(
      'stopped',
    );
  });
});
