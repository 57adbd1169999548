// A migration's change to indexes, and the edit to a model that follows from it.

export type ModelKind = 'drizzle' | 'alembic' | 'django' | 'typeorm';

/** An index. None of its names is quoted. */
export interface ModelIndex {
  readonly name: string;
  readonly table: { readonly schema: string; readonly name: string };
  /** The definition from USING on, as pg_get_indexdef prints it under an empty search path. */
  readonly body: string;
}

export interface IndexChange {
  readonly builds: readonly ModelIndex[];
  readonly drops: readonly ModelIndex[];
}

export interface FileEdit {
  /** The path, relative to the project's root. */
  readonly file: string;
  readonly before: string;
  readonly after: string;
}

export interface ModelEdit {
  readonly edits: readonly FileEdit[];
  /** Whole sentences that tell the user what to change by hand, for whatever could not be edited safely. */
  readonly byHand: readonly string[];
}

/** Thrown where a model cannot be edited safely. The message is a clause that can follow "because". */
export class CannotEdit extends Error {}
