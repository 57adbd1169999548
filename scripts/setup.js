// Installs and builds whatever is missing or stale, so that npm start and npm test work on a fresh clone.
import { execSync } from 'node:child_process';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';

const root = join(import.meta.dirname, '..');
const changedAt = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;
// Their output goes to stderr, which leaves stdout to the command that follows.
const run = (command) => execSync(command, { cwd: root, stdio: ['ignore', 2, 2] });

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  run('npm ci --include=dev --ignore-scripts');
}

const sources = readdirSync(join(root, 'src'), { recursive: true }).map((path) => join('src', path));
if (changedAt('dist/index.js') < Math.max(...['tsconfig.json', ...sources].map(changedAt))) {
  try {
    run('npm run --silent build');
  } catch {
    // tsc has said why. What it wrote all the same must not pass for a build next time.
    rmSync(join(root, 'dist'), { recursive: true, force: true });
    process.exit(1);
  }
}
