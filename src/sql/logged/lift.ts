// Replaces the data in a statement with parameters, so that calls with inlined values have one text, which holds no
// live data.
import type { Node } from 'libpg-query';
import { at, groupBy, LIMITS, overLimit } from '../../core/index.js';
import { findNodes, parseScript, type Script } from '../syntax/parse.js';
import { errorAt, spansWithin, type Span } from '../syntax/source.js';
import { findData, type DataSpan } from './find-data.js';

/** In both lists, index 0 is $1. They hold undefined for the parameters that the statement already had. */
export interface LiftedStatement {
  readonly sql: string;
  readonly values: readonly (string | undefined)[];
  /** The type that a parameter must be declared with, where Postgres might infer another. */
  readonly types: readonly (string | undefined)[];
}

/** The protocol counts parameters in 16 bits. */
const MOST_PARAMETERS = 65_535;
const VECTOR = /^\s*(?:\[[-+\d.e,\s]+\]|\{[-+\d.e,:\s]*\}\/\d+)\s*$/i;

/** Lifts the constants of one statement, and drops its comments and its semicolon. */
export function liftConstants(sql: string): LiftedStatement {
  const script = parseScript({ file: '', text: sql }, LIMITS.statementDepth);
  const [statement, second] = script.statements;
  if (!statement || second) {
    throw errorAt(script.source, second?.start ?? 0, 'this is not one statement', 'give exactly one');
  }
  const { sql: lifted, values, types } = liftStatement(script, statement);
  return { sql: lifted, values, types };
}

/** Lifts a statement that is already parsed. Its `key` is the same whatever its white space and keyword case. */
export function liftStatement(
  script: Script,
  statement: Span & { readonly node: Node },
): LiftedStatement & { readonly key: string } {
  const existing = findNodes(statement.node, 'ParamRef').reduce(
    (most, { number = 0 }) => Math.max(most, number),
    0,
  );
  if (existing > MOST_PARAMETERS) {
    throw errorAt(script.source, statement.start, ...overLimit('the statement is over', LIMITS.parameters));
  }
  const values = Array.from<string | undefined>({ length: existing });
  const types = [...values];
  const data = findData(script, statement.node);
  const repeats = findRepeats(statement.node);
  const replacements = new Map<number, Span & { text: string }>();
  for (const uses of groupBy(data, (each) => sharingKey(each, repeats))) {
    values.push(uses[0].value);
    types.push(sharedType(uses));
    for (const { start, end, before = '', after = '' } of uses) {
      replacements.set(start, { start, end, text: `${before}$${values.length}${after}` });
    }
  }
  return { ...print(script, statement, replacements), values, types };
}

/** Constants with the same key share a parameter. */
function sharingKey(data: DataSpan, repeats: ReadonlyMap<number, number>): string | number {
  const { value, type, after, castTo, start } = data;
  const isVector = VECTOR.test(value) || type === 'float8[]' || castTo === 'bit' || after === '::"bit"';
  return isVector && !castTo?.startsWith('json') ? value : `${repeats.get(start) ?? start} ${type} ${value}`;
}

/** A parameter takes the type of its first cast. If that were halfvec, its other uses would lose precision. */
function sharedType(uses: readonly DataSpan[]): string | undefined {
  const halves = uses.filter(({ castTo }) => castTo === 'halfvec').length;
  return halves > 0 && halves < uses.length ? 'vector' : at(uses, 0).type;
}

/**
 * Postgres matches the expressions of GROUP BY and DISTINCT with those of other clauses, and two parameters never
 * match. This maps each position in a repeated expression to the same position in its first copy.
 */
function findRepeats(statement: Node): Map<number, number> {
  const repeats = new Map<number, number>();
  const shapeOf = (tree: unknown) =>
    JSON.stringify(tree, (key, value: unknown) =>
      /location$|list_(start|end)$/.test(key) ? undefined : value,
    );
  for (const select of findNodes(statement, 'SelectStmt').flatMap(withBranches)) {
    const { groupClause, distinctClause, targetList, havingClause, sortClause } = select;
    if (!groupClause && !distinctClause) continue;
    const clauses = [targetList, distinctClause, groupClause, havingClause, sortClause];
    const kinds = ['A_Expr', 'FuncCall', 'CoalesceExpr', 'CaseExpr', 'MinMaxExpr'] as const;
    for (const copies of kinds.flatMap((kind) => groupBy(findNodes(clauses, kind), shapeOf))) {
      const [first = [], ...others] = copies.length > 1 ? copies.map(locationsIn) : [];
      for (const other of others) {
        for (const [index, location] of other.entries()) repeats.set(location, at(first, index));
      }
    }
  }
  return repeats;
}

/** The branches of a UNION are not wrapped as nodes, so `findNodes` does not list them. */
function withBranches<Select extends { larg?: Select; rarg?: Select }>(select: Select): Select[] {
  return [select, ...[select.larg, select.rarg].flatMap((branch) => (branch ? withBranches(branch) : []))];
}

function locationsIn(tree: unknown): number[] {
  if (typeof tree !== 'object' || tree === null) return [];
  return Object.entries(tree).flatMap(([key, child]) =>
    key === 'location' ? Number(child) : locationsIn(child),
  );
}

/** Copies the statement's tokens and the white space between them, with the replacements and without comments. */
function print(
  { source, tokens }: Script,
  statement: Span,
  replacements: ReadonlyMap<number, Span & { text: string }>,
): { sql: string; key: string } {
  const pieces: string[] = [];
  const words: string[] = [];
  let copiedUpTo = statement.start;
  let wasReplaced = false;
  for (const token of spansWithin(tokens, statement)) {
    if (token.start < copiedUpTo) continue;
    const replacement = replacements.get(token.start);
    const { text, end } = replacement ?? token;
    const gap = source.text.slice(copiedUpTo, token.start);
    const touchesParameter = gap === '' && (replacement !== undefined || wasReplaced);
    pieces.push(touchesParameter ? spaceBetween(pieces.at(-1) ?? '', text) : withoutComments(gap), text);
    words.push(...(replacement ? (text.match(/::|<>|\$\d+|"[^"]*"|\w+|\S/g) ?? []) : [text]));
    copiedUpTo = end;
    wasReplaced = replacement !== undefined;
  }
  // Postgres folds the ASCII letters of every word that is not quoted.
  const key = words.map((word) => (/^\w+$/.test(word) ? word.toLowerCase() : word)).join(' ');
  return { sql: pieces.join(''), key };
}

/** A quote can touch a word, as in LIKE'a%', but a parameter cannot. The operator that replaces IN is also set apart. */
function spaceBetween(left: string, right: string): string {
  return /^[=<]/.test(right) || (/[\w$\x80-\uffff]$/.test(left) && /^[\w$\x80-\uffff]/.test(right))
    ? ' '
    : '';
}

/** The text between two tokens. If it holds a comment, only the indentation of its last line is kept. */
function withoutComments(gap: string): string {
  return /\S/.test(gap) ? (/\n[ \t]*$/.exec(gap)?.[0] ?? ' ') : gap.replaceAll('\r\n', '\n');
}
