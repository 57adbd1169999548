// Settings, functions and what is left to the application.
// @module-tag integration
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { formatReport } from '../../src/index.js';
import { server } from '../support/engines.js';
import {
  evaluateIn,
  generateIn,
  ITERATIVE,
  migratedProject,
  nodePgMigrate,
  squawk,
  STORED,
  succeeded,
  withProduction,
} from '../support/production.js';
import { containing, inFolder, schemaSql } from '../support/project.js';

/** Generates for the one candidate, whether or not it is the best. */
const generated = (project, work, options = {}) =>
  inFolder(migratedProject(project), async (root) => {
    await evaluateIn(root);
    return work(
      await generateIn(root, { candidate: 'fix', out: `${root}/out`, ...options }),
      `${root}/out`,
      root,
    );
  });

describe('where only the application must change', () => {
  const files = {
    'recall.sql':
      'SELECT id FROM notes WHERE tenant = %(tenant)s AND embedding IS NOT NULL ORDER BY embedding <=> %(q)s LIMIT 20',
  };

  it('writes nothing, and prints the fallback with its own placeholders', () =>
    generated({ files, candidates: { fix: '-- advisor: fallback exact' } }, (result) => {
      expect(result).toMatchObject({ outcome: 'no-migration', files: [], rehearsal: null });
      expect(result.application).toEqual([
        { query: 'recall', file: 'recall.sql', kind: 'fallback', sql: containing('tenant = %(tenant)s') },
      ]);
      expect(formatReport(result, 'text')).toContain(
        'No migration is needed: fix changes only the application',
      );
      expect(formatReport(result, 'markdown')).toContain(`\`\`\`sql\n${result.application[0].sql}\n\`\`\``);
    }));

  it.each([
    ['that it already makes', { settings: { 'hnsw.iterative_scan': 'off' } }, ITERATIVE],
    ['that would bend every other plan', {}, 'SET LOCAL enable_indexscan = off;'],
  ])('leaves it a setting %s', (_, query, sql) =>
    generated({ query, candidates: { fix: sql } }, ({ outcome, application }) => {
      expect(outcome).toBe('no-migration');
      expect(application).toMatchObject([{ kind: 'setting', sql }]);
    }),
  );
});

describe.skipIf(!server)('a stored setting', () => {
  it('goes to a role that logs in, and else to the database', () => {
    const grant = (role) => `CREATE ROLE ${role} LOGIN; GRANT SELECT ON notes TO ${role};`;
    const project = {
      schema: schemaSql() + grant('searcher'),
      query: { role: 'searcher' },
      candidates: { fix: ITERATIVE },
    };
    // The role is made first, because a sandbox's own role may outlive it while other tests use the server.
    return withProduction(`${schemaSql()} CREATE ROLE searcher;`, async ({ url, client, settings }) => {
      await generated(
        project,
        async ({ notes }, out) => {
          expect(notes).toEqual([containing('every HNSW search of searcher in this database')]);
          succeeded(await nodePgMigrate(url, out, 'up'));
          expect(await settings()).toEqual(['hnsw.iterative_scan=strict_order']);
          succeeded(await nodePgMigrate(url, out, 'down'));

          await client.query('ALTER ROLE searcher LOGIN');
          succeeded(await nodePgMigrate(url, out, 'up'));
          expect(await settings()).toEqual(['searcher hnsw.iterative_scan=strict_order']);
          succeeded(await nodePgMigrate(url, out, 'down'));
          expect(await settings()).toEqual([]);
        },
        { store: true },
      );
    });
  });

  it('of a role goes back to what the migration before gave it', () => {
    const schema = `${schemaSql()} CREATE ROLE reader LOGIN; GRANT SELECT ON notes TO reader;`;
    const fix = (value) => `${ITERATIVE} SET hnsw.ef_search = ${value};`;
    return inFolder(
      migratedProject({
        schema,
        query: { role: 'reader' },
        candidates: { first: fix(100), second: fix(200) },
      }),
      async (root) => {
        for (const candidate of ['first', 'second']) {
          await evaluateIn(root);
          await generateIn(root, { candidate, store: true });
        }
        // Production's role has a name of its own so that the sandbox's stays as it is.
        const folder = join(root, 'migrations');
        for (const name of readdirSync(folder)) {
          const text = readFileSync(join(folder, name), 'utf8');
          writeFileSync(join(folder, name), text.replaceAll('reader', 'live_reader'));
        }
        await withProduction('', async ({ url, settings }) => {
          succeeded(await nodePgMigrate(url, folder, 'up'));
          expect(await settings()).toContain('live_reader hnsw.ef_search=200');
          succeeded(await nodePgMigrate(url, folder, 'down'));
          expect(await settings()).toEqual([
            'live_reader hnsw.ef_search=100',
            'live_reader hnsw.iterative_scan=strict_order',
          ]);
        });
      },
    );
  });

  it('gets its old value back from down', () => {
    const schema = `${schemaSql()} DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET hnsw.max_scan_tuples = 10', current_database()); END $$;`;
    return generated(
      { schema, candidates: { fix: `${STORED} ALTER DATABASE app SET hnsw.max_scan_tuples = 30000;` } },
      (_, out) =>
        withProduction(schema, async ({ url, settings }) => {
          succeeded(await nodePgMigrate(url, out, 'up'));
          expect(await settings()).toEqual([
            'hnsw.iterative_scan=strict_order',
            'hnsw.max_scan_tuples=30000',
          ]);
          succeeded(await nodePgMigrate(url, out, 'down'));
          expect(await settings()).toEqual(['hnsw.max_scan_tuples=10']);
        }),
    );
  });
});

describe.skipIf(!server)('other objects', () => {
  const schema = `${schemaSql()}
CREATE FUNCTION search(q vector, t text) RETURNS TABLE (id bigint) LANGUAGE sql STABLE AS $$
  SELECT id FROM notes -- as \`\${written}\` \\ here
  WHERE tenant = t AND embedding IS NOT NULL AND content <> 'two
lines' ORDER BY embedding <=> q LIMIT 20
$$;`;
  const fix = `ALTER FUNCTION search SET hnsw.iterative_scan = strict_order;
    CREATE EXTENSION pg_trgm;
    CREATE STATISTICS notes_stats ON tenant, content FROM notes;
    CREATE FUNCTION helper() RETURNS bigint LANGUAGE sql AS 'SELECT count(*) FROM notes';
    REINDEX INDEX notes_hnsw;`;
  const project = {
    schema,
    files: { 'recall.sql': 'SELECT id FROM search($1, $2)' },
    query: { params: { 1: 'vector', 2: { scope: 'tenant' } } },
    candidates: { fix },
  };
  const STATE = `SELECT pg_get_functiondef(oid) FROM pg_proc WHERE proname IN ('search', 'helper') UNION ALL SELECT stxname FROM pg_statistic_ext ORDER BY 1`;

  it('are changed to the byte, and changed back', () =>
    generated(project, async ({ notes }, out, root) => {
      expect(notes).toEqual([expect.stringMatching(/^notes_hnsw_\w{8} takes the place of notes_hnsw/)]);
      const { files } = await generateIn(root, { candidate: 'fix', as: 'sql', out: `${root}/sql` });
      expect(await squawk(files)).toEqual([]);

      const expected = await withProduction(schema + fix, ({ column }) => column(STATE));
      await withProduction(schema, async ({ url, client, column }) => {
        const start = await column(STATE);
        succeeded(await nodePgMigrate(url, out, 'up'));
        expect(await column(STATE)).toEqual(expected);
        succeeded(await nodePgMigrate(url, out, 'down'));
        expect(await column(STATE)).toEqual(start);

        await client.query(`ALTER FUNCTION search SET work_mem = '9MB'`);
        expect((await nodePgMigrate(url, out, 'up')).output).toMatch(
          /error: public\.search\(.* has another body or other settings/,
        );
      });
    }));
});

it("sizes each table's builds on rows of its own, and keeps the memory that the candidate asks for", () => {
  const schema = `${schemaSql()} CREATE TABLE pages (id bigserial PRIMARY KEY, embedding vector(256));`;
  const queries = { recall: { sql: 'recall.sql' }, pages: { sql: 'pages.sql' } };
  const fix = `SET maintenance_work_mem = '1GB'; CREATE INDEX ON notes (tenant); DROP INDEX notes_hnsw;
    CREATE INDEX ON pages USING hnsw (embedding vector_cosine_ops);`;
  const files = { 'pages.sql': 'SELECT id FROM pages ORDER BY embedding <=> $1 LIMIT 10' };
  return generated(
    { schema, config: { queries }, files, candidates: { fix } },
    ({ migration: [{ text }] }) => {
      expect(text.replaceAll('\n//', '')).toMatch(/rows of public\.notes\..*rows of public\.pages\./);
      const [, bytesPerRow] = /pg_size_bytes\('1GB'\),\n.* (\d+) \* max.*\n.*\n.*'public\.pages'/.exec(text);
      expect(Number(bytesPerRow)).toBeGreaterThan(256 * 4);
    },
  );
});

it('builds an index of its own making again under another name, and not a second time beside it', () => {
  const create = 'CREATE INDEX ON notes USING hnsw (embedding vector_cosine_ops) WITH (m = 20);';
  const candidates = { fix: `${create} DROP INDEX notes_hnsw; ${STORED}` };
  return inFolder(migratedProject({ candidates }), async (root) => {
    const round = async (sql) => {
      writeFileSync(join(root, 'candidates/fix.sql'), sql);
      await evaluateIn(root);
      const { migration, notes } = await generateIn(root, { candidate: 'fix' });
      return { notes, built: /CONCURRENTLY IF NOT EXISTS (\w+)/.exec(migration[0]?.text)?.[1] };
    };
    const { built } = await round(candidates.fix);
    expect(await round(create)).toEqual({ built: undefined, notes: [`The schema already has ${built}.`] });
    const again = await round(`DROP INDEX ${built}; ${create}`);
    expect(again.built).toMatch(/^notes_embedding_/);
    expect(again.built).not.toBe(built);
  });
});
