// Installs and builds whatever is missing or stale, so that npm start, npm test, npm pack and an
// install from git all work on a fresh clone.
import { execSync } from 'node:child_process';
import { existsSync, readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const has = (path) => existsSync(join(root, path));
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
const inside = (folder) => readdirSync(join(root, folder), { recursive: true });
const remove = (path) => rmSync(join(root, path), { recursive: true, force: true });
// Their output goes to stderr, which leaves stdout to the command that follows.
const run = (command) => execSync(command, { cwd: root, stdio: ['ignore', 2, 2] });

// Without that flag, npm links the global package to a clone that it then deletes, and calls that a success.
const isGlobalFromGit = process.env._PACOTE_NO_PREPARE_ && process.env.npm_config_global === 'true';
if (isGlobalFromGit && String(execSync('npm config get install-links')).trim() !== 'true') {
  console.error('To install advisor globally from git, add --install-links to the command.');
  process.exit(1);
}

const sources = ['tsconfig.json', ...inside('src').map((path) => join('src', path))];
const needsBuild = changedAt('dist/index.js') < Math.max(...sources.map(changedAt));
const needsInstall =
  changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json') ||
  (needsBuild && !has('node_modules/typescript'));

// The npm that runs this hands its own flags down, such as those of npm install --global.
if (needsInstall) run('npm ci --include=dev --ignore-scripts --no-global --no-dry-run');

if (needsBuild) {
  try {
    run('npm run --silent --no-global build');
  } catch {
    // tsc has said why. What it wrote all the same must not pass for a build next time.
    remove('dist');
    process.exit(1);
  }
}

// tsc leaves behind the output of a source that has gone, and npm would pack it.
for (const path of inside('dist')) {
  if (!has(join('src', path.replace(/\.(js|d\.ts)$/, '.ts')))) remove(join('dist', path));
}
