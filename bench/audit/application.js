// The application whose database is audited, and the running of the audit as its user would.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { connected, productionUrl } from '../full-size/production.js';
import { inProject } from '../support.js';

const ROLE = 'bench_application';
const CLI = join(import.meta.dirname, '../../dist/cli/main.js');
const REPORT_MEMORY = `data:text/javascript,import { isMainThread } from 'node:worker_threads'; import { writeSync } from 'node:fs';
  if (isMainThread) process.on('exit', () => writeSync(2, 'peak ' + process.resourceUsage().maxRSS))`;

export function applicationUrl(set) {
  const url = new URL(productionUrl(set));
  url.username = ROLE;
  return url.href;
}

/** Gives the application's role these stored settings, and has it search, so that pg_stat_statements has only that statement. */
export async function deploy(set, { table, statement, settings = {} }) {
  const vector = await connected(productionUrl(set), async (client) => {
    const { rowCount } = await client.query('SELECT FROM pg_roles WHERE rolname = $1', [ROLE]);
    if (rowCount === 0) await client.query(`CREATE ROLE ${ROLE} LOGIN`);
    const stored = Object.entries(settings).map(
      ([name, value]) => `ALTER ROLE ${ROLE} SET ${name} = '${value}';`,
    );
    await client.query(`CREATE EXTENSION IF NOT EXISTS pg_stat_statements; SELECT pg_stat_statements_reset();
      GRANT SELECT ON ${table} TO ${ROLE}; ALTER ROLE ${ROLE} RESET ALL; ${stored.join('')}`);
    return (await client.query('SELECT embedding FROM truth.queries LIMIT 1')).rows[0].embedding;
  });
  await connected(applicationUrl(set), (client) => client.query(statement, [vector, 't1']));
}

/** Runs the command with nothing but a URL. `onProgress` sees each piece of its stderr. */
export function runAudit(set, onProgress = () => undefined) {
  return inProject({}, async (cwd) => {
    const args = ['--import', REPORT_MEMORY, CLI, 'audit', '--url', applicationUrl(set), '--format', 'json'];
    const child = spawn(process.execPath, args, { cwd });
    let stderr = '';
    child.stderr.on('data', (chunk) => {
      stderr += chunk;
      onProgress(String(chunk));
    });
    const [stdout, [status]] = await Promise.all([text(child.stdout), once(child, 'close')]);
    return { report: JSON.parse(stdout), status, peakMegabytes: Number(/peak (\d+)/.exec(stderr)[1]) / 1024 };
  });
}
