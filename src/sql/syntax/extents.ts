// Finds where clauses, list items and conditions end. The parse tree only says where a node starts, so the
// extents are read from the tokens.
import type { ColumnRef, JoinExpr, Node, ResTarget, SelectStmt } from 'libpg-query';
import { at, lastOf } from '../../core/index.js';
import { findNodes, ownCtes, tokensOf, type Script, type Token } from './parse.js';
import { firstSpanFrom, spansWithin, textOf, type Source, type Span } from './source.js';

const CLAUSE_KEYWORDS = [
  'FROM',
  'WHERE',
  'GROUP',
  'HAVING',
  'WINDOW',
  'ORDER',
  'LIMIT',
  'OFFSET',
  'FETCH',
  'FOR',
] as const;
const JOIN_KEYWORDS = ['JOIN', 'INNER', 'LEFT', 'RIGHT', 'FULL', 'CROSS', 'NATURAL', 'ON'];
type ClauseName = 'SELECT' | (typeof CLAUSE_KEYWORDS)[number];

/** The tokens of each clause of one SELECT. Each begins with its keyword, except for the select list. */
type Clauses = Partial<Record<ClauseName, Token[]>>;

export function spanOf(tokens: readonly Span[]): Span {
  return { start: at(tokens, 0).start, end: lastOf(tokens).end };
}

/** The text from the first token to the last, or the empty string if there are none. */
export function tokenText(source: Pick<Source, 'text'>, tokens: readonly Span[]): string {
  return tokens.length > 0 ? textOf(source, spanOf(tokens)) : '';
}

/** The span of the dotted name that starts at `start` and has the given number of parts. */
export function nameSpan(tokens: readonly Token[], start: number, parts: number): Span {
  const first = firstSpanFrom(tokens, start);
  return spanOf(tokens.slice(first, first + 2 * parts - 1));
}

export function referenceSpan({ tokens }: Script, { location = 0, fields = [] }: ColumnRef): Span {
  return nameSpan(tokens, location, fields.length);
}

export function selectListOffset(select: SelectStmt): number | undefined {
  return findNodes(select.targetList, 'ResTarget')[0]?.location;
}

/** Splits a SELECT into its clauses. The search starts at the select list, so without one there are none. */
export function splitClauses(script: Script, select: SelectStmt): Clauses {
  const start = selectListOffset(select);
  return start === undefined ? {} : splitClausesFrom(script.tokens, start);
}

function splitClausesFrom(all: readonly Token[], start: number): Clauses {
  let current: Token[] = [];
  const clauses: Clauses = { SELECT: current };
  const tokens = spansWithin(all, { start, end: Infinity });
  let depth = 0;
  for (const [index, token] of tokens.entries()) {
    const previous = tokens[index - 1];
    const name = depth === 0 ? clauseStartedBy(token, previous) : undefined;
    depth += depthChange(token, previous);
    if (depth < 0 || token.text === ';' || (depth === 0 && isSetOperator(token, previous))) break;
    if (name) clauses[name] = current = [];
    current.push(token);
  }
  return clauses;
}

/** The tokens of the LIMIT or FETCH that holds a count. Unlike `splitClauses`, it also finds that of a UNION. */
export function limitClauseTokens({ tokens }: Script, count: Node): Token[] {
  const [{ location = -1 } = {}] = Object.values(count) as { location?: number }[];
  const keyword = spansWithin(tokens, { start: 0, end: location }).findLast(
    (each) => each.keyword === 'LIMIT' || each.keyword === 'FETCH',
  );
  const { LIMIT, FETCH } = keyword ? splitClausesFrom(tokens, keyword.start) : {};
  return LIMIT ?? FETCH ?? [];
}

/** The span of one SELECT, including its WITH clause. */
export function selectSpan(script: Script, select: SelectStmt): Span {
  const end = Math.max(...Object.values(splitClauses(script, select)).map((tokens) => spanOf(tokens).end));
  const before = spansWithin(script.tokens, { start: 0, end: selectListOffset(select) ?? 0 });
  const [cte] = ownCtes(select);
  const opening = before.findLast(({ keyword, start }) =>
    cte ? keyword === 'WITH' && start < (cte.location ?? 0) : keyword === 'SELECT',
  );
  return { start: opening?.start ?? 0, end };
}

/** The tokens of a join's ON condition, out of those of the FROM clause. Empty if it reads no column. */
export function onClauseTokens({ quals }: JoinExpr, from: readonly Token[]): Token[] {
  const firstColumn = Math.min(...findNodes(quals, 'ColumnRef').map(({ location = 0 }) => location));
  if (firstColumn === Infinity) return [];
  const rest = from.slice(
    from.findLastIndex(({ keyword, start }) => keyword === 'ON' && start < firstColumn) + 1,
  );
  let depth = 0;
  const end = rest.findIndex(({ text, keyword = '' }, index) => {
    depth += Number(['(', '['].includes(text)) - Number([')', ']'].includes(text));
    const isName =
      rest[index - 1]?.text === '.' || (/LEFT|RIGHT/.test(keyword) && rest[index + 1]?.text === '(');
    return depth < 0 || (depth === 0 && (text === ',' || (JOIN_KEYWORDS.includes(keyword) && !isName)));
  });
  return end < 0 ? rest : rest.slice(0, end);
}

/** The tokens from `start` through the first pair of parentheses that opens at `opensAfter` or later. */
export function throughParentheses({ tokens }: Script, start: number, opensAfter = start): Token[] {
  const rest = spansWithin(tokens, { start, end: Infinity });
  let depth = 0;
  const last = rest.findIndex(({ text, start: offset }) => {
    if (offset < opensAfter) return false;
    depth += Number(text === '(') - Number(text === ')');
    return text === ')' && depth === 0;
  });
  return rest.slice(0, last + 1);
}

/** The first pair of parentheses after an offset, with the tokens between them. */
export function parenthesesAfter(script: Script, offset: number): Token[] {
  const tokens = throughParentheses(script, offset);
  return tokens.slice(tokens.findIndex(({ text }) => text === '('));
}

/** The tokens of each argument of the call that starts at an offset. */
export function argumentsAt(script: Script, offset: number): Token[][] {
  const tokens = parenthesesAfter(script, offset).slice(1, -1);
  return tokens.length > 0 ? splitList(tokens) : [];
}

/** Splits a list at the commas that are outside parentheses and brackets. */
export function splitList(tokens: readonly Token[]): Token[][] {
  return splitAtTopLevel(tokens, (token) => token.text === ',');
}

/** Splits a condition at each AND, even in parentheses. A condition with a top-level OR stays whole. */
function splitConjuncts(tokens: readonly Token[]): Span[] {
  if (tokens.length === 0) return [];
  if (splitAtTopLevel(tokens, (token) => token.keyword === 'OR').length > 1) return [spanOf(tokens)];
  let inBetween = false;
  const parts = splitAtTopLevel(tokens, (token) => {
    if (token.keyword === 'BETWEEN') inBetween = true;
    if (token.keyword !== 'AND') return false;
    const joinsConditions = !inBetween;
    inBetween = false;
    return joinsConditions;
  });
  return parts.flatMap((part) =>
    isParenthesised(part) ? splitConjuncts(part.slice(1, -1)) : [spanOf(part)],
  );
}

/** The text of each condition that AND joins. If `tokens` is given, only that part of the SQL is split. */
export function conjunctTexts(sql: string, tokens = tokensOf(sql)): string[] {
  return splitConjuncts(tokens).map((span) => textOf({ text: sql }, span));
}

/** The span of each condition that AND joins in a SELECT's WHERE clause. */
export function whereSpans(script: Script, select: SelectStmt): Span[] {
  return splitConjuncts(splitClauses(script, select).WHERE?.slice(1) ?? []);
}

/** Drops the alias from an item of a select list. `target` is the same item in the parse tree. */
export function withoutAlias(item: readonly Token[], target: ResTarget | undefined): readonly Token[] {
  return target?.name ? withoutLastKeyword(item.slice(0, -1), 'AS') : item;
}

/** Drops ASC, DESC, NULLS FIRST and NULLS LAST from an item of an ORDER BY. */
export function withoutDirection(item: readonly Token[]): readonly Token[] {
  // Without NULLS before it, FIRST or LAST is a column's name.
  const ordersNulls =
    item.at(-2)?.keyword === 'NULLS' && ['FIRST', 'LAST'].includes(item.at(-1)?.keyword ?? '');
  return withoutLastKeyword(ordersNulls ? item.slice(0, -2) : item, 'ASC', 'DESC');
}

/** After a dot or AS, even a reserved word is only a name. */
export function precedesName(token: Token | undefined): boolean {
  return token?.text === '.' || token?.keyword === 'AS';
}

function withoutLastKeyword(tokens: readonly Token[], ...keywords: string[]): readonly Token[] {
  const endsWithKeyword = keywords.includes(tokens.at(-1)?.keyword ?? '') && !precedesName(tokens.at(-2));
  return endsWithKeyword ? tokens.slice(0, -1) : tokens;
}

function splitAtTopLevel(tokens: readonly Token[], isSeparator: (token: Token) => boolean): Token[][] {
  const parts: Token[][] = [[]];
  let depth = 0;
  for (const [index, token] of tokens.entries()) {
    if (depth === 0 && isSeparator(token)) parts.push([]);
    else lastOf(parts).push(token);
    depth += depthChange(token, tokens[index - 1]);
  }
  return parts;
}

function isParenthesised(tokens: readonly Token[]): boolean {
  const isSubquery = ['SELECT', 'WITH', 'VALUES'].includes(tokens[1]?.keyword ?? '');
  // If the opening parenthesis is the only top-level token, splitting at every such token gives two parts.
  return tokens[0]?.text === '(' && !isSubquery && splitAtTopLevel(tokens, () => true).length === 2;
}

function depthChange(token: Token, previous: Token | undefined): number {
  const keyword = precedesName(previous) ? undefined : token.keyword;
  if (token.text === '(' || token.text === '[' || keyword === 'CASE') return 1;
  return token.text === ')' || token.text === ']' || keyword === 'END' ? -1 : 0;
}

function clauseStartedBy(token: Token, previous: Token | undefined): ClauseName | undefined {
  // The FROM of IS DISTINCT FROM and the GROUP of WITHIN GROUP do not start clauses.
  if (precedesName(previous) || ['DISTINCT', 'WITHIN'].includes(previous?.keyword ?? '')) return undefined;
  return CLAUSE_KEYWORDS.find((keyword) => keyword === token.keyword);
}

function isSetOperator({ keyword = '' }: Token, previous: Token | undefined): boolean {
  return !precedesName(previous) && ['UNION', 'INTERSECT', 'EXCEPT'].includes(keyword);
}
