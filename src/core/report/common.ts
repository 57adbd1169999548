// What every kind of report has in common: findings, and the terms in which results are given.
import type { Scores } from './evaluate.js';

/** A problem that a rule found, with advice on what to do about it. */
export interface Finding {
  readonly rule: string;
  readonly severity: 'error' | 'warning' | 'note';
  readonly candidate: string;
  readonly query: string | null;
  readonly message: string;
  readonly help: string;
  readonly fix?: Fix;
  /** The reason that the config gives for waiving the finding. A waived finding is a note. */
  readonly waived?: string;
  /** Set by `check` when the base has the same finding. Such a finding is a note. */
  readonly existing?: true;
  readonly file?: string;
  readonly line?: number;
  readonly column?: number;
}

/** One way to resolve a finding. */
export interface Fix {
  /** The whole statement, rewritten. */
  readonly statement?: string;
  /** DDL for a new migration. */
  readonly migration?: string;
  /** The Postgres settings that the application should make. */
  readonly settings?: Readonly<Record<string, string>>;
}

/** A vector search that was found in the project's files, and that is not among the config's queries. */
export interface UncoveredSearch {
  /** `sql` is a statement, `orm` a call or a piece of SQL from which code builds one, and `function` a database function. */
  readonly kind: 'sql' | 'orm' | 'function';
  /** The path, relative to the config's folder. */
  readonly file: string;
  readonly line: number;
  /** The name of the statement, of the database function, or of the function around the call. */
  readonly name: string | null;
  /** The value to give as a query's `sql` in the config. Null if the statement cannot be read from the file. */
  readonly reference: string | null;
  /** Set if code builds the statement, and it may be one of those that capture recorded. */
  readonly mayBeCaptured?: true;
}

/** The name of the candidate that changes nothing. */
export const BASELINE = 'baseline';

/** The kinds of change that a candidate can make, simplest first. */
export const CHANGES = ['setting', 'statement', 'index', 'per-scope-index', 'partition'] as const;

export type Change = (typeof CHANGES)[number];

/** Whether a kind of change takes DDL, so that the application cannot make it alone. */
export function needsMigration(change: Change): boolean {
  return change !== 'setting' && change !== 'statement';
}

export const PROFILES = ['smoke', 'standard', 'full'] as const;

export type Profile = (typeof PROFILES)[number];

/** The plans in which something holds. A custom plan is made with the parameters' values, and a generic plan without them. */
export type Applicability = 'always' | 'custom-plan' | 'never';

/** A candidate ties for first place if its work is within this factor of the least. The simpler change wins a tie. */
export const WORK_TIE_FACTOR = 1.25;

/** Whether a mean reaches a bar, allowing for rounding error: thirty recalls of 0.9 do not add up to exactly 27. */
export function meetsBar(value: number, bar: number): boolean {
  return value >= bar - 1e-9;
}

/** A sort key that puts the worst result lowest. Fill decides, and recall breaks ties. */
export function qualityRank({ fill, recall }: Pick<Scores, 'fill' | 'recall'>): number {
  return 1000 * fill + recall;
}

/** Whether advisor generates the corpus's vectors and scopes itself. */
export function isGeneratedCorpus<T extends { readonly kind: string }>(
  corpus: T,
): corpus is T & { readonly kind: 'adversarial' | 'realistic' } {
  return corpus.kind === 'adversarial' || corpus.kind === 'realistic';
}

/**
 * Rounds every fraction in a report to six significant digits. The result has been through JSON, so it
 * equals the report that is later read back from report.json.
 */
export function roundFigures<T>(report: T): T {
  const round = (_: string, value: unknown) =>
    typeof value === 'number' && !Number.isInteger(value) ? Number(value.toPrecision(6)) : value;
  return JSON.parse(JSON.stringify(report, round)) as T;
}
