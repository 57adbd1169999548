import type { Node, SortBy } from 'libpg-query';
import { clausesOf, splitConjuncts } from './clauses.js';
import { Level, type FindTable, type Relation } from './level.js';
import { parseScript, type Script } from './parse.js';
import { printTerm } from './print.js';
import { rankingOf, type Ranking } from './ranking.js';
import { errorAt, textOf, type Source } from './source.js';
import { columnsIn, compound, type ColumnTerm, type Term } from './term.js';

/** One SELECT on the way from a statement's result down to the table that it searches. */
export interface Step {
  readonly level: Level;
  /** The item of its FROM clause that leads on towards the table. */
  readonly through: Relation;
  /** Set when its first sort key is a distance. */
  readonly sort?: { readonly node: SortBy; readonly ranking: Ranking };
}

/** A statement's vector search. */
export interface Search {
  readonly script: Script;
  readonly column: ColumnTerm;
  /** Outermost first. The last step reads the table itself. */
  readonly steps: readonly [Step, ...Step[]];
}

/** One of the conditions that AND joins, with its own text. */
export interface Conjunct {
  readonly text: string;
  readonly term: Term;
}

/** Parses a source that must hold exactly one SELECT. */
export function parseSelect(source: Source, findTable: FindTable): { script: Script; level: Level } {
  const script = parseScript(source);
  const [first, second] = script.statements;
  const help = "give the application's one SELECT";
  if (!first) throw errorAt(source, 0, 'there is no statement here', help);
  if (second) {
    throw errorAt(
      source,
      second.start,
      'there is more than one statement here',
      `${help}; a SET belongs under settings`,
    );
  }
  if (!('SelectStmt' in first.node) || first.node.SelectStmt.intoClause) {
    throw errorAt(source, first.start, 'this statement is not a plain SELECT', help);
  }
  return { script, level: Level.of(first.node.SelectStmt, findTable) };
}

export function findSearch(source: Source, findTable: FindTable): Search | undefined {
  const { script, level } = parseSelect(source, findTable);
  const column = levelsUnder(level).flatMap((each) => {
    const sort = distanceSort(each);
    return sort ? columnsIn(sort.ranking.stored) : [];
  })[0];
  const steps = column && stepsTo(column, level);
  return steps && { script, column, steps };
}

export function tableStep(search: Search): Step {
  return search.steps.at(-1) ?? search.steps[0];
}

/** Everything that the SELECT which reads the table asks of a row. */
export function filterOf(search: Search): Term {
  const { level } = tableStep(search);
  const { whereClause } = level.select;
  const nodes = [...level.joinConditions, ...(whereClause ? [whereClause] : [])];
  return compound('and', '', ...nodes.map((node) => level.term(node)));
}

/** The conditions of each WHERE clause on the way to the table, in words that can be read over its row. */
export function conjunctsOf(search: Search): Conjunct[] {
  return search.steps.flatMap((step) => {
    const tokens = clausesOf(search.script, step.level.select).WHERE?.slice(1);
    return (tokens ? splitConjuncts(tokens) : []).map((span) => {
      const text = textOf(search.script.source, span);
      const term = step.level.term(parseCondition(text));
      if (step === tableStep(search)) return { text, term };
      // An outer step knows the columns by other names.
      const printed = printTerm(term);
      return printed === undefined ? { text, term: compound('opaque', '') } : { text: printed, term };
    });
  });
}

/** Parses one condition that Postgres has already accepted. */
export function parseCondition(text: string): Node | undefined {
  return parseSelect({ file: '', text: `SELECT WHERE ${text}` }, () => undefined).level.select.whereClause;
}

/** Where a missing condition belongs: at the WHERE beside the table, or where that would stand. */
export function filterOffset(search: Search): number {
  const { WHERE, ORDER, FROM } = clausesOf(search.script, tableStep(search).level.select);
  return (WHERE ?? ORDER ?? FROM)?.[0]?.start ?? 0;
}

/** Whether the statement keeps the vector index out by design: `distance + 0`, or a fence below the sort. */
export function isExactOnPurpose({ steps }: Search): boolean {
  const sorted = steps.findLastIndex((step) => step.sort);
  return steps.slice(sorted).some(({ sort, level, through }, depth) => {
    const fenced = depth > 0 && level.select.limitOffset !== undefined;
    return (
      sort?.ranking.plusZero === true || fenced || through.cte?.ctematerialized === 'CTEMaterializeAlways'
    );
  });
}

function levelsUnder(level: Level): Level[] {
  return [
    level,
    ...level.relations.flatMap((relation) => (relation.level ? levelsUnder(relation.level) : [])),
  ];
}

function stepsTo(column: ColumnTerm, level: Level): [Step, ...Step[]] | undefined {
  for (const through of level.relations) {
    const below = through.use === column.use ? [] : through.level && stepsTo(column, through.level);
    if (below) return [{ level, through, sort: distanceSort(level) }, ...below];
  }
  return undefined;
}

export function distanceSort(level: Level): Step['sort'] {
  const first = level.select.sortClause?.[0];
  if (!first || !('SortBy' in first)) return undefined;
  const ranking = rankingOf(level.sortTerm(first.SortBy.node));
  return ranking && { node: first.SortBy, ranking };
}
