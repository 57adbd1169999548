import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { RULE_IDS } from '../../src/measure/rules/all.js';
import { ROOT } from '../support/cli.js';

test('the manual has one entry for each rule', () => {
  const entries = readFileSync(join(ROOT, 'docs/rules.md'), 'utf8').match(/(?<=^\| `)[a-z-]+(?=`)/gm);
  expect(entries.toSorted()).toEqual(RULE_IDS.toSorted());
});
