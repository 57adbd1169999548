// A process that waits for its input to end, as it does when the run dies, and then undoes the run's claims.
import { text } from 'node:stream/consumers';
import { AdvisorError, messageOf } from '../../core/index.js';
import type { CleanupTask } from './claims.js';
import { settleDraft } from './drafts.js';
import { isRunning, signalGroup, until } from './processes.js';
import { removeTempFolder } from './scratch.js';

const PROCESS_END_MS = 500;

// Whoever presses Ctrl-C again still wants nothing left.
process.on('SIGINT', () => undefined);

// Each line replaces the one before. What follows the last line end was cut short.
const claims = JSON.parse((await text(process.stdin)).split('\n').at(-2) ?? '[]') as CleanupTask[];
// Processes go first, as they may be writing in the folders.
await undoAll(claims.filter(({ kind }) => kind === 'process'));
await undoAll(claims.filter(({ kind }) => kind !== 'process'));

async function undoAll(some: readonly CleanupTask[]): Promise<void> {
  await Promise.all(some.map((claim) => undo(claim).catch(complain)));
}

async function undo(claim: CleanupTask): Promise<void> {
  switch (claim.kind) {
    case 'process':
      signalGroup(claim.pid, claim.signal);
      return until(() => !isRunning(claim.pid), PROCESS_END_MS);
    case 'scratch':
      return removeTempFolder(claim.path);
    case 'draft':
      settleDraft(claim.path);
      return;
    case 'databases': {
      const { dropRunDatabases } = await import('./drop-run.js');
      return dropRunDatabases(claim.address, claim.run);
    }
  }
}

function complain(error: unknown): void {
  process.stderr.write(`${messageOf(error)}${error instanceof AdvisorError ? `: ${error.help}` : ''}.\n`);
}
