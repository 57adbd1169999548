import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, test, vi } from 'vitest';
import { cacheDataDir, readCachedDataDir } from '../../src/postgres/sandbox/embedded.js';
import { runScript } from '../../src/postgres/schema/script.js';
import { failureOf, inFolder } from '../support/project.js';
import { withSchema } from '../support/schema.js';

afterEach(() => vi.unstubAllEnvs());

test(
  'contrib extensions load on demand, in a copy too, and a missing one points to a server',
  { tags: 'integration' },
  () => {
    const sql = 'CREATE EXTENSION vector; DO $$ BEGIN CREATE EXTENSION pg_trgm; END $$;';
    return withSchema({}, { file: 'schema.sql' }, { 'schema.sql': sql }, async ({ database }) => {
      const copy = await (await database.snapshot()).open();
      expect(await copy.query("LOAD 'auto_explain'; SELECT similarity('a', 'a')")).toEqual([
        { similarity: 1 },
      ]);
      const missing = runScript(copy, { file: 'a.sql', text: 'CREATE EXTENSION postgis' });
      expect((await failureOf(missing)).help).toContain('--server');
    });
  },
);

test('the initdb cache holds one whole file, and a damaged one is a miss', () =>
  inFolder({}, async (folder) => {
    vi.stubEnv('ADVISOR_CACHE_DIR', folder);
    expect(await readCachedDataDir()).toBeUndefined();
    await Promise.all([1, 2, 3].map(() => cacheDataDir(new Blob(['a database']))));
    expect(await (await readCachedDataDir()).text()).toBe('a database');

    const names = readdirSync(folder);
    expect(names).toEqual([expect.stringMatching(/^initdb-.*\.tar\.gz$/)]);
    const whole = readFileSync(join(folder, names[0]));
    for (const damaged of [
      '',
      whole.subarray(0, -5),
      whole.map((byte, at) => (at === 14 ? byte ^ 1 : byte)),
    ]) {
      writeFileSync(join(folder, names[0]), damaged);
      expect(await readCachedDataDir()).toBeUndefined();
    }
  }));

test('a cache that cannot be written is done without', () =>
  inFolder({ file: '' }, async (folder) => {
    vi.stubEnv('ADVISOR_CACHE_DIR', join(folder, 'file/below'));
    await cacheDataDir(new Blob(['a database']));
    expect(await readCachedDataDir()).toBeUndefined();
  }));
