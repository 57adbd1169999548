// Runs `schema.command`, the project's own migration runner, against the sandbox.
//
// Every Postgres address in the command's environment is replaced with the bridge's. A script that sources a .env
// file would override that. So if such a file holds a Postgres address, the command runs in a temporary copy of the
// project, in which the file has the bridge's address too.
import { constants, existsSync, type Dirent } from 'node:fs';
import { cp, mkdir, readdir, readFile, readlink, realpath, stat, symlink, writeFile } from 'node:fs/promises';
import { basename, dirname, isAbsolute, join, parse, relative, resolve, sep } from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import pLimit from 'p-limit';
import { AdvisorError, messageOf, minBy, withoutPasswords } from '../../core/index.js';
import type { SchemaPlan } from '../../project/index.js';
import { openBridge, type BridgeEndpoint } from '../bridge/bridge.js';
import { makeTempFolder, TEMP_FOLDER_HELP } from '../cleanup/temp-files.js';
import { helpForMessage } from '../errors.js';
import { OUTSIDE_THE_SANDBOX } from '../guard/guard.js';
import type { Database } from '../sandbox/database.js';
import { environmentWithoutPg, runProgram, type ProcessResult } from '../sandbox/subprocess.js';
import type { SandboxHost } from '../sandbox/supervisor.js';
import { confineStatement, type ScriptContext } from './confine.js';
import { confineText, USE_A_PRIVATE_SERVER } from './do-block.js';

interface ProjectEntry {
  readonly path: string;
  readonly dirent: Dirent;
  /** Whether it is under the project's top folder. Entries of the folders above that are only linked. */
  readonly isInside: boolean;
}

interface ProjectListing {
  readonly top: string;
  /** The folders that were read. Each becomes a real folder in the copy, and any other becomes a link. */
  readonly folders: Set<string>;
  readonly entries: ProjectEntry[];
}

const SHOWN_LINES = 20;
const MAX_LINE_LENGTH = 300;

const POSTGRES_URL = /\b(jdbc:postgresql:|postgres(?:ql)?(?:\+\w+)?(?=:\/\/))(?:\$\{[^}]*\}|[^\s'"}])*/gi;
/** Matches libpq's keyword form of an address, as in "host=db dbname=shop". */
const CONNECTION_STRING = /^["']?(?:\w+ ?= ?\S+ +)*(?:host|hostaddr|dbname|service) ?=/;
const ASSIGNMENT = /^([^\S\n]*(?:export +)?)([A-Za-z_][\w.]*)([ \t]*=[ \t]*|:[ \t]+)(.*)$/gm;

const DATABASE_PREFIX = '(?:^|_)(?:DB|DATABASE|POSTGRES|POSTGRESQL|PG|TYPEORM)_?';
/** The endings of the names of variables that hold part of an address. The bridge accepts any user. */
const PARTS = {
  host: 'HOST|HOSTNAME|SERVER',
  port: 'PORT',
  password: 'PASS|PASSWORD',
  database: 'NAME|DATABASE|DB',
};
/** libpq prefers these variables to PGHOST, so they are removed. */
const OVERRIDES_HOST = /^PG(HOSTADDR|SERVICE)$/;

const ENV_FILE = /^\.env(rc)?([._-].*)?$|\.env$/i;
/**
 * Templates such as .env.example are rewritten in the copy too, but their variables are not added to the
 * environment.
 */
const ENV_TEMPLATE = /[._-](example|sample|template|dist)\b/i;
/** Folders of installed packages and build output, which are linked and not copied. */
const LINKED_FOLDER =
  /^(\.git|node_modules|\.?venv|vendor|\.bundle|deps|_build|target|\.next|\.cache|__pycache__)$/;
/**
 * Folders that list npm packages. The copy has them as real folders with a link for each package. A workspace's
 * package then resolves to the copy and its .env, and an installer that empties the folder removes only links.
 */
const PACKAGE_LIST = /[/\\]node_modules(?:[/\\](?:@[^/\\]+|\.bin))?$/;
/** Larger files are linked and not copied. */
const MAX_FILE_BYTES = 2 ** 20;
/** Once this many entries have been listed, the remaining folders are linked and not copied. */
const MAX_ENTRIES = 20_000;
const FILES_AT_ONCE = 16;

export async function runSchemaCommand(
  database: Database,
  plan: SchemaPlan,
  context: ScriptContext,
): Promise<void> {
  if (!plan.command) return;
  const refuse = (message: string, help: string) => plan.configError(['schema', 'command'], message, help);
  const bridge = await openBridge(database, (text) =>
    confineText({ file: 'schema.command', text, generated: true }, (source, node) =>
      confineStatement(source, node, database, context),
    ),
  );
  let result, bridgeFailure;
  try {
    result = await runRedirected(plan.command, bridge.endpoint, database.host);
    bridgeFailure = bridge.failure();
    // Closing the bridge waits for any statement that is still running. Closing the database first ends it.
    if (result.failure) await database.close();
  } finally {
    await bridge.close();
  }

  if (bridgeFailure) throw refuse(bridgeFailure.message, bridgeFailure.help);
  const output = outputTail(result, bridge.endpoint.password);
  if (result.failure) throw refuse(`the command ${result.failure}${output}`, helpFor(result));
  if (bridge.logins() === 0) {
    const help =
      'make it use DATABASE_URL or ADVISOR_DATABASE_URL, and check that it did not migrate another database';
    throw refuse(`the command never connected to the sandbox${output}`, help);
  }
}

/**
 * Returns an environment in which each variable that a runner may read its database from, even one of
 * `envFiles`, leads to the bridge.
 */
export function commandEnvironment(envFiles: readonly string[], endpoint: BridgeEndpoint): NodeJS.ProcessEnv {
  const env = environmentWithoutPg();
  const fromFiles = envFiles
    .flatMap((text) => [...text.matchAll(ASSIGNMENT)])
    .map((match) => [match[2], match[4]]);
  for (const [name = '', value = ''] of [...fromFiles, ...Object.entries(env)]) {
    const redirected = redirectVariable(name, value, endpoint);
    if (redirected !== undefined) env[name] = redirected;
  }
  const url = bridgeUrl('postgresql', endpoint);
  return {
    ...env,
    DATABASE_URL: redirectUrl(env.DATABASE_URL ?? '', endpoint) ?? url,
    ADVISOR_DATABASE_URL: url,
    PGHOST: endpoint.host,
    PGPORT: String(endpoint.port),
    PGUSER: endpoint.user,
    PGPASSWORD: endpoint.password,
    PGDATABASE: endpoint.database,
    PGSSLMODE: 'disable',
  };
}

/** Returns the text of a .env file with the bridge in place of each Postgres address. */
export function redirectEnvFile(text: string, endpoint: BridgeEndpoint): string {
  return text
    .replace(POSTGRES_URL, (_, scheme: string) => bridgeUrl(scheme, endpoint))
    .replace(ASSIGNMENT, (line, start: string, name: string, sign: string, value: string) => {
      if (OVERRIDES_HOST.test(name)) return '';
      const redirected = name === 'PGSSLMODE' ? 'disable' : redirectVariable(name, value, endpoint);
      return redirected === undefined ? line : start + name + sign + redirected;
    });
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

function helpFor({ failure = '', stdout, stderr }: ProcessResult): string {
  if (failure.startsWith('ran past')) return 'raise --timeout, and check that it waits for nothing';
  if ((stdout + stderr).includes(OUTSIDE_THE_SANDBOX)) return USE_A_PRIVATE_SERVER;
  return (
    helpForMessage(stdout + stderr) ??
    'check that it applies to an empty database, run from the folder of the config'
  );
}

/** Runs the command so that every Postgres address that can be found for it leads to the bridge. */
async function runRedirected(
  { folder, line }: { readonly folder: string; readonly line: string },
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
  const env = commandEnvironment(envTexts, endpoint);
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

/** Returns a variable's new value, or undefined if it holds neither a Postgres address nor a part of one. */
function redirectVariable(name: string, value: string, endpoint: BridgeEndpoint): string | undefined {
  const endsIn = (endings: string) => new RegExp(`${DATABASE_PREFIX}(?:${endings})$`, 'i').test(name);
  // A URL that the shell computes, as in DB_URL=$(...), can be recognised only by the variable's name.
  const isOtherAddress = CONNECTION_STRING.test(value) || (endsIn('URL|URI|DSN') && /^["']?[$`]/.test(value));
  const part = Object.entries(PARTS).find(([, endings]) => endsIn(endings))?.[0] as
    keyof typeof PARTS | undefined;
  // Prisma refuses a shadow database that has the same address as the main one.
  const database = /SHADOW/i.test(name) ? `${endpoint.database}_shadow` : endpoint.database;
  return (
    redirectUrl(value, { ...endpoint, database }) ??
    (isOtherAddress ? bridgeUrl('postgresql', endpoint) : part && String(endpoint[part]))
  );
}

function redirectUrl(value: string, endpoint: BridgeEndpoint): string | undefined {
  const [match] = value.matchAll(POSTGRES_URL);
  return match?.[1] !== undefined && /^["']?$/.test(value.slice(0, match.index))
    ? bridgeUrl(match[1], endpoint)
    : undefined;
}

function bridgeUrl(scheme: string, { host, port, user, password, database }: BridgeEndpoint): string {
  return /^jdbc:/i.test(scheme)
    ? `jdbc:postgresql://${host}:${port}/${database}?password=${password}`
    : `${scheme}://${encodeURIComponent(user)}:${password}@${host}:${port}/${database}`;
}

/** Returns the top of the repository, or a folder above it if the command goes there, as with `cd ../api`. */
function findTopFolder(folder: string, line: string): string {
  const repository = folderAndParents(folder).find((each) => existsSync(join(each, '.git'))) ?? folder;
  const reached = [...line.matchAll(/(?<![\w.])\.\.(?:[/\\]\.\.)*(?![\w.])/g)].map(([path]) =>
    resolve(folder, path),
  );
  return minBy([repository, ...reached], ({ length }) => length);
}

function folderAndParents(folder: string): string[] {
  return folder === dirname(folder) ? [folder] : [folder, ...folderAndParents(dirname(folder))];
}

function isWithin(top: string, path: string): boolean {
  return relative(top, path).split(sep)[0] !== '..';
}

/**
 * Lists the project nearest first, so that `MAX_ENTRIES` cuts off only what is far from the command: `folder` and
 * its parents, then the folders below `folder`, and then the other folders under `top`.
 */
async function listProject(folder: string, top: string): Promise<ProjectListing> {
  const folders = new Set<string>();
  const entries: ProjectEntry[] = [];
  /** Adds one folder to the listing, and returns its subfolders that are still to be read. */
  const read = async (path: string): Promise<ProjectEntry[]> => {
    const dirents = await readdir(path, { withFileTypes: true }).catch(() => undefined);
    if (!dirents) return [];
    const isInside = isWithin(top, path);
    const found = dirents.map((dirent) => ({ path: join(path, dirent.name), dirent, isInside }));
    folders.add(path);
    for (const entry of found) entries.push(entry);
    const subfolders = found.filter(({ dirent }) => isInside && dirent.isDirectory());
    for (const each of subfolders.filter((entry) => PACKAGE_LIST.test(entry.path))) await read(each.path);
    return PACKAGE_LIST.test(path) ? [] : subfolders.filter(({ dirent }) => !LINKED_FOLDER.test(dirent.name));
  };

  const queues = [];
  for (const path of folderAndParents(folder)) queues.push(await read(path));
  for (const queue of queues) {
    for (const { path } of queue) {
      if (!folders.has(path) && entries.length < MAX_ENTRIES) queue.push(...(await read(path)));
    }
  }
  return { top, folders, entries };
}

/** Makes the copy. `newTexts` has the content of the files that are to differ from their originals. */
async function copyProject(
  { top, folders, entries }: ProjectListing,
  newTexts: ReadonlyMap<string, string>,
  pathInCopy: (path: string) => string,
): Promise<void> {
  const limit = pLimit(FILES_AT_ONCE);
  const copy = (entry: ProjectEntry) => {
    const text = newTexts.get(entry.path);
    return text === undefined ? copyOrLink(entry, top, pathInCopy) : writeFile(pathInCopy(entry.path), text);
  };
  try {
    for (const folder of folders) await mkdir(pathInCopy(folder), { recursive: true });
    await Promise.all(entries.filter(({ path }) => !folders.has(path)).map((entry) => limit(copy, entry)));
  } catch (error) {
    limit.clearQueue();
    const message = `the project could not be copied for schema.command: ${messageOf(error)}`;
    throw new AdvisorError(message, { help: TEMP_FOLDER_HELP });
  }
}

async function copyOrLink(
  { path, dirent, isInside }: ProjectEntry,
  top: string,
  pathInCopy: (path: string) => string,
): Promise<void> {
  const stats = await stat(path).catch(() => undefined);
  if (!stats) return;
  const target = pathInCopy(path);
  if (isInside && dirent.isSymbolicLink()) {
    const link = await readlink(path);
    if (!isAbsolute(link)) return symlink(link, target);
    if (isWithin(top, link)) {
      return symlink(pathInCopy(link), target, stats.isDirectory() ? 'junction' : 'file');
    }
  }
  // Small files are copied because a script looks for .env beside its real path, so a link would lead it to the
  // original. On Windows large files are copied too, because linking a file needs a privilege there.
  const isCopied = stats.isFile() && (process.platform === 'win32' || stats.size <= MAX_FILE_BYTES);
  if (isCopied && isInside) {
    const options = { dereference: true, preserveTimestamps: true, mode: constants.COPYFILE_FICLONE };
    await cp(path, target, options).catch(ignoreUnreadable);
  } else if (stats.isDirectory() || process.platform !== 'win32') await symlink(path, target, 'junction');
}

/** A file that cannot be read is left out of the copy, since the command could not have read it either. */
function ignoreUnreadable(error: unknown): void {
  if (!['EACCES', 'ENOENT'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
}

/**
 * Returns '' for anything but a small regular file. A .env may also be a Python environment, or a secret
 * manager's pipe.
 */
async function readSmallFile(path: string): Promise<string> {
  const stats = await stat(path).catch(() => undefined);
  return stats?.isFile() && stats.size <= MAX_FILE_BYTES ? readFile(path, 'utf8').catch(() => '') : '';
}
