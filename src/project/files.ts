import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import ignore, { type Ignore } from 'ignore';
import pLimit from 'p-limit';
import { AdvisorError, formatInteger, LIMITS } from '../core/index.js';
import type { Source } from '../sql/index.js';
import { fileRef, readText } from './text-file.js';

const MAX_FILES = 200_000;
const SMALL_FILE = { ...LIMITS.sourceSize, most: 1 };
const OPEN_FILES = 16;

/** Other people's code, built code and tests: none of it holds the application's statements. */
const NOT_THE_APPLICATION = ignore().add(
  `node_modules/ vendor/ vendored/ third_party/ site-packages/ venv/ __pycache__/ deps/ _build/ dist/ build/ target/
   coverage/ /candidates/ /reports/ test/ tests/ __tests__/ spec/ testdata/ fixtures/ *.min.js *.d.ts *.test.* *.spec.*
   *_test.* *_spec.rb test_*.py`.split(/\s+/),
);

interface Narrowing {
  /** Further patterns, as in .gitignore. */
  readonly skipped?: readonly string[];
  readonly isWanted?: (file: string) => boolean;
}

/** The project's own files, relative to its root, the shallowest first. Links are not followed. */
export async function listProjectFiles(
  root: string,
  { skipped = [], isWanted = () => true }: Narrowing = {},
): Promise<string[]> {
  const files: string[] = [];
  const folders: { folder: string; rules: readonly [string, Ignore][] }[] = [
    {
      folder: '.',
      rules: [
        ['.', NOT_THE_APPLICATION],
        ['.', ignore().add(skipped)],
      ],
    },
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
      else if (entry.isFile() && isWanted(path)) files.push(path);
    }
    if (files.length > MAX_FILES) {
      throw new AdvisorError(`there are more than ${formatInteger(MAX_FILES)} files to look through`, {
        help: 'keep the config in the folder of the one service that searches, or list the others under ignoreSearches',
      });
    }
  }
  return files;
}

/** The files whose text matches. One that is huge, or is no text, is passed over. */
export async function readMatchingFiles(
  root: string,
  files: readonly string[],
  pattern: RegExp,
): Promise<Source[]> {
  const limit = pLimit(OPEN_FILES);
  const read = async (file: string) => {
    const ref = fileRef(root, file);
    const source = await readText(ref, SMALL_FILE).catch(() => undefined);
    return source && pattern.test(source.text) ? [source] : [];
  };
  return (await Promise.all(files.map((file) => limit(read, file)))).flat();
}
