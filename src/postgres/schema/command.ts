// Runs `schema.command`, the project's own migration runner, against one sandbox database.
import type { SchemaPlan } from '../../project/index.js';
import { runThroughBridge } from '../bridge/run-command.js';
import type { Database } from '../sandbox/database.js';
import { confineStatement, type ScriptContext } from './confine.js';
import { confineText } from './do-block.js';

/** Migration runners connect to these to ask whether their own database exists. They get the sandbox database. */
const MAINTENANCE_DATABASES = ['postgres', 'template1'];

export async function runSchemaCommand(
  database: Database,
  plan: SchemaPlan,
  context: ScriptContext,
): Promise<void> {
  if (!plan.command) return;
  const rewrite = (text: string) =>
    confineText({ file: 'schema.command', text, generated: true }, (source, node) =>
      confineStatement(source, node, database, context),
    );
  const names = [database.name, ...MAINTENANCE_DATABASES];
  const { failure, help, output, logins, refusal } = await runThroughBridge(plan.command, {
    host: database.host,
    user: database.user,
    database: database.name,
    connect: (login) => Promise.resolve(names.includes(login.database) ? { database, rewrite } : undefined),
    stop: () => database.close(),
  });

  const refuse = (message: string, help: string) => plan.configError(['schema', 'command'], message, help);
  if (refusal) throw refuse(refusal.message, refusal.help);
  if (failure) {
    const usual = 'check that it applies to an empty database, run from the folder of the config';
    throw refuse(`the command ${failure}${output}`, help ?? usual);
  }
  if (logins === 0) {
    const help =
      'make it use DATABASE_URL or ADVISOR_DATABASE_URL, and check that it did not migrate another database';
    throw refuse(`the command never connected to the sandbox${output}`, help);
  }
}
