import { stripVTControlCharacters } from 'node:util';
import { withoutPasswords } from '../../core/index.js';
import type { SchemaPlan } from '../../project/index.js';
import { helpForMessage } from '../blame.js';
import { openBridge } from '../bridge/bridge.js';
import { OUTSIDE_THE_SANDBOX } from '../guard/guard.js';
import type { Database } from '../sandbox/database.js';
import { runProgram, type ProcessResult } from '../sandbox/subprocess.js';
import { inCommandFolder } from './command-folder.js';
import { confineStatement, type ScriptContext } from './confine.js';
import { confineText } from './do-block.js';
import { USE_A_PRIVATE_SERVER } from './plpgsql.js';

const SHOWN_LINES = 20;
const MAX_LINE = 300;

/** Lets the project's own runner apply the schema. */
export async function runSchemaCommand(
  database: Database,
  plan: SchemaPlan,
  context: ScriptContext,
): Promise<void> {
  if (!plan.command) return;
  const refuse = (message: string, help: string) => plan.configError(['schema', 'command'], message, help);
  const bridge = await openBridge(database, (text) =>
    confineText({ file: 'schema.command', text, generated: true }, (source, node) =>
      confineStatement(source, node, database, context),
    ),
  );
  const { line } = plan.command;
  let outcome, dropped;
  try {
    outcome = await inCommandFolder(plan.command, bridge.endpoint, (place) =>
      runProgram(database.host, line, [], { ...place, shell: true }),
    );
    dropped = bridge.failure();
    // The bridge waits for a statement that is under way, unless the database goes first.
    if (outcome.failure) await database.close();
  } finally {
    await bridge.close();
  }

  if (dropped) throw refuse(dropped.message, dropped.help);
  const output = lastWords(outcome, bridge.endpoint.password);
  if (outcome.failure) throw refuse(`the command ${outcome.failure}${output}`, helpFor(outcome));
  if (bridge.logins() === 0) {
    const help =
      'make it use DATABASE_URL or ADVISOR_DATABASE_URL, and check that it did not migrate another database';
    throw refuse(`the command never connected to the sandbox${output}`, help);
  }
}

function lastWords({ stdout, stderr }: ProcessResult, password: string): string {
  const lines = [stdout, stderr].flatMap((text) =>
    stripVTControlCharacters(text)
      .replaceAll(password, '***')
      .split(/[\r\n]+/)
      .filter((line) => line.trim() !== '')
      .slice(-SHOWN_LINES),
  );
  return lines.map((line) => `\n    ${withoutPasswords(line).slice(0, MAX_LINE)}`).join('');
}

function helpFor({ failure = '', stdout, stderr }: ProcessResult): string {
  if (failure.startsWith('ran past')) return 'raise --timeout, and check that it waits for nothing';
  if ((stdout + stderr).includes(OUTSIDE_THE_SANDBOX)) return USE_A_PRIVATE_SERVER;
  return (
    helpForMessage(stdout + stderr) ??
    'check that it applies to an empty database, run from the folder of the config'
  );
}
