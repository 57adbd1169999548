import pLimit from 'p-limit';
import type pg from 'pg';

/** A session may idle for as long as another's build takes. Not every version has each of these settings. */
export const NO_TIMEOUTS = `SELECT pg_catalog.set_config(name, '0', false) FROM pg_catalog.pg_settings
  WHERE name IN ('statement_timeout', 'transaction_timeout', 'idle_session_timeout', 'idle_in_transaction_session_timeout')`;

/** The session that makes and drops databases, one statement at a time. If it is lost, another takes its place. */
export class Admin {
  private client: pg.Client | undefined;
  private readonly inTurn = pLimit(1);

  constructor(private readonly connect: () => Promise<pg.Client>) {}

  /** `work` gets a session that has just answered. */
  run<T>(work: (client: pg.Client) => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      await this.client?.query('SELECT').catch(() => this.hangUp());
      if (!this.client) {
        this.client = await this.connect();
        await this.client.query(NO_TIMEOUTS);
      }
      return work(this.client);
    });
  }

  /** Ends the session, once all that was asked before is done. */
  end(): Promise<void> {
    return this.inTurn(() => this.hangUp());
  }

  private async hangUp(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    await client?.end();
  }
}
