// Finds the constants of a statement that hold data, as opposed to those that are part of its structure.
import type { A_ArrayExpr, A_Expr, FuncCall, Node, TypeCast, TypeName } from 'libpg-query';
import { at, lastOf, unique } from '../../core/index.js';
import { throughParentheses, tokenText } from '../syntax/extents.js';
import { lastNameOf, type Script } from '../syntax/parse.js';
import { firstSpanFrom, spansWithin, type Span } from '../syntax/source.js';
import { arrayText, asConstant, asConstants, numberType, splitCasts, type Constant } from './constants.js';

/** A stretch of a statement that a parameter can replace. */
export interface DataSpan extends Span {
  readonly value: string;
  /** The type that the parameter must be declared with, if Postgres would infer another. */
  readonly type?: string;
  /** The SQL that goes before and after the parameter. */
  readonly before?: string;
  readonly after?: string;
  /** The name of the type that the statement casts the constant to. */
  readonly castTo?: string;
}

/** What the surroundings of an expression say about a constant in its place. */
interface Place {
  /** True for an operand of =, <>, IN or ANY. */
  readonly isCompared?: boolean;
  /** True where nothing tells Postgres the type of a parameter. In a comparison it then assumes text. */
  readonly needsType?: boolean;
  /** True for the right side of a comparison, where `= ANY` would bind less tightly than IN does. */
  readonly followsComparison?: boolean;
  readonly cast?: TypeName;
}

const JSON_KEY_OPERATORS = ['->', '->>', '#>', '#>>'];
const STRUCTURAL_TYPE = /^(interval|reg(config|class|dictionary|type|proc|procedure|namespace))$/;
const TAKES_CONFIGURATION = /^((plain|phrase|websearch_)?to_tsquery|(jsonb?_)?to_tsvector|ts_headline)$/;
const TAKES_ANY_TYPE =
  /^(jsonb?_(build_(object|array)|object_agg)|concat(_ws)?|format|count|num_(non)?nulls)$/;
const STRING_TOKEN = /^(?:[ebx]|u&)?'|^\$\D/i;

/** Lists the data in a statement of a script, in the order of the text. */
export function findData(script: Script, statement: Node): DataSpan[] {
  const finder = new DataFinder(script);
  finder.visit(statement);
  return finder.found.sort((a, b) => a.start - b.start);
}

class DataFinder {
  readonly found: DataSpan[] = [];

  constructor(private readonly script: Script) {}

  visit(tree: unknown, place: Place = {}): void {
    if (typeof tree !== 'object' || tree === null) return;
    const node = tree as Node;
    const constant = asConstant(node);
    if (constant) this.visitConstant(constant, place);
    else if ('TypeCast' in node) this.visitCast(node.TypeCast, place);
    else if ('A_Expr' in node) this.visitOperator(node.A_Expr, place);
    else if ('A_ArrayExpr' in node) this.visitArray(node.A_ArrayExpr, place);
    else if ('FuncCall' in node) this.visitCall(node.FuncCall);
    else if ('NullTest' in node) this.visit(node.NullTest.arg, { needsType: true });
    else if ('List' in node) for (const item of node.List.items ?? []) this.visit(item, place);
    else if ('RowExpr' in node) {
      const { isCompared } = place;
      for (const item of node.RowExpr.args ?? []) this.visit(item, { isCompared, needsType: !isCompared });
    } else if ('SubLink' in node) {
      this.visit(node.SubLink.testexpr, { isCompared: true });
      this.visit(node.SubLink.subselect);
    } else {
      for (const [key, child] of Object.entries(tree)) if (key !== 'typmods') this.visit(child);
    }
  }

  private visitConstant(constant: Constant, { isCompared, needsType, cast }: Place): void {
    const { kind, value, location } = constant;
    if (value === null) return;
    if (kind === 'number' && isCompared) {
      const type = numberType([constant]);
      const isInferred = type === 'integer' && !needsType;
      this.found.push({ ...this.numberSpan(location), value, type: isInferred ? undefined : type });
    } else if (kind === 'string' || kind === 'bits') {
      const span = this.stringSpan(location);
      const after = cast ? '' : kind === 'bits' ? '::"bit"' : needsType && !isCompared ? '::text' : '';
      if (span) this.found.push({ ...span, value, after, castTo: cast && lastNameOf(cast.names) });
    }
  }

  private visitCast({ arg, typeName = {} }: TypeCast, { isCompared }: Place): void {
    const castTo = lastNameOf(typeName.names);
    const constant = asConstant(arg);
    if (constant && STRUCTURAL_TYPE.test(castTo)) return;
    const { location: start = -1 } = typeName;
    const span = constant && start >= 0 && start < constant.location && this.stringSpan(constant.location);
    if (!span) {
      this.visit(arg, { isCompared, cast: typeName });
      return;
    }

    // The type comes first, as in date '2025-01-31'. With no length, char and bit would mean a length of 1 in a cast.
    const written = tokenText(
      this.script.source,
      spansWithin(this.script.tokens, { start, end: span.start }),
    );
    const type = !typeName.typmods && ['bpchar', 'bit'].includes(castTo) ? `"${castTo}"` : written;
    this.found.push({ start, end: span.end, value: constant.value ?? '', after: `::${type}`, castTo });
  }

  private visitOperator(expression: A_Expr, place: Place): void {
    const { kind = '', lexpr, rexpr } = expression;
    const operator = lastNameOf(expression.name);
    if (JSON_KEY_OPERATORS.includes(operator) && isLiteral(rexpr)) {
      this.visit(lexpr);
      return;
    }
    // Query builders write 1 = 1 and 1 = 0 for an empty condition.
    if ([lexpr, rexpr].every((side) => asConstant(side)?.kind === 'number')) return;

    const isCompared =
      /_(ANY|ALL)$/.test(kind) || (kind !== 'AEXPR_NULLIF' && ['=', '<>'].includes(operator));
    const isUntyped = (side: Node | undefined) => side && ('ParamRef' in side || 'A_Const' in side);
    this.visit(lexpr, { isCompared, needsType: isCompared && (isUntyped(rexpr) || kind === 'AEXPR_IN') });
    if (kind === 'AEXPR_IN' && !place.followsComparison && this.liftList(expression)) return;
    const followsComparison = /^(<>|[<>]?=|[<>])$/.test(operator);
    this.visit(rexpr, { isCompared, needsType: isCompared && isUntyped(lexpr), followsComparison });
  }

  /** Turns an IN list into one array, if its items are constants that all have the same cast or none. */
  private liftList({ name, lexpr, rexpr, location = 0 }: A_Expr): boolean {
    const parts = (rexpr && 'List' in rexpr ? (rexpr.List.items ?? []) : []).map(splitCasts);
    const items = asConstants(parts.map(({ inner }) => inner));
    const casts = unique(parts.map((part) => part.casts.map(plainTypeName).join(' ')));
    const [cast = ''] = casts;
    if (!items || casts.length > 1 || !/^[a-z_\d]*$/.test(cast)) return false;
    const numbers = numberType(items);
    const needsType = numbers !== 'integer' || asConstant(lexpr)?.kind === 'number';
    this.found.push({
      start: location,
      end: lastOf(throughParentheses(this.script, location)).end,
      value: arrayText(items),
      type: needsType ? `${numbers}[]` : undefined,
      before: lastNameOf(name) === '=' ? '= ANY(' : '<> ALL(',
      after: cast ? `::${cast}[])` : ')',
    });
    return true;
  }

  private visitArray({ elements = [], location = 0 }: A_ArrayExpr, place: Place): void {
    const { tokens } = this.script;
    const first = firstSpanFrom(tokens, location);
    const items = asConstants(elements);
    const kinds = unique((items ?? []).map(({ kind }) => kind)).filter((kind) => kind !== 'null');
    // The inner brackets of an array of arrays have no keyword, and no parameter can stand there.
    if (!items || at(tokens, first).keyword !== 'ARRAY' || !['number', 'string'].includes(kinds.join())) {
      const { isCompared } = place;
      for (const element of elements) this.visit(element, { isCompared, needsType: isCompared });
      return;
    }
    const { end } = at(
      tokens,
      tokens.findIndex(({ text }, index) => index > first && text === ']'),
    );
    const type = kinds[0] === 'number' ? numberArrayType(items, place) : undefined;
    const cast = kinds[0] === 'string' && !place.cast?.arrayBounds ? 'text[]' : type;
    this.found.push({ start: location, end, value: arrayText(items), type, after: cast ? `::${cast}` : '' });
  }

  private visitCall({ funcname, args = [], ...rest }: FuncCall): void {
    const name = lastNameOf(funcname);
    const [first] = args;
    const hasConfiguration =
      TAKES_CONFIGURATION.test(name) &&
      args.length > (name === 'ts_headline' ? 2 : 1) &&
      /^[\w.]+$/.test((first && asConstant(splitCasts(first).inner)?.value) ?? '');
    const keepsFirst =
      hasConfiguration || (['current_setting', 'extract'].includes(name) && isLiteral(first));
    for (const arg of args.slice(keepsFirst ? 1 : 0)) {
      this.visit(arg, { needsType: TAKES_ANY_TYPE.test(name) });
    }
    this.visit(rest);
  }

  /** The parser also makes string constants out of some keywords. Those have no span. */
  private stringSpan(location: number): Span | undefined {
    const { tokens } = this.script;
    const index = firstSpanFrom(tokens, location);
    const token = tokens[index];
    if (token?.start !== location || !STRING_TOKEN.test(token.text)) return undefined;
    return {
      start: location,
      end: at(tokens, index + (tokens[index + 1]?.keyword === 'UESCAPE' ? 2 : 0)).end,
    };
  }

  /** The parser folds signs into a number, even through parentheses, as in -(1). */
  private numberSpan(location: number): Span {
    const { tokens } = this.script;
    let index = firstSpanFrom(tokens, location);
    let open = 0;
    for (; !/^[\d.]/.test(at(tokens, index).text); index++) open += Number(at(tokens, index).text === '(');
    return { start: location, end: at(tokens, index + open).end };
  }
}

/** An array of fractions, or one that is cast to a vector, is float8[]. Others keep a type that holds ids exactly. */
function numberArrayType(items: readonly Constant[], { cast, isCompared }: Place): string | undefined {
  const type = numberType(items);
  if (cast) return !cast.arrayBounds || /^float/.test(lastNameOf(cast.names)) ? 'float8[]' : 'numeric[]';
  if (isCompared) return type === 'integer' ? undefined : `${type}[]`;
  return type === 'numeric' ? 'float8[]' : `${type}[]`;
}

/** The name of a type that its name alone describes, or a question mark for any other. */
function plainTypeName({ names = [], typmods, arrayBounds }: TypeName): string {
  const isPlain =
    !typmods && !arrayBounds && (names.length === 1 || lastNameOf(names.slice(0, 1)) === 'pg_catalog');
  return isPlain ? lastNameOf(names) : '?';
}

function isLiteral(node: Node | undefined): boolean {
  const inner = node && splitCasts(node).inner;
  if (inner && 'A_ArrayExpr' in inner) return (inner.A_ArrayExpr.elements ?? []).every(isLiteral);
  return asConstant(inner) !== undefined;
}
