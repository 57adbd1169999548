// Splits SQL at the statements that begin or end a transaction, which is all that the guard needs to know of it.
import type { Node } from 'libpg-query';
import { AdvisorError } from '../../core/index.js';
import { parseScript } from '../../sql/index.js';
import { PostgresError } from '../protocol.js';
import { USE_A_PRIVATE_SERVER } from '../schema/plpgsql.js';
import { isConcurrent } from '../schema/transactions.js';

/** An `unchecked` statement commits nothing, or maintains tables and cannot run inside a transaction. */
export type StepKind = 'ordinary' | 'begin' | 'commit' | 'chain' | 'prepare' | 'unchecked';

export interface GuardStep {
  readonly kind: StepKind;
  readonly text: string;
  /** Its offset in the whole text. */
  readonly start: number;
}

/** SQL without any of these words is ordinary, and need not be parsed. */
const KEYWORDS =
  /\b(BEGIN|START|COMMIT|END|ROLLBACK|ABORT|SAVEPOINT|RELEASE|PREPARE|CONCURRENTLY|REINDEX|VACUUM|ANALY[SZ]E|CLUSTER|DISCARD)\b/i;

/** There is always at least one step. Ordinary statements that follow one another stay together. */
export function splitIntoSteps(text: string): GuardStep[] {
  const statements = KEYWORDS.test(text) ? parse(text) : [];
  const starts: Omit<GuardStep, 'text'>[] = [];
  for (const { node, start } of statements) {
    // Postgres runs several statements in one transaction, so maintenance must stand alone.
    const kind = statements.length === 1 && isMaintenance(node) ? 'unchecked' : kindOf(node);
    if (kind !== 'ordinary' || starts.at(-1)?.kind !== kind) {
      starts.push({ kind, start: starts[0] ? start : 0 });
    }
  }
  if (starts.length === 0) return [{ kind: 'ordinary', text, start: 0 }];
  return starts.map((step, index) => ({ ...step, text: text.slice(step.start, starts[index + 1]?.start) }));
}

function parse(text: string) {
  try {
    return parseScript({ file: '', text }).statements;
  } catch (error) {
    if (!(error instanceof AdvisorError)) throw error;
    // Postgres runs no part of malformed SQL, and reports it in its own words.
    if (/^(syntax error|unterminated)/.test(error.message) || !/\b(COMMIT|END|PREPARE)\b/i.test(text)) {
      return [];
    }
    const message = `advisor cannot tell whether this commits: ${error.message}`;
    throw new PostgresError({ code: '54000', message, hint: `${error.help}, or ${USE_A_PRIVATE_SERVER}` });
  }
}

function kindOf(node: Node): StepKind {
  if (!('TransactionStmt' in node)) return 'ordinary';
  const { kind = '', chain } = node.TransactionStmt;
  if (kind === 'TRANS_STMT_BEGIN' || kind === 'TRANS_STMT_START') return 'begin';
  if (kind === 'TRANS_STMT_COMMIT') return chain ? 'chain' : 'commit';
  return kind.includes('PREPARE') ? 'prepare' : 'unchecked';
}

function isMaintenance(node: Node): boolean {
  return (
    isConcurrent(node) ||
    ['ReindexStmt', 'VacuumStmt', 'ClusterStmt', 'DiscardStmt'].some((kind) => kind in node)
  );
}
