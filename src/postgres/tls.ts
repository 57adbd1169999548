// libpq's rules for TLS and channel binding, so that a URL is as safe here as it is in psql.
import { X509Certificate } from 'node:crypto';
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { homedir } from 'node:os';
import { delimiter, join, resolve } from 'node:path';
import { rootCertificates, type ConnectionOptions, type SecureVersion } from 'node:tls';
import type pg from 'pg';
import { AdvisorError, didYouMean, messageOf } from '../core/index.js';

const TLS_VERSIONS = ['TLSv1', 'TLSv1.1', 'TLSv1.2', 'TLSv1.3'];

interface TlsParameter {
  /** The environment variable that is used if the URL lacks the parameter. */
  readonly variable: string;
  readonly values?: readonly string[];
  /** The default file, in ~/.postgresql. */
  readonly file?: string;
}

const PARAMETERS = {
  sslmode: {
    variable: 'PGSSLMODE',
    values: ['disable', 'allow', 'prefer', 'require', 'verify-ca', 'verify-full'],
  },
  channel_binding: { variable: 'PGCHANNELBINDING', values: ['disable', 'prefer', 'require'] },
  sslnegotiation: { variable: 'PGSSLNEGOTIATION', values: ['postgres', 'direct'] },
  sslsni: { variable: 'PGSSLSNI', values: ['1'] },
  sslcertmode: { variable: 'PGSSLCERTMODE', values: ['disable', 'allow'] },
  gssencmode: { variable: 'PGGSSENCMODE', values: ['disable', 'prefer'] },
  ssl_min_protocol_version: { variable: 'PGSSLMINPROTOCOLVERSION', values: TLS_VERSIONS },
  ssl_max_protocol_version: { variable: 'PGSSLMAXPROTOCOLVERSION', values: TLS_VERSIONS },
  sslrootcert: { variable: 'PGSSLROOTCERT', file: 'root.crt' },
  sslcrl: { variable: 'PGSSLCRL', file: 'root.crl' },
  sslcert: { variable: 'PGSSLCERT', file: 'postgresql.crt' },
  sslkey: { variable: 'PGSSLKEY', file: 'postgresql.key' },
} satisfies Record<string, TlsParameter>;

/** TLS parameters under libpq's names. They must stay plain data, because the cleanup process gets them as JSON. */
export type TlsSettings = Readonly<Partial<Record<keyof typeof PARAMETERS, string>>>;

/** These parameters ask for a check that advisor cannot make, so it refuses them rather than ignore them. */
const UNSUPPORTED = { require_auth: 'PGREQUIREAUTH', requirepeer: 'PGREQUIREPEER', sslcrldir: 'PGSSLCRLDIR' };

/** Where OpenSSL finds the system's root certificates on Debian, Red Hat, SUSE, and Alpine or macOS. */
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

/** Takes each setting from the URL's parameters, or else from the environment, or else as libpq's default. */
export function resolveTls(parameters: ReadonlyMap<string, string>): TlsSettings {
  refuseUnsupported(parameters);
  const folder =
    process.platform === 'win32'
      ? join(process.env.APPDATA ?? '', 'postgresql')
      : join(homedir(), '.postgresql');
  const settings: Record<string, string | undefined> = {};
  for (const [name, { variable, values, file }] of Object.entries<TlsParameter>(PARAMETERS)) {
    const value = parameters.get(name) ?? (process.env[variable] || undefined);
    if (values && value !== undefined && !values.includes(value)) {
      const help =
        value === 'no-verify'
          ? 'write require, which does not verify either'
          : `use one of ${values.join(', ')}`;
      throw new AdvisorError(
        `${parameters.has(name) ? `the URL's ${name}` : variable} has a value that advisor does not take`,
        { help },
      );
    }
    const isSystem = name === 'sslrootcert' && value === 'system';
    settings[name] = file && !isSystem ? resolve(value || join(folder, file)) : value;
  }

  const trustsSystem = settings.sslrootcert === 'system';
  const sslmode =
    settings.sslmode ??
    (process.env.PGREQUIRESSL?.startsWith('1') ? 'require' : trustsSystem ? 'verify-full' : 'prefer');
  if (trustsSystem && sslmode !== 'verify-full') {
    throw new AdvisorError(`sslmode=${sslmode} is too weak for sslrootcert=system`, {
      help: 'use sslmode=verify-full',
    });
  }
  if (settings.sslnegotiation === 'direct' && ['disable', 'allow', 'prefer'].includes(sslmode)) {
    throw new AdvisorError(`sslmode=${sslmode} is too weak for sslnegotiation=direct`, {
      help: 'use sslmode=require or stronger',
    });
  }
  return { ...settings, sslmode };
}

/** Lists the attempts to connect, in order, as whether each uses TLS. A Unix socket never does. */
export function tlsAttempts({ sslmode = 'disable' }: TlsSettings, host: string): boolean[] {
  if (sslmode === 'disable' || host.startsWith('/')) return [false];
  if (sslmode === 'allow') return [false, true];
  return sslmode === 'prefer' ? [true, false] : [true];
}

/**
 * Reads the certificates, and returns Node's options for them. As in libpq, the server's chain is verified in
 * every mode if a root certificate exists, and its host name only under verify-full.
 */
export function readTlsOptions(settings: TlsSettings, host: string): ConnectionOptions {
  const { sslmode = '', sslrootcert } = settings;
  const ca = sslrootcert === 'system' ? readSystemRoots() : readIfPresent(sslrootcert);
  if (!ca && sslmode.startsWith('verify-')) {
    const message = `sslmode=${sslmode} needs a root certificate, and ${sslrootcert ?? ''} does not exist`;
    const help = "name the file with sslrootcert, or trust the system's authorities with sslrootcert=system";
    throw new AdvisorError(message, { help });
  }
  const cert = settings.sslcertmode === 'disable' ? undefined : readIfPresent(settings.sslcert);
  const key = cert && readIfPresent(settings.sslkey);
  if (cert && !key) {
    const message = `there is a client certificate, and its key ${settings.sslkey ?? ''} does not exist`;
    throw new AdvisorError(message, { help: 'name the file with sslkey' });
  }
  return {
    ca,
    crl: ca && readIfPresent(settings.sslcrl),
    cert,
    key,
    minVersion: settings.ssl_min_protocol_version as SecureVersion | undefined,
    maxVersion: settings.ssl_max_protocol_version as SecureVersion | undefined,
    rejectUnauthorized: ca !== undefined,
    checkServerIdentity: (_, { raw }) =>
      sslmode !== 'verify-full' || matchesHost(new X509Certificate(raw), host)
        ? undefined
        : new Error(`the server's certificate is not for ${host}`),
  };
}

/**
 * Enforces channel_binding=require, which pg lacks: it only uses channel binding if the server offers it. The
 * connection is closed if the server asks for the password in any other way, or accepts the login without SCRAM.
 */
export function requireChannelBinding({ connection }: pg.Client, usesTls: boolean): void {
  let isBound = false;
  const refuse = () => {
    const error = new AdvisorError('channel_binding=require, and the server did not offer channel binding', {
      help: 'it needs TLS, and scram-sha-256 for this role in pg_hba.conf',
    });
    connection.emit('error', error);
    connection.stream.destroy();
  };
  connection.on('authenticationCleartextPassword', refuse).on('authenticationMD5Password', refuse);
  connection.on('authenticationSASL', ({ mechanisms }: { mechanisms: string[] }) => {
    if (!usesTls || !mechanisms.includes('SCRAM-SHA-256-PLUS')) refuse();
  });
  // pg checks the server's signature in this message, and fails if it is wrong.
  connection.on('authenticationSASLFinal', () => (isBound = true));
  for (const event of ['authenticationOk', 'readyForQuery']) {
    connection.once(event, () => isBound || refuse());
  }
}

/**
 * Refuses unknown parameters that look like TLS ones, such as a misspelt `sslmode`. Others, like Prisma's
 * `schema`, pass.
 */
function refuseUnsupported(parameters: ReadonlyMap<string, string>): void {
  const names = Object.keys(PARAMETERS);
  for (const name of parameters.keys()) {
    if (names.includes(name) || !(/^(ssl|tls|channel)/i.test(name) || name in UNSUPPORTED)) continue;
    throw new AdvisorError(`the URL's parameter ${name} is not supported`, {
      help: didYouMean(name, names) ?? 'take it out, and say how to use TLS with sslmode',
    });
  }
  const variable = Object.values(UNSUPPORTED).find((each) => process.env[each]);
  if (variable) throw new AdvisorError(`${variable} is not supported`, { help: 'unset it for this command' });
}

/** Whether a certificate is for a host. Unlike Node, libpq also accepts an IP address as a DNS name or common name. */
function matchesHost(certificate: X509Certificate, host: string): boolean {
  if (!isIP(host)) return certificate.checkHost(host, { partialWildcards: false }) !== undefined;
  const subject = certificate.subjectAltName?.includes('IP Address:') ? 'never' : 'always';
  return (
    (certificate.checkIP(host) ?? certificate.checkHost(host, { subject, wildcards: false })) !== undefined
  );
}

/**
 * Reads the system's root certificates from OpenSSL's usual places, because Node 20 has no call for them. If the
 * system has no bundle, as on Windows, Node's built-in roots are used.
 */
function readSystemRoots(): (string | Buffer)[] {
  const { SSL_CERT_FILE, SSL_CERT_DIR = '' } = process.env;
  const hashed = SSL_CERT_DIR.split(delimiter)
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder).flatMap((name) => (/^[\da-f]{8}\.\d+$/.test(name) ? join(folder, name) : [])),
    );
  const bundle = SSL_CERT_FILE || SYSTEM_BUNDLES.find((file) => existsSync(file));
  return [
    ...(bundle ? [] : rootCertificates),
    ...[bundle, ...hashed].flatMap((file) => readIfPresent(file) ?? []),
  ];
}

function readIfPresent(file: string | undefined): Buffer | undefined {
  if (file === undefined || !existsSync(file)) return undefined;
  try {
    return readFileSync(file);
  } catch (error) {
    throw new AdvisorError(`${file} cannot be read: ${messageOf(error)}`, {
      help: 'name a PEM file that this user may read',
    });
  }
}
