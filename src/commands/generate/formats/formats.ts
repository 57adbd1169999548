// The formats in which a migration can be written. To add one:
// 1. Write a `MigrationFormat`: in scripts.ts if the tool sends statements one by one, in stepwise.ts if it
//    sends a whole file as one query, and otherwise in a new file.
// 2. Add it to MIGRATION_FORMATS. `--as` and its help text take their choices from there.
// 3. Its id is that of a layout in project/layouts/, with which the rehearsal reads the files back, so add the layout
//    too. A format without one needs an entry in `FormatId` and `layoutForFormat`, and `runTool` if its files are code.
import type { Database, SchemaRoles } from '../../../postgres/index.js';
import type { LayoutId, MigrationSection } from '../../../project/index.js';
import type { FormatCapabilities, MigrationStages } from '../steps/step.js';
import { nodePgMigrateFormat } from './node-pg-migrate.js';
import { flywayFormat, gooseFormat, plainSqlFormat, psqlFormat, supabaseFormat } from './scripts.js';
import { dbmateFormat, golangMigrateFormat, prismaFormat } from './stepwise.js';

export const MIGRATION_FORMATS: Readonly<Record<FormatId, MigrationFormat>> = {
  'node-pg-migrate': nodePgMigrateFormat,
  sql: plainSqlFormat,
  'golang-migrate': golangMigrateFormat,
  dbmate: dbmateFormat,
  goose: gooseFormat,
  flyway: flywayFormat,
  prisma: prismaFormat,
  supabase: supabaseFormat,
  psql: psqlFormat,
};

export const FORMAT_IDS = Object.keys(MIGRATION_FORMATS) as FormatId[];

/**
 * Every layout needs a format, except Drizzle's, which always runs in a transaction and so cannot build an
 * index concurrently. `psql` is the format for any tool that has none.
 */
export type FormatId = Exclude<LayoutId, 'drizzle'> | 'psql';

/** The layout with which advisor reads a format's files back. */
export function layoutForFormat({ id }: MigrationFormat): LayoutId {
  return id === 'psql' ? 'sql' : id;
}

export type MigrationDirection = 'up' | 'down';

/** How a migration is written for one migration tool. */
export interface MigrationFormat extends FormatCapabilities {
  readonly id: FormatId;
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
  /** The paragraphs of the opening comment. One that has line breaks is a table, and is not wrapped. */
  readonly header: readonly string[];
  readonly up: MigrationStages;
  readonly down: MigrationStages;
  readonly neighbours: Neighbours;
  readonly now: Date;
}

/** The existing migrations. The new one must sort after them, and copies their style. */
export interface Neighbours {
  /** The files' paths, relative to their folder. */
  readonly names: readonly string[];
  /** The newest migration that is JavaScript or TypeScript. */
  readonly code?: { readonly name: string; readonly text: string };
  /** Whether the nearest package.json makes `.js` files ES modules. */
  readonly isModule: boolean;
}

export interface GeneratedMigration {
  readonly files: readonly MigrationFile[];
  /** The SQL that the rehearsal runs to undo the migration, in order. Empty if the format has `runTool`. */
  readonly down: readonly MigrationSection[];
}

export interface MigrationFile {
  /** The path, relative to the migrations folder. */
  readonly name: string;
  readonly text: string;
  /** Set for a down migration or a settings file, which only goes with an up migration. */
  readonly isSupporting?: boolean;
}
