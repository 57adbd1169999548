// What the stacks share: their runtimes, and how they start a program against a database.
import { spawnSync } from 'node:child_process';
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../support/cli.js';
import { runProgram } from '../../support/production.js';

const MODULES = join(ROOT, 'test/runners/node_modules');
const PYTHON = process.env.ADVISOR_TEST_PYTHON;

let hasRuby;

export const RUNTIMES = {
  node: { isPresent: () => existsSync(MODULES), help: 'run npm ci in test/runners' },
  python: { isPresent: () => Boolean(PYTHON), help: 'set ADVISOR_TEST_PYTHON' },
  ruby: {
    isPresent: () => (hasRuby ??= spawnSync('ruby', ['-ractive_record', '-rpg', '-e', '']).status === 0),
    help: 'install ruby-activerecord and ruby-pg',
  },
};

/** A string literal that JavaScript and Python both read. */
export const quoted = (text) => JSON.stringify(text);
export const sqlName = (name) => `"${name.replaceAll('"', '""')}"`;

/** Links the runners' node_modules into a project, unless it has them. */
export function linkModules(root) {
  if (!existsSync(join(root, 'node_modules'))) symlinkSync(MODULES, join(root, 'node_modules'));
}

/** Every driver here reads these variables, but each has its own way to write a socket in a URL. */
function connectionVariables(url) {
  const { username, pathname, searchParams } = new URL(url.replace('@/', '@localhost/'));
  return {
    PGHOST: searchParams.get('host'),
    PGPORT: searchParams.get('port') ?? '5432',
    PGUSER: username,
    PGDATABASE: pathname.slice(1),
    DATABASE_URL: undefined,
  };
}

export const runIn = (url, root, program, args, env = {}) =>
  runProgram(program, args, { cwd: root, env: { ...connectionVariables(url), ...env } });

export function runNode(url, root, ...args) {
  linkModules(root);
  return runIn(url, root, process.execPath, args, { DATABASE_URL: url });
}

/** With -B, Python keeps no bytecode, which could hide an edit that is made within the same second. */
export const runPython = (url, root, ...args) => runIn(url, root, PYTHON, ['-B', ...args]);

/** The output of a diff command, unless it says that nothing differs. A command that broke is an error. */
export function differences({ output }, { none, some }) {
  if (some.test(output)) return output;
  if (none.test(output)) return '';
  throw new Error(`The diff failed:\n${output}`);
}
