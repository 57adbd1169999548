// A worker thread that makes Ctrl-C work while the main thread is in a long synchronous loop, when Node runs no
// signal handler. advisor has such loops itself: building a corpus of 30,000 rows of 1,536 dimensions blocked the
// main thread for 7 CPU-seconds at a stretch, and Ctrl-C must end a run within 2 s.
//
// A worker cannot have signal handlers, but it notices Ctrl-C by running a script with `breakOnSigint`. It then
// uses the inspector, which can run code on the main thread even in the middle of a loop.
import { Session } from 'node:inspector';
import { performance } from 'node:perf_hooks';
import { Script } from 'node:vm';
import { parentPort, workerData } from 'node:worker_threads';

export interface WatchdogData {
  /** The event to emit on the main thread's `process`, if that is still running `afterMs` after Ctrl-C. */
  readonly event: string;
  readonly afterMs: number;
}

const { event, afterMs } = workerData as WatchdogData;
/** Nothing ever changes this, so waiting on it is a blocking sleep. */
const sleepCell = new Int32Array(new SharedArrayBuffer(4));
// All that the script uses is imported or created up front, because Ctrl-C could break off a lazy load half-way.
const script = new Script('work()');
let deadline = Infinity;

// While no script is running, Ctrl-C would kill the process at once. The outer script covers the moment
// between two runs of the inner one.
for (;;) {
  runUntilCtrlC(() => {
    for (;;) runUntilCtrlC(interruptMainThreadAtDeadline);
  });
}

function runUntilCtrlC(work: () => void): void {
  try {
    Object.assign(globalThis, { work });
    script.runInThisContext({ breakOnSigint: true });
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_SCRIPT_EXECUTION_INTERRUPTED') throw error;
    deadline = Math.min(deadline, performance.now() + afterMs);
    parentPort?.postMessage('SIGINT');
  }
}

function interruptMainThreadAtDeadline(): void {
  Atomics.wait(sleepCell, 0, 0, deadline - performance.now());
  const session = new Session();
  session.connectToMainThread();
  session.post('Runtime.evaluate', { expression: `process.emit(${JSON.stringify(event)})` });
  Atomics.wait(sleepCell, 0, 0);
}
