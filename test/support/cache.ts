import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

/** Every run saves its builds, and those of the tests must not push the developer's own out of the cache. */
export default function setup() {
  const folder = mkdtempSync(join(tmpdir(), 'advisor-test-cache-'));
  process.env.ADVISOR_CACHE_DIR = folder;
  // Nor do the tests make a key in the developer's home.
  process.env.ADVISOR_MASK_KEY = 'the key of the tests, which is no secret';
  return () => rmSync(folder, { recursive: true, force: true });
}
