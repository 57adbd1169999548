// Writes the variants of a search's statement that advisor offers as fixes. Each edits the user's own text, so the
// rest of it stays as written.
import type { RangeVar, SelectStmt } from 'libpg-query';
import { at, freeName, unique, uniqueBy } from '../../core/index.js';
import {
  nameSpan,
  spanOf,
  splitClauses,
  splitList,
  throughParentheses,
  tokenText,
  withoutAlias,
  withoutDirection,
} from '../syntax/extents.js';
import { findNodes, parseCondition, type Script, type Token } from '../syntax/parse.js';
import { applyEdits, editSource, textOf, type Edit, type Source, type Span } from '../syntax/source.js';
import { identifier, printName } from '../terms/print.js';
import { readRanking } from '../terms/ranking.js';
import type { Conjunct } from '../terms/read-term.js';
import { isWindow, parametersIn } from '../terms/term.js';
import { sortedOutputIndex } from './query-level.js';
import {
  findLimitStep,
  findVectorScan,
  tableStep,
  whereConjuncts,
  type Search,
  type SelectStep,
} from './search.js';

/** Applies edits to the statement, and drops the comments around it. */
export function editedStatement({ script }: Search, edits: readonly Edit[]): string {
  const { start, end } = at(script.statements, 0);
  return applyEdits(script.source.text.slice(0, end), edits).slice(start);
}

/** Whether a parameter can change which rows are eligible, and not only their order or outputs. */
export function filtersOnParameter({ script, steps }: Search, parameter: number): boolean {
  const outputsAndSorts = steps.flatMap(({ level }) => [level.select.targetList, level.select.sortClause]);
  const countUses = (tree: unknown) =>
    findNodes(tree, 'ParamRef').filter(({ number }) => number === parameter).length;
  // An outer step can filter on an inner one's output, such as the distance.
  const filtersOnOutput = steps.some(({ level }) => {
    const filters = [level.select.whereClause, level.select.fromClause?.filter((item) => 'JoinExpr' in item)];
    return findNodes(filters, 'ColumnRef').some((ColumnRef) =>
      parametersIn(level.term({ ColumnRef })).includes(parameter),
    );
  });
  return filtersOnOutput || countUses(script.statements) > countUses(outputsAndSorts);
}

/** Rewrites a statement so that each of its searches is exact: the filter runs first, and no vector index serves the sort. */
export function exactSql(search: Search, others: readonly Search[] = []): string {
  const sortedStep = ({ steps }: Search) => steps.findLast((each) => each.sort) ?? steps[0];
  if (others.length === 0 && canFence(search, sortedStep(search))) {
    return editedStatement(search, [addFence(search, sortedStep(search), 'OFFSET 0')]);
  }

  // A fence cannot hold a join without renaming its columns, so `+ 0` hides the distance from the index
  // instead. If the sort key is a window's rank, adding 0 inside the window is enough.
  const steps = uniqueBy([search, ...others].map(sortedStep), ({ level }) => level.select);
  const edits = steps.flatMap((step) => {
    const [key] = step.level.sortKeys();
    if (step.level.select.larg) return sortOutsideUnion(search, step);
    const sortEdits = step.sort && key && !isWindow(key.term) ? [addZeroToSortKey(search, step)] : [];
    return [...sortEdits, ...addZeroToWindows(search, step)];
  });
  return editedStatement(search, edits);
}

/** Gives the SELECT that picks the nearest rows another LIMIT. */
export function withShortlistSize(search: Search, rows: number): string {
  return editedStatement(search, resizeShortlist(search, rows));
}

/**
 * Makes the statement rank only the first `rows` rows by another sort key. Undefined if the sorted step joins
 * or nests.
 */
export function shortlistSql(search: Search, key: string, rows: number): string | undefined {
  const step = search.steps.findLast((each) => each.sort);
  if (!step || !canFence(search, step)) return undefined;
  return editedStatement(search, [addFence(search, step, `ORDER BY ${key}\n  LIMIT ${rows}`)]);
}

/** Adds conditions to the SELECT that reads the table. */
export function withConditions(search: Search, conditions: readonly string[]): string {
  return editedStatement(search, addConditions(search, conditions));
}

/** Replaces the first sort key of one step, including its direction. */
export function withSortKey(search: Search, { level }: SelectStep, key: string): string {
  const { ORDER = [] } = splitClauses(search.script, level.select);
  return editedStatement(search, [{ ...spanOf(at(splitList(ORDER.slice(2)), 0)), text: key }]);
}

/** Replaces a table or view in a FROM clause with other text, which gets the old name as its alias. */
export function replaceRelation(script: Script, relation: RangeVar, text: Source | string): Source {
  const { location = 0, catalogname, schemaname, relname = '', alias } = relation;
  const span = nameSpan(script.tokens, location, [catalogname, schemaname, relname].filter(Boolean).length);
  return editSource(script.source, [
    { ...span, text },
    insertAfter([span], alias ? '' : ` AS ${identifier(relname)}`),
  ]);
}

/**
 * Sorts the statement's result a second time, which an iterative scan in relaxed order needs. It returns
 * undefined if the sort is not in the outermost SELECT, or the result's columns are unknown or share a name.
 * The `postponed` conditions are applied only to the rows that the LIMIT has picked.
 */
export function resortedSql(
  search: Search,
  postponed: readonly (Conjunct & Span)[] = [],
): string | undefined {
  const { source, tokens } = search.script;
  const { step } = findVectorScan(search);
  const { level } = step;
  const { SELECT = [], ORDER } = splitClauses(search.script, level.select);
  const names = level.outputs.map(({ name }) => name);
  const isKnown = level.relations.every(({ outputs }) => outputs.length > 0);
  if (step !== search.steps[0] || !ORDER || !isKnown || unique(names).length < names.length) return undefined;

  // A sort key that is not an output becomes one. Its name must be new, or in ORDER BY it would hide an
  // input.
  const inputs = level.relations.flatMap(({ outputs }) => outputs.map(({ name }) => name));
  const columns = [...names];
  const isTaken = (name: string) => columns.includes(name) || inputs.includes(name);
  let added = '';
  const keys = splitList(ORDER.slice(2)).map((item, position) => {
    const expression = withoutDirection(item);
    let name = names[sortedOutputIndex(at(level.sortKeys(), position).node.node, level.outputs)];
    if (name === undefined) {
      name = freeName(position === 0 ? 'distance' : 'tiebreak', isTaken);
      columns.push(name);
      added += `, ${tokenText(source, expression)} AS ${name}`;
    }
    const direction = tokenText(source, item.slice(expression.length));
    // Without `+ 0`, the planner assumes that the rows are sorted already.
    return `${printName(name)}${position === 0 ? ' + 0' : ''} ${direction}`.trim();
  });

  const isKept = postponed.length > 0 ? freeName('is_near', isTaken) : undefined;
  if (isKept) {
    columns.push(isKept);
    added += `, ${postponed.map(({ text }) => text).join(' AND ')} AS ${isKept}`;
  }
  const inner = editedStatement(search, [
    insertAfter(SELECT, added),
    ...removeConditions(search, step, postponed),
  ]);
  // The name that Postgres gives to an unnamed expression may differ from ours, so the CTE then lists its
  // columns.
  const areAllNamed = level.outputs.every(({ target, term }) => target?.name ?? term.kind === 'column');
  return `WITH nearest${areAllNamed ? '' : ` (${columns.map(printName).join(', ')})`} AS MATERIALIZED (
${canIndent(tokens) ? inner.replace(/^/gm, '  ') : inner}
)
SELECT ${names.map(printName).join(', ')}
FROM nearest${isKept ? `\nWHERE ${isKept}` : ''}
ORDER BY ${keys.join(', ')}`;
}

export function addConditions(search: Search, conditions: readonly string[]): Edit[] {
  const { level } = tableStep(search);
  const { FROM = [], WHERE } = splitClauses(search.script, level.select);
  const added = conditions.join(' AND ');
  if (!WHERE) return [insertAfter(FROM, `\nWHERE ${added}`)];
  if (level.term(level.select.whereClause).kind !== 'or') return [insertAfter(WHERE, ` AND ${added}`)];
  const { start } = spanOf(WHERE.slice(1));
  return [{ start, end: start, text: '(' }, insertAfter(WHERE, `) AND ${added}`)];
}

function removeConditions(search: Search, step: SelectStep, removed: readonly Span[]): Edit[] {
  const { FROM = [], WHERE } = splitClauses(search.script, step.level.select);
  if (!WHERE || removed.length === 0) return [];
  const kept = whereConjuncts(search, step).filter(
    ({ start }) => !removed.some((each) => each.start === start),
  );
  const texts = kept.map(({ text, term }) => (term.kind === 'or' ? `(${text})` : text));
  if (texts.length > 0) return [{ ...spanOf(WHERE.slice(1)), text: texts.join(' AND ') }];
  return [{ start: spanOf(FROM).end, end: spanOf(WHERE).end, text: '' }];
}

export function resizeShortlist(search: Search, rows: number): Edit[] {
  const step = findLimitStep(search);
  const { LIMIT, FETCH } = step ? splitClauses(search.script, step.level.select) : {};
  const clause = LIMIT ?? FETCH;
  return clause ? [{ ...spanOf(clause), text: `LIMIT ${rows === Infinity ? 'ALL' : rows}` }] : [];
}

export function withArms(select: SelectStmt): SelectStmt[] {
  return [select, ...[select.larg, select.rarg].flatMap((arm) => (arm ? withArms(arm) : []))];
}

/** The ORDER BY of a UNION can only name an output, so each arm gets the `+ 0` on that output. */
function sortOutsideUnion({ script }: Search, { level, sort }: SelectStep): Edit[] {
  const index = sortedOutputIndex(sort?.node.node, level.outputs);
  return withArms(level.select).flatMap((arm) => {
    const item = splitList(splitClauses(script, arm).SELECT ?? [])[index];
    const expression = item?.length
      ? withoutAlias(item, findNodes(arm.targetList?.[index], 'ResTarget')[0])
      : [];
    return expression.length > 0
      ? { ...spanOf(expression), text: `(${tokenText(script.source, expression)}) + 0` }
      : [];
  });
}

/** A fence gives the table an alias, so it needs a lone table whose columns are never qualified by schema. */
function canFence(search: Search, step: SelectStep): boolean {
  const namesSchema = findNodes(step.level.select, 'ColumnRef').some(({ fields = [] }) => fields.length > 2);
  return step === tableStep(search) && step.level.relations.length === 1 && !namesSchema;
}

/** Moves a step's FROM and WHERE into a subquery. The clause `ending` makes it an optimization fence. */
function addFence({ script }: Search, { level, through }: SelectStep, ending: string): Edit {
  const { FROM = [], WHERE = [] } = splitClauses(script, level.select);
  const tokens = [...FROM, ...WHERE];
  const written = tokenText(script.source, tokens);
  const body = canIndent(tokens) ? written.replaceAll('\n', '\n  ') : written;
  const isWrittenBare = /^[a-z_][a-z\d_]*$/.test(through.alias) && FROM.at(-1)?.text === through.alias;
  const alias = isWrittenBare ? through.alias : identifier(through.alias);
  return { ...spanOf(tokens), text: `FROM (\n  SELECT *\n  ${body}\n  ${ending}\n) AS ${alias}` };
}

/**
 * Adds `+ 0` to the first sort key. A key that is an output's name or number is replaced with that output's
 * expression, because ORDER BY does not look such a key up once it is part of a sum.
 */
function addZeroToSortKey({ script }: Search, { level, sort }: SelectStep): Edit {
  const { SELECT = [], ORDER = [] } = splitClauses(script, level.select);
  const key = firstSortKey(ORDER);
  const target = level.outputs[sortedOutputIndex(sort?.node.node, level.outputs)]?.target;
  const index = (level.select.targetList ?? []).findIndex(
    (item) => 'ResTarget' in item && item.ResTarget === target,
  );
  const item = splitList(SELECT)[index];
  return {
    ...spanOf(key),
    text: `(${tokenText(script.source, item ? withoutAlias(item, target) : key)}) + 0`,
  };
}

/** A window that is ordered by the distance could use the index too. */
function addZeroToWindows({ script }: Search, { level }: SelectStep): Edit[] {
  const { SELECT = [] } = splitClauses(script, level.select);
  return SELECT.flatMap((token, index) => {
    if (token.keyword !== 'OVER' || SELECT[index + 2]?.keyword !== 'ORDER') return [];
    const span = spanOf(firstSortKey(throughParentheses(script, token.end).slice(1, -1)));
    const text = textOf(script.source, span);
    return readRanking(level.term(parseCondition(text))) ? { ...span, text: `(${text}) + 0` } : [];
  });
}

/** The tokens of the first expression after ORDER BY. */
function firstSortKey(orderBy: readonly Token[]): readonly Token[] {
  return withoutDirection(at(splitList(orderBy.slice(2)), 0));
}

export function insertAfter(tokens: readonly Span[], text: string): Edit {
  const { end } = spanOf(tokens);
  return { start: end, end, text };
}

/** Indenting would change a string that spans lines. */
function canIndent(tokens: readonly Token[]): boolean {
  return !tokens.some(({ text }) => text.includes('\n'));
}
