// Reads flat SQL for the columns and JSON paths in it.
import type { Node } from 'libpg-query';
import { parse as parseArray } from 'postgres-array';
import { lastNameOf } from '../nodes.js';
import { findNodes, namesOf } from '../parse.js';
import { readConstant } from '../read-term.js';
import {
  flatColumnId,
  parseExpression,
  resolveFlatColumn,
  SEARCHED_MENTION,
  type FlatColumn,
} from './flat.js';

export interface ColumnRead extends FlatColumn {
  /** The JSON that the SQL looks for there, as in `@> '{"kind": "faq"}'`. */
  readonly sought?: string;
}

/** Two places that a condition asks to be equal. */
export type JoinLink = readonly [FlatColumn, FlatColumn];

export function findColumnReads(sql: string): ColumnRead[] {
  return readingsOf(parseExpression(sql).node);
}

/** The equalities between places in flat SQL, and whether the whole of it is one. */
export function findJoinLinks(sql: string): { links: JoinLink[]; isLink: boolean } {
  const { node } = parseExpression(sql);
  const nodes = [
    ...findNodes(node, 'A_Expr').map((A_Expr) => ({ A_Expr })),
    ...findNodes(node, 'SubLink').map((SubLink) => ({ SubLink })),
  ];
  return { links: nodes.flatMap(linksOf), isLink: node !== undefined && linksOf(node).length > 0 };
}

/** The mentions that links lead to from the searched table, nearest first, each with the one before it. */
export function findJoinRoutes(links: readonly JoinLink[]): Map<number, number> {
  const routes = new Map([[SEARCHED_MENTION, SEARCHED_MENTION]]);
  for (const from of routes.keys()) {
    const touching = links.filter((link) => link.some(({ mention }) => mention === from));
    for (const { mention } of touching.flat()) if (!routes.has(mention)) routes.set(mention, from);
  }
  return routes;
}

/** The sides of `=`, `= ANY`, IN or IS NOT DISTINCT FROM. */
export function equalitySides(node: Node): (Node | undefined)[] {
  if ('SubLink' in node) {
    const { subLinkType, operName, testexpr, subselect } = node.SubLink;
    return subLinkType === 'ANY_SUBLINK' && (namesOf(operName).at(-1) ?? '=') === '='
      ? [testexpr, subselect]
      : [];
  }
  if (!('A_Expr' in node)) return [];
  const { kind = '', name, lexpr, rexpr } = node.A_Expr;
  const equates = ['AEXPR_OP', 'AEXPR_OP_ANY', 'AEXPR_IN', 'AEXPR_NOT_DISTINCT'].includes(kind);
  return equates && lastNameOf(name) === '=' ? [lexpr, rexpr] : [];
}

/** An expression without the casts and subqueries around it, which leave its value as it is. */
export function uncastNode(node: Node | undefined): Node | undefined {
  if (!node) return undefined;
  if ('TypeCast' in node) return uncastNode(node.TypeCast.arg);
  if ('SelectStmt' in node) {
    const { fromClause, targetList } = node.SelectStmt;
    // In flat SQL, a subquery in FROM is a function's body.
    return uncastNode(
      findNodes(fromClause, 'RangeSubselect')[0]?.subquery ?? findNodes(targetList, 'ResTarget')[0]?.val,
    );
  }
  if ('SubLink' in node && ['EXPR_SUBLINK', 'ARRAY_SUBLINK'].includes(node.SubLink.subLinkType ?? '')) {
    return uncastNode(node.SubLink.subselect);
  }
  return node;
}

/** `(a, b) = (c, d)` is two links, or else none. */
function linksOf(node: Node): JoinLink[] {
  const [lefts = [], rights = []] = equalitySides(node).map((side) =>
    (side && 'RowExpr' in side ? (side.RowExpr.args ?? []) : [side]).map((each) => placeOf(uncastNode(each))),
  );
  const links = lefts.flatMap((left, index): JoinLink[] => {
    const right = rights[index];
    return left && right && (left.mention !== right.mention || flatColumnId(left) === flatColumnId(right))
      ? [[left, right]]
      : [];
  });
  return links.length === lefts.length ? links : [];
}

function readingsOf(tree: unknown): ColumnRead[] {
  if (typeof tree !== 'object' || tree === null) return [];
  const place = placeOf(tree as Node);
  if (place) return [place];
  const keys = keysSoughtBy(tree as Node);
  return keys.length > 0 ? keys : Object.values(tree).flatMap(readingsOf);
}

function placeOf(node: Node | undefined): FlatColumn | undefined {
  if (!node) return undefined;
  if ('ColumnRef' in node) return resolveFlatColumn(node.ColumnRef);
  if ('TypeCast' in node) return placeOf(node.TypeCast.arg);
  if ('A_Indirection' in node) {
    const keys = findNodes(node.A_Indirection.indirection, 'A_Indices').map(({ uidx }) => stringIn(uidx));
    return under(placeOf(node.A_Indirection.arg), keys);
  }
  const { name, operands } = operationOf(node);
  const [subject, ...keys] = operands;
  if (/^(->>?|jsonb?_extract_path(_text)?)$/.test(name)) return under(placeOf(subject), keys.map(stringIn));
  return /^#>>?$/.test(name) ? under(placeOf(subject), stringsIn(keys[0])) : undefined;
}

/** The paths that containment, a test for keys or a jsonpath looks at. */
function keysSoughtBy(node: Node): ColumnRead[] {
  const { name, operands } = operationOf(node);
  const [subject, other] = name === '<@' ? operands.toReversed() : operands;
  const place = placeOf(subject);
  if (!place || findNodes(other, 'ColumnRef').length > 0) return [];
  const at = (paths: readonly (readonly (string | undefined)[])[]) =>
    paths.flatMap((path) => under(place, path) ?? []);

  if (['?', 'jsonb_exists'].includes(name)) return at([[stringIn(other)]]);
  if (/^(\?[|&]|jsonb_exists_a..)$/.test(name)) return at(stringsIn(other).map((key) => [key]));
  if (/^(@[@?]|jsonb_path_.*)$/.test(name)) {
    const paths = stringIn(other)?.match(/(?<=\$\.)[\w".]+/g) ?? [];
    return at(paths.map((path) => path.replaceAll('"', '').split('.')));
  }
  if (!['@>', '<@', 'jsonb_contains'].includes(name)) return [];
  const built = operationOf(uncastNode(other));
  return built.name.endsWith('_build_object')
    ? at(built.operands.filter((_, index) => index % 2 === 0).map((key) => [stringIn(key)]))
    : leavesOf(tryParseJson(stringIn(other)), place).filter(({ path }) => path.length > 0);
}

function leavesOf(json: unknown, place: FlatColumn): ColumnRead[] {
  if (json === undefined) return [];
  if (typeof json !== 'object' || json === null || Array.isArray(json)) {
    return [{ ...place, sought: JSON.stringify(json) }];
  }
  return Object.entries(json).flatMap(([key, value]) =>
    leavesOf(value, { ...place, path: [...place.path, key] }),
  );
}

export function tryParseJson(text: string | undefined): unknown {
  try {
    return JSON.parse(text ?? '');
  } catch {
    return undefined;
  }
}

function under(place: FlatColumn | undefined, keys: readonly (string | undefined)[]): FlatColumn | undefined {
  const known = keys.filter((key) => key !== undefined);
  const isWhole = known.length > 0 && known.length === keys.length;
  return place && isWhole ? { ...place, path: [...place.path, ...known] } : undefined;
}

function operationOf(node: Node | undefined): { name: string; operands: (Node | undefined)[] } {
  if (node && 'FuncCall' in node) {
    return { name: lastNameOf(node.FuncCall.funcname), operands: node.FuncCall.args ?? [] };
  }
  const { name, lexpr, rexpr } = node && 'A_Expr' in node ? node.A_Expr : {};
  return { name: lastNameOf(name), operands: [lexpr, rexpr] };
}

function stringIn(node: Node | undefined): string | undefined {
  const bare = uncastNode(node);
  return bare && 'A_Const' in bare && bare.A_Const.sval
    ? (readConstant(bare.A_Const).value ?? '')
    : undefined;
}

function stringsIn(node: Node | undefined): (string | undefined)[] {
  const bare = uncastNode(node);
  return bare && 'A_ArrayExpr' in bare
    ? (bare.A_ArrayExpr.elements ?? []).map(stringIn)
    : parseArrayLiteral(stringIn(bare));
}

/** The items of an array literal. Any other text has none. */
export function parseArrayLiteral(text = ''): string[] {
  const items = /^\{[^{]*\}$/.test(text) && tryParseJson(text) === undefined ? parseArray(text) : [];
  return (items as (string | null)[]).filter((item) => item !== null);
}
