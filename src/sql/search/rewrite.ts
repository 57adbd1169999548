// Writes variants of a search's statement. Each edits the user's own text, so the rest of it stays as
// written.
import type { RangeVar } from 'libpg-query';
import { at, freeName, unique } from '../../core/index.js';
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
import { findNodes, parseCondition, starQualifier, type Script, type Token } from '../syntax/parse.js';
import { applyEdits, editSource, textOf, type Edit, type Source, type Span } from '../syntax/source.js';
import { identifier, printName } from '../terms/print.js';
import { readRanking } from '../terms/ranking.js';
import { isWindow, parametersIn } from '../terms/term.js';
import { sortedOutputIndex } from './query-level.js';
import {
  findVectorScan,
  isScoreGap,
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

/** Rewrites the statement as an exact search: the filter runs first, and no vector index serves the sort. */
export function exactSql(search: Search): string {
  const step = search.steps.findLast((each) => each.sort) ?? search.steps[0];
  if (canFence(search, step)) return editedStatement(search, [addFence(search, step, 'OFFSET 0')]);
  // A fence cannot hold a join without renaming its columns, so `+ 0` hides the distance from the index
  // instead. If the sort key is a window's rank, adding 0 inside the window is enough.
  const [key] = step.level.sortKeys();
  const sortEdits = key && !isWindow(key.term) ? [addZeroToSortKey(search, step)] : [];
  return editedStatement(search, [...sortEdits, ...addZeroToWindows(search, step)]);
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
  const { level } = tableStep(search);
  const { FROM = [], WHERE } = splitClauses(search.script, level.select);
  const added = conditions.join(' AND ');
  if (!WHERE) return editedStatement(search, [insertAfter(FROM, `\nWHERE ${added}`)]);
  const span = spanOf(WHERE.slice(1));
  const written = textOf(search.script.source, span);
  const isOr = level.term(level.select.whereClause).kind === 'or';
  return editedStatement(search, [{ ...span, text: `${isOr ? `(${written})` : written} AND ${added}` }]);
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
 */
export function resortedSql(search: Search): string | undefined {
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

  const inner = editedStatement(search, [insertAfter(SELECT, added)]);
  // The name that Postgres gives to an unnamed expression may differ from ours, so the CTE then lists its
  // columns.
  const areAllNamed = level.outputs.every(({ target, term }) => target?.name ?? term.kind === 'column');
  return `WITH nearest${areAllNamed ? '' : ` (${columns.map(printName).join(', ')})`} AS MATERIALIZED (
${canIndent(tokens) ? inner.replace(/^/gm, '  ') : inner}
)
SELECT ${names.map(printName).join(', ')}
FROM nearest
ORDER BY ${keys.join(', ')}`;
}

/** The names under which `keyedSql` and `unrankedSql` return the columns of the table's key. */
export function keyNames(key: readonly string[]): string[] {
  return key.map((_, index) => `advisor_key_${index + 1}`);
}

/** Makes the statement also return the key of each row, whatever its select list holds. */
export function keyedSql(search: Search, key: readonly string[]): string {
  return editedStatement(search, addKeyOutputs(search, key));
}

/** Removes the sorts and limits, so that the statement returns the key of every eligible row, in no order. */
export function unrankedSql(search: Search, key: readonly string[], { withoutGap = false } = {}): string {
  const removals = search.steps.flatMap((step): Edit[] => {
    const { ORDER, LIMIT, OFFSET, FETCH, FOR } = splitClauses(search.script, step.level.select);
    const clauses = [ORDER, LIMIT, OFFSET, FETCH, FOR].filter((tokens) => tokens !== undefined);
    const gaps = withoutGap ? whereConjuncts(search, step).filter(isScoreGap) : [];
    return [
      ...clauses.map((tokens) => ({ ...spanOf(tokens), text: '' })),
      ...gaps.map((gap) => ({ ...gap, text: 'true' })),
    ];
  });
  const eligible = editedStatement(search, [...addKeyOutputs(search, key), ...removals]);
  return `SELECT ${keyNames(key).join(', ')} FROM (${eligible}\n) AS eligible`;
}

/**
 * Passes the key up through every step. It goes last, so positions and lists of column aliases keep their
 * meaning.
 */
function addKeyOutputs(search: Search, key: readonly string[]): Edit[] {
  const names = keyNames(key);
  return search.steps.flatMap((step) => {
    const isTable = step === tableStep(search);
    if (!isTable && passesAllColumns(step)) return [];
    const { alias, outputs, use } = step.through;
    const added = key.map((column, index) => {
      const aliased =
        outputs[use?.table.columns.findIndex(({ name }) => name === column) ?? -1]?.name ?? column;
      const name = at(names, index);
      return `, ${alias && `${identifier(alias)}.`}${isTable ? `${identifier(aliased)} AS ${name}` : name}`;
    });
    return insertAfter(splitClauses(search.script, step.level.select).SELECT ?? [], added.join(''));
  });
}

function passesAllColumns({ level, through }: SelectStep): boolean {
  return (level.select.targetList ?? []).some((item) => {
    const qualifier = 'ResTarget' in item ? starQualifier(item.ResTarget.val) : undefined;
    return qualifier === '' || qualifier === through.alias;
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

function insertAfter(tokens: readonly Span[], text: string): Edit {
  const { end } = spanOf(tokens);
  return { start: end, end, text };
}

/** Indenting would change a string that spans lines. */
function canIndent(tokens: readonly Token[]): boolean {
  return !tokens.some(({ text }) => text.includes('\n'));
}
