// Embedded, initdb takes seconds, so its result is kept between runs. No fault of the cache is an error.
import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { gunzip, gzip } from 'node:zlib';
import envPaths from 'env-paths';
import { embeddedVersions } from './embedded-files.js';

/** Raise it when the worker prepares a new database differently. */
const FORMAT = 2;

export async function readCachedDataDir(): Promise<Blob | undefined> {
  try {
    // gzip's checksum catches a damaged file.
    const tar = await promisify(gunzip)(await readFile(await cacheFile()), { chunkSize: 2 ** 22 });
    return tar.length > 0 ? new Blob([tar]) : undefined;
  } catch {
    return undefined;
  }
}

export async function cacheDataDir(dataDir: Blob): Promise<void> {
  const file = await cacheFile();
  // Renamed into place, so that another run sees all of it or none.
  const draft = `${file}.${randomUUID()}`;
  try {
    await mkdir(dirname(file), { recursive: true, mode: 0o700 });
    await writeFile(draft, await promisify(gzip)(await dataDir.arrayBuffer(), { level: 1 }));
    await rename(draft, file);
  } catch {
    await rm(draft, { force: true }).catch(() => undefined);
  }
}

async function cacheFile(): Promise<string> {
  const folder = process.env.ADVISOR_CACHE_DIR || envPaths('advisor', { suffix: '' }).cache;
  return join(folder, `initdb-${[FORMAT, ...(await embeddedVersions())].join('-')}.tar.gz`);
}
