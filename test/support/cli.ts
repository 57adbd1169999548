import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

/** Runs the built command. `onProgress` sees stderr so far, with a line for every step, and can signal the process. */
export async function advisor(args, { cwd, env = {}, onProgress } = {}) {
  const words = onProgress ? args.toSpliced(1, 0, '--verbose') : args;
  const child = spawn(process.execPath, [join(ROOT, 'dist/cli/main.js'), ...words], {
    cwd,
    env: {
      ...process.env,
      ADVISOR_SERVER_URL: '',
      COLUMNS: '',
      FORCE_COLOR: '0',
      GITHUB_ACTIONS: '',
      ...env,
    },
  });
  const output = { stdout: '', stderr: '' };
  child.stdout.on('data', (chunk) => (output.stdout += chunk));
  child.stderr.on('data', (chunk) => {
    output.stderr += chunk;
    onProgress?.(output.stderr, child);
  });
  const [status] = await once(child, 'close');
  return { status, ...output };
}

export const flagsFor = (engine) => (engine.server ? ['--server', engine.server] : []);

/** An onProgress that sends Ctrl-C once, when a step is announced. */
export function interruptAt(step) {
  return (stderr, child) => {
    if (stderr.includes(step) && !child.killed) child.kill('SIGINT');
  };
}
