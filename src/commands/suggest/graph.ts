// How a new HNSW index is written, and how a statement must sort to use it.
import { indexOption, PROPOSED_METHOD } from '../../core/index.js';
import {
  findVectorScan,
  OPERATOR_CLASS_NAMES,
  printTerm,
  shortlistSql,
  tableStep,
  withoutCasts,
  withSortKey,
  type Term,
} from '../../sql/index.js';
import type { GraphVariant } from './design.js';
import { indexKeySql } from './filters.js';
import type { SearchTarget } from './target.js';

export const GRAPH_REASONS: Record<GraphVariant, string> = {
  plain: '',
  dense: ' It has twice the links, so that a scan finds more of the nearest rows.',
  halfvec: ' It holds each vector at half the precision, in half the space.',
  binary: ' It holds one bit for each dimension.',
};

/** An index's definition from USING on, without a predicate. */
export function graphBody(target: SearchTarget, graph: GraphVariant): string | undefined {
  const { query, search, indexes, prefix } = target;
  const { distance } = findVectorScan(search);
  const stored = distance && indexKeySql(distance.stored);
  if (!stored) return undefined;
  const [width, metric] = [query.column.width, OPERATOR_CLASS_NAMES[distance.operator]];
  const old = indexes.find(({ operator }) => operator === distance.operator);
  const key = {
    halfvec: `(${stored}::${prefix}halfvec(${width})) ${prefix}halfvec_${metric}_ops`,
    binary: `(${prefix}binary_quantize(${stored})::bit(${width})) ${prefix}bit_hamming_ops`,
    plain: `${stored} ${old?.operatorClass ?? `${prefix}${query.metric.type.replace(/^varbit$/, 'bit')}_${metric}_ops`}`,
  }[graph === 'dense' ? 'plain' : graph];

  const options = Object.entries(PROPOSED_METHOD.options).flatMap(([name, option]) => {
    // A graph that was built too sparse is not copied.
    const base = Math.max(indexOption(PROPOSED_METHOD, name, old?.definition ?? ''), option.default);
    const value = graph === 'dense' ? Math.min(option.max, 2 * base) : base;
    return value === option.default ? [] : `${name} = ${value}`;
  });
  return `USING ${PROPOSED_METHOD.name} (${key})${options.length > 0 ? ` WITH (${options.join(', ')})` : ''}`;
}

/** Whether the statement sorts by a plain `vector` column of a known width, so that a smaller form of it can be indexed. */
export function canShrink({ query, search, canQuantize }: SearchTarget): boolean {
  const { step, distance } = findVectorScan(search);
  const isPlain =
    step === tableStep(search) && step.sort?.ranking.bare === true && distance?.stored.kind === 'column';
  return canQuantize && isPlain && query.column.type === 'vector' && query.column.width !== null;
}

/** The statement as it must be for a `halfvec` or `binary` graph. */
export function shrunkSql(
  target: SearchTarget,
  graph: 'halfvec' | 'binary',
  shortlist: number,
): string | undefined {
  const { query, search, prefix } = target;
  const { step, distance } = findVectorScan(search);
  if (!distance) return undefined;
  const qualified = step.level.relations.length > 1;
  const [stored, asked] = [distance.stored, withoutCasts(distance.query)].map((term: Term) => {
    const sql = printTerm(term, { qualified });
    return sql && ('operands' in term ? `(${sql})` : sql);
  });
  if (!stored || !asked) return undefined;

  const operator = (name: string) => (prefix ? `OPERATOR(${prefix}${name})` : name);
  const { width } = query.column;
  if (graph === 'halfvec') {
    const type = `${prefix}halfvec(${width})`;
    return withSortKey(search, step, `${stored}::${type} ${operator(distance.operator)} ${asked}::${type}`);
  }
  const quantize = `${prefix}binary_quantize`;
  const key = `${quantize}(${stored})::bit(${width}) ${operator('<~>')} ${quantize}(${asked}::${prefix}vector)`;
  return shortlistSql(search, key, shortlist);
}
