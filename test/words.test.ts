// The phrases that many messages share.
import { expect, it } from 'vitest';
import { range } from '../src/core/collections.js';
import { formatShare, listChoices } from '../src/core/words.js';
import { describeSlice } from '../src/corpus/probes/describe-slice.js';

it('a list of choices is a sentence however many there are', () => {
  expect(listChoices([], 'query', 'queries')).toBe('there are no queries');
  expect(listChoices(['a'], 'table')).toBe('the only table is a');
  expect(listChoices(['a', 'b'], 'table')).toBe('the tables are a and b');
  expect(listChoices(range(25).map(String), 'role')).toMatch(/^the roles are 0, 1, .*, 19 and 5 more$/);
});

it('a share that misses its threshold never prints as equal to it', () => {
  expect([0, 0.29, 0.98999, 0.99, 1].map(formatShare)).toEqual(['0%', '29%', '98.9%', '99%', '100%']);
});

it.each([
  ['small scopes, far', 'small tenants (query vectors far from the matching rows)'],
  ['tenant = a, b, near', 'tenant = a, b (query vectors near the matching rows)'],
  ['all rows, generic plan', "all rows (under a prepared statement's generic plan)"],
  ['crowded scope', "a tenant whose rows lie behind other tenants' rows"],
])('the slice "%s" is put into words', (name, words) => {
  expect(describeSlice(name)).toBe(words);
});
