// Divides a candidate file into statements, and parses the `-- advisor:` directives above them.
import type { Node } from 'libpg-query';
import { didYouMean, escapeRegExp, list, unique } from '../../core/index.js';
import {
  applyEdits,
  errorAt,
  firstSpanFrom,
  parseScript,
  sliceSource,
  spanOf,
  spansWithin,
  tokenize,
  type Source,
  type Span,
  type Token,
} from '../../sql/index.js';

/** A `:'column'` or `:"column"` in a for-each statement. Its span is within that statement. */
export interface ForEachVariable extends Span {
  readonly column: string;
  readonly as: 'literal' | 'identifier';
}

interface CandidateStatement {
  readonly source: Source;
  /** The parse tree. A rewritten query has none, because its placeholders may not be valid SQL. */
  readonly node: Node | undefined;
  readonly directive: Directive | undefined;
  readonly variables: readonly ForEachVariable[];
}

/** Repeats a statement for each scope, that is, each distinct value of the columns, with at least `minRows` rows. */
export interface ForEach {
  readonly columns: readonly string[];
  readonly minRows: number;
  /** Only this many of the largest scopes are taken. */
  readonly maxScopes?: number;
}

/** A `-- advisor:` comment in a candidate file. */
type Directive = { readonly offset: number } & (
  | { readonly kind: 'for-each'; readonly forEach: ForEach }
  | { readonly kind: 'fallback' }
  | { readonly kind: 'replaces' | 'only'; readonly query: string }
);

/** The syntax of each directive, as the help of an error shows it. */
const DIRECTIVE_SYNTAX = {
  'for-each': 'for-each COLUMN[, COLUMN] [min-rows=N] [max-scopes=N]',
  fallback: 'fallback exact',
  replaces: 'replaces QUERY',
  only: 'only QUERY',
};
/** Matches one column of a list, and the comma after it if there is one. */
const COLUMN = /(?:"((?:[^"]|""){1,200})"|([\p{L}_][\p{L}\p{M}\p{N}_$]*))(\s*,\s*)?/uy;
const OPTION = /\s+(min-rows|max-scopes)\s*=\s*(\d{1,15})/giy;

/** The statements of a candidate file, and whether the file has the `fallback` directive. */
export function parseCandidateStatements(file: Source): {
  statements: CandidateStatement[];
  fallback: boolean;
} {
  const { tokens, comments } = tokenize(file);
  const variables = findVariables(tokens);
  const directives = comments.flatMap((comment) => parseDirective(file, comment) ?? []);
  const rewrites = unique(
    directives.filter(({ kind }) => kind === 'replaces').map(({ offset }) => firstSpanFrom(tokens, offset)),
  ).flatMap((first) => statementFrom(first, tokens));

  const parsed = parseScript(blankForParser(file, variables, rewrites)).statements;
  const spans: (Span & { node?: Node })[] = [...parsed, ...rewrites].sort((a, b) => a.start - b.start);
  const attached = attachDirectives(file, directives, spans);
  const statements = spans.map((span) => ({
    source: sliceSource(file, span),
    node: span.node,
    directive: attached.get(span),
    variables: spansWithin(variables, span).map((variable) => ({
      ...variable,
      start: variable.start - span.start,
      end: variable.end - span.start,
    })),
  }));
  return { statements, fallback: directives.some(({ kind }) => kind === 'fallback') };
}

/** Writes a for-each directive, without the leading `--`. The caller quotes the columns that need it. */
export function formatForEachDirective({ columns, minRows, maxScopes }: ForEach): string {
  return `advisor: for-each ${columns.join(', ')} min-rows=${minRows}${maxScopes ? ` max-scopes=${maxScopes}` : ''}`;
}

/** The comment with which a migration declares that it drops an index on purpose, in favour of an exact search. */
export function measuredWithoutComment(index: string): string {
  return `advisor: measured without ${index}`;
}

/** Whether a file has that comment for an index, whatever marks a comment in its language. */
export function hasMeasuredWithoutComment(index: string, { text }: Source): boolean {
  return endsLine(measuredWithoutComment(index), text);
}

/** The indexes that are to be dropped once the application has changed, and those that must have taken their place. */
export interface LaterDrop {
  readonly drops: readonly string[];
  readonly requires: readonly string[];
}

/** The comments with which a migration declares a later drop. */
export function formatLaterDrop({ drops, requires }: LaterDrop): string[] {
  return [
    ...drops.map((index) => `advisor: drop later ${index}`),
    ...requires.map((index) => `advisor: drop only with ${index}`),
  ];
}

export function parseLaterDrop(migration: string): LaterDrop {
  const namesAfter = (words: string) =>
    [...migration.matchAll(new RegExp(String.raw`^(?:--|//|#) advisor: ${words} (.*\S)`, 'gm'))].map(
      ([, index = '']) => index,
    );
  return { drops: namesAfter('drop later'), requires: namesAfter('drop only with') };
}

/** The comment with which a schema declares that a partition has no vector index on purpose. */
export function exactPartitionComment(partition: string): string {
  return `advisor: exact search on ${partition}`;
}

export function hasExactPartitionComment(partition: string, files: readonly Source[]): boolean {
  return files.some(({ text }) => endsLine(exactPartitionComment(partition), text));
}

function endsLine(comment: string, text: string): boolean {
  return new RegExp(`${escapeRegExp(comment)}\\s*$`, 'm').test(text);
}

function findVariables(tokens: readonly Token[]): ForEachVariable[] {
  return tokens.flatMap((token, index): ForEachVariable[] => {
    const next = tokens[index + 1];
    if (token.text !== ':' || next?.start !== token.end || !/^['"]/.test(next.text)) return [];
    const quote = next.text.charAt(0);
    const column = next.text.slice(1, -1).replaceAll(quote + quote, quote);
    return [{ start: token.start, end: next.end, column, as: quote === "'" ? 'literal' : 'identifier' }];
  });
}

/** The span of the statement that starts at a token. The list is empty if no statement starts there. */
function statementFrom(first: number, tokens: readonly Token[]): Span[] {
  const isEnd = (index: number) => (tokens[index]?.text ?? ';') === ';';
  if (!isEnd(first - 1) || isEnd(first)) return [];
  let end = first;
  while (!isEnd(end)) end++;
  return [spanOf(tokens.slice(first, end))];
}

/** Blanks out each variable's colon and each rewritten query, so that the file parses and no offset moves. */
function blankForParser(
  file: Source,
  variables: readonly ForEachVariable[],
  rewrites: readonly Span[],
): Source {
  const blanked = (text: string, spans: readonly Span[]) =>
    applyEdits(
      text,
      spans.map((span) => ({ ...span, text: ' '.repeat(span.end - span.start) })),
    );
  const colons = variables.map(({ start }) => ({ start, end: start + 1 }));
  const text = blanked(blanked(file.text, colons), rewrites);
  return { file: file.file, text, trace: (offset) => ({ source: file, offset }) };
}

/** Pairs each for-each, replaces and only directive with the statement that follows it. */
function attachDirectives(file: Source, directives: readonly Directive[], statements: readonly Span[]) {
  const attached = new Map<Span, Directive>();
  for (const directive of directives.filter(({ kind }) => kind !== 'fallback')) {
    const index = firstSpanFrom(statements, directive.offset);
    const next = statements[index];
    const isInside = (statements[index - 1]?.end ?? 0) > directive.offset;
    if (!next || isInside || attached.has(next)) {
      const help = 'put it just before one statement, and end the statement above it with a semicolon';
      throw errorAt(file, directive.offset, `this ${directive.kind} has no statement of its own`, help);
    }
    attached.set(next, directive);
  }
  return attached;
}

/** Returns undefined for an ordinary comment, and throws for a directive that is malformed. */
function parseDirective(source: Source, comment: Token): Directive | undefined {
  const body = comment.text
    .replace(/^--+|^\/\*+/, '')
    .replace(/(?<!\*)\*+\/$/, '')
    .trim();
  const prefix = /^advisor\s*:\s*(\S*)\s*/i.exec(body);
  if (!prefix) return undefined;

  const offset = comment.start;
  const word = (prefix[1] ?? '').toLowerCase();
  const rest = body.slice(prefix[0].length);
  if (!Object.hasOwn(DIRECTIVE_SYNTAX, word)) {
    const known = Object.keys(DIRECTIVE_SYNTAX);
    const help = didYouMean(word, known) ?? `the directives are ${list(known)}`;
    throw errorAt(source, offset, `there is no directive "${word}"`, help);
  }

  const forEach = word === 'for-each' ? parseForEach(rest) : undefined;
  if (forEach) return { kind: 'for-each', offset, forEach };
  if (word === 'fallback' && rest.toLowerCase() === 'exact') return { kind: 'fallback', offset };
  if ((word === 'replaces' || word === 'only') && rest !== '') return { kind: word, offset, query: rest };
  const help = `write -- advisor: ${DIRECTIVE_SYNTAX[word as keyof typeof DIRECTIVE_SYNTAX]}`;
  throw errorAt(source, offset, `this ${word} directive cannot be read`, help);
}

function parseForEach(text: string): ForEach | undefined {
  const columns = [];
  COLUMN.lastIndex = 0;
  for (let more = true; more;) {
    const [found, quoted, bare = '', comma] = COLUMN.exec(text) ?? [];
    if (!found) return undefined;
    columns.push(quoted?.replaceAll('""', '"') ?? bare);
    more = comma !== undefined;
  }

  const rest = text.slice(COLUMN.lastIndex);
  const given = [...rest.matchAll(OPTION)];
  const options = new Map(given.map(([, name = '', value]) => [name.toLowerCase(), Number(value)]));
  const maxScopes = options.get('max-scopes');
  if (rest.replace(OPTION, '') !== '' || options.size < given.length || maxScopes === 0) return undefined;
  return { columns, minRows: options.get('min-rows') ?? 1, ...(maxScopes && { maxScopes }) };
}
