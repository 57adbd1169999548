// Turns an expression into flat SQL. Its columns get flat names, its subqueries lose their FROM clauses to
// the wide row, and the helper functions that it calls are inlined.
import type { ColumnRef, FuncCall, Node, SelectStmt } from 'libpg-query';
import { at, unlessRefused } from '../../core/index.js';
import { parseSearchPath, type HelperFunction, type Table } from '../catalog.js';
import {
  argumentsAt,
  parenthesesAfter,
  referenceSpan,
  spanOf,
  throughParentheses,
  tokenText,
} from '../syntax/extents.js';
import {
  findNodes,
  isAggregate,
  namesOf,
  parseExpression,
  parseScript,
  tokensOf,
  type Script,
} from '../syntax/parse.js';
import { applyEdits, spansWithin, type Edit, type Span } from '../syntax/source.js';

/** One condition on the wide row. */
export interface FlatCondition {
  /** The condition as the user wrote it. */
  readonly text: string;
  /** The condition as flat SQL, or undefined if it cannot be flattened. */
  readonly sql: string | undefined;
  /** True if the condition belongs to an outer join, and so rules out no row. */
  readonly outer: boolean;
}

/** What the names in an expression stand for. */
export interface FlatNames {
  /** Returns the flat SQL for a column, or undefined if the name is unknown. */
  readonly column: (reference: ColumnRef) => string | undefined;
  readonly searchPath: readonly string[];
  readonly ctes: readonly Node[];
  /** In a function's body, these are the flat SQL for `$1`, `$2` and so on. */
  readonly values?: readonly string[];
  /** The functions, and the tables' policies, that are being expanded. None is expanded inside itself. */
  readonly expanding: readonly (HelperFunction | Table)[];
  readonly bypassesPolicies?: boolean;
}

/** A subquery whose tables have been added to the wide row. */
export interface AddedSubquery {
  /** The text of its first output, which is not flat yet. `names` resolves it. */
  readonly output: string;
  readonly conditions: readonly FlatCondition[];
  readonly names: FlatNames;
}

/** The part of `WideRow` that flattening needs. */
export interface FlattenTarget {
  readonly helpers: readonly HelperFunction[];
  addSubquery(script: Script, select: SelectStmt, names: FlatNames, isScalar: boolean): AddedSubquery;
}

/** A call of a function whose body is one SELECT or RETURN, and so can be read as a subquery. */
interface HelperCall {
  readonly helper: HelperFunction;
  readonly span: Span;
  readonly values: readonly string[];
  readonly body: Script;
  readonly select: SelectStmt;
}

/** The SQL reads something that the wide row cannot hold, such as a view or an aggregate. */
export class CannotFlatten extends Error {}

/** If one of these keywords is in a condition, it may hold even though a subquery in it finds no row. */
const LENIENT_KEYWORDS = ['OR', 'AND', 'NOT', 'CASE', 'IS', 'COALESCE', 'ALL', 'FALSE'];

/**
 * Returns an expression as flat SQL. If `hoisted` is given, the conditions of each subquery that must find a
 * row are moved into it, so that seeding can satisfy or violate them one at a time.
 */
export function flattenExpression(
  text: string,
  names: FlatNames,
  row: FlattenTarget,
  hoisted?: FlatCondition[],
): string {
  const { script, node, span } = parseExpression(fillEmptySelectLists(text));
  const edits: Edit[] = [];
  // Subqueries and helper calls are collected now and flattened last. Their conditions can move to `hoisted`
  // only if none of `LENIENT_KEYWORDS` stands outside them, which is known once all have been found.
  const subqueries: (Span & { flatten: (into?: FlatCondition[]) => string })[] = [];

  const visit = (tree: unknown): void => {
    if (typeof tree !== 'object' || tree === null) return;
    const each = tree as Node;
    const call = 'FuncCall' in each ? readHelperCall(script, each.FuncCall, row.helpers) : undefined;
    if (call && !names.expanding.includes(call.helper)) {
      subqueries.push({ ...call.span, flatten: (into) => inlineHelper(call, names, row, into) });
    } else if ('SubLink' in each && !readsOnlyFunctions(each.SubLink.subselect)) {
      const { subselect, testexpr, subLinkType, location = 0 } = each.SubLink;
      if (testexpr && 'RowExpr' in testexpr) throw new CannotFlatten();
      visit(testexpr);
      const select = at(findNodes(subselect, 'SelectStmt'), 0);
      const flatten = (into?: FlatCondition[]) => {
        const added = row.addSubquery(script, select, names, subLinkType === 'EXPR_SUBLINK');
        const output = subLinkType === 'EXISTS_SUBLINK' ? '1' : added.output;
        return flattenSubquery({ ...added, output }, row, into);
      };
      subqueries.push({ ...spanOf(parenthesesAfter(script, location)), flatten });
    } else if ('ColumnRef' in each) {
      const flat = names.column(each.ColumnRef);
      if (flat !== undefined) edits.push({ ...referenceSpan(script, each.ColumnRef), text: flat });
      // An unknown name can stay if it may be the output of a function in FROM, such as unnest.
      else if (findNodes(node, 'RangeFunction').length === 0) throw new CannotFlatten();
    } else if ('ParamRef' in each && names.values) {
      const { location: start = 0, number = 0 } = each.ParamRef;
      edits.push({ start, end: start + `$${number}`.length, text: at(names.values, number - 1) });
    } else {
      Object.values(tree).forEach(visit);
    }
  };
  visit(node);

  const mayFindNothing = spansWithin(script.tokens, span)
    .filter(({ keyword = '' }) => LENIENT_KEYWORDS.includes(keyword))
    .some(({ start }) => !subqueries.some((each) => each.start <= start && start < each.end));
  for (const { start, end, flatten } of subqueries) {
    edits.push({ start, end, text: flatten(mayFindNothing ? undefined : hoisted) });
  }
  return applyEdits(script.source.text, edits).slice(span.start - 1);
}

/** Returns what `flatten` gives, or undefined if the SQL cannot be parsed or flattened. */
export function tryFlatten(flatten: () => string): string | undefined {
  try {
    return unlessRefused(flatten);
  } catch (error) {
    if (error instanceof CannotFlatten) return undefined;
    throw error;
  }
}

/** The helper functions that a call's name may refer to. */
export function helpersNamed({ funcname }: FuncCall, helpers: readonly HelperFunction[]): HelperFunction[] {
  const [name, schema] = namesOf(funcname).reverse();
  return helpers.filter((helper) => helper.name === name && (schema ?? helper.schema) === helper.schema);
}

function readsOnlyFunctions(select: Node | undefined): boolean {
  return findNodes(select, 'RangeVar').length === 0 && findNodes(select, 'RangeFunction').length > 0;
}

/**
 * Writes a subquery as `(SELECT value WHERE conditions)`, with no FROM. `array_agg(value)` becomes an ARRAY
 * of that.
 */
function flattenSubquery(subquery: AddedSubquery, row: FlattenTarget, hoisted?: FlatCondition[]): string {
  const { output, conditions, names } = subquery;
  const arrayItem = /^array_agg\s*\((?:distinct\b)?(.*)\)$/is.exec(output)?.[1];
  const aggregates = findNodes(parseExpression(arrayItem ?? output).node, 'FuncCall').filter(isAggregate);
  // Postgres would assign an aggregate of a flat column to the outer query, which provides the wide row.
  if (findNodes(aggregates, 'ColumnRef').length > 0) throw new CannotFlatten();

  const into = aggregates.length === 0 ? hoisted : undefined;
  into?.push(...conditions);
  const kept = into ? [] : conditions.filter(({ outer }) => !outer).map(({ sql }) => sql);
  if (kept.includes(undefined)) throw new CannotFlatten();
  const value = flattenExpression(arrayItem ?? output, names, row, into);
  const sql = `(SELECT ${value} WHERE ${kept.join(' AND ') || 'true'})`;
  return arrayItem === undefined ? sql : `(ARRAY${sql})`;
}

function inlineHelper(
  call: HelperCall,
  caller: FlatNames,
  row: FlattenTarget,
  hoisted?: FlatCondition[],
): string {
  const { helper, body, select } = call;
  const values = call.values.map(
    (value, index) => `(${flattenExpression(value, caller, row)}::${at(helper.parameters, index).sqlType})`,
  );
  const names: FlatNames = {
    column: ({ fields }) =>
      values[helper.parameters.findIndex(({ name }) => name === namesOf(fields).at(-1))],
    searchPath: [...parseSearchPath(helper.searchPath), ...caller.searchPath],
    ctes: [],
    values,
    expanding: [...caller.expanding, helper],
    bypassesPolicies: helper.definer || caller.bypassesPolicies,
  };
  const sql = flattenSubquery(row.addSubquery(body, select, names, false), row, hoisted);
  return helper.sqlType ? `(${sql}::${helper.sqlType})` : sql;
}

function readHelperCall(
  script: Script,
  call: FuncCall,
  helpers: readonly HelperFunction[],
): HelperCall | undefined {
  const { args = [], location = 0 } = call;
  const [helper, overload] = helpersNamed(call, helpers).filter(
    ({ parameters }) => parameters.length === args.length,
  );
  if (!helper || overload || findNodes(args, 'NamedArgExpr').length > 0) return undefined;
  const body = parseHelperBody(helper.body);
  const [statement, second] = body?.statements ?? [];
  if (!body || !statement || second || !('SelectStmt' in statement.node)) return undefined;

  const span = spanOf(throughParentheses(script, location));
  const values =
    args.length > 0 ? argumentsAt(script, location).map((each) => tokenText(script.source, each)) : [];
  return { helper, span, values, body, select: statement.node.SelectStmt };
}

/**
 * Strips BEGIN, END and RETURN, and parses the rest as SQL. A PL/pgSQL body that does more than return fails
 * to parse.
 */
function parseHelperBody(body: string): Script | undefined {
  const text = body
    .replace(/^\s*--.*$/gm, '')
    .replace(/^\s*BEGIN(?:\s+ATOMIC)?\b(.*)\bEND[\s;]*$/is, '$1')
    .replace(/^\s*RETURN\s+QUERY\b/i, '')
    .replace(/^\s*RETURN\b/i, 'SELECT');
  return unlessRefused(() => parseScript({ file: '', text: fillEmptySelectLists(text) }));
}

/** Turns `SELECT FROM` into `SELECT 1 FROM`, because `splitClauses` needs a select list. */
function fillEmptySelectLists(text: string): string {
  const edits = tokensOf(text)
    .filter(({ keyword }, index, tokens) => keyword === 'SELECT' && tokens[index + 1]?.keyword === 'FROM')
    .map(({ end }) => ({ start: end, end, text: ' 1' }));
  return applyEdits(text, edits);
}
