import type { A_Const, A_Expr, ColumnRef, FuncCall, Node, SelectStmt, TypeName } from 'libpg-query';
import { lastNameOf } from './nodes.js';
import { findNodes, namesOf } from './parse.js';
import { compound, constant, unknownTerm, type Compound, type Constant, type Term } from './term.js';

export type ResolveColumn = (reference: ColumnRef) => Term;
type ResolveSubquery = (select: SelectStmt) => Term | undefined;
type Read = (node: Node | undefined) => Term;

/** Turns an expression from the parse tree into a term. `override` is asked first about each node. */
export function readTerm(
  node: Node | undefined,
  resolve: ResolveColumn,
  subquery?: ResolveSubquery,
  override?: (node: Node) => Term | undefined,
): Term {
  const read = (child: Node | undefined) => readTerm(child, resolve, subquery, override);
  const readAll = (children: readonly Node[] = []) => children.map(read);

  if (!node) return unknownTerm();
  const own = override?.(node);
  if (own) return own;
  if ('ColumnRef' in node) return resolve(node.ColumnRef);
  if ('ParamRef' in node) return { kind: 'parameter', number: node.ParamRef.number ?? 0 };
  if ('A_Const' in node) return readConstant(node.A_Const);
  if ('TypeCast' in node) {
    const { typeName: type, arg } = node.TypeCast;
    return inSchema(type?.names, compound('cast', typeName(type), read(arg)));
  }
  if ('NamedArgExpr' in node) return compound('opaque', '', read(node.NamedArgExpr.arg));
  if ('MinMaxExpr' in node) {
    const { op, args } = node.MinMaxExpr;
    return compound('function', op === 'IS_LEAST' ? 'least' : 'greatest', ...readAll(args));
  }
  if ('CaseExpr' in node) {
    const { arg, args, defresult } = node.CaseExpr;
    const branches = (args ?? []).flatMap((each) => {
      const { expr, result } = 'CaseWhen' in each ? each.CaseWhen : {};
      return [arg ? compound('operator', '=', read(arg), read(expr)) : read(expr), read(result)];
    });
    return compound('opaque', 'case', ...branches, defresult ? read(defresult) : constant(null, 'unknown'));
  }
  if ('SubLink' in node && node.SubLink.subLinkType === 'EXPR_SUBLINK') {
    const { subselect } = node.SubLink;
    const term = subselect && 'SelectStmt' in subselect ? subquery?.(subselect.SelectStmt) : undefined;
    if (term) return term;
  }
  if ('A_ArrayExpr' in node) return compound('array', '', ...readAll(node.A_ArrayExpr.elements));
  if ('CoalesceExpr' in node) return compound('function', 'coalesce', ...readAll(node.CoalesceExpr.args));
  if ('FuncCall' in node) {
    const { funcname, args, over } = node.FuncCall;
    if (over) return readWindow(node.FuncCall, read);
    return inSchema(funcname, compound('function', lastNameOf(funcname), ...readAll(args)));
  }
  if ('BoolExpr' in node) {
    const kind = ({ AND_EXPR: 'and', OR_EXPR: 'or', NOT_EXPR: 'not' } as const)[
      node.BoolExpr.boolop ?? 'AND_EXPR'
    ];
    return compound(kind, '', ...readAll(node.BoolExpr.args));
  }
  if ('NullTest' in node) {
    return compound('is', testName(node.NullTest.nulltesttype), read(node.NullTest.arg));
  }
  if ('BooleanTest' in node) {
    return compound('is', testName(node.BooleanTest.booltesttype), read(node.BooleanTest.arg));
  }
  return ('A_Expr' in node ? readOperation(node.A_Expr, read) : undefined) ?? readOpaque(node, resolve);
}

export function readConstant({ isnull, ival, fval, boolval, sval, bsval }: A_Const): Constant {
  if (isnull) return constant(null, 'unknown');
  if (ival) return constant(String(ival.ival ?? 0), 'int4');
  if (boolval) return constant(String(boolval.boolval ?? false), 'bool');
  if (fval?.fval) return constant(fval.fval, /^-?\d{1,18}$/.test(fval.fval) ? 'int8' : 'numeric');
  return bsval ? constant(bsval.bsval ?? '', 'bit') : constant(sval?.sval ?? '', 'unknown');
}

function readOperation(node: A_Expr, read: Read): Term | undefined {
  const name = lastNameOf(node.name);
  const left = node.lexpr ? [read(node.lexpr)] : [];
  const right =
    node.rexpr && 'List' in node.rexpr ? (node.rexpr.List.items ?? []).map(read) : [read(node.rexpr)];
  const against = (operators: readonly string[]) =>
    right.map((bound, index) => compound('operator', operators[index] ?? '', ...left, bound));

  switch (node.kind) {
    case 'AEXPR_OP':
    case 'AEXPR_LIKE':
    case 'AEXPR_ILIKE':
      return inSchema(node.name, compound('operator', name, ...left, ...right));
    case 'AEXPR_IN':
      return compound('in', name, ...left, ...right);
    case 'AEXPR_OP_ANY':
      return compound('any', name, ...left, ...right);
    case 'AEXPR_OP_ALL':
      return compound('all', name, ...left, ...right);
    case 'AEXPR_BETWEEN':
      return compound('and', '', ...against(['>=', '<=']));
    case 'AEXPR_NOT_BETWEEN':
      return compound('or', '', ...against(['<', '>']));
    case 'AEXPR_DISTINCT':
      return compound('function', 'is distinct from', ...left, ...right);
    case 'AEXPR_NOT_DISTINCT':
      return compound('not', '', compound('function', 'is distinct from', ...left, ...right));
    default:
      return undefined;
  }
}

function readWindow({ funcname, args = [], over = {}, agg_filter }: FuncCall, read: Read): Term {
  const name = lastNameOf(funcname);
  const negated = (term: Term) => compound('operator', '-', term);
  const [key] = findNodes(over.orderClause, 'SortBy').map(({ node, sortby_dir }) =>
    sortby_dir === 'SORTBY_DESC' ? negated(read(node)) : read(node),
  );
  const [argument] = args.map(read);
  const seesAllRows = ![over.partitionClause, over.name, over.refname, over.startOffset, agg_filter].some(
    Boolean,
  );

  if (seesAllRows && key && ['row_number', 'rank', 'dense_rank'].includes(name)) {
    return compound('opaque', 'rank', key);
  }
  if (seesAllRows && argument) {
    if (name === 'first_value' && key) return compound('opaque', 'min', key, argument);
    if (name === 'min' && !key) return compound('opaque', 'min', argument);
    if (name === 'max' && !key) return compound('opaque', 'min', negated(argument));
  }
  return compound('opaque', 'window', ...[key ?? [], args.map(read)].flat());
}

function inSchema(names: Node[] | undefined, term: Compound): Compound {
  const schema = namesOf(names).at(-2);
  return schema === undefined || schema === 'pg_catalog' ? term : { ...term, schema };
}

/** Keeps what the expression depends on, though not what it does with it. */
function readOpaque(node: Node, resolve: ResolveColumn): Term {
  return compound(
    'opaque',
    '',
    ...findNodes(node, 'ColumnRef').map(resolve),
    ...findNodes(node, 'ParamRef').map((ParamRef) => readTerm({ ParamRef }, resolve)),
  );
}

function typeName({ names, typmods = [], arrayBounds }: TypeName = {}): string {
  const modifiers = findNodes(typmods, 'A_Const').map((modifier) => readConstant(modifier).value);
  const suffix = modifiers.length > 0 ? `(${modifiers.join(',')})` : '';
  return `${lastNameOf(names)}${suffix}${arrayBounds ? '[]' : ''}`;
}

function testName(test = ''): string {
  return test.replace('IS_', '').replace('_', ' ').toLowerCase();
}
