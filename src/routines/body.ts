// Reads the body of a SQL or PL/pgSQL function, as far as it decides which query the function runs.
import { splitList } from '../sql/clauses.js';
import { spanOf, tokenize, type Token } from '../sql/parse.js';
import { literal } from '../sql/quote.js';
import { editSource, sliceSource, type Source } from '../sql/source.js';

export type Instruction =
  /** Without a value, the variable gets one in a way that cannot be followed. */
  | {
      readonly kind: 'assign';
      readonly name: string;
      readonly type?: string;
      readonly value?: Source;
      readonly isSelect?: boolean;
    }
  | { readonly kind: 'set'; readonly name: string; readonly value?: Source }
  | { readonly kind: 'query'; readonly query: Rows }
  | {
      readonly kind: 'if';
      readonly branches: readonly { condition?: Source; body: readonly Instruction[] }[];
    }
  | {
      readonly kind: 'loop';
      readonly targets: readonly string[];
      readonly query?: Rows;
      readonly body: readonly Instruction[];
    }
  | { readonly kind: 'next' | 'return'; readonly value?: Source };

/** A SELECT, or with `using` the expression that EXECUTE takes one from. */
export interface Rows {
  readonly sql: Source;
  readonly using?: readonly Source[];
}

export function readBody(source: Source, language: string): Instruction[] {
  const reader = new Reader(source);
  return language === 'sql' ? reader.sqlBody() : reader.block();
}

class Reader {
  private readonly tokens: readonly Token[];
  private position = 0;

  constructor(private readonly source: Source) {
    this.tokens = tokenize(source).tokens;
  }

  /** The last statement gives the result. */
  sqlBody(): Instruction[] {
    if (this.take('begin')) this.take('atomic');
    const statements = [];
    while (!this.isAt('end')) statements.push(this.throughSemicolon());
    const last = statements.pop() ?? [];
    const result: Instruction = is(last[0], 'return')
      ? { kind: 'return', value: this.slice(last.slice(1)) }
      : { kind: 'query', query: this.rows(last) };
    return [...statements.flatMap((tokens) => this.settings(tokens)), result];
  }

  /** Exception handlers are passed over: a statement that fails is reported when it is run. */
  block(): Instruction[] {
    const instructions: Instruction[] = [];
    this.until('declare', 'begin');
    while (!this.take('begin') && !this.isAt()) {
      if (!this.take('declare')) instructions.push(this.declaration(this.throughSemicolon()));
    }
    instructions.push(...this.instructions());
    this.take('exception');
    this.branches('when');
    this.throughSemicolon();
    return instructions;
  }

  private instructions(): Instruction[] {
    const instructions = [];
    while (!this.isAt('end', 'elsif', 'elseif', 'else', 'when', 'exception')) {
      instructions.push(...this.instruction());
    }
    return instructions;
  }

  private instruction(): Instruction[] {
    if (this.isAt('<<')) this.position += 3;
    if (this.isAt('declare', 'begin')) return this.block();
    if (this.isAt('if', 'case')) {
      const subject = this.take('case') && this.until('when').length > 0;
      const branches = this.branches('if', 'elsif', 'elseif', 'when');
      this.throughSemicolon();
      // `CASE x WHEN` lists values and not conditions, and so is never decided.
      return [
        {
          kind: 'if',
          branches: subject ? branches.map(({ body }) => ({ condition: UNDECIDED, body })) : branches,
        },
      ];
    }
    if (!this.isAt('for', 'foreach', 'while', 'loop')) return this.simple(this.throughSemicolon());

    const targets = this.take('for') ? splitList(this.until('in')).map(([name]) => nameOf(name)) : [];
    const source = this.until('loop').slice(1);
    this.take('loop');
    const body = this.instructions();
    this.throughSemicolon();
    const readsRows =
      targets.length > 0 && ['select', 'with', '(', 'execute'].some((word) => is(source[0], word));
    return [{ kind: 'loop', targets, query: readsRows ? this.rows(source) : undefined, body }];
  }

  private branches(...openers: string[]) {
    const branches = [];
    while (openers.some((word) => this.take(word))) {
      const condition = this.slice(this.until('then'));
      this.take('then');
      branches.push({ condition, body: this.instructions() });
    }
    return this.take('else') ? [...branches, { body: this.instructions() }] : branches;
  }

  private simple(tokens: readonly Token[]): Instruction[] {
    const [first, second] = tokens;
    if (is(first, 'return')) {
      if (is(second, 'query')) return [{ kind: 'query', query: this.rows(tokens.slice(2)) }];
      const value = tokens.slice(is(second, 'next') ? 2 : 1);
      return [
        {
          kind: is(second, 'next') ? 'next' : 'return',
          value: value.length > 0 ? this.slice(value) : undefined,
        },
      ];
    }
    if (isAssign(second)) {
      return [{ kind: 'assign', name: nameOf(first), value: this.slice(tokens.slice(2)) }];
    }
    return [...this.settings(tokens), ...this.into(tokens)];
  }

  /** `SELECT value INTO name FROM ...`. Any other INTO writes its names in a way that is not followed. */
  private into(tokens: readonly Token[]): Instruction[] {
    const into = tokens.findIndex((token) => is(token, 'into'));
    if (into < 0 || is(tokens[into - 1], 'insert')) return [];
    const start = into + (is(tokens[into + 1], 'strict') ? 2 : 1);
    let end = start + 1;
    while (tokens[end]?.text === ',') end += 2;
    const names = splitList(tokens.slice(start, end)).map(([name]) => nameOf(name));
    if (names.length > 1 || !(is(tokens[0], 'select') || is(tokens[0], 'with'))) {
      return names.map((name) => ({ kind: 'assign', name }));
    }

    const whole = this.slice(tokens);
    const cut = spanOf(tokens.slice(into, end));
    const offset = tokens[0]?.start ?? 0;
    const value = editSource(whole, [{ start: cut.start - offset, end: cut.end - offset, text: '' }]);
    return names.map((name) => ({ kind: 'assign', name, value, isSelect: true }));
  }

  private settings(tokens: readonly Token[]): Instruction[] {
    if (is(tokens[0], 'set')) {
      const sign = tokens.findIndex((token) => isAssign(token) || is(token, 'to'));
      const name = tokens
        .slice(is(tokens[1], 'local') || is(tokens[1], 'session') ? 2 : 1, sign)
        .map(nameOf)
        .join('');
      const value = tokens
        .slice(sign + 1)
        .map(({ text }) => text.replace(/^'|'$/g, ''))
        .join('');
      return sign < 0 ? [] : [{ kind: 'set', name, value: { file: this.source.file, text: literal(value) } }];
    }
    const call = tokens.findIndex((token) => is(token, 'set_config'));
    const [[name] = [], value] = call < 0 ? [] : splitList(tokens.slice(call + 2));
    if (name?.text.startsWith("'") && value) {
      return [{ kind: 'set', name: name.text.slice(1, -1).toLowerCase(), value: this.slice(value) }];
    }
    const mentioned = tokens.flatMap(
      ({ text }) => text.toLowerCase().match(/\b(?:hnsw|ivfflat)\.\w+/g) ?? [],
    );
    return is(tokens[0], 'execute') ? mentioned.map((name) => ({ kind: 'set', name })) : [];
  }

  /** `name [CONSTANT] type [NOT NULL] [:= value]` */
  private declaration(tokens: readonly Token[]): Instruction {
    const assign = tokens.findIndex((token) => isAssign(token) || is(token, 'default'));
    const words = tokens.slice(1, assign < 0 ? undefined : assign);
    const type = words.filter((token) => !['constant', 'not', 'null'].some((word) => is(token, word)));
    const isPlain =
      type.length > 0 &&
      !type.some((token) => ['%', 'record', 'alias', 'cursor'].some((word) => is(token, word)));
    return {
      kind: 'assign',
      name: nameOf(tokens[0]),
      type: isPlain ? this.slice(type).text : undefined,
      value:
        assign >= 0
          ? this.slice(tokens.slice(assign + 1))
          : isPlain
            ? { file: this.source.file, text: 'NULL' }
            : undefined,
    };
  }

  private rows(tokens: readonly Token[]): Rows {
    if (!is(tokens[0], 'execute')) return { sql: this.slice(tokens) };
    const using = tokens.findIndex((token) => is(token, 'using'));
    if (using < 0) return { sql: this.slice(tokens.slice(1)), using: [] };
    return {
      sql: this.slice(tokens.slice(1, using)),
      using: splitList(tokens.slice(using + 1)).map((each) => this.slice(each)),
    };
  }

  private slice(tokens: readonly Token[]): Source {
    return sliceSource(this.source, tokens.length > 0 ? spanOf(tokens) : { start: 0, end: 0 });
  }

  private throughSemicolon(): Token[] {
    const start = this.position;
    while (!this.isAt(';')) this.position++;
    return this.tokens.slice(start, this.position++);
  }

  /** The tokens before one of some words, past any that lie in parentheses or in a CASE expression. */
  private until(...words: string[]): Token[] {
    const start = this.position;
    for (let depth = 0; !this.isAt() && (depth > 0 || !this.isAt(...words)); this.position++) {
      depth += Number(this.isAt('(', 'case')) - Number(this.isAt(')', 'end'));
    }
    return this.tokens.slice(start, this.position);
  }

  /** Also true at the end of the body, so that no loop runs past it. */
  private isAt(...words: string[]): boolean {
    const token = this.tokens[this.position];
    return !token || words.some((word) => is(token, word));
  }

  private take(word: string): boolean {
    const isThere = is(this.tokens[this.position], word);
    if (isThere) this.position++;
    return isThere;
  }
}

const UNDECIDED: Source = { file: '', text: 'FOUND' };

/** Most words of PL/pgSQL are no keywords of SQL. */
function is(token: Token | undefined, word: string): boolean {
  return token?.text.toLowerCase() === word;
}

function isAssign(token: Token | undefined): boolean {
  return token?.text === ':=' || token?.text === '=';
}

function nameOf(token: Token | undefined): string {
  const { text = '' } = token ?? {};
  return text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text.toLowerCase();
}
