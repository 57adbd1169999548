import { hasSqlDetails, loadModule, parseSync, scanSync, type Node } from 'libpg-query';
import { AdvisorError, at, LIMITS, messageOf, overLimit, type InputLimit } from '../core/index.js';
import { checkTokenCount } from './lexemes.js';
import { errorAt, firstSpanFrom, offsetOfCodePoint, spansWithin, type Source, type Span } from './source.js';

await loadModule();

export interface Token extends Span {
  readonly text: string;
  /** The upper-case spelling, for a keyword. */
  readonly keyword: string | undefined;
}

/** One statement. Its span leaves out the comments around it and the semicolon. */
export interface Statement extends Span {
  readonly node: Node;
}

/** Parsed SQL. Every position in it, the tree's included, is a string offset into `source.text`. */
export interface Script {
  readonly source: Source;
  readonly statements: readonly Statement[];
  readonly tokens: readonly Token[];
  readonly comments: readonly Token[];
}

/** What the parser says when its stack is full. */
const TOO_DEEP = /^(stack depth limit exceeded|memory exhausted)/;

export function parseScript(source: Source, depth: InputLimit = LIMITS.scriptDepth): Script {
  const { tokens, comments } = tokenize(source);
  if (tokens.length === 0) return { source, statements: [], tokens, comments };

  const { stmts = [] } = reportingErrors(source, parseSync, depth);
  const toOffset = byteToOffset(source.text);
  const statements = stmts.flatMap(({ stmt, stmt_location = 0, stmt_len }) => {
    const end = stmt_len ? toOffset(stmt_location + stmt_len) : source.text.length;
    if (!stmt) return [];
    const span = spanOf(tokensWithin(tokens, { start: toOffset(stmt_location), end }));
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
  // An escape in a program's string can spell one.
  const nul = source.text.indexOf('\0');
  if (nul >= 0) throw errorAt(source, nul, 'this is a NUL character', 'remove it: Postgres cannot take one');

  const toOffset = byteToOffset(source.text);
  for (const { start, end, text, tokenName, keywordKind } of reportingErrors(source, scanSync).tokens) {
    const keyword = keywordKind === 0 ? undefined : text.toUpperCase();
    (tokenName.endsWith('COMMENT') ? comments : tokens).push({
      start: toOffset(start),
      end: toOffset(end),
      text,
      keyword,
    });
  }
  return { tokens, comments };
}

export function tokensWithin(tokens: readonly Token[], span: Span): Token[] {
  return spansWithin(tokens, span);
}

export function spanOf(tokens: readonly Token[]): Span {
  return { start: at(tokens, 0).start, end: at(tokens, tokens.length - 1).end };
}

/** A name of some parts, with the dots between them. */
export function nameSpan(tokens: readonly Token[], start: number, parts: number): Span {
  const first = firstSpanFrom(tokens, start);
  return spanOf(tokens.slice(first, first + 2 * parts - 1));
}

type NodeKind = Node extends infer Each ? (Each extends unknown ? keyof Each : never) : never;
type NodeOf<Kind extends NodeKind> = Extract<Node, Record<Kind, unknown>>[Kind];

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

/** Visits each object in order, without recursion. Lists, and the wrappers that name a node's kind, are no level. */
function walk(tree: unknown, visit: (object: Record<string, unknown>, level: number) => void): void {
  const waiting = isObject(tree) ? [{ object: tree, level: 0 }] : [];
  for (let next; (next = waiting.pop());) {
    const { object, level } = next;
    visit(object, level);
    for (const key of Object.keys(object).reverse()) {
      const child = object[key];
      if (!isObject(child)) continue;
      waiting.push({ object: child, level: Array.isArray(child) || /^[A-Z]/.test(key) ? level : level + 1 });
    }
  }
}

function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null;
}

function reportingErrors<T>(
  source: Source,
  read: (text: string) => T,
  depth: InputLimit = LIMITS.scriptDepth,
): T {
  try {
    return read(source.text);
  } catch (error) {
    if (messageOf(error).includes('WASM memory') && !hasSqlDetails(error)) {
      throw errorAt(source, 0, "the SQL is too large for Postgres's parser", LIMITS.scriptTokens.help);
    }
    if (!hasSqlDetails(error)) throw error;
    const offset = offsetOfCodePoint(source.text, error.sqlDetails?.cursorPosition ?? 0);
    if (TOO_DEEP.test(error.message)) {
      // The parser does not always say where, and the first statement must not take the blame.
      const [message, help] = overLimit('a statement here is nested deeper than', depth);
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

/** The parser counts UTF-8 bytes. */
function byteToOffset(text: string): (byte: number) => number {
  const bytes = Buffer.byteLength(text);
  if (bytes === text.length) return (byte) => byte;
  const offsets = new Uint32Array(bytes + 1).fill(text.length);
  let [byte, offset] = [0, 0];
  for (const character of text) {
    offsets[byte] = offset;
    byte += Buffer.byteLength(character);
    offset += character.length;
  }
  return (index) => at(offsets, index);
}
