// One server, one small project and one temporary folder, and ways to look at what runs leave in them.
import { execFileSync, spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import pg from 'pg';
import { startCluster } from '../../dist/postgres/sandbox/cluster.js';
import { inProject } from '../support.js';

const CLI = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

const FILES = {
  'advisor.yaml': `schema: { file: schema.sql }\nqueries: { recall: { sql: recall.sql } }
corpora: { tiny: { kind: adversarial, inScope: 200, decoys: 200 } }`,
  'schema.sql': `CREATE EXTENSION vector;
CREATE TABLE notes (id bigserial PRIMARY KEY, tenant text NOT NULL, embedding vector(32));
CREATE INDEX notes_hnsw ON notes USING hnsw (embedding vector_cosine_ops);`,
  'recall.sql': 'SELECT id FROM notes WHERE tenant = $2 ORDER BY embedding <=> $1 LIMIT 10',
  'candidates/exact.sql': 'CREATE INDEX notes_tenant ON notes (tenant); DROP INDEX notes_hnsw;',
  'candidates/broken.sql': 'DROP INDEX missing;',
};

/** Databases that no run may change. The second is named just as advisor names its own. */
const OTHER_DATABASES = ['production', 'advisor_sandbox_0123456789ab_1'];

export async function withEnvironment(pgBin, work) {
  const cluster = await startCluster(pgBin);
  const admin = new pg.Client(cluster.address);
  try {
    await admin.connect();
    return await inProject(FILES, async (root) => {
      const environment = new Environment(root, pgBin, cluster.address.host, admin);
      await environment.setUp();
      return work(environment);
    });
  } finally {
    await admin.end();
    await cluster.stop();
  }
}

class Environment {
  constructor(root, pgBin, host, admin) {
    Object.assign(this, { root, pgBin, host, admin });
    [this.temp, this.cache, this.out] = ['tmp', 'cache', 'out'].map((name) => join(root, name));
  }

  async setUp() {
    for (const folder of [this.temp, this.cache, this.out]) mkdirSync(folder);
    for (const name of OTHER_DATABASES) {
      await this.admin.query(`CREATE DATABASE ${name}`);
      const rows = 'CREATE TABLE kept AS SELECT g, md5(g::text) FROM generate_series(1, 1000) AS g';
      execFileSync(join(this.pgBin, 'psql'), ['-Xc', rows, this.urlOf(name)]);
    }
  }

  urlOf(database) {
    return `postgres://postgres@/${database}?host=${encodeURIComponent(this.host)}`;
  }

  /** Starts the command, in a process group of its own. */
  start(args) {
    const child = spawn(process.execPath, [CLI, ...args, '--verbose', '--server', this.urlOf('production')], {
      cwd: this.root,
      env: { ...process.env, TMPDIR: this.temp, ADVISOR_CACHE_DIR: this.cache },
      detached: true,
    });
    const run = { child, stdout: '', stderr: '', startedAt: performance.now() };
    for (const name of ['stdout', 'stderr']) child[name].on('data', (chunk) => (run[name] += chunk));
    run.ended = once(child, 'close').then(([status, signal]) => ({ status, signal, at: performance.now() }));
    return run;
  }

  async databases() {
    const { rows } = await this.admin.query(`SELECT datname FROM pg_database WHERE datname LIKE 'advisor%'`);
    return rows.map(({ datname }) => datname).filter((name) => !OTHER_DATABASES.includes(name));
  }

  /** Lists temporary files and folders. `jiti` is the lasting cache of node-pg-migrate's loader, so it does not count. */
  files() {
    const hidden = [this.root, this.cache, this.out, join(this.out, 'run')]
      .filter((folder) => statSync(folder, { throwIfNoEntry: false }))
      .flatMap((folder) => readdirSync(folder).filter((name) => name.startsWith('.')));
    return [...readdirSync(this.temp).filter((name) => name !== 'jiti'), ...hidden];
  }

  /** What a reader finds in the output folder, with each run of digits made alike, as versions are times. */
  output() {
    return readdirSync(this.out, { recursive: true })
      .filter((name) => !/(^|\/)\./.test(name) && statSync(join(this.out, name)).isFile())
      .sort()
      .map((name) => ({ name: name.replace(/\d+/g, '0'), text: readFileSync(join(this.out, name), 'utf8') }));
  }

  clearOutput() {
    for (const name of readdirSync(this.out)) rmSync(join(this.out, name), { recursive: true });
  }

  /** A checksum of each other database's dump, without the key that pg_dump draws anew each time. */
  checksums() {
    return OTHER_DATABASES.map((name) => {
      const dump = execFileSync(join(this.pgBin, 'pg_dump'), ['--create', this.urlOf(name)], {
        encoding: 'utf8',
      });
      return createHash('sha256')
        .update(dump.replace(/^\\(un)?restrict .*/gm, ''))
        .digest('hex');
    });
  }
}
