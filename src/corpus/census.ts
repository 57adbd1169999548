// The vectors that pgvector treats in a way of their own.
import { count, list, type OddVectors } from '../core/index.js';
import type { Query } from '../postgres/index.js';
import type { StoredRow } from './stored-rows.js';

export function countOddVectors(rows: readonly StoredRow[]): OddVectors {
  const having = (kind: StoredRow['vector']) => rows.filter(({ vector }) => vector === kind);
  const digests = Float64Array.from(having('other'), ({ digest }) => digest).sort();
  return {
    null: having('null').length,
    zero: having('zero').length,
    duplicate: digests.filter((digest, index) => digest === digests[index - 1]).length,
  };
}

export function describeOddVectors(odd: OddVectors, corpus: string, { table, metric }: Query): string[] {
  const zeros =
    metric.operator === '<=>'
      ? 'without a cosine distance, so never indexed or owed'
      : 'ranked like any other';
  const parts = [
    ...(odd.null > 0 ? [`${count(odd.null, 'NULL vector')} (never indexed or owed)`] : []),
    ...(odd.zero > 0 ? [`${count(odd.zero, 'zero vector')} (${zeros})`] : []),
    ...(odd.duplicate > 0 ? [`${count(odd.duplicate, 'duplicate vector')} (any of tied rows is a hit)`] : []),
  ];
  return parts.length > 0 ? [`In the ${corpus} corpus, ${table.name} has ${list(parts)}.`] : [];
}
