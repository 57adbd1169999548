import { Worker } from 'node:worker_threads';
import { AdvisorError, messageOf } from '../../core/index.js';

const TIMEOUT_SECONDS = 60;

/**
 * Imports a JS or TS module and returns the SQL that it exports under a name, if it does. That runs
 * the user's code, so it gets a thread: whatever it opens, prints or exits ends there.
 */
export async function loadExport(path: string, file: string, name: string): Promise<string | undefined> {
  const script = new URL('../../../dist/project/extract/load-export-worker.js', import.meta.url);
  const worker = new Worker(script, { workerData: { path, name }, execArgv: [], stdout: true, stderr: true });
  const timer = setTimeout(
    () => worker.emit('error', `it took more than ${TIMEOUT_SECONDS} s`),
    TIMEOUT_SECONDS * 1000,
  );
  try {
    return await new Promise((resolve, reject) => {
      worker.on('message', resolve).on('error', reject);
      worker.on('exit', () => reject(new Error('it ended before it had loaded')));
    });
  } catch (error) {
    throw new AdvisorError(
      `importing this file to read ${name} failed: ${messageOf(error).split('\n', 1).join('')}`,
      {
        position: { file },
        help: 'export the statement from a module that can be imported by itself, or write it as one plain string',
      },
    );
  } finally {
    clearTimeout(timer);
    await worker.terminate();
  }
}
