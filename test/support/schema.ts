import pg from 'pg';
import { AdvisorError } from '../../src/core/errors.js';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';
import { applySchema } from '../../src/postgres/schema/schema.js';
import { readSchemaPlan, schemaConfig } from '../../src/project/schema.js';
import { server } from './engines.js';
import { inFolder } from './project.js';

/** For what is the same on both engines. A server is much the faster. */
export const anyEngine = server ? { server } : {};

const configError = (path, message, help) =>
  new AdvisorError(message, { help, position: { file: path.join('.') } });

export const planIn = (root, config) => readSchemaPlan(root, schemaConfig.parse(config), configError);

/** Applies a schema, and gives `inspect` the result. `column` runs SQL and returns its values. */
export function withSchema(engine, config, files, inspect = () => undefined) {
  return inFolder(files, async (root) => {
    const plan = await planIn(root, config);
    const sandbox = await openSandbox({ ...engine, timeoutMs: 60_000 });
    try {
      const database = await sandbox.empty.open();
      // A test's own limit must not count the start of the engine.
      database.host.timeoutMs = engine.timeoutMs ?? database.host.timeoutMs;
      const schema = await applySchema(database, plan, {
        texts: plan.sources.map(({ text }) => text),
        roles: [],
      });
      const column = async (text) => (await database.queryText({ text })).rows.flat();
      return await inspect({ plan, schema, database, column, root });
    } finally {
      await sandbox.close();
    }
  });
}

export const placeOf = ({ file, line, column }) => [file, line, column].filter(Boolean).join(':');

export async function connect(address) {
  const client = new pg.Client(address);
  await client.connect();
  return client;
}
