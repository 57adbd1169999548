// Turns expressions from the parse tree into terms.
import type { A_Const, A_Expr, ColumnRef, FuncCall, Node, TypeName } from 'libpg-query';
import { conjunctTexts } from '../syntax/extents.js';
import { findNodes, lastNameOf, namesOf, parseCondition } from '../syntax/parse.js';
import {
  ascendingKey,
  compound,
  constant,
  opaque,
  unknownTerm,
  type Compound,
  type Constant,
  type TableUse,
  type Term,
} from './term.js';

type ResolveColumn = (reference: ColumnRef) => Term;
type ReadNode = (node: Node | undefined) => Term;

/** One of the conditions that AND joins, with its text. */
export interface Conjunct {
  readonly text: string;
  readonly term: Term;
}

export const RANK_FUNCTIONS = ['row_number', 'rank', 'dense_rank'];
const BOOLEAN_KINDS = { AND_EXPR: 'and', OR_EXPR: 'or', NOT_EXPR: 'not' } as const;

/** Reads an expression. `override` sees each node first, and can return a term to use for it. */
export function readTerm(
  node: Node | undefined,
  resolve: ResolveColumn,
  override?: (node: Node) => Term | undefined,
): Term {
  const read = (child: Node | undefined) => readTerm(child, resolve, override);
  const readAll = (children: readonly Node[] = []) => children.map(read);

  if (!node) return unknownTerm();
  const overridden = override?.(node);
  if (overridden) return overridden;
  if ('ColumnRef' in node) return resolve(node.ColumnRef);
  if ('ParamRef' in node) return { kind: 'parameter', number: node.ParamRef.number ?? 0 };
  if ('A_Const' in node) return readConstant(node.A_Const);
  if ('TypeCast' in node) {
    const { typeName, arg } = node.TypeCast;
    return withSchema(typeName?.names, compound('cast', readTypeName(typeName), read(arg)));
  }
  if ('NamedArgExpr' in node) return opaque('', read(node.NamedArgExpr.arg));
  if ('MinMaxExpr' in node) {
    const { op, args } = node.MinMaxExpr;
    return compound('function', op === 'IS_LEAST' ? 'least' : 'greatest', ...readAll(args));
  }
  if ('CaseExpr' in node) {
    const { arg, args = [], defresult } = node.CaseExpr;
    const branches = args.flatMap((each) => {
      const { expr, result } = 'CaseWhen' in each ? each.CaseWhen : {};
      return [arg ? compound('operator', '=', read(arg), read(expr)) : read(expr), read(result)];
    });
    return opaque('case', ...branches, defresult ? read(defresult) : constant(null, 'unknown'));
  }
  if ('A_ArrayExpr' in node) return compound('array', '', ...readAll(node.A_ArrayExpr.elements));
  if ('CoalesceExpr' in node) return compound('function', 'coalesce', ...readAll(node.CoalesceExpr.args));
  if ('FuncCall' in node) {
    const { funcname, args, over } = node.FuncCall;
    if (over) return readWindow(node.FuncCall, read);
    return withSchema(funcname, compound('function', lastNameOf(funcname), ...readAll(args)));
  }
  if ('BoolExpr' in node) {
    const { boolop = 'AND_EXPR', args } = node.BoolExpr;
    return compound(BOOLEAN_KINDS[boolop], '', ...readAll(args));
  }
  if ('NullTest' in node) return testTerm(node.NullTest.nulltesttype, read(node.NullTest.arg));
  if ('BooleanTest' in node) return testTerm(node.BooleanTest.booltesttype, read(node.BooleanTest.arg));
  return ('A_Expr' in node ? readOperation(node.A_Expr, read) : undefined) ?? readOpaque(node, resolve);
}

/** Reads an expression whose columns all belong to one table. */
export function readTermOverTable(node: Node | undefined, use: TableUse): Term {
  return readTerm(node, ({ fields }) => {
    const column = use.table.columns.find(({ name }) => name === lastNameOf(fields));
    return column ? { kind: 'column', use, column } : unknownTerm();
  });
}

/** Reads the parts that AND joins in a condition on one table, such as an index predicate or a CHECK. */
export function readConjuncts(sql: string, use: TableUse): Conjunct[] {
  return conjunctTexts(sql).map((text) => ({ text, term: readTermOverTable(parseCondition(text), use) }));
}

export function readConstant({ isnull, ival, fval, boolval, sval, bsval }: A_Const): Constant {
  if (isnull) return constant(null, 'unknown');
  if (ival) return constant(String(ival.ival ?? 0), 'int4');
  if (boolval) return constant(String(boolval.boolval ?? false), 'bool');
  if (fval?.fval) return constant(fval.fval, /^-?\d{1,18}$/.test(fval.fval) ? 'int8' : 'numeric');
  return bsval ? constant(bsval.bsval ?? '', 'bit') : constant(sval?.sval ?? '', 'unknown');
}

function readOperation(node: A_Expr, read: ReadNode): Term | undefined {
  const name = lastNameOf(node.name);
  const left = node.lexpr ? [read(node.lexpr)] : [];
  const right =
    node.rexpr && 'List' in node.rexpr ? (node.rexpr.List.items ?? []).map(read) : [read(node.rexpr)];
  const compareWithBounds = (operators: readonly string[]) =>
    right.map((bound, index) => compound('operator', operators[index] ?? '', ...left, bound));

  switch (node.kind) {
    case 'AEXPR_OP':
    case 'AEXPR_LIKE':
    case 'AEXPR_ILIKE':
      return withSchema(node.name, compound('operator', name, ...left, ...right));
    case 'AEXPR_IN':
      return compound('in', name, ...left, ...right);
    case 'AEXPR_OP_ANY':
      return compound('any', name, ...left, ...right);
    case 'AEXPR_OP_ALL':
      return compound('all', name, ...left, ...right);
    case 'AEXPR_BETWEEN':
      return compound('and', '', ...compareWithBounds(['>=', '<=']));
    case 'AEXPR_NOT_BETWEEN':
      return compound('or', '', ...compareWithBounds(['<', '>']));
    case 'AEXPR_DISTINCT':
      return compound('function', 'is distinct from', ...left, ...right);
    case 'AEXPR_NOT_DISTINCT':
      return compound('not', '', compound('function', 'is distinct from', ...left, ...right));
    default:
      return undefined;
  }
}

/** Reads a window function as an opaque `rank`, `min` or `window` term. `Compound` describes them. */
function readWindow({ funcname, args = [], over = {}, agg_filter }: FuncCall, read: ReadNode): Term {
  const name = lastNameOf(funcname);
  const [key] = findNodes(over.orderClause, 'SortBy').map((sortBy) =>
    ascendingKey(read(sortBy.node), sortBy),
  );
  const [argument] = args.map(read);
  const seesAllRows = !(over.partitionClause ?? over.name ?? over.refname ?? over.startOffset ?? agg_filter);

  if (seesAllRows && key && RANK_FUNCTIONS.includes(name)) return opaque('rank', key);
  if (seesAllRows && argument) {
    if (name === 'first_value' && key) return opaque('min', key, argument);
    if (name === 'min' && !key) return opaque('min', argument);
    if (name === 'max' && !key) return opaque('min', compound('operator', '-', argument));
  }
  return opaque('window', ...(key ? [key] : []), ...args.map(read));
}

/** Keeps the columns and parameters that an expression depends on, but not what it does with them. */
function readOpaque(node: Node, resolve: ResolveColumn): Term {
  const parameters = findNodes(node, 'ParamRef').map((ParamRef) => readTerm({ ParamRef }, resolve));
  return opaque('', ...findNodes(node, 'ColumnRef').map(resolve), ...parameters);
}

function withSchema(names: Node[] | undefined, term: Compound): Compound {
  const schema = namesOf(names).at(-2);
  return schema === undefined || schema === 'pg_catalog' ? term : { ...term, schema };
}

function readTypeName({ names, typmods = [], arrayBounds }: TypeName = {}): string {
  const modifiers = findNodes(typmods, 'A_Const').map((modifier) => readConstant(modifier).value);
  const suffix = modifiers.length > 0 ? `(${modifiers.join(',')})` : '';
  return `${lastNameOf(names)}${suffix}${arrayBounds ? '[]' : ''}`;
}

/** Builds an `is` term. The parser's `IS_NOT_NULL` becomes the name `not null`. */
function testTerm(test: string | undefined, operand: Term): Term {
  return compound('is', (test ?? '').replace('IS_', '').replace('_', ' ').toLowerCase(), operand);
}
