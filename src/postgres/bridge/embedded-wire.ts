import type { Writable } from 'node:stream';
import type { Wire } from '../protocol.js';
import { encodeMessage, takeString, wireMessage, type WireMessage } from './messages.js';
import type { SharedSession } from './shared-session.js';

const COPY_FROM_STDIN = /^(\s|--.*\n)*COPY\s[^;]*\sFROM\s+STDIN\b/i;
const COPY_IN_RESPONSE = wireMessage('G', Buffer.alloc(3));

/** Query, Sync, Flush and FunctionCall: after one of these, a client waits for an answer. */
const AWAITS_ANSWER = ['Q', 'S', 'H', 'F'];
const ENDS_COPY = ['c', 'f'];

let serial = 0;

/** A client's connection to the embedded engine, which answers a batch of messages at a time. */
export function embeddedWire(session: SharedSession, setup: string, client: Writable): Wire {
  // Clients name their prepared statements alike, and here they share a session.
  const prefix = session.isEmpty ? '' : `${++serial}:`;
  const guest = session.join(setup);
  const batch: WireMessage[] = [];
  let isCopying = false;

  return {
    async send(next) {
      batch.push(withPrefix(next, prefix));
      if (next.type === 'Q' && COPY_FROM_STDIN.test(takeString(next.body)[0])) {
        // PGlite cannot wait for rows, so they are collected first.
        isCopying = true;
        client.write(encodeMessage(COPY_IN_RESPONSE));
      } else if ((isCopying ? ENDS_COPY : AWAITS_ANSWER).includes(next.type)) {
        isCopying = false;
        const replies = await session.exchange(guest, batch.splice(0));
        client.write(
          Buffer.concat(replies.filter(({ type }) => type !== COPY_IN_RESPONSE.type).map(encodeMessage)),
        );
      }
    },
    close: () => session.leave(guest),
  };
}

function withPrefix({ type, body }: WireMessage, prefix: string): WireMessage {
  const start = statementNameAt({ type, body });
  if (start === undefined || body[start] === 0) return { type, body };
  return wireMessage(type, body.subarray(0, start), Buffer.from(prefix), body.subarray(start));
}

/** Where a Parse, Bind, Describe or Close names its statement. */
function statementNameAt({ type, body }: WireMessage): number | undefined {
  if (type === 'P') return 0;
  if (type === 'B') return body.indexOf(0) + 1;
  return (type === 'D' || type === 'C') && body.toString('latin1', 0, 1) === 'S' ? 1 : undefined;
}
