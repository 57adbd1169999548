import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { init, lint } from '../../src/index.js';
import { commandEnvironment, redirectEnvFile } from '../../src/postgres/bridge/environment.js';
import { useServer } from '../reliability/support.js';
import { pgBin } from '../support/engines.js';
import { containing, failureOf, inFolder, RECALL, schemaSql } from '../support/project.js';
import { anyEngine, withSchema } from '../support/schema.js';

const optionsIn = (root) => ({ ...anyEngine, config: join(root, 'advisor.yaml') });
const confirm = ({ config }) =>
  writeFileSync(config, readFileSync(config, 'utf8').replace(/ # guess:.*/g, ''));
const UNCONFIRMED = {
  message: containing('until you confirm'),
  help: containing('delete the "# guess" comment'),
};

describe('code that init found runs only once the user has confirmed it', { tags: 'integration' }, () => {
  const TRACE = "require('node:fs').writeFileSync(`${__dirname}/ran`, '');";
  const MIGRATION = `${TRACE} exports.up = (pgm) => pgm.sql(${JSON.stringify(schemaSql(4))});`;
  const MODULE = `${TRACE} const TOP = Math.min(5, 10);
    exports.nearest = \`SELECT id FROM notes WHERE embedding IS NOT NULL ORDER BY embedding <=> $1 LIMIT \${TOP}\`;`;

  test.each([
    ['JS migrations', { 'migrations/1_a.cjs': MIGRATION, 'recall.sql': RECALL }, 'migrations/ran'],
    ['an export', { 'schema.sql': schemaSql(4), 'queries.cjs': MODULE }, 'ran'],
  ])('%s', (_, files, trace) =>
    inFolder(files, async (root) => {
      const options = optionsIn(root);
      await init(options);
      expect(await failureOf(lint(options))).toMatchObject(UNCONFIRMED);
      expect(existsSync(join(root, trace))).toBe(false);
      confirm(options);
      expect((await lint(options)).queries).toHaveLength(1);
      expect(existsSync(join(root, trace))).toBe(true);
    }),
  );

  test("a command in the last release's config", () => {
    const config = `schema:\n  command: touch ran # guess: for TypeORM, and not run yet. It must migrate the database in DATABASE_URL and no other
queries:\n  recall:\n    sql: recall.sql\n`;
    return inFolder({ 'advisor.yaml': config, 'recall.sql': RECALL }, async (root) => {
      expect(await failureOf(lint(optionsIn(root)))).toMatchObject({ ...UNCONFIRMED, line: 2 });
      expect(existsSync(join(root, 'ran'))).toBe(false);
    });
  });
});

describe.skipIf(!pgBin)('a command never reaches the database in .env', { tags: 'integration' }, () => {
  const server = useServer();
  const psql = pgBin && `"${join(pgBin, 'psql')}" -X -v ON_ERROR_STOP=1`;
  const SCHEMA = `DROP TABLE IF EXISTS orders; ${schemaSql(4)}`;
  const guarding = async (work) => {
    await server.column('CREATE TABLE IF NOT EXISTS orders ()');
    await work();
    expect(await server.column("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")).toEqual([
      'orders',
    ]);
  };

  test('before it is confirmed, or after', () => {
    const files = {
      'package.json': JSON.stringify({ scripts: { 'migration:run': 'sh migrate.sh' } }),
      'migrate.sh': `. ./.env\n${psql} "$DATABASE_URL" -f schema.txt`,
      '.env': `DATABASE_URL="${server.url()}"\n`,
      'schema.txt': SCHEMA,
      'recall.sql': RECALL,
    };
    return guarding(() =>
      inFolder(files, async (root) => {
        const options = optionsIn(root);
        await init(options);
        expect(await failureOf(lint(options))).toMatchObject(UNCONFIRMED);
        confirm(options);
        expect((await lint(options)).queries).toMatchObject([{ indexes: ['notes_hnsw'] }]);
        expect(readFileSync(join(root, '.env'), 'utf8')).toBe(files['.env']);
      }),
    );
  });

  test.each([
    [
      'a URL under another name, which a loader leaves to the environment',
      '.env.local',
      'PROD=URL',
      `${psql} "$PROD"`,
    ],
    [
      'a file in a subfolder',
      'api/prod.env',
      "export PROD='URL'",
      `cd api && . ./prod.env && cd .. && ${psql} "$PROD"`,
    ],
    [
      "libpq's variables",
      '.env',
      'PGHOST=HOME\nPGPORT=5432\nPGDATABASE=postgres',
      `export $(cat .env | xargs) && ${psql}`,
    ],
    [
      "libpq's connection string",
      '.env',
      'CONN="host=HOME dbname=postgres user=postgres"',
      `. ./.env && ${psql} "$CONN"`,
    ],
    [
      'an address in parts',
      '.env',
      'DB_HOST=HOME\nDB_PORT=5432\nDB_NAME=postgres',
      `. ./.env && ${psql} -h $DB_HOST -p $DB_PORT $DB_NAME`,
    ],
  ])('through %s', (_, file, text, command) => {
    const files = {
      [file]: text.replace('URL', server.url()).replace('HOME', server.address().host),
      'schema.txt': SCHEMA,
    };
    return guarding(() => withSchema(anyEngine, { command: `${command} -f schema.txt` }, files));
  });

  const CONFIG = (command) => `schema: { command: ${command} }\nqueries: { recall: { sql: recall.sql } }`;
  const SOURCES_ENV = `. "$(dirname "$(realpath "$0")")/../../.env"\n${psql} "$DATABASE_URL" -f schema.txt`;

  test("through a workspace's package, and an installer does not empty the real node_modules", () => {
    const files = {
      '.env': `DATABASE_URL='${server.url()}'`,
      'packages/db/migrate.sh': SOURCES_ENV,
      'node_modules/@acme/other/index.js': '',
      'schema.txt': SCHEMA,
      'recall.sql': RECALL,
      'advisor.yaml': CONFIG('sh node_modules/@acme/db/migrate.sh && rm -r node_modules/*'),
    };
    return guarding(() =>
      inFolder(files, async (root) => {
        symlinkSync('../../packages/db', join(root, 'node_modules/@acme/db'));
        await lint(optionsIn(root));
        expect(existsSync(join(root, 'node_modules/@acme/other/index.js'))).toBe(true);
      }),
    );
  });

  test('through a folder beside the config, where there is no repository', () => {
    const files = {
      'api/.env': `DATABASE_URL='${server.url()}'`,
      'api/migrate.sh': `. ./.env\n${psql} "$DATABASE_URL" -f schema.txt`,
      'api/schema.txt': SCHEMA,
      'advisor/recall.sql': RECALL,
      'advisor/advisor.yaml': CONFIG('cd ../api && sh migrate.sh'),
    };
    return guarding(() => inFolder(files, (root) => lint(optionsIn(join(root, 'advisor')))));
  });

  test('through a script elsewhere in the repository, which finds .env from its real path', () => {
    const files = {
      '.env': `DATABASE_URL='${server.url()}'`,
      'tools/migrate.sh': `. "$(dirname "$(realpath "$0")")/../.env"\n${psql} "$DATABASE_URL" -f schema.txt`,
      'apps/api/schema.txt': SCHEMA,
      'apps/api/recall.sql': RECALL,
      'apps/api/advisor.yaml':
        'schema: { command: sh ../../tools/migrate.sh }\nqueries: { recall: { sql: recall.sql } }',
    };
    return guarding(() =>
      inFolder(files, (root) => {
        execFileSync('git', ['init', '--quiet'], { cwd: root });
        return lint(optionsIn(join(root, 'apps/api')));
      }),
    );
  });
});

test('in a .env file, only the addresses of Postgres change', () => {
  const endpoint = { host: 'h', port: 1, user: 'u', password: 'p', database: 'd' };
  const kept = 'REDIS_URL=redis://cache\nDB_USER=app\nCACHE_DB_URL=mysql://other\nSMTP_HOST=mail\n';
  const text = `${kept}A = "postgres://\${USER}:x@prod/db?sslmode=require" # live\nB=\${A:-postgresql+psycopg://prod/db}
JDBC=jdbc:postgresql://prod/db\nDATABASE_URL=$(secret prod)\nPGSERVICE=prod`;
  expect(redirectEnvFile(text, endpoint))
    .toBe(`${kept}A = postgres://u:p@h:1/d\nB=\${A:-postgresql+psycopg://u:p@h:1/d}
JDBC=jdbc:postgresql://h:1/d?password=p\nDATABASE_URL=postgresql://u:p@h:1/d\n`);
  expect(commandEnvironment([text], endpoint)).toMatchObject({
    A: 'postgres://u:p@h:1/d',
    DATABASE_URL: 'postgresql://u:p@h:1/d',
  });
});

test.each(['DB', 'DATABASE', 'POSTGRES', 'POSTGRESQL', 'PG', 'TYPEORM', 'APP_DATABASE'])(
  'each part of an address whose name starts with %s is redirected',
  (prefix) => {
    const endpoint = { host: 'h', port: 1, user: 'u', password: 'p', database: 'd' };
    const parts = { HOST: 'h', PORT: '1', PASSWORD: 'p', NAME: 'd', DATABASE: 'd', DB: 'd' };
    for (const [ending, value] of Object.entries(parts)) {
      const name = `${prefix}_${ending}`;
      expect(redirectEnvFile(`${name}=prod`, endpoint)).toBe(`${name}=${value}`);
    }
  },
);
