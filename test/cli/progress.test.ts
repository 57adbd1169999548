import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { startProgress } from '../../src/commands/cli/progress.js';

beforeEach(() => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval', 'performance'] });
  vi.stubEnv('TERM', 'xterm');
});
afterEach(() => {
  vi.useRealTimers();
  vi.unstubAllEnvs();
});

function start({ isTTY = false, verbose = false, signal = undefined } = {}) {
  const written = [];
  const stream = { isTTY, columns: 60, write: (text) => written.push(text), cursorTo() {}, clearLine() {} };
  return { written, ...startProgress({ verbose, signal, stream }) };
}

function runFor(seconds, steps, options) {
  const { written, showStep, stop } = start(options);
  for (let step = 0; step < steps; step++) {
    showStep(`step ${step}`, step / steps);
    vi.advanceTimersByTime((1000 * seconds) / steps);
  }
  stop();
  return written;
}

test('a pipe gets a handful of lines for a run of a minute, and every step with --verbose', () => {
  const lines = runFor(60, 45);
  expect(lines).toHaveLength(4);
  expect(lines[1]).toMatch(/^\[ 10 s\] 15%, about 50 s left: step 7\n$/);
  expect(runFor(60, 45, { verbose: true })).toHaveLength(45);
});

test('a pipe hears from one long step every two minutes', () => {
  const seconds = runFor(3600, 1).map((line) => Number(/\d+/.exec(line)[0]));
  expect(Math.max(...seconds.slice(1).map((each, index) => each - seconds[index]))).toBe(120);
  expect(seconds.length).toBeLessThan(40);
});

test('a terminal has one line, whose time left counts down between steps and never reaches zero', () => {
  const { written, showStep } = start({ isTTY: true });
  showStep('starting');
  vi.advanceTimersByTime(10_000);
  expect(written.at(-1)).toBe('[ 10 s] starting');
  showStep('measuring', 0.25);
  expect(written.at(-1)).toBe('[##--------] 25%, about 30 s left: measuring');
  vi.advanceTimersByTime(4000);
  expect(written.at(-1)).toContain('about 26 s left');
  vi.advanceTimersByTime(46_000);
  expect(written.at(-1)).toContain('about 90 s left');
  showStep('x'.repeat(200), 0.1);
  expect(written.at(-1)).toMatch(/^(?=.{59}$).* 25%/);
  expect(written.join()).not.toContain('\n');
});

test('the line stops when the run is interrupted', () => {
  const interruption = new AbortController();
  const { written, showStep } = start({ isTTY: true, signal: interruption.signal });
  showStep('starting');
  interruption.abort();
  vi.advanceTimersByTime(5000);
  showStep('late');
  expect(written).toHaveLength(1);
});
