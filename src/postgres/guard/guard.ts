// On a shared server, nothing commits before the shared catalogs have been checked. A statement that
// would commit by itself runs in a transaction of the guard's. There Postgres also refuses COMMIT in
// a DO block or a procedure, and whatever cannot be rolled back, such as ALTER SYSTEM.
import { list } from '../../core/index.js';
import { PostgresError } from '../protocol.js';
import { USE_A_PRIVATE_SERVER } from '../schema/plpgsql.js';
import { findEscapes, type GuardedDatabase, type RunSql } from './shared-catalogs.js';
import type { StepKind } from './steps.js';

/** The session that is guarded. */
export interface GuardedSession {
  readonly run: RunSql;
  /** As Postgres last reported it: I is idle, T is in a transaction, and E is in a failed one. */
  status(): string | null;
}

export const OUTSIDE_THE_SANDBOX = 'outside the sandbox, on a shared server';
const MAX_NAMED = 3;

export class CommitGuard {
  /** Whether the open transaction is the guard's and not the client's. */
  private ownsTransaction = false;

  constructor(
    private readonly session: GuardedSession,
    private readonly database: GuardedDatabase,
  ) {}

  /**
   * Call it before each step of a request.
   *
   * @throws PostgresError if the step must not run. The transaction has then been rolled back.
   */
  async beforeStep(kind: StepKind): Promise<void> {
    const status = this.session.status();
    if (kind === 'prepare') {
      await this.session.run('ROLLBACK');
      throw refusal(`this would leave a prepared transaction ${OUTSIDE_THE_SANDBOX}`);
    }
    if (status === 'I' || kind === 'begin') this.ownsTransaction = kind === 'ordinary';
    if (status === 'I' && kind === 'ordinary') await this.session.run('BEGIN');
    if (status === 'T' && kind === 'commit') await this.check(READ_ONLY);
    // The next transaction of a chain would be read-only too.
    if (status === 'T' && kind === 'chain') await this.check();
  }

  /**
   * Call it when a request has ended, however it ended. It commits where Postgres would have.
   *
   * @throws PostgresError if the transaction was rolled back in place of that.
   */
  async afterRequest(): Promise<void> {
    const status = this.ownsTransaction ? this.session.status() : 'I';
    this.ownsTransaction = false;
    if (status === 'T') await this.check(READ_ONLY, 'COMMIT');
    else if (status === 'E') await this.session.run('ROLLBACK');
  }

  private async check(...then: string[]): Promise<void> {
    try {
      const escapes = await findEscapes(this.session.run, this.database);
      if (escapes.length > 0) {
        throw refusal(`this would change ${list(escapes.slice(0, MAX_NAMED))} ${OUTSIDE_THE_SANDBOX}`);
      }
      if (then.length > 0) await this.session.run(...then);
    } catch (error) {
      await this.session.run('ROLLBACK');
      throw error;
    }
  }
}

/** What runs during the commit itself, such as a cursor WITH HOLD, comes after the check and so must not write. */
const READ_ONLY = 'SET TRANSACTION READ ONLY';

function refusal(message: string): PostgresError {
  return new PostgresError({ code: '42501', message, hint: USE_A_PRIVATE_SERVER });
}
