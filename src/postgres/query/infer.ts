// What a parameter stands for, where the config does not say and the statement shows it.
import { VECTOR_TYPES } from '../../core/index.js';
import type { ProjectQuery } from '../../project/index.js';
import {
  distancesIn,
  findNodes,
  findVectorScan,
  isBestHit,
  isNumericType,
  parametersIn,
  readRanking,
  subterms,
  whereConjuncts,
  type JoinContext,
  type Search,
  type Term,
} from '../../sql/index.js';
import { inferScope } from './scopes.js';

export type ConfiguredParameter = ProjectQuery['params'][string];

export interface InferenceContext extends JoinContext {
  /** The statement that `search` is part of. */
  readonly whole: Search;
  /** How many rows to ask for. */
  readonly k: number;
}

export function inferParameter(
  number: number,
  type: string,
  evidence: InferenceContext,
): ConfiguredParameter | undefined {
  const { search, whole, k } = evidence;
  const isIn = (clause: 'limitCount' | 'limitOffset') =>
    whole.steps.some(({ level }) => parametersIn(level.term(level.select[clause])).includes(number));
  if (isQueryVector(number, type, whole) || VECTOR_TYPES.includes(type)) return 'vector';
  if (isIn('limitCount')) return { value: k };
  if (isIn('limitOffset')) return { value: 0 };

  const scope = inferScope(number, evidence);
  if (scope !== undefined) return { scope };
  const threshold = isNumericType(type) ? loosestThreshold(number, search) : undefined;
  if (threshold !== undefined) return { value: threshold };

  // Another channel's parameter cannot change which rows the vector channel finds.
  const reads = ({ script }: Search) =>
    findNodes(script.statements, 'ParamRef').some((each) => each.number === number);
  if (reads(search) || !reads(whole)) return undefined;
  if (isNumericType(type)) return { value: 1 };
  return ['text', 'varchar'].includes(type) ? { value: 'word' } : undefined;
}

/** Whether a parameter is what rows are compared with. A number there is something else, such as a width. */
export function isQueryVector(number: number, type: string, search: Search): boolean {
  const distances = [
    findVectorScan(search).distance ?? [],
    search.steps.flatMap(({ sort }) => sort?.ranking ?? []),
  ].flat();
  return (
    distances.some(({ query }) => parametersIn(query)[0] === number) &&
    !isNumericType(type) &&
    (type !== 'text' || distances.every(({ query }) => !callsOwnFunction(query)))
  );
}

/** Text that goes through a function, such as one that embeds it, is not itself a vector. */
function callsOwnFunction(term: Term): boolean {
  return subterms(term).some(
    (each) =>
      each.kind === 'function' && !['l2_normalize', 'binary_quantize', 'subvector'].includes(each.name),
  );
}

/** A value at which a similarity floor, or a gap from the best hit, keeps all but the farthest rows. */
function loosestThreshold(number: number, search: Search): number | undefined {
  const comparisons = search.steps
    .flatMap((step) => whereConjuncts(search, step))
    .flatMap(({ term }) => subterms(term))
    .filter((term) => term.kind === 'operator' && /^[<>]=?$/.test(term.name));
  for (const comparison of comparisons) {
    if (!('operands' in comparison) || !parametersIn(comparison).includes(number)) continue;
    const [distance] = distancesIn(comparison);
    const [left, right] = comparison.operands;
    if (!distance || !left || !right) continue;
    const loosens =
      (comparison.name.startsWith('<') ? 1 : -1) * (slope(right, number) - slope(left, number)) > 0;
    const isKnown = [left, right].some((side) => readRanking(side) ?? subterms(side).some(isBestHit));
    if (isKnown) return loosens ? (distance.operator === '<=>' ? 2 : 1_000_000) : 0;
  }
  return undefined;
}

/** 1 if a term grows with a parameter, -1 if it shrinks, and 0 if it does not hold it. */
function slope(term: Term, number: number): number {
  if (!('operands' in term)) return Number(term.kind === 'parameter' && term.number === number);
  const slopes = term.operands.map((operand) => slope(operand, number));
  const last = slopes.length - 1;
  return slopes.reduce(
    (total, each, index) => total + (term.name === '-' && index === last ? -each : each),
    0,
  );
}
