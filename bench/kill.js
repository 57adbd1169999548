// Kills runs at random moments on one server, and checks what is left. Then it has four run at once.
//
//   node bench/kill.js --pg-bin DIR [--runs 200] [--seed 1]
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Random } from '../dist/corpus/random.js';
import { withEnvironment } from './kill/environment.js';
import { COMMANDS, killRun, outputProblems, PHASES } from './kill/kill-run.js';
import { flags, printTable } from './support.js';

const SIGNALS = [
  'SIGKILL',
  'SIGKILL with its cleanup process',
  'SIGINT',
  'SIGKILL',
  'SIGKILL with its cleanup process',
];
const VERDICTS = { baseline: 'fail', broken: 'invalid', exact: 'pass' };
const AT_ONCE = 4;

const problems = [];
await withEnvironment(flags['pg-bin'] ?? '.', async (environment) => {
  const before = environment.checksums();
  await finished(environment.start(['evaluate', '--builds', '1']));
  const intended = {};
  for (const command of Object.keys(COMMANDS)) intended[command] = await runToEnd(environment, command);

  const random = new Random(Number(flags.seed), 'kill');
  const kills = [];
  while (kills.length < Number(flags.runs ?? 200)) {
    const command = random.fraction() < 0.25 ? 'generate' : 'evaluate';
    const signal = SIGNALS[kills.length % SIGNALS.length];
    const plan = { command, signal, isInWriting: random.fraction() < 0.2, moment: random.fraction() };
    const kill = await killOne(environment, plan, intended[command]);
    // A signal that came after the run had ended does not count.
    if (kill.wasKilled) kills.push(kill);
  }
  printKills(kills);

  const { orphans, right } = await sideBySide(environment);
  console.log(
    `${AT_ONCE} runs at once, beside ${orphans} orphaned databases: ${right} gave the right verdicts.`,
  );
  const isUnchanged = isDeepStrictEqual(environment.checksums(), before);
  console.log(`The other databases' dumps ${isUnchanged ? 'are unchanged' : 'have changed'}.`);
  if (!isUnchanged) problems.push('another database has changed');
});
for (const problem of problems) {
  console.error(problem);
  process.exitCode = 1;
}

/** Runs a command to its end, to learn which files it writes and how long it takes. */
async function runToEnd(environment, command) {
  const run = environment.start(COMMANDS[command]);
  const durationMs = (await finished(run)) - run.startedAt;
  const files = environment.output();
  environment.clearOutput();
  return { durationMs, files };
}

async function killOne(environment, plan, { durationMs, files }) {
  const kill = await killRun(environment, { ...plan, durationMs });
  const left = await listOrphans(environment);
  kill.problems.push(...outputProblems(environment.output(), files));
  // After Ctrl-C nothing may be left. After a kill the next run cleans up, and lint is the shortest.
  if (plan.signal !== 'SIGINT') await finished(environment.start(['lint']));
  // Without its cleanup process, a killed run's staged output stays until the next write to that folder.
  const mayStay = plan.signal.includes('cleanup process') ? readdirSync(environment.out) : [];
  const still = Object.values(await listOrphans(environment))
    .flat()
    .filter((name) => !mayStay.includes(name));
  kill.problems.push(
    ...outputProblems(environment.output(), files),
    ...still.map((name) => `${name} is left`),
  );
  environment.clearOutput();
  problems.push(
    ...kill.problems.map((problem) => `${plan.command}, ${plan.signal}, ${kill.phase}: ${problem}`),
  );
  return { ...plan, ...kill, left };
}

async function sideBySide(environment) {
  const killed = environment.start(['evaluate', '--builds', '1000']);
  while (!killed.stderr.includes(': measuring')) await once(killed.child.stderr, 'data');
  killed.child.kill('SIGKILL');
  await killed.ended;
  const orphans = (await environment.databases()).length;
  const runs = Array.from({ length: AT_ONCE }, (_, index) =>
    environment.start(['evaluate', '--builds', '2', '--format', 'json', '--out', `out/${index}`]),
  );
  await Promise.all(runs.map(finished));
  const isRight = ({ stdout }) =>
    isDeepStrictEqual(
      Object.fromEntries(JSON.parse(stdout).candidates.map(({ name, verdict }) => [name, verdict])),
      VERDICTS,
    );
  const right = runs.filter(isRight).length;
  if (right < AT_ONCE) problems.push('side by side: a verdict is wrong');
  for (const name of Object.values(await listOrphans(environment)).flat()) {
    problems.push(`side by side: ${name} is left`);
  }
  return { orphans, right };
}

async function listOrphans(environment) {
  return { databases: await environment.databases(), files: environment.files() };
}

async function finished(run) {
  const { status, at } = await run.ended;
  if (status !== 0) throw new Error(`a run that was left alone failed:\n${run.stderr}`);
  return at;
}

function printKills(kills) {
  const tests = {
    SIGKILL: ({ signal }) => signal !== 'SIGINT',
    SIGINT: ({ signal }) => signal === 'SIGINT',
    'of generate': ({ command }) => command === 'generate',
    'orphaned a database': ({ left }) => left.databases.length > 0,
    'orphaned a file': ({ left }) => left.files.length > 0,
    'wrong afterwards': (kill) => kill.problems.length > 0,
  };
  const row = (name, some) => [name, ...Object.values(tests).map((test) => some.filter(test).length)];
  printTable(
    ['phase', ...Object.keys(tests)],
    [
      ...Object.keys(PHASES).map((name) =>
        row(
          name,
          kills.filter(({ phase }) => phase === name),
        ),
      ),
      row('all', kills),
    ],
  );
  const times = kills
    .filter(tests.SIGINT)
    .map(({ endMs }) => Math.round(endMs))
    .sort((a, b) => a - b);
  console.log(
    `\nCtrl-C ended a run in ${times[times.length >> 1]} ms at the median, and ${times.at(-1)} ms at most.`,
  );
}
