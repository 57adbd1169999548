// Kills runs at random moments on one server, and checks what is left. Then it has four run at once.
//
//   node bench/kill.js --pg-bin DIR [--runs 200] [--seed 1]
import { once } from 'node:events';
import { readdirSync } from 'node:fs';
import { isDeepStrictEqual } from 'node:util';
import { Random } from '../dist/corpus/random.js';
import { onStage } from './kill/stage.js';
import { COMMANDS, outputFaults, PHASES, strike } from './kill/victim.js';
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

const faults = [];
await onStage(flags['pg-bin'] ?? '.', async (stage) => {
  const before = stage.checksums();
  await finished(stage.start(['evaluate', '--builds', '1']));
  const intended = {};
  for (const command of Object.keys(COMMANDS)) intended[command] = await undisturbed(stage, command);

  const random = new Random(Number(flags.seed), 'kill');
  const kills = [];
  while (kills.length < Number(flags.runs ?? 200)) {
    const command = random.fraction() < 0.25 ? 'generate' : 'evaluate';
    const signal = SIGNALS[kills.length % SIGNALS.length];
    const plan = { command, signal, isInWriting: random.fraction() < 0.2, moment: random.fraction() };
    const kill = await killOne(stage, plan, intended[command]);
    // One that came too late does not count.
    if (kill.isHit) kills.push(kill);
  }
  printKills(kills);

  const { orphans, right } = await sideBySide(stage);
  console.log(
    `${AT_ONCE} runs at once, beside ${orphans} orphaned databases: ${right} gave the right verdicts.`,
  );
  const isUnchanged = isDeepStrictEqual(stage.checksums(), before);
  console.log(`The bystanders' dumps ${isUnchanged ? 'are unchanged' : 'have changed'}.`);
  if (!isUnchanged) faults.push('a bystander has changed');
});
for (const fault of faults) {
  console.error(fault);
  process.exitCode = 1;
}

/** Shows what is to be written, and how long there is to interrupt. */
async function undisturbed(stage, command) {
  const run = stage.start(COMMANDS[command]);
  const lifeMs = (await finished(run)) - run.startedAt;
  const files = stage.output();
  stage.clearOutput();
  return { lifeMs, files };
}

async function killOne(stage, plan, { lifeMs, files }) {
  const kill = await strike(stage, { ...plan, lifeMs });
  const left = await leftovers(stage);
  kill.faults.push(...outputFaults(stage.output(), files));
  // Ctrl-C gets no next run. The shortest one there is follows a kill.
  if (plan.signal !== 'SIGINT') await finished(stage.start(['lint']));
  // Without its cleanup process, a killed run's staged output stays until the next write to that folder.
  const mayStay = plan.signal.includes('cleanup process') ? readdirSync(stage.out) : [];
  const still = Object.values(await leftovers(stage))
    .flat()
    .filter((name) => !mayStay.includes(name));
  kill.faults.push(...outputFaults(stage.output(), files), ...still.map((name) => `${name} is left`));
  stage.clearOutput();
  faults.push(...kill.faults.map((fault) => `${plan.command}, ${plan.signal}, ${kill.phase}: ${fault}`));
  return { ...plan, ...kill, left };
}

async function sideBySide(stage) {
  const killed = stage.start(['evaluate', '--builds', '1000']);
  while (!killed.stderr.includes(': measuring')) await once(killed.child.stderr, 'data');
  killed.child.kill('SIGKILL');
  await killed.ended;
  const orphans = (await stage.databases()).length;
  const runs = Array.from({ length: AT_ONCE }, (_, index) =>
    stage.start(['evaluate', '--builds', '2', '--format', 'json', '--out', `out/${index}`]),
  );
  await Promise.all(runs.map(finished));
  const isRight = ({ stdout }) =>
    isDeepStrictEqual(
      Object.fromEntries(JSON.parse(stdout).candidates.map(({ name, verdict }) => [name, verdict])),
      VERDICTS,
    );
  const right = runs.filter(isRight).length;
  if (right < AT_ONCE) faults.push('side by side: a verdict is wrong');
  for (const name of Object.values(await leftovers(stage)).flat()) {
    faults.push(`side by side: ${name} is left`);
  }
  return { orphans, right };
}

async function leftovers(stage) {
  return { databases: await stage.databases(), files: stage.files() };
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
    'wrong afterwards': (kill) => kill.faults.length > 0,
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
