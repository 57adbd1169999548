// Recognises expressions that rise or fall with a vector distance, such as `1 - (embedding <=> $1)`.
import { typeOf } from '../proof/constants.js';
import { columnsIn, mapTerm, subterms, withoutCasts, type Term } from './term.js';

/** Each distance operator of pgvector, with the function that sorts in the same order. */
const DISTANCE_FUNCTIONS = {
  '<->': 'l2_distance',
  '<=>': 'cosine_distance',
  '<#>': 'vector_negative_inner_product',
  '<+>': 'l1_distance',
  '<~>': 'hamming_distance',
  '<%>': 'jaccard_distance',
} as const;

export type DistanceOperator = keyof typeof DISTANCE_FUNCTIONS;
export const DISTANCE_OPERATORS = Object.keys(DISTANCE_FUNCTIONS) as DistanceOperator[];

/** Matches a distance operator or function in SQL text. psycopg writes `<%>` as `<%%>`. */
export const DISTANCE_PATTERN =
  /<(?:[-=#+~]|%%?)>|\b(?:cosine|l1|l2|hamming|jaccard)_distance\s*\(|\binner_product\s*\(/i;

/** The word for each operator in the names of its operator classes, such as `vector_l2_ops`. */
export const OPERATOR_CLASS_NAMES: Record<DistanceOperator, string> = {
  '<->': 'l2',
  '<=>': 'cosine',
  '<#>': 'ip',
  '<+>': 'l1',
  '<~>': 'hamming',
  '<%>': 'jaccard',
};

/** A sort key that rises or falls with a distance. */
export interface Ranking {
  readonly operator: DistanceOperator;
  /** The side of the distance that comes from a row. */
  readonly stored: Term;
  readonly query: Term;
  /** The schema that the operator or function is written with. */
  readonly schema: string | undefined;
  /** Whether the key is just the operator. An index cannot sort by any other form. */
  readonly bare: boolean;
  /** Whether the key grows as the distance does. */
  readonly rising: boolean;
  /** Whether the key adds 0 to the distance, which is the idiom for a deliberately exact search. */
  readonly plusZero: boolean;
}

/** Reads a sort key as a distance that may be cast, shifted or scaled. Anything else gives undefined. */
export function readRanking(key: Term): Ranking | undefined {
  const term = isFloatCast(key) ? withoutCasts(key) : key;
  if (term.kind === 'opaque' && term.name === 'rank' && term.operands[0]) {
    return readRanking(term.operands[0]);
  }
  if (term.kind !== 'operator' && term.kind !== 'function') return undefined;
  const [left, right] = term.operands;
  if (!left) return undefined;
  if (!right) return term.name === '-' ? readScaled(left, -1) : undefined;

  const isSimilarity = term.name === 'inner_product';
  const operator = isSimilarity ? '<#>' : findDistanceOperator(term.name);
  if (operator) {
    const [stored, query] = variesBy(left) >= Math.max(1, variesBy(right)) ? [left, right] : [right, left];
    const bare = term.kind === 'operator' && (key === term || typeOf(key) === 'float8');
    return { operator, stored, query, schema: term.schema, bare, rising: !isSimilarity, plusZero: false };
  }

  const rightNumber = constantNumber(right);
  const number = rightNumber ?? constantNumber(left);
  if (number === undefined) return undefined;
  const inner = rightNumber === undefined ? right : left;
  if (term.name === '+') return readScaled(inner, 1, number === 0);
  if (term.name === '-') return readScaled(inner, inner === left ? 1 : -1);
  if (term.name === '*' || (term.name === '/' && inner === left)) return readScaled(inner, number);
  return undefined;
}

/** Finds every subterm that measures a distance from a table's column. */
export function distancesIn(term: Term): Ranking[] {
  return subterms(term)
    .flatMap((each) => readRanking(each) ?? [])
    .filter(({ stored }) => columnsIn(stored).length > 0);
}

/** Whether an ascending sort by a term puts the nearest rows or groups first. */
export function isNearestFirst(key: Term): boolean {
  const score = mapTerm(key, (each) =>
    each.kind === 'function' && isBestHit(each) ? each.operands[0] : undefined,
  );
  const ranking = readRanking(score);
  return ranking !== undefined && ranking.rising && columnsIn(ranking.stored).length > 0;
}

/** Whether a term is the score of the nearest row, such as `min(distance)` or `max(similarity) OVER ()`. */
export function isBestHit(term: Term): boolean {
  if (term.kind !== 'function' && term.kind !== 'opaque') return false;
  const ranking = term.operands[0] && readRanking(term.operands[0]);
  return ranking !== undefined && term.name === (ranking.rising ? 'min' : 'max');
}

/** Finds a distance operator by its symbol, or by the name of its function. */
export function findDistanceOperator(name: string): DistanceOperator | undefined {
  return DISTANCE_OPERATORS.find((each) => each === name || DISTANCE_FUNCTIONS[each] === name);
}

/** Ranks the operands of a distance: 2 varies from row to row, 1 is read from a single row, and 0 reads no table. */
function variesBy(operand: Term): number {
  return Math.max(0, ...columnsIn(operand).map(({ isFixed }) => (isFixed ? 1 : 2)));
}

function readScaled(term: Term, factor: number, addsZero = false): Ranking | undefined {
  const ranking = factor === 0 ? undefined : readRanking(term);
  if (!ranking) return undefined;
  const rising = factor > 0 ? ranking.rising : !ranking.rising;
  return { ...ranking, bare: false, rising, plusZero: addsZero || ranking.plusZero };
}

function isFloatCast(term: Term): boolean {
  return term.kind === 'cast' && ['float4', 'float8', 'numeric'].includes(term.name);
}

function constantNumber(term: Term): number | undefined {
  const inner = withoutCasts(term);
  const number = inner.kind === 'constant' && inner.value !== null ? Number(inner.value) : NaN;
  return Number.isFinite(number) ? number : undefined;
}
