// Shows on stderr how far a run is. A terminal gets one line that keeps ticking, and a pipe gets a line now and then.
import wrapAnsi from 'wrap-ansi';
import { clipToWidth, oneLine } from '../../report/index.js';
import { detectDisplay } from './output.js';

interface ProgressOptions {
  /** Whether a pipe gets a line for every step. */
  readonly verbose: boolean;
  /** Aborting this stops the line, so that it does not overwrite the shell's prompt. */
  readonly signal?: AbortSignal;
  readonly stream?: NodeJS.WriteStream;
}

const TICK_MS = 500;
/** A pipe's lines grow further apart, so that a run of a minute has five, and a long run one every two minutes. */
const PIPE_GAP = { firstMs: 10_000, growth: 1.35, longestMs: 120_000 };
/** The time left is not estimated from less of a run than this. */
const ENOUGH = { done: 0.05, ms: 2000 };
const BAR_WIDTH = 10;

export function startProgress({ verbose, signal, stream = process.stderr }: ProgressOptions) {
  const { isInteractive, width } = detectDisplay(stream);
  const started = performance.now();
  const elapsedMs = () => performance.now() - started;
  let step: string | undefined;
  /** The greatest fraction that was reported, and when. */
  let mark: { done: number; ms: number } | undefined;
  let nextLineMs = 0;
  let gapMs = PIPE_GAP.firstMs;
  let isStopped = false;

  const clear = () => {
    if (!isInteractive) return;
    stream.cursorTo(0);
    stream.clearLine(0);
  };
  const show = (isNewStep: boolean) => {
    if (step === undefined || isStopped) return;
    const now = elapsedMs();
    const clock = `[${(now / 1000).toFixed(0).padStart(3)} s]`;
    const state = mark && describeState(mark, now);
    if (isInteractive) {
      clear();
      const line = mark ? `${drawBar(mark.done)} ${state ?? ''}: ${step}` : `${clock} ${step}`;
      // A line that wraps cannot be cleared, so it is clipped to the window's real width, whatever COLUMNS says.
      stream.write(clipToWidth(line, (stream.columns || 80) - 1));
    } else if (verbose && isNewStep) {
      stream.write(`${clock} ${step}\n`);
      nextLineMs = now + PIPE_GAP.longestMs;
    } else if (now >= nextLineMs) {
      stream.write(`${clock} ${state ? `${state}: ` : ''}${step}\n`);
      nextLineMs = now + gapMs;
      gapMs = Math.min(PIPE_GAP.longestMs, gapMs * PIPE_GAP.growth);
    }
  };
  const timer = setInterval(show, TICK_MS, false).unref();
  const stop = () => {
    if (!isStopped) clear();
    isStopped = true;
    clearInterval(timer);
    signal?.removeEventListener('abort', stop);
  };
  signal?.addEventListener('abort', stop);

  const showStep = (message: string, done?: number) => {
    step = oneLine(message);
    if (done !== undefined && done > (mark?.done ?? 0)) mark = { done: Math.min(1, done), ms: elapsedMs() };
    show(true);
  };
  // The next step does not overwrite a notice.
  const showNotice = (message: string) => {
    clear();
    stream.write(`${wrapAnsi(oneLine(message), width)}\n`);
  };
  return { showStep, showNotice, stop };
}

/** Writes "42%, about 20 s left". The time counts down between steps, and rises again if the next step is long overdue. */
function describeState({ done, ms }: { done: number; ms: number }, now: number): string {
  const percent = `${Math.min(99, Math.floor(100 * done))}%`;
  if (done < ENOUGH.done || now < ENOUGH.ms) return percent;
  const leftMs = Math.max(ms / done - now, (now * (1 - done)) / done / 2);
  return `${percent}, about ${formatTimeLeft(leftMs / 1000)} left`;
}

function formatTimeLeft(seconds: number): string {
  if (seconds < 100) return `${Math.max(1, Math.round(seconds))} s`;
  return seconds < 6000 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

function drawBar(done: number): string {
  return `[${'#'.repeat(Math.floor(done * BAR_WIDTH)).padEnd(BAR_WIDTH, '-')}]`;
}
