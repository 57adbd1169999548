// A search's filters may reach other tables through joins, subqueries and policies. To reason about them, one
// row of each such table is laid side by side in a "wide row". "Flat SQL" is an expression over that row.
// Each column in it has a unique name, so it can be evaluated without any table. This file names and finds
// those columns.
import type { ColumnRef, Node } from 'libpg-query';
import { parse as parseArray } from 'postgres-array';
import { at, attempt } from '../../core/index.js';
import type { Column, Table } from '../catalog.js';
import { referenceSpan } from '../syntax/extents.js';
import { findNodes, lastNameOf, namesOf, parseExpression } from '../syntax/parse.js';
import { applyEdits } from '../syntax/source.js';

/** A column of the wide row, or a path into its JSON. */
export interface FlatColumn {
  /** The index of its table in `WideRow.mentions`. */
  readonly mention: number;
  /** Its index among the table's columns, or else `ROW_PRESENT_COLUMN` or `ROW_NUMBER_COLUMN`. */
  readonly column: number;
  readonly path: readonly string[];
}

interface ColumnRead extends FlatColumn {
  /** The JSON value that the SQL looks for at this path, such as `"faq"` in `@> '{"kind": "faq"}'`. */
  readonly sought?: string;
}

/** Two columns that a condition requires to be equal. */
export type JoinLink = readonly [FlatColumn, FlatColumn];

/** The searched table is always the first mention. */
export const SEARCHED_MENTION = 0;
/** This pseudo-column says whether a mention has a row at all. */
export const ROW_PRESENT_COLUMN = -1;
/** This pseudo-column holds the number of a mention's row. */
export const ROW_NUMBER_COLUMN = -2;

const FLAT_NAME = /"advisor:(\d+):(-?\d+)"/g;

/** The quoted name that a column has in flat SQL. */
export function flatName(mention: number, column: number): string {
  return `"advisor:${mention}:${column}"`;
}

/** A key that is equal for equal columns and paths. */
export function flatColumnId({ mention, column, path }: FlatColumn): string {
  return JSON.stringify([mention, column, ...path]);
}

/** Looks a column up by name. The result's `column` is -1 if the table has no such column. */
export function flatColumnNamed(table: Table, mention: number, name: string): FlatColumn {
  return { mention, column: table.columns.findIndex((column) => column.name === name), path: [] };
}

/** Lists the columns that flat SQL names, without JSON paths. `findColumnReads` also gives the paths. */
export function flatColumnsIn(sql: string): FlatColumn[] {
  return [...sql.matchAll(FLAT_NAME)].map(([, mention, column]) => ({
    mention: Number(mention),
    column: Number(column),
    path: [],
  }));
}

export function replaceFlatNames(sql: string, replacement: (column: FlatColumn) => string): string {
  return sql.replace(FLAT_NAME, (name) => replacement(at(flatColumnsIn(name), 0)));
}

/** The column that a reference in flat SQL stands for, or undefined if it is not a flat name. */
export function resolveFlatColumn(reference: ColumnRef): FlatColumn | undefined {
  return flatColumnsIn(`"${namesOf(reference.fields).join('.')}"`)[0];
}

/**
 * Turns an expression over one table, such as a CHECK, into flat SQL. `n` is the row's number, unless it is a
 * column.
 */
export function flattenOverTable(text: string, table: Table, mention: number): string {
  const { script, node, span } = parseExpression(text);
  const edits = findNodes(node, 'ColumnRef').flatMap((reference) => {
    const [name = '', qualifier = table.name] = namesOf(reference.fields).reverse();
    const { column } = flatColumnNamed(table, mention, name);
    if (qualifier !== table.name || (column < 0 && name !== 'n')) return [];
    return {
      ...referenceSpan(script, reference),
      text: flatName(mention, column < 0 ? ROW_NUMBER_COLUMN : column),
    };
  });
  return applyEdits(script.source.text, edits).slice(span.start - 1);
}

/** The columns that an expression over one table's row reads. */
export function columnsReadBy(sql: string, table: Table): Column[] {
  const flat = flattenOverTable(sql, table, SEARCHED_MENTION);
  return flatColumnsIn(flat).flatMap(({ column }) => table.columns[column] ?? []);
}

/** Finds the columns that flat SQL reads, with the JSON paths that it reads in them. */
export function findColumnReads(sql: string): ColumnRead[] {
  return readsInTree(parseExpression(sql).node);
}

/** Finds the equalities between columns in flat SQL. `isLink` is true if the whole expression is one. */
export function findJoinLinks(sql: string): { links: JoinLink[]; isLink: boolean } {
  const { node } = parseExpression(sql);
  const nodes = [
    ...findNodes(node, 'A_Expr').map((A_Expr) => ({ A_Expr })),
    ...findNodes(node, 'SubLink').map((SubLink) => ({ SubLink })),
  ];
  return { links: nodes.flatMap(readLinks), isLink: node !== undefined && readLinks(node).length > 0 };
}

/** Follows links breadth first from the searched table, and maps each mention to the one before it. */
export function findJoinRoutes(links: readonly JoinLink[]): Map<number, number> {
  const routes = new Map([[SEARCHED_MENTION, SEARCHED_MENTION]]);
  for (const from of routes.keys()) {
    const touching = links.filter((link) => link.some(({ mention }) => mention === from));
    for (const { mention } of touching.flat()) if (!routes.has(mention)) routes.set(mention, from);
  }
  return routes;
}

/** The two sides of `=`, `= ANY`, IN or IS NOT DISTINCT FROM, or an empty list for any other node. */
export function equalitySides(node: Node): (Node | undefined)[] {
  if ('SubLink' in node) {
    const { subLinkType, operName, testexpr, subselect } = node.SubLink;
    return subLinkType === 'ANY_SUBLINK' && (lastNameOf(operName) || '=') === '='
      ? [testexpr, subselect]
      : [];
  }
  const { kind = '', name, lexpr, rexpr } = 'A_Expr' in node ? node.A_Expr : {};
  const equates = ['AEXPR_OP', 'AEXPR_OP_ANY', 'AEXPR_IN', 'AEXPR_NOT_DISTINCT'].includes(kind);
  return equates && lastNameOf(name) === '=' ? [lexpr, rexpr] : [];
}

/** Strips the casts and subqueries around an expression in flat SQL, which only pass its value on. */
export function uncastNode(node: Node | undefined): Node | undefined {
  if (!node) return undefined;
  if ('TypeCast' in node) return uncastNode(node.TypeCast.arg);
  if ('SelectStmt' in node) {
    const { fromClause, targetList } = node.SelectStmt;
    // In flat SQL, a subquery in FROM is the body of an inlined function, and so gives the value.
    return uncastNode(
      findNodes(fromClause, 'RangeSubselect')[0]?.subquery ?? findNodes(targetList, 'ResTarget')[0]?.val,
    );
  }
  if ('SubLink' in node && ['EXPR_SUBLINK', 'ARRAY_SUBLINK'].includes(node.SubLink.subLinkType ?? '')) {
    return uncastNode(node.SubLink.subselect);
  }
  return node;
}

export function tryParseJson(text: string | undefined): unknown {
  return attempt<unknown>(() => JSON.parse(text ?? ''));
}

/** The items of a one-dimensional array literal, without NULLs. Other text, even JSON, gives none. */
export function parseArrayLiteral(text = ''): string[] {
  // Postgres ignores the spaces around an item that is not in quotes.
  const unspaced = text.replace(/("(?:[^"\\]|\\.)*")| *([{,}]) */g, '$1$2');
  const items = /^\{[^{]*\}$/.test(text) && tryParseJson(text) === undefined ? parseArray(unspaced) : [];
  return (items as (string | null)[]).filter((item) => item !== null);
}

/** Reads one equality as links. `(a, b) = (c, d)` gives two, or none if either pair is not a link. */
function readLinks(node: Node): JoinLink[] {
  const [lefts = [], rights = []] = equalitySides(node).map((side) => {
    const items = side && 'RowExpr' in side ? (side.RowExpr.args ?? []) : [side];
    return items.map((each) => readFlatColumn(uncastNode(each)));
  });
  const links = lefts.flatMap((left, index): JoinLink[] => {
    const right = rights[index];
    if (!left || !right) return [];
    return left.mention !== right.mention || flatColumnId(left) === flatColumnId(right)
      ? [[left, right]]
      : [];
  });
  return links.length === lefts.length ? links : [];
}

function readsInTree(tree: unknown): ColumnRead[] {
  if (typeof tree !== 'object' || tree === null) return [];
  const column = readFlatColumn(tree as Node);
  if (column) return [column];
  const paths = readJsonTest(tree as Node);
  return paths.length > 0 ? paths : Object.values(tree).flatMap(readsInTree);
}

/** Reads a column, or a path into it that is written with `->`, `#>`, subscripts or `jsonb_extract_path`. */
function readFlatColumn(node: Node | undefined): FlatColumn | undefined {
  if (!node) return undefined;
  if ('ColumnRef' in node) return resolveFlatColumn(node.ColumnRef);
  if ('TypeCast' in node) return readFlatColumn(node.TypeCast.arg);
  if ('A_Indirection' in node) {
    const keys = findNodes(node.A_Indirection.indirection, 'A_Indices').map(({ uidx }) => readString(uidx));
    return extendPath(readFlatColumn(node.A_Indirection.arg), keys);
  }
  const { name, operands } = readOperatorOrCall(node);
  const [subject, ...keys] = operands;
  if (/^(->>?|jsonb?_extract_path(_text)?)$/.test(name)) {
    return extendPath(readFlatColumn(subject), keys.map(readString));
  }
  return /^#>>?$/.test(name) ? extendPath(readFlatColumn(subject), readStrings(keys[0])) : undefined;
}

/** Finds the paths that a containment test, a test for keys or a jsonpath looks at. */
function readJsonTest(node: Node): ColumnRead[] {
  const { name, operands } = readOperatorOrCall(node);
  const [subject, other] = name === '<@' ? operands.toReversed() : operands;
  const column = readFlatColumn(subject);
  if (!column || findNodes(other, 'ColumnRef').length > 0) return [];
  const atKeys = (keys: readonly (string | undefined)[]) =>
    keys.flatMap((key) => extendPath(column, [key]) ?? []);

  if (['?', 'jsonb_exists'].includes(name)) return atKeys([readString(other)]);
  if (/^(\?[|&]|jsonb_exists_a..)$/.test(name)) return atKeys(readStrings(other));
  if (/^(@[@?]|jsonb_path_.*)$/.test(name)) {
    const paths = readString(other)?.match(/(?<=\$\.)[\w".]+/g) ?? [];
    return paths.flatMap((path) => extendPath(column, path.replaceAll('"', '').split('.')) ?? []);
  }
  if (!['@>', '<@', 'jsonb_contains'].includes(name)) return [];
  const builder = readOperatorOrCall(uncastNode(other));
  return builder.name.endsWith('_build_object')
    ? atKeys(builder.operands.filter((_, index) => index % 2 === 0).map(readString))
    : jsonLeaves(tryParseJson(readString(other)), column).filter(({ path }) => path.length > 0);
}

function jsonLeaves(json: unknown, column: FlatColumn): ColumnRead[] {
  if (json === undefined) return [];
  if (typeof json !== 'object' || json === null || Array.isArray(json)) {
    return [{ ...column, sought: JSON.stringify(json) }];
  }
  return Object.entries(json).flatMap(([key, value]) =>
    jsonLeaves(value, { ...column, path: [...column.path, key] }),
  );
}

/** Appends keys to a column's JSON path. It returns undefined unless there are keys, all of them constant. */
function extendPath(
  column: FlatColumn | undefined,
  keys: readonly (string | undefined)[],
): FlatColumn | undefined {
  const areKnown = keys.length > 0 && keys.every((key) => key !== undefined);
  return column && areKnown ? { ...column, path: [...column.path, ...keys] } : undefined;
}

function readOperatorOrCall(node: Node | undefined): { name: string; operands: (Node | undefined)[] } {
  if (node && 'FuncCall' in node) {
    return { name: lastNameOf(node.FuncCall.funcname), operands: node.FuncCall.args ?? [] };
  }
  const { name, lexpr, rexpr } = node && 'A_Expr' in node ? node.A_Expr : {};
  return { name: lastNameOf(name), operands: [lexpr, rexpr] };
}

function readString(node: Node | undefined): string | undefined {
  const bare = uncastNode(node);
  return bare && 'A_Const' in bare && bare.A_Const.sval ? (bare.A_Const.sval.sval ?? '') : undefined;
}

function readStrings(node: Node | undefined): (string | undefined)[] {
  const bare = uncastNode(node);
  if (bare && 'A_ArrayExpr' in bare) return (bare.A_ArrayExpr.elements ?? []).map(readString);
  return parseArrayLiteral(readString(bare));
}
