// Divides a candidate file into its statements, each with the directive above it.
import type { Node } from 'libpg-query';
import { unique } from '../core/index.js';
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
} from '../sql/index.js';
import { readDirective, type Directive } from './directive.js';

/** A `:'column'` or `:"column"` in a for-each statement. Its span is within that statement. */
export interface ForEachVariable extends Span {
  readonly column: string;
  readonly as: 'literal' | 'identifier';
}

export interface CandidateStatement {
  readonly source: Source;
  /** A rewrite has none, since its placeholders are not plain SQL. */
  readonly node: Node | undefined;
  readonly directive: Directive | undefined;
  readonly variables: readonly ForEachVariable[];
}

export function parseCandidateStatements(file: Source): {
  statements: CandidateStatement[];
  fallback: boolean;
} {
  const { tokens, comments } = tokenize(file);
  const variables = variablesIn(tokens);
  const directives = comments.flatMap((comment) => readDirective(file, comment) ?? []);
  const rewrites = unique(
    directives.filter(({ kind }) => kind === 'replaces').map(({ offset }) => firstSpanFrom(tokens, offset)),
  ).flatMap((first) => statementFrom(first, tokens));

  const parsed = parseScript(plainSql(file, variables, rewrites)).statements;
  const spans: (Span & { node?: Node })[] = [...parsed, ...rewrites].sort((a, b) => a.start - b.start);
  const directiveOf = attach(file, directives, spans);
  const statements = spans.map((span) => ({
    source: sliceSource(file, span),
    node: span.node,
    directive: directiveOf.get(span),
    variables: spansWithin(variables, span).map((variable) => ({
      ...variable,
      start: variable.start - span.start,
      end: variable.end - span.start,
    })),
  }));
  return { statements, fallback: directives.some(({ kind }) => kind === 'fallback') };
}

function variablesIn(tokens: readonly Token[]): ForEachVariable[] {
  return tokens.flatMap((token, index): ForEachVariable[] => {
    const next = tokens[index + 1];
    if (token.text !== ':' || next?.start !== token.end || !/^['"]/.test(next.text)) return [];
    const quote = next.text.charAt(0);
    const column = next.text.slice(1, -1).replaceAll(quote + quote, quote);
    return [{ start: token.start, end: next.end, column, as: quote === "'" ? 'literal' : 'identifier' }];
  });
}

/** The statement that starts at a token, as a list of one, or of none if the token is inside one. */
function statementFrom(first: number, tokens: readonly Token[]): Span[] {
  const isEnd = (index: number) => (tokens[index]?.text ?? ';') === ';';
  if (!isEnd(first - 1) || isEnd(first)) return [];
  let end = first;
  while (!isEnd(end)) end++;
  return [spanOf(tokens.slice(first, end))];
}

/** With blanks for each variable's colon and each rewrite, so that every offset holds. */
function plainSql(file: Source, variables: readonly ForEachVariable[], rewrites: readonly Span[]): Source {
  const blanked = (text: string, spans: readonly Span[]) =>
    applyEdits(
      text,
      spans.map((span) => ({ ...span, text: ' '.repeat(span.end - span.start) })),
    );
  const colons = variables.map(({ start }) => ({ start, end: start + 1 }));
  const text = blanked(blanked(file.text, colons), rewrites);
  return { file: file.file, text, trace: (offset) => ({ source: file, offset }) };
}

/** for-each, replaces and only each belong to the statement that follows. */
function attach(file: Source, directives: readonly Directive[], statements: readonly Span[]) {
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
