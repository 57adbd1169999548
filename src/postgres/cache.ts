// What is kept between runs. No fault of the cache is an error: the work is then done again.
import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rm, stat } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import envPaths from 'env-paths';
import { attempt, messageOf } from '../core/index.js';
import { sweepDrafts, temporaryPathIn } from './cleanup/drafts.js';

export async function readCached(name: string): Promise<Buffer | undefined> {
  try {
    // gzip's checksum catches a damaged file.
    const bytes = await promisify(gunzip)(await readFile(pathOf(name)), { chunkSize: 2 ** 22 });
    return bytes.length > 0 ? bytes : undefined;
  } catch {
    return undefined;
  }
}

/** Returns why it could not be written, if so. */
export async function writeCached(
  name: string,
  bytes: ArrayBuffer | Uint8Array,
): Promise<string | undefined> {
  const file = pathOf(name);
  const packed = await promisify(gzip)(bytes, { level: 1 });
  // Renamed into place, so that another run sees all of it or none. Synchronous, so that Ctrl-C comes before or after.
  const draft = temporaryPathIn(pathOf(''));
  try {
    mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
    writeFileSync(draft, packed, { mode: 0o600 });
    renameSync(draft, file);
    return undefined;
  } catch (error) {
    attempt(() => rmSync(draft));
    return `${dirname(file)} could not be written to (${messageOf(error)})`;
  }
}

export function sweepCache(): void {
  sweepDrafts(pathOf(''));
}

/** Of the files in a folder whose names fit, keeps the newest few that are not too old. */
export async function pruneCached(
  folder: string,
  names: RegExp,
  keep: { files: number; days: number },
): Promise<void> {
  const oldest = Date.now() - keep.days * 86_400_000;
  const all = await readdir(pathOf(folder)).catch(() => []);
  const files = await Promise.allSettled(
    all
      .filter((name) => names.test(name))
      .map((name) => join(pathOf(folder), name))
      .map(async (path) => ({ path, time: (await stat(path)).mtimeMs })),
  );
  const stale = files
    .flatMap((file) => (file.status === 'fulfilled' ? file.value : []))
    .sort((a, b) => b.time - a.time)
    .filter(({ time }, rank) => rank >= keep.files || time < oldest);
  await Promise.allSettled(stale.map(({ path }) => rm(path)));
}

function pathOf(name: string): string {
  return join(process.env.ADVISOR_CACHE_DIR || envPaths('advisor', { suffix: '' }).cache, name);
}
