import type { Node } from 'libpg-query';
import type { AdvisorError } from '../errors.js';
import { parseScript, tokenize, type Statement } from '../sql/parse.js';
import { applyEdits, errorAt, sliceSource, type Source, type Span } from '../sql/source.js';
import { didYouMean, list } from '../words.js';
import { readSetting, settingIn, type CandidateSetting, type QueryOutline } from './candidate-setting.js';
import { changesOf } from './changes.js';
import { readDirective, type Directive, type ForEach } from './directive.js';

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

/** Statements whose effect is shared by a whole server, and so would outlive the candidate's copy. */
const SERVER_WIDE =
  /^(AlterSystem|Createdb|Dropdb|AlterDatabase|(Create|Alter|Drop|Grant)Role|(Create|Drop)TableSpace)Stmt$/;

export function readCandidate(name: string, source: Source, outlines: readonly QueryOutline[]): Candidate {
  const queries = outlines.map((query) => query.name);
  const { tokens, comments } = tokenize(source);
  const variables = tokens.flatMap((token, index): Variable[] => {
    const next = tokens[index + 1];
    if (token.text !== ':' || next?.start !== token.end || !/^['"]/.test(next.text)) return [];
    const as = next.text.startsWith("'") ? 'literal' : 'identifier';
    return [{ start: token.start, end: next.end, column: next.text.slice(1, -1), as }];
  });
  // Without its colon a variable is plain SQL of the same length, so every position holds.
  const plain = applyEdits(
    source.text,
    variables.map(({ start }) => ({ start, end: start + 1, text: ' ' })),
  );
  const { statements } = parseScript({ ...source, text: plain });
  const directives = comments.flatMap((comment) => readDirective(source, comment) ?? []);
  const directiveOf = attach(source, directives, statements);

  const ddl: Ddl[] = [];
  const settings: CandidateSetting[] = [];
  const replacements = new Map<string, Source>();
  for (const statement of statements) {
    const { node, start, end } = statement;
    const own = sliceSource(source, statement);
    const directive = directiveOf.get(statement);
    const forEach = directive?.kind === 'for-each' ? directive.forEach : undefined;
    const used = variables
      .filter((variable) => variable.start >= start && variable.end <= end)
      .map((variable) => ({ ...variable, start: variable.start - start, end: variable.end - start }));
    checkVariables(own, used, forEach);

    if (directive?.kind === 'replaces') {
      replacements.set(replacedQuery(source, directive, queries, replacements), own);
    } else if (settingIn(node)) {
      settings.push(...readSetting(own, node, outlines));
    } else if (!('TransactionStmt' in node)) {
      ddl.push(checkDdl({ source: own, node, forEach, variables: used }, queries));
    }
  }

  const candidate = {
    name,
    source,
    ddl,
    settings,
    replacements,
    fallback: directives.some(({ kind }) => kind === 'fallback'),
  };
  if (changesOf(candidate).length === 0) {
    throw errorAt(source, 0, 'the file changes nothing', 'add DDL, a SET LOCAL or a directive');
  }
  return candidate;
}

/** for-each and replaces each belong to the statement that follows. */
function attach(source: Source, directives: readonly Directive[], statements: readonly Statement[]) {
  const attached = new Map<Statement, Directive>();
  for (const directive of directives.filter(({ kind }) => kind !== 'fallback')) {
    const next = statements.find(({ end }) => end > directive.offset);
    if (!next || next.start < directive.offset || attached.has(next)) {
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
  queries: readonly string[],
  replaced: ReadonlyMap<string, Source>,
): string {
  if (replaced.has(query)) {
    throw errorAt(source, offset, `${query} is replaced twice`, 'keep one of the statements');
  }
  if (queries.includes(query)) return query;
  const help = didYouMean(query, queries) ?? `the config has ${list(queries)}`;
  throw errorAt(source, offset, `there is no query named ${query}`, help);
}

function checkDdl(ddl: Ddl, queries: readonly string[]): Ddl {
  if ('SelectStmt' in ddl.node) {
    const help = `put -- advisor: replaces ${queries[0] ?? 'QUERY'} above a rewritten statement`;
    throw errorAt(ddl.source, 0, 'this SELECT replaces nothing', help);
  }
  if (Object.keys(ddl.node).some((kind) => SERVER_WIDE.test(kind))) {
    const help = 'a candidate changes one database; write a setting as SET LOCAL';
    throw errorAt(ddl.source, 0, 'this statement would change the whole server', help);
  }
  return ddl;
}
