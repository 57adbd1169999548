// Points the variables that hold a Postgres address at the sandbox, in an environment and in .env files.
import type { BridgeEndpoint } from '../bridge/bridge.js';
import { environmentWithoutPg } from '../sandbox/subprocess.js';

const POSTGRES_URL = /\b(jdbc:postgresql:|postgres(?:ql)?(?:\+\w+)?(?=:\/\/))(?:\$\{[^}]*\}|[^\s'"}])*/gi;
/** libpq's other form of an address, as in "host=db dbname=shop". */
const CONNECTION_STRING = /^["']?(?:\w+ ?= ?\S+ +)*(?:host|hostaddr|dbname|service) ?=/;
const ASSIGNMENT = /^([^\S\n]*(?:export +)?)([A-Za-z_][\w.]*)([ \t]*=[ \t]*|:[ \t]+)(.*)$/gm;

const DATABASE = '(?:^|_)(?:DB|DATABASE|POSTGRES|POSTGRESQL|PG|TYPEORM)_?';
/** The endings of the variables that hold one part of an address. The bridge takes any user name. */
const PARTS = {
  host: 'HOST|HOSTNAME|SERVER',
  port: 'PORT',
  password: 'PASS|PASSWORD',
  database: 'NAME|DATABASE|DB',
};
/** libpq prefers these to PGHOST. */
const OVERRIDES_HOST = /^PG(HOSTADDR|SERVICE)$/;

/** Whatever variable the runner reads its database from, it finds the sandbox there. */
export function commandEnvironment(envFiles: readonly string[], endpoint: BridgeEndpoint): NodeJS.ProcessEnv {
  const env = environmentWithoutPg();
  const defined = envFiles.flatMap((text) => [...text.matchAll(ASSIGNMENT)]);
  for (const [name = '', value = ''] of [
    ...defined.map((match) => [match[2], match[4]]),
    ...Object.entries(env),
  ]) {
    const redirected = redirect(name, value, endpoint);
    if (redirected !== undefined) env[name] = redirected;
  }
  const url = sandboxUrl('postgresql', endpoint);
  return {
    ...env,
    DATABASE_URL: redirectUrl(env.DATABASE_URL ?? '', endpoint) ?? url,
    ADVISOR_DATABASE_URL: url,
    PGHOST: endpoint.host,
    PGPORT: String(endpoint.port),
    PGUSER: endpoint.user,
    PGPASSWORD: endpoint.password,
    PGDATABASE: endpoint.database,
    PGSSLMODE: 'disable',
  };
}

/** The text of a .env file, with the sandbox in place of each Postgres address. */
export function redirectEnvFile(text: string, endpoint: BridgeEndpoint): string {
  return text
    .replace(POSTGRES_URL, (_, scheme: string) => sandboxUrl(scheme, endpoint))
    .replace(ASSIGNMENT, (line, start: string, name: string, sign: string, value: string) => {
      if (OVERRIDES_HOST.test(name)) return '';
      const redirected = name === 'PGSSLMODE' ? 'disable' : redirect(name, value, endpoint);
      return redirected === undefined ? line : start + name + sign + redirected;
    });
}

/** The sandbox's value for a variable. Undefined if it holds no Postgres address, nor a part of one. */
function redirect(name: string, value: string, endpoint: BridgeEndpoint): string | undefined {
  const endsIn = (endings: string) => new RegExp(`${DATABASE}(?:${endings})$`, 'i').test(name);
  // A URL that is worked out when the file is read is known only by its name.
  const isHidden = CONNECTION_STRING.test(value) || (endsIn('URL|URI|DSN') && /^["']?[$`]/.test(value));
  const part = Object.entries(PARTS).find(([, endings]) => endsIn(endings))?.[0] as
    keyof typeof PARTS | undefined;
  // Prisma refuses a shadow database with the address of the main one.
  const database = /SHADOW/i.test(name) ? `${endpoint.database}_shadow` : endpoint.database;
  return (
    redirectUrl(value, { ...endpoint, database }) ??
    (isHidden ? sandboxUrl('postgresql', endpoint) : part && String(endpoint[part]))
  );
}

function redirectUrl(value: string, endpoint: BridgeEndpoint): string | undefined {
  const [match] = value.matchAll(POSTGRES_URL);
  return match?.[1] !== undefined && /^["']?$/.test(value.slice(0, match.index))
    ? sandboxUrl(match[1], endpoint)
    : undefined;
}

function sandboxUrl(scheme: string, { host, port, user, password, database }: BridgeEndpoint): string {
  return /^jdbc:/i.test(scheme)
    ? `jdbc:postgresql://${host}:${port}/${database}?password=${password}`
    : `${scheme}://${encodeURIComponent(user)}:${password}@${host}:${port}/${database}`;
}
