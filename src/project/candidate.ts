import type { Node } from 'libpg-query';
import { uniqueBy } from '../collections.js';
import type { AdvisorError } from '../errors.js';
import { parseScript, spanOf, tokenize, type Token } from '../sql/parse.js';
import { isServerWide } from '../sql/reach.js';
import {
  applyEdits,
  errorAt,
  firstFrom,
  sliceSource,
  spansWithin,
  type Source,
  type Span,
} from '../sql/source.js';
import { didYouMean, list } from '../words.js';
import {
  buildMemoryIn,
  readSetting,
  settingIn,
  type CandidateSetting,
  type QueryOutline,
} from './candidate-setting.js';
import { changesOf } from './changes.js';
import { readDirective, type Directive, type ForEach } from './directive.js';
import { numberRewrite } from './statement-limits.js';

export const BASELINE = 'baseline';

/** A `:'column'` or `:"column"` in a for-each statement. Its span is within that statement. */
export interface Variable extends Span {
  readonly column: string;
  readonly as: 'literal' | 'identifier';
}

export interface Ddl {
  readonly source: Source;
  readonly node: Node;
  readonly forEach?: ForEach;
  readonly variables: readonly Variable[];
}

/** One proposed change. The project as it stands is the candidate that changes nothing. */
export interface Candidate {
  readonly name: string;
  readonly source?: Source;
  readonly ddl: readonly Ddl[];
  readonly settings: readonly CandidateSetting[];
  /** The maintenance_work_mem that it asks for. */
  readonly buildMemory?: string;
  readonly fallback: boolean;
  /** Rewritten statements, by the name of the query that each replaces. */
  readonly replacements: ReadonlyMap<string, Source>;
  /** Why the file could not be read as a candidate. */
  readonly problem?: AdvisorError;
}

export const baseline: Candidate = {
  name: BASELINE,
  ddl: [],
  settings: [],
  fallback: false,
  replacements: new Map(),
};

export function readCandidate(name: string, source: Source, outlines: readonly QueryOutline[]): Candidate {
  const queries = outlines.map((query) => query.name);
  const { tokens, comments } = tokenize(source);
  const variables = tokens.flatMap((token, index): Variable[] => {
    const next = tokens[index + 1];
    if (token.text !== ':' || next?.start !== token.end || !/^['"]/.test(next.text)) return [];
    const quote = next.text.charAt(0);
    const column = next.text.slice(1, -1).replaceAll(quote + quote, quote);
    return [{ start: token.start, end: next.end, column, as: quote === "'" ? 'literal' : 'identifier' }];
  });
  const directives = comments.flatMap((comment) => readDirective(source, comment) ?? []);
  const rewrites = uniqueBy(
    directives.flatMap(({ kind, offset }) => (kind === 'replaces' ? statementAfter(offset, tokens) : [])),
    ({ start }) => start,
  );
  // A variable's colon and a rewrite's placeholders are not plain SQL. Blanks keep every position.
  const colons = variables
    .map(({ start }) => ({ start, end: start + 1 }))
    .filter((colon) => !rewrites.some(({ start, end }) => colon.start >= start && colon.start < end));
  const blanks = [...colons, ...rewrites];
  const plain = applyEdits(
    source.text,
    blanks.map((span) => ({ ...span, text: ' '.repeat(span.end - span.start) })),
  );
  const statements: (Span & { node?: Node })[] = [
    ...parseScript({ ...source, text: plain }).statements,
    ...rewrites,
  ].sort((a, b) => a.start - b.start);
  const directiveOf = attach(source, directives, statements);

  const ddl: Ddl[] = [];
  const settings: CandidateSetting[] = [];
  const replacements = new Map<string, Source>();
  for (const statement of statements) {
    const { node, start } = statement;
    const own = sliceSource(source, statement);
    const directive = directiveOf.get(statement);
    const forEach = directive?.kind === 'for-each' ? directive.forEach : undefined;
    const used = spansWithin(variables, statement).map((variable) => ({
      ...variable,
      start: variable.start - start,
      end: variable.end - start,
    }));
    checkVariables(own, used, forEach);

    if (directive?.kind === 'only') {
      if (!node || !('VariableSetStmt' in node)) {
        throw errorAt(
          source,
          directive.offset,
          'this only is not above a SET',
          'put it just before a SET LOCAL',
        );
      }
      settings.push(...readSetting(own, node, [namedQuery(source, directive, outlines)]));
    } else if (directive?.kind === 'replaces') {
      const { name, placeholders } = replacedQuery(source, directive, outlines, replacements);
      replacements.set(name, numberRewrite({ source: own }, placeholders, name));
    } else if (node && settingIn(node)) {
      settings.push(...readSetting(own, node, outlines));
    } else if (node && !('TransactionStmt' in node)) {
      ddl.push(checkDdl({ source: own, node, forEach, variables: used }, queries));
    }
  }

  const candidate = {
    name,
    source,
    ddl,
    settings,
    buildMemory: statements.flatMap(({ node }) => (node && buildMemoryIn(node)) ?? []).at(-1),
    replacements,
    fallback: directives.some(({ kind }) => kind === 'fallback'),
  };
  if (changesOf(candidate).length === 0) {
    throw errorAt(source, 0, 'the file changes nothing', 'add DDL, a SET LOCAL or a directive');
  }
  return candidate;
}

/** The statement that starts after an offset, as a list of one, or of none if the offset is inside one. */
function statementAfter(offset: number, tokens: readonly Token[]): Span[] {
  const first = firstFrom(tokens, offset);
  if ((tokens[first - 1]?.text ?? ';') !== ';') return [];
  let end = first;
  while ((tokens[end]?.text ?? ';') !== ';') end++;
  return end === first ? [] : [spanOf(tokens.slice(first, end))];
}

/** for-each, replaces and only each belong to the statement that follows. */
function attach(source: Source, directives: readonly Directive[], statements: readonly Span[]) {
  const attached = new Map<Span, Directive>();
  for (const directive of directives.filter(({ kind }) => kind !== 'fallback')) {
    const index = firstFrom(statements, directive.offset);
    const next = statements[index];
    const isInside = (statements[index - 1]?.end ?? 0) > directive.offset;
    if (!next || isInside || attached.has(next)) {
      const help = 'put it just before one statement, and end the statement above it with a semicolon';
      throw errorAt(source, directive.offset, `this ${directive.kind} has no statement of its own`, help);
    }
    attached.set(next, directive);
  }
  return attached;
}

function checkVariables(source: Source, variables: readonly Variable[], forEach: ForEach | undefined): void {
  const stray = variables.find(({ column }) => !forEach?.columns.includes(column));
  if (stray) {
    const help = `put -- advisor: for-each ${stray.column} above the statement`;
    throw errorAt(source, stray.start, `nothing gives a value to ${stray.column}`, help);
  }
  const unused = forEach?.columns.find((name) => !variables.some(({ column }) => column === name));
  if (unused) {
    throw errorAt(source, 0, `the statement would be the same for each ${unused}`, `use :'${unused}' in it`);
  }
}

function replacedQuery(
  source: Source,
  { query, offset }: { query: string; offset: number },
  outlines: readonly QueryOutline[],
  replaced: ReadonlyMap<string, Source>,
): QueryOutline {
  if (replaced.has(query)) {
    throw errorAt(source, offset, `${query} is replaced twice`, 'keep one of the statements');
  }
  return namedQuery(source, { query, offset }, outlines);
}

function namedQuery(
  source: Source,
  { query, offset }: { query: string; offset: number },
  outlines: readonly QueryOutline[],
): QueryOutline {
  const found = outlines.find(({ name }) => name === query);
  if (found) return found;
  const queries = outlines.map(({ name }) => name);
  const help = didYouMean(query, queries) ?? `the config has ${list(queries)}`;
  throw errorAt(source, offset, `there is no query named ${query}`, help);
}

function checkDdl(ddl: Ddl, queries: readonly string[]): Ddl {
  if ('SelectStmt' in ddl.node) {
    const help = `put -- advisor: replaces ${queries[0] ?? 'QUERY'} above a rewritten statement`;
    throw errorAt(ddl.source, 0, 'this SELECT replaces nothing', help);
  }
  if (isServerWide(ddl.node)) {
    const help = 'a candidate changes one database; write a setting as SET LOCAL';
    throw errorAt(ddl.source, 0, 'this statement would change the whole server', help);
  }
  return ddl;
}
