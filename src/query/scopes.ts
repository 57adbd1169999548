import type { Catalog, Column, Table } from '../sandbox/catalog.js';
import { identifier } from '../sql/quote.js';
import { filterOf, type Search } from '../sql/search.js';
import { isParameter, subterms, withoutCasts } from '../sql/term.js';

/** An expression over the searched table's row whose value varies by probe. */
export interface ScopeExpression {
  /** Can be selected from the table by itself. */
  readonly sql: string;
  /** As messages call it. */
  readonly label: string;
  /** Set when it is a plain column. */
  readonly column?: Column;
}

export interface ScopeContext {
  readonly search: Search;
  readonly catalog: Catalog;
  readonly searchPath: readonly string[];
}

/** Reads a `scope:` of the config. */
export function scopeOf(expression: string, { search }: ScopeContext): ScopeExpression {
  const column = (search.column.use.table as Table).columns.find(
    (each) => expression === each.name || expression === identifier(each.name),
  );
  return column
    ? { sql: identifier(column.name), label: column.name, column }
    : { sql: expression, label: expression };
}

/** What the config would say under `scope:` for a parameter, where the statement shows it. */
export function inferScope(number: number, { search }: ScopeContext): string | undefined {
  const column = subterms(filterOf(search))
    .flatMap((term) =>
      'operands' in term && term.name === '=' && term.operands.some((each) => isParameter(each, number))
        ? term.operands
        : [],
    )
    .map(withoutCasts)
    .find((term) => term.kind === 'column');
  return column?.use === search.column.use ? column.column.name : undefined;
}
