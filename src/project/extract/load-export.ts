import { Worker } from 'node:worker_threads';
import { AdvisorError, messageOf } from '../../core/index.js';
import type { FileRef } from '../text-file.js';

const TIMEOUT_SECONDS = 60;

/**
 * Imports a JS or TS module and returns the SQL that it exports under a name, if it does. The import runs the user's
 * code, so it happens in a worker thread, whose output is dropped and whose open handles end with it.
 */
export async function loadExport({ path, file }: FileRef, name: string): Promise<string | undefined> {
  // A thread needs compiled JavaScript, even when the tests run this file from source.
  const script = new URL('../../../dist/project/extract/load-export-worker.js', import.meta.url);
  const worker = new Worker(script, { workerData: { path, name }, execArgv: [], stdout: true, stderr: true });
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise((resolve, reject) => {
      const giveUp = () => reject(new Error(`it took more than ${TIMEOUT_SECONDS} s`));
      timer = setTimeout(giveUp, TIMEOUT_SECONDS * 1000);
      worker.on('message', resolve).on('error', reject);
      worker.on('exit', () => reject(new Error('it ended before it had loaded')));
    });
  } catch (error) {
    const [cause = ''] = messageOf(error).split('\n');
    throw new AdvisorError(`importing this file to read ${name} failed: ${cause}`, {
      position: { file },
      help: 'export the statement from a module that can be imported by itself, or write it as one plain string',
    });
  } finally {
    clearTimeout(timer);
    await worker.terminate();
  }
}
