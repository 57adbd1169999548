// The cache of files that are kept between runs. A failure of the cache is never an error: the work is done again.
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import envPaths from 'env-paths';
import { attempt, messageOf } from '../core/index.js';
import { removeOrphanedPathsIn, temporaryPathIn } from './cleanup/temp-files.js';

const CODE_FOLDER = fileURLToPath(new URL('..', import.meta.url));

let codeHash: string | undefined;

/** Hashes a result's inputs together with advisor's own source files, since two checkouts can have one version number. */
export function hashWithOwnCode(inputs: unknown): string {
  codeHash ??= hashOwnCode();
  return createHash('sha256')
    .update(JSON.stringify([codeHash, inputs]))
    .digest('hex');
}

/** Returns undefined for a file that is missing or damaged. gzip's checksum detects the damage. */
export async function readCached(name: string): Promise<Buffer | undefined> {
  try {
    const bytes = await promisify(gunzip)(await readFile(cachePath(name)), { chunkSize: 2 ** 22 });
    return bytes.length > 0 ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/**
 * Writes a file that only this user can read, and that another run sees whole or not at all. Returns the reason
 * if that fails. The libraries for this either cannot set the mode, or miss a write that a full disk cuts short.
 */
export async function writeCached(
  name: string,
  bytes: ArrayBuffer | Uint8Array,
): Promise<string | undefined> {
  const file = cachePath(name);
  const compressed = await promisify(gzip)(bytes, { level: 1 });
  const temporary = temporaryPathIn(cachePath(''));
  try {
    // The writing is synchronous, so that a signal handler runs before it or after it.
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(temporary, compressed, { mode: 0o600 });
    renameSync(temporary, file);
    return undefined;
  } catch (error) {
    attempt(() => rmSync(temporary));
    return `${dirname(file)} could not be written to (${messageOf(error)})`;
  }
}

/** Removes the temporary files that killed runs left in the cache. */
export function removeOrphanedCacheFiles(): void {
  removeOrphanedPathsIn(cachePath(''));
}

/** Among the files whose names match, keeps the newest `keep.files` that are under `keep.days` old. */
export async function pruneCached(
  folder: string,
  names: RegExp,
  keep: { files: number; days: number },
): Promise<void> {
  const oldest = Date.now() - keep.days * 86_400_000;
  const allNames = await readdir(cachePath(folder)).catch(() => []);
  const files = await Promise.allSettled(
    allNames
      .filter((name) => names.test(name))
      .map((name) => join(cachePath(folder), name))
      .map(async (path) => ({ path, time: (await stat(path)).mtimeMs })),
  );
  const stale = files
    .flatMap((file) => (file.status === 'fulfilled' ? file.value : []))
    .sort((a, b) => b.time - a.time)
    .filter(({ time }, rank) => rank >= keep.files || time < oldest);
  await Promise.allSettled(stale.map(({ path }) => rm(path)));
}

function hashOwnCode(): string {
  const hash = createHash('sha256');
  for (const name of readdirSync(CODE_FOLDER, { recursive: true, encoding: 'utf8' }).sort()) {
    if (/(?<!\.d)\.[jt]s$/.test(name)) hash.update(readFileSync(join(CODE_FOLDER, name)));
  }
  return hash.digest('hex');
}

function cachePath(name: string): string {
  return join(process.env.ADVISOR_CACHE_DIR || envPaths('advisor', { suffix: '' }).cache, name);
}
