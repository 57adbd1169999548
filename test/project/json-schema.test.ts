import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Ajv } from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { JSON_SCHEMA_FILE, jsonSchema } from '../../src/project/config/keys.js';
import { ROOT } from '../support/cli.js';

const shipped = JSON.parse(readFileSync(JSON_SCHEMA_FILE, 'utf8'));
const accepts = new Ajv({ allowUnionTypes: true }).compile(shipped);
const example = parse(readFileSync(join(ROOT, 'advisor.yaml'), 'utf8'));

test('the shipped JSON Schema is current; if not, run npm run schema', () => {
  expect(shipped).toEqual(jsonSchema());
});

test('it accepts the example, and refuses what advisor refuses', () => {
  expect(accepts(example)).toBe(true);
  expect(accepts({ ...example, columns: { 'a.b': 1 }, waive: [{ rule: 'a', reason: 'b' }] })).toBe(true);
  expect(accepts({ ...example, bars: { recal: 0.9 } })).toBe(false);
  expect(accepts({ ...example, waive: [{ rule: 'a' }] })).toBe(false);
});

test('it describes every key', () => {
  const undescribed = (node) =>
    typeof node === 'object' && node !== null
      ? [
          ...Object.keys(node.properties ?? {}).filter((key) => !node.properties[key].description),
          ...Object.values(node).flatMap(undescribed),
        ]
      : [];
  expect(undescribed(shipped)).toEqual([]);
});
