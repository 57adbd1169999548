// What capture tells the user about a search or a schema that it could not simply write down.
import {
  BASELINE,
  count,
  list,
  withoutPasswords,
  type AdvisorError,
  type Finding,
} from '../../core/index.js';
import type { ApplicationSearch } from '../observed/find.js';

/** An error means that a verdict on the config would not be about all that the application does. */
export type CaptureFinding = Pick<Finding, 'rule' | 'severity' | 'message' | 'help' | 'file'> & {
  readonly query?: string;
  /** The end of a failed command's output. */
  readonly output?: string;
};

export const MAY_LACK_SETTINGS =
  "the log has only slow statements, so the application's settings may be missing";
const MAX_QUOTE_LENGTH = 200;

export const captureFinding = {
  leftOut: ({ statement }: ApplicationSearch, { message }: AdvisorError): CaptureFinding => ({
    rule: 'statement-left-out',
    severity: 'error',
    message: `A search is left out: ${message}. The statement is ${abbreviate(statement.text)}`,
    help: "check that the config's schema is the one that it runs against, or name it under queries yourself",
  }),
  tooMany: (others: number, most: number): CaptureFinding => ({
    rule: 'statement-left-out',
    severity: 'error',
    message: `Only the ${most} most called searches are kept, which leaves out ${others}.`,
    help: 'capture a part of the tests or of the log at a time',
  }),
  unreadable: (writing: number, unreadable: number): CaptureFinding[] =>
    [
      ...(writing > 0
        ? [`${count(writing, 'statement')} with a distance did more than SELECT, such as lock or write rows`]
        : []),
      ...(unreadable > 0 ? [`${count(unreadable, 'statement')} with a distance could not be read`] : []),
    ].map((cause) => ({
      rule: 'statement-left-out',
      severity: 'warning',
      message: `${cause}, and cannot be measured.`,
      help: 'put the SELECT of each such search in a file, and name that under queries',
    })),
  failedSearch: ({ message }: { readonly message: string }): CaptureFinding => ({
    rule: 'statement-left-out',
    severity: 'warning',
    message: `A search failed every time that it was sent, and so is left out: ${withoutPasswords(message)}.`,
    help: 'if the application does make this search, fix that error, and capture again',
  }),
  doubt: (message: string): CaptureFinding => ({
    rule: 'value-guessed',
    severity: 'warning',
    message: `Part of this query's entry in the config is a guess: ${message}.`,
    help: 'correct its params, settings or login in the config, and delete the "# guess" comment',
  }),
  noRole: (table: string): CaptureFinding => ({
    rule: 'role-unknown',
    severity: 'warning',
    message: `${table} has row-level security, and this search did not run as any role that the schema creates, so it cannot be measured yet.`,
    help: "give it the application's role in the config, or bypassRls: true if the application bypasses the policies",
  }),
  exactTwin: (): CaptureFinding => ({
    rule: 'fallback-unknown',
    severity: 'warning',
    message:
      "The command also sent this search as an exact search. That may be the application's fallback, or only a part of a test.",
    help: 'if the application sends that whenever too few rows come back, give this query fallback: exact',
  }),
  slowStatementsOnly: (): CaptureFinding => ({
    rule: 'value-guessed',
    severity: 'warning',
    message:
      "Every statement in the log took 1 ms or more, so the log may lack the application's SET statements.",
    help: "add them under each query's settings, or record a log with log_min_duration_statement = 0",
  }),
  stale: (message: string, help: string, file?: string): CaptureFinding => ({
    rule: 'capture-stale',
    severity: 'warning',
    message,
    help,
    file,
  }),
  changedIndexes: (tables: readonly string[]): CaptureFinding => ({
    rule: 'schema-differs',
    severity: 'warning',
    message: `The command searched ${list(tables)} with different vector indexes at different times. advisor kept the version that has the most indexes.`,
    help: "check that the schema has production's indexes",
  }),
};

export function toFinding({ rule, severity, query, message, help, file }: CaptureFinding): Finding {
  return { rule, severity, candidate: BASELINE, query: query ?? null, message, help, file };
}

function abbreviate(sql: string): string {
  const line = sql.replace(/\s+/g, ' ');
  return line.length > MAX_QUOTE_LENGTH
    ? `${line.slice(0, MAX_QUOTE_LENGTH / 2)} ... ${line.slice(-MAX_QUOTE_LENGTH / 2)}`
    : line;
}
