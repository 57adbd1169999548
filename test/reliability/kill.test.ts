// @module-tag slow
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { runProgram, succeeded } from '../support/production.js';

test.skipIf(!pgBin)('runs that are killed at random leave nothing, and four at once are right', async () => {
  const args = [join(ROOT, 'bench/kill.js'), '--pg-bin', pgBin, '--runs', '10', '--seed', '1'];
  const result = await runProgram(process.execPath, args);
  succeeded(result);
  expect(result.stdout).toMatch(/^\| all \| 8 \| 2 \|.* 0 \|$/m);
  expect(result.stdout).toMatch(/beside [1-9]\d* orphaned databases: 4 gave the right verdicts/);
  expect(result.stdout).toContain('dumps are unchanged');
});
