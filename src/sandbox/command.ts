import { stripVTControlCharacters } from 'node:util';
import { withoutPasswords } from '../errors.js';
import type { SchemaPlan } from '../project/schema-plan.js';
import { knownFix } from './blame.js';
import { openBridge, type Endpoint } from './bridge/bridge.js';
import { confine } from './confine.js';
import type { Database } from './database.js';
import { confineText } from './do-block.js';
import { OUTSIDE_THE_SANDBOX } from './guard/guard.js';
import { USE_A_PRIVATE_SERVER } from './plpgsql.js';
import type { Roles } from './roles.js';
import { environmentWithoutPg, runProgram, type Outcome } from './subprocess.js';

const SHOWN_LINES = 20;
const MAX_LINE = 300;
const POSTGRES_URL = /^(postgres(?:ql)?(?:\+\w+)?):\/\//i;

/** Lets the project's own runner apply the schema. */
export async function runCommand(database: Database, plan: SchemaPlan, roles: Roles): Promise<void> {
  if (!plan.command) return;
  const refuse = (message: string, help: string) => plan.configError(['schema', 'command'], message, help);
  const bridge = await openBridge(database, (text) =>
    confineText({ file: 'schema.command', text, generated: true }, (source, node) =>
      confine(source, node, database, roles),
    ),
  );
  const env = environmentFor(bridge.endpoint);
  let outcome, dropped;
  try {
    outcome = await runProgram(database.host, plan.command.line, [], {
      cwd: plan.command.folder,
      env,
      shell: true,
    });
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

/** Whatever variable the runner reads its database from, it finds the sandbox there. */
function environmentFor({ host, port, user, password, database }: Endpoint): NodeJS.ProcessEnv {
  const urlWith = (scheme: string) =>
    `${scheme}://${encodeURIComponent(user)}:${password}@${host}:${port}/${database}`;
  const env = environmentWithoutPg();
  env.DATABASE_URL = POSTGRES_URL.test(env.DATABASE_URL ?? '') ? env.DATABASE_URL : 'postgresql://';
  for (const [name, value = ''] of Object.entries(env)) {
    const scheme = POSTGRES_URL.exec(value)?.[1];
    if (scheme) env[name] = urlWith(scheme);
    else if (value.startsWith('jdbc:postgresql:')) {
      env[name] = `jdbc:postgresql://${host}:${port}/${database}?password=${password}`;
    }
  }
  return {
    ...env,
    ADVISOR_DATABASE_URL: urlWith('postgresql'),
    PGHOST: host,
    PGPORT: String(port),
    PGUSER: user,
    PGPASSWORD: password,
    PGDATABASE: database,
    PGSSLMODE: 'disable',
  };
}

function lastWords({ stdout, stderr }: Outcome, password: string): string {
  const lines = [stdout, stderr].flatMap((text) =>
    stripVTControlCharacters(text)
      .replaceAll(password, '***')
      .split(/[\r\n]+/)
      .filter((line) => line.trim() !== '')
      .slice(-SHOWN_LINES),
  );
  return lines.map((line) => `\n    ${withoutPasswords(line).slice(0, MAX_LINE)}`).join('');
}

function helpFor({ failure = '', stdout, stderr }: Outcome): string {
  if (failure.startsWith('ran past')) return 'raise --timeout, and check that it waits for nothing';
  if ((stdout + stderr).includes(OUTSIDE_THE_SANDBOX)) return USE_A_PRIVATE_SERVER;
  return (
    knownFix(stdout + stderr) ??
    'check that it applies to an empty database, run from the folder of the config'
  );
}
