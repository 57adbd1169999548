import { spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { AdvisorError } from '../errors.js';
import type { Host } from './supervisor.js';

export interface Outcome {
  /** How it ended, unless it succeeded. */
  readonly failure?: string;
  readonly stdout: string;
  readonly stderr: string;
}

const HAS_GROUPS = process.platform !== 'win32';

/** Runs a program within the sandbox's time limit, and leaves none of its processes behind. */
export async function runProgram(
  { timeoutMs, closed }: Host,
  program: string,
  args: readonly string[],
  options: Pick<SpawnOptions, 'cwd' | 'env' | 'shell'>,
): Promise<Outcome> {
  if (closed.aborted) throw new AdvisorError('the sandbox is closed', { help: 'run it again' });
  const child = spawn(program, args, { ...options, detached: HAS_GROUPS, stdio: ['ignore', 'pipe', 'pipe'] });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  }

  const kill = () => {
    try {
      if (HAS_GROUPS && child.pid) process.kill(-child.pid, 'SIGKILL');
      else child.kill();
    } catch {
      // They have all ended.
    }
  };
  let failure: string | undefined;
  const timer = setTimeout(() => {
    failure = `ran past the limit of ${timeoutMs / 1000} s`;
    kill();
    // A daemon that it started may hold these open.
    child.stdout.destroy();
    child.stderr.destroy();
  }, timeoutMs);
  child.once('exit', kill);
  closed.addEventListener('abort', kill);
  try {
    const [status, signal] = (await once(child, 'close')) as [number | null, string | null];
    if (status !== 0) failure ??= signal ? `was ended by ${signal}` : `exited with status ${String(status)}`;
    return { ...output, failure };
  } finally {
    clearTimeout(timer);
    closed.removeEventListener('abort', kill);
  }
}

/** The environment without libpq's variables, which often point at production. */
export function environmentWithoutPg(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('PG')));
}
