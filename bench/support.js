import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { parseArgs } from 'node:util';
import { AdvisorError, evaluate } from '../dist/index.js';

export const { values: flags } = parseArgs({
  options: {
    server: { type: 'string' },
    'pg-bin': { type: 'string' },
    builds: { type: 'string', default: '1' },
    seed: { type: 'string', default: '1' },
    runs: { type: 'string' },
    only: { type: 'string' },
    data: { type: 'string' },
  },
});

/** Runs `work` on a project that exists only for this run. */
export async function inProject(files, work) {
  const root = mkdtempSync(join(tmpdir(), 'advisor-bench-'));
  try {
    for (const [name, text] of Object.entries(files)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      writeFileSync(join(root, name), text);
    }
    return await work(root);
  } catch (error) {
    throw error instanceof AdvisorError ? new Error(`${error.message}; ${error.help}`) : error;
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

/** What the flags say, for a project in a folder. */
export function optionsFor(root) {
  return {
    config: join(root, 'advisor.yaml'),
    server: flags.server,
    pgBin: flags['pg-bin'],
    builds: Number(flags.builds),
    seed: Number(flags.seed),
    cache: false,
    // A benchmark of what suggest finds gives it all the time that it needs.
    budgetSeconds: 86_400,
    onProgress: (message) => console.error(message),
  };
}

/** One job at a time, so that its times can be trusted. */
export function evaluateFiles(files) {
  return inProject(files, (root) => evaluate({ ...optionsFor(root), jobs: 1 }));
}

export function printTable(header, rows) {
  for (const cells of [header, header.map(() => '---'), ...rows]) console.log(`| ${cells.join(' | ')} |`);
}
