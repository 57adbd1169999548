import type { Source } from '../../sql/index.js';
import type { FileRef } from '../text-file.js';
import type { MigrationFolder } from './folder.js';

export const LAYOUT_IDS = [
  'node-pg-migrate',
  'sql',
  'golang-migrate',
  'dbmate',
  'goose',
  'flyway',
  'prisma',
  'drizzle',
  'supabase',
] as const;
export type LayoutId = (typeof LAYOUT_IDS)[number];

/** How one migration runner keeps its files. */
export interface MigrationLayout {
  readonly id: LayoutId;
  /** How this runner lets a statement run outside a transaction. */
  readonly noTransactionHelp: string;
  /** The runner starts each migration with fresh session settings. */
  readonly resetsSession?: boolean;
  /** The name of a file that only this runner would have, if there is one. */
  evidence(folder: MigrationFolder): Promise<string | undefined> | string | undefined;
  /** The migrations that the runner would apply to an empty database, in its order. */
  read(folder: MigrationFolder, options: LayoutOptions): Promise<Migration[]>;
}

export interface LayoutOptions {
  /** Values for `${name}`. With false, such text is left as it is. */
  readonly placeholders?: Readonly<Record<string, string>> | false;
}

export interface Migration {
  /** The whole file. */
  readonly file: FileRef & Source;
  /** The up half. Empty where node-pg-migrate reads the file itself. */
  readonly up: readonly MigrationSection[];
}

export interface MigrationSection {
  readonly sql: Source;
  readonly transaction: TransactionMode;
}

/**
 * `implicit` is for a runner that sends a whole file as one query, which Postgres makes a transaction
 * if it holds several statements. `if-possible` leaves the transaction out when a statement forbids it.
 */
export type TransactionMode = 'always' | 'never' | 'implicit' | 'if-possible';

export const USE_A_COMMAND = 'let the runner itself apply the migrations, with schema.command';
