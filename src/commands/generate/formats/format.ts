import { LAYOUT_IDS, type LayoutId, type MigrationSection } from '../../../project/index.js';
import type { FormatCapabilities, MigrationStages } from '../steps/step.js';

/** Drizzle cannot leave its transaction. psql is for any runner that cannot be written for. */
export const FORMAT_IDS = [...LAYOUT_IDS.filter((id) => id !== 'drizzle'), 'psql'] as const;
export type FormatId = (typeof FORMAT_IDS)[number];

/** How one runner wants a migration written. */
export interface MigrationFormat extends FormatCapabilities {
  readonly id: FormatId;
  /** The layout that reads its files back. */
  readonly layout: LayoutId;
  /** What its user must know, if the migration cannot run in a transaction. */
  readonly notes: readonly string[];
  write(draft: MigrationDraft): GeneratedMigration;
}

export interface MigrationDraft {
  /** For the file's name. Lower-case letters and digits only. */
  readonly words: readonly string[];
  /** Paragraphs. One with line ends in it is a table, and is not wrapped. */
  readonly header: readonly string[];
  readonly up: MigrationStages;
  readonly down: MigrationStages;
  readonly neighbours: Neighbours;
  readonly now: Date;
}

/** The migrations that the new one is to follow, and to look like. */
export interface Neighbours {
  /** Relative to their folder. */
  readonly names: readonly string[];
  /** The newest one that is code. */
  readonly code?: { readonly name: string; readonly text: string };
  /** Whether the package takes `.js` for an ES module. */
  readonly isModule: boolean;
}

export interface GeneratedMigration {
  readonly files: readonly MigrationFile[];
  /** The parts of those files that undo it, in order. Empty where the runner itself is at hand. */
  readonly down: readonly MigrationSection[];
}

export interface MigrationFile {
  /** Relative to the folder. */
  readonly name: string;
  readonly text: string;
}
