// Each step of the commit guard costs a round trip, so a request is split only where something could commit.
import { expect, test } from 'vitest';
import { splitIntoSteps } from '../../src/postgres/guard/guard.js';

test.each([
  ['SELECT 1; SELECT 2', ['ordinary']],
  ['BEGIN; SELECT 1; SELECT 2', ['begin']],
  ['SELECT 1; ROLLBACK', ['ordinary']],
  ['BEGIN; SELECT 1; ROLLBACK; SELECT 2', ['begin', 'ordinary']],
  ['ROLLBACK; ROLLBACK; SELECT 1', ['unchecked', 'unchecked', 'ordinary']],
  ['SELECT 1; BEGIN; SELECT 2; COMMIT; SELECT 3', ['ordinary', 'begin', 'commit', 'ordinary']],
  ['BEGIN; COMMIT AND CHAIN; SELECT 1', ['begin', 'chain', 'ordinary']],
  ["BEGIN; PREPARE TRANSACTION 'a'", ['begin', 'prepare']],
  ['VACUUM', ['unchecked']],
  ['VACUUM; SELECT 1', ['ordinary']],
])('%s is sent as %j', (sql, kinds) => {
  const steps = splitIntoSteps(sql);
  expect(steps.map(({ kind }) => kind)).toEqual(kinds);
  expect(steps.map(({ text }) => text).join('')).toBe(sql);
});
