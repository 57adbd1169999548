// Other ways to write a condition, which the planner does not see through but which keep its rows.
import { at } from '../core/index.js';
import { foldCasts } from './condition.js';
import { isNumericType } from './constants.js';
import { readRanking } from './ranking.js';
import { compound, constant, mapTerm, type Term } from './term.js';

/** `x IS FALSE` is `NOT x` where x is never NULL, and as a whole condition, since a NULL rejects the row too. */
export function withoutTruthTests(condition: Term): Term {
  return mapTerm(condition, (each) => {
    if (each.kind !== 'is' || !/true|false/.test(each.name)) return undefined;
    const tested = at(each.operands, 0);
    const isKnown = tested.kind === 'column' && tested.column.notNull;
    if (!isKnown && (each !== condition || each.name.startsWith('not'))) return undefined;
    return ['true', 'not false'].includes(each.name) ? tested : compound('not', '', tested);
  });
}

/**
 * `1 - distance > 0.2` as `distance < 0.8`. Any other condition is returned as it is.
 * It is only for the original: a zero vector's cosine distance is NaN, which passes the first form alone.
 */
export function asDistanceBound(condition: Term): Term {
  if (condition.kind !== 'operator' || !['>', '>='].includes(condition.name)) return condition;
  const [similarity, floor] = condition.operands;
  if (!floor || similarity?.kind !== 'operator' || similarity.name !== '-') return condition;
  const [one, distance] = similarity.operands;
  if (one?.kind !== 'constant' || one.value !== '1' || !distance || !readRanking(distance)?.bare) {
    return condition;
  }
  return compound('operator', condition.name.replace('>', '<'), distance, complement(floor));
}

function complement(floor: Term): Term {
  const folded = foldCasts(floor);
  const isDecimal = folded.kind === 'constant' && isNumericType(folded.type) && folded.type !== 'float4';
  if (!isDecimal || !/^-?\d{0,3}(\.\d{0,12})?$/.test(folded.value ?? 'null')) {
    return compound('operator', '-', constant('1', 'int4'), floor);
  }
  const rest = Number((1 - Number(folded.value)).toFixed(12));
  return constant(String(rest), Number.isInteger(rest) ? 'int4' : 'numeric');
}
