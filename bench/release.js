// Times the everyday commands beside those of the last release, on that release's example. See docs/benchmarks.md.
// Usage: node bench/release.js [--runs N] [--only WORDS] [--data DIR]
//
// The release is built from this repository's history, in the data folder if one is given. --only takes the rows' keys.
import { execFileSync, spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { percentile } from '../dist/core/index.js';
import { flags, inProject, printTable } from './support.js';

const RELEASE = 'c712ea1';
const ROOT = fileURLToPath(new URL('..', import.meta.url));
const EXAMPLE = ['advisor.yaml', 'package.json', 'candidates', 'migrations', 'queries'];
const EVALUATE = ['evaluate', 'candidates/'];
const UNRELATED_TABLE = `-- Up Migration
CREATE TABLE tags (id bigint PRIMARY KEY, memory_id bigint REFERENCES memories, name text NOT NULL);
-- Down Migration
DROP TABLE tags;
`;

/** Each starts from a fresh copy of the example. With `warm`, the cache holds the command's results from before the `change`. */
const ROWS = {
  evaluate: { title: '`evaluate candidates/`, with no result cached', target: 0.6, args: EVALUATE },
  edit: {
    title: 'The same again, after editing `ef-search-200`, which fails',
    target: 0.15,
    args: EVALUATE,
    warm: true,
    sameAs: 'evaluate',
    change: (root) => edit(root, 'candidates/ef-search-200.sql', '200;', '250;'),
  },
  contender: {
    title: 'The same, after editing `iterative-scan`, which meets the thresholds',
    target: 0.15,
    args: EVALUATE,
    warm: true,
    sameAs: 'evaluate',
    change: (root) => edit(root, 'candidates/iterative-scan.sql', 'relaxed_order;', 'strict_order;'),
  },
  lint: {
    title: '`lint`, when its inputs have not changed',
    target: 0.5,
    args: ['lint'],
    warm: true,
    repeats: 3,
  },
  relint: {
    title: '`lint`, after editing the statement',
    target: 0.5,
    args: ['lint'],
    repeats: 3,
    change: (root) => edit(root, 'queries/recall.sql', 'id, content', 'content, id'),
  },
  check: {
    title: '`check`, on a migration that adds another table',
    target: 0.3,
    args: ['check', '--base', 'HEAD'],
    change: (root) => writeFileSync(join(root, 'migrations/1735862400000_tags.sql'), UNRELATED_TABLE),
  },
  suggest: { title: '`suggest`', target: 0.5, args: ['suggest'] },
};

await inProject({}, (work) => {
  const release = buildRelease(flags.data ?? work);
  const versions = { release, current: ROOT };
  const keys = flags.only?.split(',') ?? Object.keys(ROWS);
  const results = new Map(keys.map((key) => [key, { release: [], current: [] }]));
  // Both versions keep the embedded engine's first start, which a user pays for once.
  for (const [name, version] of Object.entries(versions)) {
    run(version, copyExample(release, join(work, 'project')), join(work, `engine-${name}`), ['lint']);
  }

  const warmCache = (root, args) => {
    const folder = join(work, `warm-${args[0]}`);
    if (!existsSync(folder)) run(ROOT, root, copyCache(join(work, 'engine-current'), folder), args);
    return folder;
  };

  for (let round = 1; round <= Number(flags.runs ?? 3); round++) {
    for (const [key, { args, warm, change, sameAs, repeats = 1 }] of keys.map((each) => [each, ROWS[each]])) {
      for (const [name, version] of Object.entries(versions)) {
        // The release reuses nothing unless it is asked to, and then only if no file has changed.
        if (name === 'release' && keys.includes(sameAs)) continue;
        for (let repeat = 0; repeat < repeats; repeat++) {
          const root = copyExample(release, join(work, 'project'));
          const start = warm && name === 'current' ? warmCache(root, args) : join(work, `engine-${name}`);
          const cache = copyCache(start, join(work, 'cache'), warm);
          change?.(root);
          const result = run(version, root, cache, args);
          results.get(key)[name].push(result);
          console.error(`${key}, ${name}, round ${round}: ${result.seconds.toFixed(2)} s, ${result.answer}`);
        }
      }
    }
  }

  const median = (runs) =>
    percentile(
      runs.map(({ seconds }) => seconds),
      50,
    );
  const show = (seconds) => `${seconds.toFixed(seconds < 3 ? 2 : 1)} s`;
  printTable(
    ['Command', 'Release', 'Now', 'Ratio', 'Target'],
    keys.map((key) => {
      const { title, target, sameAs } = ROWS[key];
      const before = median((results.get(sameAs) ?? results.get(key)).release);
      const now = median(results.get(key).current);
      return [title, show(before), show(now), (now / before).toFixed(2), target];
    }),
  );
});

function buildRelease(parent) {
  const folder = join(parent, `advisor-${RELEASE}`);
  if (!existsSync(join(folder, 'dist'))) {
    const input = execFileSync('git', ['archive', RELEASE], { cwd: ROOT, maxBuffer: Infinity });
    execFileSync('tar', ['-x', '-C', replaceFolder(folder)], { input });
    execFileSync(process.execPath, ['scripts/setup.js'], { cwd: folder, stdio: ['ignore', 2, 2] });
  }
  return folder;
}

function copyExample(release, root) {
  replaceFolder(root);
  for (const name of EXAMPLE) cpSync(join(release, name), join(root, name), { recursive: true });
  const git = (...args) => execFileSync('git', args, { cwd: root });
  git('init', '--quiet');
  git('add', '.');
  git(
    '-c',
    'user.name=bench',
    '-c',
    'user.email=bench@example.com',
    'commit',
    '--quiet',
    '--message=Example',
  );
  return root;
}

function copyCache(from, to, withResults = false) {
  cpSync(from, replaceFolder(to), {
    recursive: true,
    filter: (path) => withResults || basename(path) !== 'lint',
  });
  return to;
}

/** Times a whole process, from its start to its exit. */
function run(version, cwd, cache, args) {
  const started = performance.now();
  const { status, stdout, stderr } = spawnSync(
    process.execPath,
    [join(version, 'dist/cli/main.js'), ...args, '--format', 'json'],
    {
      cwd,
      encoding: 'utf8',
      maxBuffer: Infinity,
      env: { ...process.env, ADVISOR_CACHE_DIR: cache, ADVISOR_SERVER_URL: '' },
    },
  );
  const seconds = (performance.now() - started) / 1000;
  if (status !== 0 && status !== 1) throw new Error(`advisor ${args.join(' ')} failed:\n${stderr}`);
  const { candidates, outcome, findings } = JSON.parse(stdout);
  const verdicts = candidates?.map(({ name, verdict }) => `${name}: ${verdict}`);
  return { seconds, answer: verdicts?.join(', ') ?? outcome ?? findings.map(({ rule }) => rule).join(', ') };
}

function edit(root, file, before, after) {
  const text = readFileSync(join(root, file), 'utf8');
  if (!text.includes(before)) throw new Error(`${file} does not have ${before}`);
  writeFileSync(join(root, file), text.replace(before, after));
}

function replaceFolder(path) {
  rmSync(path, { recursive: true, force: true });
  mkdirSync(path, { recursive: true });
  return path;
}
