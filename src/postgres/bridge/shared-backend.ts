// PGlite has a single backend, so the bridge's clients take turns in it, a transaction at a time. Each keeps its own
// role, settings and prepared statements.
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { AdvisorError, at } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { decodeMessages, encodeMessages, wireMessage, type WireMessage } from './messages.js';
import { ClientStatements } from './shared-statements.js';

interface Backend {
  query(sql: string): Promise<unknown[]>;
  /** Sends raw protocol messages, and returns the raw replies. */
  exchange(bytes: Uint8Array): Promise<Uint8Array>;
}

interface BackendClient {
  /** SQL that restores this client's role and settings when its turn comes. */
  restoreSql: string;
  readonly statements: ClientStatements;
}

interface BackendState {
  readonly hasWritten: boolean;
  /** The role comes last, because it may not be allowed to make the other settings. */
  readonly settings: readonly (readonly [name: string, value: string])[];
}

const POLL_MS = 5;
const SUSPEND_AFTER_MS = 200;
const GIVE_UP_AFTER_MS = 5000;

const RESET = 'SET SESSION AUTHORIZATION postgres; RESET ROLE; RESET ALL';
const SYNC = wireMessage('S');
const DEALLOCATES_ALL = /^(?:DEALLOCATE|DISCARD) ALL\0/;

/** These match a custom setting's name in SQL, and in a Bind, where it follows its length. */
const SETTING_IN_SQL = /(?:\bSET\s+(?:LOCAL\s+|SESSION\s+)?"?|set_config\(\s*')([a-z_]\w*(?:\.[a-z_]\w*)+)/gi;
const SETTING_IN_BIND = /\0{3}[^\0]([a-z_]\w*(?:\.[a-z_]\w*)+)(?=\0)/gi;
const MOST_CUSTOM_SETTINGS = 1000;

export class SharedBackend {
  private readonly oneAtATime = pLimit(1);
  private readonly clients = new Set<BackendClient>();
  /** pg_settings does not list custom settings, so every name that may be one is noted as it passes. */
  private readonly customSettings = new Set<string>();
  private bindsSettingNames = false;
  private current: BackendClient | undefined;
  /** The status in the last ReadyForQuery (I idle, T in a transaction, E failed), or `busy` if the batch had none. */
  private status = 'I';
  private lastUsed = 0;

  constructor(private readonly backend: Backend) {}

  addClient(setup: string): BackendClient {
    const client = { restoreSql: setup, statements: new ClientStatements() };
    this.noteSettings(setup, SETTING_IN_SQL);
    this.clients.add(client);
    return client;
  }

  /** Waits for the client's turn, sends its messages, and returns the replies. */
  async exchange(client: BackendClient, messages: readonly WireMessage[]): Promise<WireMessage[]> {
    for (;;) {
      const replies = await this.oneAtATime(async () =>
        (await this.trySwitchTo(client)) ? this.runBatch(client, messages) : undefined,
      );
      if (replies) return replies;
      await sleep(POLL_MS);
    }
  }

  removeClient(client: BackendClient): Promise<void> {
    return this.oneAtATime(async () => {
      if (this.current === client) {
        // After an error in the middle of a batch, Postgres ignores every message until a Sync.
        if (this.status === 'busy') await this.send([SYNC]);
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

  private async runBatch(client: BackendClient, messages: readonly WireMessage[]): Promise<WireMessage[]> {
    for (const { type, body } of messages.filter((each) => 'QPB'.includes(each.type))) {
      const text = body.toString('latin1');
      this.bindsSettingNames ||= /set_config\(\s*\$/i.test(text);
      if (type !== 'B') this.noteSettings(text, SETTING_IN_SQL);
      else if (this.bindsSettingNames) this.noteSettings(text, SETTING_IN_BIND);
    }
    // A client that only prepares a statement may never send a Sync, and would keep the backend from the others.
    const onlyPrepares = this.status !== 'busy' && messages.every(({ type }) => 'PDCH'.includes(type));
    const replies = await client.statements.exchange([...messages, ...(onlyPrepares ? [SYNC] : [])], (each) =>
      this.send(each),
    );
    if (replies.some(({ type, body }) => type === 'C' && DEALLOCATES_ALL.test(body.toString()))) {
      for (const { statements } of this.clients) statements.markAllLost();
    }
    return onlyPrepares ? replies.slice(0, -1) : replies;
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
      const message = 'the command needs two transactions at once, and the embedded engine can run only one';
      throw new AdvisorError(message, { help: 'use --pg-bin or --server' });
    }
    this.current = client;
    client.statements.markUnnamedLost();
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
    const state = await this.readState();
    client.statements.markUnnamedLost();
    if (state.hasWritten) return false;

    if (inTransaction) await this.backend.query('COMMIT');
    const lasting = inTransaction ? (await this.readState()).settings : state.settings;
    const local = state.settings.filter((each) => !lasting.some((other) => isDeepStrictEqual(each, other)));
    const begin = inTransaction ? `COMMIT; BEGIN; ${setSql(local, true)}` : '';
    client.restoreSql = `${setSql(lasting, false)}; ${begin}`;
    this.status = 'I';
    return true;
  }

  private async readState(): Promise<BackendState> {
    const rows = await this.backend.query(`
      SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS "hasWritten", json_agg(ARRAY[name, value] ORDER BY name = 'role') AS settings
      FROM (SELECT name FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'
            UNION (SELECT unnest(ARRAY[${['role', ...this.customSettings].map(literal).join()}]) EXCEPT SELECT name FROM pg_settings)) AS names,
        current_setting(name, true) AS value
      WHERE value <> '' OR name = 'search_path'`);
    return at(rows, 0) as BackendState;
  }

  private noteSettings(text: string, pattern: RegExp): void {
    for (const [, name = ''] of text.matchAll(pattern)) {
      if (this.customSettings.size < MOST_CUSTOM_SETTINGS) this.customSettings.add(name.toLowerCase());
    }
  }
}

function setSql(settings: BackendState['settings'], isLocal: boolean): string {
  const calls = settings.map(
    ([name, value]) => `pg_catalog.set_config(${literal(name)}, ${literal(value)}, ${String(isLocal)})`,
  );
  return calls.length > 0 ? `SELECT ${calls.join(', ')}` : '';
}
