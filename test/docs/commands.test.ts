// The manual's command lines are parsed here, and not run: each command has tests of its own.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { createProgram, loadCommands } from '../../src/cli/program.js';
import { ROOT } from '../support/cli.js';
import { blocksOf, PAGES, SHELL_LINES } from './manual.js';

const read = (file) => readFileSync(join(ROOT, file), 'utf8');
const { name, version, scripts } = JSON.parse(read('package.json'));
const commands = await loadCommands();
const newProgram = () => createProgram(commands, new AbortController().signal);

/** `N` stands for a number, and brackets for what is optional. */
const wordsOf = (line) =>
  (line.replace(/ [>|] .*|[[\]]/g, '').match(/'[^']*'|"[^"]*"|\S+/g) ?? []).map((word) =>
    word === 'N' ? '1' : word.replace(/^['"]|['"]$/g, ''),
  );

/** What the real parser has against some arguments, if anything. */
function objectionTo(words) {
  const program = newProgram();
  for (const command of program.commands) command.action(() => undefined);
  const silent = { writeOut: () => undefined, writeErr: () => undefined };
  for (const command of [program, ...program.commands]) command.configureOutput(silent);
  try {
    program.parse(words, { from: 'user' });
    return undefined;
  } catch (error) {
    return error.exitCode === 0 ? undefined : error.message;
  }
}

function objectionToScript([script, ...words]) {
  if (!existsSync(join(ROOT, script))) return `there is no ${script}`;
  const source = read(script) + read('bench/support.js');
  const isTaken = (flag) => new RegExp(`[ ']${flag.slice(2)}'?: \\{ type`).test(source);
  const unknown = words.find((word) => word.startsWith('--') && !isTaken(word));
  return unknown && `${script} does not take ${unknown}`;
}

function objectionToNpm([script, , ...words]) {
  const line = scripts[script];
  if (!line) return `there is no script ${script}`;
  return line.startsWith('node ') ? objectionToLine([line, ...words].join(' ')) : undefined;
}

const PROGRAMS = [
  [/^(?:advisor|npx advisor|node dist\/cli\/main\.js) /, objectionTo],
  [/^node /, objectionToScript],
  [
    /^npm install --save-dev (?=\S+\.tgz$)/,
    ([file]) => (file.endsWith(`${name}-${version}.tgz`) ? undefined : 'npm pack makes another file'),
  ],
  [/^npm (?:run |(?=start|test))/, objectionToNpm],
  // Not ours to parse. The export is run by examples.test.ts.
  [/^(?:psql -c "\\copy |apt-get install |npm pack$)/, () => undefined],
];

function objectionToLine(line) {
  const command = line.replace(/^(?:[A-Z_]+=\S+ )+/, '');
  const [start, objection] = PROGRAMS.find(([pattern]) => pattern.test(command)) ?? [];
  return start ? objection(wordsOf(command.replace(start, ''))) : 'no test covers this program';
}

test.each(SHELL_LINES)('$place: $line is accepted', ({ line }) => {
  expect(objectionToLine(line)).toBeUndefined();
});

test.each(PAGES)('each command in the text of $page is accepted', ({ prose }) => {
  const lines = prose.match(/(?<=`)(?:advisor [a-z-]|node \w+\/|npm run )[^`\n]*(?=`)/g) ?? [];
  // A sentence may name a command without what that requires.
  const isMention = (line) => /^advisor [a-z]+$/.test(line);
  const objections = lines.map((line) => [line, objectionToLine(isMention(line) ? `${line} --help` : line)]);
  expect(objections.filter(([, objection]) => objection)).toEqual([]);
});

test.each([
  ['advisor evaluate --profil smoke', 'unknown option'],
  ['advisor evaluate --profile tiny', 'is invalid'],
  ['advisor check', 'required option'],
  ['advisor measure', 'unknown command'],
  ['node bench/speed.js --fast', 'does not take --fast'],
  ['npm run deploy', 'no script deploy'],
  ['make install', 'no test covers'],
])('%s would be caught', (line, objection) => {
  expect(objectionToLine(line)).toContain(objection);
});

test('the manual lists every command', () => {
  const { commands } = newProgram();
  const listed = read('docs/commands.md').match(/(?<=^\| `advisor )[a-z]+/gm);
  expect(listed.toSorted()).toEqual(commands.map((command) => command.name()).toSorted());
});

test('the reference names every flag', () => {
  const reference = read('docs/commands.md');
  const flags = newProgram().commands.flatMap(({ options }) => options.map(({ long }) => long));
  expect(flags.filter((flag) => !new RegExp(`\`${flag}[ \`]`).test(reference))).toEqual([]);
});

test("the reference names each of the action's inputs and outputs", () => {
  const { inputs, outputs } = parse(read('action.yml'));
  const reference = read('docs/ci.md');
  expect(Object.keys({ ...inputs, ...outputs }).filter((key) => !reference.includes(`\`${key}\``))).toEqual(
    [],
  );
});

test.each(blocksOf('steps'))('the steps at $place read outputs that the action has', ({ text }) => {
  const used = text.match(/(?<=steps\.advisor\.outputs\.)[\w-]+/g);
  expect(parse(text)[0].id).toBe('advisor');
  expect(Object.keys(parse(read('action.yml')).outputs)).toEqual(expect.arrayContaining(used));
});
