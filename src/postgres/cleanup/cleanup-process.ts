// The script of the cleanup process, which registry.ts starts. It reads lists of tasks from stdin until that
// closes, which happens when the run dies, and then carries out the last list.
import { text } from 'node:stream/consumers';
import { AdvisorError, messageOf } from '../../core/index.js';
import { isRunning, signalGroup, waitUntil } from './processes.js';
import type { CleanupTask } from './registry.js';
import { removeTempFolder } from './temp-files.js';

const PROCESS_END_TIMEOUT_MS = 500;

// A second Ctrl-C must not stop the cleanup.
process.on('SIGINT', () => undefined);

// Each line is a whole list. Any text after the last newline is a list that the run did not finish writing.
const lines = (await text(process.stdin)).split('\n');
const tasks = JSON.parse(lines.at(-2) ?? '[]') as CleanupTask[];
// Processes are ended first, because they may still be writing to the folders.
await runTasks(tasks.filter(({ kind }) => kind === 'process'));
await runTasks(tasks.filter(({ kind }) => kind !== 'process'));

async function runTasks(group: readonly CleanupTask[]): Promise<void> {
  await Promise.all(group.map((task) => runTask(task).catch(printError)));
}

async function runTask(task: CleanupTask): Promise<void> {
  switch (task.kind) {
    case 'process':
      signalGroup(task.pid, task.signal);
      return waitUntil(() => !isRunning(task.pid), PROCESS_END_TIMEOUT_MS);
    case 'path':
      return removeTempFolder(task.path);
    case 'databases': {
      // The Postgres client is slow to load, and most cleanups do not need it.
      const server = await import('./shared-server.js');
      return server.dropRunDatabases(task.address, task.run);
    }
  }
}

function printError(error: unknown): void {
  process.stderr.write(`${messageOf(error)}${error instanceof AdvisorError ? `: ${error.help}` : ''}.\n`);
}
