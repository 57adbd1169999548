// Ends one run at a given moment, and says what is wrong afterwards.
import { execFileSync } from 'node:child_process';
import { watch } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { attempt } from '../../dist/core/errors.js';

export const COMMANDS = {
  evaluate: ['evaluate', '--builds', '2', '--jobs', '2', '--out', 'out/run'],
  generate: ['generate', '--builds', '1', '--as', 'golang-migrate', '--out', 'out/run'],
};

/** The phases of a run, each with the progress message that marks its start. Writing has none. */
export const PHASES = {
  loading: /^/,
  'connecting and sweeping': /starting Postgres/,
  'applying the schema': /applying the schema/,
  building: /: building/,
  'measuring and closing': /: measuring|: up/,
  'writing files': /(?!)/,
};

/** The writing takes about this long, so few moments of a whole run would fall in it. */
const WRITING_MS = 8;

/** Starts a run and signals it. `moment` is a share of `durationMs`, or of the writing if `isInWriting`. */
export async function killRun(environment, { command, signal, isInWriting, moment, durationMs }) {
  const watcher = watch(environment.out);
  let isWriting = false;
  const run = environment.start(COMMANDS[command]);
  // A run also touches the folder before it measures, to check that it will be able to write there.
  const hasMeasured = () => PHASES['measuring and closing'].test(run.stderr);
  const writing = new Promise((begun) =>
    watcher.on('change', () => hasMeasured() && begun((isWriting = true))),
  );
  const due = isInWriting ? writing.then(() => pause(moment * WRITING_MS)) : sleep(moment * durationMs);
  await Promise.race([due, run.ended]);

  const phase = isWriting
    ? 'writing files'
    : Object.keys(PHASES).findLast((name) => PHASES[name].test(run.stderr));
  const sentAt = performance.now();
  if (run.child.exitCode === null) send(run.child.pid, signal);
  const ended = await run.ended;
  watcher.close();
  const wasKilled = ended.status !== 0;
  const isUnexpected = wasKilled && ended.signal !== signal.split(' ')[0] && ended.status !== 130;
  return {
    phase,
    wasKilled,
    endMs: ended.at - sentAt,
    problems: isUnexpected ? [`it ended with ${run.stderr}`] : [],
  };
}

/** Signals the run's process group, as a terminal does. When a container is killed, the run's cleanup process goes too. */
function send(pid, signal) {
  if (signal === 'SIGKILL with its cleanup process') {
    attempt(() => process.kill(pid, 'SIGSTOP'));
    const children = attempt(() => execFileSync('pgrep', ['-P', String(pid)], { encoding: 'utf8' })) ?? '';
    for (const child of children.match(/\d+/g) ?? []) attempt(() => process.kill(Number(child), 'SIGKILL'));
  }
  attempt(() => process.kill(-pid, signal.split(' ')[0]));
}

/** Blocks for a time, which may be shorter than a timer can measure. */
function pause(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** The output must be empty, or have the files of an undisturbed run, each with the same ending. */
export function outputProblems(found, intended) {
  const outline = (files) =>
    files.map(({ name, text }) => [
      name,
      name.endsWith('.json') ? typeof attempt(() => JSON.parse(text)) : endOf(name, text),
    ]);
  if (found.length === 0 || isDeepStrictEqual(outline(found), outline(intended))) return [];
  return [`half-written: ${JSON.stringify(outline(found))}`];
}

/** A report's figures and hashes differ from run to run. Its last line, without them, does not. */
function endOf(name, text) {
  const lastLine = text.slice(text.trimEnd().lastIndexOf('\n') + 1);
  return name.endsWith('.sql') ? lastLine : lastLine.replace(/\w*\d[\w.,]*/g, '0').slice(-20);
}
