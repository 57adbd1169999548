import { resolve } from 'node:path';
import { AdvisorError } from '../../core/index.js';
import { environmentWithoutPg, runProgram } from '../sandbox/subprocess.js';
import type { SandboxHost } from '../sandbox/supervisor.js';
import { parseServerAddress } from '../server.js';
import { tlsEnvironment } from '../tls.js';

/** pg_dump reads in a read-only transaction. It gives up rather than queue behind a migration's lock. */
const ARGUMENTS = [
  '--schema-only',
  '--no-password',
  '--encoding=UTF8',
  '--lock-wait-timeout=10s',
  '--no-tablespaces',
  '--no-subscriptions',
  '--no-security-labels',
  '--no-comments',
];

export async function dumpSchema(host: SandboxHost, url: string, serverVersion: number): Promise<string> {
  const program = host.pgBin === undefined ? 'pg_dump' : resolve(host.pgBin, 'pg_dump');
  const run = (args: readonly string[]) => runProgram(host, program, args, { env: environmentFor(url) });
  const help = `put pg_dump ${serverVersion} or later on the PATH, or name its folder with --pg-bin`;

  const version = /\d+/.exec((await run(['--version']).catch(() => undefined))?.stdout ?? '')?.[0];
  if (version === undefined) {
    throw new AdvisorError('copying a live schema needs pg_dump, which was not found', { help });
  }
  if (Number(version) < serverVersion) {
    throw new AdvisorError(`pg_dump ${version} is too old for Postgres ${serverVersion}`, { help });
  }

  const { failure, stdout, stderr } = await run(ARGUMENTS);
  if (failure === undefined) return stdout;
  throw new AdvisorError(`pg_dump ${failure}: ${stderr.trim().split('\n', 1).join('').slice(0, 500)}`, {
    help: 'connect as a role that may read every table, such as a member of pg_read_all_data',
  });
}

/** Other users of the machine can read a command line, but not an environment. */
function environmentFor(url: string): NodeJS.ProcessEnv {
  const { host, port, database, user, password, options, tls = {} } = parseServerAddress(url);
  return {
    ...environmentWithoutPg(),
    ...tlsEnvironment(tls),
    PGHOST: host,
    PGPORT: String(port),
    PGDATABASE: database,
    PGUSER: user,
    // As pg does, for what the URL leaves out.
    PGOPTIONS: options || process.env.PGOPTIONS,
    PGPASSWORD: (typeof password === 'string' && password) || process.env.PGPASSWORD,
    PGPASSFILE: process.env.PGPASSFILE,
    PGAPPNAME: 'advisor',
  };
}
