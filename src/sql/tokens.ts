// Reads pieces of SQL by their tokens, where there is no parse tree or it gives no extents.
import { splitConjuncts, splitList, throughParentheses } from './clauses.js';
import { tokenize, type Script, type Token } from './parse.js';
import { textOf } from './source.js';

/** For SQL that Postgres has printed or accepted already, and that so needs no file for its errors. */
export function tokensOf(sql: string): readonly Token[] {
  return tokenize({ file: '', text: sql }).tokens;
}

/** The text of each condition that AND joins. Given `tokens`, only that part of the SQL is read. */
export function conjunctTexts(sql: string, tokens = tokensOf(sql)): string[] {
  return tokens.length > 0 ? splitConjuncts(tokens).map((span) => textOf({ text: sql }, span)) : [];
}

/** The first parentheses after an offset, with all that is between them. */
export function parenthesesAfter(script: Script, offset: number): Token[] {
  const tokens = throughParentheses(script, offset);
  return tokens.slice(tokens.findIndex(({ text }) => text === '('));
}

/** The tokens of each argument of the call that starts at an offset. */
export function argumentsAt(script: Script, offset: number): Token[][] {
  const inside = parenthesesAfter(script, offset).slice(1, -1);
  return inside.length > 0 ? splitList(inside) : [];
}

/** Comments become spaces, so offsets stay. */
export function withoutComments(sql: string): string {
  return sql.replace(/'[^'\n]*'|--.*|\/\*[^]*?(?:\*\/|$)/g, (text) =>
    text.startsWith("'") ? text : ' '.repeat(text.length),
  );
}
