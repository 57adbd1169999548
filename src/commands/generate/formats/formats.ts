// The formats in which a migration can be written. To add one:
// 1. Write a `MigrationFormat`: in scripts.ts if the tool sends statements one by one, in stepwise.ts if it
//    sends a whole file as one query, and otherwise in a new file. code.ts prints one that is code.
// 2. Add it to MIGRATION_FORMATS. `--as` and its help text take their choices from there.
// 3. If its files are SQL, its id is that of a layout in project/layouts/, with which the rehearsal reads them back.
//    If they are code, add its id to `FormatId`, and give it `recognises`.
import type { Database, SchemaRoles } from '../../../postgres/index.js';
import { LAYOUT_IDS, type LayoutId, type MigrationSection } from '../../../project/index.js';
import type { IndexChange, ModelKind } from '../models/index.js';
import type { FormatCapabilities, MigrationStages } from '../steps/step.js';
import { alembicFormat } from './alembic.js';
import { djangoFormat } from './django.js';
import { drizzleFormat } from './drizzle.js';
import { knexFormat } from './knex.js';
import { kyselyFormat } from './kysely.js';
import { nodePgMigrateFormat } from './node-pg-migrate.js';
import { railsFormat } from './rails.js';
import { flywayFormat, gooseFormat, plainSqlFormat, psqlFormat, supabaseFormat } from './scripts.js';
import { dbmateFormat, golangMigrateFormat, prismaFormat } from './stepwise.js';
import { typeormFormat } from './typeorm.js';

export const MIGRATION_FORMATS: Readonly<Record<FormatId, MigrationFormat>> = {
  'node-pg-migrate': nodePgMigrateFormat,
  sql: plainSqlFormat,
  'golang-migrate': golangMigrateFormat,
  dbmate: dbmateFormat,
  goose: gooseFormat,
  flyway: flywayFormat,
  prisma: prismaFormat,
  supabase: supabaseFormat,
  drizzle: drizzleFormat,
  knex: knexFormat,
  kysely: kyselyFormat,
  typeorm: typeormFormat,
  alembic: alembicFormat,
  django: djangoFormat,
  rails: railsFormat,
  psql: psqlFormat,
};

export const FORMAT_IDS = Object.keys(MIGRATION_FORMATS) as FormatId[];

/** Every layout needs a format. `psql` is the format for any tool that has none. */
export type FormatId = LayoutId | 'knex' | 'kysely' | 'typeorm' | 'alembic' | 'django' | 'rails' | 'psql';

/** The layout with which advisor reads a format's files back. It has none for code that only the tool itself can run. */
export function layoutForFormat({ id }: MigrationFormat): LayoutId | undefined {
  return id === 'psql' ? 'sql' : LAYOUT_IDS.find((layout) => layout === id);
}

/** Whether any of a folder's files is one that only this format's tool has. */
export function isRecognisedIn({ recognises }: MigrationFormat, files: Neighbours['files']): boolean {
  return files.some(({ name, text }) => recognises?.file.test(name) && recognises.text.test(text));
}

export type MigrationDirection = 'up' | 'down';

/** How a migration is written for one migration tool. */
export interface MigrationFormat extends FormatCapabilities {
  readonly id: FormatId;
  /** How to tell one of the tool's files, by its path within the migrations folder and by its text. */
  readonly recognises?: { readonly file: RegExp; readonly text: RegExp };
  /** The ORM's model of the schema, which must change with the migration. */
  readonly model?: ModelKind;
  /** Notes for the user, shown if the migration must run outside a transaction. */
  readonly notes: readonly string[];
  /** Returns the names and texts of the files. It saves nothing. */
  write(draft: MigrationDraft): GeneratedMigration;
  /** Rehearses the files in `folder` with the real tool. Without this, the rehearsal sends their SQL itself. */
  runTool?(
    database: Database,
    direction: MigrationDirection,
    folder: string,
    roles: SchemaRoles,
  ): Promise<void>;
}

/** What a format makes its files from. */
export interface MigrationDraft {
  /** The words for the file's name, each of lower-case letters and digits. */
  readonly words: readonly string[];
  /** The paragraphs of the opening comment, which say why the migration is needed. */
  readonly header: readonly string[];
  /** Comment lines that advisor reads back from the migration. */
  readonly declarations: readonly string[];
  /** The DDL in short. An SQL file has to start with its guards, so its opening comment lists this. */
  readonly summary: readonly string[];
  /** Paragraphs on how to run the migration, which come after the DDL. */
  readonly notes: readonly string[];
  readonly change: IndexChange;
  readonly up: MigrationStages;
  readonly down: MigrationStages;
  readonly neighbours: Neighbours;
  readonly now: Date;
}

/** The existing migrations. The new one must sort after them, and copies their style. */
export interface Neighbours {
  /** The absolute path of the folder. */
  readonly folder: string;
  /** The files' paths, relative to their folder and sorted. */
  readonly names: readonly string[];
  /** Those of the files that are text. */
  readonly files: readonly { readonly name: string; readonly text: string }[];
  /** Whether the nearest package.json makes `.js` files ES modules. */
  readonly isModule: boolean;
}

export interface GeneratedMigration {
  readonly files: readonly MigrationFile[];
  /**
   * The SQL that the rehearsal runs, in order. Without `up` it reads the files back, if they have a layout. For code it
   * runs the real tool, or else the statements that the code sends.
   */
  readonly up?: readonly MigrationSection[];
  readonly down?: readonly MigrationSection[];
  /** What the user has to do about these files in particular. */
  readonly notes?: readonly string[];
}

export interface MigrationFile {
  /** The path, relative to the migrations folder. */
  readonly name: string;
  readonly text: string;
  /** Set for a down migration or a settings file, which only goes with an up migration. */
  readonly isSupporting?: boolean;
  /** The text that the file has now, if it is one that the tool itself would rewrite, such as a journal. */
  readonly replaces?: string;
}
