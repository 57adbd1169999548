import { typeOf } from './constants.js';
import { columnsIn, mapTerm, subterms, withoutCasts, type Term } from './term.js';

/** pgvector's distance operators, each with the function that computes the same order. */
const OPERATORS = {
  '<->': 'l2_distance',
  '<=>': 'cosine_distance',
  '<#>': 'vector_negative_inner_product',
  '<+>': 'l1_distance',
  '<~>': 'hamming_distance',
  '<%>': 'jaccard_distance',
} as const;

/** What any statement that takes a distance holds. `<%%>` is `<%>` as psycopg needs it. */
export const DISTANCE_PATTERN =
  /<(?:[-=#+~]|%%?)>|\b(?:cosine|l1|l2|hamming|jaccard)_distance\s*\(|\binner_product\s*\(/i;

export type DistanceOperator = keyof typeof OPERATORS;

/** What stands for each operator in the name of its operator classes. */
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
  /** Whether the key is the operator and nothing more, which is all that an index can sort by. */
  readonly bare: boolean;
  /** Whether the key grows as the distance does. */
  readonly rising: boolean;
  /** `distance + 0`: the idiom for a search that is exact on purpose. */
  readonly plusZero: boolean;
}

export function readRanking(key: Term): Ranking | undefined {
  const term = isFloatCast(key) ? withoutCasts(key) : key;
  if (term.kind === 'opaque' && term.name === 'rank' && term.operands[0])
    return readRanking(term.operands[0]);
  if (term.kind !== 'operator' && term.kind !== 'function') return undefined;
  const [left, right] = term.operands;
  if (!left) return undefined;
  if (!right) return term.name === '-' ? scaled(left, -1) : undefined;

  const similarity = term.name === 'inner_product';
  const operator = similarity ? '<#>' : operatorNamed(term.name);
  if (operator) {
    const [stored, query] = columnsIn(left).length > 0 ? [left, right] : [right, left];
    const bare = term.kind === 'operator' && (key === term || typeOf(key) === 'float8');
    return { operator, stored, query, schema: term.schema, bare, rising: !similarity, plusZero: false };
  }

  const [leftNumber, rightNumber] = [numberIn(left), numberIn(right)];
  const number = rightNumber ?? leftNumber;
  if (number === undefined) return undefined;
  const inner = rightNumber === undefined ? right : left;
  if (term.name === '+') return scaled(inner, 1, number === 0);
  if (term.name === '-') return scaled(inner, inner === left ? 1 : -1);
  if (term.name === '*' || (term.name === '/' && inner === left)) return scaled(inner, number);
  return undefined;
}

/** Each distance from a table's column that a term is built from. */
export function distancesIn(term: Term): Ranking[] {
  return subterms(term)
    .flatMap((each) => readRanking(each) ?? [])
    .filter(({ stored }) => columnsIn(stored).length > 0);
}

/** Whether sorting by a term, ascending, puts the nearest rows or groups first. */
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

function scaled(term: Term, factor: number, plusZero = false): Ranking | undefined {
  const ranking = factor === 0 ? undefined : readRanking(term);
  return (
    ranking && {
      ...ranking,
      bare: false,
      rising: ranking.rising === factor > 0,
      plusZero: plusZero || ranking.plusZero,
    }
  );
}

export function operatorNamed(name: string): DistanceOperator | undefined {
  return (Object.keys(OPERATORS) as DistanceOperator[]).find(
    (each) => each === name || OPERATORS[each] === name,
  );
}

function isFloatCast(term: Term): boolean {
  return term.kind === 'cast' && ['float4', 'float8', 'numeric'].includes(term.name);
}

function numberIn(term: Term): number | undefined {
  const inner = withoutCasts(term);
  const number = inner.kind === 'constant' && inner.value !== null ? Number(inner.value) : NaN;
  return Number.isFinite(number) ? number : undefined;
}
