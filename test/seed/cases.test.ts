import { readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { TYPICAL, useSeeding, WORST } from '../support/seeding.js';

const seed = useSeeding();
const CASES = new URL('../cases/', import.meta.url);
const read = (name, file) => readFileSync(new URL(`${name}/${file}`, CASES), 'utf8');
const measured = readdirSync(CASES, { withFileTypes: true })
  .filter((entry) => entry.isDirectory() && read(entry.name, 'expected.json').includes('"evaluate"'))
  .map(({ name }) => name);

test.each(measured)('%s has true answers on generated rows alone', (name) => {
  const query = parse(read(name, 'advisor.yaml')).queries.recall;
  const schema = read(name, 'schema.sql').replace('IF NOT EXISTS vector', 'vector');
  return seed(
    { schema, sql: read(name, 'recall.sql'), query, corpora: { ...WORST, ...TYPICAL } },
    ({ slices, caveats }) => {
      expect(slices[0].probes[0].truth.rows).toBeGreaterThanOrEqual(10);
      expect(caveats).not.toContainEqual(expect.stringContaining('milder'));
    },
  );
});
