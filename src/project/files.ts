// Walks folders, and lists the files that hold the application's own code.
import { existsSync, readdir, readFileSync, statSync, type Dirent } from 'node:fs';
import { join, posix } from 'node:path';
import type { Entry, Options as WalkOptions } from '@nodelib/fs.walk';
import ignore, { type Ignore } from 'ignore';
import pLimit from 'p-limit';
import { AdvisorError, attempt, formatInteger, LIMITS } from '../core/index.js';
import type { Source } from '../sql/index.js';
import { fileRef, readText } from './text-file.js';

const MAX_FILES = 200_000;
const SMALL_FILE = { ...LIMITS.sourceSize, most: 1 };
const OPEN_FILES = 16;

/** Dependencies, build output and advisor's own folders, none of which are the project's own files. */
const NOT_THE_PROJECT = ignore().add(
  `node_modules/ vendor/ vendored/ third_party/ site-packages/ venv/ __pycache__/ deps/ _build/ dist/ build/ target/
   coverage/ /candidates/ /reports/ *.min.js *.d.ts`.split(/\s+/),
);
/** Tests and their data, which do not hold the application's statements. */
const TESTS = ignore({ allowRelativePaths: true }).add(
  `test/ tests/ __tests__/ spec/ testdata/ fixtures/ __fixtures__/ __mocks__/ *.Tests/ *.test.* *.spec.* *_test.*
   *_spec.rb test_*.py tests.py conftest.py`.split(/\s+/),
);

interface FileFilters {
  /** More patterns to ignore, written as in .gitignore. */
  readonly skipped?: readonly string[];
  readonly includesTests?: boolean;
  readonly isWanted?: (file: string) => boolean;
}

/**
 * Lists the project's own files, relative to its root, the shallowest first. It leaves out hidden files,
 * symbolic links, Python environments, unreadable folders, and whatever a .gitignore at or below the root lists.
 */
export async function listProjectFiles(
  root: string,
  { skipped = [], includesTests = false, isWanted = () => true }: FileFilters = {},
): Promise<string[]> {
  const isIgnored = ignoreFilter(
    root,
    includesTests ? ignore().add(skipped) : ignore().add(TESTS).add(skipped),
  );
  const files = await walkFolder(root, MAX_FILES, {
    deepFilter: (entry) => !isIgnored(entry) && !existsSync(join(root, entry.path, 'pyvenv.cfg')),
    entryFilter: (entry) => entry.dirent.isFile() && !isIgnored(entry) && isWanted(entry.path),
    errorFilter: ({ syscall }) => syscall === 'scandir',
  });
  if (files.length > MAX_FILES) {
    throw new AdvisorError(`there are more than ${formatInteger(MAX_FILES)} files to look through`, {
      help: 'keep the config in the folder of the one service that searches, or list the others under ignoreSearches',
    });
  }
  return files.sort((a, b) => a.split('/').length - b.split('/').length);
}

/** Whether a file is a test or a test's data, judging by its path. */
export function isTestFile(file: string): boolean {
  return TESTS.ignores(file);
}

/**
 * Lists the paths below a folder that pass the filters, sorted by name within each folder. It follows no
 * symbolic link. It stops as soon as it has more than `most`, so that the caller can refuse a huge folder quickly.
 */
export async function walkFolder(
  folder: string,
  most: number,
  filters: Pick<WalkOptions, 'deepFilter' | 'entryFilter' | 'errorFilter'>,
): Promise<string[]> {
  // The library is loaded on first use, to keep it out of the CLI's start.
  const { walkStream } = await import('@nodelib/fs.walk');
  // The library would split the folder's own path at a backslash, so it is given only relative paths.
  const readRelative = (
    path: string,
    options: { withFileTypes: true },
    done: (error: Error | null, entries: Dirent[]) => void,
  ) => readdir(join(folder, path), options, done);
  const entries: AsyncIterable<Entry> = walkStream('.', {
    ...filters,
    basePath: '',
    pathSegmentSeparator: '/',
    concurrency: OPEN_FILES,
    fs: { readdir: readRelative },
  });

  const paths: string[] = [];
  for await (const { path } of entries) {
    if (paths.push(path) > most) break;
  }
  // NUL sorts before every other character, so `a/z` comes before `a-b`, as the folder `a` does.
  return paths.sort((a, b) => (a.replaceAll('/', '\0') < b.replaceAll('/', '\0') ? -1 : 1));
}

/** Reads the files whose text matches. A file that is over 1 MB, unreadable or not text is skipped. */
export async function readMatchingFiles(
  root: string,
  files: readonly string[],
  pattern: RegExp,
): Promise<Source[]> {
  const limit = pLimit(OPEN_FILES);
  const read = async (file: string) => {
    const source = await readText(fileRef(root, file), SMALL_FILE).catch(() => undefined);
    return source && pattern.test(source.text) ? [source] : [];
  };
  return (await Promise.all(files.map((file) => limit(read, file)))).flat();
}

/** Makes a test of whether an entry is hidden, is not the project's, is skipped, or is in a .gitignore above it. */
function ignoreFilter(root: string, skipped: Ignore): (entry: Entry) => boolean {
  const gitignores = new Map<string, Ignore | undefined>();
  return ({ name, path, dirent }) => {
    const ending = dirent.isDirectory() ? '/' : '';
    if (name.startsWith('.')) return true;
    if (NOT_THE_PROJECT.ignores(path + ending) || skipped.ignores(path + ending)) return true;
    const segments = path.split('/');
    return segments.some((_, depth) => {
      const folder = posix.join(...segments.slice(0, depth));
      if (!gitignores.has(folder)) gitignores.set(folder, readGitignore(join(root, folder, '.gitignore')));
      return gitignores.get(folder)?.ignores(segments.slice(depth).join('/') + ending);
    });
  };
}

function readGitignore(path: string): Ignore | undefined {
  return attempt(() => (statSync(path).isFile() ? ignore().add(readFileSync(path, 'utf8')) : undefined));
}
