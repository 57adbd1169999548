// Each URL is given both to psql and to advisor, on a self-signed server that listens on loopback.
// @module-tag integration
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, copyFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, afterEach, beforeAll, describe, expect, it, vi } from 'vitest';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { openClient, parseServerAddress } from '../../src/postgres/server.js';
import { pgBin } from '../support/engines.js';
import { runProgram } from '../support/production.js';
import { containing, failureOf, insertRows, run, schemaSql } from '../support/project.js';

const HBA = `
host all postgres 127.0.0.1/32 trust
hostssl all only_tls 127.0.0.1/32 scram-sha-256
hostnossl all only_plain 127.0.0.1/32 scram-sha-256
hostssl all by_certificate 127.0.0.1/32 cert
host all cleartext 127.0.0.1/32 password
host all either 127.0.0.1/32 scram-sha-256
local all all trust`;

const IS_TLS = `SELECT CASE WHEN ssl THEN 'tls' ELSE 'plain' END AS kind FROM pg_stat_ssl WHERE pid = pg_backend_pid()`;

describe.skipIf(!pgBin)('a URL', () => {
  let home, port;
  const file = (name) => join(home, name);
  const asOwner = (program, ...args) =>
    execFileSync(program, args, {
      ...CLUSTER_USER,
      cwd: home,
      stdio: 'pipe',
      env: { PATH: `${pgBin}:${process.env.PATH}` },
    });
  const pgCtl = (...args) => asOwner(join(pgBin, 'pg_ctl'), '-D', 'data', '-l', 'log', '-w', ...args);
  const urlOf = (rest) => `postgres://${rest.replace('PORT', port).replaceAll('HOME', home)}`;
  const as = (user, query = '', host = '127.0.0.1') => `${user}:a+b@${host}:PORT/postgres?${query}`;
  const psql = (url, sql) => runProgram(join(pgBin, 'psql'), ['-XAtwc', sql, url]);

  function selfSign(name, subject) {
    const key = [
      '-newkey',
      'ec',
      '-pkeyopt',
      'ec_paramgen_curve:prime256v1',
      '-nodes',
      '-keyout',
      `${name}.key`,
    ];
    asOwner('openssl', 'req', '-x509', ...key, '-subj', `/CN=${subject}`, '-out', `${name}.crt`);
  }

  async function compare(rest, expected, env = {}) {
    for (const [name, value] of Object.entries({ HOME: 'HOME/empty', ...env })) {
      vi.stubEnv(name, value.replace('HOME', home));
    }
    const url = urlOf(rest);
    const theirs = await psql(url, IS_TLS);
    const ours = await (async () => {
      const client = await openClient(parseServerAddress(url));
      return (await client.query(IS_TLS).finally(() => client.end())).rows[0].kind;
    })().catch((error) => {
      expect(error.help).toBeTruthy();
      expect(error.message).not.toContain('a+b');
      return 'refused';
    });
    expect({ psql: theirs.status === 0 ? theirs.stdout.trim() : 'refused', advisor: ours }).toEqual({
      psql: expected,
      advisor: expected,
    });
  }

  beforeAll(async () => {
    home = mkdtempSync(join(tmpdir(), 'advisor-test-'));
    if (CLUSTER_USER) chownSync(home, CLUSTER_USER.uid, CLUSTER_USER.gid);
    const listener = createServer().listen(0, '127.0.0.1');
    await once(listener, 'listening');
    ({ port } = listener.address());
    listener.close();

    selfSign('server', '127.0.0.1');
    selfSign('other', '127.0.0.1');
    selfSign('client', 'by_certificate');
    for (const [folder, files] of Object.entries({
      empty: {},
      right: { 'root.crt': 'server.crt', 'postgresql.crt': 'client.crt', 'postgresql.key': 'client.key' },
      wrong: { 'root.crt': 'other.crt' },
    })) {
      mkdirSync(file(`${folder}/.postgresql`), { recursive: true });
      for (const [name, from] of Object.entries(files)) {
        copyFileSync(file(from), file(`${folder}/.postgresql/${name}`));
      }
    }

    asOwner(
      join(pgBin, 'initdb'),
      '-D',
      'data',
      '-U',
      'postgres',
      '--locale=C',
      '--encoding=UTF8',
      '--no-sync',
    );
    writeFileSync(file('data/pg_hba.conf'), HBA);
    writeFileSync(
      file('data/postgresql.conf'),
      `port = ${port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = '${home}'\nfsync = off\nssl = on
      ssl_cert_file = '../server.crt'\nssl_key_file = '../server.key'\nssl_ca_file = '../client.crt'`,
    );
    pgCtl('start');
    const roles = ['only_tls', 'only_plain', 'by_certificate', 'cleartext', 'either'];
    const setup = roles.map((role) => `CREATE ROLE ${role} LOGIN SUPERUSER PASSWORD 'a+b';`).join('');
    expect(await psql(urlOf(as('postgres')), setup + schemaSql() + insertRows(300, 'g % 3'))).toMatchObject({
      status: 0,
    });
  });
  afterEach(() => vi.unstubAllEnvs());
  afterAll(() => {
    pgCtl('stop', '-m', 'immediate');
    rmSync(home, { recursive: true, force: true });
  });

  it.each([
    // sslmode, and then the outcome for either, only_tls and only_plain.
    ['', 'tls', 'tls', 'plain'],
    ['sslmode=disable', 'plain', 'refused', 'plain'],
    ['sslmode=allow', 'plain', 'tls', 'plain'],
    ['sslmode=prefer', 'tls', 'tls', 'plain'],
    ['sslmode=require', 'tls', 'tls', 'refused'],
    ['ssl=true', 'tls', 'tls', 'refused'],
    ['sslmode=verify-ca', 'refused', 'refused', 'refused'],
    ['sslmode=verify-full', 'refused', 'refused', 'refused'],
    ['sslmode=prefer&sslrootcert=HOME/other.crt', 'plain', 'refused', 'plain'],
    ['channel_binding=require', 'tls', 'tls', 'refused'],
  ])('with "%s" follows pg_hba.conf as psql does', async (query, ...outcomes) => {
    for (const [index, user] of ['either', 'only_tls', 'only_plain'].entries()) {
      await compare(as(user, query), outcomes[index]);
    }
  });

  it.each([
    [as('either', 'sslmode=verify-ca&sslrootcert=HOME/server.crt', 'localhost'), 'tls'],
    [as('either', 'sslmode=verify-full&sslrootcert=HOME/server.crt', 'localhost'), 'refused'],
    [as('either', 'sslmode=verify-full&sslrootcert=HOME/server.crt'), 'tls'],
    [as('either', 'sslmode=verify-ca&sslrootcert=HOME/other.crt'), 'refused'],
    [as('either', 'sslmode=require&sslrootcert=HOME/other.crt'), 'refused'],
    [as('either', 'sslmode=require&sslrootcert=HOME/missing.crt'), 'tls'],
    [as('either', 'sslrootcert=system'), 'refused'],
    [as('either', 'sslrootcert=system'), 'tls', { SSL_CERT_FILE: 'HOME/server.crt' }],
    [as('either', 'sslrootcert=system', 'localhost'), 'refused', { SSL_CERT_FILE: 'HOME/server.crt' }],
    [as('either', 'sslrootcert=system&sslmode=require'), 'refused', { SSL_CERT_FILE: 'HOME/server.crt' }],
    [as('either', 'sslmode=verify-full'), 'tls', { HOME: 'HOME/right' }],
    [as('either', 'sslmode=require'), 'refused', { HOME: 'HOME/wrong' }],
    [as('either', 'sslmode=verify-ca'), 'tls', { HOME: 'HOME/wrong', PGSSLROOTCERT: 'HOME/server.crt' }],
    [as('either'), 'plain', { PGSSLMODE: 'disable' }],
    [as('either', 'sslmode=require'), 'tls', { PGSSLMODE: 'disable' }],
    [as('only_plain'), 'refused', { PGREQUIRESSL: '1' }],
    [as('by_certificate'), 'refused'],
    [as('by_certificate'), 'tls', { HOME: 'HOME/right' }],
    [as('by_certificate', 'sslcertmode=disable'), 'refused', { HOME: 'HOME/right' }],
    [
      as('by_certificate', 'sslcert=HOME/right/.postgresql/postgresql.crt'),
      'tls',
      { PGSSLKEY: 'HOME/right/.postgresql/postgresql.key' },
    ],
    [as('postgres', 'channel_binding=require'), 'refused'],
    [as('postgres'), 'refused', { PGCHANNELBINDING: 'require' }],
    [as('cleartext'), 'tls'],
    [as('cleartext', 'channel_binding=require'), 'refused'],
    [as('either', 'channel_binding=require&sslmode=disable'), 'refused'],
    [as('either', 'channel_binding=require&sslmode=allow'), 'refused'],
    [as('either', 'channel_binding=disable'), 'tls'],
    [as('either', 'sslmode=require&sslnegotiation=direct'), 'tls'],
    [as('either', 'sslnegotiation=direct'), 'refused'],
    [as('either', 'sslmode=no-verify'), 'refused'],
    [as('either', 'sslmod=verify-full'), 'refused'],
    ['127.0.0.1:PORT/postgres?user=either&password=a+b', 'tls'],
    ['either@127.0.0.1:PORT?dbname=postgres', 'tls', { PGPASSWORD: 'a+b' }],
    ['either:wrong@127.0.0.1:PORT/postgres', 'refused'],
    ['either:a%2Bb@127.0.0.1:PORT', 'refused'],
    ['postgres@:PORT/postgres?host=HOME&sslmode=verify-full', 'plain'],
  ])('%s is %s, as in psql, given %j', (rest, expected, env = {}) => compare(rest, expected, env));

  it('means the same as --server, as schema.database and as a corpus', async () => {
    const url = urlOf(as('only_tls', 'sslmode=require&channel_binding=require'));
    vi.stubEnv('HOME', file('empty'));
    vi.stubEnv('LIVE_URL', url);
    const config = {
      schema: { database: { urlEnv: 'LIVE_URL' } },
      corpora: { live: { kind: 'database', urlEnv: 'LIVE_URL' } },
    };
    expect((await run({ server: url }, { config })).corpora).toMatchObject([{ name: 'live' }]);
  });

  it('gets a help that fits the cause', async () => {
    vi.stubEnv('HOME', file('empty'));
    const failure = (query) => failureOf(() => openClient(parseServerAddress(urlOf(as('either', query)))));
    expect(await failure('sslmode=verify-ca')).toMatchObject({
      message: containing('root.crt does not exist'),
    });
    expect(await failure('sslrootcert=system')).toMatchObject({
      help: containing('sslrootcert names the authority'),
    });
    expect(await failure('sslmod=require')).toMatchObject({ help: containing('did you mean sslmode') });
    expect(await failure('require_auth=scram-sha-256')).toMatchObject({
      message: containing('not supported'),
    });
  });

  it('falls back only under prefer, on a server without TLS', async () => {
    pgCtl('restart', '-o', '-c ssl=off');
    await compare(as('either'), 'plain');
    await compare(as('either', 'sslmode=require'), 'refused');
    await compare(as('either', 'channel_binding=require'), 'refused');
  });
});
