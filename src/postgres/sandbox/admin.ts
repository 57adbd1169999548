import pLimit from 'p-limit';
import type pg from 'pg';
import { closeClient } from '../server.js';

const PING = { text: 'SELECT', query_timeout: 10_000 };

/** The session that makes and drops databases, one statement at a time. If it is lost, another takes its place. */
export class Admin {
  private client: pg.Client | undefined;
  private readonly inTurn = pLimit(1);

  constructor(private readonly connect: () => Promise<pg.Client>) {}

  /** `work` gets a session that has just answered. */
  run<T>(work: (client: pg.Client) => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      await this.client?.query(PING).catch(() => this.forget());
      this.client ??= this.watch(await this.connect());
      return work(this.client);
    });
  }

  /** The session shows that the run is alive, so it is replaced at once and not when it is next needed. */
  private watch(client: pg.Client): pg.Client {
    return client.once('error', () => void this.run(() => Promise.resolve()).catch(() => undefined));
  }

  private async forget(): Promise<void> {
    const { client } = this;
    this.client = undefined;
    if (client) await closeClient(client);
  }
}
