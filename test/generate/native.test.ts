// The migration for each ORM and query builder, under its real runner, with hostile names and tenants.
// @module-tag integration
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { afterAll, beforeAll, describe, expect, it } from 'vitest';
import { identifier } from '../../src/sql/index.js';
import { server } from '../support/engines.js';
import {
  AWKWARD,
  evaluateIn,
  generateIn,
  indexedScopes,
  psql,
  succeeded,
  withProduction,
} from '../support/production.js';
import { inFolder, makeFolder, projectFiles } from '../support/project.js';
import { connect } from '../support/schema.js';
import { isInstalled, STACKS } from './stacks.js';

const NAMES = { table: 'No`tes ${x} #{y} :z é', scope: 'Ten`ant ${x} 5% :z \\ 雪' };
const [TABLE, SCOPE] = [NAMES.table, NAMES.scope].map(identifier);

/** A function's body spans lines, and must arrive as it is. */
const BODY = `\n  -- \`\${a}\` #{b} """ 100% %s :c ? \\n\n\tSELECT '"'::text\n`;

const PROJECT = projectFiles({
  config: { bars: { recall: 0.5 } },
  files: {
    'schema.sql': `CREATE EXTENSION vector;
      CREATE TABLE ${TABLE} (id bigserial PRIMARY KEY, ${SCOPE} text NOT NULL, content text NOT NULL, embedding vector(32));
      CREATE INDEX notes_hnsw ON ${TABLE} USING hnsw (embedding vector_cosine_ops);`,
    'recall.sql': `SELECT id FROM ${TABLE} WHERE ${SCOPE} = $2 ORDER BY embedding <=> $1 LIMIT 20`,
  },
  candidates: {
    fix: `CREATE FUNCTION quote() RETURNS text LANGUAGE sql AS $$${BODY}$$;
      -- advisor: for-each ${SCOPE} min-rows=100
      CREATE INDEX ON ${TABLE} USING hnsw (embedding vector_cosine_ops) WHERE ${SCOPE} = :'${NAMES.scope}';
      CREATE INDEX notes_tenant ON ${TABLE} (${SCOPE});
      DROP INDEX notes_hnsw;`,
  },
});

const fill = (client, tenants, rows) =>
  client.query(
    `INSERT INTO ${TABLE} (${SCOPE}, content, embedding)
     SELECT tenant, '', array_fill(g, '{32}')::vector FROM unnest($1::text[]) AS tenant, generate_series(1, ${rows}) AS g`,
    [tenants],
  );

/** Runs `up` while an open write holds its first build up. Writes must go on meanwhile. `during` gets the builder's pid. */
async function upUnderWrites({ url, client, column }, up, during = async () => {}) {
  const writer = await connect(url);
  await writer.query('BEGIN');
  await fill(writer, ['late'], 1);
  const done = up();
  const waiting = `SELECT pid FROM pg_stat_activity WHERE datname = current_database()
    AND wait_event_type = 'Lock' AND query ~ 'INDEX CONCURRENTLY'`;
  await expect.poll(() => column(waiting), { timeout: 120_000 }).toHaveLength(1);
  await fill(client, ['meanwhile'], 1);
  await during((await column(waiting))[0], done);
  await writer.query('COMMIT');
  await writer.end();
  return done;
}

describe.skipIf(!server)('the migration for', () => {
  let evaluated;
  beforeAll(async () => {
    evaluated = makeFolder(PROJECT);
    await evaluateIn(evaluated);
  });
  afterAll(() => rmSync(evaluated, { recursive: true, force: true }));

  it.for(Object.keys(STACKS))(
    '%s survives an interruption, follows the tenants, and can be undone',
    (id, { skip }) => {
      if (!isInstalled(id)) skip();
      const stack = STACKS[id];
      return inFolder(stack.files(NAMES), (root) =>
        withProduction('', async (production) => {
          const { url, client, column, indexes } = production;
          const up = () => stack.up(url, root);
          const down = ({ files }) =>
            stack.down?.(url, root) ??
            psql(
              url,
              files.find((file) => file.includes('/down/')),
            );
          const scopes = () => indexedScopes(production, TABLE, SCOPE);
          const expectEmptyDiff = async () => expect((await stack.diff?.(url, root)) ?? '').toBe('');
          cpSync(evaluated, root, { recursive: true });
          succeeded(await up());
          await client.query(`SET lock_timeout = '30s'`);
          await fill(client, AWKWARD, 100);
          await fill(client, ['small'], 10);

          const first = await generateIn(root, { url, candidate: 'fix' });
          expect(first).toMatchObject({ outcome: 'written', format: id });
          expect(dirname(first.files[0])).toBe(join(root, stack.folder));
          const start = readFileSync(first.files[0], 'utf8').split('\n').slice(0, 30).join('\n');
          expect(start).toMatch(/gets as few as[^]*CREATE INDEX CONCURRENTLY/);

          const interrupted = await upUnderWrites(production, up, async (pid, done) => {
            await column('SELECT pg_cancel_backend($1)', [pid]);
            await done;
          });
          expect(interrupted.status).not.toBe(0);
          expect(await indexes()).toEqual(
            expect.arrayContaining(['notes_hnsw', expect.stringMatching(/ INVALID$/)]),
          );
          succeeded(await upUnderWrites(production, up));
          expect(await scopes()).toEqual(AWKWARD.toSorted());
          expect(await indexes()).toHaveLength(AWKWARD.length + 1);
          expect(await column(`SELECT prosrc FROM pg_proc WHERE proname = 'quote'`)).toEqual([BODY]);
          await expectEmptyDiff();

          const built = await indexes();
          await client.query(`DELETE FROM ${TABLE} WHERE ${SCOPE} = $1`, [AWKWARD[3]]);
          await fill(client, ['small'], 100);
          const second = await generateIn(root, { url });
          succeeded(await up());
          expect(await scopes()).toEqual([...AWKWARD.toSpliced(3, 1), 'small'].sort());
          expect(await indexes()).toHaveLength(built.length);
          await expectEmptyDiff();

          succeeded(await down(second));
          expect(await indexes()).toEqual(built);
          succeeded(await down(first));
          expect(await indexes()).toEqual(['notes_hnsw']);
        }),
      );
    },
  );
});
