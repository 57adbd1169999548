import pLimit from 'p-limit';
import type pg from 'pg';
import { at } from '../../core/index.js';
import {
  PostgresError,
  rethrowClientError,
  sendRequest,
  type QueryReply,
  type QueryRequest,
} from '../protocol.js';
import { USE_A_PRIVATE_SERVER } from '../schema/plpgsql.js';
import { CommitGuard } from './guard.js';
import type { GuardedDatabase, RunSql } from './shared-catalogs.js';
import { splitIntoSteps, type GuardStep } from './steps.js';

const INVALID_TRANSACTION_TERMINATION = '2D000';

/** Sends advisor's own requests through a guard. They run users' code too, in triggers, defaults and functions. */
export class GuardedClient {
  private readonly guard: CommitGuard;
  private readonly inTurn = pLimit(1);

  constructor(
    private readonly client: pg.Client,
    database: GuardedDatabase,
  ) {
    this.guard = new CommitGuard(
      { run: sqlRunnerFor(client), status: () => client.getTransactionStatus() },
      database,
    );
  }

  /** The reply and its time are those of the request alone, without the guard's statements. */
  send(request: QueryRequest): Promise<QueryReply> {
    return this.request(async () => {
      const replies = [];
      for (const step of splitIntoSteps(request.text)) {
        await this.guard.beforeStep(request.isUnchecked ? 'unchecked' : step.kind);
        const reply = sendRequest(this.client, { ...request, text: step.text }).catch(rethrowClientError);
        replies.push(await reply.catch(explain(request, step)));
      }
      return {
        ...(replies.findLast(({ columns }) => columns.length > 0) ?? at(replies, replies.length - 1)),
        notices: replies.flatMap(({ notices }) => notices),
        elapsedMs: replies.reduce((sum, { elapsedMs }) => sum + elapsedMs, 0),
      };
    });
  }

  copy(load: () => Promise<void>): Promise<void> {
    return this.request(() => this.guard.beforeStep('ordinary').then(load));
  }

  private request<T>(work: () => Promise<T>): Promise<T> {
    return this.inTurn(async () => {
      let result;
      try {
        result = await work();
      } catch (error) {
        if (!(error instanceof PostgresError)) throw error;
        // pg reports an error before it has read the status that follows it.
        await this.client.query('');
        await this.guard.afterRequest();
        throw error;
      }
      await this.guard.afterRequest();
      return result;
    });
  }
}

export function sqlRunnerFor(client: pg.Client): RunSql {
  return async (...statements) => {
    const { rows } = await sendRequest(client, { text: statements.join(';'), raw: true }).catch(
      rethrowClientError,
    );
    return (rows as (string | null)[][]).at(-1)?.[0] ?? undefined;
  };
}

/** Postgres counts a position from the start of the step, and does not know why a transaction is open. */
function explain({ text }: QueryRequest, { start }: GuardStep): (error: unknown) => never {
  return (error) => {
    if (!(error instanceof PostgresError)) throw error;
    const { position, hint } = error.fields;
    throw new PostgresError({
      ...error.fields,
      position: position && String(Number(position) + Array.from(text.slice(0, start)).length),
      hint: error.code === INVALID_TRANSACTION_TERMINATION ? USE_A_PRIVATE_SERVER : hint,
    });
  };
}
