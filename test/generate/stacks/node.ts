// Knex in CommonJS, Kysely in ES modules, and TypeORM in TypeScript.
import { differences, quoted, runNode, RUNTIMES, sqlName } from './programs.js';

const hnswSql = (table) =>
  `CREATE INDEX notes_hnsw ON ${sqlName(table)} USING hnsw (embedding vector_cosine_ops)`;

/** Knex takes a question mark for a placeholder, even in a name, unless it is escaped. */
const knexQuoted = (text) => quoted(text.replaceAll('?', '\\?'));
const runKnex = (command) => (url, root) => runNode(url, root, 'node_modules/knex/bin/cli.js', command);

export const knex = {
  runtime: RUNTIMES.node,
  folder: 'migrations',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'package.json': '{ "private": true, "dependencies": { "knex": "*", "pg": "*" } }\n',
    'knexfile.js': `module.exports = { client: 'pg', connection: process.env.DATABASE_URL };\n`,
    'migrations/20240101000000_notes.js': `exports.up = async function (knex) {
  await knex.raw('CREATE EXTENSION vector');
  await knex.schema.createTable(${knexQuoted(table)}, (table) => {
    table.bigIncrements('id');
    table.text(${knexQuoted(scope)}).notNullable();
    table.text('content').notNullable();
    table.specificType('embedding', 'vector(32)');
  });
  await knex.raw(${knexQuoted(hnswSql(table))});
};

exports.down = async function (knex) {
  await knex.schema.dropTable(${knexQuoted(table)});
};
`,
  }),
  up: runKnex('migrate:latest'),
  down: runKnex('migrate:down'),
};

const KYSELY_MIGRATOR = `import { promises as fs } from 'node:fs';
import path from 'node:path';
import { FileMigrationProvider, Kysely, Migrator, PostgresDialect } from 'kysely';
import pg from 'pg';

const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
const db = new Kysely({ dialect: new PostgresDialect({ pool }) });
const provider = new FileMigrationProvider({ fs, path, migrationFolder: path.resolve('migrations') });
const migrator = new Migrator({ db, provider });

const { error } = await (process.argv[2] === 'down' ? migrator.migrateDown() : migrator.migrateToLatest());
if (error) {
  console.error(error);
  process.exitCode = 1;
}
await db.destroy();
`;

export const kysely = {
  runtime: RUNTIMES.node,
  folder: 'migrations',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'package.json': '{ "private": true, "type": "module", "dependencies": { "kysely": "*", "pg": "*" } }\n',
    'migrate.js': KYSELY_MIGRATOR,
    'migrations/001_notes.js': `import { sql } from 'kysely';

export async function up(db) {
  await sql\`CREATE EXTENSION vector\`.execute(db);
  await db.schema
    .createTable(${quoted(table)})
    .addColumn('id', 'bigserial', (column) => column.primaryKey())
    .addColumn(${quoted(scope)}, 'text', (column) => column.notNull())
    .addColumn('content', 'text', (column) => column.notNull())
    .addColumn('embedding', sql\`vector(32)\`)
    .execute();
  await db.schema
    .createIndex('notes_hnsw')
    .on(${quoted(table)})
    .using('hnsw')
    .expression(sql\`embedding vector_cosine_ops\`)
    .execute();
}

export async function down(db) {
  await db.schema.dropTable(${quoted(table)}).execute();
}
`,
  }),
  up: (url, root) => runNode(url, root, 'migrate.js', 'up'),
  down: (url, root) => runNode(url, root, 'migrate.js', 'down'),
};

const runTypeorm = (command) => (url, root) =>
  runNode(url, root, '--import', 'tsx', 'node_modules/typeorm/cli.js', command, '-d', 'src/data-source.ts');

export const typeorm = {
  runtime: RUNTIMES.node,
  folder: 'src/migrations',
  files: ({ table = 'notes', scope = 'tenant' } = {}) => ({
    'package.json': '{ "private": true, "dependencies": { "pg": "*", "typeorm": "*" } }\n',
    'tsconfig.json': '{ "compilerOptions": { "target": "es2022", "experimentalDecorators": true } }\n',
    'src/data-source.ts': `import { DataSource } from 'typeorm';

export default new DataSource({
  type: 'postgres',
  url: process.env.DATABASE_URL,
  entities: ['src/entities/*.ts'],
  migrations: ['src/migrations/*.ts'],
});
`,
    'src/entities/note.ts': `import { Column, Entity, Index, PrimaryGeneratedColumn } from 'typeorm';

@Entity(${quoted(table)})
@Index('notes_hnsw', { synchronize: false })
export class Note {
  @PrimaryGeneratedColumn({ type: 'bigint' })
  id!: string;

  @Column('text', { name: ${quoted(scope)} })
  tenant!: string;

  @Column('text')
  content!: string;

  @Column('vector', { length: 32, nullable: true })
  embedding!: number[] | null;
}
`,
    'src/migrations/1700000000000-Notes.ts': `import type { MigrationInterface, QueryRunner } from 'typeorm';

export class Notes1700000000000 implements MigrationInterface {
  name = 'Notes1700000000000';

  public async up(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query('CREATE EXTENSION IF NOT EXISTS vector');
    await queryRunner.query(${quoted(
      `CREATE TABLE ${sqlName(table)} (id bigserial PRIMARY KEY, ${sqlName(scope)} text NOT NULL, content text NOT NULL, embedding vector(32))`,
    )});
    await queryRunner.query(${quoted(hnswSql(table))});
  }

  public async down(queryRunner: QueryRunner): Promise<void> {
    await queryRunner.query(${quoted(`DROP TABLE ${sqlName(table)}`)});
  }
}
`,
  }),
  up: runTypeorm('migration:run'),
  down: runTypeorm('migration:revert'),
  diff: async (url, root) =>
    differences(await runTypeorm('schema:log')(url, root), {
      none: /Your schema is up to date/,
      some: /will execute following sql queries/,
    }),
};
