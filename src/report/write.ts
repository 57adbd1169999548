import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AdvisorError, messageOf } from '../errors.js';
import { formatReport } from './format.js';
import type { Report } from './report.js';

const FILES = { 'report.json': 'json', 'report.md': 'markdown' } as const;

/** Writes the report's files into a folder, each whole or not at all, and returns their paths. */
export async function writeReport(report: Report, folder: string): Promise<string[]> {
  const written = [];
  for (const [name, format] of Object.entries(FILES)) {
    const path = join(folder, name);
    const draft = join(folder, `.${name}.${process.pid}`);
    try {
      await mkdir(folder, { recursive: true });
      await writeFile(draft, formatReport(report, format));
      await rename(draft, path);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => undefined);
      const help = 'name a folder that can be written to, with --out';
      throw new AdvisorError(`the report could not be written: ${messageOf(error)}`, {
        position: { file: path },
        help,
      });
    }
    written.push(path);
  }
  return written;
}
