import { count, formatInteger, unique, type Fix } from '../../../core/index.js';
import { mentionsName } from '../../../postgres/index.js';
import {
  columnsIn,
  conjunctsIn,
  distancesIn,
  editedStatement,
  parametersIn,
  printName,
  printTerm,
  whereConjuncts,
  type ColumnTerm,
  type Conjunct,
  type Edit,
  type Search,
  type Span,
  type Table,
} from '../../../sql/index.js';
import type { Misestimate } from '../../probe/explain.js';
import { usableIndexes, type StatementReview } from '../../review/review.js';
import type { CostRule } from '../rule.js';

/** Reports a search that sorts the table although the index would be right, because the planner underestimates a filter. */
export const indexNotChosen: CostRule = ({ misestimate }, review) => {
  const [index] = usableIndexes(review);
  if (!misestimate || !index) return undefined;
  const { expectedRows, actualRows, workRatio } = misestimate;
  const conditions = review.search ? findConditions(review.search, misestimate) : [];
  const named =
    conditions.map(({ text }) => review.restate?.(text) ?? text).join(' AND ') || misestimate.filter;
  const cause = `the planner expects ${count(expectedRows, 'row')} to meet ${named}, and ${formatInteger(actualRows)} do`;
  const fix = review.search && statisticsFix(review.search, conditions, review);
  return {
    rule: 'index-not-chosen',
    severity: 'warning',
    cause,
    message: `The rows are right, but Postgres sorts them exactly, which costs ${formatInteger(workRatio)} times as much as using ${index.index}: ${cause}.`,
    help: fix?.statement
      ? 'create statistics on the condition, and write it with IS TRUE, which is the form that the planner looks up'
      : 'create statistics on the expressions in the condition, or store its outcome in a column',
    fix,
  };
};

/** Finds the statement's conditions that the misestimated scan applies. */
function findConditions(search: Search, { alias, filter }: Misestimate): (Conjunct & Partial<Span>)[] {
  const isApplied = ({ use, column }: ColumnTerm) =>
    (use.node.alias?.aliasname ?? use.node.relname) === alias && mentionsName(filter, column.name);
  return search.steps
    .flatMap((step) => [
      ...whereConjuncts(search, step),
      ...step.level.joinConditions
        .flatMap((node) => conjunctsIn(step.level.term(node)))
        .flatMap((term) =>
          printTerm(term) ? { term, text: printTerm(term, { qualified: true }) ?? '' } : [],
        ),
    ])
    .filter(
      ({ term }) =>
        columnsIn(term).length > 0 && columnsIn(term).every(isApplied) && distancesIn(term).length === 0,
    );
}

/** A comparison with a value needs statistics on its other side. A condition on the row alone needs them on all of it. */
function statisticsFix(
  search: Search,
  conditions: readonly (Conjunct & Partial<Span>)[],
  { restate }: StatementReview,
): Fix | undefined {
  const edits: Edit[] = [];
  const expressions = [];
  for (const { term, text, start, end } of conditions) {
    const [side, other] =
      'operands' in term ? term.operands.filter((each) => columnsIn(each).length > 0) : [];
    if (side && !other) {
      expressions.push(side);
      continue;
    }
    if (parametersIn(term).length > 0 || !restate || start === undefined || end === undefined) {
      return undefined;
    }
    expressions.push(term);
    edits.push({ start, end, text: `(${text}) IS TRUE` });
  }
  const keys = unique(
    expressions.map((term) =>
      term.kind === 'column' ? printTerm(term) : printTerm(term)?.replace(/.*/s, '($&)'),
    ),
  );
  const [column] = expressions.flatMap(columnsIn);
  // Postgres keeps statistics on each plain column anyway.
  if (!column || keys.includes(undefined) || (keys.length === 1 && expressions[0]?.kind === 'column')) {
    return undefined;
  }
  const { name, sqlName } = column.use.table as Table;
  return {
    migration: `CREATE STATISTICS ${printName(`${name}_search_filter`)} ON ${keys.join(', ')} FROM ${sqlName};\nANALYZE ${sqlName};`,
    statement: edits.length > 0 ? restate?.(editedStatement(search, edits)) : undefined,
  };
}
