// Whatever bytes a client sends, the bridge gives an answer or a clear error, and never crashes or hangs.
import { connect } from 'node:net';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import pg from 'pg';
import { expect, test } from 'vitest';
import { openBridge } from '../../src/postgres/bridge/bridge.js';
import { decodeClientMessage } from '../../src/postgres/bridge/client-messages.js';
import {
  decodeMessages,
  encodeMessages,
  int32,
  MessageReader,
  wireMessage,
} from '../../src/postgres/bridge/messages.js';
import { RequestTracker } from '../../src/postgres/bridge/requests.js';
import { readParameterTexts } from '../../src/postgres/capture/values.js';
import { PostgresError } from '../../src/postgres/protocol.js';
import { holds, RUNS } from '../fuzz/support.js';
import { onEachEngine, useDatabase } from '../support/engines.js';

const int16 = (value) => int32(value).subarray(2);
const counted = (items) => [int16(items.length), ...items];
const bytes = fc.uint8Array({ maxLength: 12 }).map((each) => Buffer.from(each));
const text = fc.string({ unit: 'grapheme', maxLength: 8 }).filter((each) => !each.includes('\0'));
const name = fc.constantFrom('', 'a', 'é');
const value = fc.oneof(text, bytes, fc.constant(null));

const parse = (statement, sql, types = []) => wireMessage('P', statement, sql, ...counted(types.map(int32)));
const bind = (statement, values) =>
  wireMessage(
    'B',
    '',
    statement,
    ...counted(values.map((each) => int16(Number(Buffer.isBuffer(each))))),
    ...counted(
      values.map((each) =>
        each === null ? int32(-1) : Buffer.concat([int32(Buffer.byteLength(each)), Buffer.from(each)]),
      ),
    ),
    int16(0),
  );
const EXECUTE = wireMessage('E', '', int32(0));
const SYNC = wireMessage('S');

const sql = fc.constantFrom(
  'SELECT 1',
  'SELECT $1::int',
  'SELECT $1::text, $2::bytea',
  'BEGIN',
  'ROLLBACK',
  'nope',
  '',
);
const sound = fc.oneof(
  sql.map((each) => wireMessage('Q', each)),
  fc.tuple(name, sql).map((parts) => parse(...parts)),
  fc.tuple(name, fc.array(value, { maxLength: 2 })).map((parts) => bind(...parts)),
  fc
    .tuple(fc.constantFrom('D', 'C'), fc.constantFrom('S', 'P'), name)
    .map(([type, target, each]) => wireMessage(type, target + each)),
  fc.constantFrom(EXECUTE, EXECUTE, SYNC, wireMessage('H'), wireMessage('d', 'x'), wireMessage('c')),
);
const damaged = fc.oneof(
  fc.tuple(sound, fc.nat(), fc.nat(3), bytes).map(([{ type, body }, place, dropped, added]) => {
    const start = place % (body.length + 1);
    return wireMessage(type, body.subarray(0, start), added, body.subarray(start + dropped));
  }),
  fc.tuple(fc.constantFrom(...'QPBDECSHFfp?\0'), bytes).map((parts) => wireMessage(...parts)),
);

test('calls are read back with their values and types, however the bytes are cut', () =>
  holds(
    fc.array(
      fc.record({
        statement: name,
        sql: text,
        values: fc.array(value, { maxLength: 4 }),
        type: fc.nat(99_999),
      }),
      { maxLength: 5 },
    ),
    fc.integer({ min: 1, max: 40 }),
    async (calls, size) => {
      const stream = encodeMessages(
        calls.flatMap((call) => [
          parse(call.statement, call.sql, [call.type]),
          bind(call.statement, call.values),
          EXECUTE,
        ]),
      );
      const chunks = Array.from({ length: Math.ceil(stream.length / size) }, (_, index) =>
        stream.subarray(index * size, (index + 1) * size),
      );
      const reader = new MessageReader(Readable.from(chunks));
      const tracker = new RequestTracker();
      for (let message; (message = await reader.next());) {
        tracker.addMessage(decodeClientMessage(message));
        if (message.type === 'E') tracker.addReply(wireMessage('C', 'SELECT 1'));
      }
      expect(tracker.finish().executions).toEqual(
        calls.map((call) => ({
          sql: call.sql,
          isPrepared: call.statement !== '',
          parameters: call.values.map((each, index) => ({
            value: each,
            type: index === 0 ? call.type : 0,
            isDeclared: index === 0 && call.type !== 0,
          })),
        })),
      );
    },
  ));

test('a damaged message is decoded, or refused as a protocol violation', () => {
  let refused = 0;
  fc.assert(
    fc.property(fc.array(fc.oneof(sound, damaged)), (messages) => {
      const tracker = new RequestTracker();
      for (const message of messages) {
        try {
          tracker.addMessage(decodeClientMessage(message));
        } catch (error) {
          expect(error).toBeInstanceOf(PostgresError);
          expect(error.fields).toEqual({
            code: '08P01',
            message: expect.stringMatching(/^the protocol message/),
          });
          refused++;
        }
      }
      expect(tracker.finish()).toEqual(expect.objectContaining({ error: undefined }));
    }),
    { ...RUNS, numRuns: 10 * RUNS.numRuns },
  );
  expect(refused).toBeGreaterThan(0);
});

onEachEngine('the bridge', (engine) => {
  const database = useDatabase(engine, "CREATE EXTENSION vector; CREATE TYPE mood AS ENUM ('calm')");

  /** `heard` gets the values of each statement that succeeds. */
  async function withBridge(work) {
    const heard = [];
    const onRequest = async ({ executions }, relay) => {
      for (const { parameters } of executions) {
        heard.push((await readParameterTexts(parameters, relay)).values);
      }
    };
    const bridge = await openBridge({
      host: database().host,
      user: 'app',
      database: 'app',
      connect: async () => ({ database: database(), rewrite: (each) => each, onRequest }),
      stop: () => database().close(),
    });
    const { host, port, password } = bridge.endpoint;
    const startup = Buffer.concat([int32(3 << 16), Buffer.from('user\0app\0\0')]);
    const login = Buffer.concat([
      int32(startup.length + 4),
      startup,
      encodeMessages([wireMessage('p', password)]),
    ]);
    /** Sends some bytes, and returns all that comes back before the bridge closes the connection. */
    const exchange = async (sent, { hangsUp = false } = {}) => {
      const replies = [];
      const socket = connect(port, host).on('data', (chunk) => replies.push(chunk));
      if (hangsUp) socket.end(sent);
      else socket.write(Buffer.concat([sent, encodeMessages([wireMessage('X')])]));
      await new Promise((closed) => socket.on('error', () => undefined).on('close', closed));
      return Buffer.concat(replies);
    };
    try {
      await work({ exchange, login, heard });
      const client = new pg.Client({ host, port, password, user: 'app', ssl: false });
      await client.connect();
      expect((await client.query('SELECT 1 AS one')).rows).toEqual([{ one: 1 }]);
      await client.end();
      expect(bridge.failure()).toBeUndefined();
    } finally {
      await bridge.close(60_000);
    }
  }

  test('outlasts any messages, and any bytes in place of a login', () =>
    withBridge(async ({ exchange, login }) => {
      await holds(
        fc.array(fc.oneof({ weight: 6, arbitrary: sound }, damaged), { maxLength: 8 }),
        async (messages) => {
          const replies = decodeMessages(
            await exchange(Buffer.concat([login, encodeMessages([...messages, SYNC])])),
          );
          expect(replies.at(-1).type).toMatch(/^[ZE]$/);
        },
      );
      await holds(fc.nat(login.length), bytes, async (kept, added) => {
        await exchange(Buffer.concat([login.subarray(0, kept), added]), { hangsUp: true });
      });
    }));

  test.each([
    ['vector', '[1.5,-2]'],
    ['halfvec', '[0.5,3]'],
    ['sparsevec', '{2:1.5}/4'],
    ['numeric', '-0.0125'],
    ['int8[]', '{1,NULL,9007199254740993}'],
    ['jsonb', '{"a": [1]}'],
    ['mood', 'calm'],
    ['bool', 't'],
  ])('reads a binary %s, whose type only the server has named', async (type, literal) => {
    const [{ send }] = await database().query(
      `SELECT typsend::text AS send FROM pg_type WHERE oid = '${type}'::regtype`,
    );
    const [{ hex }] = await database().query(`SELECT encode(${send}('${literal}'::${type}), 'hex') AS hex`);
    await withBridge(async ({ exchange, login, heard }) => {
      const described = [parse('', `SELECT $1::${type}`), wireMessage('D', 'S'), SYNC];
      await exchange(
        Buffer.concat([
          login,
          encodeMessages([...described, bind('', [Buffer.from(hex, 'hex')]), EXECUTE, SYNC]),
        ]),
      );
      expect(heard).toEqual([[literal]]);
    });
  });
});
