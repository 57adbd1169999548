// Serves one of the bridge's clients on the embedded engine, whose single backend all clients share.
import type { Writable } from 'node:stream';
import { AdvisorError } from '../../core/index.js';
import { decodeClientMessage } from './client-messages.js';
import { encodeMessage, encodeMessages, wireMessage, type Wire, type WireMessage } from './messages.js';
import type { SharedBackend } from './shared-backend.js';

const COPY_FROM_STDIN = /^(\s|--.*\n)*COPY\s[^;]*\sFROM\s+STDIN\b/i;
const COPY_IN_RESPONSE = wireMessage('G', Buffer.alloc(3));
const AWAITS_ANSWER = ['query', 'sync', 'flush', 'call'];

/** Connects one client. Its messages are collected until it waits for an answer, and are then run as one batch. */
export function openEmbeddedWire(backend: SharedBackend, setup: string, output: Writable): Wire {
  const client = backend.addClient(setup);
  const batch: WireMessage[] = [];
  let isCopying = false;

  return {
    async send(next) {
      const decoded = decodeClientMessage(next);
      if (decoded.kind === 'parse' && COPY_FROM_STDIN.test(decoded.sql)) {
        throw new AdvisorError('the embedded engine cannot run a COPY that is prepared', {
          help: 'use --pg-bin or --server',
        });
      }
      batch.push(next);
      if (decoded.kind === 'query' && COPY_FROM_STDIN.test(decoded.sql)) {
        // PGlite cannot wait for rows in the middle of a COPY, so the client is asked for them first.
        isCopying = true;
        output.write(encodeMessage(COPY_IN_RESPONSE));
      } else if (isCopying ? decoded.kind === 'copy-end' : AWAITS_ANSWER.includes(decoded.kind)) {
        isCopying = false;
        const replies = await backend.exchange(client, batch.splice(0));
        output.write(encodeMessages(replies.filter(({ type }) => type !== COPY_IN_RESPONSE.type)));
      }
    },
    close: () => backend.removeClient(client),
  };
}
