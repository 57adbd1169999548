// Reads the searches that an application ran out of Postgres's server logs.
import { resolve } from 'node:path';
import { CallFinder } from './calls.js';
import type { LogContents, LogOptions } from './contents.js';
import { checkLogFile, readChunks, readEntries } from './file.js';

/** Streams the files in order. A session carries over from one file to the next, as it does when a log is rotated. */
export async function readLogs(files: readonly string[], options: LogOptions): Promise<LogContents> {
  const refs = files.map((file) => ({ file, path: resolve(file) }));
  for (const ref of refs) await checkLogFile(ref);
  const finder = new CallFinder(options);
  for (const ref of refs) {
    finder.file = ref.file;
    await readEntries(ref.file, readChunks(ref), finder, options.signal);
  }
  return finder.finish();
}
