/** One statement of a migration. */
export interface MigrationStep {
  readonly sql: string;
  /**
   * - `prepares` changes nothing outside the session, so it may run ahead of the rest.
   * - `yields` is a query, and each of its rows is a statement to run.
   */
  readonly kind: 'prepares' | 'changes' | 'yields';
  readonly why?: string;
  /** For a long one, which code can then keep out of the way. */
  readonly name?: string;
  /** Lines for programs, which are not to be wrapped. */
  readonly declaration?: readonly string[];
  /** A rule of squawk that it breaks on purpose. */
  readonly waives?: { readonly rule: string; readonly reason: string };
  /** It holds the user's own lines, which must not be indented. */
  readonly verbatim?: boolean;
}

/** What a runner lets a migration do. */
export interface FormatCapabilities {
  /** It can run the statements that a query returns. */
  readonly canLookUp: boolean;
  /** A concurrent statement must have a file to itself, so a rerun repeats that statement alone. */
  readonly isStepwise: boolean;
}

/** One direction of a migration. The other direction mirrors it, part for part. */
export interface MigrationStages {
  /** It works on a table, and so runs outside a transaction and without timeouts. */
  readonly isLong: boolean;
  readonly opening: readonly MigrationStep[];
  /** These, and the drops, must each run alone. */
  readonly builds: readonly MigrationStep[];
  /** Runs when both the new indexes and the old are there. */
  readonly handover: readonly MigrationStep[];
  readonly drops: readonly MigrationStep[];
  readonly closing: readonly MigrationStep[];
}

export function allSteps({ opening, builds, handover, drops, closing }: MigrationStages): MigrationStep[] {
  return [...opening, ...builds, ...handover, ...drops, ...closing];
}

/** Gives the first of some steps the comment that explains them all. */
export function withComment(why: string, steps: readonly MigrationStep[]): MigrationStep[] {
  return steps.map((step, index) => (index === 0 ? { ...step, why } : step));
}

export function changeStep(sql: string): MigrationStep {
  return { kind: 'changes', sql };
}
