// The commit guard keeps a run from changing anything outside its sandbox on a shared server. It checks the shared
// catalogs before every commit. A statement that would autocommit is wrapped in a transaction, in which Postgres
// also refuses a COMMIT in a DO block or a procedure, and whatever cannot be rolled back, such as ALTER SYSTEM.
import type { Node } from 'libpg-query';
import { AdvisorError, list } from '../../core/index.js';
import { nodeKind, parseScript } from '../../sql/index.js';
import { PostgresError } from '../protocol.js';
import { USE_A_PRIVATE_SERVER } from '../schema/do-block.js';
import { isConcurrent } from '../schema/script.js';
import { findOutsideChanges, type GuardedDatabase, type RunSql } from './shared-catalogs.js';

/**
 * What a step does to the transaction. `chain` is COMMIT AND CHAIN, and `prepare` is two-phase commit. An `unchecked`
 * step either commits nothing, like ROLLBACK, or is maintenance that cannot run in a transaction, like VACUUM.
 */
export type StepKind = 'ordinary' | 'begin' | 'commit' | 'chain' | 'prepare' | 'unchecked';

/** One or more statements of a request, which are sent together because the guard need not act between them. */
export interface GuardStep {
  /** The kind of the first statement. */
  readonly kind: StepKind;
  readonly text: string;
  /** The offset of `text` in the request. */
  readonly start: number;
}

export const OUTSIDE_THE_SANDBOX = 'outside the sandbox, on a shared server';
const MAX_CHANGES_NAMED = 3;

/**
 * Some code runs during the commit itself, such as a cursor WITH HOLD. It comes after the check, so it must
 * not write.
 */
const READ_ONLY = 'SET TRANSACTION READ ONLY';

/** SQL without any of these words is one ordinary step, and need not be parsed. */
const KEYWORDS =
  /\b(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|PREPARE|CONCURRENTLY|REINDEX|VACUUM|ANALY[SZ]E|CLUSTER|DISCARD)\b/i;

/** Every probe sends the same few texts, and parsing one takes about half a millisecond, so their steps are cached. */
const stepCache = new Map<string, readonly GuardStep[]>();
const MAX_CACHED_TEXTS = 500;
const MAX_CACHED_LENGTH = 8000;

export class CommitGuard {
  /** Whether the guard, and not the client, began the open transaction. */
  private ownsTransaction = false;

  constructor(
    private readonly run: RunSql,
    /** The status that Postgres last reported: I is idle, T is in a transaction, and E is in a failed one. */
    private readonly status: () => string | null,
    private readonly database: GuardedDatabase,
  ) {}

  /**
   * Must be called before each step of a request.
   *
   * @throws PostgresError if the step must not run. The transaction has then been rolled back.
   */
  async beforeStep(kind: StepKind): Promise<void> {
    const status = this.status();
    if (kind === 'prepare') {
      await this.run('ROLLBACK');
      throw refusal(`this would leave a prepared transaction ${OUTSIDE_THE_SANDBOX}`);
    }
    if (status === 'I' || kind === 'begin') this.ownsTransaction = kind === 'ordinary';
    if (status === 'I' && kind === 'ordinary') await this.run('BEGIN');
    if (status === 'T' && kind === 'commit') await this.checkThenRun(READ_ONLY);
    // READ_ONLY is left out here, because the next transaction of the chain would inherit it.
    if (status === 'T' && kind === 'chain') await this.checkThenRun();
  }

  /**
   * Must be called after each request, even a failed one. It ends the transaction if the guard began it.
   *
   * @throws PostgresError if the transaction could not be committed, and was rolled back.
   */
  async afterRequest(): Promise<void> {
    const status = this.ownsTransaction ? this.status() : 'I';
    this.ownsTransaction = false;
    if (status === 'T') await this.checkThenRun(READ_ONLY, 'COMMIT');
    else if (status === 'E') await this.run('ROLLBACK');
  }

  private async checkThenRun(...statements: string[]): Promise<void> {
    try {
      const changes = await findOutsideChanges(this.run, this.database);
      if (changes.length > 0) {
        const named = list(changes.slice(0, MAX_CHANGES_NAMED));
        throw refusal(`this would change ${named} ${OUTSIDE_THE_SANDBOX}`);
      }
      if (statements.length > 0) await this.run(...statements);
    } catch (error) {
      await this.run('ROLLBACK');
      throw error;
    }
  }
}

/** Splits a request wherever the guard may have to act between two statements. There is always at least one step. */
export function splitIntoSteps(text: string): readonly GuardStep[] {
  if (!KEYWORDS.test(text)) return [{ kind: 'ordinary', text, start: 0 }];
  const steps = stepCache.get(text) ?? parseSteps(text);
  if (stepCache.size >= MAX_CACHED_TEXTS) stepCache.clear();
  if (text.length <= MAX_CACHED_LENGTH) stepCache.set(text, steps);
  return steps;
}

function parseSteps(text: string): GuardStep[] {
  const statements = parseStatements(text);
  const starts: Omit<GuardStep, 'text'>[] = [];
  let isSurelyInTransaction = false;
  for (const { node, start } of statements) {
    // Postgres runs the statements of one request in one transaction, so maintenance is exempt only on its own.
    const kind = statements.length === 1 && isMaintenance(node) ? 'unchecked' : classifyStatement(node);
    // Inside a transaction block, neither an ordinary statement nor a ROLLBACK, SAVEPOINT or RELEASE can commit.
    const joinsStep = isSurelyInTransaction && (kind === 'ordinary' || kind === 'unchecked');
    if (!joinsStep) starts.push({ kind, start: starts[0] ? start : 0 });
    // An ordinary statement is always in a transaction, because the guard begins one if the client has not.
    isSurelyInTransaction = kind === 'ordinary' || kind === 'begin';
  }
  if (starts.length === 0) return [{ kind: 'ordinary', text, start: 0 }];
  return starts.map((step, index) => ({ ...step, text: text.slice(step.start, starts[index + 1]?.start) }));
}

function parseStatements(text: string) {
  try {
    return parseScript({ file: '', text }).statements;
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    // The text is safe to send if Postgres will reject all of it as malformed, or if nothing in it could commit.
    if (/^(syntax error|unterminated)/.test(error.message) || !/\b(COMMIT|END|PREPARE)\b/i.test(text)) {
      return [];
    }
    const message = `advisor cannot tell whether this commits: ${error.message}`;
    throw new PostgresError({ code: '54000', message, hint: `${error.help}, or ${USE_A_PRIVATE_SERVER}` });
  }
}

function classifyStatement(node: Node): StepKind {
  if (!('TransactionStmt' in node)) return 'ordinary';
  const { kind = '', chain } = node.TransactionStmt;
  if (kind === 'TRANS_STMT_BEGIN' || kind === 'TRANS_STMT_START') return 'begin';
  if (kind === 'TRANS_STMT_COMMIT') return chain ? 'chain' : 'commit';
  return kind.includes('PREPARE') ? 'prepare' : 'unchecked';
}

function isMaintenance(node: Node): boolean {
  return isConcurrent(node) || /^(Reindex|Vacuum|Cluster|Discard)Stmt$/.test(nodeKind(node));
}

function refusal(message: string): PostgresError {
  return new PostgresError({ code: '42501', message, hint: USE_A_PRIVATE_SERVER });
}
