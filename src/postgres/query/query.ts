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
  QueryRow,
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

/** A parameter of a statement. It is given the probe's vector, a value from the probe's scope or query row, or a fixed value. */
export type Parameter = { readonly typeOid: number; readonly type: string; readonly sqlType: string } & (
  | { readonly kind: 'vector' }
  | { readonly kind: 'scope'; readonly scope: ScopeExpression }
  /** `example` is for planning, where there is no probe. */
  | { readonly kind: 'row'; readonly column: string; readonly example: string | null }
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
  /** The search that rows and probes are made for: that of `channel`, or else `whole`, or else a guess at a function's. */
  readonly search: Search;
  /** The other searches that need rows, each by itself where it can stand alone, and guesses at those in functions that could not be inlined. */
  readonly furtherSearches: readonly Search[];
  /** Set if the query vector is read from a table. */
  readonly queryRow: QueryRow | undefined;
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

/** A statement, with what defines its true answer. Its `limit` and `offset` are those of `search`, and the limit is infinite if unknown. */
export interface Query extends BoundQuery, RowWindow {
  readonly operator: DistanceOperator;
  /** The distance by which the `ranked` truth ranks the rows of `search`. It is absent if that truth does not apply. */
  readonly metric: Metric | undefined;
  /** Why the whole result needs the `exact-plan` truth. It is absent if `ranked` covers all of it. */
  readonly exactPlanReason: string | undefined;
  /** How many rows the whole statement asks for. It is infinite if no one LIMIT says so. */
  readonly resultLimit: number;
  /** Whether `search` draws a shortlist that is meant to fill `resultLimit` once its rows are grouped or fused. */
  readonly hasShortlist: boolean;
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
  readonly operatorSql: string;
  readonly type: string;
  /** The stored operand, as an expression over the table's row. */
  readonly storedSql: string;
  /** The query operand, as an expression over the parameters. */
  readonly querySql: string;
  /** Whether each operand is the bare column, or the bare probe vector, with nothing computed or rounded. */
  readonly plain: { readonly stored: boolean; readonly query: boolean };
}

/** Whether a probe's vector reaches the statement. It does not if the statement reads or computes its query vector. */
export function takesVector({ parameters }: BoundQuery): boolean {
  return parameters.some(({ kind }) => kind === 'vector');
}

export function describeScope({ scopes }: BoundQuery, scope: Scope): string {
  return scopes.map(({ sql, label }) => `${label} = ${scope[sql] ?? 'NULL'}`).join(', ');
}

/** Whether the inlined statement can stand in for the application's, because it has all of its searches and its columns. */
export function canEdit(query: Query): query is Query & { whole: Search } {
  return query.whole !== undefined && query.keepsColumns && !query.unfollowed;
}
