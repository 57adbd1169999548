import type { Position } from '../../core/index.js';
import { SandboxClosedError } from '../errors.js';
import { TransientError, type SandboxHost } from './supervisor.js';

/** A JS migration runs in this process and cannot be stopped, but it need not be waited for. */
export function inTime<T>(
  { timeoutMs, closed }: SandboxHost,
  { file }: Position,
  work: Promise<T>,
): Promise<T> {
  const done = new AbortController();
  let timer: NodeJS.Timeout;
  const cutShort = new Promise<never>((_, reject) => {
    const help = 'raise --timeout, and check that it waits for nothing';
    const message = `the migration ran past the limit of ${timeoutMs / 1000} s`;
    timer = setTimeout(() => reject(new TransientError(message, { position: { file }, help })), timeoutMs);
    if (closed.aborted) reject(new SandboxClosedError());
    closed.addEventListener('abort', () => reject(new SandboxClosedError()), { signal: done.signal });
  });
  return Promise.race([work, cutShort]).finally(() => {
    clearTimeout(timer);
    done.abort();
  });
}
