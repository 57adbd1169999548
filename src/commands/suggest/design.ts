// A point in the space that is searched. It becomes a candidate by being written out as one.

/** Which indexes there are, or how the table is split. */
export type IndexLayout =
  /** `global` is one new vector index in place of the old. `partial` is one more, for the statement's fixed filters. */
  | { readonly kind: 'as-is' | 'btree' | 'reindex' | 'global' | 'partial' | 'hash' }
  | { readonly kind: 'tiered'; readonly minRows: number; readonly keepsGlobal: boolean }
  | { readonly kind: 'list'; readonly minRows: number };

/** What a layout's new vector indexes are like. */
export type GraphVariant = 'plain' | 'dense' | 'halfvec' | 'binary';

/** What a search does when the filter discards the first rows of its scan. */
export type ScanMode = 'relaxed' | 'exact' | 'strict' | 'fallback' | 'one-pass';

/** All that takes DDL. Designs with the same structure share their builds. */
export interface IndexStructure {
  readonly layout: IndexLayout;
  readonly graph: GraphVariant;
}

export interface Design extends IndexStructure {
  readonly mode: ScanMode;
  /** How wide each scan is: a step on the way from the least `ef_search` or `probes` to the most. */
  readonly level: number;
  /** `hnsw.max_scan_tuples`, where it is raised. */
  readonly budget?: number;
}

export const MAX_SCAN_LEVEL = 9;
export const SCAN_BUDGETS = [50_000, 100_000, 200_000, 500_000, 1_000_000];

export function isIterative({ mode }: Pick<Design, 'mode'>): boolean {
  return mode === 'relaxed' || mode === 'strict';
}

/** Designs of one kind grow alike with the table. */
export function growthKind({ layout, mode }: Design): 'exact' | 'own graphs' | 'shared graph' {
  if (mode === 'exact') return 'exact';
  return 'minRows' in layout ? 'own graphs' : 'shared graph';
}
