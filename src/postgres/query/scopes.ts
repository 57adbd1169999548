// Resolves the scope expressions that the config gives, and infers those that it leaves out.
import type { Node } from 'libpg-query';
import { at } from '../../core/index.js';
import {
  equalitySides,
  findNodes,
  flatColumnsIn,
  flatScope,
  identifier,
  namesOf,
  parseExpression,
  printName,
  printTerm,
  readTerm,
  replaceFlatNames,
  resolveFlatColumn,
  SEARCHED_MENTION,
  selectableSql,
  uncastNode,
  unknownTerm,
  WideRow,
  type Column,
  type JoinContext,
  type Term,
} from '../../sql/index.js';

/** An expression over the searched table's row, or a row joined to it, whose value varies by probe. */
export interface ScopeExpression {
  /** SQL that can be selected from the searched table alone. Joined tables are reached through a subquery. */
  readonly sql: string;
  /** The name that messages use, which is also a way to write the scope in the config. */
  readonly label: string;
  /** Set if the expression is a plain column of the searched table. */
  readonly column?: Column;
}

/**
 * Resolves a `scope:` of the config. One that cannot be resolved is kept as written, so that Postgres reports
 * the error.
 */
export function resolveScope(expression: string, context: JoinContext): ScopeExpression {
  const row = new WideRow(context, ({ policies }) => policies);
  const asWritten = { sql: expression, label: expression };
  const flat = flatScope(expression, row, context.searchPath);
  if (flat === undefined) return asWritten;

  const { node } = parseExpression(flat);
  const place = node && 'ColumnRef' in node ? resolveFlatColumn(node.ColumnRef) : undefined;
  if (place?.mention === SEARCHED_MENTION) {
    const column = at(at(row.mentions, SEARCHED_MENTION).table.columns, place.column);
    return { sql: identifier(column.name), label: column.name, column };
  }
  const qualifies = expression.includes('.');
  const isSelectable =
    /\bselect\b/i.test(expression) ||
    (!qualifies && flatColumnsIn(flat).every(({ mention }) => mention === SEARCHED_MENTION));
  return isSelectable ? asWritten : { ...asWritten, sql: selectableSql(flat, row) ?? expression };
}

/** If the statement compares a parameter with an expression over the row, returns that expression as a `scope:`. */
export function inferScope(number: number, context: JoinContext): string | undefined {
  const row = new WideRow(context, () => []);
  const conditions = row.conditions.flatMap(({ sql }) =>
    sql === undefined ? [] : (parseExpression(sql).node ?? []),
  );
  // An equality under NOT names the rows to leave out.
  const negations = findNodes(conditions, 'BoolExpr').filter(({ boolop }) => boolop === 'NOT_EXPR');
  const negated = findNodes(negations, 'A_Expr');
  const [scope] = findNodes(conditions, 'A_Expr').flatMap((A_Expr) => {
    if (negated.includes(A_Expr)) return [];
    const [left, right] = equalitySides({ A_Expr });
    if (holdsParameter(right, number)) return printAsScope(left, row) ?? [];
    const other = holdsParameter(left, number) ? printAsScope(right, row) : undefined;
    // With `$1 = ANY (array)`, a row is in several scopes. The first element serves as its scope.
    return other && A_Expr.kind === 'AEXPR_OP_ANY' ? `(${other})[1]` : (other ?? []);
  });
  return scope;
}

/** Prints one side of a comparison as the config would write it under `scope:`, if it can be a scope. */
export function printAsScope(side: Node | undefined, row: WideRow): string | undefined {
  const flat = printOverRow(side);
  return (
    flat &&
    replaceFlatNames(flat, ({ mention, column }) => {
      const { alias, table } = at(row.mentions, mention);
      const { name } = at(table.columns, column);
      return mention === SEARCHED_MENTION ? printName(name) : `${printName(alias)}.${printName(name)}`;
    })
  );
}

/** Whether one side of a comparison is the parameter, a COALESCE that starts with it, or a list that contains it. */
function holdsParameter(side: Node | undefined, number: number): boolean {
  const node = uncastNode(side);
  if (!node) return false;
  if ('CoalesceExpr' in node) return holdsParameter(node.CoalesceExpr.args?.[0], number);
  const items =
    'List' in node ? node.List.items : 'A_ArrayExpr' in node ? node.A_ArrayExpr.elements : undefined;
  return (
    items?.some((item) => holdsParameter(item, number)) ??
    ('ParamRef' in node && node.ParamRef.number === number)
  );
}

/** Prints one side of a comparison over the flattened join's columns, if its value depends on the row alone. */
function printOverRow(side: Node | undefined): string | undefined {
  let node = uncastNode(side);
  // Flattening wraps a column from the nullable side of an outer join in a CASE.
  if (node && 'CaseExpr' in node) node = findNodes(node, 'CaseWhen')[0]?.result;
  const use = { table: { name: '', columns: [] }, node: {} };
  const sql = printTerm(
    readTerm(node, ({ fields }): Term => {
      const name = namesOf(fields).join('.');
      return name ? { kind: 'column', use, column: { name, type: '', notNull: false } } : unknownTerm();
    }),
  );
  return sql && flatColumnsIn(sql).length > 0 && findNodes(node, 'ParamRef').length === 0 ? sql : undefined;
}
