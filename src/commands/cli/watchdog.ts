// A thread that hears Ctrl-C while the main one is in a long loop, where no signal handler gets a turn.
// A thread has no handlers either, but Ctrl-C does break a script, and the inspector can cut into a loop.
import { Session } from 'node:inspector';
import { performance } from 'node:perf_hooks';
import { Script } from 'node:vm';
import { parentPort, workerData } from 'node:worker_threads';

export interface WatchdogStart {
  /** Emitted on the main thread's `process` if that is still there `afterMs` after Ctrl-C. */
  readonly event: string;
  readonly afterMs: number;
}

const { event, afterMs } = workerData as WatchdogStart;
const never = new Int32Array(new SharedArrayBuffer(4));
// Nothing that the script needs is made or loaded on first use, as Ctrl-C could break that off half-way.
const script = new Script('work()');
let deadline = Infinity;

// With no script running, Ctrl-C would end the process at once. The outer one covers the gaps between the inner.
for (;;) {
  untilCtrlC(() => {
    for (;;) untilCtrlC(cutInAtDeadline);
  });
}

function untilCtrlC(work: () => void): void {
  try {
    Object.assign(globalThis, { work });
    script.runInThisContext({ breakOnSigint: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_INTERRUPTED') throw error;
    deadline = Math.min(deadline, performance.now() + afterMs);
    parentPort?.postMessage('SIGINT');
  }
}

function cutInAtDeadline(): void {
  Atomics.wait(never, 0, 0, deadline - performance.now());
  const session = new Session();
  session.connectToMainThread();
  session.post('Runtime.evaluate', { expression: `process.emit(${JSON.stringify(event)})` });
  Atomics.wait(never, 0, 0);
}
