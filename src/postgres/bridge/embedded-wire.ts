// Serves the bridge's clients on the embedded engine. PGlite has a single backend, so the clients take turns in it.
import type { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { AdvisorError } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import {
  decodeMessages,
  encodeMessage,
  encodeMessages,
  takeString,
  wireMessage,
  type Wire,
  type WireMessage,
} from './messages.js';

interface Backend {
  query(sql: string): Promise<unknown[]>;
  /** Sends raw protocol messages, and returns the raw replies. */
  exchange(bytes: Uint8Array): Promise<Uint8Array>;
}

interface BackendClient {
  /** SQL that restores this client's role and settings when its turn comes. */
  restoreSql: string;
}

interface BackendState {
  readonly hasWritten: boolean;
  readonly role: string;
  readonly settings: string | null;
}

const COPY_FROM_STDIN = /^(\s|--.*\n)*COPY\s[^;]*\sFROM\s+STDIN\b/i;
const COPY_IN_RESPONSE = wireMessage('G', Buffer.alloc(3));
/** A client waits for an answer after a Query, a Sync, a Flush or a FunctionCall. */
const AWAITS_ANSWER = ['Q', 'S', 'H', 'F'];
/** CopyDone and CopyFail. */
const ENDS_COPY = ['c', 'f'];

const POLL_MS = 20;
const SUSPEND_AFTER_MS = 200;
const GIVE_UP_AFTER_MS = 5000;

const RESET = 'SET SESSION AUTHORIZATION postgres; RESET ROLE; RESET ALL';
const BACKEND_STATE = `
  SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS "hasWritten", current_setting('role') AS role,
    (SELECT string_agg(format('pg_catalog.set_config(%L, %L, false)', name, setting), ', ')
     FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%') AS settings`;

let prefixCount = 0;

/** Connects one client. Its messages are collected until it waits for an answer, and are then run as one batch. */
export function openEmbeddedWire(backend: SharedBackend, setup: string, output: Writable): Wire {
  // Two clients may give their prepared statements the same name, so each client after the first gets a prefix.
  const prefix = backend.hasClients ? `${++prefixCount}:` : '';
  const client = backend.addClient(setup);
  const batch: WireMessage[] = [];
  let isCopying = false;

  return {
    async send(next) {
      batch.push(prefixStatementName(next, prefix));
      if (next.type === 'Q' && COPY_FROM_STDIN.test(takeString(next.body)[0])) {
        // PGlite cannot wait for rows in the middle of a COPY, so the client is asked for them first.
        isCopying = true;
        output.write(encodeMessage(COPY_IN_RESPONSE));
      } else if ((isCopying ? ENDS_COPY : AWAITS_ANSWER).includes(next.type)) {
        isCopying = false;
        const replies = await backend.exchange(client, batch.splice(0));
        output.write(encodeMessages(replies.filter(({ type }) => type !== COPY_IN_RESPONSE.type)));
      }
    },
    close: () => backend.removeClient(client),
  };
}

/** Lets several clients use one backend, a transaction at a time, each with its own role and settings. */
export class SharedBackend {
  private readonly oneAtATime = pLimit(1);
  private readonly clients = new Set<BackendClient>();
  private current: BackendClient | undefined;
  /** The status in the last ReadyForQuery (I idle, T in a transaction, E failed), or `busy` if the batch had none. */
  private status = 'I';
  private lastUsed = 0;

  constructor(private readonly backend: Backend) {}

  get hasClients(): boolean {
    return this.clients.size > 0;
  }

  addClient(setup: string): BackendClient {
    const client = { restoreSql: setup };
    this.clients.add(client);
    return client;
  }

  /** Waits for the client's turn, sends its messages, and returns the replies. */
  async exchange(client: BackendClient, messages: readonly WireMessage[]): Promise<WireMessage[]> {
    for (;;) {
      const replies = await this.oneAtATime(async () =>
        (await this.trySwitchTo(client)) ? this.send(messages) : undefined,
      );
      if (replies) return replies;
      await sleep(POLL_MS);
    }
  }

  removeClient(client: BackendClient): Promise<void> {
    return this.oneAtATime(async () => {
      if (this.current === client) {
        // After an error in the middle of a batch, Postgres ignores every message until a Sync.
        if (this.status === 'busy') await this.send([wireMessage('S')]);
        await this.backend.query('ROLLBACK');
        this.current = undefined;
        this.status = 'I';
      }
      if (this.clients.size === 1) {
        await this.backend.query('DISCARD ALL');
        await this.backend.query(RESET);
      }
      this.clients.delete(client);
    });
  }

  private async send(messages: readonly WireMessage[]): Promise<WireMessage[]> {
    const replies = decodeMessages(Buffer.from(await this.backend.exchange(encodeMessages(messages))));
    const last = replies.at(-1);
    this.status = last?.type === 'Z' ? last.body.toString() : 'busy';
    this.lastUsed = performance.now();
    return replies;
  }

  /** Gives the backend to a client. Returns false if the current one cannot be suspended yet. */
  private async trySwitchTo(client: BackendClient): Promise<boolean> {
    if (this.current === client) return true;
    const idleMs = performance.now() - this.lastUsed;
    if (this.current && !(await this.trySuspend(this.current, idleMs))) {
      if (idleMs < GIVE_UP_AFTER_MS) return false;
      const message = 'the command needs two transactions at once, and the embedded engine has room for one';
      throw new AdvisorError(message, { help: 'use --pg-bin or --server' });
    }
    this.current = client;
    await this.backend.query(`${RESET}; ${client.restoreSql}`);
    return true;
  }

  /**
   * Saves a client's state, so that another can use the backend. Some migration runners keep a transaction open
   * only to hold a lock. So an idle transaction that has written nothing is committed, and begun again later.
   */
  private async trySuspend(client: BackendClient, idleMs: number): Promise<boolean> {
    const inTransaction = this.status === 'T';
    if (inTransaction ? idleMs < SUSPEND_AFTER_MS : this.status !== 'I') return false;
    const [state] = (await this.backend.query(BACKEND_STATE)) as BackendState[];
    if (!state || state.hasWritten) return false;

    if (inTransaction) await this.backend.query('COMMIT');
    const role = `SELECT pg_catalog.set_config('role', ${literal(state.role)}, false)`;
    client.restoreSql = `SELECT ${state.settings ?? ''}; ${role}; ${inTransaction ? 'BEGIN' : ''}`;
    this.status = 'I';
    return true;
  }
}

function prefixStatementName({ type, body }: WireMessage, prefix: string): WireMessage {
  const start = statementNameOffset({ type, body });
  if (start === undefined || body[start] === 0) return { type, body };
  return wireMessage(type, body.subarray(0, start), Buffer.from(prefix), body.subarray(start));
}

/** Returns where in its body a Parse, Bind, Describe or Close names a prepared statement. */
function statementNameOffset({ type, body }: WireMessage): number | undefined {
  if (type === 'P') return 0;
  if (type === 'B') return body.indexOf(0) + 1;
  return (type === 'D' || type === 'C') && body.toString('latin1', 0, 1) === 'S' ? 1 : undefined;
}
