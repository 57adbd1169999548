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

/** Each with what the run has printed by then. */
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

/** `moment` is a share of `lifeMs`, or of the writing. Undefined if the run had ended by then. */
export async function strike(stage, { command, signal, isInWriting, moment, lifeMs }) {
  const watcher = watch(stage.out);
  let isWriting = false;
  const writing = new Promise((begun) => watcher.once('change', () => begun((isWriting = true))));
  const run = stage.start(COMMANDS[command]);
  const due = isInWriting ? writing.then(() => pause(moment * WRITING_MS)) : sleep(moment * lifeMs);
  await Promise.race([due, run.ended]);

  const phase = isWriting
    ? 'writing files'
    : Object.keys(PHASES).findLast((name) => PHASES[name].test(run.stderr));
  const sentAt = performance.now();
  if (run.child.exitCode === null) send(run.child.pid, signal);
  const ended = await run.ended;
  watcher.close();
  const isHit = ended.status !== 0;
  const isOdd = isHit && ended.signal !== signal.split(' ')[0] && ended.status !== 130;
  return { phase, isHit, endMs: ended.at - sentAt, faults: isOdd ? [`it ended with ${run.stderr}`] : [] };
}

/** To its group, as a terminal does. When a container is killed, the run's cleanup process goes too. */
function send(pid, signal) {
  if (signal === 'SIGKILL with its cleanup process') {
    attempt(() => process.kill(pid, 'SIGSTOP'));
    const children = attempt(() => execFileSync('pgrep', ['-P', String(pid)], { encoding: 'utf8' })) ?? '';
    for (const child of children.match(/\d+/g) ?? []) attempt(() => process.kill(Number(child), 'SIGKILL'));
  }
  attempt(() => process.kill(-pid, signal.split(' ')[0]));
}

/** Finer than a timer. */
function pause(ms) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

/** The output is nothing, or the files of an undisturbed run, each with the same end. */
export function outputFaults(found, intended) {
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
