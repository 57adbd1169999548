// Reads what each statement of a logged query does: search, change a setting, or start or end a transaction.
import type { Node, PrepareStmt, TransactionStmt, VariableSetStmt } from 'libpg-query';
import { LIMITS, VECTOR_TYPES } from '../../core/index.js';
import { argumentsAt, spanOf, tokenText } from '../syntax/extents.js';
import { findNodes, lastNameOf, nodeKind, parseScript, type Script } from '../syntax/parse.js';
import { checkTokenCount, RoughScanner } from '../syntax/rough-scan.js';
import { spansWithin, textOf, type Span } from '../syntax/source.js';
import { printName } from '../terms/print.js';
import { arrayText, asConstant, asConstants, splitCasts } from './constants.js';
import { liftStatement } from './lift.js';

/** A constant, or the index of a bound parameter. null is SQL NULL, and undefined is a value that must be computed. */
export type Argument = string | null | undefined | { readonly parameter: number };

export type Action =
  | ({ readonly kind: 'search' } & ReturnType<typeof liftStatement>)
  /** A wanted statement that is no plain SELECT. */
  | { readonly kind: 'write' }
  /** A null value restores the default. */
  | { readonly kind: 'set'; readonly name: Argument; readonly value: Argument; readonly isLocal: Argument }
  | { readonly kind: 'begin' | 'commit' | 'rollback' | 'reset-all' | 'discard-all' }
  | { readonly kind: 'savepoint' | 'release' | 'rollback-to'; readonly name: string }
  | { readonly kind: 'prepare'; readonly name: string; readonly types: string[]; readonly body: Action[] }
  | { readonly kind: 'execute'; readonly name: string; readonly values: (string | null | undefined)[] };

type Statement = Span & { readonly node: Node };

/** Any other statement that takes a distance, such as a function's definition, makes no search. */
const RUNS_QUERY = /^(?:Select|Insert|Update|Delete|Merge|CreateTableAs|Copy|Call)Stmt$/;

/** Reads the actions of a query, in order. Only a statement that `isWanted` accepts is a search or a write. */
export function readActions(sql: string, isWanted: (sql: string) => boolean): Action[] {
  const script = parseScript({ file: '', text: sql }, LIMITS.statementDepth);
  return script.statements.flatMap((statement) => readStatement(script, statement, isWanted));
}

/** The first word of each statement of a query, in lower case. This costs far less than parsing. */
export function leadingWords(sql: string): string[] {
  const words: string[] = [];
  const scanner = new RoughScanner(sql);
  const lastSemicolon = sql.lastIndexOf(';');
  let isFirst = true;
  for (let token; (token = scanner.next());) {
    const isSemicolon = sql[token.start] === ';';
    if (isFirst && !isSemicolon) words.push(sql.slice(token.start, token.end).toLowerCase());
    if (token.start > lastSemicolon) break;
    isFirst = isSemicolon;
  }
  return words;
}

function readStatement(script: Script, statement: Statement, isWanted: (sql: string) => boolean): Action[] {
  const { node } = statement;
  if ('VariableSetStmt' in node) return readSet(node.VariableSetStmt);
  if ('TransactionStmt' in node) return readTransaction(node.TransactionStmt);
  if ('DiscardStmt' in node) {
    return node.DiscardStmt.target === 'DISCARD_ALL' ? [{ kind: 'discard-all' }] : [];
  }
  if ('PrepareStmt' in node) return readPrepare(script, statement, node.PrepareStmt, isWanted);
  if ('DeclareCursorStmt' in node && node.DeclareCursorStmt.query) {
    const span = spanAfter('FOR', script, statement);
    return readStatement(script, { ...span, node: node.DeclareCursorStmt.query }, isWanted);
  }
  if ('ExecuteStmt' in node) {
    const { name = '', params = [] } = node.ExecuteStmt;
    return [{ kind: 'execute', name, values: params.map(readValue) }];
  }

  const sets = 'SelectStmt' in node ? readSetConfigs(node) : [];
  if (!isWanted(textOf(script.source, statement))) return sets;
  if (!isPlainSelect(node)) return RUNS_QUERY.test(nodeKind(node)) ? [...sets, { kind: 'write' }] : sets;
  const lifted = liftStatement(script, statement);
  checkTokenCount({ file: '', text: lifted.sql }, 'the statement', LIMITS.statementTokens);
  return [...sets, { kind: 'search', ...lifted }];
}

function isPlainSelect(node: Node): boolean {
  return (
    'SelectStmt' in node &&
    !selectsInto(node.SelectStmt) &&
    findNodes(node, 'LockingClause').length === 0 &&
    findNodes(node, 'CommonTableExpr').every(({ ctequery }) => ctequery && 'SelectStmt' in ctequery)
  );
}

function selectsInto({ intoClause, larg }: Extract<Node, { SelectStmt: unknown }>['SelectStmt']): boolean {
  return intoClause !== undefined || (larg !== undefined && selectsInto(larg));
}

function readSet({ kind, name = '', args = [], is_local = false }: VariableSetStmt): Action[] {
  if (kind === 'VAR_RESET_ALL') return [{ kind: 'reset-all' }];
  if (kind === 'VAR_SET_MULTI' || kind === 'VAR_SET_CURRENT') return [];
  const items = args.map((arg) => readValue(arg) ?? '');
  // Each item of a search path is one name, even if it holds a comma.
  const texts = name.toLowerCase() === 'search_path' ? items.map(printName) : items;
  const value = kind === 'VAR_SET_VALUE' ? texts.join(', ') : null;
  return [{ kind: 'set', name, value, isLocal: String(is_local) }];
}

function readSetConfigs(select: Node): Action[] {
  return findNodes(select, 'FuncCall')
    .filter(({ funcname, args }) => lastNameOf(funcname) === 'set_config' && args?.length === 3)
    .map(({ args = [] }) => {
      const [name, value, isLocal] = args.map((arg): Argument => {
        const { inner } = splitCasts(arg);
        return 'ParamRef' in inner ? { parameter: (inner.ParamRef.number ?? 0) - 1 } : readValue(arg);
      });
      return { kind: 'set', name, value, isLocal };
    });
}

function readTransaction({ kind, chain, savepoint_name: name = '' }: TransactionStmt): Action[] {
  const next: Action[] = chain ? [{ kind: 'begin' }] : [];
  if (kind === 'TRANS_STMT_BEGIN' || kind === 'TRANS_STMT_START') return [{ kind: 'begin' }];
  if (kind === 'TRANS_STMT_COMMIT' || kind === 'TRANS_STMT_PREPARE') return [{ kind: 'commit' }, ...next];
  if (kind === 'TRANS_STMT_ROLLBACK') return [{ kind: 'rollback' }, ...next];
  if (kind === 'TRANS_STMT_SAVEPOINT') return [{ kind: 'savepoint', name }];
  if (kind === 'TRANS_STMT_RELEASE') return [{ kind: 'release', name }];
  return kind === 'TRANS_STMT_ROLLBACK_TO' ? [{ kind: 'rollback-to', name }] : [];
}

function readPrepare(
  script: Script,
  statement: Span,
  { name = '', argtypes, query }: PrepareStmt,
  isWanted: (sql: string) => boolean,
): Action[] {
  if (!query) return [];
  const span = spanAfter('AS', script, statement);
  const types = argtypes
    ? argumentsAt(script, statement.start).map((type) => tokenText(script.source, type))
    : [];
  return [{ kind: 'prepare', name, types, body: readStatement(script, { ...span, node: query }, isWanted) }];
}

/** The rest of a statement after the first use of a keyword. */
function spanAfter(word: string, script: Script, statement: Span): Span {
  const tokens = spansWithin(script.tokens, statement);
  return spanOf(tokens.slice(tokens.findIndex(({ keyword }) => keyword === word) + 1));
}

/** The text of a constant or of an array of constants, with or without casts. */
function readValue(node: Node): string | null | undefined {
  const { inner, casts } = splitCasts(node);
  if (!('A_ArrayExpr' in inner)) return asConstant(inner)?.value;
  const items = asConstants(inner.A_ArrayExpr.elements);
  const isVector = VECTOR_TYPES.some((type) => type === lastNameOf(casts[0]?.names));
  return items && (isVector ? `[${arrayText(items).slice(1, -1)}]` : arrayText(items));
}
