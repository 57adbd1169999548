import type { ResTarget, SelectStmt } from 'libpg-query';
import { lastOf } from '../core/index.js';
import { findNodes, spanOf, tokensWithin, type Script, type Token } from './parse.js';
import type { Span } from './source.js';

const KEYWORDS = [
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
type ClauseName = 'SELECT' | (typeof KEYWORDS)[number];

/** The tokens of each clause of one SELECT, leading keyword included (except for the select list). */
export type Clauses = Partial<Record<ClauseName, Token[]>>;

/** The parse tree gives starts only, so the extent of each clause is read from the tokens. */
export function splitClauses(script: Script, select: SelectStmt): Clauses {
  const start = selectListOffset(select);
  if (start === undefined) return {};

  let current: Token[] = [];
  const clauses: Clauses = { SELECT: current };
  const tokens = tokensWithin(script.tokens, { start, end: script.source.text.length });
  let depth = 0;
  for (const [index, token] of tokens.entries()) {
    const name = depth === 0 ? clauseStartedBy(token, tokens[index - 1]) : undefined;
    depth += nesting(token, tokens[index - 1]);
    if (depth < 0 || token.text === ';' || (depth === 0 && isSetOperator(token, tokens[index - 1]))) break;
    if (name) clauses[name] = current = [];
    current.push(token);
  }
  return clauses;
}

/** The whole of one SELECT, with its WITH clause. */
export function selectSpan(script: Script, select: SelectStmt): Span {
  const end = Math.max(...Object.values(splitClauses(script, select)).map((tokens) => spanOf(tokens).end));
  const before = tokensWithin(script.tokens, { start: 0, end: selectListOffset(select) ?? 0 });
  const [first] = findNodes(select.withClause, 'CommonTableExpr');
  const opening = before.findLast(({ keyword, start }) =>
    first ? keyword === 'WITH' && start < (first.location ?? 0) : keyword === 'SELECT',
  );
  return { start: opening?.start ?? 0, end };
}

/** The tokens from one offset up to the parenthesis that closes the first one opened after `opensAfter`. */
export function throughParentheses(
  { tokens }: Pick<Script, 'tokens'>,
  start: number,
  opensAfter = start,
): Token[] {
  const rest = tokensWithin(tokens, { start, end: Infinity });
  let depth = 0;
  const last = rest.findIndex(({ text, start: offset }) => {
    if (offset < opensAfter) return false;
    depth += Number(text === '(') - Number(text === ')');
    return text === ')' && depth === 0;
  });
  return rest.slice(0, last + 1);
}

export function selectListOffset(select: SelectStmt): number | undefined {
  return findNodes(select.targetList, 'ResTarget')[0]?.location;
}

/** The items of a comma-separated list. */
export function splitList(tokens: readonly Token[]): Token[][] {
  return split(tokens, (token) => token.text === ',');
}

/** The conditions that AND joins, at any depth of parentheses. Any other shape is one condition. */
export function splitConjuncts(tokens: readonly Token[]): Span[] {
  if (split(tokens, (token) => token.keyword === 'OR').length > 1) return [spanOf(tokens)];
  let inBetween = false;
  return split(tokens, (token) => {
    if (token.keyword === 'BETWEEN') inBetween = true;
    if (token.keyword !== 'AND') return false;
    const joinsConditions = !inBetween;
    inBetween = false;
    return joinsConditions;
  }).flatMap((part) => (isParenthesised(part) ? splitConjuncts(part.slice(1, -1)) : [spanOf(part)]));
}

/** One item of a select list, as far as it is an expression. `target` is the same item in the parse tree. */
export function withoutAlias(item: readonly Token[], target: ResTarget | undefined): readonly Token[] {
  return target?.name ? withoutLast(item.slice(0, -1), 'AS') : item;
}

/** One item of an ORDER BY, as far as it is an expression. FIRST and LAST by themselves are names. */
export function withoutDirection(item: readonly Token[]): readonly Token[] {
  const placesNulls =
    item.at(-2)?.keyword === 'NULLS' && ['FIRST', 'LAST'].includes(item.at(-1)?.keyword ?? '');
  return withoutLast(placesNulls ? item.slice(0, -2) : item, 'ASC', 'DESC');
}

function withoutLast(tokens: readonly Token[], ...keywords: string[]): readonly Token[] {
  const isThere = keywords.includes(tokens.at(-1)?.keyword ?? '') && !isLabel(tokens.at(-2));
  return isThere ? tokens.slice(0, -1) : tokens;
}

function split(tokens: readonly Token[], isSeparator: (token: Token) => boolean): Token[][] {
  const parts: Token[][] = [[]];
  let depth = 0;
  for (const [index, token] of tokens.entries()) {
    if (depth === 0 && isSeparator(token)) parts.push([]);
    else lastOf(parts).push(token);
    depth += nesting(token, tokens[index - 1]);
  }
  return parts;
}

function isParenthesised(tokens: readonly Token[]): boolean {
  const isSubquery = ['SELECT', 'WITH', 'VALUES'].includes(tokens[1]?.keyword ?? '');
  // With nothing at depth 0 but the opening parenthesis, splitting there leaves two parts.
  return tokens[0]?.text === '(' && !isSubquery && split(tokens, () => true).length === 2;
}

function nesting(token: Token, previous: Token | undefined): number {
  const keyword = isLabel(previous) ? undefined : token.keyword;
  if (token.text === '(' || token.text === '[' || keyword === 'CASE') return 1;
  return token.text === ')' || token.text === ']' || keyword === 'END' ? -1 : 0;
}

function clauseStartedBy(token: Token, previous: Token | undefined): ClauseName | undefined {
  // IS DISTINCT FROM and WITHIN GROUP use the same words.
  if (isLabel(previous) || previous?.keyword === 'DISTINCT' || previous?.keyword === 'WITHIN') {
    return undefined;
  }
  return KEYWORDS.find((keyword) => keyword === token.keyword);
}

function isSetOperator({ keyword = '' }: Token, previous: Token | undefined): boolean {
  return !isLabel(previous) && ['UNION', 'INTERSECT', 'EXCEPT'].includes(keyword);
}

/** After a dot or AS, even a reserved word is only a name. */
function isLabel(previous: Token | undefined): boolean {
  return previous?.text === '.' || previous?.keyword === 'AS';
}
