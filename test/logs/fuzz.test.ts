import fc from 'fast-check';
import { expect, test } from 'vitest';
import { AdvisorError, unlessRefused } from '../../src/core/index.js';
import { liftConstants, parseScript } from '../../src/sql/index.js';
import { holds, mutated, soup } from '../fuzz/support.js';
import { parameters, PRINTERS, quote, readLog } from './support.js';

const PIECES = [
  "'",
  '"',
  ',',
  '\r\n',
  ';',
  '$1',
  ", $2 = '",
  'NULL',
  'LOG:  statement: ',
  '--',
  '/*',
  '(',
  ')',
  '[',
  'x',
];
const SEARCH = 'SELECT id FROM docs\nWHERE a = $1 ORDER BY e <=> $2';
const text = soup(PIECES, 6);
const cuts = fc.array(fc.nat(), { maxLength: 20 });
const printer = fc.constantFrom(...Object.values(PRINTERS));

/** One call of the search, with the tenant that is set before it and the scope of that setting. */
const call = fc.record({
  tenant: text,
  scope: fc.constantFrom('none', 'session', 'local', 'rolled back'),
  value: text,
  isBound: fc.boolean(),
});

/** Writes a session's calls as entries. The entry of each call also says what should be read from it. */
function play(calls, pid) {
  let lasting = {};
  const entries = calls.flatMap(({ tenant, scope, value, isBound }) => {
    const set = `SET app.tenant = ${quote(tenant)}`;
    const setLocal = {
      message: "execute s: SELECT set_config('app.tenant', $1, true)",
      detail: parameters([tenant]),
    };
    if (scope === 'session') lasting = { 'app.tenant': tenant };
    const expected = {
      values: [value, '[1,2]'],
      settings: scope === 'local' ? { 'app.tenant': tenant } : lasting,
    };
    const search = isBound
      ? { expected, message: `execute <unnamed>: ${SEARCH}`, detail: parameters(expected.values) }
      : {
          expected,
          message: `statement: ${SEARCH.replace(/\$(\d)/g, (_, number) => quote(expected.values[number - 1]))}`,
        };
    return {
      none: [search],
      session: [set, search],
      local: ['BEGIN', setLocal, search, 'COMMIT'],
      'rolled back': [`BEGIN; ${set}`, 'ROLLBACK', search],
    }[scope];
  });
  return entries.map((entry) => ({
    pid,
    ...(typeof entry === 'string' ? { message: `statement: ${entry}` } : entry),
  }));
}

const interleaved = fc
  .tuple(
    fc.array(fc.array(call, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 4 }),
    fc.array(fc.nat(), { size: 'large' }),
  )
  .map(([sessions, turns]) => {
    const queues = sessions.map((calls, index) => play(calls, index + 1));
    const mixed = turns.flatMap((turn) => queues[turn % queues.length].shift() ?? []);
    return [{ message: 'database system is ready to accept connections' }, ...mixed, ...queues.flat()];
  });

test('interleaved sessions are read back from each format, in any chunks', () =>
  holds(interleaved, printer, cuts, async (entries, print, cuts) => {
    const samples = entries.flatMap(({ expected }) => expected ?? []);
    const { searches, skipped } = await readLog(print(entries), { cuts });
    expect(skipped).toEqual({ writing: 0, unreadable: 0 });
    expect(searches).toEqual([
      expect.objectContaining({ sql: SEARCH, user: 'app', calls: samples.length, samples }),
    ]);
  }));

test('any bytes give an answer or an AdvisorError', () => {
  const sound = fc.tuple(interleaved, printer).map(([entries, print]) => print(entries));
  return holds(
    fc.oneof(fc.uint8Array({ size: 'medium' }), mutated(sound, PIECES)),
    cuts,
    async (content, cuts) => {
      await readLog(content, { cuts }).catch((error) => expect(error).toBeInstanceOf(AdvisorError));
    },
  );
});

test('a lifted statement parses, and holds none of its data', () => {
  const constant = fc.constantFrom(
    "'secret'",
    "E'secret'",
    '$$secret$$',
    "date'secret'",
    "N'secret'",
    "'secret'::text",
    "ARRAY['secret']",
    "ARRAY[['secret']]",
    'ARRAY[1,-2.5]',
    '-(1)',
    '$1',
    'a',
    'NULL',
    "B'1'",
  );
  const forms = [
    '(@)=@',
    '@ IN(@,@)',
    '(@)NOT IN(@)',
    'f(@,@)',
    '(@)=ANY(@)',
    '(@,@)',
    'CAST(@ AS t)',
    '@/*secret*/||@',
    'CASE WHEN(@)THEN @ END',
    '(SELECT @ GROUP BY @)',
    '@ IS NULL',
    'trim(@ FROM @)',
  ];
  const { expression } = fc.letrec((tie) => ({
    expression: fc.oneof(
      { maxDepth: 3 },
      constant,
      fc
        .tuple(fc.constantFrom(...forms), tie('expression'), tie('expression'), tie('expression'))
        .map(([form, ...parts]) => form.replace(/@/g, () => parts.pop())),
    ),
  }));
  return holds(expression, async (text) => {
    if (!unlessRefused(() => parseScript({ file: '', text: `SELECT ${text}` }))) return;
    const { sql } = liftConstants(`SELECT ${text}`);
    expect(sql).not.toContain('secret');
    expect(parseScript({ file: '', text: sql }).statements).toHaveLength(1);
  });
});
