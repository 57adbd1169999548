import type { ColumnRef, Node, SelectStmt } from 'libpg-query';
import { at } from '../../core/index.js';
import type { HelperFunction } from '../catalog.js';
import { isAggregate } from '../nodes.js';
import { findNodes, namesOf, spanOf, tokensWithin, type Script } from '../parse.js';
import { parseSearchPath } from '../search-path.js';
import { applyEdits, type Edit } from '../source.js';
import { parenthesesAfter } from '../tokens.js';
import { parseExpression, referenceSpan } from './flat.js';
import { withSelectLists } from './from-clause.js';
import { helperCall, type HelperCall } from './helper-call.js';

/** One thing that is asked of the wide row. */
export interface FlatCondition {
  /** As the user wrote it. */
  readonly text: string;
  /** As flat SQL, unless it reads something that is not followed. */
  readonly sql: string | undefined;
  /** It belongs to an outer join, and so rules no row out. */
  readonly outer: boolean;
}

/** What the names in some SQL mean. */
export interface FlatNames {
  readonly column: (reference: ColumnRef) => string | undefined;
  readonly searchPath: readonly string[];
  readonly ctes: readonly Node[];
  /** In a function's body, what `$1` and so on stand for. */
  readonly values?: readonly string[];
  /** The policies and functions that are being read, so that none is read inside itself. */
  readonly within: readonly unknown[];
  readonly bypassesPolicies?: boolean;
}

/** A subquery, as its one output and the conditions on its rows. */
export interface Opened {
  readonly output: string;
  readonly conditions: readonly FlatCondition[];
  readonly names: FlatNames;
}

export interface Subqueries {
  readonly helpers: readonly HelperFunction[];
  open(script: Script, select: SelectStmt, names: FlatNames, isScalar: boolean): Opened;
}

/** The SQL reads something that has no place in the wide row, such as a view or an aggregate. */
export class NotFollowed extends Error {}

/** With one of these around it, a subquery may find nothing and the condition still hold. */
const LENIENT = ['OR', 'AND', 'NOT', 'CASE', 'IS', 'COALESCE', 'ALL', 'FALSE'];

/**
 * Makes flat SQL of an expression. Given `hoisted`, the conditions of each subquery that must find
 * a row are moved there, to be met and failed one by one.
 */
export function flatten(
  text: string,
  names: FlatNames,
  subqueries: Subqueries,
  hoisted?: FlatCondition[],
): string {
  const { script, node, span } = parseExpression(withSelectLists(text));
  const plain: Edit[] = [];
  const deferred: { start: number; end: number; make: (hoisted?: FlatCondition[]) => string }[] = [];

  const visit = (tree: unknown): void => {
    if (typeof tree !== 'object' || tree === null) return;
    const each = tree as Node;
    const call = 'FuncCall' in each ? helperCall(script, each.FuncCall, subqueries.helpers) : undefined;
    if (call && !names.within.includes(call.helper)) {
      deferred.push({ ...call.span, make: (into) => inline(call, names, subqueries, into) });
    } else if ('SubLink' in each && readsTablesOrNothing(each.SubLink.subselect)) {
      const { subselect, testexpr, subLinkType, location = 0 } = each.SubLink;
      if (testexpr && 'RowExpr' in testexpr) throw new NotFollowed();
      visit(testexpr);
      const select = at(findNodes(subselect, 'SelectStmt'), 0);
      const make = (into?: FlatCondition[]) => {
        const opened = subqueries.open(script, select, names, subLinkType === 'EXPR_SUBLINK');
        return subquery(
          subLinkType === 'EXISTS_SUBLINK' ? { ...opened, output: '1' } : opened,
          subqueries,
          into,
        );
      };
      deferred.push({ ...spanOf(parenthesesAfter(script, location)), make });
    } else if ('ColumnRef' in each) {
      // A name that is not known stays: it is an output of a function in FROM, such as unnest.
      const flat = names.column(each.ColumnRef);
      if (flat !== undefined) plain.push({ ...referenceSpan(script, each.ColumnRef), text: flat });
      else if (findNodes(node, 'RangeFunction').length === 0) throw new NotFollowed();
    } else if ('ParamRef' in each && names.values) {
      const { location: start = 0, number = 0 } = each.ParamRef;
      plain.push({ start, end: start + `$${number}`.length, text: at(names.values, number - 1) });
    } else {
      Object.values(tree).forEach(visit);
    }
  };
  visit(node);

  const isStrict = tokensWithin(script.tokens, span).every(
    ({ keyword = '', start }) =>
      !LENIENT.includes(keyword) || deferred.some((each) => each.start <= start && start < each.end),
  );
  const made = deferred.map(({ make, ...where }) => ({
    ...where,
    text: make(isStrict ? hoisted : undefined),
  }));
  return applyEdits(script.source.text, [...plain, ...made]).slice(span.start - 1);
}

function readsTablesOrNothing(select: Node | undefined): boolean {
  return findNodes(select, 'RangeVar').length > 0 || findNodes(select, 'RangeFunction').length === 0;
}

function subquery(
  { output, conditions, names }: Opened,
  subqueries: Subqueries,
  hoisted?: FlatCondition[],
): string {
  const collected = /^array_agg\s*\((?:distinct\b)?(.*)\)$/is.exec(output)?.[1];
  const aggregates = findNodes(parseExpression(collected ?? output).node, 'FuncCall').filter(isAggregate);
  // An aggregate of a column would belong to the query that the wide row comes from.
  if (findNodes(aggregates, 'ColumnRef').length > 0) throw new NotFollowed();

  const into = aggregates.length === 0 ? hoisted : undefined;
  into?.push(...conditions);
  const kept = (into ? [] : conditions.filter(({ outer }) => !outer)).map(({ sql }) => {
    if (sql === undefined) throw new NotFollowed();
    return sql;
  });
  const value = flatten(collected ?? output, names, subqueries, into);
  const sql = `(SELECT ${value} WHERE ${kept.join(' AND ') || 'true'})`;
  return collected === undefined ? sql : `(ARRAY${sql})`;
}

function inline(
  call: HelperCall,
  caller: FlatNames,
  subqueries: Subqueries,
  hoisted?: FlatCondition[],
): string {
  const { helper, body, select } = call;
  const values = call.values.map(
    (value, index) => `(${flatten(value, caller, subqueries)}::${at(helper.parameters, index).sqlType})`,
  );
  const names: FlatNames = {
    column: ({ fields }) =>
      values[helper.parameters.findIndex(({ name }) => name === namesOf(fields).at(-1))],
    searchPath: [...parseSearchPath(helper.searchPath), ...caller.searchPath],
    ctes: [],
    values,
    within: [...caller.within, helper],
    bypassesPolicies: helper.definer || caller.bypassesPolicies,
  };
  const sql = subquery(subqueries.open(body, select, names, false), subqueries, hoisted);
  return helper.sqlType ? `(${sql}::${helper.sqlType})` : sql;
}
