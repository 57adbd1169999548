// What goes wrong with the sandbox itself, and what to do about it.
import type pg from 'pg';
import { messageOf, SandboxError } from '../core/index.js';
import type { Engine } from './protocol.js';

export const DISK_FULL = '53100';
const NOT_ALLOWED = '42501';

/** The SQLSTATEs for a lack of disk or memory, an operator's doing, and a fault of the system. */
export const SERVER_FAILURE_CODES = /^5[378]/;

const DISK_HELP =
  'make room on its disk (with --pg-bin, that is TMPDIR), or use fewer --jobs or a smaller corpus';

export class SandboxClosedError extends SandboxError {
  constructor() {
    super('the sandbox is closed', { help: 'run it again' });
  }
}

export class DiskFullError extends SandboxError {
  constructor(cause: unknown) {
    super(`Postgres ran out of disk: ${messageOf(cause)}`, { help: DISK_HELP });
  }
}

export class ConnectionLostError extends SandboxError {
  constructor(cause: unknown, engine: Engine['kind']) {
    super(`the connection to the sandbox was lost: ${messageOf(cause)}`, {
      help:
        engine === 'embedded'
          ? 'a corpus past 2 GB needs --server or --pg-bin'
          : "see the server's log, and check that it is running and has disk and memory to spare",
    });
  }
}

export function creationFailure(error: unknown): SandboxError {
  const { code, severity } = error as Partial<pg.DatabaseError>;
  if (code === DISK_FULL) return new DiskFullError(error);
  if (severity === undefined || severity === 'FATAL') return new ConnectionLostError(error, 'server');
  return new SandboxError(`the server could not create a database: ${messageOf(error)}`, {
    help:
      code === NOT_ALLOWED
        ? 'connect as a role with CREATEDB, or leave out --server to use the embedded engine'
        : 'see its log, and check that it is no standby and has disk to spare',
  });
}
