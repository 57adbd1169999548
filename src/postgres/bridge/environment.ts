// Replaces every Postgres address in a command's environment, and in its .env files, with the bridge's.
import { environmentWithoutPg } from '../sandbox/subprocess.js';
import type { BridgeEndpoint } from './bridge.js';

const POSTGRES_URL = /\b(jdbc:postgresql:|postgres(?:ql)?(?:\+\w+)?(?=:\/\/))(?:\$\{[^}]*\}|[^\s'"}])*/gi;
/** Matches libpq's keyword form of an address, as in "host=db dbname=shop". */
const CONNECTION_STRING = /^["']?(?:\w+ ?= ?\S+ +)*(?:host|hostaddr|dbname|service) ?=/;
const ASSIGNMENT = /^([^\S\n]*(?:export +)?)([A-Za-z_][\w.]*)([ \t]*=[ \t]*|:[ \t]+)(.*)$/gm;

const DATABASE_PREFIX = '(?:^|_)(?:DB|DATABASE|POSTGRES|POSTGRESQL|PG|TYPEORM)_?';
/** The endings of the names of variables that hold part of an address. The bridge accepts any user. */
const PARTS = {
  host: 'HOST|HOSTNAME|SERVER',
  port: 'PORT',
  password: 'PASS|PASSWORD',
  database: 'NAME|DATABASE|DB',
};
/** libpq prefers these variables to PGHOST, so they are removed. */
const OVERRIDES_HOST = /^PG(HOSTADDR|SERVICE)$/;
/** The parameters of a URL that say how statements are run, and not where. */
const SESSION_PARAMETER =
  /^(?:options|(?:current)?schema|search_path|pgbouncer|\w*(?:prepare|statement_cache|exec_mode)\w*)=/i;

/**
 * Returns an environment in which each variable that a runner may read its database from, even one of
 * `envFiles`, leads to the bridge.
 */
export function commandEnvironment(envFiles: readonly string[], endpoint: BridgeEndpoint): NodeJS.ProcessEnv {
  const env = environmentWithoutPg();
  const fromFiles = envFiles
    .flatMap((text) => [...text.matchAll(ASSIGNMENT)])
    .map((match) => [match[2], match[4]]);
  for (const [name = '', value = ''] of [...fromFiles, ...Object.entries(env)]) {
    const redirected = redirectVariable(name, value, endpoint);
    if (redirected !== undefined) env[name] = redirected;
  }
  const url = bridgeUrl('postgresql', endpoint);
  return {
    ...env,
    DATABASE_URL: redirectUrl(env.DATABASE_URL ?? '', endpoint) ?? url,
    ADVISOR_DATABASE_URL: url,
    PGHOST: endpoint.host,
    PGPORT: String(endpoint.port),
    PGUSER: endpoint.user,
    PGPASSWORD: endpoint.password,
    PGDATABASE: env.PGDATABASE ?? endpoint.database,
    PGSSLMODE: 'disable',
  };
}

/** Returns the text of a .env file with the bridge in place of each Postgres address. */
export function redirectEnvFile(text: string, endpoint: BridgeEndpoint): string {
  return text
    .replace(POSTGRES_URL, (url, scheme: string) => bridgeUrl(scheme, endpoint, url))
    .replace(ASSIGNMENT, (line, start: string, name: string, sign: string, value: string) => {
      if (OVERRIDES_HOST.test(name)) return '';
      const redirected = name === 'PGSSLMODE' ? 'disable' : redirectVariable(name, value, endpoint);
      return redirected === undefined ? line : start + name + sign + redirected;
    });
}

/** Returns a variable's new value, or undefined if it holds neither a Postgres address nor a part of one. */
function redirectVariable(name: string, value: string, endpoint: BridgeEndpoint): string | undefined {
  const endsIn = (endings: string) => new RegExp(`${DATABASE_PREFIX}(?:${endings})$`, 'i').test(name);
  // A URL that the shell computes, as in DB_URL=$(...), can be recognised only by the variable's name.
  const isOtherAddress = CONNECTION_STRING.test(value) || (endsIn('URL|URI|DSN') && /^["']?[$`]/.test(value));
  const part = Object.entries(PARTS).find(([, endings]) => endsIn(endings))?.[0] as
    keyof typeof PARTS | undefined;
  if (part === 'database' && endpoint.keepsNames && /^["']?[\w-]+["']?$/.test(value)) return value;
  // Prisma refuses a shadow database that has the same address as the main one.
  const database = /SHADOW/i.test(name) ? `${endpoint.database}_shadow` : endpoint.database;
  return (
    redirectUrl(value, { ...endpoint, database }) ??
    (isOtherAddress ? bridgeUrl('postgresql', endpoint) : part && String(endpoint[part]))
  );
}

function redirectUrl(value: string, endpoint: BridgeEndpoint): string | undefined {
  const [match] = value.matchAll(POSTGRES_URL);
  return match?.[1] !== undefined && /^["']?$/.test(value.slice(0, match.index))
    ? bridgeUrl(match[1], endpoint, match[0])
    : undefined;
}

/** `original` is the URL that this one replaces. */
function bridgeUrl(scheme: string, endpoint: BridgeEndpoint, original = ''): string {
  const { host, port, password, keepsNames } = endpoint;
  // A name that the shell or dotenv would expand does not match, and so is not kept.
  const find = (pattern: RegExp) => (keepsNames ? pattern.exec(original)?.[1] : undefined);
  const user = find(/:\/\/([\w.-]+)(?::.*)?@/) ?? encodeURIComponent(endpoint.user);
  const database = find(/:\/\/[^?]*\/([\w.-]+)(?:\?|$)/) ?? endpoint.database;
  const kept = (find(/\?([^@]*)$/)?.split('&') ?? []).filter((each) => SESSION_PARAMETER.test(each));
  return /^jdbc:/i.test(scheme)
    ? `jdbc:postgresql://${host}:${port}/${database}?${[`password=${password}`, ...kept].join('&')}`
    : `${scheme}://${user}:${password}@${host}:${port}/${database}${kept.length > 0 ? '?' : ''}${kept.join('&')}`;
}
