// The edits to models, judged by each ORM's own diff against a real database.
// @module-tag integration
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { pythonString } from '../../src/commands/generate/literals.js';
import {
  findDjangoStateIndexes,
  nextDrizzleSnapshot,
  planModelEdit,
} from '../../src/commands/generate/models/index.js';
import { identifier, literal } from '../../src/sql/index.js';
import { server } from '../support/engines.js';
import { succeeded, withProduction } from '../support/production.js';
import { inFolder } from '../support/project.js';
import { isInstalled, STACKS } from './stacks.js';
import { runNode, runPython } from './stacks/programs.js';

const NAMES = { table: 'No`tes ${x} #{y} :z é', scope: 'Ten`ant ${x} 5% :z \\ 雪' };
const TENANTS = [
  'o\'hara "`${process.exit(3)}` {x} é雪',
  'a;b--c,,d\n--> statement-breakpoint\r\n',
  ':name \\:other 100% %s %(x)s ? $1 \\',
];

const scope = identifier(NAMES.scope);
const PER_TENANT = TENANTS.map((tenant, number) => [
  `notes_\`\${${number}}' %s`,
  `USING hnsw (embedding vector_cosine_ops) WITH (m = 24, ef_construction = 80) WHERE ${scope} = ${literal(tenant)} AND embedding IS NOT NULL`,
]);
const OTHERS = [
  ['notes_order', `(${scope}, id DESC, content NULLS FIRST)`],
  ['notes_half', `USING hnsw ((embedding::halfvec(32)) halfvec_cosine_ops) WHERE content LIKE 'a%'`],
  ['notes_bits', 'USING hnsw ((binary_quantize(embedding)::bit(32)) bit_hamming_ops)'],
  ['notes_lists', 'USING ivfflat (embedding) WITH (lists = 1)'],
  ['notes_mixed', `(id, lower(content || ';'), ((content::jsonb ->> 'n')::int))`],
  ['notes_pattern', '(content COLLATE "C" text_pattern_ops) WITH (deduplicate_items = off)'],
];

async function readIndexes(client) {
  await client.query(`SET search_path = ''`);
  const { rows } = await client.query(
    `SELECT relname AS name, substring(pg_get_indexdef(oid) FROM 'USING .*') AS body
     FROM pg_index JOIN pg_class ON oid = indexrelid WHERE indrelid = $1::regclass AND NOT indisunique ORDER BY 1`,
    [`public.${identifier(NAMES.table)}`],
  );
  await client.query('RESET search_path');
  return rows.map((row) => ({ ...row, table: { schema: 'public', name: NAMES.table } }));
}

/** Builds and drops indexes with plain SQL, and returns that as a change. */
async function changeIndexes(client, builds, drops) {
  const before = await readIndexes(client);
  for (const [name, body] of builds) {
    await client.query(`CREATE INDEX ${identifier(name)} ON ${identifier(NAMES.table)} ${body}`);
  }
  for (const name of drops) await client.query(`DROP INDEX ${identifier(name)}`);
  const after = await readIndexes(client);
  const without = (all, others) => all.filter(({ name }) => !others.some((each) => each.name === name));
  return { builds: without(after, before), drops: without(before, after) };
}

async function editModel(kind, root, change) {
  const { edits, byHand } = await planModelEdit(kind, root, change);
  expect(byHand).toEqual([]);
  for (const { file, after } of edits) writeFileSync(join(root, file), after);
}

const inStack = (id, work) =>
  inFolder(STACKS[id].files(NAMES), (root) =>
    withProduction('', async ({ url, client }) => {
      succeeded(await STACKS[id].up(url, root));
      await work({ root, url, client, diff: () => STACKS[id].diff(url, root) });
    }),
  );

/** Makes two changes, the second of which drops some of what the first built. */
async function expectEmptyDiffs({ client, diff }, edit) {
  const first = await changeIndexes(
    client,
    [...PER_TENANT.slice(0, 2), ['notes_brief', '(id)']],
    ['notes_hnsw'],
  );
  expect(await diff()).toContain('notes_brief');
  await edit(first);
  await edit(await changeIndexes(client, [PER_TENANT[2], ...OTHERS], ['notes_brief']));
  expect(await diff()).toBe('');
}

/** The model is enough to build the same indexes again. */
async function expectRebuilt(client, build) {
  const indexes = await readIndexes(client);
  await client.query(`DROP TABLE ${identifier(NAMES.table)}`);
  await build();
  expect(await readIndexes(client)).toEqual(indexes);
}

describe.skipIf(!server)('after the edit to its model, the diff is empty in', () => {
  it.skipIf(!isInstalled('drizzle'))('Drizzle', () =>
    inStack('drizzle', async (stack) => {
      const { root, url, client } = stack;
      const snapshot = (number) => join(root, `drizzle/meta/000${number}_snapshot.json`);
      let last = 0;
      await expectEmptyDiffs(stack, async (change) => {
        await editModel('drizzle', root, change);
        const next = nextDrizzleSnapshot(readFileSync(snapshot(last), 'utf8'), change);
        writeFileSync(snapshot(++last), next);
      });

      const flags = ['--dialect=postgresql', '--schema=./src/schema.ts', '--out=fresh', '--name=all'];
      succeeded(await runNode(url, root, 'node_modules/drizzle-kit/bin.cjs', 'generate', ...flags));
      const tables = (path) => JSON.parse(readFileSync(path, 'utf8')).tables;
      expect(tables(snapshot(last))).toEqual(tables(join(root, 'fresh/meta/0000_snapshot.json')));
      await expectRebuilt(client, async () => {
        const script = readFileSync(join(root, 'fresh/0000_all.sql'), 'utf8');
        for (const statement of script.split('--> statement-breakpoint')) await client.query(statement);
      });
    }),
  );

  it.skipIf(!isInstalled('alembic'))('Alembic', () =>
    inStack('alembic', async (stack) => {
      const { root, url, client } = stack;
      await expectEmptyDiffs(stack, (change) => editModel('alembic', root, change));
      const createAll =
        'import models, sqlalchemy; models.Base.metadata.create_all(sqlalchemy.create_engine("postgresql+psycopg://"))';
      await expectRebuilt(client, async () => succeeded(await runPython(url, root, '-c', createAll)));
    }),
  );

  it.skipIf(!isInstalled('typeorm'))('TypeORM', () =>
    inStack('typeorm', (stack) =>
      expectEmptyDiffs(stack, (change) => editModel('typeorm', stack.root, change)),
    ),
  );

  it.skipIf(!isInstalled('django'))('Django', () =>
    inStack('django', async ({ root, client, diff }) => {
      const change = await changeIndexes(client, PER_TENANT, ['notes_hnsw']);
      const first = readFileSync(join(root, 'notes/migrations/0001_initial.py'), 'utf8');
      const [{ model, name }] = findDjangoStateIndexes([first], ['notes_hnsw']);
      writeFileSync(
        join(root, 'notes/migrations/0002_drop.py'),
        `from django.db import migrations

class Migration(migrations.Migration):
    dependencies = [("notes", "0001_initial")]
    operations = [migrations.RemoveIndex(${pythonString(model)}, ${pythonString(name)})]
`,
      );
      expect(await diff()).toContain('notes_hnsw');
      await editModel('django', root, change);
      expect(await diff()).toBe('');
    }),
  );
});
