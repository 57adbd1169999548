// The steps of a migration, each one SQL statement, and how they are printed with their comments.
import wrapAnsi from 'wrap-ansi';
import { oneLine } from '../../../report/index.js';

export interface MigrationStep {
  readonly sql: string;
  /**
   * - `prepares` changes nothing outside the session. node-pg-migrate runs it at once, ahead of all other kinds.
   * - `changes` is an ordinary statement, which must run in its turn.
   * - `yields` is a query, and each row that it returns is a statement to run.
   */
  readonly kind: 'prepares' | 'changes' | 'yields';
  /** The comment above the statement. */
  readonly why?: string;
  /** Set on a guard. A format that writes code makes it a constant at the end of the file, so that the DDL comes first. */
  readonly name?: string;
  /** Comment lines that advisor reads back from the migration. They are never wrapped. */
  readonly declaration?: readonly string[];
  /** A rule of squawk, the migration linter, that the statement breaks on purpose. */
  readonly waives?: { readonly rule: string; readonly reason: string };
  /** Whether the SQL holds the body of a user's function, which indenting would change. */
  readonly verbatim?: boolean;
}

/** What a migration tool lets a migration do. */
export interface FormatCapabilities {
  /** Whether the tool can run the statements that a query returns, as psql's \gexec does. */
  readonly canRunQueryResults?: boolean;
  /** Whether each CONCURRENTLY statement needs a file to itself. A rerun then repeats only that statement. */
  readonly isStepwise?: boolean;
}

/** One direction of a migration. The other direction mirrors it: its drops undo these builds, and its closing this opening. */
export interface MigrationStages {
  /** Whether the migration works on a table, and so must run outside a transaction and without timeouts. */
  readonly isLongRunning: boolean;
  readonly opening: readonly MigrationStep[];
  /** Each build and each drop must be sent alone, outside a transaction. */
  readonly builds: readonly MigrationStep[];
  /** These steps run while both the new and the old indexes exist. */
  readonly handover: readonly MigrationStep[];
  readonly drops: readonly MigrationStep[];
  readonly closing: readonly MigrationStep[];
}

const WIDTH = 95;

/** A comment line that starts like this would be read as a directive by a migration tool, by squawk or by advisor. */
const MARKER = /^(migrate:|squawk-|advisor:|(up|down|undo|rollback)\b|pg-delta:)/i;

/** squawk treats a timeout of 0 as a missing timeout. */
const IGNORE_TIMEOUT_RULES =
  '-- squawk-ignore-file require-lock-timeout, require-statement-timeout -- a timeout would abandon a concurrent build';

export function allSteps({ opening, builds, handover, drops, closing }: MigrationStages): MigrationStep[] {
  return [...opening, ...builds, ...handover, ...drops, ...closing];
}

/** Puts a comment that explains all the steps above the first of them. */
export function withComment(why: string, steps: readonly MigrationStep[]): MigrationStep[] {
  return steps.map((step, index) => (index === 0 ? { ...step, why } : step));
}

export function changeStep(sql: string, details?: Omit<MigrationStep, 'kind' | 'sql'>): MigrationStep {
  return { kind: 'changes', sql, ...details };
}

/** Wraps paragraphs as line comments that start with `mark`. No text in them can end the comment or act as a directive. */
export function commentBlock(mark: string, paragraphs: readonly string[]): string {
  const wrap = (paragraph: string) =>
    paragraph.includes('\n')
      ? paragraph.split('\n').map(oneLine)
      : wrapAnsi(oneLine(paragraph), WIDTH).split('\n');
  return paragraphs
    .map((paragraph) =>
      wrap(paragraph)
        // goose looks for its marker anywhere in a comment.
        .map((line) => line.replaceAll('+goose', '+ goose'))
        .map((line) => `${mark} ${MARKER.test(line) ? '. ' : ''}${line}`.trimEnd())
        .join('\n'),
    )
    .join(`\n${mark}\n`);
}

/** Writes lines that advisor reads back as comments, without wrapping them. */
export function commentLines(mark: string, lines: readonly string[]): string[] {
  return lines.map((line) => `${mark} ${oneLine(line)}`);
}

/** Prints steps as a SQL script. `enclose` lets a format put its own markers around each statement. */
export function printSql(
  steps: readonly MigrationStep[],
  { isLongRunning }: Pick<MigrationStages, 'isLongRunning'>,
  enclose = (statement: string) => statement,
): string {
  const statements = steps
    .flatMap(({ sql, kind, why, declaration = [], waives }, index) => {
      const waiver = waives ? `-- squawk-ignore ${waives.rule} -- ${waives.reason}\n` : '';
      return [
        ...(why === undefined ? [] : [...(index > 0 ? [''] : []), commentBlock('--', [why])]),
        ...commentLines('--', declaration),
        enclose(`${waiver}${sql}${kind === 'yields' ? '\n\\gexec' : ';'}`),
      ];
    })
    .join('\n');
  return isLongRunning ? `${IGNORE_TIMEOUT_RULES}\n${statements}` : statements;
}

export function printStages(stages: MigrationStages, enclose?: (statement: string) => string): string {
  return printSql(allSteps(stages), stages, enclose);
}
