import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { AdvisorError } from '../../core/index.js';
import { literal } from '../../sql/index.js';
import { decodeMessages, encodeMessage, wireMessage, type WireMessage } from './messages.js';

/** The one session that the embedded engine has. */
export interface Backend {
  query(sql: string): Promise<unknown[]>;
  exchange(bytes: Uint8Array): Promise<Uint8Array>;
}

/** One client's part in the session. */
export interface Guest {
  /** SQL that brings its state back after another client has had the session. */
  resume: string;
}

const POLL_MS = 20;
const SET_ASIDE_AFTER_MS = 200;
const GIVE_UP_AFTER_MS = 5000;

const RESET = 'SET SESSION AUTHORIZATION postgres; RESET ROLE; RESET ALL';
const STATE = `
  SELECT pg_current_xact_id_if_assigned() IS NOT NULL AS "hasWritten", current_setting('role') AS role,
    (SELECT string_agg(format('pg_catalog.set_config(%L, %L, false)', name, setting), ', ')
     FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%') AS settings`;

interface State {
  readonly hasWritten: boolean;
  readonly role: string;
  readonly settings: string | null;
}

/** Lets several clients take turns in one session, a transaction at a time, each with its own settings. */
export class SharedSession {
  private readonly inTurn = pLimit(1);
  private readonly guests = new Set<Guest>();
  private holder: Guest | undefined;
  /** As Postgres last reported it: I is idle and T in a transaction. Anything else cannot be interrupted. */
  private status = 'I';
  private lastUsed = 0;

  constructor(private readonly backend: Backend) {}

  get isEmpty(): boolean {
    return this.guests.size === 0;
  }

  join(setup: string): Guest {
    const guest = { resume: setup };
    this.guests.add(guest);
    return guest;
  }

  async exchange(guest: Guest, messages: readonly WireMessage[]): Promise<WireMessage[]> {
    for (;;) {
      const replies = await this.inTurn(async () =>
        (await this.handTo(guest)) ? this.run(messages) : undefined,
      );
      if (replies) return replies;
      await sleep(POLL_MS);
    }
  }

  leave(guest: Guest): Promise<void> {
    return this.inTurn(async () => {
      if (this.holder === guest) {
        // After an error in the middle of a batch, Postgres ignores all else until a Sync.
        if (this.status === 'busy') await this.run([wireMessage('S')]);
        await this.backend.query('ROLLBACK');
        [this.holder, this.status] = [undefined, 'I'];
      }
      if (this.guests.size === 1) {
        await this.backend.query('DISCARD ALL');
        await this.backend.query(RESET);
      }
      this.guests.delete(guest);
    });
  }

  private async run(messages: readonly WireMessage[]): Promise<WireMessage[]> {
    const replies = decodeMessages(
      Buffer.from(await this.backend.exchange(Buffer.concat(messages.map(encodeMessage)))),
    );
    const last = replies.at(-1);
    this.status = last?.type === 'Z' ? last.body.toString() : 'busy';
    this.lastUsed = performance.now();
    return replies;
  }

  private async handTo(guest: Guest): Promise<boolean> {
    if (this.holder === guest) return true;
    const idleMs = performance.now() - this.lastUsed;
    if (this.holder && !(await this.setAside(this.holder, idleMs))) {
      if (idleMs < GIVE_UP_AFTER_MS) return false;
      throw new AdvisorError(
        'the command needs two transactions at once, and the embedded engine has room for one',
        {
          help: 'use --pg-bin or --server',
        },
      );
    }
    this.holder = guest;
    await this.backend.query(`${RESET}; ${guest.resume}`);
    return true;
  }

  /** Runners hold a lock in a transaction that writes nothing. Such a one can end, and begin again later. */
  private async setAside(holder: Guest, idleMs: number): Promise<boolean> {
    const inTransaction = this.status === 'T';
    if (inTransaction ? idleMs < SET_ASIDE_AFTER_MS : this.status !== 'I') return false;
    const [state] = (await this.backend.query(STATE)) as State[];
    if (!state || state.hasWritten) return false;

    if (inTransaction) await this.backend.query('COMMIT');
    const role = `SELECT pg_catalog.set_config('role', ${literal(state.role)}, false)`;
    holder.resume = `SELECT ${state.settings ?? ''}; ${role}; ${inTransaction ? 'BEGIN' : ''}`;
    this.status = 'I';
    return true;
  }
}
