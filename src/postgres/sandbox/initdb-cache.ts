// Embedded, initdb takes seconds, so its result is kept between runs.
import { readCached, writeCached } from '../cache.js';
import { embeddedVersions } from './embedded-files.js';

/** Raise it when the worker prepares a new database differently. */
const FORMAT = 2;

export async function readCachedDataDir(): Promise<Blob | undefined> {
  const tar = await readCached(await cacheName());
  return tar && new Blob([tar]);
}

export async function cacheDataDir(dataDir: Blob): Promise<void> {
  await writeCached(await cacheName(), await dataDir.arrayBuffer());
}

async function cacheName(): Promise<string> {
  return `initdb-${[FORMAT, ...(await embeddedVersions())].join('-')}.tar.gz`;
}
