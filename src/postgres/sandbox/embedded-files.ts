import { readdir, readFile } from 'node:fs/promises';
import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const { resolve } = createRequire(import.meta.url);

export const WASM_FILE = resolve('@electric-sql/pglite/pglite.wasm');

/** The archives of the contrib extensions and modules that ship with PGlite. */
export async function contribBundles(): Promise<string[]> {
  const folder = dirname(WASM_FILE);
  return (await readdir(folder)).filter((name) => name.endsWith('.tar.gz')).map((name) => join(folder, name));
}

/** The installed versions of PGlite and of its pgvector. Neither exports its package.json. */
export function embeddedVersions(): Promise<string[]> {
  return Promise.all(
    [WASM_FILE, resolve('@electric-sql/pglite-pgvector')].map(async (file) => {
      const manifest = await readFile(join(dirname(file), '../package.json'), 'utf8');
      return (JSON.parse(manifest) as { version: string }).version;
    }),
  );
}
