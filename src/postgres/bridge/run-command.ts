// Runs a command of the user's against the sandbox, through a bridge.
//
// Every Postgres address in the command's environment is replaced with the bridge's. A script that sources a .env
// file would override that. So if such a file holds a Postgres address, the command runs in a temporary copy of the
// project, in which the file has the bridge's address too.
import { realpath } from 'node:fs/promises';
import { basename, join, parse, relative } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { withoutPasswords, type AdvisorError } from '../../core/index.js';
import { makeTempFolder } from '../cleanup/temp-files.js';
import { helpForMessage } from '../errors.js';
import { OUTSIDE_THE_SANDBOX } from '../guard/guard.js';
import { runProgram, type ProcessResult } from '../sandbox/subprocess.js';
import type { SandboxHost } from '../sandbox/supervisor.js';
import { USE_A_PRIVATE_SERVER } from '../schema/do-block.js';
import { openBridge, type BridgeEndpoint, type BridgeTarget } from './bridge.js';
import { commandEnvironment, redirectEnvFile } from './environment.js';
import { copyProject, findTopFolder, listProject, readSmallFile } from './project-copy.js';

export interface ShellCommand {
  readonly line: string;
  readonly folder: string;
  /** Variables to add to its environment. */
  readonly env?: Readonly<Record<string, string>>;
}

export interface CommandOutcome {
  /** How the command failed, such as "exited with status 1". Absent if it succeeded. */
  readonly failure?: string;
  /** The fix for that failure, if its output shows one. */
  readonly help?: string;
  /** The last lines of its output, each on a new line and indented, without passwords. */
  readonly output: string;
  readonly logins: number;
  readonly refusedLogin?: string;
  /** The first reason for which the sandbox disconnected a client, if there was one. */
  readonly refusal?: AdvisorError;
}

/** This is long enough to finish reading what the command's last statement left. */
const WAIT_AFTER_FAILURE_MS = 2000;
const SHOWN_LINES = 20;
const MAX_LINE_LENGTH = 300;

const ENV_FILE = /^\.env(rc)?([._-].*)?$|\.env$/i;
/**
 * Templates such as .env.example are rewritten in the copy too, but their variables are not added to the
 * environment.
 */
const ENV_TEMPLATE = /[._-](example|sample|template|dist)\b/i;

export async function runThroughBridge(command: ShellCommand, target: BridgeTarget): Promise<CommandOutcome> {
  const bridge = await openBridge(target);
  let result: ProcessResult | undefined;
  try {
    result = await runRedirected(command, bridge.endpoint, target.host);
    return {
      failure: result.failure,
      help: helpFor(result),
      output: outputTail(result, bridge.endpoint.password),
      logins: bridge.logins(),
      refusedLogin: bridge.refusedLogin(),
      refusal: bridge.failure(),
    };
  } finally {
    await bridge.close(result && !result.failure ? target.host.timeoutMs : WAIT_AFTER_FAILURE_MS);
  }
}

/** Formats the last lines of the command's output for an error message, without passwords. */
function outputTail({ stdout, stderr }: ProcessResult, password: string): string {
  const lines = [stdout, stderr].flatMap((text) =>
    stripVTControlCharacters(text)
      .replaceAll(password, '***')
      .split(/[\r\n]+/)
      .filter((line) => line.trim() !== '')
      .slice(-SHOWN_LINES),
  );
  return lines.map((line) => `\n    ${withoutPasswords(line).slice(0, MAX_LINE_LENGTH)}`).join('');
}

function helpFor({ failure = '', stdout, stderr }: ProcessResult): string | undefined {
  if (failure.startsWith('ran past')) return 'raise --timeout, and check that it waits for nothing';
  if ((stdout + stderr).includes(OUTSIDE_THE_SANDBOX)) return USE_A_PRIVATE_SERVER;
  return helpForMessage(stdout + stderr);
}

/** Runs the command so that every Postgres address that can be found for it leads to the bridge. */
async function runRedirected(
  { folder, line, env: own }: ShellCommand,
  endpoint: BridgeEndpoint,
  host: SandboxHost,
): Promise<ProcessResult> {
  const cwd = await realpath(folder);
  const listing = await listProject(cwd, findTopFolder(cwd, line));
  const redirected = new Map<string, string>();
  const envTexts: string[] = [];
  for (const { path } of listing.entries.filter(({ dirent }) => ENV_FILE.test(dirent.name))) {
    const text = await readSmallFile(path);
    const changed = redirectEnvFile(text, endpoint);
    if (changed === text) continue;
    redirected.set(path, changed);
    if (!ENV_TEMPLATE.test(basename(path))) envTexts.push(text);
  }
  const env = { ...commandEnvironment(envTexts, endpoint), ...own };
  if (redirected.size === 0) return runProgram(host, line, [], { cwd: folder, env, shell: true });

  // The copy links to the original .venv, and a sync by uv would point that environment's packages at the copy.
  if (listing.entries.some(({ dirent, isInside }) => isInside && dirent.name === '.venv')) {
    env.UV_NO_SYNC = '1';
  }
  const temp = makeTempFolder();
  // The copy repeats the whole absolute path, so that a relative path works however far up it goes.
  const pathInCopy = (path: string) => join(temp.path, 'copy', relative(parse(path).root, path));
  try {
    await copyProject(listing, redirected, pathInCopy);
    return await runProgram(host, line, [], { cwd: pathInCopy(cwd), env, shell: true });
  } finally {
    await temp.remove();
  }
}
