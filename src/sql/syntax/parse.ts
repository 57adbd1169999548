// Runs Postgres's own scanner and parser, through libpg-query, and searches the trees that they give.
import {
  hasSqlDetails,
  loadModule,
  parseSync,
  scanSync,
  type CommonTableExpr,
  type FuncCall,
  type Node,
  type SelectStmt,
} from 'libpg-query';
import { AdvisorError, at, LIMITS, messageOf, overLimit, type InputLimit } from '../../core/index.js';
import { spanOf } from './extents.js';
import { checkTokenCount } from './rough-scan.js';
import { errorAt, offsetOfCodePoint, spansWithin, type Source, type Span } from './source.js';

await loadModule();

export interface Token extends Span {
  readonly text: string;
  /** The token in upper case, if it is a keyword of SQL. */
  readonly keyword: string | undefined;
}

/** One statement. Its span leaves out the comments around it and the semicolon. */
interface ParsedStatement extends Span {
  readonly node: Node;
}

/** Parsed SQL. Every position in it, including those in the tree, is a string offset into `source.text`. */
export interface Script {
  readonly source: Source;
  readonly statements: readonly ParsedStatement[];
  readonly tokens: readonly Token[];
  readonly comments: readonly Token[];
}

type NodeKind = Node extends infer Each ? (Each extends unknown ? keyof Each : never) : never;
type NodeOf<Kind extends NodeKind> = Extract<Node, Record<Kind, unknown>>[Kind];

const STACK_OVERFLOW = /^(stack depth limit exceeded|memory exhausted)/;
const AGGREGATE_NAME = /_agg$|^(count|sum|avg|min|max|bool_and|bool_or|every)$/;

export function parseScript(source: Source, depth: InputLimit = LIMITS.scriptDepth): Script {
  const { tokens, comments } = tokenize(source);
  if (tokens.length === 0) return { source, statements: [], tokens, comments };

  const { stmts = [] } = runParser(source, parseSync, depth);
  const toOffset = byteToOffset(source.text);
  const statements = stmts.flatMap(({ stmt, stmt_location = 0, stmt_len }) => {
    const end = stmt_len ? toOffset(stmt_location + stmt_len) : source.text.length;
    if (!stmt) return [];
    const span = spanOf(spansWithin(tokens, { start: toOffset(stmt_location), end }));
    walk(stmt, (object, level) => {
      if (level > depth.most) {
        throw errorAt(source, span.start, ...overLimit('the statement is nested deeper than', depth));
      }
      if (typeof object.location === 'number' && object.location > 0) {
        object.location = toOffset(object.location);
      }
    });
    return { node: stmt, ...span };
  });
  return { source, statements, tokens, comments };
}

export function tokenize(source: Source): Pick<Script, 'tokens' | 'comments'> {
  const tokens: Token[] = [];
  const comments: Token[] = [];
  if (source.text.trim() === '') return { tokens, comments };
  checkTokenCount(source, 'the SQL', LIMITS.scriptTokens);
  // SQL that was taken from a program's string literal can hold a NUL, written there as an escape.
  const nul = source.text.indexOf('\0');
  if (nul >= 0) throw errorAt(source, nul, 'this is a NUL character', 'remove it: Postgres cannot take one');

  const toOffset = byteToOffset(source.text);
  for (const { start, end, text, tokenName, keywordKind } of runParser(source, scanSync).tokens) {
    const keyword = keywordKind === 0 ? undefined : text.toUpperCase();
    const token = { start: toOffset(start), end: toOffset(end), text, keyword };
    (tokenName.endsWith('COMMENT') ? comments : tokens).push(token);
  }
  return { tokens, comments };
}

/** Tokenizes SQL that Postgres has already printed or accepted, so that no error needs a file name. */
export function tokensOf(sql: string): readonly Token[] {
  return tokenize({ file: '', text: sql }).tokens;
}

/** Parses one expression by wrapping it in a SELECT. `span` says where the expression is in that script. */
export function parseExpression(text: string): { script: Script; node: Node | undefined; span: Span } {
  const script = parseScript({ file: '', text: `SELECT (${text}\n)` });
  const span = { start: 'SELECT ('.length, end: script.source.text.length - '\n)'.length };
  return { script, node: findNodes(script.statements, 'ResTarget')[0]?.val, span };
}

/** Parses one expression, for a caller that needs no positions in it. */
export function parseCondition(text: string): Node | undefined {
  return parseExpression(text).node;
}

/** The kind of a node, such as `SelectStmt`. */
export function nodeKind(node: Node): string {
  return Object.keys(node)[0] ?? '';
}

/** Every node of one kind in a parse tree, at any depth. */
export function findNodes<Kind extends NodeKind>(tree: unknown, kind: Kind): NodeOf<Kind>[] {
  const found: NodeOf<Kind>[] = [];
  walk(tree, (object) => {
    if (kind in object) found.push(object[kind] as NodeOf<Kind>);
  });
  return found;
}

/** The parts of a dotted name, such as an operator's or a column's. A star is left out. */
export function namesOf(nodes: readonly Node[] = []): string[] {
  return nodes.flatMap((node) => ('String' in node ? [node.String.sval ?? ''] : []));
}

/** The last part of a dotted name, or the empty string for a bare star. */
export function lastNameOf(name: readonly Node[] | undefined): string {
  return namesOf(name).at(-1) ?? '';
}

/** For `alias.*` this returns the alias, for `*` the empty string, and for any other expression undefined. */
export function starQualifier(node: Node | undefined): string | undefined {
  const isStar = node && 'ColumnRef' in node && findNodes(node, 'A_Star').length > 0;
  return isStar ? lastNameOf(node.ColumnRef.fields) : undefined;
}

/** The CTEs in a SELECT's own WITH clause. */
export function ownCtes({ withClause }: SelectStmt): CommonTableExpr[] {
  return (withClause?.ctes ?? []).flatMap((cte) => ('CommonTableExpr' in cte ? cte.CommonTableExpr : []));
}

/** Guesses from the function's name, because the parser cannot tell an aggregate from any other function. */
export function isAggregate({ funcname }: FuncCall): boolean {
  return isAggregateName(lastNameOf(funcname));
}

export function isAggregateName(name: string): boolean {
  return AGGREGATE_NAME.test(name);
}

/** The names of the aggregates in a select list, leaving out window functions and subqueries. */
export function aggregatesIn({ targetList }: SelectStmt): string[] {
  const inSubqueries = new Set(findNodes(findNodes(targetList, 'SubLink'), 'FuncCall'));
  return findNodes(targetList, 'FuncCall')
    .filter((call) => !call.over && !inSubqueries.has(call) && isAggregate(call))
    .map(({ funcname }) => lastNameOf(funcname));
}

/**
 * Visits each object of a tree in order, with its depth. Lists and the wrappers that name a node's kind add
 * no depth. It does not recurse, so a deep tree cannot overflow the stack.
 */
function walk(tree: unknown, visit: (object: Record<string, unknown>, level: number) => void): void {
  const stack = isObject(tree) ? [{ object: tree, level: 0 }] : [];
  for (let next; (next = stack.pop());) {
    const { object, level } = next;
    visit(object, level);
    for (const key of Object.keys(object).reverse()) {
      const child = object[key];
      if (!isObject(child)) continue;
      stack.push({ object: child, level: Array.isArray(child) || /^[A-Z]/.test(key) ? level : level + 1 });
    }
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

/** Calls the library, and turns its errors into ones that point into the user's file. */
function runParser<T>(source: Source, parse: (text: string) => T, depth: InputLimit = LIMITS.scriptDepth): T {
  try {
    return parse(source.text);
  } catch (error) {
    if (messageOf(error).includes('WASM memory') && !hasSqlDetails(error)) {
      throw errorAt(source, 0, "the SQL is too large for Postgres's parser", LIMITS.scriptTokens.help);
    }
    if (!hasSqlDetails(error)) throw error;
    const offset = offsetOfCodePoint(source.text, error.sqlDetails?.cursorPosition ?? 0);
    if (STACK_OVERFLOW.test(error.message)) {
      const [message, help] = overLimit('a statement here is nested deeper than', depth);
      // An offset of 0 means that the parser gave none. Pointing there would blame the first statement.
      if (offset === 0) throw new AdvisorError(message, { position: { file: source.file }, help });
      throw errorAt(source, offset, message, help);
    }
    throw errorAt(source, offset, error.message.slice(0, 200), syntaxHelp(source.text, offset));
  }
}

function syntaxHelp(text: string, offset: number): string {
  const rest = text.slice(offset);
  if (text.slice(text.lastIndexOf('\n', offset - 1) + 1, offset + 40).includes('\u00a0')) {
    return 'this line has a no-break space, which Postgres reads as a letter: type a plain one';
  }
  if (rest.startsWith('\\')) return 'remove the psql meta-command: the file must be plain SQL';
  if (/^(:\w|%\(|%s|\?|\$\d)/.test(rest)) {
    return 'a placeholder can stand only for a value, and only in a query';
  }
  return 'correct the SQL so that Postgres can parse it';
}

/** Makes a converter from the parser's positions, which count UTF-8 bytes, to string offsets. */
function byteToOffset(text: string): (byte: number) => number {
  const bytes = Buffer.byteLength(text);
  if (bytes === text.length) return (byte) => byte;
  const offsets = new Uint32Array(bytes + 1).fill(text.length);
  let byte = 0;
  let offset = 0;
  for (const character of text) {
    offsets[byte] = offset;
    byte += Buffer.byteLength(character);
    offset += character.length;
  }
  return (index) => at(offsets, index);
}
