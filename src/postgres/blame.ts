import type { MigrationLayout } from '../project/index.js';
import { errorAt, offsetOfCodePoint, type Source } from '../sql/index.js';
import { DiskFullError, SERVER_FAILURE_CODES } from './errors.js';
import { liveValues } from './mask/boundary.js';
import { PostgresError } from './protocol.js';
import { TimeoutError, TransientError } from './sandbox/supervisor.js';

/** What to do about an error whose message matches. */
export type ErrorHelp = readonly [RegExp, string];

export const MIGRATION_HELP = 'correct the migration so that it applies to an empty database';

const FIXES: readonly ErrorHelp[] = [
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
  [/^role ".*" does not exist/, 'create the role in a file under schema.before'],
];

export function noTransactionErrorHelp({ noTransactionHelp }: MigrationLayout): ErrorHelp {
  return [/cannot run inside a transaction/, noTransactionHelp];
}

/**
 * Turns a failure of the user's SQL into an error that points into their file. Anything else is
 * thrown as it is. `prefix` is what was sent ahead of the source's text; null, if the text was edited.
 */
export function rethrowAtSource(
  source: Source,
  help: string,
  prefix: string | null = '',
  fixes: readonly ErrorHelp[] = [],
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
    const blamed = errorAt(
      source,
      Math.max(0, offset),
      describePostgresError(error),
      helpForError(error, fixes) ?? help,
    );
    throw SERVER_FAILURE_CODES.test(error.code ?? '') ? new TransientError(blamed.message, blamed) : blamed;
  };
}

export function describePostgresError({ fields }: PostgresError): string {
  // A failing row is printed whole, vector and all.
  const [message, detail] = [clipped(fields.message), clipped(fields.detail ?? '')];
  liveValues()?.noteError({ ...fields, message, detail });
  return message + (detail ? ` (${detail})` : '');
}

export function helpForError(
  { fields: { message, hint } }: PostgresError,
  fixes: readonly ErrorHelp[] = [],
): string | undefined {
  return helpForMessage(message, fixes) ?? hint;
}

export function helpForMessage(message: string, fixes: readonly ErrorHelp[] = []): string | undefined {
  return [...fixes, ...FIXES].find(([pattern]) => pattern.test(message))?.[1];
}

function clipped(text: string): string {
  return text.length > 200 ? `${text.slice(0, 200)}...` : text;
}
