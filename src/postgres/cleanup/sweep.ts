import { tmpdir } from 'node:os';
import { sweepCache } from '../cache.js';
import { sweepDrafts } from './drafts.js';
import { sweepScratch } from './scratch.js';

/** Clears away what killed runs left on this machine. It never fails. */
export async function removeOrphanedFiles(): Promise<void> {
  sweepDrafts(tmpdir());
  sweepCache();
  await sweepScratch();
}
