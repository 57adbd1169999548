// Errors for users: failures of the sandbox itself, and Postgres's errors in their SQL, each with a place and a fix.
import { AdvisorError, messageOf, SandboxError } from '../core/index.js';
import type { MigrationLayout } from '../project/index.js';
import { errorAt, offsetOfCodePoint, type Source } from '../sql/index.js';
import { liveValues } from './mask/boundary.js';
import { PostgresError } from './protocol.js';
import type { Engine } from './sandbox/sandbox.js';

/** A pattern for an error's message, and the help to give when it matches. */
export type ErrorHelp = readonly [RegExp, string];

/** Matches the SQLSTATE classes for insufficient resources, operator intervention and system errors. */
export const SERVER_FAILURE_CODES = /^5[378]/;
export const DISK_FULL = '53100';
export const INSUFFICIENT_PRIVILEGE = '42501';

export const MIGRATION_HELP = 'correct the migration so that it applies to an empty database';

const MAX_MESSAGE_LENGTH = 200;

/** Matches the errors for an object that is created while the first schemas of search_path do not exist. */
export const SEARCH_PATH_LACKS_SCHEMA =
  /permission denied (?:to create "pg_catalog\.|for schema pg_catalog)|no schema has been selected to create in/;

const COMMON_HELP: readonly ErrorHelp[] = [
  [
    /extension "vector" is not available|vector\.control/,
    'install pgvector on this server, or leave out --server and --pg-bin to use the embedded engine',
  ],
  [/extension ".*" is not available/, 'use --server or --pg-bin with a Postgres that has this extension'],
  [/permission denied to create extension/, 'connect as a role that may create the extension'],
  [
    /type "(\w+\.)?vector" does not exist/,
    'run CREATE EXTENSION vector first, in a migration or in schema.before',
  ],
  [
    /(type "(\w+\.)?(halfvec|sparsevec)"|function (\w+\.)?(binary_quantize|subvector|l2_normalize)\(vector\b.*\)) does not exist/,
    'run CREATE EXTENSION vector first, in a migration or in schema.before, on a server with pgvector 0.7 or later',
  ],
  [
    /^(schema "(auth|extensions|storage)"|role "(anon|authenticated|service_role)") does not exist/,
    'if this is a Supabase project, set schema.supabase to true; if not, create it in a file under schema.before',
  ],
  [
    SEARCH_PATH_LACKS_SCHEMA,
    'search_path names a schema that does not exist; run CREATE SCHEMA for it in a file under schema.before',
  ],
  [/^role ".*" does not exist/, 'create the role in a file under schema.before'],
];

/** A failure that is not the statement's fault. With more time, disk or memory, the same statement may succeed. */
export class TransientError extends AdvisorError {}

/** A statement ran past the time limit. Its database was dropped in order to stop it. */
export class TimeoutError extends TransientError {
  constructor(timeoutMs: number) {
    super(`a statement ran past the limit of ${timeoutMs / 1000} s`, {
      help: 'raise --timeout, or use fewer test rows',
    });
  }
}

export class SandboxClosedError extends SandboxError {
  constructor() {
    super('the sandbox is closed', { help: 'run it again' });
  }
}

export class DiskFullError extends SandboxError {
  constructor(cause: unknown) {
    super(`Postgres ran out of disk: ${messageOf(cause)}`, {
      help: 'make room on its disk (with --pg-bin, that is TMPDIR), or use fewer --jobs or fewer test rows',
    });
  }
}

export class ConnectionLostError extends SandboxError {
  constructor(cause: unknown, engine: Engine['kind']) {
    super(`the connection to the sandbox was lost: ${messageOf(cause)}`, {
      help:
        engine === 'embedded'
          ? 'if the test rows take more than 2 GB, use --server or --pg-bin'
          : "see the server's log, and check that it is running and has disk and memory to spare",
    });
  }
}

/** Makes a `catch` handler that passes a PostgresError to `handle`, and rethrows any other error. */
export function onPostgresError<T>(handle: (error: PostgresError) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof PostgresError) return handle(error);
    throw error;
  };
}

/** A `catch` handler that gives undefined if Postgres refused the statement, and rethrows any other error. */
export const ignorePostgresError = onPostgresError(() => undefined);

/**
 * Makes a `catch` handler that turns a failure of the user's SQL into an error that points into their file.
 * Other errors are thrown unchanged.
 *
 * @param help The fix to suggest if the message is not a known one and Postgres gives no hint.
 * @param prefix The SQL that was sent ahead of the source's text. Pass null if the text was edited: Postgres's
 *   position then means nothing in the source, and the error points at its start.
 */
export function rethrowAtSource(
  source: Source,
  help: string,
  prefix: string | null = '',
  extraHelp: readonly ErrorHelp[] = [],
): (error: unknown) => never {
  return (error) => {
    if (error instanceof TimeoutError || error instanceof DiskFullError) {
      throw new TransientError(error.message, errorAt(source, 0, error.message, error.help));
    }
    if (!(error instanceof PostgresError)) throw error;
    const { position } = error.fields;
    const offset =
      prefix !== null && position
        ? offsetOfCodePoint(prefix + source.text, Number(position) - 1) - prefix.length
        : 0;
    const message = describePostgresError(error);
    const located = errorAt(source, Math.max(0, offset), message, helpForError(error, extraHelp) ?? help);
    throw SERVER_FAILURE_CODES.test(error.code ?? '')
      ? new TransientError(located.message, located)
      : located;
  };
}

/** Returns an error's message and detail as one text, and registers any live values in them for masking. */
export function describePostgresError({ fields }: PostgresError): string {
  // Postgres prints a failing row whole, including its vector.
  const message = truncate(fields.message);
  const detail = truncate(fields.detail ?? '');
  liveValues()?.noteError({ ...fields, message, detail });
  return message + (detail ? ` (${detail})` : '');
}

/** Returns advisor's help for a known error, or else Postgres's own hint. */
export function helpForError(
  { fields }: PostgresError,
  extraHelp: readonly ErrorHelp[] = [],
): string | undefined {
  return helpForMessage(fields.message, extraHelp) ?? fields.hint;
}

export function helpForMessage(message: string, extraHelp: readonly ErrorHelp[] = []): string | undefined {
  return [...extraHelp, ...COMMON_HELP].find(([pattern]) => pattern.test(message))?.[1];
}

/** The help that says how a migration of this layout opts out of its transaction. */
export function noTransactionErrorHelp({ noTransactionHelp }: MigrationLayout): ErrorHelp {
  return [/cannot run inside a transaction/, noTransactionHelp];
}

function truncate(text: string): string {
  return text.length > MAX_MESSAGE_LENGTH ? `${text.slice(0, MAX_MESSAGE_LENGTH)}...` : text;
}
