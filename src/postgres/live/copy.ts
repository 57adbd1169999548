import { AdvisorError } from '../../core/index.js';
import type { SchemaPlan } from '../../project/index.js';
import type { Database } from '../sandbox/database.js';
import type { ScriptContext } from '../schema/confine.js';
import { applyScript } from '../schema/script.js';
import { parseServerAddress } from '../server.js';
import { readLiveSchema, type LiveSchema } from './inspect.js';
import { dumpSchema } from './pg-dump.js';

/** Copies the schema of a live database into the sandbox. Nothing is written to the live one. */
export async function copyLiveSchema(
  database: Database,
  plan: SchemaPlan,
  context: ScriptContext,
): Promise<LiveSchema | undefined> {
  if (!plan.database) return undefined;
  const { urlEnv } = plan.database;
  const refuse = (message: string, help: string) =>
    plan.configError(['schema', 'database', 'urlEnv'], message, help);
  const url = process.env[urlEnv]?.trim();
  if (!url) {
    throw refuse(`${urlEnv} is not set`, 'set it to the URL of the database whose schema is to be copied');
  }

  let live, dump;
  try {
    live = await readLiveSchema(parseServerAddress(url));
    dump = await dumpSchema(database.host, url, live.majorVersion);
  } catch (error) {
    throw error instanceof AdvisorError ? refuse(error.message, error.help) : error;
  }

  const help =
    'write the schema to a file with pg_dump, take this statement out, and give that as schema.file';
  for (const text of [live.rolesSql, dump]) {
    const source = { file: `the schema at ${urlEnv}`, text, generated: true };
    await applyScript(database, source, { ...context, help });
  }
  return live;
}
