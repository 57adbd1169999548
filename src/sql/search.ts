import type { Node, SortBy } from 'libpg-query';
import { lastOf, type Position } from '../core/index.js';
import { splitClauses, splitConjuncts } from './clauses.js';
import { QueryLevel, type FindTable, type Relation } from './level.js';
import { parseScript, type Script } from './parse.js';
import { printTerm } from './print.js';
import { distancesIn, isBestHit, type Ranking } from './ranking.js';
import { errorAt, positionAt, textOf, type Source, type Span } from './source.js';
import { compound, subterms, unknownTerm, withoutScalars, type ColumnTerm, type Term } from './term.js';

/** One SELECT on the way from a statement's result down to the table that it searches. */
export interface SelectStep {
  readonly level: QueryLevel;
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
  readonly steps: readonly [SelectStep, ...SelectStep[]];
}

/** One of the conditions that AND joins, with its own text. */
export interface Conjunct {
  readonly text: string;
  readonly term: Term;
}

/** Starts the name of a CTE that stands for a function or view, and so is no fence of the user's. */
export const RESULT_PREFIX = 'advisor_result_';

/** Parses a source that must hold exactly one SELECT. */
export function parseSelect(source: Source, findTable: FindTable): { script: Script; level: QueryLevel } {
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
  return { script, level: QueryLevel.of(first.node.SelectStmt, findTable) };
}

/** The step whose sort a vector index would serve, and the distance in it. */
export function findVectorScan(search: Search): { step: SelectStep; distance: Ranking | undefined } {
  const step = search.steps.findLast(sortsByDistance) ?? tableStep(search);
  const [distance] = [step, ...search.steps].flatMap(({ level }) => mentionedDistances(level));
  return { step, distance };
}

export function sortsByDistance({ level }: Pick<SelectStep, 'level'>): boolean {
  return sortKeys(level).flatMap(distancesIn).length > 0;
}

/** The step whose LIMIT first cuts the rows once they are sorted by distance. */
export function findLimitStep(search: Search): SelectStep | undefined {
  const sorted = search.steps.findLastIndex(sortsByDistance);
  return search.steps.slice(0, sorted + 1).findLast(({ level }) => level.select.limitCount);
}

/** Where one of a step's clauses stands, or else its select list. */
export function clausePosition(
  { script }: Search,
  { level }: SelectStep,
  name: 'WHERE' | 'ORDER' | 'LIMIT',
): Position {
  const clauses = splitClauses(script, level.select);
  return positionAt(script.source, (clauses[name] ?? clauses.SELECT)?.[0]?.start ?? 0);
}

export function tableStep(search: Search): SelectStep {
  return lastOf(search.steps);
}

/** Everything that the SELECT which reads the table asks of a row. */
export function tableFilter(search: Search): Term {
  const { level } = tableStep(search);
  const { whereClause } = level.select;
  const nodes = [...level.joinConditions, ...(whereClause ? [whereClause] : [])];
  return compound('and', '', ...nodes.map((node) => level.term(node)));
}

/** The conditions of one step's WHERE clause, as they are written. */
export function whereConjuncts(
  { script }: Search,
  { level }: Pick<SelectStep, 'level'>,
): (Conjunct & Span)[] {
  const tokens = splitClauses(script, level.select).WHERE?.slice(1);
  return (tokens ? splitConjuncts(tokens) : []).map((span) => {
    const text = textOf(script.source, span);
    return { ...span, text, term: level.term(parseCondition(text)) };
  });
}

/** Whether a condition keeps rows by how far they lie behind the best hit. */
export function isScoreGap({ term }: Conjunct): boolean {
  return subterms(term).some(isBestHit);
}

/** The conditions of each WHERE clause on the way to the table, in words that can be read over its row. */
export function searchConjuncts(search: Search): Conjunct[] {
  return search.steps.flatMap((step) =>
    whereConjuncts(search, step)
      .filter((conjunct) => !isScoreGap(conjunct))
      .map(({ text, term }) => {
        if (step === tableStep(search)) return { text, term };
        // An outer step knows the columns by other names.
        const printed = printTerm(withoutScalars(term));
        return printed === undefined ? { text, term: unknownTerm() } : { text: printed, term };
      }),
  );
}

/** Parses one condition that Postgres has already accepted. */
export function parseCondition(text: string): Node | undefined {
  return parseSelect({ file: '', text: `SELECT WHERE ${text}` }, () => undefined).level.select.whereClause;
}

/** Where a missing condition belongs: at the WHERE beside the table, or where that would stand. */
export function filterOffset(search: Search): number {
  const { WHERE, ORDER, FROM } = splitClauses(search.script, tableStep(search).level.select);
  return (WHERE ?? ORDER ?? FROM)?.[0]?.start ?? 0;
}

/** Whether the statement keeps the vector index out by design: `distance + 0`, or a fence below the sort. */
export function isExactOnPurpose({ steps }: Search): boolean {
  const sorted = steps.findLastIndex((step) => step.sort);
  return steps.slice(sorted).some(({ sort, level, through }, depth) => {
    const fenced = depth > 0 && (level.select.limitOffset ?? level.select.limitCount) !== undefined;
    return (
      sort?.ranking.plusZero === true ||
      fenced ||
      (through.cte?.ctematerialized === 'CTEMaterializeAlways' && !isRoutineResult(through))
    );
  });
}

export function isRoutineResult({ cte }: Relation): boolean {
  return cte?.ctename?.startsWith(RESULT_PREFIX) ?? false;
}

function sortKeys(level: QueryLevel): Term[] {
  return level.sortKeys().map(({ term }) => term);
}

export function mentionedDistances(level: QueryLevel): Ranking[] {
  const terms = [
    ...sortKeys(level),
    level.term(level.select.whereClause),
    ...level.outputs.map(({ term }) => term),
  ];
  return terms.flatMap(distancesIn);
}
