// Writes the shell commands that init suggests: from the right folder, and through the project's package manager.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { attempt, shellWord } from '../../core/index.js';
import { foldersUpFrom } from './packages.js';

/** A command, and the folder to run it in, relative to the config's. */
export interface FolderCommand {
  readonly folder: string;
  readonly line: string;
}

const PYTHON_TOOLS = {
  'uv.lock': 'uv run ',
  'poetry.lock': 'poetry run ',
  'pdm.lock': 'pdm run ',
  Pipfile: 'pipenv run ',
};
const JS_TOOLS = {
  'pnpm-lock.yaml': 'pnpm',
  'pnpm-workspace.yaml': 'pnpm',
  'yarn.lock': 'yarn',
  'bun.lock': 'bun',
  'bun.lockb': 'bun',
  'package-lock.json': 'npm',
};

/** Joins commands into one line that runs them in turn, from the config's folder. */
export function joinCommands(first: FolderCommand, second?: FolderCommand): string {
  const start = first.folder === '.' ? first.line : `cd ${quotePath(first.folder)} && ${first.line}`;
  if (!second) return start;
  if (second.folder === first.folder) return `${start} && ${second.line}`;
  return `${first.folder === '.' ? start : `(${start})`} && ${joinCommands(second)}`;
}

/** What to put before a Python program so that it runs in the project's environment, such as `uv run `. */
export function findPythonPrefix(folder: string): string {
  return (
    findTool(folder, PYTHON_TOOLS, 'pyproject.toml', (text) => {
      const tool = /^\[tool\.(uv|poetry|pdm)\b/m.exec(text)?.[1];
      return tool && `${tool} run `;
    }) ?? ''
  );
}

/** The command that runs a script of the package.json in a folder. */
export function findScriptCommand(folder: string, script: string): string {
  const declared = (text: string) => /"packageManager"\s*:\s*"(npm|pnpm|yarn|bun)@/.exec(text)?.[1];
  const tool = findTool(folder, JS_TOOLS, 'package.json', declared) ?? 'npm';
  // `bun test` would start bun's own runner, and not the script.
  return script === 'test' && tool !== 'bun' ? `${tool} test` : `${tool} run ${shellWord(script)}`;
}

/** Quotes a relative path for a shell. It prefers double quotes, since cmd.exe has no others. */
export function quotePath(relative: string): string {
  const path = /^\.\.?(?:\/|$)/.test(relative) ? relative : `./${relative}`;
  const word = shellWord(path);
  return word === path || /["$`\\%!]/.test(path) ? word : `"${path}"`;
}

/** The tool that the nearest manifest or lock file names, in this folder or above it. */
function findTool(
  start: string,
  byLockFile: Readonly<Record<string, string>>,
  manifest: string,
  declaredIn: (text: string) => string | undefined,
): string | undefined {
  for (const folder of foldersUpFrom(start)) {
    const locked = Object.entries(byLockFile).find(([name]) => existsSync(join(folder, name)))?.[1];
    const tool = locked ?? attempt(() => declaredIn(readFileSync(join(folder, manifest), 'utf8')));
    if (tool) return tool;
  }
  return undefined;
}
