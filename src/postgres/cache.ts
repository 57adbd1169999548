// The cache of files that are kept between runs. A failure of the cache is never an error: the work is done again.
import { mkdir, readdir, readFile, rm, stat } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import envPaths from 'env-paths';
import { messageOf } from '../core/index.js';

// write-file-atomic is not used, because it reports no error when a full disk cuts a write short.
// This package has no type declarations.
const writeAtomic = createRequire(import.meta.url)('fast-write-atomic') as {
  promise(path: string, bytes: Buffer): Promise<void>;
};
/** The names of that package's temporary files, one of which a killed run can leave behind. */
const TEMPORARY_NAME = /^\.\d+\.\d+$/;

/** Returns undefined for a file that is missing or damaged. gzip's checksum detects the damage. */
export async function readCached(name: string): Promise<Buffer | undefined> {
  try {
    const bytes = await promisify(gunzip)(await readFile(cachePath(name)), { chunkSize: 2 ** 22 });
    return bytes.length > 0 ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** Writes a file so that another run sees all of it or none. Returns the reason if that fails. */
export async function writeCached(
  name: string,
  bytes: ArrayBuffer | Uint8Array,
): Promise<string | undefined> {
  const file = cachePath(name);
  const compressed = await promisify(gzip)(bytes, { level: 1 });
  await pruneCached(dirname(name), TEMPORARY_NAME, { files: Infinity, days: 1 });
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeAtomic.promise(file, compressed);
    return undefined;
  } catch (error) {
    return `${dirname(file)} could not be written to (${messageOf(error)})`;
  }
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

function cachePath(name: string): string {
  return join(process.env.ADVISOR_CACHE_DIR || envPaths('advisor', { suffix: '' }).cache, name);
}
