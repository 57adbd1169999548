import { afterAll, beforeAll, describe, inject } from 'vitest';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';

export const server = inject('server');
export const pgBin = inject('pgBin');

const INTEGRATION = { tags: 'integration' };

/** Defines the same tests for each engine. `define` gets the options that select it. */
export function onEachEngine(title, define) {
  describe(`${title} (embedded)`, INTEGRATION, () => define({}));
  describe.skipIf(!server)(`${title} (server)`, INTEGRATION, () => define({ server }));
}

/** For what does not differ by engine: on the server where there is one, as it starts much sooner. */
export function onFastestEngine(title, define) {
  describe(`${title} (${server ? 'server' : 'embedded'})`, INTEGRATION, () =>
    define(server ? { server } : {}),
  );
}

/** One database for the tests of a group. Call the result to get it. */
export function useDatabase(engine, setup) {
  let sandbox, database;
  beforeAll(async () => {
    sandbox = await openSandbox({ ...engine, timeoutMs: 60_000 });
    database = await sandbox.empty.open();
    await database.query(setup);
  });
  afterAll(() => sandbox.close());
  return () => database;
}
