// Applies the commit guard to advisor's own requests, which run users' code too: triggers, defaults and functions.
import pLimit from 'p-limit';
import type pg from 'pg';
import { lastOf } from '../../core/index.js';
import { onPostgresError } from '../errors.js';
import {
  PostgresError,
  rethrowClientError,
  sendRequest,
  type QueryReply,
  type QueryRequest,
} from '../protocol.js';
import { USE_A_PRIVATE_SERVER } from '../schema/do-block.js';
import type { TextRow } from '../session.js';
import { CommitGuard, splitIntoSteps, type GuardStep } from './guard.js';
import type { GuardedDatabase, RunSql } from './shared-catalogs.js';

const INVALID_TRANSACTION_TERMINATION = '2D000';

export class GuardedClient {
  private readonly guard: CommitGuard;
  private readonly oneAtATime = pLimit(1);

  constructor(
    private readonly client: pg.Client,
    database: GuardedDatabase,
  ) {
    this.guard = new CommitGuard(sqlRunnerFor(client), () => client.getTransactionStatus(), database);
  }

  /** Runs a request step by step. The reply and its elapsed time leave out the guard's own statements. */
  send(request: QueryRequest): Promise<QueryReply> {
    return this.guarded(async () => {
      const replies = [];
      for (const step of splitIntoSteps(request.text)) {
        await this.guard.beforeStep(request.isUnchecked ? 'unchecked' : step.kind);
        const reply = sendRequest(this.client, { ...request, text: step.text }).catch(rethrowClientError);
        replies.push(await reply.catch(rethrowForRequest(request, step)));
      }
      return {
        ...(replies.findLast(({ columns }) => columns.length > 0) ?? lastOf(replies)),
        notices: replies.flatMap(({ notices }) => notices),
        elapsedMs: replies.reduce((sum, { elapsedMs }) => sum + elapsedMs, 0),
      };
    });
  }

  copy(load: () => Promise<void>): Promise<void> {
    return this.guarded(() => this.guard.beforeStep('ordinary').then(load));
  }

  private guarded<T>(work: () => Promise<T>): Promise<T> {
    return this.oneAtATime(async () => {
      let result;
      try {
        result = await work();
      } catch (error) {
        if (!(error instanceof PostgresError)) throw error;
        // pg reports an error before it has read the transaction status that follows. An empty query waits for that.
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
    const text = statements.join(';');
    const { rows } = await sendRequest(client, { text, raw: true }).catch(rethrowClientError);
    return (rows as TextRow[]).at(-1)?.[0] ?? undefined;
  };
}

/**
 * Makes a `catch` handler that restates a step's error for the whole request. It counts the position from the start
 * of the request, and adds a hint if Postgres refused a COMMIT inside a DO block or a procedure.
 */
function rethrowForRequest({ text }: QueryRequest, { start }: GuardStep) {
  return onPostgresError((error): never => {
    const { position, hint } = error.fields;
    throw new PostgresError({
      ...error.fields,
      position: position && String(Number(position) + Array.from(text.slice(0, start)).length),
      hint: error.code === INVALID_TRANSACTION_TERMINATION ? USE_A_PRIVATE_SERVER : hint,
    });
  });
}
