// The plan of a migration: what it builds, drops and sets, whatever its format. steps/ turns a plan into SQL.
import type { AdvisorError, SettingHolder, StoredSettingChange, StoredValues } from '../../../core/index.js';
import {
  findUnwritable,
  type Candidate,
  type ForEach,
  type UnwritableStatement,
} from '../../../project/index.js';
import { errorAt } from '../../../sql/index.js';
import type { ScopeSet } from './scope-sets.js';

/** What a migration does, as plain data. All names in its SQL have their schema, so it needs no search path. */
export interface MigrationPlan {
  readonly builds: readonly IndexSet[];
  readonly drops: readonly IndexSet[];
  /** Extensions, functions and statistics to create. They come before the builds, which may need them. */
  readonly additions: readonly ReversibleChange[];
  /** Functions and statistics to drop after the indexes. Only a down migration has any. */
  readonly removals: readonly ReversibleChange[];
  /** Functions to redefine once the new indexes exist. */
  readonly replacements: readonly ReversibleChange[];
  readonly settings: readonly StoredSettingChange[];
  /** The sets of per-scope indexes that advisor keeps up to date, whether `builds` looks their scopes up or names them. */
  readonly scopeSets: readonly ScopeSet[];
  /** The qualified names of indexes from an earlier migration, which must be valid before anything is dropped. */
  readonly requires: readonly string[];
  /** The tables that the migration affects, and so analyses at its end. */
  readonly tables: readonly PlannedTable[];
  /** The quoted schema in which pgvector is installed. */
  readonly vectorSchema: string;
  /** The oldest pgvector version that will do, and the feature that needs it. */
  readonly needs?: { readonly pgvector: string; readonly feature: string };
}

export interface PlannedTable {
  /** The name with its schema, quoted for SQL. */
  readonly sqlName: string;
  /** The partitions in the project's schema, parents first. Undefined if the table is not partitioned. */
  readonly partitions?: readonly PlannedPartition[];
}

export interface PlannedPartition {
  readonly schema: string;
  readonly name: string;
  /** `sqlName` and `parent` have their schema, and are quoted for SQL. */
  readonly sqlName: string;
  readonly parent: string;
  readonly isLeaf: boolean;
}

export type IndexSet = SingleIndex | IndexPerScope;

export interface SingleIndex {
  readonly kind: 'one';
  readonly schema: string;
  readonly name: string;
  readonly table: PlannedTable;
  /** The index's definition, from USING on. */
  readonly body: string;
  readonly comment?: string;
  /** Set on a vector index that the candidate drops. `isOnlyCopy` means that no index with the same definition remains. */
  readonly retired?: { readonly isOnlyCopy: boolean };
  /** For one scope's index, the name of its set. */
  readonly scopeSet?: string;
  /** Whether production has an index of this name already, although the project's schema does not. */
  readonly isInProduction?: boolean;
}

/** An index for each large scope that the database has when the migration runs. */
export interface IndexPerScope extends ForEach {
  readonly kind: 'per-scope';
  readonly schema: string;
  /** The start of each index's name. */
  readonly name: string;
  readonly table: PlannedTable;
  /** The definition from USING on, in parts. A number stands for the scope's value of that entry of `columns`. */
  readonly template: readonly (string | number)[];
}

/** A change to an extension, a function or a statistics object, with the SQL that undoes it. */
export interface ReversibleChange {
  /** The object in words, such as `the function public.search(vector)`. */
  readonly name: string;
  readonly apply: string;
  /** Absent if the down migration leaves the object in place. */
  readonly undo?: string;
  /** Whether it changes only a function's settings, and not its body. */
  readonly onlySettings?: boolean;
  /** Set for a function. If the function is replaced, `fingerprints` are those of its old and new definitions. */
  readonly routine?: { readonly signature: string; readonly fingerprints?: readonly string[] };
}

export const EMPTY_PLAN: Omit<MigrationPlan, 'vectorSchema'> = {
  builds: [],
  drops: [],
  additions: [],
  removals: [],
  replacements: [],
  settings: [],
  scopeSets: [],
  requires: [],
  tables: [],
};

export function isSingleIndex(set: IndexSet): set is SingleIndex {
  return set.kind === 'one';
}

export function isPerScope(set: IndexSet): set is IndexPerScope {
  return set.kind === 'per-scope';
}

export function isEmptyPlan({ builds, drops, additions, replacements, settings }: MigrationPlan): boolean {
  return [builds, drops, additions, replacements, settings].every(({ length }) => length === 0);
}

/** The plan that undoes another. */
export function reversePlan(plan: MigrationPlan): MigrationPlan {
  const undone = (changes: readonly ReversibleChange[]) =>
    changes
      .toReversed()
      .flatMap((change) => (change.undo ? { ...change, apply: change.undo, undo: change.apply } : []));
  return {
    ...plan,
    builds: plan.drops.toReversed(),
    drops: plan.builds.toReversed(),
    additions: undone(plan.removals),
    removals: undone(plan.additions),
    replacements: undone(plan.replacements),
    settings: plan.settings.map((change) => ({ ...change, from: change.to, to: change.from })),
    scopeSets: plan.scopeSets.flatMap(({ previous }) => previous ?? []),
    requires: [],
    needs: undefined,
  };
}

export function fillIndexTemplate(
  { template }: Pick<IndexPerScope, 'template'>,
  scopeValue: (column: number) => string,
): string {
  return template.map((part) => (typeof part === 'string' ? part : scopeValue(part))).join('');
}

/** The definition from USING on. In a per-scope index, NULL stands for the scope's values. */
export function indexBody(set: IndexSet): string {
  return set.kind === 'one' ? set.body : fillIndexTemplate(set, () => 'NULL');
}

export function storageLevels({ kind }: SettingHolder): (keyof StoredValues)[] {
  if (kind === 'role-or-database') return ['role', 'database'];
  return kind === 'database' ? ['database'] : ['role'];
}

/** Refuses DDL that cannot run alongside live traffic, or that a down migration could not undo. */
export function checkSupported(candidate: Candidate): void {
  const unwritable = findUnwritable(candidate);
  if (unwritable) throw unsafeStatementError(unwritable);
}

export function unsafeStatementError({ source, cause, help }: UnwritableStatement): AdvisorError {
  return errorAt(source, 0, `no safe migration can be written for this statement: ${cause}`, help);
}
