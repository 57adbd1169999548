// Reads an expression as a term that drops nothing: what is not understood becomes an opaque term that holds it whole.
import type { FuncCall, Node, SelectStmt, SortBy, SubLink } from 'libpg-query';
import { at } from '../core/index.js';
import { resolve, type NameScope, type SchemaEnvironment, type ScopeOutput } from './name-scope.js';
import { lastNameOf } from './nodes.js';
import { findNodes, namesOf } from './parse.js';
import { readConstant, readTerm } from './read-term.js';
import { compound, opaque, type Term } from './term.js';

export interface Subquery {
  readonly rows: Term;
  /** Whether it has no table and no condition. */
  readonly isConstant: boolean;
  readonly outputs: readonly ScopeOutput[];
}

/** The nodes that `readTerm` reads without losing anything. */
const READ_WHOLE = [
  'A_Const',
  'A_ArrayExpr',
  'BoolExpr',
  'BooleanTest',
  'CaseExpr',
  'CoalesceExpr',
  'MinMaxExpr',
  'NullTest',
];
const OPERATIONS = /^AEXPR_(OP|OP_ANY|OP_ALL|I?LIKE|IN|(NOT_)?BETWEEN|(NOT_)?DISTINCT)$/;
const RANKS = ['row_number', 'rank', 'dense_rank'];
const EXPRESSIONS = [
  ...READ_WHOLE,
  'A_Expr',
  'ColumnRef',
  'FuncCall',
  'ParamRef',
  'SQLValueFunction',
  'SubLink',
  'TypeCast',
];

export class ExpressionReader {
  constructor(
    private readonly environment: SchemaEnvironment,
    private readonly subquery: (select: SelectStmt, scope: NameScope) => Subquery,
  ) {}

  term(node: Node | undefined, scope: NameScope): Term {
    return readTerm(
      node,
      (reference) => resolve(reference, scope),
      undefined,
      (each) => this.special(each, scope),
    );
  }

  /** Reads the nodes that `readTerm` would lose something of. Undefined for any other. */
  private special(node: Node, scope: NameScope): Term | undefined {
    if ('ParamRef' in node) return this.environment.parameter(node.ParamRef.number ?? 0);
    if ('FuncCall' in node) return this.call(node.FuncCall, scope);
    if ('SubLink' in node) return this.link(node.SubLink, scope);
    if ('SQLValueFunction' in node && /USER|ROLE/.test(node.SQLValueFunction.op ?? '')) {
      return opaque(`${node.SQLValueFunction.op ?? ''} ${this.environment.role}`);
    }
    if ('A_Expr' in node && OPERATIONS.test(node.A_Expr.kind ?? '')) {
      const { name, lexpr, rexpr } = node.A_Expr;
      return lastNameOf(name) === '+' && lexpr && isZeroConstant(rexpr) ? this.term(lexpr, scope) : undefined;
    }
    const isRead = [...READ_WHOLE, 'ColumnRef', 'TypeCast'].some((kind) => kind in node);
    return isRead ? undefined : this.verbatim(node, scope);
  }

  private call({ funcname, args = [], ...rest }: FuncCall, scope: NameScope): Term {
    const modifiers = Object.entries(rest).filter(([key]) => key !== 'funcformat' && key !== 'location');
    const [name = '', schema = 'pg_catalog'] = namesOf(funcname).reverse();
    const operands = args.map((each) => this.term(each, scope));
    const call = compound('function', name, ...operands);
    const named =
      name === 'current_setting'
        ? findNodes(args, 'A_Const').map((each) => readConstant(each).value ?? '')
        : [];
    const fingerprint = [name, ...named].map((each) => this.environment.fingerprint(each)).join('');
    if (modifiers.length > 0) {
      const whole = opaque(fingerprint, call, this.verbatim(Object.fromEntries(modifiers), scope));
      const [key] = findNodes(rest.over?.orderClause, 'SortBy');
      if (!key || rest.over?.partitionClause || !RANKS.includes(name)) return whole;
      return opaque('rank', ascending(this.term(key.node, scope), key), whole);
    }
    return fingerprint ? opaque(`${schema} ${fingerprint}`, call) : call;
  }

  private link(
    { subLinkType = 'EXPR_SUBLINK', subselect, testexpr, operName }: SubLink,
    scope: NameScope,
  ): Term {
    const { rows, outputs, isConstant } = this.subquery(at(findNodes(subselect, 'SelectStmt'), 0), scope);
    const values = subLinkType === 'EXISTS_SUBLINK' ? [] : outputs.map(({ term }) => term);
    if (isConstant && subLinkType === 'EXPR_SUBLINK' && values[0]) return values[0];
    const tested = testexpr ? [this.term(testexpr, scope)] : [];
    return opaque(`${subLinkType} ${lastNameOf(operName) || '='}`, rows, ...tested, ...values);
  }

  /** Any part of a parse tree, named by its structure, with the expressions in it as operands. */
  verbatim(tree: object, scope: NameScope): Term {
    const operands: Term[] = [];
    const name = JSON.stringify(tree, (key, value: unknown) => {
      if (/location|_start$|_end$/.test(key)) return undefined;
      const isExpression =
        value !== tree &&
        typeof value === 'object' &&
        value !== null &&
        EXPRESSIONS.some((kind) => kind in value);
      return isExpression ? operands.push(this.term(value as Node, scope)) : value;
    });
    return opaque(name, ...operands);
  }
}

/** A sort key as a term that grows from the first row to the last. */
export function ascending(term: Term, { sortby_dir }: SortBy): Term {
  return sortby_dir === 'SORTBY_DESC' ? compound('operator', '-', term) : term;
}

export function isZeroConstant(node: Node | undefined): boolean {
  return !node || ('A_Const' in node && readConstant(node.A_Const).value === '0');
}
