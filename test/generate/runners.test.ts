// The files for other runners, under those runners themselves.
// @module-tag integration
import { existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { ROOT } from '../support/cli.js';
import { server } from '../support/engines.js';
import {
  evaluateIn,
  FIRST,
  generateIn,
  migratedProject,
  runProgram,
  succeeded,
  SWAP,
  withProduction,
} from '../support/production.js';
import { inFolder, insertRows, schemaSql } from '../support/project.js';

const MODULES = join(ROOT, 'test/runners/node_modules');
const isInstalled = existsSync(MODULES);
if (process.env.CI && !isInstalled) {
  throw new Error('In CI the runners must be there: run npm ci in test/runners.');
}

const SQL = schemaSql();
const program = (name, args, root, env = {}) =>
  runProgram(join(MODULES, '.bin', name), args, { cwd: root, env: { HOME: root, ...env } });
/** These want a host name even beside a socket. */
const withHost = (url) => `${url.replace('@/', '@localhost/')}&sslmode=disable`;

/**
 * npm has Prisma's engine only as WebAssembly, behind a driver adapter. That adapter cuts a file at every
 * semicolon and cannot read the type name, so it is made to do both as the native engine does.
 */
const PRISMA_CONFIG = `import { PrismaPg } from '@prisma/adapter-pg';
import pg from 'pg';

const [NAME, CHAR, TEXT] = [19, 18, 25];
const { addFields } = pg.Result.prototype;
pg.Result.prototype.addFields = function (fields) {
  for (const field of fields) if ([NAME, CHAR].includes(field.dataTypeID)) field.dataTypeID = TEXT;
  addFields.call(this, fields);
};

class Adapter extends PrismaPg {
  async connect() {
    const connection = await super.connect();
    connection.executeScript = async (script) => void (await connection.client.query(script));
    return connection;
  }
}

export default {
  experimental: { adapter: true },
  engine: 'js',
  schema: 'schema.prisma',
  adapter: async () => new Adapter({ connectionString: process.env.DATABASE_URL, max: 1 }),
};`;

const RUNNERS = {
  dbmate: {
    files: { 'migrations/001_notes.sql': `-- migrate:up\n${SQL}\n-- migrate:down\n` },
    up: (url, root) =>
      program(
        'dbmate',
        ['-u', url.replace('host=', 'socket='), '-d', 'migrations', '--no-dump-schema', 'migrate'],
        root,
      ),
    down: (url, root) =>
      program(
        'dbmate',
        ['-u', url.replace('host=', 'socket='), '-d', 'migrations', '--no-dump-schema', 'down'],
        root,
      ),
  },
  Prisma: {
    files: {
      'migrations/0_init/migration.sql': SQL,
      'schema.prisma': 'datasource db {\n  provider = "postgresql"\n  url = env("DATABASE_URL")\n}\n',
      'prisma.config.ts': PRISMA_CONFIG,
    },
    up: (url, root) =>
      program('prisma', ['migrate', 'deploy'], root, { DATABASE_URL: url, CHECKPOINT_DISABLE: '1' }),
  },
  Supabase: {
    schema: { migrations: 'supabase/migrations', supabase: false },
    files: { 'supabase/migrations/20240101000000_notes.sql': SQL },
    up: (url, root) =>
      program('supabase', ['migration', 'up', '--yes', `--remote=${withHost(url)}`], root, {
        DO_NOT_TRACK: '1',
        SUPABASE_NO_UPDATE_NOTIFIER: '1',
      }),
  },
};

describe.skipIf(!server || !isInstalled)('the real runner of', () => {
  it.each(Object.entries(RUNNERS))('%s applies what was written for it', (_, runner) => {
    const { schema = { migrations: 'migrations' }, files, up, down } = runner;
    const project = migratedProject({
      config: { schema },
      files: { ...files, [FIRST]: undefined },
      candidates: { fix: SWAP },
    });
    return inFolder(project, async (root) => {
      await evaluateIn(root);
      symlinkSync(MODULES, join(root, 'node_modules'));
      await withProduction('', async ({ url, client, indexes, settings }) => {
        succeeded(await up(url, root));
        await client.query(insertRows(250, `'real-' || g % 2`));
        const { files: written } = await generateIn(root);

        succeeded(await up(url, root));
        expect(await indexes()).toEqual(['notes_wide']);
        expect(await settings()).toEqual(['hnsw.iterative_scan=strict_order']);

        for (let left = down ? written.length : 0; left > 0; left--) succeeded(await down(url, root));
        if (down) expect([await indexes(), await settings()]).toEqual([['notes_hnsw'], []]);
      });
    });
  });
});
