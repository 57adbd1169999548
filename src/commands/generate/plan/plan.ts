import type { ForEach } from '../../../project/index.js';

/** What a migration does, as plain data. All SQL in it is qualified, so it needs no search path. */
export interface MigrationPlan {
  readonly builds: readonly IndexSet[];
  readonly drops: readonly IndexSet[];
  /** Made before the builds, which may need them. */
  readonly additions: readonly ReversibleChange[];
  /** Removed after the drops. */
  readonly removals: readonly ReversibleChange[];
  /** Functions that change once the new indexes are there. */
  readonly replacements: readonly ReversibleChange[];
  readonly settings: readonly StoredSettingChange[];
  /** Those whose statistics are to be renewed. */
  readonly tables: readonly PlannedTable[];
  /** The quoted schema in which pgvector is installed. */
  readonly vectorSchema: string;
  readonly needs?: { readonly pgvector: string; readonly feature: string };
}

export interface PlannedTable {
  /** Qualified and quoted. */
  readonly sqlName: string;
  /** As the project's schema has them, parents first. Undefined if it is not partitioned. */
  readonly partitions?: readonly PlannedPartition[];
}

export interface PlannedPartition {
  readonly schema: string;
  readonly name: string;
  /** These two are qualified and quoted. */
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
  /** Its definition, from USING on. */
  readonly body: string;
  readonly comment?: string;
  /** For a vector index that the candidate drops. `isSole` means that none like it is to stay. */
  readonly retired?: { readonly isSole: boolean };
}

/** An index for each scope that the database turns out to have. */
export interface IndexPerScope extends ForEach {
  readonly kind: 'per-scope';
  readonly schema: string;
  /** What the name of each starts with. */
  readonly name: string;
  readonly table: PlannedTable;
  /** The definition from USING on, with the position of a column where that column's value goes. */
  readonly template: readonly (string | number)[];
}

export interface ReversibleChange {
  /** What it is of, such as `the function public.search(vector)`. */
  readonly name: string;
  readonly apply: string;
  /** Absent for what is left in place. */
  readonly undo?: string;
  /** For a function. One that is replaced has the fingerprints of its old form and its new. */
  readonly routine?: { readonly signature: string; readonly fingerprints?: readonly string[] };
}

export interface StoredSettingChange {
  readonly name: string;
  readonly holder: SettingHolder;
  readonly from: StoredValues;
  readonly to: StoredValues;
}

/** Whom a setting is stored for. A role that turns out unable to log in leaves it to the database. */
export type SettingHolder =
  /** `logins` and `impersonated` are the roles that it must reach, so none may have a value of its own. */
  | {
      readonly kind: 'database';
      readonly logins: readonly string[];
      readonly impersonated: readonly string[];
    }
  /** The role that runs the migration. */
  | { readonly kind: 'login' }
  /** A `server-wide` value is not IN DATABASE, which is the only kind that PostgREST applies for a role. */
  | { readonly kind: 'role' | 'role-or-database' | 'server-wide'; readonly role: string };

/** What is stored for a role, and for the database. Null stands for nothing. */
export interface StoredValues {
  readonly role: string | null;
  readonly database: string | null;
}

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
    needs: undefined,
  };
}

export function fillIndexTemplate(
  { template }: Pick<IndexPerScope, 'template'>,
  valueOf: (column: number) => string,
): string {
  return template.map((part) => (typeof part === 'string' ? part : valueOf(part))).join('');
}

/** With NULL for a scope's values. */
export function indexBody(set: IndexSet): string {
  return set.kind === 'one' ? set.body : fillIndexTemplate(set, () => 'NULL');
}

export function storageLevels({ kind }: SettingHolder): (keyof StoredValues)[] {
  if (kind === 'role-or-database') return ['role', 'database'];
  return kind === 'database' ? ['database'] : ['role'];
}
