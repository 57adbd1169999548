// Runs other programs so that neither they nor their children outlive this process.
import { spawn, type ChildProcess, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { HAS_PROCESS_GROUPS, signalGroup } from '../cleanup/processes.js';
import { registerCleanup } from '../cleanup/registry.js';
import { SandboxClosedError } from '../errors.js';

export interface ProcessResult {
  /** How the program failed, such as "exited with status 1". Absent if it succeeded. */
  readonly failure?: string;
  readonly stdout: string;
  readonly stderr: string;
}

interface ProgramOptions extends Pick<SpawnOptions, 'cwd' | 'env' | 'shell' | 'uid' | 'gid'> {
  /** The signal that stops the program. The default is SIGKILL. */
  readonly killSignal?: NodeJS.Signals;
}

/** Starts a program in a process group of its own. `kill` signals the whole group. */
export function startProgram(program: string, args: readonly string[], options: ProgramOptions) {
  const { killSignal: signal = 'SIGKILL' } = options;
  const child = spawn(program, args, {
    ...options,
    detached: HAS_PROCESS_GROUPS,
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const { pid } = child;
  if (pid === undefined) return { child, kill: () => undefined };

  const unregister = registerCleanup({ kind: 'process', pid, signal });
  child.once('exit', () => {
    if (HAS_PROCESS_GROUPS) signalGroup(pid, signal);
    unregister();
  });
  // A program that has ended is not signalled, because its pid may have been reused.
  return { child, kill: () => (hasEnded(child) ? undefined : signalGroup(pid, signal)) };
}

/** Runs a program until it ends, its time is up or `closed` aborts, and leaves none of its processes behind. */
export async function runProgram(
  { timeoutMs, closed }: { readonly timeoutMs?: number; readonly closed?: AbortSignal },
  program: string,
  args: readonly string[],
  options: ProgramOptions,
): Promise<ProcessResult> {
  if (closed?.aborted) throw new SandboxClosedError();
  const { child, kill } = startProgram(program, args, options);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr'] as const) {
    child[name].setEncoding('utf8').on('data', (text: string) => (output[name] += text));
  }

  const stop = () => {
    kill();
    // A daemon that the program started may hold the pipes open, and then `close` would never fire.
    child.stdout.destroy();
    child.stderr.destroy();
  };
  let failure: string | undefined;
  const timer =
    timeoutMs &&
    setTimeout(() => {
      failure = `ran past the limit of ${timeoutMs / 1000} s`;
      stop();
    }, timeoutMs);
  closed?.addEventListener('abort', stop);
  try {
    const [status, signal] = (await once(child, 'close')) as [number | null, string | null];
    if (status !== 0) failure ??= signal ? `was ended by ${signal}` : `exited with status ${String(status)}`;
    return { ...output, failure };
  } finally {
    clearTimeout(timer);
    closed?.removeEventListener('abort', stop);
  }
}

export function hasEnded({ pid, exitCode, signalCode }: ChildProcess): boolean {
  return pid === undefined || exitCode !== null || signalCode !== null;
}

/** Returns the environment without libpq's PG* variables, which often point at production. */
export function environmentWithoutPg(): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^PG/i.test(name)));
}
