// @module-tag integration
import { chownSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { CLUSTER_USER } from '../../src/postgres/cleanup/temp-files.js';
import { openSandbox } from '../../src/postgres/sandbox/sandbox.js';
import { startProgram } from '../../src/postgres/sandbox/subprocess.js';
import { pgBin } from '../support/engines.js';
import { containing, failureOf, inFolder } from '../support/project.js';
import { connect } from '../support/schema.js';
import { until, useServer } from './support.js';

const pgbouncer = process.env.ADVISOR_TEST_PGBOUNCER;

describe.skipIf(!pgBin || !pgbouncer)('--server through PgBouncer', () => {
  const server = useServer();

  test.each([
    ['transaction', 'postgres'],
    ['session', '*'],
  ])('in %s mode is refused, and no pooled backend is changed or ended', (mode, databases) =>
    inFolder({ users: '"postgres" ""' }, async (folder) => {
      const settings = [
        `[databases]\n${databases} = host=${server.address().host}`,
        `[pgbouncer]\nunix_socket_dir = ${folder}\nlisten_port = 6432\npool_mode = ${mode}`,
        `auth_type = trust\nauth_file = ${join(folder, 'users')}`,
      ];
      writeFileSync(join(folder, 'pgbouncer.ini'), settings.join('\n'));
      if (CLUSTER_USER) chownSync(folder, CLUSTER_USER.uid, CLUSTER_USER.gid);
      const pooler = startProgram(pgbouncer, ['pgbouncer.ini'], { ...CLUSTER_USER, cwd: folder });
      try {
        await until(() => existsSync(join(folder, '.s.PGSQL.6432')));
        const url = `postgres://postgres@/postgres?host=${encodeURIComponent(folder)}&port=6432`;
        const application = await connect(url);
        const [{ pid }] = (await application.query('SELECT pg_backend_pid() AS pid')).rows;
        await application.end();

        expect(await failureOf(openSandbox({ server: url }))).toMatchObject({
          message: containing('connection pooler'),
          help: containing('Postgres itself'),
        });
        expect(await server.column('SELECT pid FROM pg_stat_activity')).toContain(pid);
        expect(await server.column("SELECT pid FROM pg_locks WHERE locktype = 'advisory'")).toEqual([]);
        expect(await server.databases()).toEqual([]);
      } finally {
        pooler.kill();
      }
    }),
  );
});
