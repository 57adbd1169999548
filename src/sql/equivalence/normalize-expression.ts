// Resolves names and reads expressions for a normal form. Unlike plain `readTerm`, this loses nothing:
// what is not understood becomes an opaque term whose name holds the whole construct.
import type { ColumnRef, CommonTableExpr, FuncCall, Node, SelectStmt, SubLink } from 'libpg-query';
import { at } from '../../core/index.js';
import { findNodes, lastNameOf, namesOf, nodeKind, type Script } from '../syntax/parse.js';
import { RANK_FUNCTIONS, readConstant, readTerm } from '../terms/read-term.js';
import {
  ascendingKey,
  compound,
  opaque,
  type ColumnShape,
  type NamedTerm,
  type TableShape,
  type Term,
} from '../terms/term.js';

/** What the names in a statement stand for, in one version of a schema. */
export interface SchemaEnvironment {
  findTable(schema: string | undefined, name: string): SecuredTable | undefined;
  viewColumns(name: string): readonly string[] | undefined;
  /** Returns text that changes with the function, view or setting of this name, or '' for a built-in. */
  fingerprint(name: string): string;
  parameter(number: number): Term;
  readonly role: string;
}

export interface SecuredTable extends TableShape {
  readonly sqlName: string;
  readonly columns: readonly (ColumnShape & { readonly generated?: string | null })[];
  /** The conditions that row-level security puts on each row. */
  readonly conditions: readonly string[];
}

/** The relations and CTEs that can be named at one point in a statement. */
export interface Namespace {
  /** There is one list for each enclosing SELECT, and the innermost comes first. */
  readonly relations: readonly (readonly NamespaceItem[])[];
  /** Each CTE has the namespace in which it is defined. Inside a recursive CTE, its own entry has none. */
  readonly ctes: readonly { readonly cte: CommonTableExpr; readonly namespace?: Namespace }[];
  /** The tables whose policies are being read. They are not expanded again inside themselves. */
  readonly insidePolicies: readonly string[];
  /** The statement, from which conditions are quoted. It is absent inside a policy. */
  readonly script?: Script;
}

/** One item of a FROM clause, as the rest of the SELECT sees it. */
export interface NamespaceItem {
  readonly alias: string;
  readonly outputs: readonly NamedTerm[];
  /** A term for the whole row, if the item's columns are not known, as for a function. */
  readonly row?: Term;
  /** Whether the item gives its rows nearest first. */
  readonly isOrdered?: boolean;
}

export interface NormalizedSubquery {
  readonly rows: Term;
  /** Whether the subquery has no table and no condition. */
  readonly isConstant: boolean;
  readonly outputs: readonly NamedTerm[];
}

/** `readTerm` loses nothing of these kinds of node, nor of these kinds of `A_Expr`. */
const LOSSLESS_NODES =
  /^(A_Const|A_ArrayExpr|BoolExpr|BooleanTest|CaseExpr|CoalesceExpr|ColumnRef|MinMaxExpr|NullTest|TypeCast)$/;
const LOSSLESS_OPERATIONS = /^AEXPR_(OP|OP_ANY|OP_ALL|I?LIKE|IN|(NOT_)?BETWEEN|(NOT_)?DISTINCT)$/;
const OTHER_EXPRESSIONS = /^(A_Expr|FuncCall|ParamRef|SQLValueFunction|SubLink)$/;

export class ExpressionNormalizer {
  constructor(
    private readonly environment: SchemaEnvironment,
    private readonly readSubquery: (select: SelectStmt, namespace: Namespace) => NormalizedSubquery,
  ) {}

  term(node: Node | undefined, namespace: Namespace): Term {
    return readTerm(
      node,
      (reference) => resolveInNamespace(reference, namespace.relations.flat()),
      (each) => this.readLossyNode(each, namespace),
    );
  }

  /**
   * Reads any part of a parse tree as an opaque term. Its name is the tree's JSON, and its operands the
   * expressions in it.
   */
  verbatim(tree: object, namespace: Namespace): Term {
    const operands: Term[] = [];
    const name = JSON.stringify(tree, (key, value: unknown) => {
      if (/location|_start$|_end$/.test(key)) return undefined;
      const kinds = value !== tree && typeof value === 'object' && value !== null ? Object.keys(value) : [];
      const isExpression = kinds.some((kind) => LOSSLESS_NODES.test(kind) || OTHER_EXPRESSIONS.test(kind));
      return isExpression ? operands.push(this.term(value as Node, namespace)) : value;
    });
    return opaque(name, ...operands);
  }

  /** Reads a node of which `readTerm` would lose something, and returns undefined for any other. */
  private readLossyNode(node: Node, namespace: Namespace): Term | undefined {
    if ('ParamRef' in node) return this.environment.parameter(node.ParamRef.number ?? 0);
    if ('FuncCall' in node) return this.readCall(node.FuncCall, namespace);
    if ('SubLink' in node) return this.readSubLink(node.SubLink, namespace);
    if ('SQLValueFunction' in node && /USER|ROLE/.test(node.SQLValueFunction.op ?? '')) {
      return opaque(`${node.SQLValueFunction.op ?? ''} ${this.environment.role}`);
    }
    if ('A_Expr' in node && LOSSLESS_OPERATIONS.test(node.A_Expr.kind ?? '')) {
      const { name, lexpr, rexpr } = node.A_Expr;
      // `x + 0` is read as `x`, because it changes only the plan.
      return lastNameOf(name) === '+' && lexpr && isZeroOrAbsent(rexpr)
        ? this.term(lexpr, namespace)
        : undefined;
    }
    return LOSSLESS_NODES.test(nodeKind(node)) ? undefined : this.verbatim(node, namespace);
  }

  private readCall({ funcname, args = [], ...rest }: FuncCall, namespace: Namespace): Term {
    const [name = '', schema = 'pg_catalog'] = namesOf(funcname).reverse();
    const call = compound('function', name, ...args.map((each) => this.term(each, namespace)));
    const settings = name === 'current_setting' ? findNodes(args, 'A_Const').map(readConstant) : [];
    const fingerprint = [name, ...settings.map(({ value }) => value ?? '')]
      .map((each) => this.environment.fingerprint(each))
      .join('');
    // Modifiers are clauses such as OVER, FILTER and DISTINCT.
    const modifiers = Object.entries(rest).filter(([key]) => key !== 'funcformat' && key !== 'location');
    if (modifiers.length === 0) return fingerprint ? opaque(`${schema} ${fingerprint}`, call) : call;

    const whole = opaque(fingerprint, call, this.verbatim(Object.fromEntries(modifiers), namespace));
    const [key] = findNodes(rest.over?.orderClause, 'SortBy');
    if (!key || rest.over?.partitionClause || !RANK_FUNCTIONS.includes(name)) return whole;
    return opaque('rank', ascendingKey(this.term(key.node, namespace), key), whole);
  }

  private readSubLink(link: SubLink, namespace: Namespace): Term {
    const { subLinkType = 'EXPR_SUBLINK', subselect, testexpr, operName } = link;
    const select = at(findNodes(subselect, 'SelectStmt'), 0);
    const { rows, outputs, isConstant } = this.readSubquery(select, namespace);
    const values = subLinkType === 'EXISTS_SUBLINK' ? [] : outputs.map(({ term }) => term);
    if (isConstant && subLinkType === 'EXPR_SUBLINK' && values[0]) return values[0];
    const tested = testexpr ? [this.term(testexpr, namespace)] : [];
    return opaque(`${subLinkType} ${lastNameOf(operName) || '='}`, rows, ...tested, ...values);
  }
}

export function resolveInNamespace({ fields }: ColumnRef, items: readonly NamespaceItem[]): Term {
  const [name = '', alias] = namesOf(fields).reverse();
  const visible = items.filter((item) => alias === undefined || item.alias === alias);
  const output = visible.flatMap(({ outputs }) => outputs).find((each) => each.name === name);
  if (output) return output.term;
  // The name is a whole row, a system column, a column of a function or a function's variable. The term for
  // it depends on each row that it may come from.
  const rows = visible.flatMap((item) => {
    const anyColumn = item.alias === name || alias !== undefined ? item.outputs[0]?.term : undefined;
    return item.row ?? anyColumn ?? [];
  });
  return opaque(name, ...rows);
}

export function isZeroOrAbsent(node: Node | undefined): boolean {
  return !node || ('A_Const' in node && readConstant(node.A_Const).value === '0');
}
