import type { AdvisorError } from '../errors.js';
import type { Column, Table } from '../sandbox/catalog.js';
import type { Conjunct, Search } from '../sql/search.js';
import type { Source } from '../sql/source.js';
import type { ScopeExpression } from './scopes.js';

export const MEASURABLE_OPERATORS = ['<->', '<=>', '<#>', '<+>'] as const;
export type Operator = (typeof MEASURABLE_OPERATORS)[number];

/** One probe's value for each scope expression, by its SQL. */
export type Scope = Readonly<Record<string, string | null>>;

export type Parameter = { readonly typeOid: number; readonly type: string; readonly sqlType: string } & (
  | { readonly kind: 'vector' }
  | { readonly kind: 'scope'; readonly scope: ScopeExpression }
  | { readonly kind: 'value'; readonly value: string | null }
);

export interface Setting {
  readonly name: string;
  readonly value: string | ScopeExpression;
  /** Whether it may be one of the application's own, which Postgres does not know. */
  readonly mayBeCustom: boolean;
  /** Makes an error that points at where it was set. */
  readonly errorAt: (message: string, help: string) => AdvisorError;
}

/** What the application has in force when it runs a statement. */
export interface Session {
  readonly role?: string;
  /** Weakest first. */
  readonly settings: readonly Setting[];
}

/** One of the application's statements, checked against the schema and ready to run. */
export interface Query {
  readonly name: string;
  readonly source: Source;
  readonly search: Search;
  /** All that it asks of a row, in its WHERE clauses and through row-level security. */
  readonly conditions: readonly Conjunct[];
  readonly session: Session;
  /** In force where the search itself runs, which a function's own settings or owner can change. */
  readonly innerSession: Session;
  readonly searchPath: readonly string[];
  readonly parameters: readonly Parameter[];
  readonly scopes: readonly ScopeExpression[];
  readonly table: Table;
  readonly column: Column;
  readonly operator: Operator;
  /** The table's key, and the result columns that carry it. */
  readonly key: readonly { readonly column: string; readonly output: string }[];
  readonly limit: number;
  readonly offset: number;
  readonly fallback?: Source;
  /** What was assumed where the config is silent. */
  readonly caveats: readonly string[];
}

export function describeScope({ scopes }: Query, scope: Scope): string {
  return scopes.map(({ sql, label }) => `${label} = ${scope[sql] ?? 'NULL'}`).join(', ');
}
