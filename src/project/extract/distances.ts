// Recognises a vector distance in the SQL of a program, where the code may fill in the operator.
import { DISTANCE_PATTERN } from '../../sql/index.js';

const GAP = String.raw`\s{1,40}`;
const INTERPOLATION = String.raw`(?:[#$]?\{[^{}\n]{0,80}\}|%[sv]|\$[a-z_]\w{0,40})`;
const PARAMETER = String.raw`(?:\$\d|[:@][a-z_]|\?|%\()`;
/** An operator that is concatenated, and not interpolated, leaves a third space in a statement's rough text. */
const OPERATOR = `(?:${GAP}${INTERPOLATION}${GAP}| {3}(?=${PARAMETER}))`;
const VECTOR_TYPE = String.raw`(?:\w{1,40}\.)?(?:vector|halfvec|sparsevec)\b`;
/** The end of a vector's name or cast. A table of that name does not count, since clauses are interpolated after it. */
const VECTOR_OPERAND = String.raw`(?:embeddings?|(?<!ts)vec(?:tor)?)(?<!\b(?:FROM|JOIN|UPDATE|INTO|TABLE)${GAP}\S{1,80})"?(?:\([^()]{0,80}\))?\)?`;

/** Matches a distance whose operator the code supplies, as in `embedding #{operator} :query`. */
export const FILLED_IN_DISTANCE = new RegExp(
  [
    String.raw`${VECTOR_OPERAND}${OPERATOR}(?:${PARAMETER}|${INTERPOLATION}|'|\(|CAST\b)`,
    String.raw`${INTERPOLATION}${GAP}(?:(?:${PARAMETER}|${INTERPOLATION}|')[^\s,]{0,80}::|CAST\([^()]{1,80}\sAS\s)${VECTOR_TYPE}`,
    // Between a sort key and a parameter, only an operator makes valid SQL.
    String.raw`ORDER${GAP}BY${GAP}[^\s,]{1,80}${OPERATOR}${PARAMETER}`,
    String.raw`ORDER${GAP}BY${GAP}${INTERPOLATION}\([^()]{0,80}(?:embedding|(?<!ts)vector)`,
  ].join('|'),
  'i',
);

/** Matches a distance in a program's string, whether its operator is written or filled in. */
export const SOURCE_DISTANCE = new RegExp(`${DISTANCE_PATTERN.source}|${FILLED_IN_DISTANCE.source}`, 'i');

/** A quick test of a whole file. A concatenated operator ends one string, so its file shows only the first half. */
export const MAY_HAVE_DISTANCE = new RegExp(
  String.raw`${SOURCE_DISTANCE.source}|(?:${VECTOR_OPERAND}|ORDER BY \S{1,80}) ["'\x60]`,
  'i',
);
