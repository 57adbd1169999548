// What the reader of server logs returns.
import type { Position } from '../../core/index.js';

export interface LoggedSearch {
  /** One SELECT with $1..$n and no trailing semicolon or comments. Constants that hold data are lifted to parameters. */
  readonly sql: string;
  /** The file and line of its first call. */
  readonly position: Position;
  readonly calls: number;
  /** The session's user, if the log shows it. */
  readonly user: string | undefined;
  /** The role after SET ROLE, SET SESSION AUTHORIZATION or set_config('role', ...). */
  readonly role: string | undefined;
  /** True if any call ran through a named prepared statement, of the protocol or of PREPARE. */
  readonly prepared: boolean;
  /** The declared type of each parameter, from PREPARE's list or from a lifted constant. Index 0 is $1. */
  readonly types: readonly (string | undefined)[];
  /** The numbers of the parameters that were constants in its text. */
  readonly lifted: readonly number[];
  /** A bounded, seeded reservoir sample of the calls. */
  readonly samples: readonly LoggedCall[];
}

export interface LoggedCall {
  /** Index 0 is $1. null is SQL NULL, and undefined means that the log hides or truncates the value. */
  readonly values: readonly LoggedValue[];
  /**
   * The settings in force from SET, SET LOCAL and set_config, by lower-case name, without `role`. undefined means
   * that the log does not show the value that was set.
   */
  readonly settings: Readonly<Record<string, string | undefined>>;
}

export type LoggedValue = string | null | undefined;

export interface LogContents {
  /** The search with the most calls comes first. */
  readonly searches: readonly LoggedSearch[];
  /** All the statements seen, apart from advisor's own and those of other databases. */
  readonly statements: number;
  /** Wanted statements that are no plain SELECT, and those that do not parse or are too long. */
  readonly skipped: { readonly writing: number; readonly unreadable: number };
  /** The calls that `searches` leaves out, because the log has more distinct searches than the limit. */
  readonly omittedCalls: number;
  /** True if the log records only slow statements, so that SETs may be missing from it. */
  readonly isPartial: boolean;
  /** The scan settings that were made for a whole session. Sessions that began before the log may have made them too. */
  readonly sessionSettings: readonly { readonly user: string | undefined; readonly name: string }[];
  /** The databases that were searched, as far as the log names them. */
  readonly databases: readonly string[];
  /** With `keepsDefinitions`, the queries that changed the schema before the last search, in order. */
  readonly definitions: readonly string[];
}

export interface LogOptions {
  /** A cheap test on a statement's raw text, which is applied before any parsing. */
  readonly isWanted: (sql: string) => boolean;
  /** If given, entries that name another database are skipped. */
  readonly database?: string;
  readonly keepsDefinitions?: boolean;
  readonly signal?: AbortSignal;
}
