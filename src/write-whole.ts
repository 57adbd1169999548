import { mkdir, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { AdvisorError, messageOf } from './errors.js';

export async function writeWhole(
  folder: string,
  files: Readonly<Record<string, string>>,
  { what, help } = { what: 'the report', help: 'name a folder that can be written to, with --out' },
): Promise<string[]> {
  const written = [];
  for (const [name, text] of Object.entries(files)) {
    const path = join(folder, name);
    const draft = join(folder, `.${name}.${process.pid}`);
    try {
      await mkdir(folder, { recursive: true });
      await writeFile(draft, text);
      await rename(draft, path);
    } catch (error) {
      await rm(draft, { force: true }).catch(() => undefined);
      throw new AdvisorError(`${what} could not be written: ${messageOf(error)}`, {
        position: { file: path },
        help,
      });
    }
    written.push(path);
  }
  return written;
}
