// Edited forms of a statement. Each changes the user's own text in place.
import type { RangeVar } from 'libpg-query';
import { at } from '../core/index.js';
import {
  splitClauses,
  splitList,
  throughParentheses,
  withoutAlias,
  withoutDirection,
  type Clauses,
} from './clauses.js';
import { findNodes, nameSpan, spanOf, type Script, type Token } from './parse.js';
import { identifier } from './quote.js';
import { readRanking } from './ranking.js';
import { parseCondition, tableStep, type Search, type SelectStep } from './search.js';
import { applyEdits, editSource, textOf, type Edit, type Source } from './source.js';
import { isWindow, parametersIn } from './term.js';

/** Whether a parameter can change which rows are eligible, and not only their order or outputs. */
export function filtersOnParameter({ script, steps }: Search, parameter: number): boolean {
  const harmless = steps.flatMap(({ level }) => [level.select.targetList, level.select.sortClause]);
  const mentions = (tree: unknown) =>
    findNodes(tree, 'ParamRef').filter(({ number }) => number === parameter).length;
  // An outer step can filter on an inner one's output, such as the distance.
  const throughOutputs = steps.some(({ level }) =>
    findNodes(
      [level.select.whereClause, level.select.fromClause?.filter((item) => 'JoinExpr' in item)],
      'ColumnRef',
    ).some((ColumnRef) => parametersIn(level.term({ ColumnRef })).includes(parameter)),
  );
  return throughOutputs || mentions(script.statements) > mentions(harmless);
}

/** The statement as an exact search: the filter runs first, and no vector index can serve the sort. */
export function exactSql(search: Search): string {
  const step = search.steps.findLast((each) => each.sort) ?? search.steps[0];
  const clauses = splitClauses(search.script, step.level.select);
  if (canFence(search, step)) return editedStatement(search, [fence(search, step, clauses, 'OFFSET 0')]);
  // A sort by that window's rank needs nothing more.
  const [first] = step.level.sortKeys();
  const own = first && !isWindow(first.term) ? [plusZero(search, step, clauses)] : [];
  return editedStatement(search, [...own, ...windowsPlusZero(search, step, clauses)]);
}

/** The statement with its rows drawn from a shortlist by another sort key. Undefined where it joins or nests. */
export function shortlistSql(search: Search, key: string, rows: number): string | undefined {
  const step = search.steps.findLast((each) => each.sort);
  if (!step || !canFence(search, step)) return undefined;
  const clauses = splitClauses(search.script, step.level.select);
  return editedStatement(search, [fence(search, step, clauses, `ORDER BY ${key}\n  LIMIT ${rows}`)]);
}

/** The statement with more conditions on the SELECT that reads the table. */
export function withConditions(search: Search, conditions: readonly string[]): string {
  const step = tableStep(search);
  const { FROM = [], WHERE } = splitClauses(search.script, step.level.select);
  const joined = conditions.join(' AND ');
  const { end } = spanOf(WHERE ?? FROM);
  if (!WHERE) return editedStatement(search, [{ start: end, end, text: `\nWHERE ${joined}` }]);
  const span = spanOf(WHERE.slice(1));
  const own = textOf(search.script.source, span);
  const isOr = step.level.term(step.level.select.whereClause).kind === 'or';
  return editedStatement(search, [{ ...span, text: `${isOr ? `(${own})` : own} AND ${joined}` }]);
}

/** The statement with another first sort key in one step. */
export function withSortKey(search: Search, { level }: SelectStep, key: string): string {
  const { ORDER = [] } = splitClauses(search.script, level.select);
  return editedStatement(search, [{ ...spanOf(at(splitList(ORDER.slice(2)), 0)), text: key }]);
}

/** The statement with another relation in the place of one, under the old name. */
export function replaceRelation(script: Script, relation: RangeVar, text: Source | string): Source {
  const { location = 0, catalogname, schemaname, relname = '', alias } = relation;
  const span = nameSpan(script.tokens, location, [catalogname, schemaname, relname].filter(Boolean).length);
  return editSource(script.source, [
    { ...span, text },
    { start: span.end, end: span.end, text: alias ? '' : ` AS ${identifier(relname)}` },
  ]);
}

function canFence(search: Search, step: SelectStep): boolean {
  const qualified = findNodes(step.level.select, 'ColumnRef').some(({ fields = [] }) => fields.length > 2);
  return step === tableStep(search) && step.level.relations.length === 1 && !qualified;
}

function fence(
  { script }: Search,
  { through }: SelectStep,
  { FROM = [], WHERE = [] }: Clauses,
  ending: string,
): Edit {
  const span = spanOf([...FROM, ...WHERE]);
  const filtered = textOf(script.source, span);
  const alias = /^[a-z_][a-z\d_]*$/.test(through.alias) && FROM.at(-1)?.text === through.alias;
  // Indenting would change a string that spans lines.
  const body = [...FROM, ...WHERE].some(({ text }) => text.includes('\n'))
    ? filtered
    : filtered.replaceAll('\n', '\n  ');
  return {
    ...span,
    text: `FROM (\n  SELECT *\n  ${body}\n  ${ending}\n) AS ${alias ? through.alias : identifier(through.alias)}`,
  };
}

/** A fence cannot hold a join without renaming its columns, so there the sort key is hidden instead. */
function plusZero(
  { script }: Search,
  { level, sort }: SelectStep,
  { SELECT = [], ORDER = [] }: Clauses,
): Edit {
  const key = firstKeyIn(ORDER);
  const output = level.outputs[level.sortedOutput(sort?.node.node)];
  const targets = (level.select.targetList ?? []).map((target) =>
    'ResTarget' in target ? target.ResTarget : {},
  );
  const index = output ? targets.findIndex((target) => target === output.target) : -1;
  const target = splitList(SELECT)[index];
  const expression = target ? withoutAlias(target, output?.target) : key;
  return { ...spanOf(key), text: `(${textOf(script.source, spanOf(expression))}) + 0` };
}

/** A window that ranks by the distance would use the index too. */
function windowsPlusZero({ script }: Search, { level }: SelectStep, { SELECT = [] }: Clauses): Edit[] {
  return SELECT.flatMap((token, index) => {
    if (token.keyword !== 'OVER' || SELECT[index + 2]?.keyword !== 'ORDER') return [];
    const span = spanOf(firstKeyIn(throughParentheses(script, token.end).slice(1, -1)));
    const text = textOf(script.source, span);
    return readRanking(level.term(parseCondition(text))) ? { ...span, text: `(${text}) + 0` } : [];
  });
}

/** The first expression after ORDER BY. */
function firstKeyIn(order: readonly Token[]): readonly Token[] {
  return withoutDirection(at(splitList(order.slice(2)), 0));
}

/** The statement with some edits, and without the comments around it. */
export function editedStatement({ script }: Search, edits: readonly Edit[]): string {
  const { start, end } = at(script.statements, 0);
  return applyEdits(script.source.text.slice(0, end), edits).slice(start);
}
