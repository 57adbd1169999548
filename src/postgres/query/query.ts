import type { AdvisorError } from '../../core/index.js';
import type {
  Catalog,
  Column,
  Conjunct,
  DistanceOperator,
  KnownParameters,
  Placeholder,
  Search,
  Source,
  Table,
} from '../../sql/index.js';
import type { RowAccess } from '../catalog/access.js';
import type { InlinedStatement } from './follow.js';
import type { Login } from './login.js';
import type { ScopeExpression } from './scopes.js';

/** One probe's value for each scope expression, by its SQL. */
export type Scope = Readonly<Record<string, string | null>>;

export type Parameter = { readonly typeOid: number; readonly type: string; readonly sqlType: string } & (
  | { readonly kind: 'vector' }
  | { readonly kind: 'scope'; readonly scope: ScopeExpression }
  | { readonly kind: 'value'; readonly value: string | null }
);

export interface QuerySetting {
  readonly name: string;
  readonly value: string | ScopeExpression;
  /** Whether it may be one of the application's own, which Postgres does not know. */
  readonly mayBeCustom: boolean;
  /** Makes an error that points at where it was set. */
  readonly errorAt: (message: string, help: string) => AdvisorError;
}

/** What the application has in force when it runs a statement. */
export interface StatementSetup {
  readonly role?: string;
  /** Weakest first. */
  readonly settings: readonly QuerySetting[];
}

/** One of the application's statements, checked against the schema and ready to run. */
export interface BoundQuery extends InlinedStatement {
  readonly name: string;
  readonly whole: Search;
  /** The part that is scored: the channel, or else the whole. */
  readonly search: Search;
  /** All that it asks of a row, in its WHERE clauses and through row-level security. */
  readonly conditions: readonly Conjunct[];
  /** Of the schema that it was bound to, before any candidate. */
  readonly catalog: Catalog;
  readonly access: RowAccess;
  readonly login: Login;
  readonly session: StatementSetup;
  readonly searchPath: readonly string[];
  readonly parameters: readonly Parameter[];
  readonly known: KnownParameters;
  readonly placeholders: readonly Placeholder[];
  readonly scopes: readonly ScopeExpression[];
  readonly table: Table;
  readonly column: Column;
  readonly prepared: boolean;
  readonly fallback?: Source;
  /** What was assumed where the config is silent. */
  readonly caveats: readonly string[];
}

/** A statement whose true answer can be established. */
export interface Query extends BoundQuery, RowWindow {
  readonly metric: Metric;
  /** The columns that tell the table's rows apart. */
  readonly key: readonly string[];
  /** The result columns that carry the key, if the statement returns it. */
  readonly keyOutputs: readonly string[] | undefined;
}

/** Which of the ranked rows come back. */
export interface RowWindow {
  readonly limit: number;
  readonly offset: number;
}

/** The distance that rows are ranked by. Both of its sides are of one type. */
export interface Metric {
  readonly operator: DistanceOperator;
  readonly operatorSql: string;
  readonly type: string;
  /** Over the table's row. */
  readonly storedSql: string;
  /** Over the parameters. */
  readonly querySql: string;
  /** Whether the sides are the column and the probe's vector as they are, with nothing computed or rounded. */
  readonly plain: { readonly stored: boolean; readonly query: boolean };
}

export function describeScope({ scopes }: BoundQuery, scope: Scope): string {
  return scopes.map(({ sql, label }) => `${label} = ${scope[sql] ?? 'NULL'}`).join(', ');
}
