// Drizzle, with the snapshot and the journal that drizzle-kit writes for its model.
import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { differences, quoted, runNode, RUNTIMES, sqlName } from './programs.js';

const runKit = (url, root, ...args) => runNode(url, root, 'node_modules/drizzle-kit/bin.cjs', ...args);
const json = (value) => JSON.stringify(value, null, 2);
const column = (name, type, notNull, primaryKey = false) => ({ [name]: { name, type, primaryKey, notNull } });

const snapshot = (table, scope) => ({
  id: '5b1f0c1e-8a52-4c0b-9d43-2f6f3f1f7a10',
  prevId: '00000000-0000-0000-0000-000000000000',
  version: '7',
  dialect: 'postgresql',
  tables: {
    [`public.${table}`]: {
      name: table,
      schema: '',
      columns: {
        ...column('id', 'bigserial', true, true),
        ...column(scope, 'text', true),
        ...column('content', 'text', true),
        ...column('embedding', 'vector(32)', false),
      },
      indexes: {
        notes_hnsw: {
          name: 'notes_hnsw',
          columns: [
            {
              expression: 'embedding',
              isExpression: false,
              asc: true,
              nulls: 'last',
              opclass: 'vector_cosine_ops',
            },
          ],
          isUnique: false,
          concurrently: false,
          method: 'hnsw',
          with: {},
        },
      },
      foreignKeys: {},
      compositePrimaryKeys: {},
      uniqueConstraints: {},
      policies: {},
      checkConstraints: {},
      isRLSEnabled: false,
    },
  },
  enums: {},
  schemas: {},
  sequences: {},
  roles: {},
  policies: {},
  views: {},
  _meta: { columns: {}, schemas: {}, tables: {} },
});

const CONFIG = `import { defineConfig } from 'drizzle-kit';

export default defineConfig({
  dialect: 'postgresql',
  schema: './src/schema.ts',
  out: './drizzle',
  dbCredentials: { url: process.env.DATABASE_URL! },
});
`;

/** The SQL that drizzle-kit generate writes, which it is made to do in a copy of the migrations. */
async function generated(url, root) {
  const copy = join(root, '.diff');
  cpSync(join(root, 'drizzle'), copy, { recursive: true });
  try {
    const flags = ['--dialect=postgresql', '--schema=./src/schema.ts', '--out=.diff', '--name=difference'];
    const result = await runKit(url, root, 'generate', ...flags);
    const file = readdirSync(copy).find((name) => name.endsWith('_difference.sql'));
    if (file) return readFileSync(join(copy, file), 'utf8');
    // It asks whether a new table or column is a renamed one, which fails without a terminal.
    return differences(result, { none: /No schema changes/, some: /require a TTY/ });
  } finally {
    rmSync(copy, { recursive: true });
  }
}

/** With --strict, push prints its statements and asks before it runs them, which fails without a terminal. */
const pushed = async (url, root) =>
  differences(await runKit(url, root, 'push', '--strict', '--verbose'), {
    none: /No changes detected/,
    some: /You are about to execute/,
  });

export const drizzle = {
  runtime: RUNTIMES.node,
  folder: 'drizzle',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'package.json':
      '{ "private": true, "type": "module", "dependencies": { "drizzle-orm": "*", "pg": "*" } }\n',
    'drizzle.config.ts': CONFIG,
    'src/schema.ts': `import { bigserial, index, pgTable, text, vector } from 'drizzle-orm/pg-core';

export const notes = pgTable(
  ${quoted(table)},
  {
    id: bigserial('id', { mode: 'number' }).primaryKey(),
    tenant: text(${quoted(scope)}).notNull(),
    content: text('content').notNull(),
    embedding: vector('embedding', { dimensions: 32 }),
  },
  (table) => [index('notes_hnsw').using('hnsw', table.embedding.op('vector_cosine_ops'))],
);
`,
    'drizzle/0000_notes.sql': `CREATE EXTENSION vector;
--> statement-breakpoint
CREATE TABLE ${sqlName(table)} (
	"id" bigserial PRIMARY KEY NOT NULL,
	${sqlName(scope)} text NOT NULL,
	"content" text NOT NULL,
	"embedding" vector(32)
);
--> statement-breakpoint
CREATE INDEX "notes_hnsw" ON ${sqlName(table)} USING hnsw ("embedding" vector_cosine_ops);`,
    'drizzle/meta/0000_snapshot.json': json(snapshot(table, scope)),
    'drizzle/meta/_journal.json': json({
      version: '7',
      dialect: 'postgresql',
      entries: [{ idx: 0, version: '7', when: 1700000000000, tag: '0000_notes', breakpoints: true }],
    }),
  }),
  up: (url, root) => runKit(url, root, 'migrate'),
  diff: async (url, root) => (await generated(url, root)) + (await pushed(url, root)),
};
