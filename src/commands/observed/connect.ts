// Connects to the live database that --url names, for a command that only reads it.
import { AdvisorError, messageOf } from '../../core/index.js';
import {
  describePostgresError,
  IS_PLANNER_SETTING,
  LiveFailure,
  parseServerAddress,
  PostgresError,
  type LiveSessionOptions,
  type ServerAddress,
} from '../../postgres/index.js';

export const URL_VARIABLE = 'ADVISOR_AUDIT_URL';

/** Selects the planner settings that are stored for the connecting role, with their built-in defaults. */
export const OWN_SETTINGS = `SELECT name, boot_val AS value FROM pg_settings
  WHERE source IN ('user', 'database user') AND (${IS_PLANNER_SETTING} OR name = 'search_path')`;
/** Values are sent back as they were printed, and statements are split as advisor's parser splits them. */
const SETUP =
  'SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on; SET LOCAL row_security = on';
const LOCK_WAIT_MS = 1000;

/** @throws AdvisorError if neither `url` nor the variable names a database. */
export function liveSessionOptions(
  command: string,
  url: string | undefined,
  timeoutSeconds: number,
  signal: AbortSignal | undefined,
): LiveSessionOptions {
  const address = { ...readAddress(url), application_name: `advisor ${command}` };
  const timeouts = { statementMs: 1000 * timeoutSeconds, lockMs: LOCK_WAIT_MS };
  const limits = command === 'audit' ? '--budget or --timeout' : '--timeout';
  const explainFailure = (error: unknown, timeout?: 'lock' | 'duration') =>
    timeout === 'duration'
      ? new LiveFailure(timeout, 'the time ran out', `raise ${limits}`)
      : explainRefusal(error, timeout);
  return { address, signal, timeouts, setup: SETUP, explainFailure };
}

function readAddress(given: string | undefined): ServerAddress {
  const url = (given ?? process.env[URL_VARIABLE])?.trim();
  if (url) return parseServerAddress(url);
  throw new AdvisorError('no database was named', { help: `give its URL with --url, or in ${URL_VARIABLE}` });
}

function explainRefusal(error: unknown, timeout?: 'lock'): AdvisorError {
  if (timeout === 'lock') {
    return new LiveFailure(
      timeout,
      'another session holds a lock on a table',
      'try again once that migration has finished',
    );
  }
  if (error instanceof AdvisorError) return new LiveFailure(timeout, error.message, error.help);
  const message = error instanceof PostgresError ? describePostgresError(error) : messageOf(error);
  return new LiveFailure(
    timeout,
    `the database did not answer: ${message}`,
    'check that the server is up, and try again',
  );
}
