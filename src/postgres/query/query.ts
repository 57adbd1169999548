// The types of an application's statement as advisor works on it. `bindStatement` checks it against the schema and
// returns a `BoundQuery`. `prepareQuery` adds what defines its true answer, and returns a `Query`.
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
import type { InlinedStatement } from './inline.js';
import type { Login } from './login.js';
import type { ScopeExpression } from './scopes.js';

/** One probe's scope: the value of each scope expression, keyed by the expression's SQL. */
export type Scope = Readonly<Record<string, string | null>>;

/** A parameter of a statement. It is given the probe's vector, a value from the probe's scope, or a fixed value. */
export type Parameter = { readonly typeOid: number; readonly type: string; readonly sqlType: string } & (
  | { readonly kind: 'vector' }
  | { readonly kind: 'scope'; readonly scope: ScopeExpression }
  | { readonly kind: 'value'; readonly value: string | null }
);

/** A Postgres setting that is in force when a statement runs. */
export interface QuerySetting {
  readonly name: string;
  readonly value: string | ScopeExpression;
  /** Whether it may be a custom setting of the application's, such as `app.tenant`, which Postgres does not list. */
  readonly mayBeCustom: boolean;
  /** Makes an error that points at the place where the setting was given. */
  readonly errorAt: (message: string, help: string) => AdvisorError;
}

/** The role and the settings under which the application runs a statement. `setupSql` applies them. */
export interface StatementSetup {
  readonly role?: string;
  /** Later settings override earlier ones. */
  readonly settings: readonly QuerySetting[];
}

/** One of the application's statements, checked against the schema and ready to run. */
export interface BoundQuery extends InlinedStatement {
  readonly name: string;
  readonly whole: Search;
  /** The part of the statement that is scored: the search of `channel` if there is one, and otherwise `whole`. */
  readonly search: Search;
  /** Every condition that a row must meet, from the WHERE clauses and from row-level security. */
  readonly conditions: readonly Conjunct[];
  /** The catalog of the schema that the statement was bound to, before any candidate was applied. */
  readonly catalog: Catalog;
  readonly access: RowAccess;
  readonly login: Login;
  readonly setup: StatementSetup;
  readonly searchPath: readonly string[];
  readonly parameters: readonly Parameter[];
  /** Each parameter's type, and its value where the config fixes one. */
  readonly known: KnownParameters;
  readonly placeholders: readonly Placeholder[];
  readonly scopes: readonly ScopeExpression[];
  /** The table that is searched. */
  readonly table: Table;
  /** The vector column that is searched. */
  readonly column: Column;
  /** Whether it runs as a prepared statement, so that Postgres may use a generic plan. */
  readonly prepared: boolean;
  /** The statement that the application runs next if this one returns too few rows. */
  readonly fallback?: Source;
  /** The version of pgvector that it is measured on, and the one in production, which is the same if that is unknown. */
  readonly pgvector: { readonly sandbox: string; readonly production: string };
  /** Notes for the report, such as what was assumed where the config is silent. */
  readonly caveats: readonly string[];
}

/** A statement whose true answer can be established. */
export interface Query extends BoundQuery, RowWindow {
  readonly metric: Metric;
  /** The columns that identify a row of the table. */
  readonly key: readonly string[];
  /** The result columns that carry the key, if the statement returns it. */
  readonly keyOutputs: readonly string[] | undefined;
}

/** Which of the ranked rows a statement returns. */
export interface RowWindow {
  readonly limit: number;
  readonly offset: number;
}

/** The distance that rows are ranked by. Both of its operands are cast to `type`. */
export interface Metric {
  readonly operator: DistanceOperator;
  readonly operatorSql: string;
  readonly type: string;
  /** The stored operand, as an expression over the table's row. */
  readonly storedSql: string;
  /** The query operand, as an expression over the parameters. */
  readonly querySql: string;
  /** Whether each operand is the bare column, or the bare probe vector, with nothing computed or rounded. */
  readonly plain: { readonly stored: boolean; readonly query: boolean };
}

export function describeScope({ scopes }: BoundQuery, scope: Scope): string {
  return scopes.map(({ sql, label }) => `${label} = ${scope[sql] ?? 'NULL'}`).join(', ');
}
