import { at } from '../collections.js';
import { spanOf, tokenize, type Token } from './parse.js';
import { sliceSource, type Source } from './source.js';

/** What a SQL or PL/pgSQL function does on the way to its result. */
export interface Body {
  /** Each statement that returns rows. */
  readonly queries: readonly Query[];
  /** In order. One without a value is given it in a way that cannot be followed. */
  readonly assignments: readonly Assignment[];
  /** What it sets with SET or set_config. A value that it computes is null. */
  readonly settings: readonly (readonly [name: string, value: string | null])[];
  /** Whether a column hides a variable of the same name. */
  readonly columnsWin: boolean;
}

interface Query {
  /** Absent for SQL that is put together at run time. */
  readonly source: Source | undefined;
  /** For EXECUTE, what stands for `$1`, `$2` and so on. */
  readonly using?: readonly Source[];
}

export interface Assignment {
  readonly name: string;
  readonly type?: string;
  readonly value?: Source;
}

export function readBody(source: Source, language: string): Body {
  const { tokens } = tokenize(source);
  const statements = splitAt(tokens, ({ text }) => text === ';').filter((each) => each.length > 0);
  const settings = statements.flatMap((statement) => settingsIn(statement));
  const slice = (part: readonly Token[]) => sliceSource(source, spanOf(part));

  if (language === 'sql') {
    const last = statements.findLast(([first]) => first?.keyword !== 'END') ?? [];
    const query = last.slice(last[0]?.keyword === 'BEGIN' ? 2 : 0);
    return {
      queries: query.length > 0 ? [{ source: slice(query) }] : [],
      assignments: [],
      settings,
      columnsWin: true,
    };
  }

  const queries: Query[] = [];
  const assignments: Assignment[] = [];
  let [declaring, depth] = [false, 0];
  for (const statement of statements) {
    const opener = statement.findLastIndex((token) => is(token, 'declare') || is(token, 'begin'));
    if (opener >= 0) declaring = is(statement[opener], 'declare');
    const own = statement.slice(opener + 1);
    const returned = own.findIndex((token, index) => is(token, 'return') && is(own[index + 1], 'query'));
    depth += is(own[0], 'end')
      ? -Number(own.length > 1)
      : branchesOpenedBy(returned < 0 ? own : own.slice(0, returned));

    if (returned >= 0) queries.push(queryOf(own.slice(returned + 2), slice));
    else if (queries.length > 0) continue;
    else if (declaring) assignments.push(declarationOf(own, slice));
    else if (depth === 0 && isAssign(own[1])) {
      assignments.push({ name: nameOf(at(own, 0)), value: slice(own.slice(2)) });
    } else assignments.push(...targetsIn(own).map((name) => ({ name })));
  }
  return { queries, assignments, settings, columnsWin: tokens.some((token) => is(token, 'use_column')) };
}

type Slice = (tokens: readonly Token[]) => Source;

function queryOf(tokens: readonly Token[], slice: Slice): Query {
  const [first, string, next, ...rest] = tokens;
  if (!is(first, 'execute')) return { source: slice(tokens) };
  const quote = /^(\$\w*\$|')/.exec(string?.text ?? '')?.[0];
  if (!string || !quote || (next && !is(next, 'using'))) return { source: undefined };
  const inner = slice([{ ...string, start: string.start + quote.length, end: string.end - quote.length }]);
  let depth = 0;
  const using = splitAt(
    rest,
    ({ text }) => (depth += Number(text === '(') - Number(text === ')')) === 0 && text === ',',
  );
  return {
    source: quote === "'" ? { ...inner, text: inner.text.replaceAll("''", "'") } : inner,
    using: using.filter((each) => each.length > 0).map(slice),
  };
}

/** `name [CONSTANT] type [NOT NULL] [:= value]` */
function declarationOf(tokens: readonly Token[], slice: Slice): Assignment {
  const name = nameOf(at(tokens, 0));
  const assign = tokens.findIndex((token) => isAssign(token) || is(token, 'default'));
  if (assign < 0) return { name };
  const type = tokens
    .slice(1, assign)
    .filter((token) => !['constant', 'not', 'null'].some((word) => is(token, word)));
  const isKnown = type.length > 0 && !type.some(({ text }) => text === '%');
  return { name, type: isKnown ? slice(type).text : undefined, value: slice(tokens.slice(assign + 1)) };
}

/** The variables that a statement may write: before `:=`, after INTO or FOR, or at the start of a branch. */
function targetsIn(tokens: readonly Token[]): string[] {
  const into = tokens.findIndex((token) => is(token, 'into'));
  const from = tokens.findIndex((token, index) => index > into && is(token, 'from'));
  const startsStatement = (index: number) =>
    index === 0 || ['then', 'else', 'loop'].some((word) => is(tokens[index - 1], word));
  return tokens
    .filter(
      (_, index) =>
        (startsStatement(index) && isAssign(tokens[index + 1])) ||
        is(tokens[index - 1], 'for') ||
        (into >= 0 && index > into && (from < 0 || index < from)),
    )
    .map(nameOf);
}

function branchesOpenedBy(tokens: readonly Token[]): number {
  const opensCase = is(tokens[0], 'case') ? 1 : 0;
  return opensCase + tokens.filter((token) => is(token, 'if') || is(token, 'loop')).length;
}

function settingsIn(tokens: readonly Token[]): Body['settings'] {
  const text = tokens
    .map((token) => token.text)
    .join(' ')
    .replaceAll(' . ', '.');
  const unconditional = String.raw`^(?:# \w+ \w+ )?(?:begin )?`;
  const plain =
    new RegExp(
      String.raw`${unconditional}set (?:local |session )?"?([\w.]+)"? (?:=|to) '?([^']*)'?$`,
      'i',
    ).exec(text) ??
    new RegExp(
      String.raw`${unconditional}(?:perform|select) (?:pg_catalog\.)?set_config \( '([\w.]+)' , '([^']*)' , \w+ \)$`,
      'i',
    ).exec(text);
  if (plain) return [[(plain[1] ?? '').toLowerCase(), plain[2] ?? '']];
  return [...text.matchAll(/\b(?:hnsw|ivfflat)\.\w+/gi)].map(([name]) => [name.toLowerCase(), null]);
}

function splitAt(tokens: readonly Token[], isSeparator: (token: Token) => boolean): Token[][] {
  const parts: Token[][] = [[]];
  for (const token of tokens) {
    if (isSeparator(token)) parts.push([]);
    else parts.at(-1)?.push(token);
  }
  return parts;
}

/** Most words of PL/pgSQL are no keywords of SQL. */
function is(token: Token | undefined, word: string): boolean {
  return token?.text.toLowerCase() === word;
}

function isAssign(token: Token | undefined): boolean {
  return token?.text === ':=' || token?.text === '=';
}

function nameOf({ text }: Token): string {
  return text.startsWith('"') ? text.slice(1, -1).replaceAll('""', '"') : text.toLowerCase();
}
