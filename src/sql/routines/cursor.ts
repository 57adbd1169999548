import type { Token } from '../parse.js';

/** A place among the tokens of a function's body. Words are given in lower case. */
export class Cursor {
  private position = 0;

  constructor(private readonly tokens: readonly Token[]) {}

  skip(tokens: number): void {
    this.position += tokens;
  }

  throughSemicolon(): Token[] {
    const start = this.position;
    while (!this.isAt(';')) this.position++;
    return this.tokens.slice(start, this.position++);
  }

  /** The tokens before one of some words, past any that lie in parentheses or in a CASE expression. */
  until(...words: string[]): Token[] {
    const start = this.position;
    for (let depth = 0; !this.isAt() && (depth > 0 || !this.isAt(...words)); this.position++) {
      depth += Number(this.isAt('(', 'case')) - Number(this.isAt(')', 'end'));
    }
    return this.tokens.slice(start, this.position);
  }

  /** Also true at the end of the body, so that no loop runs past it. */
  isAt(...words: string[]): boolean {
    const token = this.tokens[this.position];
    return !token || words.some((word) => is(token, word));
  }

  take(word: string): boolean {
    const isThere = is(this.tokens[this.position], word);
    if (isThere) this.position++;
    return isThere;
  }
}

/** Most words of PL/pgSQL are no keywords of SQL. */
export function is(token: Token | undefined, word: string): boolean {
  return token?.text.toLowerCase() === word;
}

export function nameOf(token: Token | undefined): string {
  const { text = '' } = token ?? {};
  return text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text.toLowerCase();
}
