import { existsSync } from 'node:fs';
import { readdir, readFile, stat } from 'node:fs/promises';
import { join, posix } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import { AdvisorError } from '../errors.js';
import { fileRef, readText } from '../project/text-file.js';
import type { Source } from '../sql/source.js';
import { integer } from '../words.js';

const MAX_FILES = 200_000;
const MAX_BYTES = 2 ** 20;

/** Other people's code, built code and tests: none of it holds the application's statements. */
const NOT_THE_APPLICATION = ignore().add(
  `node_modules/ vendor/ vendored/ third_party/ site-packages/ venv/ __pycache__/ deps/ _build/ dist/ build/ target/
   coverage/ /candidates/ /reports/ test/ tests/ __tests__/ spec/ testdata/ fixtures/ *.min.js *.d.ts *.test.* *.spec.*
   *_test.* *_spec.rb test_*.py`.split(/\s+/),
);

/** The project's own files, relative to its root, the shallowest first. Links are not followed. */
export async function listFiles(root: string): Promise<string[]> {
  const files: string[] = [];
  const folders: { folder: string; rules: readonly [string, Ignore][] }[] = [
    { folder: '.', rules: [['.', NOT_THE_APPLICATION]] },
  ];
  for (const { folder, rules: inherited } of folders) {
    if (folder !== '.' && existsSync(join(root, folder, 'pyvenv.cfg'))) continue;
    const own = await readFile(join(root, folder, '.gitignore'), 'utf8').catch(() => undefined);
    const rules: typeof inherited =
      own === undefined ? inherited : [...inherited, [folder, ignore().add(own)]];

    const entries = await readdir(join(root, folder), { withFileTypes: true }).catch(() => []);
    for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
      const path = posix.join(folder, entry.name);
      const within = (base: string) =>
        path.slice(base === '.' ? 0 : base.length + 1) + (entry.isDirectory() ? '/' : '');
      if (entry.name.startsWith('.') || rules.some(([base, rule]) => rule.ignores(within(base)))) continue;
      if (entry.isDirectory()) folders.push({ folder: path, rules });
      else if (entry.isFile()) files.push(path);
    }
    if (files.length > MAX_FILES) {
      throw new AdvisorError(`there are more than ${integer(MAX_FILES)} files to look through`, {
        help: 'run advisor init in the folder of the one service that searches',
      });
    }
  }
  return files;
}

/** The files whose text matches. One that is huge, or is no text, is passed over. */
export async function readMatching(
  root: string,
  files: readonly string[],
  pattern: RegExp,
): Promise<Source[]> {
  const sources = [];
  for (const file of files) {
    const ref = fileRef(root, file);
    const read = async () => ((await stat(ref.path)).size > MAX_BYTES ? undefined : readText(ref));
    const source = await read().catch(() => undefined);
    if (source && pattern.test(source.text)) sources.push(source);
  }
  return sources;
}
