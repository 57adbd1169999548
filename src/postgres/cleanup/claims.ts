// What this process has made and must not leave behind. Its maker removes each thing and releases the claim.
// Should the process end first, in whatever way, the keeper undoes what is still claimed.
import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import type pg from 'pg';

export type CleanupTask =
  | { readonly kind: 'process'; readonly pid: number; readonly signal: NodeJS.Signals }
  | { readonly kind: 'scratch' | 'draft'; readonly path: string }
  | { readonly kind: 'databases'; readonly address: pg.ClientConfig; readonly run: string };

// A process needs compiled JavaScript, also when this file is run from source by the tests.
const KEEPER = fileURLToPath(new URL('../../../dist/postgres/cleanup/keeper.js', import.meta.url));
const EXIT_WAIT_MS = 10_000;

const claims = new Set<CleanupTask>();
let keeper: ChildProcess | undefined;

/** Returns the function that releases the claim. */
export function registerCleanup(thing: CleanupTask): () => void {
  if (claims.size === 0) process.on('exit', undoAtExit);
  claims.add(thing);
  tellKeeper();
  return () => {
    if (!claims.delete(thing)) return;
    if (claims.size === 0) process.off('exit', undoAtExit);
    tellKeeper();
  };
}

/** After a kill, databases wait for the next run, so that no password lingers in a process that nobody sees. */
function tellKeeper(): void {
  const local = [...claims].filter(({ kind }) => kind !== 'databases');
  if (local.length > 0) (keeper ??= startKeeper()).stdin?.write(`${JSON.stringify(local)}\n`);
  else dismissKeeper();
}

function startKeeper(): ChildProcess {
  // In a group of its own, it is out of reach of whatever ends this process.
  const child = spawn(process.execPath, [KEEPER], {
    ...keeperOptions(),
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
  });
  // Without a keeper, the next run clears up.
  for (const each of [child, child.stdin]) each.on('error', () => undefined);
  child.unref();
  return child;
}

function dismissKeeper(): void {
  // Node would send the signal for a child that failed to start to this process's whole group.
  if (keeper?.pid !== undefined) keeper.kill('SIGKILL');
  keeper?.ref();
  keeper = undefined;
}

/** Nothing asynchronous can happen here any more, so another process does the work while this one waits. */
function undoAtExit(): void {
  const { error } = spawnSync(process.execPath, [KEEPER], {
    ...keeperOptions(),
    input: `${JSON.stringify([...claims])}\n`,
    stdio: ['pipe', 'ignore', 'inherit'],
    timeout: EXIT_WAIT_MS,
    killSignal: 'SIGKILL',
  });
  if (error) {
    process.stderr.write('Not all of this run could be cleared up. The next run removes the rest.\n');
  }
  dismissKeeper();
}

function keeperOptions() {
  return { env: { ...process.env, NODE_OPTIONS: undefined }, windowsHide: true };
}
