import { afterEach, expect, test, vi } from 'vitest';
import { createProgram, loadCommands } from '../../src/cli/program.js';
import { advisor } from '../support/cli.js';

const COMMANDS = await loadCommands();
const program = () => createProgram(COMMANDS, new AbortController().signal);
const NAMES = program().commands.map((command) => command.name());
const EXAMPLES = Object.fromEntries(COMMANDS.map(({ name, examples }) => [name, examples]));

afterEach(() => vi.unstubAllEnvs());

test('every command has examples, and nothing else has', () => {
  expect(Object.keys(EXAMPLES).sort()).toEqual(NAMES.toSorted());
  for (const examples of Object.values(EXAMPLES)) expect(examples).not.toEqual([]);
});

test.each(Object.entries(EXAMPLES).flatMap(([name, examples]) => examples.map(({ line }) => [line, name])))(
  'the example "advisor %s" parses',
  async (line, name) => {
    const [parser, reached] = [program(), []];
    for (const command of parser.commands) command.action(() => void reached.push(command.name()));
    await parser.parseAsync(line.split(' '), { from: 'user' });
    expect(reached).toEqual([name]);
  },
);

test.each([40, 60, 80].flatMap((width) => [[width, []], ...NAMES.map((name) => [width, [name]])]))(
  'in %i columns, the help of %j fits, but for its commands',
  (width, [name]) => {
    const command = name ? program().commands.find((each) => each.name() === name) : program();
    let text = '';
    vi.stubEnv('COLUMNS', String(width));
    command.configureOutput({ writeOut: (more) => (text += more) }).outputHelp();
    const prose = text.split('\n').filter((line) => !/^(Usage:| ) advisor /.test(line));
    expect(prose.filter((line) => line.length > width)).toEqual([]);
    expect(text).toContain(`\n  advisor ${EXAMPLES[name ?? 'evaluate'][0].line}\n`);
    expect(text).toMatch(/Exit codes:\n {2}0 [^]+\n {2}1 [^]+\n {2}2 /);
  },
);

test('a mistyped flag gets a suggestion, and the way to the help', async () => {
  expect(await advisor(['evaluate', '--bulds', '1'])).toEqual({
    status: 2,
    stdout: '',
    stderr: "error: unknown option '--bulds'\n(Did you mean --builds?)\nSee advisor evaluate --help.\n",
  });
});
