// @module-tag slow
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../support/cli.js';
import { pgBin } from '../support/engines.js';
import { runProgram, succeeded } from '../support/production.js';

it.skipIf(!pgBin)(
  'each kind of migration is whole again after a kill, a cancel and a terminate',
  async () => {
    const args = [join(ROOT, 'bench/crash.js'), '--pg-bin', pgBin, '--runs', '12', '--seed', '1'];
    const result = await runProgram(process.execPath, args);
    succeeded(result);
    expect(result.stdout.match(/^\| [^|]+ \| 1 \| 1 \| 1 \|.* 0 \|$/gm)).toHaveLength(4);
  },
);
